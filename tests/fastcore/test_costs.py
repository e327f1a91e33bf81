from dataclasses import replace

import bidask
import numpy as np
import polars as pl
import pytest
from pytest import approx

from fastcore.costs import FILL, Costs, Funding, Repricer, edge_spread
from fastcore.errors import InvalidInput
from fastcore.market import Account, Market
from fastcore.metrics import OBJECTIVES, objective
from jesse_bridge.execution.backtests import run_backtest
from jesse_bridge.execution.jobs import Route
from tests.support.costs import DAY, START, bars_of, bracket, charges, daily_bars, true_profit, walk_ticks
from tests.support.real_data import real_folder
from tests.support.workers import CROSSOVER, job_of, small_market, with_methods

HOUR = 3_600_000
FLAT = (100, 100, 100, 100)
SCALING = with_methods(
    """
    def should_short(self):
        return self.index % 7 == 0 and not self.should_long()
    """,
    "def go_long(self): self.buy = [(5, self.price), (7, self.price * 0.995)]",
    "def go_short(self): self.sell = 9, self.price * 0.998",
    """
    def on_open_position(self, order):
        qty, side = abs(self.position.qty), 1 if self.is_long else -1
        self.stop_loss = 12, self.price * (1 - side * 0.02)
        self.take_profit = [(qty / 2, self.price * (1 + side * 0.01)), (12, self.price * (1 + side * 0.02))]
    """,
)


def net_of(executor, job, costs=None):
    outcome = run_backtest(executor, job)
    repricer = Repricer(costs or Costs(), job.markets, job.account, outcome.equity_times)
    return outcome, repricer.reprice(outcome.fills, outcome.equity)


def on_days(executor, source, *bars, costs=None, **account):
    market = Market("A-USDT", daily_bars(FLAT, *bars), base_minutes=1440)
    return net_of(executor, job_of(source, market, "1D", warm_up_candles=0, **{"fee": 0} | account), costs)


def random_funding(seed):
    times = START + HOUR * np.cumsum(np.random.default_rng(seed).choice([1, 4, 8], 100))
    return Funding(times, np.random.default_rng(seed).normal(1e-4, 5e-4, 100))


@pytest.mark.parametrize(("source", "symbols"), [(CROSSOVER, 1), (SCALING, 1), (SCALING, 3)], ids=["one", "two", "all"])
def test_net_trades_and_equity_equal_the_slow_twins(executor, source, symbols):
    markets = tuple(small_market(f"{'CAB'[seed]}-USDT", seed) for seed in range(symbols))
    job = replace(job_of(), markets=markets, routes=tuple(Route(source, one.symbol, "1h") for one in markets))
    slippage = {one.symbol: 3.0 + seed for seed, one in enumerate(markets)}
    funding = {one.symbol: random_funding(seed) for seed, one in enumerate(markets)}
    outcome, net = net_of(executor, job, Costs(slippage, -0.0001, funding))

    rows = {one.symbol: one.candles for one in markets}
    events = {symbol: list(zip(own.times, own.rates, strict=True)) for symbol, own in funding.items()}
    by_trade = [
        charges(trade, rows[symbol], 0.001, slippage[symbol], -0.0001, events[symbol])
        for trade in outcome.trades
        for symbol in [trade["symbol"]]
    ]
    every = [charge for own in by_trade for charge in own]
    assert len(by_trade) > 8 and net.ambiguous_trades == 0 and not net.ruined
    assert net.pnl == approx(
        [t["PNL"] - sum(c[2] for c in own) for t, own in zip(outcome.trades, by_trade, strict=True)]
    )
    for kind, total in (("slippage", net.slippage_paid), ("funding", net.funding_paid), ("fee", -net.fees_saved)):
        assert total == approx(sum(amount for _, what, amount in every if what == kind)) != 0
    paid = [sum(amount for time, _, amount in every if time <= sample) for sample in outcome.equity_times]
    assert net.equity == approx(outcome.equity - paid, abs=1e-8)
    assert net.equity[-1] == approx(10_000 + net.pnl.sum())


@pytest.mark.parametrize("exchange_type", ["futures", "spot"])
def test_with_no_costs_net_is_jesses_result(executor, exchange_type):
    outcome, net = net_of(executor, job_of(exchange_type=exchange_type))
    assert net.pnl.tolist() == [trade["PNL"] for trade in outcome.trades] != []
    assert net.equity.tolist() == outcome.equity.tolist()


