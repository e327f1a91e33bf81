"""Reads the last closed trade and alternates after a loss."""

from jesse import utils
from jesse.strategies import Strategy


class LastTradeMemory(Strategy):
    def side(self):
        if not self.trades:
            return "long"
        last = self.trades[-1]
        if last.pnl > 0:
            return last.type
        return "short" if last.is_long else "long"

    def should_long(self):
        return self.index % 4 == 0 and self.side() == "long"

    def should_short(self):
        return self.index % 4 == 0 and self.side() == "short"

    def bracket(self, direction):
        qty = utils.size_to_qty(self.balance / (2 + len(self.trades) % 2), self.price)
        self.stop_loss = qty, self.price * (1 - direction * 0.01)
        self.take_profit = qty, self.price * (1 + direction * 0.01)
        return qty, self.price

    def go_long(self):
        self.buy = self.bracket(+1)

    def go_short(self):
        self.sell = self.bracket(-1)
