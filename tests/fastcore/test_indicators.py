import inspect

import jesse.indicators
import numpy as np
import polars as pl
import pytest

from fastcore.errors import InvalidInput
from fastcore.indicators import SIGNATURES, FormingBars, bind_arguments, has_kernel, indicator_columns
from fastcore.indicators._columns import _FACTORS, KERNEL_NAMES
from tests.support.indicators import assert_close, growing, growing_higher, jesse_columns, ticked_bars

NAMES = sorted(KERNEL_NAMES)
BARS = ticked_bars(300)
SOURCES = ["open", "close", "high", "low", "volume", "hl2", "hlc3", "ohlc4"]
MATYPES = [0, 1, 2, 3, 4, 5, 6, 10, 12, 13, 23, 24, 26]
ON_A_SERIES = "sma ema wma dema tema hma kama rsi macd roc stddev bollinger_bands wilders"
BIT_EXACT = (
    "adx aroon aroonosc bollinger_bands bollinger_bands_width cci donchian hma ichimoku_cloud kama "
    "mean_ad median_ad mom obv roc sar sinwma sma stddev stoch stochf supertrend swma trange trima var vwap vwma "
    "willr wma zscore"
)


def ours(*args, **kwargs):
    return np.array(list(indicator_columns(*args, **kwargs).values()))


def random_arguments(name, random):
    def draw(key, default):
        if key == "source_type":
            return str(random.choice(SOURCES))
        if key == "anchor":
            return str(random.choice(["D", "W", "4h", "H"]))
        if key in ("direction", "method", "drift"):
            return str(random.choice(["long", "short"])) if key == "direction" else 1
        if key.endswith("type"):
            return int(random.choice(MATYPES if key.endswith("matype") else 3))
        if type(default) is int and not {key, f"{name}.{key}"} & _FACTORS:
            return int(random.integers(2, min(2 * default, 60) + 1))
        return round(default * random.uniform(0.5, 2), 3)

    while True:
        arguments = {key: draw(key, default) for key, default in SIGNATURES[name].parameters.items()}
        # Jesse's z-score divides one rounding error by another on a flat run unless both are the exact kind.
        if has_kernel(name, arguments) and (name != "zscore" or arguments["matype"] != 23):
            return arguments


def test_the_signatures_are_those_of_the_installed_jesse():
    functions = {name: value for name, value in vars(jesse.indicators).items() if inspect.isfunction(value)}
    assert functions.keys() == SIGNATURES.keys()
    bars = ticked_bars(1000)[:390] + np.random.default_rng(0).uniform(0, 0.01, (390, 1))  # no ties, so pivots exist
    for name, function in functions.items():
        signature, declared = SIGNATURES[name], list(inspect.signature(function).parameters.values())
        last = [] if signature.sequential is None else [("sequential", signature.sequential)]
        assert [(p.name, p.default) for p in declared[signature.series :]] == [*signature.parameters.items(), *last]
        assert getattr(function(*[bars] * signature.series), "_fields", ("value",)) == signature.outputs


@pytest.mark.parametrize("name", NAMES)
def test_windowed_values_equal_jesses_on_real_minutes(name, real_data):
    frame = pl.read_parquet(real_data / "minute" / "binance-perp_XRP-USDT.parquet", n_rows=420)
    bars = frame.select("timestamp", "open", "close", "high", "low", "volume").to_numpy().astype(float)
    assert_close(ours(name, {}, bars, 240), jesse_columns(name, {}, growing(bars), 240))


@pytest.mark.parametrize("name", NAMES)
def test_random_arguments_and_windows_equal_jesses(name):
    random = np.random.default_rng(list(name.encode()))
    for window in (0, 12, int(random.integers(20, 50)), 70):
        arguments = random_arguments(name, random)
        expected = jesse_columns(name, arguments, growing(BARS), window)
        assert_close(ours(name, arguments, BARS, window), expected, (arguments, window))


@pytest.mark.parametrize("name", BIT_EXACT.split())
def test_these_kernels_equal_jesse_to_the_last_bit(name):
    np.testing.assert_array_equal(ours(name, {}, BARS, 70), jesse_columns(name, {}, growing(BARS), 70))


@pytest.mark.parametrize("period", [1, 2, 59, 60, 61, 150])
@pytest.mark.parametrize("name", ["sma", "ema", "wma", "rsi", "atr", "di", "stddev", "hma", "mfi", "donchian", "kama"])
def test_periods_at_the_edges_of_the_window(name, period):
    arguments = {"period": period}
    assert_close(ours(name, arguments, BARS, 60), jesse_columns(name, arguments, growing(BARS), 60))


