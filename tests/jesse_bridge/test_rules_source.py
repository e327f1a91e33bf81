"""The Python written from rules that read other symbols and series, run in plain Jesse, against pandas."""

import hashlib

import numpy as np
import pandas as pd
import pytest

from fastcore.candles import aggregate
from fastcore.errors import CodedError
from fastcore.market import Account
from fastcore.rules import parse_rules
from fastcore.synthetic import synthetic_minutes
from jesse_bridge.writers.pine import write_pine
from jesse_bridge.writers.rules_source import write_source
from tests.support.direct_jesse import bare_backtest

SYMBOLS = ("SOL-USDT", "ADA-USDT", "ETH-USDT")  # not in alphabetical order, which Jesse runs sparse routes in
WARM_UP, BARS = 120, 200
HOUR_MS = 3_600_000


def forming_bar(frame, column, join):
    return frame[column].groupby(frame.index // (4 * HOUR_MS)).transform(join)


def ranks(frames, symbol, series):
    return pd.DataFrame({name: series(frames[name]) for name in SYMBOLS}).rank(1, "first", ascending=False)[symbol]


def momentum(frame):
    return frame.close / frame.close.shift(130)


# Each expression, and its value from the frames of all symbols (f) for one of them (s).
EXPECTED = {
    "close(symbol='btcusdt')": lambda f, s: f["BTC-USDT"].close,
    "sma(20, symbol='BTC-USDT')[3]": lambda f, s: f["BTC-USDT"].close.rolling(20).mean().shift(3),
    "donchian(7, symbol='BTC-USDT').lowerband": lambda f, s: f["BTC-USDT"].low.rolling(7).min(),
    "high(timeframe='4h')": lambda f, s: forming_bar(f[s], "high", "cummax"),
    "open(timeframe='4h')[2]": lambda f, s: forming_bar(f[s], "open", "first").shift(2),
    "low(symbol='BTC-USDT', timeframe='4h')[1]": lambda f, s: forming_bar(f["BTC-USDT"], "low", "cummin").shift(1),
    "highest(high - low, 9)": lambda f, s: (f[s].high - f[s].low).rolling(9).max(),
    "lowest(close / close(symbol='BTC-USDT'), n)[1]": lambda f, s: (
        (f[s].close / f["BTC-USDT"].close).rolling(4).min().shift(1)
    ),
    "sma(5, of=close > open)": lambda f, s: (f[s].close > f[s].open).rolling(5).mean(),
    "sma(n, of=close / close[130])": lambda f, s: momentum(f[s]).rolling(4).mean(),
    "sma(3, of=sma(6, of=volume), symbol='BTC-USDT')": lambda f, s: (
        f["BTC-USDT"].volume.rolling(6).mean().rolling(3).mean()
    ),
    "rank(close / close[130])": lambda f, s: ranks(f, s, momentum),
    "rank(close > open)": lambda f, s: ranks(f, s, lambda frame: (frame.close > frame.open) * 1),
    "highest(rank(volume), 3)[1]": lambda f, s: ranks(f, s, lambda frame: frame.volume).rolling(3).max().shift(1),
}


def recorded_values(source, markets):
    """Run in Jesse's process: each route's value of every named expression, on every bar."""
    import jesse

    jesse.recorded = {symbol: [] for symbol in SYMBOLS}
    names = ", ".join(f"self.x{place}_now" for place in range(len(EXPECTED)))
    source += f"\n    def before(self):\n        import jesse\n        jesse.recorded[self.symbol].append([{names}])\n"
    data_routes = [("BTC-USDT", "1h"), *((symbol, "4h") for symbol in markets)]
    start = markets["BTC-USDT"][0, 0] // HOUR_MS * HOUR_MS + WARM_UP * HOUR_MS
    candles = {symbol: rows[rows[:, 0] >= start] for symbol, rows in markets.items()}
    warmup = {symbol: rows[rows[:, 0] < start] for symbol, rows in markets.items()}
    routes = [(source, symbol, "1h") for symbol in SYMBOLS]
    bare_backtest(routes, candles, warmup, data_routes, None, {"warm_up_candles": 30})
    return jesse.recorded


@pytest.mark.parametrize("shape", ["minutes", "hours"])
def test_every_form_has_its_value_in_plain_jesse(direct_jesse, shape):
    minutes = {
        symbol: synthetic_minutes("2024-01-01", 9, seed=seed)[: BARS * 60]
        for seed, symbol in enumerate((*SYMBOLS, "BTC-USDT"))
    }
    hours = {symbol: aggregate(rows, 60) for symbol, rows in minutes.items()}
    frames = {
        symbol: pd.DataFrame(rows[:, 1:], rows[:, 0], ["open", "close", "high", "low", "volume"])
        for symbol, rows in hours.items()
    }
    names = {f"x{place}": text for place, text in enumerate(EXPECTED)}
    rules = {
        "parameters": {"n": {"type": "int", "min": 2, "max": 9, "default": 4}},
        "indicators": names,
        "long": {"entry": f"{' + '.join(names)} < -1"},
    }
    stamped = {symbol: rows + np.array([HOUR_MS - 60_000, 0, 0, 0, 0, 0]) for symbol, rows in hours.items()}
    recorded = direct_jesse.call(
        recorded_values, write_source(rules, "Recorder"), minutes if shape == "minutes" else stamped
    )
    for symbol in SYMBOLS:
        for (text, expected), values in zip(EXPECTED.items(), np.transpose(recorded[symbol]), strict=True):
            np.testing.assert_allclose(values, expected(frames, symbol).to_numpy()[WARM_UP:], 1e-9, err_msg=text)


def test_the_source_of_earlier_rules_keeps_its_text():
    """Trial keys hash it. The digest is that of the release in which these rules were first valid."""
    rules = {
        "parameters": {"n": {"type": "int", "min": 2, "max": 9, "default": 4}},
        "indicators": {"tide": "ema(10, timeframe='4h')", "band": "bollinger_bands(n)"},
        "long": {"entry": "crossed_above(close, tide) and hour < 9", "trailing_stop": "band.lowerband"},
        "short": {"entry": "(-low[n] if weekday > 1 else 1) > 2", "price": "close + 1", "take_profit": "tide"},
    }
    assert hashlib.sha256(write_source(rules, "Old").encode()).hexdigest()[:16] == "9f749a5f6d44855d"


def test_pine_requests_other_symbols_and_says_how_they_differ():
    entry = "close(symbol='BTC-USDT') > sma(9, symbol='BTC-USDT', timeframe='1D')"
    script = write_pine(parse_rules({"long": {"entry": entry}}), "Filtered", Account())
    assert 'btcUsdtInput = input.symbol("BTCUSDT", "BTC-USDT")' in script.code
    assert "request.security(btcUsdtInput, timeframe.period, close)" in script.code
    assert 'request.security(btcUsdtInput, "1D", smaSeries[1], lookahead = barmerge.lookahead_on)' in script.code
    assert any("last closed bar" in difference for difference in script.differences)


def test_what_pine_cannot_say_is_named():
    with pytest.raises(CodedError, match="of="):
        write_pine(parse_rules({"long": {"entry": "atr(3, of=volume) > 1"}}), "Refused", Account())
