import dataclasses
import json

import numpy as np
import pytest
from pytest import approx

from fastcore.candles import aggregate
from fastcore.engine import PreparedMarket, Simulator
from fastcore.market import TIME, Market
from fastcore.montecarlo import Resampler
from fastcore.synthetic import synthetic_minutes
from fastcore.times import DAY_MS, MINUTE_MS, date_ms
from jesse_bridge.writers.rules_source import write_source
from mcp_app.research.demo_market import RULES
from mcp_app.research.montecarlo import candles
from tests.support.clients import configure

ROWS = synthetic_minutes("2024-01-01", 60, seed=7, trend=0.5)
DATES = {"start_date": "2024-02-05", "end_date": "2024-02-25"}
RUN = {"strategy": RULES, "symbol": "SYN-USD", "timeframe": "1h", "warm_up_candles": 60, **DATES}
COSTS = {"slippage_bps": 10, "funding": 0.0005, "maker_fee": 0}
NO_KERNEL = {"long": {"entry": "close > alma(9)", "exit": "close < alma(9)"}, "qty": "1000 / close"}


@pytest.fixture
def scenarios(app, client):
    app.store.add("Synthetic", "SYN-USD", "1m", ROWS)
    return lambda expect="ok", **more: getattr(client, expect)("monte_carlo_candles", **RUN | more)


def saved(app, data, section="scenarios"):
    return app.results.section(app.results.get(data["result_id"]), section)


def assert_engines_agree(app, run, count=4, **more):
    compiled, jesse = (run(engine=engine, num_scenarios=count, **more) for engine in ("compiled", "jesse"))
    assert (compiled["engine"], jesse["engine"], jesse["verification"]) == ("compiled", "jesse", None)
    assert compiled["verification"]["matched"] == compiled["verification"]["checked"] >= 4
    assert saved(app, compiled) == [approx(row, rel=1e-6, nan_ok=True) for row in saved(app, jesse)]
    assert compiled["failed_scenarios"] == jesse["failed_scenarios"]
    assert len({row["total_return"] for row in saved(app, jesse)}) == count - jesse["failed_scenarios"]
    return compiled


@pytest.mark.parametrize("pipeline", ["moving_block_bootstrap", "gaussian_noise"])
def test_both_engines_see_the_same_paths(app, scenarios, pipeline):
    assert_engines_agree(app, scenarios, 6, pipeline=pipeline)


@pytest.mark.parametrize("pipeline", ["moving_block_bootstrap", "gaussian_noise"])
def test_several_symbols_are_compiled_and_net_of_costs(app, scenarios, pipeline):
    app.store.add("Synthetic", "OTHER-USD", "1m", synthetic_minutes("2024-01-01", 60, seed=8))
    both = {"symbol": None, "symbols": ["SYN-USD", "OTHER-USD"], "pipeline": pipeline}
    net, gross = assert_engines_agree(app, scenarios, 3, costs=COSTS, **both), scenarios(num_scenarios=3, **both)
    original = net["confidence_analysis"]["metrics"]["total_return"]["original"]
    assert original == approx(net["original"]["net"]["net_profit_percentage"]) and "net of" in net["measurement"]
    for after, before in zip(saved(app, net), saved(app, gross), strict=True):
        assert after["total_trades"] == before["total_trades"] and after["total_return"] < before["total_return"]


def test_an_indicator_that_jesse_computes_sees_the_path_too(app, scenarios):
    assert_engines_agree(app, scenarios, 3, strategy=NO_KERNEL)


def test_a_higher_timeframe_on_spot_agrees_too(app, scenarios):
    long = {"entry": 'close > ema(5, timeframe="4h") and hour == 7', "exit": "bars_held >= 6"}
    routes = [{"symbol": "SYN-USD", "timeframe": "4h"}]
    rules = {"long": long, "qty": "1000 / close"}
    assert_engines_agree(app, scenarios, 3, strategy=rules, data_routes=routes, exchange_type="spot")


def sessions(rows, opens, closes):
    minute, weekday = rows[:, TIME] % DAY_MS // MINUTE_MS, (rows[:, TIME] // DAY_MS + 3) % 7
    return rows[(opens <= minute) & (minute < closes) & (weekday < 5)]


