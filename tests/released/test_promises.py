"""What a release offered keeps working, and what it stored keeps opening."""

import json
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from fastcore.records import FORMAT_VERSION
from mcp_app.research.demo_market import RULES
from mcp_app.tools.app import App
from tests.released.make_workspace import RUN
from tests.support.clients import memory_client
from tests.support.public_surface import RECORD, surface


def test_nothing_public_was_removed():
    assert sorted(set(RECORD.read_text().splitlines()) - surface()) == []


def holds(actual, expected):
    """A later release may add fields."""
    if isinstance(expected, dict):
        return all(key in ("path", "execution_time_ms") or holds(actual[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(holds, actual, expected))
    return actual == expected


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_workspace_opens_whole_and_work_goes_on(version, workspace, executor):
    zipfile.ZipFile(Path(__file__).with_name(f"format-{version}.zip")).extractall(workspace)
    expected = json.loads((workspace / "expected.json").read_text())
    with closing(App(workspace, executor=executor)) as app, memory_client(app) as client:
        for tool, arguments, answer in expected["reads"]:
            assert holds(client.ok(tool, **arguments), answer), (tool, arguments)
        counted = client.ok("journal_get", strategy="Trend")["trial_count"]
        repeated = client.ok("backtest", **RUN)
        assert repeated["cached"] and repeated["trials"]["family"] == counted
        again = client.ok("verdict", result_id=expected["optimize_id"], use_holdout=True)
        assert again["result_id"] == expected["reads"][-1][1]["result_id"]
        assert (
            client.ok("iteration_step", iteration_id=expected["iteration_id"], rules=RULES, hypothesis="x")["step"] == 1
        )
    with closing(App(workspace, desk="paper", executor=executor)) as app, memory_client(app) as client:
        client.ok("buy", symbol="SYN-USD", amount=2.5, request_id="first")
        assert holds(client.ok("get_status"), expected["desk"])
