"""Indicators of other series: an average of volume and an average of RSI."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class VolumeSurge(Strategy):
    @property
    def surge(self):
        return self.volume > 1.2 * ta.sma(self.candles[:, 5], 20)

    @property
    def lean(self):
        rsi = ta.rsi(self.candles, 14, sequential=True)
        return rsi[-1] - ta.sma(rsi[-50:], 9)

    def should_long(self):
        return self.surge and self.lean > 0

    def should_short(self):
        return self.surge and self.lean < 0

    def go_long(self):
        self.buy = utils.size_to_qty(self.balance * 0.4, self.price), self.price

    def go_short(self):
        self.sell = utils.size_to_qty(self.balance * 0.4, self.price), self.price

    def update_position(self):
        if self.lean * self.position.qty < 0:
            self.liquidate()
