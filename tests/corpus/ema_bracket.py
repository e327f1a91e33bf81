"""Two EMAs with an ATR stop and target: the Python twin of the benchmark's rules."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class EmaBracket(Strategy):
    def hyperparameters(self):
        return [
            {"name": "fast", "type": int, "min": 5, "max": 50, "default": 12},
            {"name": "slow", "type": int, "min": 20, "max": 200, "default": 26},
        ]

    @property
    def fast(self):
        return ta.ema(self.candles, self.hp["fast"])

    @property
    def slow(self):
        return ta.ema(self.candles, self.hp["slow"])

    def should_long(self):
        return self.fast > self.slow

    def should_short(self):
        return self.fast < self.slow

    def go_long(self):
        self.buy = utils.size_to_qty(0.5 * self.balance, self.price), self.price

    def go_short(self):
        self.sell = utils.size_to_qty(0.5 * self.balance, self.price), self.price

    def on_open_position(self, order):
        atr = ta.atr(self.candles, 14)
        entry = self.position.entry_price
        if self.is_long:
            self.stop_loss = self.position.qty, entry - 2 * atr
            self.take_profit = self.position.qty, entry + 3 * atr
        else:
            self.stop_loss = self.position.qty, entry + 2 * atr
            self.take_profit = self.position.qty, entry - 3 * atr
