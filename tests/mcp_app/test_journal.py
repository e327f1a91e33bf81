import json

import pytest
from mcp import McpError

from fastcore.times import date_ms
from mcp_app.research.demo_market import RULES
from tests.support.clients import configure, stdio_client
from tests.support.real_data import real_rows
from tests.support.strategies import TWO_EMAS, with_hook

MARKET = {"symbol": "SYN-USD", "timeframe": "1h"}
RUN = {"strategy": "DemoTrend", **MARKET, "start_date": "2024-02-01", "end_date": "2024-02-29"}
LOOP = {"strategy_name": "DemoTrend", **MARKET, "targets": {"min_sharpe": 99}}
LOOP |= {"training_period": "2024-02-01:2024-03-20", "testing_period": "2024-03-21:2024-04-10"}


def with_slow(period):
    return RULES | {"indicators": RULES["indicators"] | {"s": f"ema({period})"}}


def test_the_journal_joins_versions_runs_notes_and_trials(demo_client):
    first = demo_client.ok("backtest", **RUN)
    demo_client.ok("strategy_write", name="DemoTrend", rules=with_slow(90), overwrite=True)
    demo_client.ok("strategy_write", name="Child", code=TWO_EMAS, parent="DemoTrend")
    demo_client.ok("backtest", **RUN | {"strategy": "Child", "symbol": "SYNA-USD"})
    for text in ("first", "'); DROP TABLE journal_notes; <b>é"):
        demo_client.ok("journal_note", strategy="DemoTrend", text=text, tags='["idea"]')
    journal = demo_client.read("journals://DemoTrend")
    assert (journal["trial_count"], journal["family"]) == (2, ["Child", "DemoTrend"])
    assert '-  "s": "ema(slow)",\n+  "s": "ema(90)",' in journal["versions"][0]["diff"]
    assert [run["result_id"] for run in journal["runs"]] == [first["result_id"]]
    assert (journal["notes"][0]["text"], journal["notes"][0]["tags"]) == (text, ["idea"])
    assert demo_client.ok("journal_get", strategy="DemoTrend", offset=1, limit=1)["notes"][0]["text"] == "first"
    assert demo_client.read("journals://list")["journals"][1] == {
        "strategy": "DemoTrend",
        "versions": 2,
        "runs": 1,
        "notes": 2,
        "trials": 2,
    }
    assert demo_client.fails("journal_note", strategy="Nobody", text="x")["code"] == "strategy_not_found"


def test_a_verdict_shows_in_the_list_the_journal_and_sql(demo_client):
    judged, other = (
        demo_client.ok("backtest", **RUN | {"symbol": one})["result_id"] for one in ("SYN-USD", "SYNA-USD")
    )
    answer = demo_client.ok("verdict", result_id=judged)
    expected = {judged: answer["verdict"], other: None}
    listed = demo_client.ok("results_list", kind="backtest")["results"]
    journal = demo_client.ok("journal_get", strategy="DemoTrend")
    for rows in (listed, [run for run in journal["runs"] if run["kind"] == "backtest"]):
        assert {row["result_id"]: row["verdict"] for row in rows} == expected
    assert [one["result_id"] for one in journal["verdicts"]] == [answer["result_id"]]
    sql = "SELECT result_id, verdict FROM results WHERE kind = 'backtest'"
    assert dict(demo_client.ok("candles_query", sql=sql)["rows"]) == expected
    filtered = demo_client.ok("results_list", kind="backtest", verdict=answer["verdict"])["results"]
    assert [row["result_id"] for row in filtered] == [judged]


def test_a_note_with_no_strategy_belongs_to_the_project(demo_client):
    demo_client.ok("journal_note", text="Keep May for testing.")
    assert [note["text"] for note in demo_client.ok("journal_get")["notes"]] == ["Keep May for testing."]
    assert demo_client.ok("journal_get", strategy="DemoTrend")["notes"] == []


def test_a_portfolios_sharpe_ratio_is_not_its_members(demo_client):
    whole = demo_client.ok("backtest", **RUN | {"symbol": None, "symbols": ["SYN-USD", "SYNA-USD"]})
    alone = demo_client.ok("backtest", **RUN | {"symbol": "SYNA-USD"})
    tried = demo_client.ok("exploration_status")["tried"]
    sharpes = [run["metrics"]["sharpe_ratio"] for run in (whole, alone)]
    assert {row["name"]: row["best_sharpe"] for row in tried["symbols"]} == {"SYN-USD": None, "SYNA-USD": sharpes[1]}
    assert tried["timeframes"][0]["best_sharpe"] == max(sharpes)


