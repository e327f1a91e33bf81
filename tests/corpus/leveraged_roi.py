"""Isolated leverage, exits by return on margin, and a partial exit set on a later bar."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class LeveragedRoi(Strategy):
    def should_long(self):
        return ta.dema(self.candles, 12) > ta.dema(self.candles[:-3], 12)

    def should_short(self):
        return ta.dema(self.candles, 12) < ta.dema(self.candles[:-3], 12)

    def go_long(self):
        self.buy = utils.size_to_qty(self.leveraged_available_margin * 0.3, self.price), self.price

    def go_short(self):
        self.sell = utils.size_to_qty(self.available_margin * self.leverage * 0.3, self.price), self.price

    def update_position(self):
        roi = self.position.pnl_percentage
        hours = (self.time - self.position.opened_at) / 3_600_000
        if roi < -3 or roi > 6 or hours > 24:
            self.liquidate()
        elif roi > 2 and self.reduced_count == 0:
            self.take_profit = abs(self.position.qty) / 2, self.price
