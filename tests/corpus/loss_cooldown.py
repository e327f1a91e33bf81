"""Waits longer, and trades smaller, after each loss in a row."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class LossCooldown(Strategy):
    def before(self):
        if self.index == 0:
            self.vars["losses"] = 0

    def should_long(self):
        waited = self.index - self.last_trade_index > 2 * self.vars["losses"]
        return waited and ta.cci(self.candles, 14) < -80

    def go_long(self):
        qty = utils.size_to_qty(self.balance * 0.8 ** (self.vars["losses"] + 1), self.price, precision=4)
        self.buy = qty, self.price
        self.stop_loss = qty, self.price * 0.992
        self.take_profit = qty, self.price * 1.008

    def on_close_position(self, order, closed_trade):
        self.vars["losses"] = min(self.vars["losses"] + 1, 5) if closed_trade.pnl < 0 else 0
