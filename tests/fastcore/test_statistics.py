import itertools
import math

import numpy as np
import pytest
from pytest import approx
from scipy import signal, stats

from fastcore.errors import InvalidInput
from fastcore.statistics import (
    backtest_overfitting,
    block_length,
    bootstrap_means,
    deflated_sharpe,
    effective_trials,
    minimum_track_record,
    moments,
    probabilistic_sharpe,
    stationary_indices,
    superior_predictive_ability,
)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def autoregressive(shocks, weight):
    return signal.lfilter([1], [1, -weight], shocks, axis=0)


def test_deflated_sharpe_matches_the_published_example():
    def deflate(trials):
        return deflated_sharpe(2.5 / math.sqrt(250), 1250, -3, 10, trials=trials, trial_variance=0.5 / 250)

    assert deflate(100).threshold == approx(0.1132, abs=1e-4)
    assert deflate(100).probability == approx(0.9004, abs=1e-4)
    assert deflate(46).probability == approx(0.9505, abs=1e-4)


def test_one_trial_deflates_nothing_and_each_further_one_raises_the_bar():
    answers = [deflated_sharpe(0.1, 500, trials=trials).probability for trials in (1, 1.01, 2, 10, 1e6, 1e18)]
    assert answers[0] == probabilistic_sharpe(0.1, 500)
    assert answers == sorted(answers, reverse=True)


def test_probabilistic_sharpe_matches_the_published_example():
    assert probabilistic_sharpe(0.458, 24, -2.448, 10.164) == approx(0.913, abs=1e-3)
    assert probabilistic_sharpe(0.458, 24) == approx(0.982, abs=1e-3)


def test_minimum_track_record_matches_the_published_example():
    month = 1 / math.sqrt(12)
    assert minimum_track_record(2 * month, -0.72, 5.78, benchmark=month) == approx(59.895, abs=1e-3)
    assert minimum_track_record(-0.1) == math.inf


def test_moments_match_scipy_with_raw_kurtosis():
    returns = np.exp(noise(300))
    measured = moments(returns)
    assert measured.sharpe == approx(returns.mean() / returns.std(ddof=1))
    assert (measured.skew, measured.kurtosis) == approx((stats.skew(returns), stats.kurtosis(returns, fisher=False)))


@pytest.mark.parametrize("returns", [[], [0.01], [0.001] * 250])
def test_returns_that_do_not_vary_have_no_sharpe_and_no_confidence(returns):
    m = moments(returns)
    assert math.isnan(m.sharpe)
    assert math.isnan(deflated_sharpe(m.sharpe, m.periods, m.skew, m.kurtosis, trials=5).probability)
    assert math.isnan(minimum_track_record(m.sharpe, m.skew, m.kurtosis))


@pytest.mark.parametrize(("sharpe", "periods", "expected"), [(1, 500, 0.608), (1, 1000, 0.360), (2, 500, 0.137)])
def test_overfitting_matches_the_published_means(sharpe, periods, expected):
    answers = []
    for seed in range(60):
        panel = stats.zscore(noise(periods, 10, seed=seed))
        panel[:, 0] += sharpe / math.sqrt(252)
        answers.append(backtest_overfitting(panel).probability)
    assert np.mean(answers) == approx(expected, abs=0.04)


def test_overfitting_matches_ranking_every_split_by_hand():
    panel = noise(120, 7) + np.linspace(0, 0.1, 7)
    parts, overfit, lost = np.split(panel, 6), [], []
    for chosen in itertools.combinations(range(6), 3):
        halves = [np.vstack([part for i, part in enumerate(parts) if (i in chosen) == side]) for side in (True, False)]
        inside, outside = (half.mean(axis=0) / half.std(axis=0) for half in halves)
        overfit.append(stats.rankdata(outside)[inside.argmax()] / 8 <= 0.5)
        lost.append(outside[inside.argmax()] <= 0)
    answer = backtest_overfitting(panel, parts=6)
    assert (answer.probability, answer.loss_probability, answer.splits) == approx((np.mean(overfit), np.mean(lost), 20))


def test_block_length_matches_the_reference_value():
    series = autoregressive(np.random.RandomState(0).standard_normal(10_100), 0.3)[100:]
    answer = block_length(series)
    assert (answer.stationary, answer.circular) == approx((13.635665, 15.60894), rel=1e-6)