def test_funding_is_paid_after_the_open_and_at_the_close_on_the_last_price(executor):
    funding = Funding(START + DAY * np.array([1, 2, 2.5, 3, 4]), [0.5, 0.01, 0.02, -0.04, 0.5])
    bars = (100, 110, 100, 110), (110, 120, 110, 120)
    for side, sign in (("long", 1), ("short", -1)):
        _, net = on_days(executor, bracket(side=side, once=True), *bars, costs=Costs(funding={"A-USDT": funding}))
        assert net.funding_paid == approx(sign * 10 * (110 * 0.01 + 110 * 0.02 - 120 * 0.04))


@pytest.mark.parametrize(
    ("strategy", "bars", "gross", "worse", "ambiguous"),
    [
        # A falling bar visits its high first, so Jesse takes the target.
        ({"stop": 0.98, "target": 1.03}, [(100, 104, 97, 99)], 30, -20, 1),
        ({"stop": 1.02, "target": 0.97, "side": "short"}, [(100, 103, 96, 101)], 30, -20, 1),
        ({"stop": 0.98, "target": 1.03}, [(100, 104, 97, 101)], -20, -20, 1),
        ({"stop": 0.98, "target": 1.03}, [(100, 104, 99, 99)], 30, 30, 0),
        # The bar opens beyond the target, which therefore came first.
        ({"stop": 0.98, "target": 1.03}, [(104, 104, 97, 99)], 40, 40, 0),
        # Jesse has the low before a breakout's entry, but it may have come after.
        ({"entry": 1.02, "stop": 0.98}, [(100, 104, 99, 103), (103, 110, 103, 110)], 80, -20.4, 1),
        ({"entry": 1.02, "stop": 0.98}, [(100, 104, 99, 103), (90, 90, 90, 90)], -120, -120, 1),
        # Jesse has the high after a dip's entry, but it may have come before, unless the close is beyond the target.
        ({"entry": 0.95, "target": 1.1}, [(100, 106, 94, 101)], 95, 60, 1),
        ({"entry": 0.95, "target": 1.1}, [(100, 106, 94, 105)], 95, 95, 0),
    ],
)
def test_a_bar_that_hides_its_order_gets_the_worse_outcome(executor, strategy, bars, gross, worse, ambiguous):
    outcome, net = on_days(executor, bracket(once=True, **strategy), *bars)
    assert (outcome.trades[0]["PNL"], *net.pnl, net.ambiguous_trades) == approx((gross, worse, ambiguous))
    assert (net.ambiguity_paid, net.equity[-1]) == approx((gross - worse, 10_000 + worse))


def test_a_target_turned_into_a_stop_pays_slippage_and_the_taker_fee(executor):
    source, costs = bracket(stop=0.98, target=1.03, once=True), Costs({"A-USDT": 10}, maker_fee=0)
    _, net = on_days(executor, source, (100, 104, 97, 99), costs=costs, fee=0.002)
    assert net.pnl == approx([-20 - (1000 + 980) * 0.003])


