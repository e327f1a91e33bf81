"""Categorical hyperparameters that choose the average, its source and whether to go short."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class CategoricalChoice(Strategy):
    def hyperparameters(self):
        return [
            {"name": "kind", "type": "categorical", "options": ["sma", "ema", "wma"], "default": "wma"},
            {"name": "source", "type": "categorical", "options": ["close", "hlc3"], "default": "hlc3"},
            {"name": "shorts", "type": "categorical", "options": [True, False], "default": True},
            {"name": "length", "type": "categorical", "options": [15, 25, 40], "default": 25},
        ]

    @property
    def average(self):
        function = {"sma": ta.sma, "ema": ta.ema, "wma": ta.wma}[self.hp["kind"]]
        return function(self.candles, self.hp["length"], source_type=self.hp["source"])

    def should_long(self):
        return self.close > self.average * 1.002

    def should_short(self):
        return self.hp["shorts"] and self.close < self.average * 0.998

    def go_long(self):
        self.buy = utils.size_to_qty(self.balance * 0.5, self.price), self.price

    def go_short(self):
        self.sell = utils.size_to_qty(self.balance * 0.5, self.price), self.price

    def update_position(self):
        if self.close < self.average if self.is_long else self.close > self.average:
            self.liquidate()
