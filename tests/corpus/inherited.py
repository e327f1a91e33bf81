"""A base class and a mixin in the same file, with super() and a static method."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class Sizing:
    fraction = 0.25

    @staticmethod
    def to_qty(cash, price):
        return utils.size_to_qty(cash, price, precision=4)

    def qty(self):
        return self.to_qty(self.balance * self.fraction, self.price)


class Bracketed(Strategy):
    reward = 1.0

    def signal(self):
        raise NotImplementedError

    def should_long(self):
        return self.signal() > 0

    def should_short(self):
        return self.signal() < 0

    def go_long(self):
        self.enter("buy", 1)

    def go_short(self):
        self.enter("sell", -1)

    def enter(self, side, direction):
        risk = direction * ta.atr(self.candles) * 1.5
        setattr(self, side, (self.qty(), self.price))
        self.stop_loss = self.qty(), self.price - risk
        self.take_profit = self.qty(), self.price + risk * self.reward


class Inherited(Sizing, Bracketed):
    fraction = 0.5
    reward = 1.5

    def signal(self):
        k, d = ta.stoch(self.candles)
        return int(d < k < 30) - int(d > k > 70)

    def should_short(self):
        return super().should_short() and ta.willr(self.candles) > -50
