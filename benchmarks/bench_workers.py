"""What confinement, the trip to a worker and the server's own bookkeeping add to a Jesse backtest."""

import statistics
import time

import numpy as np

from fastcore.market import Market
from jesse_bridge.execution.backtests import run_backtest
from tests.support.strategies import TWO_EMAS
from tests.support.workers import job_of, running

SYMBOL = "BTC-USD"
ROUNDS = 5


def timed(action):
    started = time.perf_counter()
    return action(), time.perf_counter() - started


def test_warm_uncached_backtest_call(compare, app, client, year, direct_jesse):
    app.store.add("Bitfinex Spot", SYMBOL, "1m", np.concatenate(year))
    run = {
        "strategy": TWO_EMAS,
        "symbol": SYMBOL,
        "timeframe": "1h",
        "start_date": "2019-01-01",
        "end_date": "2019-12-31",
    }
    ours, bare = [], []
    for balance in range(10_000, 10_001 + ROUNDS):  # a new balance keeps each call out of the cache
        data, seconds = timed(lambda balance=balance: client.ok("backtest", **run, starting_balance=balance))
        peer = direct_jesse.backtest(
            [(TWO_EMAS, SYMBOL, "1h")], {SYMBOL: year[1]}, {SYMBOL: year[0]}, starting_balance=balance
        )
        assert (data["cached"], data["metrics"]["total"]) == (False, peer["metrics"]["total"])
        assert data["metrics"]["net_profit"] == peer["metrics"]["net_profit"]
        ours.append(seconds)
        bare.append(peer["seconds"])
    warm, peer_seconds = statistics.median(ours[1:]), statistics.median(bare[1:])
    method = (
        f"whole MCP call against bare jesse.research.backtest; {peer['metrics']['total']} trades; medians of {ROUNDS}"
    )
    times = {"cold": ours[0], "warm": warm, "peer": peer_seconds}
    compare("Warm, uncached backtest call, time taken", warm / peer_seconds, at_most=1.15, method=method, **times)


def test_fixed_cost_of_a_confined_run(compare, executor, year, direct_jesse):
    empty = statistics.median(timed(lambda: executor.run(running("")))[1] for _ in range(31))
    compare(
        "A confined task that does nothing", empty * 1000, unit="ms", method="median of 31, back to back", warm=empty
    )

    market = Market(SYMBOL, year[1][: 30 * 1440], year[0])
    ours, bare = [], []
    for _ in range(ROUNDS + 1):
        outcome, seconds = timed(lambda: run_backtest(executor, job_of(TWO_EMAS, market)))
        peer = direct_jesse.backtest([(TWO_EMAS, SYMBOL, "1h")], {SYMBOL: market.candles}, {SYMBOL: market.warmup})
        assert outcome.metrics["net_profit"] == peer["metrics"]["net_profit"]
        ours.append(seconds)
        bare.append(peer["seconds"])
    warm, peer_seconds = statistics.median(ours[1:]), statistics.median(bare[1:])
    method = "against bare jesse.research.backtest; a short run, where the fixed cost shows most"
    compare("Confined 30-day backtest, time taken", warm / peer_seconds, method=method, warm=warm, peer=peer_seconds)
