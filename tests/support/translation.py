"""Python strategies, run on Jesse as they are and on the compiled engine as translated."""

from functools import cache
from pathlib import Path
from textwrap import dedent, indent

from fastcore.engine import Simulator, prepare_market
from fastcore.errors import CodedError
from fastcore.market import Account, Market
from fastcore.synthetic import synthetic_minutes
from fastcore.tree import other_timeframes
from jesse_bridge.compiling import compile_source
from jesse_bridge.execution.backtests import run_backtest
from jesse_bridge.execution.indicator_columns import WorkerColumns
from tests.support.differential import Case
from tests.support.real_data import FOLDER, real_rows

CORPUS = {path.stem: path.read_text() for path in sorted((Path(__file__).parents[1] / "corpus").glob("*.py"))}
_STRATEGY = """
import numpy as np
import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy, cached
{header}

class Sample(Strategy):
    def should_long(self):
        return self.close > self.open

    def go_long(self):
        self.buy = 0.02, self.price
        self.stop_loss = 0.02, self.price * 0.995
        self.take_profit = 0.02, self.price * 1.005

{members}
"""
ACCOUNTS = {
    "rsi_dip_spot": Account(exchange_type="spot"),
    "leveraged_roi": Account(leverage=5, leverage_mode="isolated"),
}


@cache
def _minutes():
    if (FOLDER / "minute").is_dir():
        return real_rows("minute/binance-spot_BTC-USDT")
    return synthetic_minutes("2025-01-01", 60, seed=4, price=95_000.0)


def btc_market(warm_up_days, days):
    """Real minutes, or synthetic ones at about the same price where there are none."""
    return market_of(_minutes(), warm_up_days, days)


def market_of(rows, warm_up_days, days):
    start = warm_up_days * 1440
    return Market("BTC-USDT", rows[start : start + days * 1440], rows[:start])


def translated_case(source, market, timeframe, account=None):
    compilation = compile_source(source, timeframe)
    assert compilation.program, compilation.blockers
    data_timeframes = other_timeframes(compilation.program, timeframe)
    return Case(compilation.program, market, timeframe, account or Account(), data_timeframes, source)


def prepared_with_workers(case, executor):
    return prepare_market(case.market, case.timeframe, case.account, case.data_timeframes, WorkerColumns(executor))


def on_both_engines(case, executor, parameters=None):
    """Return the simulation and Jesse's outcome, or the error in place of either."""

    def attempt(work):
        try:
            return work()
        except CodedError as error:
            return error

    ours = attempt(lambda: Simulator(case.program).run(prepared_with_workers(case, executor), parameters))
    return ours, attempt(lambda: run_backtest(executor, case.job(parameters)))


def strategy_with(members, header=""):
    """A strategy that goes long after a rising bar, with ``members`` added, which may replace its own."""
    return _STRATEGY.format(header=dedent(header), members=indent(dedent(members), "    "))
