"""Long-only dip buying on spot, with settings kept in self.vars."""

from jesse import utils
from jesse.indicators import rsi, sma
from jesse.strategies import Strategy


class RsiDipSpot(Strategy):
    def __init__(self):
        super().__init__()
        self.vars["trend"] = 100
        self.vars["exit"] = 5
        self.vars["oversold"] = 15

    def should_long(self):
        return self.price > sma(self.candles, self.vars["trend"]) and rsi(self.candles, 2) <= self.vars["oversold"]

    def go_long(self):
        self.buy = utils.size_to_qty(self.balance * 0.9, self.price, precision=5, fee_rate=self.fee_rate), self.price

    def update_position(self):
        if self.price > sma(self.candles, self.vars["exit"]):
            self.liquidate()
