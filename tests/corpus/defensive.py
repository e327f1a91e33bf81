"""The guarded style that language models write: length checks, NaN checks, try and hp.get."""

from typing import Optional

import jesse.indicators as ta
import numpy as np
from jesse import utils
from jesse.strategies import Strategy


class Defensive(Strategy):
    def hyperparameters(self):
        return [{"name": "period", "type": int, "min": 7, "max": 28, "default": 10}]

    def _rsi(self, back: int = 0) -> Optional[float]:  # noqa: UP045
        period = int(self.hp.get("period", 14))
        if self.candles is None or len(self.candles) < period + 5:
            return None
        try:
            series = ta.rsi(self.candles, period=period, sequential=True)
            value = series[-1 - back]
        except Exception as error:
            self.log(f"no RSI: {error}")
            return None
        return float(value) if np.isfinite(value) else None

    def should_long(self) -> bool:
        now, before = self._rsi(), self._rsi(back=1)
        if now is None or before is None:
            return False
        return before < self.hp.get("floor", 35) <= now

    def go_long(self) -> None:
        qty = max(utils.size_to_qty(self.balance * 0.5, self.price, fee_rate=self.fee_rate), 0.001)
        assert qty > 0, "nothing to buy"
        self.buy = qty, self.price
        self.stop_loss = qty, round(self.price * 0.98, 2)

    def update_position(self) -> None:
        rsi = self._rsi()
        if rsi and rsi > 60:
            self.liquidate()
