"""Stop entries beyond the extremes of a recent slice, cancelled after three bars."""

import numpy as np
from jesse.strategies import Strategy


class RangeStopEntry(Strategy):
    placed_at = 0

    def hyperparameters(self):
        return [{"name": "lookback", "type": int, "min": 6, "max": 40, "default": 12}]

    def extremes(self):
        recent = self.candles[-self.hp["lookback"] :]
        return np.max(recent[:, 3]), recent[:, 4].min()

    def should_long(self):
        return self.close > np.mean(self.candles[:, 2][-30:])

    def should_short(self):
        return self.close < self.candles[-30:, 2].mean()

    def should_cancel_entry(self):
        return self.index - self.placed_at >= 3

    def go_long(self):
        top, bottom = self.extremes()
        qty = round(self.balance * 0.4 / top, 4)
        self.buy = qty, top * 1.001
        self.stop_loss = qty, bottom
        self.take_profit = qty, top + (top - bottom)
        self.placed_at = self.index

    def go_short(self):
        top, bottom = self.extremes()
        qty = round(self.balance * 0.4 / top, 4)
        self.sell = qty, bottom * 0.999
        self.stop_loss = qty, top
        self.take_profit = qty, bottom - (top - bottom)
        self.placed_at = self.index
