import json

import numpy as np
import pytest
from pytest import approx

from fastcore.market import LOW
from fastcore.synthetic import synthetic_minutes
from mcp_app.research.montecarlo.confidence import confidence_analysis
from tests.support.clients import configure

RUN = {"strategy": "DemoTrend", "symbol": "SYN-USD", "timeframe": "1h"}
DATES = {"start_date": "2024-02-01", "end_date": "2024-03-15"}


def analysed(original, values, name="max_drawdown"):
    analysis, warnings = confidence_analysis({name: original}, {name: np.array(values, float)})
    return analysis.metrics[name].model_dump(), analysis.model_dump(), warnings


def test_the_mildest_drawdown_is_significant_and_the_deepest_is_not():
    depths = -np.arange(1, 200)
    mild, analysis, _ = analysed(-0.5, depths)
    assert (mild["p_value"], analysis["summary"]["significant_metrics_1pct"]) == (1 / 200, 1)
    assert "unusually favourable" in analysis["interpretation"]["overall"]

    deep, analysis, _ = analysed(-300, depths)
    assert (deep["p_value"], analysis["summary"]["significant_metrics_5pct"]) == (1, 0)
    assert analysis["interpretation"]["detailed"][0]["rank"] == "bottom 5%"
    assert "More negative is worse" in analysis["interpretation"]["detailed"][0]["message"]


def test_percentiles_and_intervals_are_those_of_the_scenarios():
    metric = analysed(500, np.arange(1001), "total_return")[0]
    assert list(metric["percentiles"].values()) == [50, 250, 500, 750, 950]
    assert metric["confidence_intervals"] == {"90%": {"lower": 50, "upper": 950}, "95%": {"lower": 25, "upper": 975}}


def test_rounding_noise_neither_breaks_a_tie_nor_makes_a_p_value():
    assert analysed(-50, [-50 - 1e-13, -50 + 1e-13])[0]["p_value"] is None
    assert analysed(-50, [-50 - 1e-13, -60, -70])[0]["p_value"] == 2 / 4


def test_a_losing_runs_calmar_is_not_ranked():
    assert analysed(-0.2, np.linspace(-2, -1, 99), "calmar_ratio")[0]["p_value"] is None


def test_undefined_values_are_counted_and_reported():
    metric, _, warnings = analysed(1, [0, 2, np.nan, np.inf], "sharpe_ratio")
    assert metric["simulations"]["count"] == 2
    assert "2 of 4 scenarios" in warnings[0]


def test_a_shuffle_keeps_the_backtests_return_and_tests_only_what_varies(demo_client):
    backtest = demo_client.ok("backtest", **RUN, **DATES)
    data = demo_client.ok("monte_carlo_trades", result_id=backtest["result_id"], num_scenarios=2000, seed=5)
    metrics = data["confidence_analysis"]["metrics"]
    trades = demo_client.ok("result_get", result_id=backtest["result_id"], section="trades", limit=1)
    assert (data["num_scenarios"], data["seed"], data["num_trades"]) == (2000, 5, trades["total"])
    assert data["original"]["metrics"] == backtest["metrics"]
    assert data["original"]["equity_curve"][-1] == approx(backtest["metrics"]["finishing_balance"], abs=0.01)
    assert metrics["total_return"]["original"] == approx(backtest["metrics"]["net_profit_percentage"])
    assert metrics["total_return"]["simulations"]["std"] == 0
    assert metrics["total_return"]["p_value"] is metrics["sharpe_ratio"]["p_value"] is None
    assert "cannot change total return" in data["confidence_analysis"]["interpretation"]["detailed"][0]["message"]
    assert 0 < metrics["max_drawdown"]["p_value"] <= 1
    assert metrics["max_drawdown"]["percentiles"]["5th"] < metrics["max_drawdown"]["percentiles"]["95th"] < 0
    assert len(json.dumps(data, separators=(",", ":"))) < 8500


