import itertools
import math
from collections import Counter

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from fastcore.errors import InvalidInput
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME, Market
from fastcore.metrics import Trades
from fastcore.montecarlo import Resampler, add_noise, simulate_trades, trade_returns
from tests.support.trades import trade_record

HOUR, MINUTE = 3_600_000, 60_000
RETURNS = np.random.default_rng(0).normal(0.002, 0.03, 101)


def returns_of(*pnl):
    return trade_returns(Trades.from_records([trade_record(amount) for amount in pnl]), 10_000)


def test_shuffles_compound_returns_and_not_cash_amounts():
    scenarios = simulate_trades(returns_of(10_000, 20_000, -20_000), 1).scenarios
    assert scenarios["total_return"] == approx(100)
    assert scenarios["max_drawdown"] == approx(-50)


def test_a_ruinous_trade_loses_everything_and_is_the_last():
    assert returns_of(10_000, -50_000, 90_000).tolist() == [1, -1]


def test_a_pairs_legs_count_as_one_trade():
    records = [
        trade_record(300, HOUR, 5 * HOUR, symbol="A"),
        trade_record(-200, HOUR, 5 * HOUR - 7 * MINUTE, symbol="B"),
        trade_record(101, 6 * HOUR, 9 * HOUR, symbol="A"),
        trade_record(0, 7 * HOUR, 9 * HOUR, symbol="B"),
    ]
    assert trade_returns(Trades.from_records(records), 10_000, 60) == approx([0.01, 0.01, 0])


def test_twenty_trades_in_four_years_are_annualised_as_five_a_year():
    few = RETURNS[:20]
    assert simulate_trades(few, 4).original["sharpe_ratio"] == approx(few.mean() / few.std(ddof=1) * math.sqrt(5))


@pytest.mark.parametrize("returns", [[0.01], [0.001] * 250])
def test_equal_returns_have_no_sharpe(returns):
    assert math.isnan(simulate_trades(returns, 1).original["sharpe_ratio"])


@pytest.mark.parametrize("method", ["shuffle", "bootstrap", "block"])
def test_each_scenario_is_measured_by_the_plain_definitions(method):
    answer = simulate_trades(RETURNS, 2, 50, method, seed=4)
    curves = answer.equity_curves(range(50), np.arange(len(RETURNS) + 1))
    returns = curves[:, 1:] / curves[:, :-1] - 1
    drawdown = (curves / np.maximum.accumulate(curves, axis=1)).min(axis=1) - 1
    assert np.abs(returns[..., None] - RETURNS).min(axis=2).max() < 1e-12
    assert answer.scenarios["total_return"] == approx(curves[:, -1] * 100 - 100)
    assert answer.scenarios["lowest_equity"] == approx(curves.min(axis=1) * 100 - 100)
    assert answer.scenarios["max_drawdown"] == approx(drawdown * 100)
    assert answer.scenarios["calmar_ratio"] == approx((curves[:, -1] ** 0.5 - 1) / -drawdown)
    assert answer.scenarios["sharpe_ratio"] == approx(returns.mean(axis=1) / returns.std(axis=1, ddof=1) * 50.5**0.5)


@pytest.mark.parametrize("count", [4, 5])
def test_every_order_is_equally_likely(count):
    curves = simulate_trades(np.arange(count), 1).equity_curves(range(24_000), np.arange(count + 1))
    orders = Counter(map(tuple, np.rint(curves[:, 1:] / curves[:, :-1] - 1).tolist()))
    assert set(orders) == set(itertools.permutations(range(count)))
    assert stats.chisquare(list(orders.values())).pvalue > 0.001


def test_bootstrapped_growth_has_the_mean_and_spread_of_theory():
    logs = np.log1p(simulate_trades(RETURNS, 1, 40_000, "bootstrap").scenarios["total_return"] / 100)
    assert logs.mean() == approx(np.log1p(RETURNS).sum(), abs=0.006)
    assert logs.std() == approx(np.log1p(RETURNS).std() * math.sqrt(101), rel=0.02)


