"""A limit entry whose exits are set from the bar that is still forming when it fills."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class LimitThenAtr(Strategy):
    @property
    def atr(self):
        return ta.atr(self.candles)

    def should_long(self):
        return ta.tema(self.candles, 10) > ta.tema(self.candles, 40)

    def should_short(self):
        return ta.tema(self.candles, 10) < ta.tema(self.candles, 40)

    def go_long(self):
        entry = self.price - self.atr / 2
        self.buy = utils.size_to_qty(self.available_margin * 0.5, entry), entry

    def go_short(self):
        entry = self.price + self.atr / 2
        self.sell = utils.size_to_qty(self.available_margin * 0.5, entry), entry

    def on_open_position(self, order):
        side = 1 if self.is_long else -1
        self.stop_loss = self.position.qty, self.price - side * self.atr * 2
        self.take_profit = self.position.qty, self.price + side * self.atr * 2
