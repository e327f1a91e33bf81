"""Sequential averages behind @cached, with utils.crossed."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy, cached


class CachedCrossover(Strategy):
    def hyperparameters(self) -> list:
        return [
            {"name": name, "type": int, "min": low, "max": 4 * low, "default": 2 * low}
            for name, low in (("quick", 4), ("lazy", 14))
        ]

    @property
    @cached
    def quick(self):
        return ta.sma(self.candles, period=self.hp["quick"], sequential=True)

    @property
    @cached
    def lazy(self):
        return ta.ema(self.candles, period=self.hp["lazy"], source_type="hl2", sequential=True)

    def should_long(self) -> bool:
        return utils.crossed(self.quick, self.lazy, "above")

    def should_short(self) -> bool:
        return utils.crossed(self.quick, self.lazy, direction="below")

    def go_long(self):
        self.buy = utils.size_to_qty(self.available_margin * 0.6, self.price, fee_rate=self.fee_rate), self.price

    def go_short(self):
        self.sell = utils.size_to_qty(self.available_margin * 0.6, self.price, fee_rate=self.fee_rate), self.price

    def update_position(self):
        if utils.crossed(self.quick, self.lazy):
            self.liquidate()