@pytest.mark.parametrize("pipeline", ["moving_block_bootstrap", "gaussian_noise"])
@pytest.mark.parametrize(
    ("base", "rows", "timeframe"),
    [
        ("1h", aggregate(ROWS, 60), "1h"),
        ("15m", aggregate(ROWS, 15), "1h"),
        ("5m", aggregate(ROWS, 5), "1h"),
        ("1m", sessions(ROWS, 870, 1260), "1h"),
        ("1h", sessions(aggregate(ROWS, 60), 840, 1260), "2h"),
    ],
    ids=["hourly", "quarter-hourly", "padded", "closing minutes", "closing hours"],
)
def test_coarse_and_closing_markets_agree_too(app, scenarios, pipeline, base, rows, timeframe):
    app.store.add("Synthetic", "OTHER-USD", base, rows)
    assert_engines_agree(app, scenarios, 3, pipeline=pipeline, symbol="OTHER-USD", timeframe=timeframe)


def test_a_shown_scenario_is_what_plain_jesse_makes_of_that_path(scenarios, direct_jesse):
    data = scenarios(num_scenarios=300, seed=9)
    worst, median, best = data["scenarios"]
    spread = data["confidence_analysis"]["metrics"]["total_return"]
    assert [worst["metrics"]["total_return"], best["metrics"]["total_return"]] == [
        spread["simulations"][end] for end in ("min", "max")
    ]
    assert spread["original"] == approx(data["original"]["metrics"]["net_profit_percentage"])
    assert "no proof of an edge" in data["confidence_analysis"]["interpretation"]["overall"]
    assert len(json.dumps(data, separators=(",", ":"))) < 10_000

    first, stop = np.searchsorted(ROWS[:, TIME], [date_ms("2024-02-05"), date_ms("2024-02-26")])
    market = Market("SYN-USD", ROWS[first:stop], ROWS[first - 3600 : first])
    path = Resampler([market], 60).bootstrap(24, 9, median["scenario_index"])[0].build()
    routes = [(write_source(RULES, "Trend"), "SYN-USD", "1h")]
    jesses = direct_jesse.backtest(routes, {"SYN-USD": path.candles}, {"SYN-USD": path.warmup}, warm_up_candles=60)
    shown, metrics = median["metrics"], jesses["metrics"]
    assert (shown["total_return"], shown["total_trades"]) == approx(
        (metrics["net_profit_percentage"], metrics["total"])
    )
    assert all(shown[name] == approx(metrics[name]) for name in ("sharpe_ratio", "win_rate", "annual_return"))
    assert median["equity_curve"][-1] == approx(metrics["finishing_balance"], abs=0.01)


def test_the_answer_depends_on_neither_cores_nor_slabs(app, scenarios, monkeypatch):
    first = scenarios(num_scenarios=100, cpu_cores=1)
    monkeypatch.setattr(candles, "_SLAB", 33)
    second = scenarios(num_scenarios=100, cpu_cores=2)
    assert first["confidence_analysis"] == second["confidence_analysis"]
    assert saved(app, first, "fan") == saved(app, second, "fan")


def test_failed_and_idle_scenarios_are_counted(app, scenarios):
    # It trades only above the period's real high, and cannot afford its order 5% higher still.
    level = ROWS[35 * 1440 : 56 * 1440, 3].max()
    rules = {"long": {"entry": f"close > {level}", "exit": "bars_held >= 1"}, "qty": f"balance / {level * 1.05}"}
    data = scenarios(strategy=rules, num_scenarios=200)
    rows, failed = saved(app, data), data["failed_scenarios"]
    assert (data["engine"], len(rows) + failed) == ("compiled", 200)
    assert failed > 0 < data["scenarios_without_trades"] == sum(row["total_trades"] == 0 for row in rows)
    assert data["profitable_share"] == sum(row["total_return"] > 0 for row in rows) / 200
    assert "margin" in data["failures"][0]["error"].lower()
    assert any(f"{failed} of 200 scenarios failed" in warning for warning in data["warnings"])
    assert scenarios(strategy=rules, num_scenarios=8, engine="jesse")["failed_scenarios"] == sum(
        failure["scenario_index"] < 8 for failure in saved(app, data, "failures")
    )


