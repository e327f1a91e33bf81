"""What ``load_markets`` hands over, and what real Jesse makes of it."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastcore.candles import CandleStore, aggregate, load_markets
from fastcore.candles._bars import to_market_rows
from fastcore.errors import CodedError
from fastcore.market import Account
from fastcore.records import Records
from jesse_bridge.execution.backtests import run_backtest
from jesse_bridge.execution.jobs import BacktestJob, Route
from tests.support.candles import DAY, HOUR, MINUTE, every, ms, resampled, sessions, walk

# Always in the market with near exits, since it is fills that make Jesse rebuild its bars.
PROBE = """
import json
from jesse.strategies import Strategy

class Probe(Strategy):
    def before(self):
        self.vars["calls"] = self.vars.get("calls", 0) + 1
        self.vars.setdefault("first_length", len(self.candles))

    def should_long(self):
        return True

    def go_long(self):
        self.buy = 1, self.price
        self.stop_loss = 1, self.price * 0.996
        self.take_profit = 1, self.price * 1.004

    def terminate(self):
        seen = [self.vars["calls"], self.vars["first_length"], len(self.candles), self.candles.sum(axis=0).tolist()]
        self.log("seen " + json.dumps(seen))
"""


@pytest.fixture
def store(tmp_path):
    return CandleStore(tmp_path / "candles", Records(tmp_path / "records.sqlite"))


def load(store, timeframes, start, end, warm_up=20, cutoff=None):
    view = store.view(cutoff)
    return load_markets(view, view.series(), timeframes.split(), ms(start), ms(end), warm_up)


def thinned(times):
    return times[np.random.default_rng(0).random(len(times)) > 0.1]


@pytest.mark.parametrize(
    ("times", "base", "traded", "minutes", "end", "annualization"),
    [
        (thinned(every(MINUTE, "2024-03-28", 15_000)), "1m", "1h", 60, "2024-04-06", 365),
        (every(5 * MINUTE, "2024-03-28", 3000), "5m", "1h", 60, "2024-04-06", 365),
        (every(HOUR, "2024-03-28", 600), "1h", "1h", 60, "2024-04-15", 365),
        (every(HOUR, "2024-03-01", 2400), "1h", "1D", 1440, "2024-06-01", 365),
        (sessions("2024-01-01", "2024-09-30", 1440), "1D", "1D", 1440, "2024-09-28", 252),
        (sessions("2024-03-20", "2024-05-30", 60), "1h", "1h", 60, "2024-05-18", 252),
        (sessions("2024-02-01", "2024-12-31", 60, "10:00"), "1h", "1D", 1440, "2024-12-21", 252),
        (thinned(sessions("2024-03-25", "2024-04-12", 1)), "1m", "1h", 60, "2024-04-10", 252),
        (thinned(sessions("2024-03-01", "2024-04-12", 1)), "1m", "1D", 1440, "2024-04-10", 252),
        (sessions("2024-03-28", "2024-04-05", 1), "1m", "1m", 1, "2024-04-03", 252),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_jesse_sees_every_bar_unspoilt_and_samples_daily(
    store, executor, times, base, traded, minutes, end, annualization
):
    rows, start = walk(times, move=0.003), "2024-04-01"
    store.add("X", "A-USD", base, rows)
    loaded = load(store, traded, start, end)
    if base == "1h" and times[0] % HOUR:
        rows[:, 0] += 30 * MINUTE
        assert any("30 minutes late" in warning for warning in loaded.warnings)
    bars = resampled(rows[rows[:, 0] < ms(end)], minutes)
    trading = bars[bars[:, 0] >= ms(start)]
    account = Account(warm_up_candles=20, annualization=loaded.annualization)
    outcome = run_backtest(executor, BacktestJob("X", account, (Route(PROBE, "A-USD", traded),), loaded.markets))
    (line,) = [line for line in outcome.logs if "seen " in line]
    calls, first_length, length, sums = json.loads(line.partition("seen ")[2])
    assert (calls, first_length, length) == (len(trading), 21, len(trading) + 20)
    compared = (
        [0, 2, 5]
        if len(times) < (times[-1] - times[0]) / MINUTE and base == "1m" and annualization == 365
        else slice(6)
    )
    assert_allclose(np.array(sums)[compared], bars[-length:].sum(axis=0)[compared], rtol=1e-12)
    assert outcome.metrics["total"] > 3
    assert outcome.metrics["annualization"] == annualization
    # The starting balance stands for the close of a first daily bar, before which nothing is held.
    assert len(outcome.equity) == len(np.unique(trading[:, 0] // DAY)) + (base != "1D")
    assert any("Fills are resolved" in warning for warning in loaded.warnings) == (base != "1m")
    assert not any("annualises" in warning for warning in loaded.warnings)


@pytest.mark.parametrize(
    ("times", "base", "traded"),
    [
        (sessions("2023-12-01", "2024-10-31", 60, "10:00"), "1h", "1h"),
        (every(MINUTE, "2023-11-01", 180_000), "1m", "3D"),
    ],
    ids=["summer time", "three days"],
)
def test_the_warning_on_uneven_sampling_gives_jesses_true_rate(store, executor, times, base, traded):
    store.add("X", "A-USD", base, walk(times))
    loaded = load(store, traded, "2024-01-04", "2024-10-31")
    job = BacktestJob("X", Account(warm_up_candles=20), (Route(PROBE, "A-USD", traded),), loaded.markets)
    per_year = (len(run_backtest(executor, job).equity) - 1) * 365 * DAY / (loaded.end_ms - loaded.start_ms)
    (warning,) = [warning for warning in loaded.warnings if "annualises" in warning]
    assert float(warning.split("about ")[1].split()[0]) == pytest.approx(per_year, rel=0.03)


def test_holes_are_filled_flat_at_the_last_close_and_counted(store):
    rows = walk(every(MINUTE, "2024-01-01", 3 * 1440))
    store.add("X", "A-USD", "1m", np.delete(rows, np.r_[1430:1450, 2000], axis=0))
    loaded = load(store, "1h", "2024-01-02", "2024-01-03")
    (market,) = loaded.markets
    assert_array_equal(np.vstack([market.warmup, market.candles])[:, 0], rows[240:2880, 0])
    assert market.candles[0, 1:].tolist() == [rows[1429, 2]] * 4 + [0]
    assert market.filled == 11
    assert "11 missing" in loaded.warnings[0]


def test_a_shortfall_narrows_the_range_and_names_the_import(store):
    store.add("Binance Spot", "A-USDT", "1m", walk(every(MINUTE, "2024-01-01 00:07", 3 * 1440)))
    store.add("Binance Spot", "B-USDT", "1m", walk(every(MINUTE, "2023-12-01", 60 * 1440)))
    loaded = load(store, "1h 4h", "2024-01-01", "2024-01-10", warm_up=5)
    assert (loaded.start_ms, loaded.end_ms) == (ms("2024-01-02"), ms("2024-01-04"))
    assert_array_equal(loaded.markets[0].candles[:, 0], loaded.markets[1].candles[:, 0])
    assert [len(market.warmup) for market in loaded.markets] == [1200, 1200]
    moved, early = loaded.warnings[:2]
    assert '"start_date": "2023-12-31"' in moved
    assert '"start_date": "2024-01-04", "end_date": "2024-01-09"' in early


@pytest.mark.parametrize(
    ("timeframe", "start", "end", "cause"),
    [
        ("15m", "2024-01-02", "2024-01-05", "cannot be built"),
        ("1h", "2024-02-01", "2024-02-05", "no candles from 2024-02-01"),
        ("1h", "2024-01-05", "2024-06-05", "lacks most of the range"),
        ("1D", "2024-01-02", "2024-01-09", "warm-up"),
    ],
)
def test_what_the_cache_cannot_serve_is_refused_with_the_import_call(store, timeframe, start, end, cause):
    store.add("X", "A-USD", "1h", walk(np.append(every(HOUR, "2024-01-01", 240), every(HOUR, "2024-06-01", 240))))
    with pytest.raises(CodedError, match=f"{cause}.*candles_import") as refusal:
        load(store, timeframe, start, end)
    assert refusal.value.code == "candles_missing"


def test_warm_up_is_never_invented_across_a_period_that_was_not_imported(store):
    store.add("X", "A-USD", "1h", walk(np.append(every(HOUR, "2024-01-01", 240), every(HOUR, "2024-06-01", 240))))
    assert load(store, "1h", "2024-06-01", "2024-06-09").start_ms == ms("2024-06-01 20:00")


def test_a_cached_load_notices_an_import_and_a_cutoff(store):
    rows = walk(every(HOUR, "2024-01-01", 240))
    store.add("X", "A-USD", "1h", np.delete(rows, 100, axis=0))
    first = load(store, "1h", "2024-01-03", "2024-01-09")
    assert load(store, "1h", "2024-01-03", "2024-01-09") is first
    store.add("X", "A-USD", "1h", rows)
    (market,) = load(store, "1h", "2024-01-03", "2024-01-09", cutoff=ms("2024-01-07 10:30")).markets
    assert (first.markets[0].filled, market.filled) == (1, 0)
    assert_array_equal(aggregate(market.candles, 60), rows[48:154])
    assert_array_equal(to_market_rows(rows[48:154], 60), market.candles)


@pytest.mark.parametrize("seed", range(40))
def test_any_request_gives_ordered_rows_in_its_range_or_a_clear_refusal(store, seed):
    random = np.random.default_rng(seed)
    for symbol in ("A-USD", "B-USD")[: random.integers(1, 3)]:
        base = random.choice([15, 60, 1440])
        times = (
            sessions("2024-01-01", "2024-03-01", base)
            if random.random() < 0.5
            else every(base * MINUTE, "2024-01-01", 86_400 // base)
        )
        lost = random.integers(len(times))
        times = np.delete(times, np.s_[lost : lost + random.integers(len(times) // 3)])
        store.add("X", symbol, str(base), walk(times[random.integers(len(times) // 4) :]))
    for _ in range(12):
        start = ms("2023-12-25") + DAY * int(random.integers(70))
        end, view = start + DAY * int(random.integers(1, 40)), store.view()
        timeframes = list(random.choice(["1h", "4h", "1D", "3D"], random.integers(1, 3)))
        try:
            loaded = load_markets(view, view.series(), timeframes, start, end, int(random.choice([0, 1, 5, 30])))
        except CodedError as refusal:
            assert refusal.code == "candles_missing"
            continue
        assert start <= loaded.start_ms < loaded.end_ms <= end
        for market in loaded.markets:
            assert (np.diff(np.vstack([market.warmup, market.candles])[:, 0]) > 0).all()
            assert loaded.start_ms <= market.candles[0, 0] <= market.candles[-1, 0] < loaded.end_ms
