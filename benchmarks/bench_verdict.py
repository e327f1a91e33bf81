"""A whole `verdict` call, against one run of the same strategy in Jesse."""

import pytest

from benchmarks.support import MARKET, YEAR_RUN, jesse_seconds, timed

PERIODS = {"training_start": "2019-01-01", "training_end": "2019-09-12"}
PERIODS |= {"testing_start": "2019-09-13", "testing_end": "2019-12-31"}
JUDGED = {
    "a backtest": ("backtest", YEAR_RUN),
    "a search of 1,000 trials": ("optimize", MARKET | PERIODS | {"sampler": "random", "max_trials": 1000}),
}


@pytest.mark.parametrize("judged", JUDGED)
def test_whole_call(benchmark, compare, year_server, year, direct_jesse, judged):
    tool, arguments = JUDGED[judged]
    seconds = []

    def fresh_result():  # another fee, so that nothing of the last round's is kept
        return (year_server.ok(tool, **arguments, fee=0.0004 + 0.0001 * len(seconds))["result_id"],), {}

    def call(result_id):
        took, answer = timed(lambda: year_server.ok("verdict", result_id=result_id))
        assert next(check for check in answer["checks"] if check["name"] == "permutation")["status"] != "skipped"
        seconds.append(took)

    benchmark.pedantic(call, setup=fresh_result, rounds=2)
    jesse_seconds(direct_jesse, year, [{}])
    peer = jesse_seconds(direct_jesse, year, [{}] * 3)[0]
    compare(
        f"`verdict` on {judged}",
        seconds[1] / peer,
        at_most=4,
        unit="Jesse runs",
        method="one year-long run in plain Jesse; ours regenerates the trials and permutes the market",
        cold=seconds[0],
        warm=seconds[1],
        peer=peer,
    )
