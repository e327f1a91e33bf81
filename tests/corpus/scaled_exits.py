"""Three targets from a comprehension, and a stop moved to break-even after the first."""

import jesse.indicators as ta
from jesse.strategies import Strategy

LADDER = [(0.5, 1.0), (0.25, 2.0), (0.25, 3.0)]


class ScaledExits(Strategy):
    def should_long(self):
        macd = ta.macd(self.candles)
        return macd.hist > 0 and macd.macd < 0

    def go_long(self):
        self.buy = 0.0625, self.price

    def on_open_position(self, order):
        unit = ta.atr(self.candles)
        self.stop_loss = self.position.qty, order.price - 2 * unit
        self.take_profit = [(self.position.qty * share, order.price + unit * steps) for share, steps in LADDER]

    def on_reduced_position(self, order):
        if self.reduced_count == 1:
            self.stop_loss = self.position.qty, self.position.entry_price
