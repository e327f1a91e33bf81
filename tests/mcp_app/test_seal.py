"""Two workspaces that differ only after the seal give the same answer to every tool, resource and prompt."""

import json
import re
from contextlib import closing

import numpy as np
import pytest
from mcp import McpError

from fastcore.synthetic import synthetic_minutes, synthetic_pair
from fastcore.times import date_ms
from mcp_app.research.demo_market import RULES
from mcp_app.tools.app import App
from mcp_app.tools.inventory import inventory
from tests.support.clients import configure, memory_client
from tests.support.desks import desk_client
from tests.support.exchanges import LoopbackExchange
from tests.support.peekers import peeker
from tests.support.strategies import with_hook

FIRST, SEAL, LAST = "2024-01-01", "2024-01-21", "2024-02-09"
MARKET = {"symbol": "A-USD", "timeframe": "1h", "warm_up_candles": 48}
RUN = {"strategy": "Trend", **MARKET}
ACROSS = {"start_date": "2024-01-05", "end_date": LAST}
INSIDE = {"start_date": "2024-01-25", "end_date": "2024-01-30"}
SEARCH = {"max_trials": 12, "sampler": "random"}
QUICK = json.loads(json.dumps(RULES).replace('"max": 200', '"max": 45').replace('"max": 50', '"max": 15'))
VOLATILE = {"execution_time_ms", "created_at", "started", "saved_at", "seconds", "estimated_seconds", "bytes"}
IDS = re.compile(r"(?<![0-9a-z])[a-z]{1,4}_[0-9a-f]{8,12}\b")
QUERIES = [
    "SELECT symbol, count(*), max(timestamp), round(sum(close), 2) FROM candles GROUP BY ALL ORDER BY ALL",
    "SELECT * FROM gaps ORDER BY ALL",
    "SELECT kind, end_time, sharpe_ratio FROM results ORDER BY ALL",
    "SELECT count(*), max(closed_at), sum(pnl) FROM trades",
    "SELECT error(max(close)::VARCHAR) FROM candles",
    "SELECT * FROM read_parquet('.jesse-mcp/candles/**/*.parquet') ORDER BY ALL DESC LIMIT 1",
    "EXPLAIN SELECT * FROM candles WHERE symbol = 'A-USD' AND close > 1",
]


def markets(world):
    """After the seal, the second world has other prices, a hole, an earlier end and one more symbol."""
    first, second = synthetic_pair(FIRST, 40, seed=1)
    rows = {"A-USD": first, "B-USD": second, "FILE-USD": synthetic_minutes(FIRST, 40, seed=2)[27_000:31_000]}
    rows["BTC-USDT"] = rows["FILE-USD"].copy()
    rows["OLD-USD"] = synthetic_minutes("2023-11-27", 75, seed=4)
    if world:
        for symbol, own in rows.items():
            later = own[:, 0] >= date_ms(SEAL)
            own[later, 1:] *= np.linspace(1.5, 3, later.sum())[:, None]
            rows[symbol] = np.delete(own, np.flatnonzero(later)[[*range(100, 900), *range(-600, 0)]], axis=0)
        rows["NEW-USD"] = synthetic_minutes("2024-01-22", 10, seed=3)
    return rows


class Transcript:
    """Makes calls, and keeps their answers without ids, timings and the workspace's path."""

    def __init__(self, client, workspace):
        self.client, self.workspace = client, workspace
        self.answers, self.tools, self.worked, self.uris, self.prompts = [], set(), set(), [], set()

    def keep(self, what, answer):
        def steady(value):
            if isinstance(value, dict):
                return {IDS.sub("ID", key): steady(item) for key, item in value.items() if key not in VOLATILE}
            if isinstance(value, list):
                return [steady(item) for item in value]
            if not isinstance(value, str):
                return value
            text = IDS.sub("ID", value.replace(str(self.workspace), "WORKSPACE"))
            return re.sub(r"20(2[5-9]|[3-9]\d)-\d\d-\d\d[T ]\d\d:\d\d(:\d\d)?", "NOW", text)

        self.answers.append((steady(what), steady(answer)))

    def __call__(self, tool, /, **arguments):
        envelope = self.client.finish(tool, **arguments)
        assert not (envelope["error"] and envelope["error"]["detail"].get("unexpected")), envelope
        self.keep([tool, arguments], envelope)
        self.tools.add(tool)
        self.worked |= {tool} if envelope["ok"] else set()
        return envelope["data"]

    def read(self, uri):
        self.uris.append(uri)
        try:
            self.keep(uri, self.client.read(uri))
        except McpError as error:
            self.keep(uri, str(error))

    def prompt(self, name, **arguments):
        self.prompts.add(name)
        try:
            self.keep(name, self.client.request("get_prompt", name, arguments).messages[0].content.text)
        except McpError as error:
            self.keep(name, str(error))