@pytest.mark.parametrize("name", ["ema", "sma", "dema", "tema", "wma", "kama", "wilders", "zlema", "hma"])
def test_averages_compare_as_jesses_do_through_a_flat_run(name):
    bars = ticked_bars(900, seed=3)
    fast, slow = (ours(name, {"period": period}, bars, 150)[0] for period in (3, 8))
    jesse_fast, jesse_slow = (jesse_columns(name, {"period": period}, growing(bars), 150)[0] for period in (3, 8))
    assert np.sum(np.abs(jesse_fast - jesse_slow) < 1e-12) > 20
    np.testing.assert_array_equal(np.sign(fast - slow), np.sign(jesse_fast - jesse_slow))
    np.testing.assert_array_equal(np.sign(fast - bars[:, 2]), np.sign(jesse_fast - bars[:, 2]))


@pytest.mark.parametrize(
    ("name", "arguments"), [("rsi", {"period": 2}), ("macd", {"fast_period": 3, "slow_period": 6})]
)
def test_oscillators_rise_and_fall_as_jesses_do_through_a_flat_run(name, arguments):
    bars = ticked_bars(900, seed=3)
    actual, expected = ours(name, arguments, bars, 150), jesse_columns(name, arguments, growing(bars), 150)
    np.testing.assert_array_equal(np.sign(np.diff(actual[0])), np.sign(np.diff(expected[0])))


@pytest.mark.parametrize("name", [name for name in NAMES if SIGNATURES[name].sequential is not None])
def test_sequential_elements_are_those_a_strategy_reads(name):
    bars = BARS[:130]
    for back in (0, 1, 3) if has_kernel(name, {}, sequential=True) else (0,):
        expected = jesse_columns(name, {}, growing(bars), 40, back)
        # Jesse's very first SAR depends on the second bar, and its MFI pads an array beyond the first.
        first = {"sar": back + 1, "mfi": back}.get(name, 0)
        assert_close(ours(name, {}, bars, 40, sequential=True, back=back)[:, first:], expected[:, first:], back)


@pytest.mark.parametrize("name", ON_A_SERIES.split())
def test_another_indicator_as_the_source_with_its_leading_nan(name):
    series = jesse.indicators.rsi(BARS[:100], sequential=True)
    bars = BARS[:100].copy()
    bars[:, 2] = series
    assert_close(ours(name, {}, bars, 0), jesse_columns(name, {}, growing(series), 0))


def test_smma_overflows_on_long_histories_as_jesses_does():
    bars = ticked_bars(1200)
    expected = jesse_columns("smma", {"period": 2}, growing(bars), 0)
    assert np.isinf(expected).any() and np.isnan(expected).any()
    assert_close(ours("smma", {"period": 2}, bars, 0), expected)


@pytest.mark.parametrize("name", ["ema", "rsi", "ichimoku_cloud", "supertrend"])
def test_dropping_the_newest_candles(name):
    assert_close(ours(name, {}, BARS, 50, drop=2), jesse_columns(name, {}, growing(BARS, drop=2), 50))


@pytest.mark.parametrize("name", NAMES)
def test_a_forming_higher_timeframe(name):
    bars = ticked_bars(331, seed=1)
    forming, histories = FormingBars.from_bars(bars, np.arange(len(bars)) // 3), growing_higher(bars, 3)
    for window in (0, 45):
        assert_close(ours(name, {}, forming, window), jesse_columns(name, {}, histories, window), window)


def test_earlier_values_of_a_higher_timeframe_are_closed_bars():
    forming = FormingBars.from_bars(BARS, np.arange(len(BARS)) // 4)
    assert_close(ours("ema", {}, forming, 20, drop=1), jesse_columns("ema", {}, growing_higher(BARS, 4, drop=1), 20))
    expected = jesse_columns("ema", {}, growing_higher(BARS, 4), 20, back=2)
    assert_close(ours("ema", {}, forming, 20, sequential=True, back=2), expected)


@pytest.mark.parametrize("name", NAMES)
def test_no_bars_give_empty_columns(name):
    assert ours(name, {}, np.empty((0, 6)), 240).shape == (len(SIGNATURES[name].outputs), 0)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("emma", {}, "Did you mean"),
        ("ema", {"length": 3}, "no parameter 'length'"),
        ("ema", {"period": 0}, "whole number from 1"),
        ("ema", {"period": 2.5}, "whole number from 1"),
        ("ema", {"period": 10**400}, "finite number"),
        ("ema", {"period": float("nan")}, "finite number"),
        ("ema", {"period": "9"}, "finite number"),
        ("ema", {"source_type": "time"}, "must be one of open"),
        ("t3", {}, "no kernel"),
        ("vwma", {"source_type": "hl2"}, "no kernel"),
    ],
)
def test_bad_calls_are_refused_by_name(name, arguments, message):
    with pytest.raises(InvalidInput, match=message):
        indicator_columns(name, arguments, BARS, 240)


def test_arguments_are_bound_in_jesses_order():
    assert bind_arguments("keltner", (10, 1.5), {"matype": 0}) == {"period": 10, "multiplier": 1.5, "matype": 0}
    with pytest.raises(InvalidInput, match="twice"):
        bind_arguments("ema", (5,), {"period": 6})
    with pytest.raises(InvalidInput, match="at most 1"):
        bind_arguments("atr", (5, 6), {})