@pytest.mark.parametrize("method", ["bootstrap", "block"])
def test_the_saved_scenarios_fan_and_histograms_agree_with_the_answer(demo_client, app, method):
    data = demo_client.ok("monte_carlo_trades", **RUN, **DATES, method=method, ruin_threshold=1)
    result = app.results.get(data["result_id"])
    rows, fan, histograms = (app.results.section(result, name) for name in ("scenarios", "fan", "histograms"))
    returns = np.array([row["total_return"] for row in rows])
    spread = data["confidence_analysis"]["metrics"]["total_return"]
    assert spread["p_value"] == (1 + np.sum(returns >= spread["original"])) / 1001
    assert data["profitable_share"] == np.mean(returns > 0)
    assert np.mean(returns <= -1) < data["risk_of_ruin"] < 1
    assert fan["percentiles"]["5th"][-1] == approx(10_000 + 100 * spread["percentiles"]["5th"], abs=0.01)
    assert len(fan["x"]) == len(fan["original"]) == len(fan["paths"][0])
    assert sum(histograms["max_drawdown"]["counts"]) == 1000


def test_the_seed_alone_decides_the_answer(demo_client):
    def analysis(**more):
        return demo_client.ok("monte_carlo_trades", **RUN, **DATES, num_scenarios=100_000, **more)[
            "confidence_analysis"
        ]

    assert analysis(cpu_cores=1) == analysis(cpu_cores=2) != analysis(seed=1)


def test_two_routes_that_trade_together_count_each_pair_of_legs_once(demo_client):
    def leg(side, symbol):
        rules = {side: {"entry": "hour == 3", "exit": "bars_held >= 5"}, "qty": "size_to_qty(0.3 * balance, close)"}
        return {"strategy": rules, "symbol": symbol, "timeframe": "1h"}

    routes = [leg("long", "SYNA-USD"), leg("short", "SYNB-USD")]
    data = demo_client.ok("monte_carlo_trades", routes=routes, start_date="2024-02-01", end_date="2024-02-12")
    assert (data["original"]["metrics"]["total"], data["num_trades"]) == (24, 12)


def test_dips_inside_trades_are_warned_of(app, client):
    rows = synthetic_minutes("2024-01-01", 6, seed=1)
    rows[3 * 1440 + 360, LOW] *= 0.6
    app.store.add("Synthetic", "SYN-USD", "1m", rows)
    daily = {"long": {"entry": "hour == 3", "exit": "hour == 9"}, "qty": "0.9 * balance / close"}
    run = RUN | {"strategy": daily, "warm_up_candles": 0, "start_date": "2024-01-01", "end_date": "2024-01-06"}
    assert any("risk of ruin are too low" in warning for warning in client.ok("monte_carlo_trades", **run)["warnings"])


def test_requests_that_cannot_be_met_name_their_cause(demo_client, workspace):
    idle = {"long": {"entry": "close < 0"}, "qty": "1"}
    assert "made 0 trades" in demo_client.fails("monte_carlo_trades", **RUN | {"strategy": idle}, **DATES)["message"]
    assert "result_id of a backtest" in demo_client.fails("monte_carlo_trades")["message"]
    assert "fee would be ignored" in demo_client.fails("monte_carlo_trades", result_id="b_1", fee=0)["message"]
    assert demo_client.fails("monte_carlo_trades", result_id="b_1")["code"] == "not_found"
    configure(workspace, limits={"max_scenarios": 10})
    assert demo_client.fails("monte_carlo_trades", **RUN, **DATES)["code"] == "limit_exceeded"


def test_with_costs_the_trades_are_net(demo_client):
    backtest = demo_client.ok("backtest", **RUN, **DATES, costs={"slippage_bps": 20})
    data = demo_client.ok("monte_carlo_trades", result_id=backtest["result_id"])
    total_return = data["confidence_analysis"]["metrics"]["total_return"]["original"]
    assert total_return == approx(backtest["net"]["net_profit_percentage"]) and "net of" in data["measurement"]
    assert total_return < data["original"]["metrics"]["net_profit_percentage"] - 1
