from dataclasses import dataclass

from jesse import utils
from jesse.strategies import Strategy


@dataclass
class Gap:
    top: float
    bottom: float
    touches: int = 0


class GapZones(Strategy):
    def __init__(self):
        super().__init__()
        self.gaps = []

    def hyperparameters(self):
        return [
            {"name": "kept", "type": int, "min": 3, "max": 20, "default": 8},
            {"name": "reward", "type": float, "min": 0.5, "max": 3, "default": 1.5},
        ]

    def before(self):
        self.gaps = [gap for gap in self.gaps if self.close > gap.bottom][-self.hp["kept"] :]
        for gap in self.gaps:
            if self.low <= gap.top:
                gap.touches += 1
        if self.low > self.candles[-3][3]:
            self.gaps.append(Gap(self.low, self.candles[-3][3]))

    def should_long(self):
        return any(gap.touches == 1 and self.low <= gap.top for gap in self.gaps)

    def go_long(self):
        stop = max(gap.bottom for gap in self.gaps if gap.touches) * 0.998
        qty = utils.size_to_qty(self.balance / 2, self.price)
        self.buy = qty, self.price
        self.stop_loss = qty, stop
        self.take_profit = qty, self.price + self.hp["reward"] * (self.price - stop)
