"""What holds for every tool, and for settings and access."""

import json
import re
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from mcp import McpError

from fastcore.errors import InvalidInput
from mcp_app.research.results import reading
from mcp_app.research.results.models import ResultList
from mcp_app.server.protocol import build_server
from mcp_app.tools import app as app_module
from mcp_app.tools import envelope
from mcp_app.tools.app import App
from mcp_app.tools.dispatch import Dispatcher, Offer
from mcp_app.tools.inventory import inventory
from mcp_app.workspace.encoding import plain, to_json
from mcp_app.workspace.warnings import ranked
from tests.support.clients import COMMAND, configure, environment, memory_client


def nodes(schema):
    yield schema
    for child in [*schema.get("properties", {}).values(), *schema.get("anyOf", ()), schema.get("items")]:
        yield from nodes(child) if child else ()


@pytest.mark.parametrize("tool", inventory().tools, ids=lambda tool: f"{tool.toolset}-{tool.name}")
def test_a_tool_fits_what_clients_accept(tool):
    schema = tool.schema
    Draft202012Validator.check_schema(schema)
    assert len(json.dumps(schema)) < 4000
    assert 30 < len(tool.description) < 1000
    assert schema["additionalProperties"] is False
    assert not {"anyOf", "oneOf", "allOf"} & set(schema) and "$ref" not in json.dumps(schema)
    assert "exclusiveM" not in json.dumps(schema)  # Gemini refuses these
    descriptions = [argument["description"] for argument in schema["properties"].values()]
    assert not [text for text in descriptions if re.match(r"(Included|Likewise|As above|The same)\b", text)]
    assert len(tool.output_schema["properties"]["data"]["properties"]) > 1
    assert all("items" in node for node in nodes(schema) if node.get("type") == "array")


def test_the_client_holds_every_answer_to_its_output_schema(client, monkeypatch):
    """So each test that calls a tool also checks that tool's schema."""
    monkeypatch.setattr(reading, "ResultList", lambda **fields: ResultList.model_construct(**fields | {"total": 0.5}))
    with pytest.raises(RuntimeError, match="Invalid structured content"):
        client.raw("results_list")


def test_a_bound_that_the_schema_leaves_out_is_still_checked(client):
    run = {"start_date": "2024-01-01", "end_date": "2024-01-02"}
    assert "greater than 0" in client.fails("backtest", **run, starting_balance=0)["message"]
    assert "20000" in client.fails("backtest", **run, warm_up_candles=20_001)["message"]


def test_a_probe_for_a_later_protocol_gets_method_not_found_and_no_noise(workspace):
    probe = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "server/discover", "params": {}})
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(COMMAND, env=environment(workspace), text=True, **pipes) as server:
        print(probe, file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline())["error"]["code"] == -32601
        assert server.communicate() == ("", "")