def test_blocks_keep_neighbours_together():
    curve = simulate_trades(np.arange(20) / 100, 1, method="block", block_size=5).equity_curves([0], np.arange(21))[0]
    drawn = np.rint((curve[1:] / curve[:-1] - 1) * 100).reshape(4, 5)
    assert (np.diff(drawn) % 20 == 1).all()


def test_scenarios_depend_on_the_seed_and_on_nothing_else():
    def drawdowns(count=30_000, **options):
        return simulate_trades(RETURNS, 1, count, **options).scenarios["max_drawdown"]

    assert np.array_equal(drawdowns(cores=1), drawdowns(cores=2))
    assert np.array_equal(drawdowns()[:10], drawdowns(10))
    assert not set(drawdowns(10)) & set(drawdowns(10, seed=1))


def market_at(minutes, seed=0, symbol="A", scale=1.0):
    random, count = np.random.default_rng(seed), len(minutes)
    opens, closes = scale * 100 * np.exp(np.cumsum(random.normal(0, 0.002, 2 * count))).reshape(-1, 2).T
    highs = np.maximum(opens, closes) * (1 + random.random(count) / 500)
    lows = np.minimum(opens, closes) * (1 - random.random(count) / 500)
    # The volume numbers each row, which shows where a resampled one came from.
    return Market(
        symbol, np.column_stack([np.multiply(minutes, 6e4), opens, closes, highs, lows, np.arange(count) + 1])
    )


DAYS = np.arange(30)[:, None] * 1440
LAYOUTS = {
    "dense": (np.arange(6000), True),
    "dense with a partial last bar": (np.arange(6017), True),
    "hourly": (np.arange(59, 6000, 60), True),
    "quarter-hourly": (np.arange(14, 6000, 15), False),
    "closing on the hour": ((DAYS + np.arange(840, 1200)).ravel(), False),
    "closing in mid-bar": ((DAYS + np.arange(870, 1260)).ravel(), False),
}


def assert_valid(path, market):
    rows = path.candles
    assert np.array_equal(rows[:, TIME], market.candles[:, TIME])
    assert (rows[:, LOW] > 0).all()
    assert (rows[:, LOW] <= rows[:, [OPEN, CLOSE]].min(axis=1)).all()
    assert (rows[:, HIGH] >= rows[:, [OPEN, CLOSE]].max(axis=1)).all()


