"""The manual's examples run, its links resolve, and its generated and listed parts are current."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from mcp_app.__main__ import build_cli
from mcp_app.tools.app import App
from mcp_app.tools.reference import reference
from mcp_app.tools.stubs import stubs
from mcp_app.workspace.settings import Settings
from tests.support.real_data import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WALKTHROUGH = ROOT / "docs" / "walkthrough.md"
REFERENCE = [page for page in PAGES if page != WALKTHROUGH]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def tool_calls(page):
    words = shlex.split("\n".join(blocks(page, "sh")).replace("\\\n", " "), comments=True)
    return [
        (words[at + 2], words[at + 4] if words[at + 3 : at + 4] == ["--json"] else "{}")
        for at in range(len(words))
        if words[at : at + 2] == ["jesse-mcp", "call"]
    ]


@pytest.mark.parametrize("page", [page for page in REFERENCE if tool_calls(page)], ids=lambda page: page.name)
def test_tool_examples_succeed(page, demo_client):
    result_id = ""
    for tool, arguments in tool_calls(page):
        data = demo_client.ok(tool, **json.loads(arguments.replace("RESULT_ID", result_id)))
        result_id = data.get("result_id") or result_id


def test_the_walk_through_runs_and_finds_what_it_says(workspace, real_data, executor, monkeypatch):
    for name in ("hourly", "funding"):
        shutil.copytree(real_data / name, workspace / name)
    monkeypatch.setattr(App, "executor", executor)  # or each command would start Jesse anew
    answers, result_id = {}, ""
    for command in "".join(blocks(WALKTHROUGH, "sh")).split("jesse-mcp ")[1:]:
        words = shlex.split(command.replace("RESULT_ID", result_id))
        finished = CliRunner().invoke(build_cli(), ["--workspace", str(workspace), *words], catch_exceptions=False)
        assert finished.exit_code == 0, finished.output
        if words[0] == "call":
            answers[words[1]] = json.loads(finished.stdout)["data"]
            result_id = answers[words[1]].get("result_id") or result_id
    screen = answers["screen"]
    assert (screen["results"][0]["symbol"], screen["share_profitable"]) == ("ZEC-USDT", 1 / 32)
    assert (round(screen["best"], 1), round(screen["median"], 1)) == (2.9, -1.2)
    assert answers["discover"]["conclusion"].startswith("Nothing found")
    assert answers["optimize"]["engine"] == "compiled" and answers["verdict"]["verdict"] != "supported"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path):
    script = f"for block in {blocks(page, 'python')!r}: exec(block, {{'__name__': 'example'}})"
    finished = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_tool_reference_is_current():
    assert (ROOT / "docs" / "tools.md").read_text() == reference(), "run `make docs`"
    assert (ROOT / "mcp_app" / "tools" / "methods.pyi").read_text() == stubs(), "run `make docs`"


def test_every_setting_is_described():
    names = [
        f"{section}.{name}".rstrip(".")
        for section, field in Settings.model_fields.items()
        for name in getattr(field.annotation, "model_fields", [""])
    ]
    assert [name for name in names if f"`{name}`" not in (ROOT / "docs" / "server.md").read_text()] == []
