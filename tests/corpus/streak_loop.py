"""Counts falling bars in a loop with break, over a range set by a hyperparameter."""

from jesse import utils
from jesse.strategies import Strategy


class StreakLoop(Strategy):
    def hyperparameters(self):
        return [
            {"name": "needed", "type": int, "min": 2, "max": 5, "default": 3},
            {"name": "hold", "type": int, "min": 2, "max": 12, "default": 5},
        ]

    def falling_bars(self):
        count = 0
        for back in range(1, self.hp["needed"] + 2):
            if self.candles[-back][2] >= self.candles[-back - 1][2]:
                break
            count += 1
        return count

    def should_long(self):
        return self.falling_bars() >= self.hp["needed"]

    def go_long(self):
        self.buy = utils.size_to_qty(self.balance * 0.1 * self.falling_bars(), self.price), self.price
        self.entered = self.index

    def update_position(self):
        if self.index - self.entered >= self.hp["hold"]:
            self.liquidate()
