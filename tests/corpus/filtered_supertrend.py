"""SuperTrend behind filters, with a DNA string and chart calls."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class FilteredSupertrend(Strategy):
    def hyperparameters(self):
        return [
            {"name": "period", "type": int, "min": 5, "max": 30, "default": 20},
            {"name": "factor", "type": float, "min": 1.0, "max": 4.0, "default": 3.0},
        ]

    def dna(self):
        return "eyJmYWN0b3IiOiAxLjUsICJwZXJpb2QiOiA3fQ=="

    @property
    def line(self):
        return ta.supertrend(self.candles, period=self.hp["period"], factor=self.hp["factor"]).trend

    def filters(self):
        return [self.moving_enough, lambda: self.volume > 0]

    def moving_enough(self):
        return ta.atr(self.candles) / self.price > 0.002

    def should_long(self):
        return self.close > self.line

    def should_short(self):
        return self.close < self.line

    def go_long(self):
        self.buy = utils.size_to_qty(self.balance * 0.5, self.price), self.price

    def go_short(self):
        self.sell = utils.size_to_qty(self.balance * 0.5, self.price), self.price

    def update_position(self):
        if self.is_long != (self.close > self.line):
            self.liquidate()

    def after(self):
        self.add_line_to_candle_chart("line", self.line)
        try:
            self.log("bar %d" % self.index)  # noqa: UP031
        except Exception as error:
            print(error)