def test_a_call_that_the_sdk_cannot_parse_is_still_answered(workspace):
    def request(number, method, **params):
        return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params})

    def answer(line):
        print(line, file=server.stdin, flush=True)
        return json.loads(server.stdout.readline())

    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(COMMAND, env=environment(workspace), text=True, **pipes) as server:
        client = {"name": "test", "version": "1"}
        answer(request(0, "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client))
        for text, is_whole in (("half \ud83d", False), ("\ude00", False), ("whole \U0001f600 \\ud83d", True)):
            line = request(1, "tools/call", name="journal_note", arguments={"text": text})
            envelope = answer(line)["result"]["structuredContent"]
            assert envelope["ok"] if is_whole else "broken Unicode" in envelope["error"]["message"]
        deep = request(2, "tools/call", name="status", arguments={"a": 0}).replace(": 0", ":" + "[" * 999 + "]" * 999)
        assert [answer(line)["error"]["code"] for line in (deep, request(3, "ping")[:-1])] == [-32700, -32700]


def test_a_grave_warning_comes_before_many_alike():
    spikes = [f"COIN{n}-USDT has {n + 1} spikes, the first on 2025-0{n % 9 + 1}-01." for n in range(31)]
    grave, *others = ranked([*spikes, "The fee is 0.", "Equity fell to zero or below."])
    assert (grave, others[0]) == ("Equity fell to zero or below.", "The fee is 0.") and len(others) == 2
    assert others[1].startswith(spikes[0]) and "30 more" in others[1] and "COIN30-USDT" in others[1]


def test_the_list_and_the_instructions_are_short(app, client):
    listed = client.request("list_tools")
    assert len(listed.tools) < 40 and len(listed.model_dump_json(exclude_none=True)) < 100_000
    assert len(build_server(Dispatcher(app)).instructions) < 2000


def test_listing_tools_imports_nothing_heavy(workspace):
    script = (
        "import sys; from mcp_app.__main__ import build_cli; build_cli()\n"
        "from mcp_app.tools.app import App; from mcp_app.tools.dispatch import Dispatcher\n"
        "import mcp_app.server.protocol\n"
        "[tool.schema for tool in Dispatcher(App()).tools.values()]\n"
        "print(sorted({'jesse', 'numba', 'numpy', 'polars', 'duckdb', 'optuna'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], env=environment(workspace), text=True) == "[]\n"


def test_undefined_numbers_become_null_with_a_reason():
    data = envelope.success({"m": {"omega_ratio": np.nan, "n": np.int64(3)}, "xs": np.array([1, np.inf])}).envelope[
        "data"
    ]
    assert (data["m"], data["xs"]) == ({"omega_ratio": None, "n": 3}, [1, None])
    assert "omega_ratio (no losing day) in m;" in data["warnings"][0] and "xs" in data["warnings"][0]


JSON_VALUES = st.recursive(
    st.floats() | st.text() | st.builds(lambda text, times: text * times, st.text(max_size=3), st.integers(0, 2000)),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=20,
)


@given(JSON_VALUES)
def test_no_answer_passes_the_size_cap_silently(value):
    data = envelope.success({"result_id": "kept", "value": value}, max_bytes=1500).envelope["data"]
    assert len(to_json(data).encode()) <= 1500 and data["result_id"] == "kept"
    assert data.get("value", ...) == plain(value) or "Shortened" in data["warnings"][-1]


@pytest.mark.parametrize("value", ["[" * 100_000, "x" * 3_000_000, json.loads("[" * 60 + "]" * 60), {"a": "\0"}])
def test_huge_deep_or_broken_arguments_are_refused(client, value):
    error = client.fails("backtest", hyperparameters=value, start_date="2024-01-01", end_date="2024-01-02")
    assert error["code"] in ("invalid_argument", "limit_exceeded") and len(error["message"]) < 400


def test_an_unknown_tool_gets_the_nearest_name(client):
    assert "Did you mean 'backtest'" in client.fails("back_test")["message"]


def test_flags_beat_the_environment_which_beats_the_file(workspace, tmp_path, monkeypatch):
    configure(workspace, limits={"max_iterations": 7, "max_jesse_runs": 8}, jesse={"default_fee": 0.002})
    monkeypatch.setenv("JESSE_MCP_LIMITS__MAX_JESSE_RUNS", "9")
    monkeypatch.setenv("JESSE_PROJECT_PATH", str(tmp_path / "elsewhere"))
    settings = App(workspace).settings
    assert (settings.limits.max_iterations, settings.limits.max_jesse_runs, settings.limits.max_backtest_days) == (
        7,
        9,
        1095,
    )
    assert (settings.jesse.default_fee, settings.jesse.project_path) == (0.002, workspace)
    assert App().workspace == tmp_path / "elsewhere"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"limits": {"max_iteration": 3}}', "Did you mean 'max_iterations'"),
        ('{"safty": {}}', "Did you mean 'safety'"),
        ('{"safety": {"holdout_start": "soon"}}', "safety.holdout_start.*YYYY-MM-DD"),
        ('{"desks": {"a": {}, "a": {}}}', "duplicate name, 'a'"),
        ('{"limits": ', "line 1"),
        ("[]", "one JSON object"),
    ],
)
def test_bad_settings_are_explained_and_fail_every_call_but_status(client, workspace, text, words):
    (workspace / "jesse-mcp.json").write_text(text)
    with pytest.raises(InvalidInput, match=words) as raised:
        _ = App(workspace).settings
    assert client.fails("results_list")["message"] == raised.value.message
    assert raised.value.message in client.ok("status")["warnings"]


