"""A trailing exit from a high-water mark that starts as None."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class HighWaterTrail(Strategy):
    def __init__(self) -> None:
        super().__init__()
        self.peak: float | None = None
        self.give_back = 0.007

    def should_long(self) -> bool:
        return ta.roc(self.candles, 6) > 0.4

    def go_long(self) -> None:
        self.buy = utils.size_to_qty(self.balance * 0.7, self.price), self.price

    def update_position(self) -> None:
        if self.peak is None or self.high > self.peak:
            self.peak = self.high
        if self.close < self.peak * (1 - self.give_back):
            self.liquidate()
            self.peak = None
