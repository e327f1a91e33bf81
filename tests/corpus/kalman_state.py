"""A filter carried from bar to bar in attributes that are created on first use."""

import math

from jesse.strategies import Strategy


class KalmanState(Strategy):
    def before(self):
        if not hasattr(self, "level"):
            self.level, self.doubt = self.close, 1.0
        self.doubt += 0.01
        gain = self.doubt / (self.doubt + 1.0)
        self.level += gain * (self.close - self.level)
        self.doubt *= 1 - gain

    @property
    def gap(self):
        return math.log(self.close / self.level)

    def should_long(self):
        return self.gap > 0.004 and getattr(self, "previous_gap", 0) <= 0.004

    def should_short(self):
        return self.gap < -0.004 <= getattr(self, "previous_gap", 0)

    def go_long(self):
        self.buy = math.floor(self.balance * 500 / self.price) / 1000, self.price

    def go_short(self):
        self.sell = math.floor(self.balance * 500 / self.price) / 1000, self.price

    def update_position(self):
        if math.copysign(1, self.position.qty) * self.gap < 0:
            self.liquidate()

    def after(self):
        self.previous_gap = self.gap
