"""The decision rule and its measurements."""

import math
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import stats
from scipy.signal import lfilter

from fastcore.verdicts import (
    Attempts,
    DailyRecord,
    Decay,
    Evidence,
    Execution,
    HoldoutLook,
    OtherFamilies,
    Performance,
    Permutations,
    TrialSample,
    basket_trials,
    bounce_bps,
    decide,
    finalist_tries,
    independent_trials,
    performance,
    permute,
    window_tries,
)


def period(sharpe, days=365, trades=100):
    return Performance(days, trades, 10 * sharpe * days / 365, sharpe, math.sqrt(365 / days))


GOOD = Evidence(
    period(2.5, 730),
    period(2.5),
    period(2.5),
    family=Attempts(1000, 20),
    beyond_market=period(9, 730),
    decay=Decay(219, 2.5, 2.5, -3, 2),
    permutations=Permutations(159, 0, 9.0, True, -20),
    execution=Execution(55, wary_return=45),
)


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
        ({"pairs_scanned": 435, "pair_choices": 435}, "pair_selection", "failed"),
        ({"other_families": OtherFamilies(9, 9)}, "false_discoveries", "failed"),
        ({"beyond_market": period(0.5, 730)}, "beyond_the_market", "failed"),
        ({"decay": Decay(219, 4, 0.1, 3, 2)}, "decay", "failed"),
        ({"recent": period(-0.1, 219)}, "decay", "failed"),
        ({"permutations": Permutations(159, 9, 9.0, False, -99)}, "permutation", "failed"),
        ({"permutations": Permutations(159, 1, 9.0, False, -99)}, "permutation", "failed"),
        ({"permutations": None}, "permutation", "skipped"),
        ({"execution": Execution(55, wary_return=-1)}, "execution", "failed"),
        ({"execution": Execution(55, bars_show_future=True)}, "look_ahead", "skipped"),
        ({"unseen": period(2.5, 20)}, "unseen_dates", "failed"),
        ({"ledger_lost": True}, "whole_ledger", "failed"),
        ({"whole": period(2.5, 730, 29)}, "enough_trades", "failed"),
        ({"whole": period(30, 20)}, "enough_trades", "failed"),
        ({"out_of_sample": period(2.5, trades=9)}, "enough_trades", "failed"),
        ({"in_sample": period(1), "out_of_sample": period(-0.1)}, "out_of_sample_profit", "failed"),
        ({"out_of_sample": None}, "out_of_sample_profit", "skipped"),
        ({"look_ahead": "inconclusive"}, "look_ahead", "skipped"),
        ({"whole": Performance(730, 100, 1, math.nan, math.nan)}, "significance", "skipped"),
        ({"holdout": HoldoutLook(1, None)}, "holdout_profit", "failed"),
        ({"holdout": HoldoutLook(1, period(-0.1, 200))}, "holdout_profit", "failed"),
        ({"holdout": HoldoutLook(1, period(-9), own=False)}, "holdout_profit", "failed"),
    ],
)
def test_each_required_check_alone_withholds_support(changes, name, status):
    verdict, checks = outcome(**changes)
    unmet = [check for check in checks.values() if check.required and not check.passed]
    assert (verdict, [(check.name, check.status) for check in unmet]) == ("inconclusive", [(name, status)])
    assert unmet[0].remedy and unmet[0].remedy in decide(replace(GOOD, **changes)).reason


@pytest.mark.parametrize(
    "changes",
    [
        {"look_ahead": "found"},
        {"holdout": HoldoutLook(1, period(9), look_ahead="found")},
        {"in_sample": None, "out_of_sample": period(-1.7)},
        {"in_sample": period(-0.2), "out_of_sample": period(-0.2)},
        {"in_sample": period(2.3), "out_of_sample": period(-0.1)},
        {"holdout": HoldoutLook(1, period(-0.1))},
        {"execution": Execution(55, ruined=True)},
        {"whole": replace(period(2.5), total_return=-100)},
    ],
)
def test_look_ahead_or_clear_evidence_rejects(changes):
    assert outcome(**changes)[0] == "rejected"


def test_a_loss_on_a_few_trades_rejects_nothing():
    assert outcome(out_of_sample=period(-3, trades=4))[0] == "inconclusive"


def test_the_holdout_stands_in_for_the_search_at_a_bar_that_rises_with_each_look():
    def verdict(**look):
        return outcome(
            family=Attempts(10**6, 10**6),
            unseen=Performance(0, 0, 0, math.nan, math.nan),
            holdout=HoldoutLook(performance=period(2.2), **look),
        )[0]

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


