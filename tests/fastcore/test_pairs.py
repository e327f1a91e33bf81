"""The cointegration kernel against statsmodels, planted pairs and slow twins.

``ALL_REAL_PAIRS=1 pytest tests/fastcore/test_pairs.py -k real`` compares all 496 real pairs, in about five minutes.
"""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.signal import lfilter
from statsmodels.tsa.adfvalues import mackinnonp
from statsmodels.tsa.stattools import adfuller, coint
from threadpoolctl import threadpool_limits

from fastcore import pairs
from fastcore.errors import Cancelled, InvalidInput
from fastcore.pairs._significance import mackinnon_p_values
from fastcore.progress import Progress
from tests.support.pairs import planted, real_log_prices, statsmodels_answer, walks


@pytest.fixture(autouse=True)
def one_blas_thread():
    with threadpool_limits(1):
        yield


@pytest.mark.timeout(3600)
def test_real_pairs_get_statsmodels_lag_statistic_and_p_value(real_data):
    prices = real_log_prices(real_data)
    scan = pairs.scan_pairs(prices)
    assert len(scan.first) == 496
    count = 496 if os.environ.get("ALL_REAL_PAIRS") else 10
    for pair in np.random.default_rng(0).choice(496, count, replace=False):
        lag, statistic, p_value = statsmodels_answer(prices[scan.first[pair]], prices[scan.second[pair]])
        assert scan.lag[pair] == lag
        assert (scan.statistic[pair], scan.p_value[pair]) == approx((statistic, p_value), abs=1e-6)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(60, 700), st.integers(0, 10**6), st.floats(-0.8, 0.8), st.floats(0.3, 1.0), st.floats(-2, 2))
def test_any_pair_gets_the_answer_of_coint(bars, seed, echo, persistence, slope):
    x = walks(1, bars, seed)[0]
    shocks = lfilter([1, echo, 0, echo / 2], [1], np.random.default_rng(seed + 1).standard_t(4, bars) / 100)
    y = slope * x + lfilter([1], [1, -persistence], shocks)
    found = pairs.engle_granger(y, x)
    assert (found.statistic, found.p_value) == approx(coint(y, x)[:2], abs=1e-6)
    assert found.lag == statsmodels_answer(y, x)[0]
    assert (found.log_beta, found.alpha) == approx(np.polyfit(x, y, 1))


def test_a_pair_just_short_of_collinear_keeps_its_precision():
    y, x = planted(2000, 3, noise=2e-4)
    assert pairs.engle_granger(y, x).statistic == approx(coint(y, x)[0], abs=1e-6)


@pytest.mark.parametrize("series", [1, 2])
def test_p_values_are_mackinnons_in_every_branch(series):
    statistics = np.r_[np.linspace(-25, 4, 300), -2.62, -1.61, 0.92, -18.86, -np.inf]
    expected = [mackinnonp(value, "c", N=series) for value in statistics]
    assert mackinnon_p_values(statistics, series) == approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize(("log_beta", "half_life"), [(1.4, 12), (0.6, 4), (-0.9, 30)])
def test_a_planted_pair_is_found_among_walks_with_its_hedge_and_half_life(log_beta, half_life):
    y, x = planted(8760, 5, log_beta, half_life)
    scan = pairs.scan_pairs(np.vstack([y, x, walks(10, 8760, 6)]))
    assert np.flatnonzero(pairs.q_values(scan.p_value) <= 0.01).tolist() == [0]
    assert scan.log_beta[0] == approx(log_beta, abs=0.02)
    assert scan.half_life[0] == approx(half_life, rel=0.2)
    assert scan.beta[0] * np.exp(x[-1]) == approx(scan.log_beta[0] * np.exp(y[-1]))


def test_independent_walks_pass_at_the_stated_rate():
    prices = walks(4000, 500, 7)
    passed = [pairs.engle_granger(y, x).p_value < 0.05 for y, x in zip(prices[::2], prices[1::2], strict=True)]
    assert np.mean(passed) == approx(0.05, abs=0.015)


def test_universes_of_walks_seldom_yield_a_discovery():
    scans = [pairs.scan_pairs(walks(30, 1000, seed)) for seed in range(100)]
    assert np.mean([(scan.p_value < 0.05).sum() for scan in scans]) == approx(435 * 0.05, abs=5)
    assert np.mean([pairs.q_values(scan.p_value).min() <= 0.05 for scan in scans]) <= 0.12


def test_false_discovery_control_gives_the_published_counts():
    p = [
        0.0001,
        0.0004,
        0.0019,
        0.0095,
        0.0201,
        0.0278,
        0.0298,
        0.0344,
        0.0459,
        0.324,
        0.4262,
        0.5719,
        0.6528,
        0.759,
        1,
    ]
    assert (pairs.q_values(p[::-1]) <= 0.05).tolist() == [False] * 11 + [True] * 4
    assert (pairs.q_values(p, "by") <= 0.05).sum() == 3
    assert pairs.q_values([0.2]).tolist() == [0.2]
    assert pairs.q_values([]).tolist() == []