def test_secrets_are_hidden(client, workspace):
    configure(
        workspace,
        jesse={"database_url": "postgresql://me:hunter2@127.0.0.1/db"},
        notify_url="http://127.0.0.1/hunter2",
        http={"token": "hunter2" * 3},
        endpoints={"binance": "http://me:hunter2@127.0.0.1"},
    )
    shown = client.ok("get_config")
    assert "hunter2" not in json.dumps(shown) and shown["limits"]["max_backtest_days"] == 1095


def test_status_names_a_clashing_package(client, tmp_path, monkeypatch):
    assert client.ok("status")["warnings"] == []
    (tmp_path / "fastcore-1.0.dist-info").mkdir()
    (tmp_path / "fastcore-1.0.dist-info" / "METADATA").write_text("Name: fastcore\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "'fastcore'" in client.ok("status")["warnings"][0]


def test_permissions_apply_at_once_to_tools_and_resources(demo_client, workspace):
    assert demo_client.read("strategies://DemoTrend")["name"] == "DemoTrend"
    configure(workspace, permissions=["strategy_list"])
    error = demo_client.fails("strategy_read", name="DemoTrend")
    assert (
        error["code"] == "permission_denied"
        and "'strategy_read'" in error["message"]
        and "not retry" in error["message"]
    )
    with pytest.raises(McpError, match="strategy_read"):
        demo_client.read("strategies://DemoTrend")
    assert demo_client.read("strategies://list")["strategies"]


def test_toolsets_and_read_only_hold_for_tools_resources_and_prompts(app):
    with memory_client(app, Offer(["strategies"], read_only=True)) as client:
        tools = client.request("list_tools").tools
        assert all(tool.annotations.readOnlyHint for tool in tools)
        assert {"status", "strategy_read"} <= {tool.name for tool in tools}
        assert "--read-only" in client.fails("strategy_write", name="A", code="")["message"]
        assert "--toolsets" in client.fails("results_list")["message"]
        assert [prompt.name for prompt in client.request("list_prompts").prompts] == ["debug_strategy"]
        with pytest.raises(McpError, match="no resource"):
            client.read("results://list")


def run_command(workspace, *words):
    return subprocess.run([*COMMAND, *words], env=environment(workspace), capture_output=True, text=True)


@pytest.mark.parametrize(("arguments", "status"), [("{}", 0), ('{"x": 1}', 1), ("{", 1)])
def test_call_prints_the_envelope_and_fails_with_1(workspace, arguments, status):
    finished = run_command(workspace, "call", "get_config", "--json", arguments)
    assert (finished.returncode, json.loads(finished.stdout)["ok"]) == (status, not status)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--toolsets", "candles,serch"], "Did you mean 'search'"),
        (["--desk", "none"], "no desk 'none'"),
    ],
)
def test_serve_refuses_bad_flags_before_it_listens(workspace, flags, words):
    finished = run_command(workspace, "serve", *flags)
    assert finished.returncode == 1 and words in finished.stderr and "Traceback" not in finished.stderr


def test_the_seal_holds_if_the_settings_are_saved_again_as_they_are_loaded(app, workspace, monkeypatch):
    configure(workspace, safety={"holdout_start": "2024-06-01"})
    text, load = app.config_file.read_text(), app_module.load_settings

    def while_empty(*given):
        app.config_file.write_text("")
        loaded = load(*given)
        app.config_file.write_text(text)
        return loaded

    monkeypatch.setattr(app_module, "load_settings", while_empty)
    assert app.settings.safety.holdout_start == "2024-06-01"


def test_the_seal_holds_while_an_editor_rewrites_the_settings(app, workspace, monkeypatch):
    configure(workspace, safety={"holdout_start": "2024-06-01"})
    sealed, text = app.cutoff_ms, app.config_file.read_text()
    app.config_file.write_text("")
    saving = threading.Timer(0.05, app.config_file.write_text, [text])
    with monkeypatch.context() as patch:
        patch.setattr(app_module, "_SAVING_SECONDS", 60)  # a busy machine may run the timer late
        saving.start()
        assert app.cutoff_ms == sealed is not None
    saving.join()
    app.config_file.unlink()
    assert app.cutoff_ms is None


def test_a_prompt_runs_no_tool_that_is_denied(demo_client, workspace):
    configure(workspace, permissions=["strategy_read"])
    text = demo_client.request("get_prompt", "debug_strategy", {"strategy_name": "DemoTrend"}).messages[0].content.text
    assert "Its code" in text and "Its validation" not in text
