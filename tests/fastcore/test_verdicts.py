"""The decision rule and its two measurements."""

import math
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from scipy.signal import lfilter

from fastcore.verdicts import Attempts, Evidence, HoldoutLook, Performance, decide, independent_trials, performance


def period(sharpe, days=365, trades=100):
    return Performance(days, trades, 10 * sharpe * days / 365, sharpe, math.sqrt(365 / days))


GOOD = Evidence(period(2.5, 730), period(2.5), period(2.5), "clean", "", Attempts(1000, 20))


def outcome(**changes):
    decision = decide(replace(GOOD, **changes))
    return decision.verdict, {check.name: check for check in decision.checks}


def test_significance_is_the_chance_that_any_of_the_tries_does_as_well():
    verdict, checks = outcome()
    assert verdict == "supported"
    assert checks["significance"].value == approx(1 - stats.t.cdf(2.5 * math.sqrt(2), 729) ** 20)
    assert "1,000 trials (worth 20.0 independent" in checks["significance"].meaning


@pytest.mark.parametrize(
    ("changes", "name", "status"),
    [
        ({"family": Attempts(1000, 1000)}, "significance", "failed"),
        ({"others": Attempts(5000, 800)}, "other_strategies", "failed"),
        ({"pairs_scanned": 435}, "pair_selection", "failed"),
        ({"whole": period(2.5, 730, 29)}, "enough_trades", "failed"),
        ({"whole": period(30, 20)}, "enough_trades", "failed"),
        ({"out_of_sample": period(2.5, trades=9)}, "enough_trades", "failed"),
        ({"in_sample": period(1), "out_of_sample": period(-0.1)}, "out_of_sample_profit", "failed"),
        ({"out_of_sample": None}, "out_of_sample_profit", "skipped"),
        ({"look_ahead": "inconclusive"}, "look_ahead", "skipped"),
        ({"whole": Performance(730, 100, 0, math.nan, math.nan)}, "significance", "skipped"),
        ({"holdout": HoldoutLook(1, None)}, "holdout_profit", "failed"),
        ({"holdout": HoldoutLook(1, period(-0.5, 30))}, "holdout_profit", "failed"),
        ({"holdout": HoldoutLook(1, period(-9), own=False)}, "holdout_profit", "failed"),
    ],
)
def test_each_required_check_alone_withholds_support(changes, name, status):
    verdict, checks = outcome(**changes)
    unmet = [check for check in checks.values() if check.required and not check.passed]
    assert (verdict, [(check.name, check.status) for check in unmet]) == ("inconclusive", [(name, status)])


@pytest.mark.parametrize(
    "changes",
    [
        {"look_ahead": "found"},
        {"holdout": HoldoutLook(1, period(9), look_ahead="found")},
        {"in_sample": None, "out_of_sample": period(-1.7)},
        {"in_sample": period(-0.2), "out_of_sample": period(-0.2)},
        {"in_sample": period(2.3), "out_of_sample": period(-0.1)},
        {"holdout": HoldoutLook(1, period(-0.1))},
        {"whole": replace(period(2.5), total_return=-100)},
    ],
)
def test_look_ahead_or_clear_evidence_rejects(changes):
    assert outcome(**changes)[0] == "rejected"


def test_a_loss_on_a_few_trades_rejects_nothing():
    assert outcome(out_of_sample=period(-3, trades=4))[0] == "inconclusive"


def test_the_holdout_stands_in_for_the_search_at_a_bar_that_rises_with_each_look():
    def verdict(**look):
        return outcome(family=Attempts(10**6, 10**6), holdout=HoldoutLook(performance=period(2.2), **look))[0]

    assert verdict(number=1) == "supported"  # p is 0.014
    assert verdict(number=2) == verdict(number=1, earlier_trials=1) == verdict(number=1, own=False) == "inconclusive"
    assert sum(HoldoutLook(number, None).bar for number in range(1, 10_000)) == approx(0.05, rel=1e-3)


def test_independent_columns_count_in_full_and_copies_once():
    columns = np.random.default_rng(0).standard_normal((3000, 40))
    assert independent_trials(columns) == approx(40, rel=0.15)
    assert independent_trials(np.hstack([np.repeat(columns[:, :8], 30, axis=1), 0 * columns])) == approx(8, rel=0.2)
    assert independent_trials(np.zeros((50, 9))) == 1


def test_the_best_of_alike_trials_passes_one_time_in_twenty():
    random = np.random.default_rng(1)

    def alike(rows):
        return 0.95 * random.standard_normal((rows, 1)) + math.sqrt(1 - 0.95**2) * random.standard_normal((rows, 300))

    tries = independent_trials(alike(1500))
    assert np.mean(1 - stats.norm.cdf(alike(20_000).max(axis=1)) ** tries <= 0.05) == approx(0.05, abs=0.012)


def test_one_try_has_the_p_value_of_a_t_test():
    returns = np.random.default_rng(2).normal(0.001, 0.01, 500)
    measured = performance(returns, 7)
    assert measured.sharpe == approx(returns.mean() / returns.std(ddof=1) * math.sqrt(365))
    assert stats.norm.isf(measured.p_value) == approx(stats.ttest_1samp(returns, 0).statistic, rel=0.06)


def test_returns_that_remember_get_a_wider_error():
    noise = np.random.default_rng(3).normal(0, 0.01, 4000)
    widened = performance(lfilter([1], [1, -0.6], noise), 7).sharpe_error / math.sqrt(365 / 4000)
    assert widened == approx(math.sqrt(1.6 / 0.4), rel=0.15)
    assert performance(lfilter([1], [1, 0.6], noise), 7).sharpe_error >= math.sqrt(365 / 4000)


@pytest.mark.parametrize("returns", [[], [0.01, 0.02], [0.001] * 250])
def test_too_little_to_measure_has_no_sharpe(returns):
    assert math.isnan(performance(returns, 0).p_value)


def test_a_spent_holdout_is_not_recommended():
    searched = {"family": Attempts(1000, 1000)}
    assert "use_holdout" in outcome(**searched)[1]["significance"].remedy
    assert "use_holdout" not in outcome(**searched, holdout=HoldoutLook(1, period(0.1)))[1]["significance"].remedy