def test_each_pair_uses_all_the_bars_that_it_shares():
    prices, times = np.exp(walks(4, 600, 8)), np.arange(600.0)
    observed = [times >= 0, times >= 0, times >= 450, np.random.default_rng(9).random(600) > 0.2]
    union, panel = pairs.align_log_prices([(times[o], row[o]) for row, o in zip(prices, observed, strict=True)])
    scan = pairs.scan_pairs(panel)
    assert union.tolist() == times.tolist()
    assert scan.bars[:2].tolist() == [600, 150]
    for pair, (i, j) in enumerate(zip(scan.first, scan.second, strict=True)):
        both = observed[i] & observed[j]
        assert scan.statistic[pair] == approx(coint(np.log(prices[i, both]), np.log(prices[j, both]))[0], abs=1e-6)


def test_a_price_that_is_not_positive_counts_as_unobserved():
    _, panel = pairs.align_log_prices([([1, 2, 3], [1.0, -37.0, 0.0])])
    assert np.isnan(panel).tolist() == [[False, True, True]]


def test_untestable_pairs_are_skipped_with_their_reason():
    walk, other = walks(2, 300, 10)
    late = np.where(np.arange(300) < 280, np.nan, other)
    scan = pairs.scan_pairs([walk, np.full(300, 0.1), 2 * walk + 1, late, other])
    reasons = {(i, j): reason for i, j, reason in scan.skipped}
    assert reasons[0, 1].startswith("constant")
    assert reasons[0, 2].startswith("collinear")
    assert reasons[0, 3] == "too short: they share 20 bars and the test needs 60"
    assert list(zip(scan.first, scan.second, strict=True)) == [(0, 4), (2, 4)]
    with pytest.raises(InvalidInput, match="deterministic"):
        pairs.engle_granger(np.sin(np.arange(300)), np.arange(300) / 300)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pairs.engle_granger(*walks(2, 20, 0)), "too short"),
        (lambda: pairs.engle_granger([], []), "too short"),
        (lambda: pairs.engle_granger([1, 2], [1]), "bars that both have"),
        (lambda: pairs.engle_granger([1, np.nan], [1, 2]), r"log_y\[1\] must be finite"),
        (lambda: pairs.scan_pairs([1, 2]), "one row a symbol"),
        (lambda: pairs.scan_pairs([[1, -np.inf]]), "infinity"),
        (lambda: pairs.align_log_prices([([2, 1], [1, 1])]), "must rise"),
        (lambda: pairs.hedge_stability(*walks(2, 150, 0)), "longer range"),
        (lambda: pairs.q_values([1.5]), "between 0 and 1"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(InvalidInput, match=message):
        call()


def test_a_scan_is_the_same_on_any_number_of_cores_and_can_be_cancelled():
    prices, progress = walks(40, 8000, 11), Progress()
    assert np.array_equal(pairs.scan_pairs(prices, 1).statistic, pairs.scan_pairs(prices, 4, progress).statistic)
    assert progress.done == 780
    progress.cancel()
    with pytest.raises(Cancelled):
        pairs.scan_pairs(prices, progress=progress)


def test_rolling_scores_come_from_a_fit_to_earlier_bars_only():
    y, x = planted(400, 12)
    x[200:260] = x[200]
    rolling = pairs.rolling_hedge(y, x, 50)
    assert np.isnan(rolling.z_score[:50]).all()
    for bar in range(50, 400):
        past = slice(bar - 50, bar)
        if np.ptp(x[past]) == 0:
            assert np.isnan(rolling.z_score[bar])
            continue
        fit = np.polyfit(x[past], y[past], 1)
        std = (y[past] - np.polyval(fit, x[past])).std(ddof=2)
        assert rolling.log_beta[bar] == approx(fit[0], rel=1e-6)
        assert rolling.z_score[bar] == approx((y[bar] - np.polyval(fit, x[bar])) / std, rel=1e-6)


def test_a_hedge_holds_until_the_relation_breaks():
    y, x = planted(3000, 13)
    assert pairs.hedge_stability(y, x).holds
    later = np.arange(3000) >= 2100
    shifted = pairs.hedge_stability(y + 0.1 * later, x)
    assert not shifted.holds
    assert shifted.mean_shift == approx(0.1 / (y - 1.4 * x).std(), rel=0.15)
    wandering = pairs.hedge_stability(y + later * (walks(1, 3000, 14)[0] - 4), x)
    assert wandering.later_p_value > 0.05
    assert wandering.earlier_log_beta == shifted.earlier_log_beta == approx(1.4, abs=0.03)


def test_the_single_series_test_is_close_to_adfuller_with_a_constant():
    y, x = planted(2000, 15, half_life=100)
    for series in (x, y - 1.4 * x):
        assert pairs.unit_root_p_value(series) == approx(adfuller(series)[1], abs=0.01)


def test_johansen_tells_a_planted_pair_from_walks():
    found = pairs.johansen(*planted(3000, 16))
    assert found.is_cointegrated
    assert found.log_beta == approx(1.4, abs=0.03)
    assert np.mean([pairs.johansen(*walks(2, 500, seed)).is_cointegrated for seed in range(60)]) < 0.25


def test_correlation_is_of_returns_within_the_span():
    y, x = planted(500, 17)
    recent = np.corrcoef(np.diff(y[-101:]), np.diff(x[-101:]))[0, 1]
    assert pairs.return_correlation(np.arange(500), y, x, 100) == approx(recent)
    assert np.isnan(pairs.return_correlation(np.arange(500), y, x, 1))
