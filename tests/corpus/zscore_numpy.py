"""Mean reversion on a z-score worked out with NumPy."""

import numpy as np
from jesse.strategies import Strategy


class ZscoreNumpy(Strategy):
    def hyperparameters(self):
        return [
            {"name": "window", "type": int, "min": 10, "max": 80, "default": 30},
            {"name": "entry", "type": float, "min": 1.0, "max": 2.5, "default": 1.6},
        ]

    @property
    def z(self) -> float:
        logs = np.log(self.candles[-self.hp["window"] :, 2])
        spread = np.std(logs)
        if spread == 0 or np.isnan(spread):
            return 0.0
        return float((logs[-1] - logs.mean()) / spread)

    def should_long(self):
        return self.z < -self.hp["entry"]

    def should_short(self):
        return self.z > self.hp["entry"]

    def stake(self):
        return float(np.clip(abs(self.z) / 5, 0.2, 0.6)) * self.balance / self.price

    def go_long(self):
        self.buy = self.stake(), self.price

    def go_short(self):
        self.sell = self.stake(), self.price

    def update_position(self):
        if np.sign(self.z) == np.sign(self.position.qty):
            self.liquidate()