def test_a_loop_runs_on_several_symbols(demo_client):
    market = {"symbol": None, "symbols": ["SYN-USD", "SYNA-USD"], "max_positions": 1}
    started = demo_client.ok("iteration_start", **LOOP | market, max_iterations=1)
    alone = demo_client.ok("backtest", **RUN | market | {"start_date": "2024-02-01", "end_date": "2024-03-20"})
    assert started["baseline"]["training_metrics"]["sharpe_ratio"] == alone["metrics"]["sharpe_ratio"]
    last = demo_client.ok("iteration_step", iteration_id=started["iteration_id"], rules=with_slow(90), hypothesis="x")
    assert last["step_error"] is None and last["verdict"]["checks"]
    assert "symbol" in demo_client.fails("iteration_start", **LOOP | {"symbol": None})["message"]


def test_exploration_shows_what_was_and_was_not_tried(demo_client):
    sharpe = demo_client.ok("backtest", **RUN)["metrics"]["sharpe_ratio"]
    status = demo_client.ok("exploration_status", goal="something with volume")
    assert status["tried"]["symbols"] == [{"name": "SYN-USD", "trials": 1, "best_sharpe": sharpe}]
    assert status["untried"] == {
        "symbols": ["SYNA-USD", "SYNB-USD"],
        "timeframes": ["15m", "4h", "1D"],
        "indicator_families": ["momentum", "volume"],
    }
    assert "volume" in status["suggestions"][0]
    assert demo_client.read("exploration://status")["total_trials"] == 1


def test_twelve_iterations_on_real_candles_survive_a_restart(app, workspace):
    app.store.add("Binance Spot", "BTC-USDT", "1m", real_rows("minute/binance-spot_BTC-USDT"))
    periods = {"training_period": "2025-01-15:2025-04-30", "testing_period": "2025-05-01:2025-06-29"}
    slow_periods = [30, 40, 55, 70, 85, 100, 115, 130, 150, 170, 190, 210]

    def take(client, periods):
        return [
            client.ok("iteration_step", iteration_id=loop, rules=with_slow(n), hypothesis=f"slow {n}") for n in periods
        ]

    with stdio_client(workspace) as client:
        client.ok("strategy_write", name="DemoTrend", rules=RULES)
        started = client.ok("iteration_start", **LOOP | periods | {"symbol": "BTCUSDT"}, max_iterations=12, patience=12)
        loop = started["iteration_id"]
        steps = take(client, slow_periods[:6])
    with stdio_client(workspace) as client:
        steps += take(client, slow_periods[6:])
        saved = client.ok("strategy_read", name="DemoTrend")
        [after] = take(client, [20])

    sharpes = [one["validation_metrics"]["sharpe_ratio"] for one in (started["baseline"], *steps)]
    assert [step["kept"] for step in steps] == [sharpes[n] > max(sharpes[:n]) for n in range(1, 13)]
    assert {step["kept"] for step in steps} == {True, False}
    assert [step["stop_reason"] for step in steps] == [None] * 11 + ["limit"]
    last = steps[-1]
    assert last["best"]["step"] == sharpes.index(max(sharpes)) and last["best"]["code"] == saved["code"]
    assert (last["testing_looks"], len(last["changes"])) == (13, 12) and last["best"]["testing_metrics"]["total_trades"]
    assert last["verdict"]["verdict"] != "supported" and last["verdict"]["trials_counted"] >= 26
    assert (after["step"], after["verdict"]) == (12, last["verdict"])


def test_the_testing_period_never_picks_the_winner(demo_client):
    demo_client.ok("strategy_write", name="Emas", code=TWO_EMAS.replace("self.trend", "0"))
    loop = demo_client.ok("iteration_start", **LOOP | {"strategy_name": "Emas"})["iteration_id"]
    doomed, sound = (
        demo_client.ok("iteration_step", iteration_id=loop, code=with_hook(body), hypothesis="Follow the trend")
        for body in (f"assert not {date_ms('2024-03-25')} < self.time < {date_ms('2024-03-26')}", "pass")
    )
    assert doomed["testing_metrics"] is None and "failed in the testing period" in doomed["warnings"][-1]
    assert sound["testing_metrics"]["total_trades"] and sound["validation_metrics"] == doomed["validation_metrics"]
    assert (doomed["kept"], sound["kept"]) == (True, False), doomed["reason"]