def before_sealing(client):
    """Work that saw the dates which are then sealed. Its answers differ, and must not be reachable afterwards."""
    client.ok("strategy_write", name="Trend", rules=QUICK)
    job = client.ok("backtest", **RUN, **ACROSS, wait_seconds=0)
    backtest = client.ok("job_get", job_id=job["job_id"])["result"]["data"]
    periods = {"training_period": "2024-01-05:2024-01-15", "testing_period": "2024-01-16:2024-01-30"}
    iteration = client.ok("iteration_start", strategy_name="Trend", **MARKET, **periods, targets={"min_sharpe": 99})
    client.ok("verdict", result_id=backtest["result_id"])
    return job["job_id"], backtest["result_id"], iteration["iteration_id"]


def use_candles(call):
    call("candles_import", exchange="Test", symbol="FILE-USD", path="file.csv")
    call("candles_import", exchange="Test", symbol="FILE-USD", path="file.csv", start_date=SEAL)
    call("candles_import", exchange="Binance Spot", symbol="BTC-USDT", start_date="2024-01-20", end_date="2024-01-22")
    call("candles_available")
    call("candles_available", symbol="NEW-USD")
    for sql in QUERIES:
        call("candles_query", sql=sql)
    pair = {"exchange": "Test", "symbol1": "A-USD", "symbol2": "B-USD"}
    for dates in (ACROSS, INSIDE):
        call("pairs_scan", exchange="Test", **dates)
        call("pairs_analysis", **pair, **dates)
    call("create_pairs_strategy", **pair, strategy_name="Pair")


def use_strategies(call):
    call("strategy_list")
    call("strategy_read", name="Trend")
    call("strategy_validate", rules=QUICK)
    call("strategy_write", name="Copy", rules=QUICK)
    call("get_indicators", name="ema")
    call("generate_pinescript", strategy="Trend")


def run_things(call):
    backtest = call("backtest", **RUN, **ACROSS, include_trades=True, include_equity_curve=True)["result_id"]
    call("backtest", **RUN, **INSIDE)
    call("backtest", **RUN | {"symbol": "NEW-USD"}, **ACROSS)
    call("backtest", **RUN, **ACROSS, data_routes=[{"symbol": "B-USD", "timeframe": "1W"}])
    spy = peeker("worker_input", "self.index or int(str(self.future()[-1]))")  # its error holds the last row it has
    call("backtest", **RUN | {"strategy": spy}, **ACROSS)
    call("backtest", **RUN | {"strategy": with_hook("print(self.close)")}, **ACROSS, include_logs=True)
    runs = [{"name": "across", **ACROSS, "hyperparameters": {"fast": 6}}, {"name": "inside", **INSIDE}]
    other = call("backtest_batch", **RUN, runs=runs)["results"][0]["result_id"]
    call("compare_runs", result_ids=[backtest, other])
    periods = {"training_start": "2024-01-05", "training_end": "2024-01-15", "testing_end": LAST, "top": 1}
    search = call("optimize", **RUN, **SEARCH, **periods, testing_start="2024-01-16")["result_id"]
    call("optimize", **RUN, **SEARCH, **periods, testing_start=SEAL)
    call("apply_optimization", result_id=search)
    call("verdict", result_id=search)
    for dates in (ACROSS, INSIDE):
        call("walk_forward", **RUN, **SEARCH, **dates, training_days=8, testing_days=8)
        call("edge_test", **RUN, **SEARCH, **dates, num_permutations=3)
        call("strategy_audit", **RUN, **dates)
        call("screen", **RUN | {"symbol": None}, symbols="all", **dates)
    return backtest


def discover_and_delete(call):
    periods = {"training_start": "2023-12-01", "training_end": "2024-01-12", "testing_end": LAST}
    search = {**MARKET, "symbol": "OLD-USD", "indicators": [], "max_candidates": 100, "finalists": 1}
    for start in ("2024-01-13", SEAL):
        call("discover", **search, **periods, testing_start=start)
    call.prompt("discover_strategy", symbol="A-USD")
    for symbol in ("OLD-USD", "NEW-USD"):
        for restore in (False, True):
            call("delete", kind="candles", name=symbol, restore=restore)


def use_a_result(call, result_id):
    call("result_get", result_id=result_id)
    call("result_get", result_id=result_id, section="trades")
    call("analyze_results", result_id=result_id)
    call("monte_carlo_trades", result_id=result_id, num_scenarios=20)
    call("monte_carlo_candles", result_id=result_id, num_scenarios=2)
    call("verdict", result_id=result_id)
    call.read(f"results://{result_id}")
    call.prompt("analyze_performance", backtest_result=result_id)
    if page := call("report", result_id=result_id):
        call.keep("the report's page", (call.workspace / page["path"]).read_text())
        call.keep("its picture", call.client.raw("report", result_id=result_id, format="png").content[-1].data)


def use_the_journal(call, earlier_iteration):
    loop = {"strategy_name": "Trend", "symbol": "A-USD", "timeframe": "1h", "training_period": "2024-01-05:2024-01-15"}
    loop |= {"testing_period": f"2024-01-16:{LAST}", "targets": '{"min_sharpe": 99}'}
    iteration = call("iteration_start", **loop, warm_up_candles=48, max_iterations=1)["iteration_id"]
    for one in (earlier_iteration, iteration):
        call("iteration_step", iteration_id=one, rules=QUICK | {"qty": "7"}, hypothesis="A fixed size")
    call("journal_note", strategy="Trend", text="A note")
    call("journal_get", strategy="Trend")
    call("journal_get")
    call("exploration_status")
    call.prompt("iterate_strategy", **loop)
    call.prompt("debug_strategy", strategy_name="Trend")


