import numpy as np
import pandas as pd
from jesse import utils
from jesse.strategies import Strategy


def smoothed(values, period):
    line = np.empty_like(values)
    line[0] = values[0]
    for i in range(1, len(values)):
        line[i] = line[i - 1] + (values[i] - line[i - 1]) / period
    return line


class HandSmoothed(Strategy):
    def hyperparameters(self):
        return [
            {"name": "fast", "type": int, "min": 2, "max": 12, "default": 4},
            {"name": "slow", "type": int, "min": 15, "max": 60, "default": 20},
        ]

    @property
    def is_rising(self):
        closes = self.candles[:, 2]
        return smoothed(closes, self.hp["fast"])[-1] > pd.Series(closes).rolling(self.hp["slow"]).mean().iloc[-1]

    def should_long(self):
        return self.is_rising

    def go_long(self):
        self.buy = utils.size_to_qty(self.balance / 2, self.price), self.price

    def update_position(self):
        if not self.is_rising:
            self.liquidate()
