import re
from dataclasses import replace

import numpy as np
import pytest

from fastcore.times import DAY_MS
from mcp_app.research.analysis.comparing import _gap
from mcp_app.research.analysis.given import given_record

RUN = {"strategy": "DemoTrend", "symbol": "SYN-USD", "timeframe": "1h"}
RUN |= {"start_date": "2024-02-01", "end_date": "2024-04-30"}


def test_given_figures_are_analysed_as_worked_out_on_paper(client):
    equity = [100, 80, 90, 100, 110, 99, 110, *[110] * 13, 121]  # 20 returns; peaks regained after 3 days and 2
    profits = [-20, 10, -1, -2, -3, 42]
    trades = [
        {"PNL": profit, "type": "long", "opened_at": day * DAY_MS, "closed_at": day * DAY_MS + 7_200_000}
        for day, profit in enumerate(profits)
    ]
    metrics = {"total": 6, "net_profit": 26, "net_profit_percentage": 21, "max_drawdown": -40}
    data = client.ok("analyze_results", metrics=metrics, trades=trades, equity_curve=equity)
    risk, habits = data["risk_analysis"], data["trade_analysis"]
    assert (risk["var_95"], risk["cvar_95"]) == pytest.approx((-10.5, -20))
    assert (risk["max_consecutive_losses"], risk["recovery_time_avg"]) == (3, 2.5)
    assert (habits["profit_factor"], habits["avg_trade_duration"]) == (2, 7200)
    assert (habits["best_days"][0]["day"], habits["worst_days"][0]["day"]) == (2, 1)
    assert habits["by_entry_weekday"]["Thursday"] == {"trades": 1, "profit": -20}  # 1 January 1970
    assert all(figure in " ".join(data["recommendations"]) for figure in ("6 trades", "-40.0%", "44%"))


def test_the_advised_size_would_have_held_the_deepest_drawdown_to_a_fifth(client):
    losses = np.full(80, -0.02)
    metrics = {"max_drawdown": -30, "max_drawdown_intrabar": 100 * (np.prod(1 + losses) - 1)}
    [advice] = client.ok("analyze_results", metrics=metrics)["recommendations"]
    share = int(re.search(r"Positions (\d+)%", advice)[1]) / 100
    assert np.prod(1 + share * losses) == pytest.approx(0.8, abs=0.005)
    assert "ruin" in client.ok("analyze_results", metrics={"max_drawdown": -120})["recommendations"][0]


def test_what_cannot_be_computed_is_null_with_a_reason(client):
    data = client.ok("analyze_results", metrics={"sharpe_ratio": 1.2}, analysis_type="risk")
    assert data["risk_analysis"]["var_95"] is None and "trade_analysis" not in data
    assert "need 20 days" in data["warnings"][0]
    assert "trades[0].PNL" in client.fails("analyze_results", metrics={}, trades=[{"profit": 1}])["message"]
    assert "either result_id" in client.fails("analyze_results")["message"]


def test_saved_runs_are_analysed_and_compared(demo_client):
    first, near, costly = (
        demo_client.ok("backtest", **RUN, **changes)
        for changes in ({}, {"hyperparameters": {"slow": 27}}, {"fee": 0.01})
    )
    habits = demo_client.ok("analyze_results", result_id=first["result_id"])["trade_analysis"]
    assert habits["avg_trade_duration"] == pytest.approx(first["metrics"]["average_holding_period"])
    assert habits["by_side"]["short"]["trades"] == first["metrics"]["shorts_count"]
    compared = demo_client.ok("compare_runs", result_ids=[run["result_id"] for run in (first, near, costly)])
    assert compared["differences"] == {"fee": [0.001, 0.001, 0.01], "hyperparameters.slow": [26, 27, 26]}
    assert [gap["exceeds_noise"] for gap in compared["noise"]] == [False, True]
    gap = costly["metrics"]["sharpe_ratio"] - first["metrics"]["sharpe_ratio"]
    assert compared["noise"][1]["sharpe_difference"] == pytest.approx(gap, rel=0.02)


def test_a_search_is_analysed_by_its_testing_periods(demo_client):
    walked = demo_client.ok("walk_forward", **RUN, training_days=40, testing_days=25, max_trials=5)
    data = demo_client.ok("analyze_results", result_id=walked["result_id"])
    assert data["summary"]["total_trades"] == sum(fold["testing_metrics"]["total_trades"] for fold in walked["periods"])


@pytest.mark.parametrize("offset_days", [0, 1000])
def test_equal_strategies_differ_at_about_the_stated_rate(offset_days):
    generator = np.random.default_rng(7)

    def record(first_day):
        equity = np.cumprod([1, *(1 + generator.normal(0.001, 0.01, 250))])
        return replace(given_record({"annualization": 365}, (), equity), times=(first_day + np.arange(251.0)) * DAY_MS)

    gaps = [_gap(record(0), record(offset_days), 1, seed) for seed in range(150)]
    assert {gap.paired for gap in gaps} == {offset_days == 0}
    assert 0.01 <= np.mean([gap.exceeds_noise for gap in gaps]) <= 0.1
