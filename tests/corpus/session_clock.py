"""Trades weekday afternoons, once a day."""

from datetime import UTC, datetime

from jesse import utils
from jesse.strategies import Strategy


class SessionClock(Strategy):
    last_day = None

    @property
    def now(self):
        return datetime.fromtimestamp(self.time / 1000, tz=UTC)

    def may_trade(self):
        return self.now.weekday() < 5 and 13 <= self.now.hour < 17 and self.now.date() != self.last_day

    def should_long(self):
        return self.may_trade() and self.close > self.candles[-5][2]

    def should_short(self):
        return self.may_trade() and self.close < self.candles[-5, 2]

    def go_long(self):
        self.buy = utils.size_to_qty(5000, self.price), self.price

    def go_short(self):
        self.sell = utils.size_to_qty(5000, self.price), self.price

    def on_open_position(self, order):
        self.last_day = self.now.date()

    def update_position(self):
        if self.now.hour >= 21:
            self.liquidate()
