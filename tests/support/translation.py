"""Python strategies, run on Jesse as they are and on the compiled engine as translated."""

from pathlib import Path

from fastcore.engine import Simulator, prepare_market
from fastcore.errors import CodedError
from fastcore.market import Account, Market
from fastcore.tree import other_timeframes
from jesse_bridge.backtests import run_backtest
from jesse_bridge.compiling import compile_source
from jesse_bridge.indicator_columns import WorkerColumns
from tests.support.differential import Case

CORPUS = {path.stem: path.read_text() for path in sorted((Path(__file__).parents[1] / "corpus").glob("*.py"))}
ACCOUNTS = {
    "rsi_dip_spot": Account(exchange_type="spot"),
    "leveraged_roi": Account(leverage=5, leverage_mode="isolated"),
}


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
