"""A plan made as a dict while deciding, and used when the position opens."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class PlanDict(Strategy):
    def make_plan(self):
        upper, _, lower = ta.keltner(self.candles, period=20, multiplier=1.5)
        if lower <= self.close <= upper:
            return None
        side = 1 if self.close > upper else -1
        return {"side": side, "risk": (upper - lower) / 3}

    def before(self):
        if self.is_close:
            self.vars["plan"] = self.make_plan()

    def should_long(self):
        plan = self.vars.get("plan")
        return bool(plan) and plan["side"] == 1

    def should_short(self):
        return (plan := self.vars.get("plan")) is not None and plan["side"] == -1

    def go_long(self):
        self.buy = utils.size_to_qty(self.balance * 0.5, self.price), self.price

    def go_short(self):
        self.sell = utils.size_to_qty(self.balance * 0.5, self.price), self.price

    def on_open_position(self, order):
        plan = self.vars["plan"]
        self.stop_loss = self.position.qty, self.position.entry_price - plan["side"] * plan["risk"]
        self.take_profit = self.position.qty, self.position.entry_price + 2 * plan["side"] * plan["risk"]