@pytest.mark.parametrize(
    "strategy",
    [
        {"stop": 0.997, "target": 1.01},
        {"stop": 1.003, "target": 0.99, "side": "short"},
        {"entry": 1.005, "stop": 0.997, "target": 1.2},
        {"entry": 0.99, "stop": 0.8, "target": 1.025},
    ],
    ids=["long", "short", "breakout", "dip"],
)
def test_no_bracket_does_better_than_on_the_ticks_that_its_bars_hide(executor, strategy):
    ticks = walk_ticks(1, 600, steps=1000, move=0.02)
    rows = bars_of(ticks, 60)
    one_bar = "def update_position(self): self.time > self.position.opened_at - self.resting and self.liquidate()"
    source = with_methods(one_bar, f"resting = {'entry' in strategy}", source=bracket(**strategy))
    market = Market("A-USDT", rows[24:], rows[:24], base_minutes=60)
    outcome, net = net_of(executor, job_of(source, market, warm_up_candles=24, fee=0))
    gross, truth = np.array([trade["PNL"] for trade in outcome.trades]), []
    for trade in outcome.trades[:-1]:
        entry, qty = trade["entry_price"], trade["qty"] * (1 if trade["type"] == "long" else -1)
        bar = ticks[int(trade["closed_at"] - START) // HOUR - 1]
        truth.append(true_profit(bar, qty, entry, entry * strategy["stop"], entry * strategy["target"]))
    assert np.any(gross[:-1] > np.add(truth, 1)) and net.ambiguous_trades > 20
    assert np.all(net.pnl[:-1] <= np.add(truth, 1e-6))
    assert net.pnl.sum() < 0


def test_ruin_inside_a_bar_ends_the_account_whatever_the_close(executor):
    bars = (100, 101, 99, 100), (100, 105, 89, 104), (104, 120, 104, 120)
    outcome, net = on_days(executor, bracket(qty=950, once=True), *bars, leverage=10)
    assert outcome.metrics["net_profit"] == approx(19_000)
    assert (net.ruined_at, net.pnl.tolist(), net.equity[-1]) == (START + 3 * DAY, [-10_000], 0)
    assert net.equity[net.equity_times < net.ruined_at].min() == 10_000


@pytest.mark.parametrize(
    ("strategy", "account", "loss"),
    [
        ({"qty": 950, "stop": 0.98}, {}, 1900),
        ({"qty": 500}, {"leverage_mode": "isolated"}, 5000),
        ({"qty": 100}, {}, 2000),
    ],
    ids=["stopped", "isolated", "small"],
)
def test_a_crash_that_the_position_does_not_bear_in_full_is_no_ruin(executor, strategy, account, loss):
    _, net = on_days(executor, bracket(once=True, **strategy), (100, 100, 50, 80), leverage=10, **account)
    assert not net.ruined and net.pnl == approx([-loss])


def test_costs_alone_can_ruin_and_later_trades_are_void(executor):
    outcome, net = net_of(executor, job_of(), Costs({"BTC-USDT": 5000}))
    assert net.ruined and net.pnl.sum() == approx(-10_000)
    assert len(net.pnl) == len(outcome.trades) and net.pnl[-1] == 0


def test_a_batch_scores_as_its_runs_do_alone(executor):
    job, costs = job_of(), Costs({"BTC-USDT": 4}, funding={"BTC-USDT": random_funding(0)})
    runs = [net_of(executor, replace(job, hyperparameters={"fast": fast}), costs) for fast in (4, 12)]
    times = runs[0][0].equity_times
    equities, fills = np.array([outcome.equity for outcome, _ in runs]), [outcome.fills for outcome, _ in runs]
    ends, codes = np.cumsum([len(own) for own in fills]), np.arange(len(OBJECTIVES))
    values = Repricer(costs, job.markets, job.account, times).score(np.concatenate(fills), ends, equities, codes)
    for (_, net), equity, row in zip(runs, equities, values, strict=True):
        assert equity == approx(net.equity)
        assert row == approx([objective(name, net.equity, net.pnl, 8) for name in OBJECTIVES], nan_ok=True)


def test_bad_input_is_refused():
    with pytest.raises(InvalidInput, match="0 or more"):
        Costs({"A-USDT": -1})
    fills = np.ones(1, FILL)
    with pytest.raises(InvalidInput, match="route"):
        Repricer(Costs(), [Market("A-USDT", daily_bars(FLAT))], Account(), [0, 1]).reprice(fills, [1, 1])


def test_a_change_of_interval_is_no_gap_but_a_missing_event_is():
    hours = [0, 8, 16, 17, 18, 19, 20, 24, 28, 36, 40, 44, 48, 56, 64, 96]
    funding = Funding(HOUR * np.array(hours), np.arange(len(hours)) / 1e4)
    assert [(gap.after / HOUR, gap.before / HOUR, gap.missing) for gap in funding.gaps] == [(28, 36, 1), (64, 96, 3)]
    assert np.divide(funding.unknown(30 * HOUR, 110 * HOUR), HOUR).tolist() == [[30, 36], [64, 96], [104, 110]]
    paid = funding.last_paid([-1, 8 * HOUR - 1, 8 * HOUR, 71 * HOUR, 80 * HOUR])
    assert paid == approx([np.nan, 0, 0.0001, 0.0014, np.nan], nan_ok=True)


@pytest.mark.parametrize(("name", "published"), [("ohlc", 0.0101849034905478), ("ohlc-miss", 0.01013284969780197)])
def test_edge_gives_its_authors_published_values(name, published):
    frame = pl.read_parquet(real_folder() / "spread" / f"{name}.parquet")
    rows = frame.select(pl.lit(0.0), "open", "close", "high", "low", pl.lit(0.0).alias("volume")).to_numpy()
    assert edge_spread(rows) == approx(published, rel=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_edge_equals_the_bidask_package(seed):
    rows = small_market(seed=seed).candles.round(seed)
    assert edge_spread(rows) == approx(bidask.edge(*rows[:, [1, 3, 4, 2]].T), rel=1e-6)


def test_a_market_that_never_moves_has_no_spread():
    assert np.isnan(edge_spread(daily_bars(*[FLAT] * 9))) and np.isnan(edge_spread(np.empty((0, 6))))
