"""A state machine whose states are strings."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class StringRegime(Strategy):
    def __init__(self):
        super().__init__()
        self.phase = "idle"

    def regime(self):
        adx = ta.adx(self.candles)
        if adx < 18:
            return "range"
        return "up" if ta.ema(self.candles, 10) > ta.ema(self.candles, 30) else "down"

    def before(self):
        regime = self.regime()
        if regime == "range":
            self.phase = "idle"
        elif self.phase == "idle" and regime in ("up", "down"):
            self.phase = "armed_" + regime
        elif self.phase.startswith("armed") and self.phase != f"armed_{regime}":
            self.phase = "idle"

    def should_long(self):
        return self.phase == "armed_up" and self.close < self.open

    def should_short(self):
        return self.phase == "armed_down" and self.close > self.open

    def go_long(self):
        self.buy = utils.size_to_qty(self.balance * 0.3, self.price), self.price

    def go_short(self):
        self.sell = utils.size_to_qty(self.balance * 0.3, self.price), self.price

    def update_position(self):
        wanted = {"long": "up", "short": "down"}[self.position.type]
        if self.regime() != wanted or abs(self.position.pnl_percentage) > 1:
            self.log(f"leaving a {self.position.type} at {self.price}")
            self.liquidate()
