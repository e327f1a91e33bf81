"""Searches back for the last swing low, returning from inside the loop."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class SwingSearch(Strategy):
    def last_swing_low(self):
        lows = self.candles[:, 4]
        for i in range(-3, -15, -1):
            if lows[i] < lows[i - 1] and lows[i] < lows[i + 1]:
                return lows[i]
        return None

    def should_long(self):
        swing = self.last_swing_low()
        if not swing:
            return False
        return swing < self.low and self.close > ta.kama(self.candles, 14)

    def go_long(self):
        stop = self.last_swing_low() * 0.999
        size = utils.risk_to_size(self.balance * 0.9, 0.5, self.price - stop, self.price)
        qty = utils.size_to_qty(size, self.price)
        self.buy = qty, self.price
        self.stop_loss = qty, stop
        self.take_profit = qty, self.price + 1.5 * (self.price - stop)
