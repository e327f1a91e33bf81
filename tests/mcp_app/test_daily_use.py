"""Brief answers, the state of the research, and setting up a client."""

import json
import math
import shlex
import tomllib

import pytest
from typer.testing import CliRunner

from mcp_app.__main__ import build_cli
from mcp_app.cli.config import CLIENTS
from mcp_app.research.models import Headline
from mcp_app.tools.briefs import BRIEFS
from mcp_app.tools.inventory import inventory
from mcp_app.workspace.encoding import to_json
from mcp_app.workspace.results import Subject
from tests.support.clients import configure

MARKET = {"strategy": "DemoTrend", "timeframe": "1h"}
DATES = {"start_date": "2024-01-15", "end_date": "2024-04-30"}
RUN = {**MARKET, "symbol": "SYN-USD"}
PERIODS = {"training_start": "2024-01-15", "training_end": "2024-03-15"}
PERIODS |= {"testing_start": "2024-03-16", "testing_end": "2024-04-30"}


def test_each_tool_that_runs_something_has_a_brief_form_that_reads_its_own_fields():
    tools = {tool.name: tool for tool in inventory().tools if tool.is_job}
    assert tools.keys() == BRIEFS.keys()
    assert {name: form.keeps.keys() - tools[name].result.model_fields for name, form in BRIEFS.items()} == {
        name: set() for name in tools
    }


def test_brief_answers_are_short_and_whole_sentences(demo_client, workspace):
    def briefly(tool, **arguments):
        envelope = demo_client.finish(tool, **arguments)
        assert envelope["ok"] and len(to_json(envelope).encode()) < 1500, envelope
        assert next(iter(envelope["data"])) == "summary" and "undefined" not in envelope["data"]["summary"], envelope
        return envelope["data"]

    configure(workspace, detail="brief")
    short, full = briefly("backtest", **RUN, **DATES), demo_client.ok("backtest", **RUN, **DATES, detail="full")
    assert f"{full['metrics']['total']} trades" in short["summary"]
    assert short["metrics"]["sharpe_ratio"] == pytest.approx(full["metrics"]["sharpe_ratio"], rel=1e-3)
    assert demo_client.ok("result_get", result_id=short["result_id"])["metrics"] == full["metrics"]

    saved = {"result_id": short["result_id"]}
    briefly("backtest_batch", runs=[{**RUN, **DATES}])
    briefly("screen", **MARKET, **DATES, symbols="all")
    assert briefly("optimize", **RUN, **PERIODS, max_trials=10)["best_parameters"].keys() == {"fast", "slow"}
    briefly("walk_forward", **RUN, **DATES, training_days=60, testing_days=45, max_trials=10)
    briefly("discover", symbol="SYN-USD", timeframe="1h", **PERIODS, max_candidates=100, finalists=1, indicators=[])
    briefly("edge_test", **RUN, **DATES, max_trials=5, num_permutations=20)
    for tool in ("monte_carlo_trades", "monte_carlo_candles"):
        briefly(tool, **saved, num_scenarios=50)
    briefly("strategy_audit", **saved)
    briefly("verdict", **saved)
    briefly("pairs_scan", exchange="Synthetic", **DATES)
    briefly("pairs_analysis", exchange="Synthetic", symbol1="SYNA-USD", symbol2="SYNB-USD", **DATES)
    periods = {"training_period": "2024-01-15:2024-03-31", "testing_period": "2024-04-01:2024-04-30"}
    about = {"strategy_name": "DemoTrend", "symbol": "SYN-USD", "timeframe": "1h", "targets": {"min_sharpe": 99}}
    loop = briefly("iteration_start", **about, **periods)
    rules = {"long": {"entry": "close > ema(20)", "exit": "close < ema(20)"}}
    briefly("iteration_step", iteration_id=loop["iteration_id"], rules=rules, hypothesis="Simpler")


def test_status_tells_a_returning_agent_what_was_tried_what_is_best_and_what_was_judged(demo_client, workspace):
    runs = [demo_client.ok("backtest", **RUN, **DATES, hyperparameters={"fast": fast}) for fast in (5, 20)]
    best = max(runs, key=lambda run: run["metrics"]["sharpe_ratio"])["result_id"]
    demo_client.ok("journal_note", text="Keep May for testing.")
    status = demo_client.ok("status")
    state = status["research"]
    assert (state["trials"], state["best"][0]["result_id"], state["notes"]) == (2, best, ["Keep May for testing."])
    assert state["newest"][0]["result_id"] == runs[1]["result_id"] and best in status["next_step"]
    judged = demo_client.ok("verdict", result_id=best)["verdict"]
    assert demo_client.ok("status")["research"]["verdicts"] == {judged: 1}
    configure(workspace, permissions=["backtest"])
    assert demo_client.ok("status")["research"] is None


def test_results_sort_by_figures_that_json_lacks_and_by_a_searchs_testing(app, client):
    def saved(sortino, part="metrics"):
        metrics = dict.fromkeys(Headline.model_fields, 20) | {"sortino_ratio": sortino}
        return app.results.save("backtest", Subject("A", "X", "A-USD", "1h", 0, 1), {part: metrics, "note": "NaN"})

    best, undefined, worst = saved(math.inf), saved(math.nan), saved(-1.5)
    tested, joined = saved(2.0, "testing_metrics"), saved(0.0, "out_of_sample_metrics")
    rows = client.ok("results_list", sort="sortino")["results"]
    assert [row["result_id"] for row in rows] == [best, tested, joined, worst, undefined]
    assert client.ok("results_list", offset=3, limit=1)["results"][0]["result_id"] == undefined


COMMAND_IN = {
    "claude-code": lambda text: shlex.split(text)[5:],
    "codex": lambda text: tomllib.loads(text)["mcp_servers"]["jesse"],
    "vscode": lambda text: json.loads(text)["servers"]["jesse"],
    "opencode": lambda text: json.loads(text)["mcp"]["jesse"]["command"],
}


@pytest.mark.parametrize("client_name", CLIENTS)
def test_a_set_up_parses_and_keeps_an_awkward_path_whole(client_name, tmp_path):
    folder = tmp_path / 'my "desk" \\ é $HOME'
    printed = CliRunner().invoke(build_cli(), ["--workspace", str(folder), "config", client_name, "--desk", "one"])
    entry = COMMAND_IN.get(client_name, lambda text: json.loads(text)["mcpServers"]["jesse"])(printed.stdout)
    command = entry if isinstance(entry, list) else [entry["command"], *entry["args"]]
    assert command[-5:] == ["--workspace", str(folder), "serve", "--desk", "one"]
