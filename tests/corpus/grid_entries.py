"""Two limit entries below the price, with exits from the average entry."""

import jesse.indicators as ta
from jesse.strategies import Strategy


class GridEntries(Strategy):
    def should_long(self):
        return ta.mfi(self.candles, 14) < 45

    def should_cancel_entry(self):
        return ta.mfi(self.candles, 14) > 55

    def go_long(self):
        orders = []
        for step in (1, 2):
            orders.append((0.02, self.price * (1 - 0.002 * step)))
        self.buy = orders

    def protect(self):
        self.take_profit = self.position.qty, self.position.entry_price * 1.005
        self.stop_loss = self.position.qty, self.average_entry_price * 0.985

    def on_open_position(self, order):
        self.protect()

    def on_increased_position(self, order):
        self.protect()