def moves(rows):
    return rows[:, OPEN : LOW + 1] / np.r_[rows[0, OPEN], rows[:-1, CLOSE]][:, None]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_bootstrapped_path_is_made_of_the_markets_own_relative_moves(layout):
    minutes, by_bars = LAYOUTS[layout]
    market = market_at(minutes)
    resampler = Resampler([market], 60)
    path = resampler.bootstrap(10, 1, 2)[0].build()
    source = path.candles[:, VOLUME].astype(int) - 1
    assert resampler.by_bars == by_bars
    assert_valid(path, market)
    assert moves(path.candles)[1:] == approx(moves(market.candles)[source][1:], rel=1e-12)
    assert 5 <= np.count_nonzero(np.diff(source) % len(source) != 1) <= resampler.bars / 10 + 2
    assert (
        path.digest
        == resampler.bootstrap(10, 1, 2)[0].build().digest
        != resampler.bootstrap(10, 1, 3)[0].build().digest
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_permutation_uses_every_move_once_and_ends_at_the_same_price(layout):
    market = market_at(LAYOUTS[layout][0])
    path = Resampler([market], 60).permute(0, 0)[0].build()
    assert_valid(path, market)
    assert sorted(path.candles[:, VOLUME]) == market.candles[:, VOLUME].tolist() != path.candles[:, VOLUME].tolist()
    assert path.candles[-1, CLOSE] == approx(market.candles[-1, CLOSE])


def test_blocks_come_evenly_from_the_whole_period():
    resampler = Resampler([market_at(np.arange(6000))], 60)
    firsts = np.concatenate([resampler.bootstrap(10, 0, index)[0].source[:10] for index in range(5000)])
    assert np.bincount(firsts) == approx(500, rel=0.2)


def test_symbols_take_the_same_blocks_even_when_one_lacks_some_rows():
    minutes = LAYOUTS["closing in mid-bar"][0]
    whole, other = market_at(minutes), market_at(minutes, 1, "B")
    holed = Market("C", np.delete(other.candles, np.s_[::50], axis=0))
    first, second, third = (path.build().candles for path in Resampler([whole, other, holed], 60).bootstrap(24, 0, 0))
    assert np.array_equal(first[:, VOLUME], second[:, VOLUME])
    drawn = np.delete(first[:, VOLUME], np.s_[::50])
    lacking = (drawn - 1) % 50 == 0
    assert lacking.any() and np.array_equal(third[:, VOLUME], np.where(lacking, holed.candles[:, VOLUME], drawn))


@pytest.mark.parametrize("minutes", [np.arange(59, 60_000, 60), np.arange(60_000)], ids=["hourly", "minutes"])
def test_late_halted_and_ended_symbols_move_with_the_others_whenever_they_trade(minutes):
    whole, hours = market_at(minutes), minutes // 60
    stub = whole.candles[:1] - [3_600_000, 0, 0, 0, 0, 0]  # Jesse is given a row of a late symbol before the start
    late = Market("LATE", np.concatenate([stub, whole.candles[hours >= 600]]))
    halted = Market("HALTED", whole.candles[(hours < 200) | ((hours >= 300) & (hours < 900))])
    resampler = Resampler([whole, late, halted], 60)
    assert resampler.eras == 5
    for paths in (resampler.bootstrap(10, 0, 0), resampler.permute(0, 0)):
        first, second, third = (path.build().candles for path in paths)
        assert np.mean(first[:, VOLUME] != whole.candles[:, VOLUME]) > 0.9 and np.array_equal(second[0], stub[0])
        for rows in (second[1:], third):
            assert np.array_equal(rows[:, VOLUME], first[np.isin(first[:, TIME], rows[:, TIME]), VOLUME])


@pytest.mark.parametrize("scale", [1e-7, 200.0])
def test_noise_is_gaussian_and_a_fraction_of_price(scale):
    market = market_at(np.arange(20_000), scale=scale)
    path = add_noise(market, 0.001, 0.0005, 0.0005, seed=3)
    errors = path.candles[:, CLOSE] / market.candles[:, CLOSE] - 1
    assert_valid(path, market)
    assert stats.kstest(errors / 0.001, "norm").pvalue > 0.001
    assert abs(np.corrcoef(errors[1:], errors[:-1])[0, 1]) < 0.03
    assert moves(path.candles)[:, 0] == approx(moves(market.candles)[:, 0], rel=1e-12)


def test_the_largest_noise_leaves_valid_candles_and_none_changes_nothing():
    market = market_at(np.arange(200_000))
    assert_valid(add_noise(market, 0.2, 0.2, 0.2), market)
    assert add_noise(market, 0).digest == market.digest


def test_a_filled_minute_stays_flat_under_noise():
    market = market_at(np.arange(10))
    market.candles[5, 1:] = *[market.candles[4, CLOSE]] * 4, 0
    rows = add_noise(market, 0.01, 0.01, 0.01).candles
    assert rows[5, OPEN : LOW + 1].tolist() == [rows[4, CLOSE]] * 4


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: simulate_trades([0.1, np.nan], 1), r"returns\[1\] must be finite"),
        (lambda: simulate_trades([0.1, -2], 1), "cannot lose more"),
        (lambda: simulate_trades(RETURNS, 1, method="block", block_size=60), "use 1 to 50"),
        (lambda: simulate_trades(RETURNS, 1, block_size=3), "no effect on a shuffle"),
        (lambda: add_noise(market_at(np.arange(9)), 20), "fraction of price"),
        (lambda: Resampler([market_at(np.arange(600))], 60).bootstrap(24, 0, 0), "Use 1 to 5"),
        (lambda: Resampler([market_at(np.arange(60))], 60), "fewer than two bars"),
    ],
)
def test_bad_input_is_refused_with_its_cause(attempt, cause):
    with pytest.raises(InvalidInput, match=cause):
        attempt()
