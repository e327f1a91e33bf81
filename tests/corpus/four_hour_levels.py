"""Breaks of the last closed four-hour bar."""

from jesse import utils
from jesse.enums import timeframes
from jesse.strategies import Strategy

OPEN, CLOSE, HIGH, LOW = 1, 2, 3, 4


class FourHourLevels(Strategy):
    @property
    def reference(self):
        return self.get_candles(self.exchange, self.symbol, timeframes.HOUR_4)[-2]

    def should_long(self):
        return self.close > self.reference[HIGH] and self.reference[CLOSE] > self.reference[OPEN]

    def should_short(self):
        return self.close < self.reference[LOW] and self.reference[CLOSE] < self.reference[OPEN]

    def go_long(self):
        qty = utils.size_to_qty(self.balance * 0.5, self.close)
        self.buy = qty, self.close
        self.stop_loss = qty, self.reference[LOW]
        self.take_profit = qty, self.close * 1.01

    def go_short(self):
        qty = utils.size_to_qty(self.balance * 0.5, self.close)
        self.sell = qty, self.close
        self.stop_loss = qty, self.reference[HIGH]
        self.take_profit = qty, self.close * 0.99