@pytest.mark.parametrize("series", [[1.0, 2.0], np.zeros(100), np.r_[np.zeros(99), 1.0], noise(9)])
def test_block_length_is_usable_for_short_and_idle_series(series):
    assert 1 <= block_length(series).stationary <= len(series)


def orthogonal_panel(other_t=0.0, other_volatility=1.0):
    basis = np.linalg.qr(np.column_stack([np.ones(1000), noise(1000, 20)]))[0][:, 1:] * math.sqrt(1000)
    panel = basis + np.r_[2.5, np.full(19, other_t)] / math.sqrt(1000)
    return panel * np.r_[1.0, np.full(19, other_volatility)]


@pytest.mark.parametrize(
    ("panel", "expected", "tolerance"),
    [({}, 0.117, 0.01), ({"other_t": -6}, 0.006, 0.002), ({"other_volatility": 10}, 0.11, 0.015)],
)
def test_spa_matches_its_closed_form(panel, expected, tolerance):
    answer = superior_predictive_ability(orthogonal_panel(**panel), 20_000, block_size=1)
    assert (answer.best, answer.statistic) == (0, approx(2.5, rel=1e-5))
    assert answer.p_value == approx(expected, abs=tolerance)
    assert answer.lower <= answer.p_value <= answer.upper == approx(0.117, abs=0.01)


@pytest.mark.parametrize("periods", [200, 201])
def test_spa_studentises_by_the_spread_of_resampled_means(periods):
    returns = autoregressive(noise(periods), 0.6) + 0.5
    spread = returns[stationary_indices(periods, 20_000, 8)].mean(axis=1).std()
    assert superior_predictive_ability(returns, 1, 8).statistic == approx(returns.mean() / spread, rel=0.02)


def test_spa_rejects_about_one_in_twenty_searches_of_noise():
    p_values = [superior_predictive_ability(noise(300, 20, seed=seed), 199, seed=seed).p_value for seed in range(300)]
    assert 0.02 <= np.mean(np.array(p_values) <= 0.05) <= 0.09


def test_a_column_of_equal_returns_never_wins_spa():
    panel = np.column_stack([np.full(250, 0.001), noise(250) - 1])
    answer = superior_predictive_ability(panel)
    assert (answer.best, answer.p_value) == (1, 1.0)
    assert math.isnan(superior_predictive_ability(panel[:, 0]).p_value)


@pytest.mark.parametrize("columns", [1, 3, 9])
@pytest.mark.parametrize("block", [1, 4.5, 400])
def test_bootstrap_means_are_the_means_of_the_resamples(columns, block):
    panel = noise(97, columns) + 5
    expected = panel[stationary_indices(97, 50, block, seed=3)].mean(axis=1)
    assert bootstrap_means(panel, 50, block, seed=3) == approx(expected)


def test_stationary_blocks_have_the_asked_mean_length_and_cover_periods_evenly():
    indices = stationary_indices(500, 2000, 10)
    assert np.mean(np.diff(indices) % 500 != 1) == approx(0.1, rel=0.02)
    assert np.bincount(indices.ravel()) == approx(2000, rel=0.1)


def test_bootstrap_means_do_not_depend_on_the_cores():
    values = noise(2000)
    assert np.array_equal(bootstrap_means(values, 2000, cores=1), bootstrap_means(values, 2000, cores=2))


def test_effective_trials_counts_copies_once():
    distinct = noise(2000, 10)
    assert effective_trials(np.tile(distinct, 30)) == approx(10, rel=0.1)
    assert effective_trials(np.tile(distinct[:, :1], 30)) == approx(1, abs=1e-3)
    assert effective_trials(noise(2000, 200)) == approx(200, rel=0.1)
    assert effective_trials(np.zeros((50, 4))) == 1


@pytest.mark.parametrize("statistic", [superior_predictive_ability, backtest_overfitting, effective_trials])
def test_a_bad_panel_is_refused_with_its_cause(statistic):
    panel = noise(40, 3)
    panel[7, 2] = np.nan
    with pytest.raises(InvalidInput, match=r"returns\[7, 2\] must be finite"):
        statistic(panel)
    with pytest.raises(InvalidInput, match="periods"):
        statistic(panel[:2])
