"""Whole-array arithmetic on sequential indicators, then the last elements."""

import jesse.indicators as ta
import numpy as np
from jesse import utils
from jesse.strategies import Strategy


class SqueezeArrays(Strategy):
    @property
    def width(self):
        bands = ta.bollinger_bands(self.candles, 20, sequential=True)
        return (bands.upperband - bands.lowerband) / bands.middleband

    @property
    def waking(self):
        width = self.width
        return width[-1] > width[-2] and width[-2] < np.mean(width[-40:-1])

    @property
    def push(self):
        return np.where(self.candles[:, 2] > self.candles[:, 1], 1, -1)[-5:].sum()

    def should_long(self):
        return self.waking and self.push >= 3

    def should_short(self):
        return self.waking and self.push <= -3

    def go_long(self):
        self.buy = utils.size_to_qty(self.balance * 0.5, self.price), self.price

    def go_short(self):
        self.sell = utils.size_to_qty(self.balance * 0.5, self.price), self.price

    def update_position(self):
        if utils.strictly_decreasing(self.width, 3):
            self.liquidate()
