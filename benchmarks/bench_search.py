"""Whole `optimize` calls, with verification and the ledger, against Jesse running the same number of trials."""

import copy
import itertools

import psutil
import pytest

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
    assert (answer["engine"], answer["verification"]) == ("compiled", {"checked": 10, "matched": 10})
    assert answer["trials_completed"] == arguments["max_trials"]
    return answer


@pytest.mark.parametrize(("sampler", "trials", "target"), [("random", 10_000, 500), ("tpe", 500, 25)])
def test_whole_call(benchmark, compare, year_server, year, direct_jesse, sampler, trials, target):
    seeds, seconds = itertools.count(), []

    def call():
        seconds.append(timed(lambda: optimize(year_server, sampler=sampler, max_trials=trials, seed=next(seeds)))[0])

    benchmark.pedantic(call, rounds=3)
    jesse_seconds(direct_jesse, year, SAMPLE[:1])
    peer = jesse_seconds(direct_jesse, year, SAMPLE)[0] * trials / available_cores()
    warm = min(seconds[1:])
    method = "Jesse on the same cores, scaled from 4 year-long runs; ours includes 10 Jesse runs and the ledger"
    compare(
        f"`optimize`, {trials:,} {sampler} trials",
        peer / warm,
        at_least=target,
        method=method,
        cold=seconds[0],
        warm=warm,
        peer=peer,
    )


def test_memory_and_time_in_trials(benchmark, compare, year_server):
    [server] = [child for child in psutil.Process().children() if "serve" in child.cmdline()]

    def peak_mb():
        with open(f"/proc/{server.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024

    optimize(year_server, sampler="random", max_trials=10)
    fixed, _ = timed(lambda: optimize(year_server, sampler="random", max_trials=10, seed=1))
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
    method = "Time of 20,000 trials, each less a 10-trial call"
    compare(
        "`optimize`, ten times the trials",
        (large - fixed) / (small - fixed),
        at_most=12,
        method=method,
        warm=large,
        peer=small,
    )