@pytest.mark.parametrize("sharpe", [-8, 8])
def test_a_short_holdout_neither_vetoes_nor_confirms_and_says_how_long_it_must_be(sharpe):
    look = HoldoutLook(1, period(sharpe, 13))
    sound, searched = (decide(replace(GOOD, family=Attempts(n, n), holdout=look)) for n in (20, 10**6))
    assert (sound.verdict, searched.verdict) == ("supported", "inconclusive")
    years = ((stats.norm.isf(0.025) + stats.norm.ppf(0.8)) / 2.5) ** 2
    assert sound.holdout_days_needed == approx(365 * years - 13, abs=1)


def test_a_holdout_that_was_read_before_sealing_confirms_nothing():
    searched = replace(GOOD, family=Attempts(10**6, 10**6))
    verdicts = [decide(replace(searched, holdout=HoldoutLook(1, period(4), seen=seen))) for seen in (False, True)]
    assert [one.verdict for one in verdicts] == ["supported", "inconclusive"]


def test_denser_sampling_of_one_space_hardly_adds_tries_and_unlike_trials_add_in_full():
    random = np.random.default_rng(4)
    angles = random.uniform(0, 2, 512)
    one_space = random.standard_normal((500, 2)) @ np.array([np.cos(angles), np.sin(angles)])
    assert independent_trials(one_space, 50_000) == approx(independent_trials(one_space, 2_000), rel=0.03)
    assert independent_trials(random.standard_normal((3000, 128)), 12_800) > 5_000


def test_the_best_few_of_many_symbols_pass_one_time_in_twenty():
    random, days = np.random.default_rng(5), np.arange(2000)
    screen = [TrialSample(days, random.standard_normal((2000, 1)), 1, str(index)) for index in range(30)]
    scores = np.sort(random.standard_normal((20_000, 30)))[:, -6:].sum(axis=1) / math.sqrt(6)
    passed = 1 - stats.norm.cdf(scores) ** basket_trials(screen, 6, days) <= 0.05
    assert passed.mean() == approx(0.05, abs=0.02)
    assert basket_trials(screen, 6, days + 2000) == 1  # they were chosen on other days


def test_the_best_year_of_three_passes_at_most_one_time_in_twenty():
    sums = np.cumsum(np.random.default_rng(6).standard_normal((4000, 3 * 365)), axis=1)
    best = (sums[:, 365:] - sums[:, :-365]).max(axis=1) / math.sqrt(365)
    assert 0.025 < np.mean(1 - stats.norm.cdf(best) ** window_tries(365, 3 * 365) <= 0.05) < 0.06


@pytest.mark.parametrize("count", [1, 5, 20])
def test_the_finalists_shares_add_up_to_one_test(count):
    assert sum(1 / finalist_tries(place, count) for place in range(1, count + 1)) == approx(1)


@pytest.mark.parametrize(("own", "rest", "passed"), [(1.7, 1.6, True), (1.7, 1.4, False), (1.6, 1.55, False)])
def test_a_market_that_explains_almost_nothing_does_not_undo_a_significant_result(own, rest, passed):
    evidence = Evidence(period(own, 365), None, period(own, 365), beyond_market=period(rest, 365))
    assert {check.name: check.passed for check in decide(evidence).checks}["beyond_the_market"] is passed


def test_the_return_beyond_the_market_is_a_regressions_intercept():
    random = np.random.default_rng(7)
    markets = random.normal(0.002, 0.02, (800, 2))
    returns = markets @ [0.7, -0.2] + random.normal(0.0005, 0.005, 800)
    fit = sm.OLS(returns, sm.add_constant(markets)).fit()
    rest = DailyRecord(np.arange(800), returns, np.ones(800, int), markets).beyond_market()
    assert rest.sharpe == approx(fit.params[0] / fit.resid.std(ddof=1) * math.sqrt(365))


def test_decay_finds_a_dead_edge_and_spares_a_steady_one():
    random, days = np.random.default_rng(8), np.arange(1095)

    def share_found_dead(sharpes):
        draws = (0.01 * (random.standard_normal(1095) + sharpes / math.sqrt(365)) for _ in range(100))
        return np.mean([DailyRecord(days, one, days, np.zeros((1095, 1))).decay().died for one in draws])

    assert share_found_dead(5.7 * (days < 766)) > 0.9 and share_found_dead(3) < 0.05


def test_permuted_markets_expose_a_loss_that_has_not_come_yet():
    random = np.random.default_rng(9)

    def run(start, stop):  # small daily gains, and a loss that takes them all back about once in 40 days
        return random.normal(0.0003, 0.00005, (stop - start, 60)) - 0.012 * (random.random((stop - start, 60)) < 1 / 40)

    found = permute(random.normal(0.0003, 0.00005, 60), run)
    assert not found.ordinary and found.p_value(tries=3) > 0.05


def test_a_large_reversal_is_not_taken_for_a_spread():
    moves = lfilter([1], [1, 0.2], np.random.default_rng(10).normal(0, 1, 9000))
    assert [round(bounce_bps(np.exp(np.cumsum(size * moves)))) for size in (0.001, 0.01)] == [5, 0]