def test_a_step_with_a_longer_warm_up_is_validated_on_the_baselines_days(demo_client):
    loop = demo_client.ok("iteration_start", **LOOP | {"targets": {"min_sharpe": 99, "max_drawdown": 99}})
    assert loop["targets"]["max_drawdown"]["training"] == loop["baseline"]["training_metrics"]["max_drawdown_intrabar"]

    def with_daily_average(days):
        rules = {"long": {"entry": f"close > sma({days}, timeframe='1D')", "exit": "bars_held >= 3"}}
        return demo_client.ok("iteration_step", iteration_id=loop["iteration_id"], rules=rules, hypothesis="Daily")

    late, too_late = with_daily_average(40), with_daily_average(70)
    assert late["training_metrics"]["start_date"] > loop["baseline"]["training_metrics"]["start_date"]
    assert late["validation_metrics"]["start_date"] == loop["baseline"]["validation_metrics"]["start_date"]
    assert not too_late["kept"] and "validation slice" in too_late["reason"]


def test_a_loop_stops_without_progress_and_a_resent_step_counts_once(demo_client):
    loop = demo_client.ok("iteration_start", **LOOP, patience=2)["iteration_id"]

    def step(hypothesis, **text):
        return demo_client.finish("iteration_step", iteration_id=loop, hypothesis=hypothesis, **text)

    assert step("broken", code="class")["error"]["code"] == "invalid_strategy"
    assert [step("same", rules=RULES)["data"]["step"] for _ in range(2)] == [1, 1]
    assert step("same again", rules=RULES)["data"]["stop_reason"] == "no_progress"
    assert demo_client.ok("journal_get", strategy="DemoTrend")["iterations"][0]["steps"] == 2


def test_a_loops_warnings_name_the_validation_slice_and_the_unit_of_drawdown(demo_client, workspace):
    configure(workspace, safety={"min_trades_warning": 40})
    warnings = " ".join(demo_client.ok("iteration_start", **LOOP | {"targets": {"max_drawdown": 0.2}})["warnings"])
    assert "trades on the validation slice" in warnings and "0.2%, not 20%" in warnings


def test_a_slow_step_times_out_and_met_targets_end_the_loop(demo_client, workspace):
    loop = demo_client.ok("iteration_start", **LOOP | {"targets": {"min_trades": 5, "max_drawdown": 60}})
    assert loop["targets_met"] and loop["targets"]["max_drawdown"]["target"] == -60
    configure(workspace, limits={"iteration_timeout_seconds": 4})
    stuck = with_hook(f"while {date_ms('2024-03-01')} < self.time < {date_ms('2024-03-02')}: pass")
    last = demo_client.ok("iteration_step", iteration_id=loop["iteration_id"], code=stuck, hypothesis="wait")
    assert (last["step_error"]["code"], last["kept"], last["stop_reason"]) == ("timeout", False, "targets_met")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"testing_period": "2024-03-20:2024-04-10"}, "must start after"),
        ({"training_period": "2024-02-01"}, "not a period"),
        ({"training_period": "2021-04-01:2024-03-20"}, "runs over both periods"),
        ({"max_iterations": 51}, "50 at most"),
        ({"targets": {"min_sharp": 1}}, "Did you mean 'min_sharpe'"),
    ],
)
def test_a_bad_loop_names_its_cause(demo_client, changes, words):
    assert words in demo_client.fails("iteration_start", **LOOP | changes)["message"]


def test_the_prompts_carry_what_the_agent_needs(demo_client):
    def text(name, **arguments):
        return demo_client.request("get_prompt", name, arguments).messages[0].content.text

    plan = text("iterate_strategy", **LOOP | {"targets": '{"min_sharpe": 99}'})
    assert (
        demo_client.ok("iteration_start", **json.loads(plan.split("```")[1].removeprefix("json")))["steps_left"] == 20
    )
    run = demo_client.ok("backtest", **RUN)
    assert str(run["buy_and_hold"]["total_return"]) in text("analyze_performance", backtest_result=run["result_id"])
    debugging = text("debug_strategy", strategy_name="DemoTrend", error_message="```\nboom")
    assert "class DemoTrend" in debugging and '"valid":true' in debugging and "````\n```\nboom\n````" in debugging
    with pytest.raises(McpError, match="no strategy named"):
        text("debug_strategy", strategy_name="Nobody")
