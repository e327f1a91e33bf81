"""The look-ahead test finds every route to the future, and accuses no honest strategy."""

import os
from dataclasses import replace

import pytest

from fastcore.candles import aggregate
from fastcore.candles._bars import to_market_rows
from fastcore.errors import CodedError
from fastcore.market import Account, Market
from fastcore.progress import Progress
from fastcore.synthetic import synthetic_minutes
from fastcore.times import date_ms, iso_time
from jesse_bridge.execution.backtests import run_backtest
from jesse_bridge.execution.jobs import BacktestJob, Route
from jesse_bridge.strategies.look_ahead import find_look_ahead
from tests.support.differential import random_case
from tests.support.peekers import ROUTES, peeker, trader

ROWS = synthetic_minutes("2024-01-01", 4, seed=3)
DENSE = Market("BTC-USD", ROWS[1440:], ROWS[:1440])
SPARSE = Market("BTC-USD", *(to_market_rows(aggregate(rows, 60), 60) for rows in (ROWS[1440:], ROWS[:1440])), 60)
HONEST_CASES = int(os.environ.get("JESSE_MCP_TEST_HONEST_CASES", 6))


def job_of(source, market=DENSE):
    return BacktestJob("Test", Account(fee=0, warm_up_candles=24), (Route(source, "BTC-USD", "1h"),), (market,))


def finding(executor, source, market=DENSE):
    return find_look_ahead(executor, job_of(source, market), Progress())


@pytest.mark.parametrize(
    ("route", "market"), [*((route, DENSE) for route in ROUTES), ("frames", SPARSE), ("worker_input", SPARSE)]
)
def test_a_strategy_that_reads_the_next_hour_is_found(executor, route, market):
    trades = run_backtest(executor, job_of(peeker(route), market)).trades
    assert len(trades) > 15 and all(trade["PNL"] > 0 for trade in trades)  # the route does reach the future
    found = finding(executor, peeker(route), market)
    assert found.state == "found"
    assert found.evidence["with_the_real_future"] != found.evidence["with_another_future"]


@pytest.mark.parametrize("market", [DENSE, SPARSE])
def test_one_peek_in_a_whole_run_is_found_with_its_time(executor, market):
    closes = aggregate(DENSE.candles, 60)[:, 2]
    bar = next(index for index in range(60, 70) if closes[index + 1] > closes[index] and index % 4 == 2)
    found = finding(executor, peeker(entry=f"self.index % 4 == 0 or (self.index == {bar} and self.rises())"), market)
    assert (found.state, found.evidence["time"]) == ("found", iso_time(date_ms("2024-01-02") + (bar + 1) * 3_600_000))
    assert [probe["same"] for probe in found.probes] == [True, False, True, True, True]  # no cut was near it


@pytest.mark.parametrize(
    ("entry", "imports"),
    [
        ("random.random() < 0.5", "import random"),
        ("np.random.rand() < 0.5", ""),
        ("np.random.default_rng().random() < 0.5", ""),
        ("time.time_ns() // 1000 % 2 == 0", "import time"),
    ],
)
def test_randomness_is_inconclusive(executor, entry, imports):
    found = finding(executor, trader(entry, imports))
    assert (found.state, "random numbers" in found.reason) == ("inconclusive", True)


def test_a_strategy_that_seeds_its_own_numbers_is_clean(executor):
    assert finding(executor, trader("np.random.default_rng(self.index).random() < 0.5")).state == "clean"


def test_several_markets_of_bars_are_veiled_in_step(executor):
    """All but one reach Jesse with their warm-up in front of their candles."""
    markets = SPARSE, replace(SPARSE, symbol="ETH-USD")
    for source, state in ((trader("self.close > self.open"), "clean"), (peeker("frames"), "found")):
        routes = tuple(Route(source, market.symbol, "1h") for market in markets)
        job = replace(job_of(source), routes=routes, markets=markets)
        assert find_look_ahead(executor, job, Progress()).state == state


def test_a_back_door_that_moves_no_order_is_still_not_clean(executor):
    found = finding(executor, peeker("store", entry="self.rises() is not None"))
    assert (found.state, "line 7 uses `get_storage`" in found.reason) == ("inconclusive", True)


def test_no_orders_prove_nothing(executor):
    assert finding(executor, trader("False")).state == "inconclusive"


def test_a_failure_of_the_unchanged_run_is_raised(executor):
    with pytest.raises(CodedError, match="ZeroDivisionError"):
        finding(executor, trader("1 / (self.index - 9) > 0"))


@pytest.mark.parametrize("seed", range(HONEST_CASES))
def test_no_probe_changes_an_order_of_a_random_honest_strategy(executor, seed):
    """These have resting orders, gaps, liquidations, other timeframes and markets that close."""
    try:
        found = find_look_ahead(executor, random_case(seed).job(), Progress())
    except CodedError as error:
        assert error.code == "strategy_error"
    else:
        assert all(probe["same"] for probe in found.probes), found
        assert found.state == ("clean" if found.probes[0]["orders_compared"] else "inconclusive")
