"""Ichimoku, with settings in a dataclass and sides in an enum."""

from dataclasses import dataclass
from enum import Enum

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class Bias(Enum):
    BULL = 1
    BEAR = -1
    NONE = 0


@dataclass(frozen=True)
class Settings:
    conversion: int = 9
    base: int = 26
    stake: float = 0.3


SETTINGS = Settings(conversion=7, stake=0.45)


class CloudConfig(Strategy):
    @property
    def bias(self):
        cloud = ta.ichimoku_cloud(self.candles, SETTINGS.conversion, SETTINGS.base)
        if self.close > max(cloud.span_a, cloud.span_b) and cloud.conversion_line > cloud.base_line:
            return Bias.BULL
        if self.close < min([cloud.span_a, cloud.span_b]) and cloud.conversion_line < cloud.base_line:
            return Bias.BEAR
        return Bias.NONE

    def should_long(self):
        return self.bias is Bias.BULL

    def should_short(self):
        return self.bias == Bias.BEAR

    def go_long(self):
        self.buy = utils.size_to_qty(self.balance * SETTINGS.stake, self.price), self.price

    def go_short(self):
        self.sell = utils.size_to_qty(self.balance * SETTINGS.stake, self.price), self.price

    def update_position(self):
        if self.bias.value * self.position.qty <= 0:
            self.liquidate()
