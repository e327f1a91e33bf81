"""A Donchian breakout on the bars before this one, trailing with average_stop_loss."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class ChannelTrail(Strategy):
    def hyperparameters(self):
        return [
            {"name": "length", "type": int, "min": 10, "max": 60, "default": 20},
            {"name": "risk", "type": float, "min": 0.2, "max": 1.0, "step": 0.1, "default": 0.5},
        ]

    @property
    def channel(self):
        return ta.donchian(self.candles[:-1], period=self.hp["length"])

    def should_long(self):
        return self.close > self.channel.upperband

    def should_short(self):
        return self.close < self.channel.lowerband

    def sized(self, stop):
        return utils.risk_to_qty(self.available_margin * 0.9, self.hp["risk"], self.price, stop, fee_rate=self.fee_rate)

    def go_long(self):
        stop = self.channel.middleband
        self.buy = self.sized(stop), self.price
        self.stop_loss = self.sized(stop), stop

    def go_short(self):
        stop = self.channel.middleband
        self.sell = self.sized(stop), self.price
        self.stop_loss = self.sized(stop), stop

    def update_position(self):
        tighter = max if self.is_long else min
        self.stop_loss = self.position.qty, tighter(self.average_stop_loss, self.channel.middleband)
