"""Whole `optimize` and `discover` calls, with verification and the ledger, against Jesse on as many trials."""

import copy
import itertools

import psutil

from benchmarks.support import MARKET, jesse_seconds, timed
from fastcore.threads import available_cores
from mcp_app.research.demo_market import RULES

PERIODS = {"training_start": "2018-07-01", "training_end": "2019-06-30"}
PERIODS |= {"testing_start": "2019-07-01", "testing_end": "2019-12-31"}
SAMPLE = [{"fast": fast, "slow": slow} for fast, slow in ((8, 40), (20, 90), (30, 130), (45, 180))]
# Wide enough that 10,000 trials, and a million, are all distinct.
WIDE = copy.deepcopy(RULES)
WIDE["parameters"]["reach"] = {"type": "float", "min": 2.0, "max": 4.0, "default": 3.0}
WIDE["long"]["take_profit"] = "entry_price + reach * vol"
WIDE["short"]["take_profit"] = "entry_price - reach * vol"


def optimize(client, **arguments):
    answer = client.ok("optimize", **MARKET | {"strategy": WIDE}, **PERIODS, **arguments)
    assert (answer["engine"], answer["verification"]) == ("compiled", {"checked": 3, "matched": 3})
    assert answer["trials_completed"] == arguments["max_trials"]
    return answer


def peak_mb():
    [server] = [child for child in psutil.Process().children() if "serve" in child.cmdline()]
    with open(f"/proc/{server.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def beside_jesse(direct_jesse, year, work):
    """Return the seconds of ``work``, and of one trial of Jesse's on all cores, timed before and after it."""
    before = jesse_seconds(direct_jesse, year, SAMPLE[::2])[0]
    seconds, answer = timed(work)
    return seconds, (before + jesse_seconds(direct_jesse, year, SAMPLE[1::2])[0]) / 2 / available_cores(), answer


def test_whole_call(benchmark, compare, year_server, year, direct_jesse):
    seeds = itertools.count()

    def call(sampler, trials):
        return optimize(year_server, sampler=sampler, max_trials=trials, seed=next(seeds))

    jesse_seconds(direct_jesse, year, SAMPLE[:1])
    cold = timed(lambda: call("random", 10_000))[0]
    rounds = benchmark.pedantic(
        lambda: [beside_jesse(direct_jesse, year, lambda: call("random", 10_000))[:2] for _ in range(3)]
    )
    warm, each = sorted(rounds, key=lambda pair: pair[0] / pair[1])[1]
    method = "Jesse on both cores, timed around each call; median of 3"
    times = {"cold": cold, "warm": warm, "peer": each * 10_000}
    compare("`optimize`, 10,000 random trials", each * 10_000 / warm, at_least=1500, method=method, **times)

    pairs = [[timed(lambda name=name: call(name, 1000))[0] for name in ("tpe", "random")] for _ in range(3)]
    tpe, uniform = sorted(pairs, key=lambda pair: pair[0] / pair[1])[1]
    method = "the same with `random`; median of 3"
    compare("`optimize`, 1,000 `tpe` trials", tpe / uniform, at_most=2, method=method, warm=tpe, peer=uniform)


def test_discover(benchmark, compare, year_server, year, direct_jesse):
    def call(count):
        found = year_server.ok("discover", symbol="BTC-USD", timeframe="1h", **PERIODS, max_candidates=count)
        assert found["candidates_tried"] == count and found["verification"] == {"checked": 10, "matched": 10}

    jesse_seconds(direct_jesse, year, SAMPLE[:1])
    seconds, each, _ = benchmark.pedantic(beside_jesse, (direct_jesse, year, lambda: call(100_000)))
    method = "Jesse on both cores; ours includes 10 Jesse runs and 5 verdicts"
    times = {"cold": seconds, "peer": each * 100_000}
    compare("`discover`, 100,000 strategies", each * 100_000 / seconds, at_least=1000, method=method, **times)
    compare("`discover`, 100,000 strategies: memory", peak_mb(), at_most=2000, unit="MB", method="the server's peak")


def test_memory_and_time_in_trials(benchmark, compare, year_server):
    [server] = [child for child in psutil.Process().children() if "serve" in child.cmdline()]
    optimize(year_server, sampler="random", max_trials=10)
    before = server.memory_info().rss / 2**20
    small, _ = timed(lambda: optimize(year_server, sampler="random", max_trials=20_000, seed=2))
    large, _ = benchmark.pedantic(timed, (lambda: optimize(year_server, sampler="random", max_trials=200_000, seed=3),))
    compare(
        "`optimize`, 200,000 trials: extra memory",
        peak_mb() - before,
        at_most=1024,
        unit="MB",
        method="The server's peak over its warm size",
        warm=large,
    )
    method = "a call of 20,000 trials"
    compare(
        "`optimize`, ten times the trials",
        large / small,
        at_most=12,
        method=method,
        warm=large,
        peer=small,
    )
