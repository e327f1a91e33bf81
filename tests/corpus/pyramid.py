"""Adds to a winner up to three times, and resets its stop at each addition."""

import jesse.indicators as ta
from jesse.strategies import Strategy


class Pyramid(Strategy):
    def __init__(self):
        super().__init__()
        self.units = 0
        self.last_fill = None

    def before(self):
        self.vars["unit"] = round(self.balance * 0.15 / self.price, 3)
        self.vars["n"] = ta.atr(self.candles, 20)

    def should_long(self):
        return self.high >= ta.donchian(self.candles, 15)[0]

    def go_long(self):
        self.buy = self.vars["unit"], self.price

    def note_fill(self, order):
        self.units += 1
        self.last_fill = order.price
        self.stop_loss = abs(self.position.qty), self.last_fill - 2 * self.vars["n"]

    def on_open_position(self, order):
        self.note_fill(order)

    def on_increased_position(self, order):
        self.note_fill(order)

    def update_position(self):
        if self.units < 4 and self.price > self.last_fill + self.vars["n"] / 2:
            self.buy = self.vars["unit"], self.price
        elif self.low <= ta.donchian(self.candles, 8).lowerband:
            self.liquidate()

    def on_close_position(self, order, closed_trade):
        self.units, self.last_fill = 0, None
