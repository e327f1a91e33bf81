"""The standard work of the benchmarks: two EMAs with an ATR stop and target, at 1h, on a year of real minutes."""

import time

from jesse_bridge.writers.rules_source import write_source
from mcp_app.research.demo_market import RULES, STRATEGY

MARKET = {"strategy": STRATEGY, "symbol": "BTC-USD", "timeframe": "1h"}
YEAR_RUN = MARKET | {"start_date": "2019-01-01", "end_date": "2019-12-31"}


def timed(work):
    started = time.perf_counter()
    answer = work()
    return time.perf_counter() - started, answer


def jesse_seconds(direct_jesse, year, parameter_sets):
    """Return plain Jesse's mean time for one of these backtests, and its answers."""
    warmup, candles = ({"BTC-USD": rows} for rows in year)
    routes = [(write_source(RULES, STRATEGY), "BTC-USD", "1h")]
    answers = [direct_jesse.backtest(routes, candles, warmup, hyperparameters=values) for values in parameter_sets]
    return sum(answer["seconds"] for answer in answers) / len(answers), answers


def fastest(work, repeats):
    return min(timed(work)[0] for _ in range(repeats))


def second_core(compare, name, work):
    """Record the gain of ``work(2)`` over ``work(1)``. They alternate, since a shared machine's speed drifts."""
    pairs = [(timed(lambda: work(1))[0], timed(lambda: work(2))[0]) for _ in range(9)]
    one, two = sorted(pairs, key=lambda pair: pair[0] / pair[1])[4]
    method = "one core; the median of 9 alternating pairs"
    compare(f"{name}, second core", one / two, at_least=1.7, method=method, warm=two, peer=one)
