"""Backtests in Jesse."""

from mcp_app.research.backtests.models import BacktestArguments, BacktestResult, BatchArguments, BatchResult
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool


@tool("backtests", read_only=False)
def backtest(call: Call, args: BacktestArguments) -> BacktestResult:
    """Backtest a strategy in Jesse, on spot or futures, with one route or several.

    Needs cached candles (candles_available, candles_import). Answers Jesse's metrics for the whole run, the same run
    cut into in_sample and out_of_sample, buy_and_hold, the assumptions and warnings. Every distinct run is counted as a
    trial of the strategy's family; an exact repeat is free and answers cached=true. Next, pass result_id to
    monte_carlo_trades, analyze_results, verdict or report. To try many parameter values, optimize is far faster.
    """
    from mcp_app.research.backtests import running

    return running.backtest(args, call.app.planner, call.backtester)


@tool("backtests", read_only=False)
def backtest_batch(call: Call, args: BatchArguments) -> BatchResult:
    """Run up to 64 Jesse backtests in parallel, and name the best by Sharpe, return, drawdown and trade count.

    Put shared settings at the top level and what differs in `runs`, for example
    [{"name": "eth", "symbol": "ETH-USDT"}, {"name": "slow", "hyperparameters": {"slow": 100}}]. One failure spoils no
    other run. Each run is saved and counted as a trial. The best of many is often the luckiest: follow with
    compare_runs or verdict.
    """
    from mcp_app.research.backtests import batches

    return batches.backtest_batch(args, call.app.planner, call.backtester)
