"""Limit entries at the Bollinger bands, with a target that follows the middle band."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class BandFade(Strategy):
    PERIOD = 20
    WIDTH = 1.8

    @property
    def bands(self):
        return ta.bollinger_bands(self.candles, self.PERIOD, devup=self.WIDTH, devdn=BandFade.WIDTH)

    def should_long(self):
        _, middle, lower = self.bands
        return lower < self.close < middle

    def should_short(self):
        return self.bands[1] < self.close < self.bands[0]

    def should_cancel_entry(self):
        return True

    def go_long(self):
        entry = self.bands.lowerband
        qty = utils.size_to_qty(self.available_margin / 2, entry)
        self.buy = qty, entry
        self.stop_loss = qty, entry * 0.98

    def go_short(self):
        entry = self.bands.upperband
        qty = utils.size_to_qty(self.available_margin / 2, entry)
        self.sell = qty, entry
        self.stop_loss = qty, entry * 1.02

    def update_position(self):
        self.take_profit = self.position.qty, self.bands.middleband
