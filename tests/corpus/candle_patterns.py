"""Engulfing bars and pins, found by functions at module level."""

from jesse import utils
from jesse.strategies import Strategy


def body(candle):
    return abs(candle[2] - candle[1])


def is_green(candle):
    return candle[2] > candle[1]


def engulfs(current, previous, *, margin=1.2):
    return is_green(current) != is_green(previous) and body(current) > margin * body(previous)


class CandlePatterns(Strategy):
    def pattern(self):
        if len(self.candles) < 3:
            return None, 0
        previous, current = self.candles[-2], self.current_candle
        _, opened, closed, high, low, _ = current
        if engulfs(current, previous, margin=3):
            return ("bull" if closed > opened else "bear"), 2
        if high > low and (min(opened, closed) - low) / (high - low) > 0.7:
            return "bull", 1
        return None, 0

    def should_long(self):
        return self.pattern()[0] == "bull"

    def should_short(self):
        kind, strength = self.pattern()
        return kind is not None and kind != "bull" and strength > 1

    def go_long(self):
        qty = utils.size_to_qty(self.balance * 0.2 * self.pattern()[1], self.price)
        self.buy = qty, self.price
        self.stop_loss = qty, self.low * 0.997
        self.take_profit = qty, self.price * 1.006

    def go_short(self):
        qty = utils.size_to_qty(self.balance * 0.2, self.price)
        self.sell = qty, self.price
        self.stop_loss = qty, self.high * 1.003
        self.take_profit = qty, self.price * 0.994
