"""Paths that the engine reads in place, against the same paths written out as minutes."""

import numpy as np
import pytest

from fastcore.candles import aggregate
from fastcore.costs import Costs, Funding
from fastcore.engine import Simulator, prepare_routes
from fastcore.errors import InvalidInput
from fastcore.market import TIME, Account, Market
from fastcore.montecarlo import NoiseSource, Resampler
from fastcore.rules import parse_rules
from fastcore.synthetic import synthetic_minutes
from fastcore.times import MINUTE_MS

WARM, COUNT, OBJECTIVES = 3_600, 11, ("total_return", "sharpe", "win_rate")
EXITS = {"stop_loss": "entry_price - atr(14)", "take_profit": "entry_price + 2 * atr(14)"}
STRATEGIES = {
    "stacked": {"long": {"entry": "crossed_above(close, ema(9))", **EXITS}},
    "reads inside bars": {"long": {"entry": "close > ema(9)", "price": "high", **EXITS}},
    "ranks": {"long": {"entry": "rank(roc(4)) == 1", "exit": "bars_held >= 9"}},
    "risks ruin": {"short": {"entry": "hour == 3", "exit": "hour == 2"}, "qty": "14 * available_margin / close"},
}


def market(symbol, seed, shape):
    rows = synthetic_minutes("2024-01-01", 16, seed=seed)
    rows[WARM + 500 : WARM + 700, 1:] = [*[rows[WARM + 499, 2]] * 4, 0]  # nothing trades, so noise leaves it flat
    warmup, candles = rows[:WARM], rows[WARM:]
    if shape == "hourly":
        warmup, candles = (aggregate(part, 60) + np.eye(6)[TIME] * 59 * MINUTE_MS for part in (warmup, candles))
    if shape == "late" and seed == 2:
        candles = np.concatenate((warmup[-1:], candles[4 * 1440 :]))
        warmup = warmup[:-1]
    return Market(symbol, candles, warmup)


@pytest.mark.parametrize("charged", [False, True], ids=["gross", "net"])
@pytest.mark.parametrize("shape", ["minutes", "hourly", "late"])
@pytest.mark.parametrize("name", STRATEGIES)
def test_a_path_read_in_place_scores_as_its_minutes_do(name, shape, charged):
    markets = [market("A-USD", 1, shape), market("B-USD", 2, shape)]
    account = Account(leverage=60, warm_up_candles=50, fee=0.0001)
    original = prepare_routes(markets, [("B-USD", "1h"), ("A-USD", "1h")], account)
    times = markets[0].candles[0, TIME] + np.arange(1, 60) * 290 * MINUTE_MS + np.arange(1, 60) % 2 * 429
    funding = {"A-USD": Funding(times, np.linspace(-0.001, 0.002, 59)), "B-USD": Funding(times[::3], np.full(20, 1e-3))}
    costs = Costs({"A-USD": 3, "B-USD": 8}, 0.0, funding) if charged else None
    simulator = Simulator(parse_rules({"qty": "0.4 * balance / close"} | STRATEGIES[name]))
    resampler, noise, options = Resampler(markets, 60), NoiseSource(markets, 1e-3, 3e-4, 5e-4), (None, OBJECTIVES, True)

    def run(make, cores=None):
        return simulator.run_markets(make, COUNT, *options, cores, None, costs)

    def written(draw):
        return run(lambda index: original.with_markets([path.build() for path in draw(index)]))

    def stacked(cores):
        return simulator.run_resamplings(
            original, lambda *span: resampler.bootstraps(12, 4, *span), COUNT, *options, cores, None, costs
        )

    for ours, expected in (
        (stacked(1), written(lambda index: resampler.bootstrap(12, 4, index))),
        (run(lambda index: original.with_noise(noise.draw(4, index))), written(lambda index: noise.draw(4, index))),
    ):
        assert expected.trades.sum() > COUNT and np.array_equal(ours.trades, expected.trades)
        np.testing.assert_allclose(ours.returns, expected.returns, rtol=1e-9, atol=1e-12)
        np.testing.assert_allclose(*([one.values[key] for key in OBJECTIVES] for one in (ours, expected)), rtol=1e-9)
    np.testing.assert_array_equal(stacked(1).returns, stacked(2).returns)
    if charged and name == "risks ruin":
        assert 0 < np.any(stacked(1).returns == -1, axis=1).sum() < COUNT


def test_noise_for_other_candles_and_plans_of_another_length_are_refused():
    one, other = market("A-USD", 1, "minutes"), market("A-USD", 2, "minutes")
    original = prepare_routes([one], [("A-USD", "1h")], Account(warm_up_candles=50))
    with pytest.raises(InvalidInput, match="own candles"):
        original.with_noise(NoiseSource([other], 1e-3).draw(0, 0))
    with pytest.raises(InvalidInput, match="324 values"):
        plans = [(np.zeros((1, 9), np.int64), np.ones((1, 9)))]
        Simulator(parse_rules(STRATEGIES["stacked"])).run_resamplings(original, lambda *_: plans, 1)
