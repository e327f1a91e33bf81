"""A pullback in the trend of the anchor timeframe."""

import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class AnchorTrend(Strategy):
    @property
    def big_candles(self):
        return self.get_candles(self.exchange, self.symbol, utils.anchor_timeframe(self.timeframe))

    @property
    def tide(self):
        if self.price > ta.ema(self.big_candles, 21):
            return 1
        return -1

    def should_long(self):
        return self.tide == 1 and ta.rsi(self.candles, 5) < 40

    def should_short(self):
        return self.tide == -1 and ta.rsi(self.candles, 5) > 60

    def go_long(self):
        self.buy = utils.size_to_qty(self.balance * 0.5, self.price), self.price

    def go_short(self):
        self.sell = utils.size_to_qty(self.balance * 0.5, self.price), self.price

    def on_open_position(self, order):
        reach = self.tide * ta.atr(self.candles) * 2
        self.stop_loss = self.position.qty, self.price - reach
        self.take_profit = self.position.qty, self.price + reach

    def watch_list(self):
        return [("tide", self.tide), ("note", f"{self.symbol} at {self.price:.2f}")]
