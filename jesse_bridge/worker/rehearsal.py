"""A small backtest in the zygote, so that what Jesse loads lazily is loaded once and not in every child."""

import importlib
import linecache

import numpy as np

from fastcore.market import Account, Market
from fastcore.times import MINUTE_MS, date_ms
from jesse_bridge.execution import wire
from jesse_bridge.execution.backtests import backtest_task
from jesse_bridge.execution.jobs import BacktestJob, Route
from jesse_bridge.worker.simulation import simulate

_SOURCE = """
import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy

class Rehearsal(Strategy):
    def should_long(self):
        return ta.ema(self.candles, 3) > ta.sma(self.candles, 6)

    def go_long(self):
        qty = utils.size_to_qty(self.balance / 2, self.price)
        self.buy = qty, self.price
        self.stop_loss = qty, self.price - ta.atr(self.candles, 5)
        self.take_profit = qty, self.price + 1
"""


def rehearse() -> None:
    minutes = np.arange(5 * 1440)
    prices = 100 + 3 * np.sin(np.arange(len(minutes) + 1) / 150)
    opens, closes = prices[:-1], prices[1:]
    times = date_ms("2024-01-01") + minutes * MINUTE_MS
    rows = np.column_stack([times, opens, closes, np.maximum(opens, closes), np.minimum(opens, closes), opens])
    market = Market("A-USD", rows[1440:], rows[:1440])
    task = backtest_task(BacktestJob("Rehearsal", Account(), (Route(_SOURCE, "A-USD", "1h"),), (market,)))
    wire.encode(*simulate(task.payload, task.arrays))
    linecache.cache.clear()
    for handler in ("backtest", "describe"):
        importlib.import_module(f"jesse_bridge.worker.tasks.{handler}")
