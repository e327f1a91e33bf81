"""Strategies of different kinds, so that the benchmarks tell the typical case and the worst, not only the best."""

import numpy as np

from fastcore.market import Account
from mcp_app.research.demo_market import RULES
from tests.support.translation import CORPUS

# Jesse never releases the margin of an entry that filled across a gap, and a year of those needs room.
ROOMY = Account(leverage=50)
_PERIOD = {"type": "int", "min": 5, "max": 200, "default": 20}
_MULTIPLE = {"type": "float", "min": 1, "max": 3, "default": 2}
_BRACKET = {"stop_loss": "entry_price - 2 * atr(14)", "take_profit": "entry_price + 3 * atr(14)"}


def _long(parameters=None, **side):
    return {"parameters": parameters or {"n": _PERIOD, "k": _MULTIPLE}, "long": side, "qty": "0.5 * balance / close"}


CROSS = _long(
    RULES["parameters"],
    entry="crossed_above(ema(fast), ema(slow))",
    exit="crossed_below(ema(fast), ema(slow))",
    **_BRACKET,
)
BANDS = _long(entry="close < bollinger_bands(n, k, k).lowerband", exit="close > bollinger_bands(n, k, k).upperband")
STOP_ENTRY = """
import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy

class Breakout(Strategy):
    def hyperparameters(self):
        return [
            {"name": "period", "type": int, "min": 5, "max": 200, "default": 20},
            {"name": "stop", "type": float, "min": 1, "max": 4, "default": 2},
        ]

    def should_long(self):
        return True

    def should_cancel_entry(self):
        return True

    def go_long(self):
        entry = ta.donchian(self.candles, self.hp["period"]).upperband * 1.001
        move = self.hp["stop"] * ta.atr(self.candles)
        qty = utils.size_to_qty(0.5 * self.balance, entry)
        self.buy = qty, entry
        self.stop_loss = qty, entry - move
        self.take_profit = qty, entry + 2 * move
"""
VARIED = {
    "Two EMAs, always in the market": RULES,
    "An EMA cross": CROSS,
    "Bollinger bands": BANDS,
    "RSI dips": _long(entry="rsi(n) < 55 - 5 * k", exit="bars_held >= 12"),
    "A breakout with a trailing stop": _long(entry="close > highest(high, n)[1]", trailing_stop="close - k * atr(14)"),
    "Supertrend with a searched factor": _long(
        entry="close > supertrend(n, k).trend", exit="close < supertrend(n, k).trend"
    ),
    "Limit entries whose exits read the forming candle": _long(
        entry="close > ema(n)", price="close - k * atr(14)", **_BRACKET
    ),
    "A stop entry re-placed on each bar": STOP_ENTRY,
    **{f"{name}.py": CORPUS[name] for name in ("range_stop_entry", "channel_trail", "band_fade")},
}


def random_trials(program, count):
    generator = np.random.default_rng(0)

    def draw(parameter):
        if parameter.options:
            return parameter.options[generator.integers(len(parameter.options))]
        if parameter.type == "int":
            return int(generator.integers(parameter.min, parameter.max + 1))
        return generator.uniform(parameter.min, parameter.max)

    return [{parameter.name: draw(parameter) for parameter in program.parameters} for _ in range(count)]
