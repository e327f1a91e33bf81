"""Hansen's SPA and the stationary bootstrap against ``arch``, on three years of daily returns."""

import numpy as np
import pytest
from arch.bootstrap import SPA, StationaryBootstrap
from pytest import approx

from benchmarks.support import fastest, timed
from fastcore.statistics import bootstrap_means, superior_predictive_ability

DAYS, BLOCK = 1095, 10


def test_spa(compare):
    # Equal volatilities make arch's test, which does not studentise, the same test as ours.
    panel = np.random.default_rng(0).standard_normal((DAYS, 100))
    panel *= 0.01 / panel.std(axis=0)

    def theirs():
        test = SPA(np.zeros(DAYS), -panel, block_size=BLOCK, reps=1000, seed=0)
        test.compute()
        return test.pvalues["consistent"]

    def ours():
        return superior_predictive_ability(panel, 1000, BLOCK).p_value

    (peer, expected), (cold, p_value) = timed(theirs), timed(ours)
    assert p_value == approx(expected, abs=0.1)
    warm = fastest(ours, 10)
    method = f"arch.bootstrap.SPA; {DAYS:,} days, 100 trials, 1,000 resamples, mean block {BLOCK}"
    compare("Hansen's SPA", peer / warm, at_least=10, method=method, cold=cold, warm=warm, peer=peer)


@pytest.mark.parametrize("block", [2, BLOCK])
def test_stationary_bootstrap(compare, block):
    returns = np.random.default_rng(0).normal(0, 0.01, DAYS)

    def ours():
        return bootstrap_means(returns, 10_000, block, cores=1)

    peer, expected = timed(lambda: StationaryBootstrap(block, returns, seed=0).apply(np.mean, 10_000))
    cold, means = timed(ours)
    assert means.std() == approx(expected.std(), rel=0.05)
    assert means.mean() == approx(expected.mean(), abs=0.06 * expected.std())
    warm = fastest(ours, 10)
    method = f"arch's StationaryBootstrap.apply(np.mean); {DAYS:,} days, 10,000 resamples, one core"
    work = f"Stationary bootstrap of a mean, mean block {block}"
    compare(work, peer / warm, at_least=10, method=method, cold=cold, warm=warm, peer=peer)
