import json
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from pytest import approx

from fastcore.errors import InvalidInput
from fastcore.market import Account, Market
from fastcore.metrics import (
    OBJECTIVES,
    Trades,
    compute_metrics,
    daily_returns,
    intrabar_drawdown,
    max_drawdown_nb,
    objective,
    period_metrics,
)
from fastcore.synthetic import synthetic_minutes
from tests.support import jesse_metrics
from tests.support.trades import trade_record

DAY, MINUTE = 86_400_000, 60_000
NO_TRADES = Trades.from_records([])
JESSE_NAMES = {
    "sharpe": "sharpe_ratio",
    "sortino": "sortino_ratio",
    "calmar": "calmar_ratio",
    "omega": "omega_ratio",
    "total_return": "net_profit_percentage",
    "cagr": "annual_return",
    "win_rate": "win_rate",
    "expectancy": "expectancy",
}
SCALING_OUT = """
from jesse.strategies import Strategy

class ScalingOut(Strategy):
    def should_long(self):
        return self.index % 7 == 0

    def go_long(self):
        self.buy = round(0.5 * self.balance / self.price, 2), self.price

    def on_open_position(self, order):
        qty, price = self.position.qty, self.position.entry_price
        self.take_profit = [(qty / 2, price * 1.005), (qty / 2, price * 1.02)]
        self.stop_loss = qty, price * 0.99
"""


