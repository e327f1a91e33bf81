"""A ribbon of averages judged with all, any, sum and zip."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class RibbonVotes(Strategy):
    periods = (5, 8, 13, 21, 34)

    @property
    def ribbon(self):
        return [ta.ema(self.candles, period) for period in self.periods]

    def should_long(self):
        lines = self.ribbon
        return all(upper > lower for upper, lower in zip(lines[:-1], lines[1:], strict=True))  # noqa: RUF007

    def should_short(self):
        below = sum(1 for line in self.ribbon if self.close < line)
        return below == len(self.periods) and not any(self.ribbon[i] > self.ribbon[i + 1] for i in range(4))

    def go_long(self):
        self.buy = utils.size_to_qty(self.balance * 0.5, self.price), self.price

    def go_short(self):
        self.sell = utils.size_to_qty(self.balance * 0.5, self.price), self.price

    def update_position(self):
        votes = 0
        for rank, line in enumerate(self.ribbon, start=1):
            votes += rank if self.close > line else -rank
        if (self.is_long and votes < 0) or (self.is_short and votes > 0):
            self.liquidate()
