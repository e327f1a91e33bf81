"""Small Python strategies that several test modules use."""

TWO_EMAS = """\
import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class TwoEmas(Strategy):
    def hyperparameters(self):
        return [
            {"name": "fast", "type": int, "min": 5, "max": 50, "default": 12},
            {"name": "slow", "type": int, "min": 20, "max": 200, "default": 26},
        ]

    @property
    def trend(self):
        return ta.ema(self.candles, self.hp["fast"]) - ta.ema(self.candles, self.hp["slow"])

    def should_long(self):
        return self.trend > 0

    def should_short(self):
        return self.exchange_type == "futures" and self.trend < 0

    def go_long(self):
        self.buy = utils.size_to_qty(self.balance * 0.5, self.price, precision=6), self.price

    def go_short(self):
        self.sell = utils.size_to_qty(self.balance * 0.5, self.price, precision=6), self.price

    def on_open_position(self, order):
        reach = ta.atr(self.candles, 14) * (1 if self.is_long else -1)
        qty, entry = abs(self.position.qty), self.position.entry_price
        self.stop_loss = qty, entry - 2 * reach
        self.take_profit = qty, entry + 3 * reach
"""


def with_hook(body, hook="before", imports=""):
    """Return ``TWO_EMAS`` with one more hook, whose body is one line."""
    return f"{imports}\n{TWO_EMAS}\n    def {hook}(self):\n        {body}\n"


ENDLESS = with_hook("while self.index > 5: pass")
