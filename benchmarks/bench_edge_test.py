"""A whole `edge_test` call, with its checks in Jesse and the ledger, against Jesse making the same number of runs."""

import itertools

from benchmarks.support import YEAR_RUN, jesse_seconds, timed
from fastcore.threads import available_cores

PERMUTATIONS = TRIALS = 200
SAMPLE = [{"fast": fast, "slow": slow} for fast, slow in ((8, 40), (20, 90), (30, 130), (45, 180))]


def test_whole_call(benchmark, compare, year_server, year, direct_jesse):
    seeds, seconds = itertools.count(), []

    def call():
        arguments = {"num_permutations": PERMUTATIONS, "max_trials": TRIALS, "seed": next(seeds)}
        took, answer = timed(lambda: year_server.ok("edge_test", **YEAR_RUN, **arguments))
        assert (answer["engine"], answer["verification"]) == ("compiled", {"checked": 4, "matched": 4})
        assert (answer["num_permutations"], answer["trials_per_search"]) == (PERMUTATIONS, TRIALS)
        seconds.append(took)

    benchmark.pedantic(call, rounds=2)
    jesse_seconds(direct_jesse, year, SAMPLE[:1])
    peer = jesse_seconds(direct_jesse, year, SAMPLE)[0] * TRIALS * (PERMUTATIONS + 1) / available_cores()
    compare(
        f"`edge_test`, {PERMUTATIONS} permutations × {TRIALS} trials",
        peer / seconds[1],
        at_least=1000,
        method="Jesse on the same cores, scaled from 4 year-long runs; ours includes 4 Jesse runs and the ledger",
        cold=seconds[0],
        warm=seconds[1],
        peer=peer,
    )