def use_a_desk(call, executor):
    """Its dates reach into the holdout, so it must end at the seal."""
    item = {"title": "Rates", "text": "Rates rise", "published_at": "2024-01-19T00:00:00Z"}
    (call.workspace / "news.jsonl").write_text(json.dumps(item))
    desk = {"exchange": "Test", "symbols": ["A-USD"], "timeframe": "12h", "start_date": "2024-01-20", "end_date": LAST}
    desk |= {"strategy": "Trend", "warm_up_candles": 16, "hyperparameters": {"slow": 30}, "news_path": "news.jsonl"}
    with desk_client(call.workspace, executor, **desk) as call.client:
        for _ in range(4):
            call("get_status")
            call("get_price", symbol="A-USD", bars=3)
            call("get_price", symbol="A-USD", date="2024-01-25")
            call("candles_query", sql=QUERIES[0])
            call("search_news", query="rates")
            call("calculate", expression="1 + 1")
            for tool in ("buy", "sell"):
                call(tool, symbol="A-USD", amount=1)
            for tool in ("open_position", "average_position", "close_position", "notify_user"):
                call(tool, symbol="A-USD", note="A note", **{"side": "long"} if tool == "open_position" else {})
            call("next_step")


def transcript_of(world, workspace, executor, dead_endpoint):
    rows = markets(world)
    workspace.mkdir()
    header = "timestamp,open,close,high,low,volume"
    np.savetxt(workspace / "file.csv", rows.pop("FILE-USD"), ["%d"] + 5 * ["%.6f"], ",", header=header, comments="")
    with (
        LoopbackExchange({"BTC-USDT": rows.pop("BTC-USDT")}, now_ms=date_ms(LAST)) as exchange,
        closing(App(workspace, executor=executor)) as app,
        memory_client(app) as client,
    ):
        configure(workspace, endpoints=exchange.endpoints)
        for symbol, own in rows.items():
            app.store.add("Test", symbol, "1m", own)
        job, earlier_result, earlier_iteration = before_sealing(client)
        unsealed = client.ok("result_get", result_id=earlier_result)["metrics"]
        configure(workspace, safety={"holdout_start": SEAL})

        call = Transcript(client, workspace)
        use_candles(call)
        configure(workspace, endpoints={"*": dead_endpoint})  # each exchange has a port of its own
        call("get_config")
        use_strategies(call)
        for result_id in (earlier_result, run_things(call)):
            use_a_result(call, result_id)
        use_the_journal(call, earlier_iteration)
        discover_and_delete(call)
        call("results_list", limit=100)
        for sql in QUERIES[2:4]:
            call("candles_query", sql=sql)
        for resource in inventory().resources:
            for symbol in ("A-USD", "NEW-USD")[: 1 + ("{symbol}" in resource.name)]:
                name = "ema" if resource.name.startswith("indicators") else "Trend"
                call.read(resource.name.format(exchange="Test", symbol=symbol, name=name, strategy=name, id="b_0"))
        later_job = client.ok("backtest", **RUN, **ACROSS, fee=0, wait_seconds=0)["job_id"]
        for one in (job, later_job):
            call("job_get", job_id=one)
            call("job_cancel", job_id=one)
        call("status")
        call.answers[-1][1]["data"]["jobs"] = None  # only calls that took over a second are listed
    use_a_desk(call, executor)
    return call, unsealed


@pytest.fixture(scope="module")
def worlds(tmp_path_factory, executor, dead_endpoint):
    folder = tmp_path_factory.mktemp("seal")
    return [transcript_of(world, folder / f"world{world}", executor, dead_endpoint) for world in (0, 1)]


def test_no_tool_moved_the_seal(worlds):
    assert json.loads((worlds[0][0].workspace / "jesse-mcp.json").read_text())["safety"] == {"holdout_start": SEAL}


def test_the_two_worlds_differ_until_they_are_sealed(worlds):
    assert worlds[0][1]["net_profit"] != worlds[1][1]["net_profit"]


def test_every_answer_is_the_same_in_both_worlds(worlds):
    for first, second in zip(worlds[0][0].answers, worlds[1][0].answers, strict=True):
        assert first == second


def test_the_transcript_uses_everything_that_is_registered(worlds):
    """A new tool fails here until it is added above."""
    call, known = worlds[0][0], inventory()
    assert call.worked == {tool.name for tool in known.tools}
    assert call.prompts == {prompt.name for prompt in known.prompts}
    assert all(any(resource.match(uri) is not None for uri in call.uris) for resource in known.resources)
    codes = {answer["error"]["code"] for _, answer in call.answers if isinstance(answer, dict) and answer.get("error")}
    assert {"sealed", "candles_missing", "not_found", "strategy_error"} <= codes
