"""Indicators that have no kernel of their own, chosen by a match statement."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class WorkerIndicators(Strategy):
    def vote(self):
        aroon = ta.aroon(self.candles, 14)
        return int(aroon.up > aroon.down) + int(ta.rsx(self.candles, 9) > 50)

    def stance(self):
        match self.vote():
            case 2:
                return "long"
            case 0:
                return "short"
            case _:
                return None

    def should_long(self):
        return self.stance() == "long"

    def should_short(self):
        return self.stance() == "short"

    def go_long(self):
        self.buy = utils.size_to_qty(self.balance * 0.3, self.price), self.price

    def go_short(self):
        self.sell = utils.size_to_qty(self.balance * 0.3, self.price), self.price

    def update_position(self):
        if self.stance() not in (None, self.position.type):
            self.liquidate()