def test_a_scenario_that_only_the_engine_fails_is_run_in_jesse(app, scenarios, monkeypatch):
    expected, run_resamplings = scenarios(num_scenarios=5), Simulator.run_resamplings

    def unable(*args, **keywords):
        batch = run_resamplings(*args, **keywords)
        batch.failed[2:3] = batch.declined[2:3] = True
        return batch

    monkeypatch.setattr(Simulator, "run_resamplings", unable)
    data = scenarios(num_scenarios=5)
    assert (data["engine"], data["failed_scenarios"]) == ("compiled", 0)
    assert saved(app, data) == [approx(row, rel=1e-6) for row in saved(app, expected)]
    assert any("1 scenarios ran in Jesse" in warning for warning in data["warnings"])


def test_an_engine_that_takes_another_path_is_caught_and_jesse_takes_over(app, scenarios, monkeypatch):
    expected, resampled = scenarios(num_scenarios=4), PreparedMarket.resampled
    monkeypatch.setattr(
        PreparedMarket, "resampled", lambda self, source, scale: resampled(self, source, [1.001 * scale[0]])
    )
    data = scenarios(num_scenarios=4)
    assert data["engine"] == "jesse"
    assert "trade 1 differs" in data["verification"]["first_difference"]["what"]
    assert saved(app, data) == [approx(row, rel=1e-6) for row in saved(app, expected)]


def test_a_wrong_figure_in_the_batch_is_caught_and_the_fallback_keeps_to_the_limit(scenarios, workspace, monkeypatch):
    run_resamplings = Simulator.run_resamplings

    def miscounting(*args, **keywords):
        batch = run_resamplings(*args, **keywords)
        return dataclasses.replace(batch, trades=batch.trades + 1)

    monkeypatch.setattr(Simulator, "run_resamplings", miscounting)
    configure(workspace, limits={"max_jesse_runs": 20})
    error = scenarios("fails", num_scenarios=50)
    assert (error["code"], error["detail"]["estimated_seconds"] >= 0) == ("limit_exceeded", True)
    assert "total_trades" in error["detail"]["verification"]["first_difference"]["what"]


def test_several_routes_take_the_same_blocks(app, client, scenarios):
    # Opposite positions in two copies of one market cancel out only if both copies take the same path.
    app.store.add("Synthetic", "TWIN-USD", "1m", ROWS)
    routes = [
        {"strategy": {side: {"entry": "hour == 3", "exit": "hour == 9"}, "qty": "1000 / close"}}
        | {"symbol": symbol, "timeframe": "1h"}
        for side, symbol in (("long", "SYN-USD"), ("short", "TWIN-USD"))
    ]
    backtest = client.ok("backtest", routes=routes, fee=0, **DATES)
    data = client.ok("monte_carlo_candles", result_id=backtest["result_id"], num_scenarios=3)
    assert (data["engine"], data["backtest_id"]) == ("compiled", backtest["result_id"])
    assert [(row["total_trades"], row["total_return"]) for row in saved(app, data)] == [(42, approx(0, abs=1e-9))] * 3


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ({"engine": "jesse", "num_scenarios": 5000}, "limit_exceeded", "max_jesse_runs"),
        ({"strategy": NO_KERNEL, "num_scenarios": 5000}, "limit_exceeded", "one of its indicators"),
        ({"pipeline_config": {"close_sigma": 0.01}}, "invalid_argument", "pipeline='gaussian_noise'"),
        ({"pipeline_config": {"block_size": 400}}, "invalid_argument", "Use 1 to 252"),
        ({"pipeline": "gaussian_noise", "pipeline_config": {"close_sigma": 0}}, "invalid_argument", "Every sigma is 0"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused_before_any_backtest(app, scenarios, arguments, code, cause):
    error = scenarios("fails", **arguments)
    assert (error["code"], app.results.count()) == (code, 0)
    assert cause in error["message"]
