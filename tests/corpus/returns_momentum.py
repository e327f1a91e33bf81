"""Momentum over volatility from np.diff, and the age of the highest high from argmax."""

import numpy as np
from jesse.strategies import Strategy


class ReturnsMomentum(Strategy):
    def score(self):
        closes = self.candles[-25:, 2]
        returns = np.diff(closes) / closes[:-1]
        return returns.sum() / (np.std(returns, ddof=1) * np.sqrt(len(returns)))

    def bars_since_high(self):
        highs = self.candles[-20:, 3]
        return len(highs) - 1 - np.argmax(highs)

    def should_long(self):
        greens = np.sum(self.candles[-6:, 2] > self.candles[-6:, 1])
        return self.score() > 0.5 and self.bars_since_high() < 3 and greens >= 3

    def go_long(self):
        self.buy = self.balance / 2 / self.price, self.price

    def update_position(self):
        if self.bars_since_high() > 5 or self.close < min(c[4] for c in self.candles[-6:-1]):
            self.liquidate()