def made_up_run(seed):
    """Runs of many lengths that win only, lose only, break even, sit idle or go below zero."""
    random = np.random.default_rng(seed)
    days = int(random.choice([1, 2, 3, 4, 18, 19, 20, 60, 400]))
    shape = [np.abs, lambda x: -np.abs(x), np.round, lambda x: x * 0, lambda x: x * 60, lambda x: x][seed % 6]
    times = np.cumsum([1_700_000_040_000, *random.choice([DAY, DAY + 3_600_000, 3 * DAY, DAY // 2], days)])
    closed = np.sort(random.integers(times[0] + 1, times[-1], random.integers(1, 30))).tolist()
    trades = [
        trade_record(pnl, at - int(random.integers(DAY)), at, side=str(random.choice(["long", "short"])), fee=0.1)
        for pnl, at in zip(shape(random.normal(size=len(closed))).tolist(), closed, strict=True)
    ]
    equity = np.cumsum([10_000, *shape(random.normal(size=days)) * 100])
    return {"trades": trades, "equity": equity.tolist(), "times": times.tolist(), "annualization": [365, 252][seed % 2]}


@pytest.fixture(scope="module")
def runs_with_jesses_metrics(tmp_path_factory):
    runs = [made_up_run(seed) for seed in range(120)]
    answer = subprocess.run(
        [sys.executable, "-I", jesse_metrics.__file__],
        input=json.dumps(runs),
        cwd=tmp_path_factory.mktemp("jesse"),
        env={"PATH": os.environ["PATH"], "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    return list(zip(runs, json.loads(answer.stdout), strict=True))


def test_all_47_metrics_equal_jesses_even_where_they_are_not_finite(runs_with_jesses_metrics):
    seen = set()
    for run, jesses in runs_with_jesses_metrics:
        ours = compute_metrics(Trades.from_records(run["trades"]), run["equity"], run["times"], run["annualization"])
        assert len(jesses) == 47
        assert set(ours) - set(jesses) == {"total_trades", "profit_factor"}
        assert {name: ours[name] for name in jesses} == approx(jesses, rel=1e-9, nan_ok=True)
        seen |= {str(value) for value in jesses.values()}
    assert {"nan", "inf", "-inf"} <= seen


def test_objectives_equal_jesses_metrics(runs_with_jesses_metrics):
    compared = 0
    for run, jesses in runs_with_jesses_metrics:
        if min(run["equity"]) > 0 and math.isfinite(jesses["sharpe_ratio"]) and abs(jesses["sharpe_ratio"]) < 1e6:
            pnl, days = [trade["PNL"] for trade in run["trades"]], (run["times"][-1] - run["times"][0]) / DAY
            ours = {
                key: objective(name, run["equity"], pnl, days, run["annualization"])
                for name, key in JESSE_NAMES.items()
            }
            assert ours == approx({key: jesses[key] for key in ours}, rel=1e-9, nan_ok=True)
            compared += 1
    assert compared > 50


def test_serenity_is_finite_and_follows_its_definition():
    returns = np.random.default_rng(1).normal(0.001, 0.01, 200)
    equity = np.cumprod([1, *1 + returns])
    depths = (1 - equity / np.maximum.accumulate(equity))[1:]
    pitfall = np.sort(depths)[-10:].mean() / returns.std(ddof=1)
    assert objective("serenity", equity, [1], 200) == approx(returns.sum() / (np.sqrt(np.mean(depths**2)) * pitfall))


def test_profit_factor_is_gross_profit_over_gross_loss():
    trades = Trades.from_records([trade_record(pnl) for pnl in (30, -10, 15, -5)])
    assert compute_metrics(trades, [100, 130], [0, DAY])["profit_factor"] == 3
    assert objective("profit_factor", [100, 130], trades.pnl, 1) == 3


def test_no_trades_gives_the_same_keys_and_no_objective():
    flat, times = np.full(30, 100.0), np.arange(30) * DAY
    idle = compute_metrics(NO_TRADES, flat, times)
    assert idle.keys() == compute_metrics(Trades.from_records([trade_record(1)]), flat, times).keys()
    assert (idle["total"], idle["net_profit_percentage"], idle["max_drawdown"]) == (0, 0, 0)
    assert all(math.isnan(idle[name]) for name in ("sharpe_ratio", "sortino_ratio", "calmar_ratio", "profit_factor"))
    assert all(math.isnan(objective(name, flat, [], 29)) for name in OBJECTIVES)


@pytest.mark.parametrize("equity", [100 * 1.001 ** np.arange(251), np.array([100, 90, -10, -50, -300.0])])
def test_equal_returns_and_ruin_have_no_ratio_to_win_with(equity):
    assert all(math.isnan(objective(name, equity, [5], len(equity))) for name in OBJECTIVES[:5])


def test_equal_returns_have_no_sharpe_among_the_metrics():
    metrics = compute_metrics(Trades.from_records([trade_record(5)]), 1.001 ** np.arange(251), np.arange(251) * DAY)
    assert math.isnan(metrics["sharpe_ratio"])


def test_our_drawdown_counts_the_start_as_a_peak():
    assert max_drawdown_nb(np.array([100.0, 80, 90, 95])) == approx(-20)


def test_returns_stop_at_ruin():
    assert daily_returns([100, 50, -20, -60, 40]).tolist() == [-0.5, -1, 0, 0]


def test_two_periods_share_out_every_trade_and_all_the_profit():
    run = made_up_run(5)
    trades, equity, times = Trades.from_records(run["trades"]), run["equity"], run["times"]
    for split in np.linspace(times[0], times[-1], 7):
        early, late = (period_metrics(trades, equity, times, *span) for span in ((None, split), (split, None)))
        assert early["total"] + late["total"] == len(trades)
        assert early["finishing_balance"] == late["starting_balance"]
        assert early["net_profit"] + late["net_profit"] == approx(equity[-1] - equity[0])


def test_a_position_held_across_the_split_credits_each_period_with_its_own_part():
    trades = Trades.from_records([trade_record(20, MINUTE, 4 * DAY)])
    late = period_metrics(trades, [100, 130, 150, 140, 120], np.arange(5) * DAY, 2 * DAY, None)
    assert (late["total"], late["net_profit_percentage"]) == (1, -20)


def test_bad_input_is_refused_with_its_cause():
    with pytest.raises(InvalidInput, match="one time each"):
        compute_metrics(NO_TRADES, [1, 2], [0])
    with pytest.raises(InvalidInput, match="lacks 'qty'"):
        Trades.from_records([{"PNL": 1}])
    with pytest.raises(InvalidInput, match="Did you mean 'sharpe'"):
        objective("sharp", [1], [], 1)


def minutes(*candles, symbol="A"):
    """A market from (open, close, high, low) rows, the first at time zero."""
    return Market(symbol, np.array([(i * MINUTE, *candle, 1) for i, candle in enumerate(candles)], dtype=float))


def drawdown(records, *markets, span=(), **account):
    return intrabar_drawdown(Trades.from_records(records), markets, Account(100, **account), *span)


FLAT = (100, 100, 100, 100)


@pytest.mark.parametrize(
    ("candle", "side", "expected"),
    [
        ((100, 95, 110, 80), "long", 80 / 110),  # a falling candle visits its high first
        ((100, 105, 110, 80), "long", 80 / 100),
        ((100, 105, 110, 80), "short", 90 / 120),
    ],
)
def test_intrabar_drawdown_walks_a_candle_in_jesses_order(candle, side, expected):
    held = trade_record(opened=MINUTE, closed=2 * MINUTE, side=side, exit=candle[1])
    assert drawdown([held], minutes((100, 100, 150, 50), candle)) == approx((expected - 1) * 100)


def test_a_stop_spares_the_rest_of_its_minute():
    stopped = trade_record(opened=MINUTE, closed=2 * MINUTE, exit=97, fee=1.0)
    assert drawdown([stopped], minutes(FLAT, (100, 60, 100, 50))) == approx(-4)


def test_a_partial_exit_lowers_the_exposure_from_then_on():
    fills = [(1, "buy", 1, 100), (2, "sell", -0.75, 100), (4, "sell", -0.25, 100)]
    orders = [{"executed_at": at * MINUTE, "side": side, "qty": qty, "price": price} for at, side, qty, price in fills]
    scaled = trade_record(0, MINUTE, 4 * MINUTE, orders=orders)
    assert drawdown([scaled], minutes(FLAT, FLAT, (100, 100, 100, 60), FLAT)) == approx(-10)


def test_an_isolated_position_loses_no_more_than_its_margin():
    liquidated = trade_record(opened=MINUTE, closed=2 * MINUTE, exit=90, qty=2)
    market = minutes(FLAT, (100, 90, 100, 50))
    assert drawdown([liquidated], market, leverage=10, leverage_mode="isolated") == approx(-20)


def test_a_hedged_pair_is_not_charged_with_both_legs_extremes():
    rows = (FLAT, (100, 90, 130, 70), (90, 100, 100, 90))
    legs = [trade_record(0, MINUTE, 3 * MINUTE, side=side, symbol=side) for side in ("long", "short")]
    assert drawdown(legs, minutes(*rows, symbol="long"), minutes(*rows, symbol="short")) == approx(0)
    assert drawdown(legs, minutes(*rows, symbol="long"), minutes(FLAT, FLAT, symbol="short")) == approx(-10)


@pytest.mark.parametrize("seed", range(10))
def test_intrabar_drawdown_matches_marking_every_minute(seed):
    random = np.random.default_rng(seed)
    closes = 100 * np.exp(np.cumsum(random.normal(0, 0.01, 300)))
    opens = np.r_[100, closes[:-1]]
    highs, lows = np.maximum(opens, closes) * 1.004, np.minimum(opens, closes) * 0.997
    records, marks, cash = [], [[] for _ in closes], 100.0
    for first, last in np.sort(random.choice(300, 12, replace=False)).reshape(-1, 2):
        sign, side = [(1, "long"), (-1, "short")][random.integers(2)]
        times = (first + 1) * MINUTE, (last + 1) * MINUTE
        records.append(trade_record(None, *times, side=side, entry=closes[first], exit=closes[last]))
        for i in range(first + 1, last + 1):
            path = (lows[i], highs[i]) if closes[i] >= opens[i] else (highs[i], lows[i])
            marks[i] = [cash + sign * (price - closes[first]) for price in (*path, closes[i])]
        cash += records[-1]["PNL"]
    market = minutes(*zip(opens, closes, highs, lows, strict=True))
    for start, stop in ((0, 300), (0, 170), (170, 300)):
        equity = np.concatenate([np.concatenate([[100], *marks[:start]])[-1:], *marks[start:stop]])
        expected = (equity / np.maximum.accumulate(equity)).min() * 100 - 100
        assert drawdown(records, market, span=(start * MINUTE, stop * MINUTE)) == approx(expected)


@pytest.mark.parametrize("market_type", ["futures", "spot"])
def test_metrics_equal_those_of_a_real_backtest(direct_jesse, market_type):
    rows = synthetic_minutes("2024-01-01", 25, seed=3)
    answer = direct_jesse.backtest([(SCALING_OUT, "SYN-USD", "1h")], {"SYN-USD": rows}, type=market_type)
    jesses, trades, curve = answer["metrics"], Trades.from_records(answer["trades"]), answer["equity_curve"][0]["data"]
    equity, times = [point["value"] for point in curve], [point["time"] * 1000 for point in curve]
    ours = compute_metrics(trades, equity, times, open_trades=jesses["total_open_trades"], open_pl=jesses["open_pl"])
    assert jesses["total"] > 5
    assert {name: ours[name] for name in jesses} == approx(jesses, rel=1e-9, nan_ok=True)
    intrabar = intrabar_drawdown(trades, [Market("SYN-USD", rows)], Account(exchange_type=market_type))
    assert jesses["max_drawdown"] - 2 < intrabar < jesses["max_drawdown"]
