"""Monte Carlo on a backtest's trades and on its candles."""

from mcp_app.research.montecarlo.models import CandleArguments, CandleScenarios, TradeArguments, TradeScenarios
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool


@tool("search", read_only=False)
def monte_carlo_trades(call: Call, args: TradeArguments) -> TradeScenarios:
    """Estimate how deep drawdown could get, and the risk of ruin, had a backtest's trades come in another order.

    Pass the result_id of a backtest, or a run with dates. Each trade's return on equity is compounded; a million
    scenarios take about a second. A shuffle cannot change total return or Sharpe: use method bootstrap or block for
    their spread. A small p_value means the original was unusually favourable, so plan for worse. This reuses the run's
    own trades and cannot show an edge: follow with edge_test or verdict, or draw it with report.
    """
    from mcp_app.research.montecarlo.trades import run_trade_scenarios

    return run_trade_scenarios(args, call.app.planner, call.backtester)


@tool("search", read_only=False)
def monte_carlo_candles(call: Call, args: CandleArguments) -> CandleScenarios:
    """Re-run a strategy on other paths of its market, to see how much its result depends on the exact path.

    Pass the result_id of a backtest, or a run with dates. moving_block_bootstrap joins blocks of the period's own
    relative moves (the same blocks for every symbol); gaussian_noise jitters each candle. The compiled engine runs
    thousands of scenarios in seconds, and Jesse re-runs the worst, median and best. On Jesse (several routes, or code
    that does not compile) each scenario is a whole backtest, so ask for about 100. Answers the spread of each metric,
    the share that is profitable and failed_scenarios. It is no proof of an edge: follow with edge_test or verdict.
    """
    from mcp_app.research.montecarlo.candles import run_candle_scenarios

    return run_candle_scenarios(args, call.app.planner, call.backtester, call.engines)
