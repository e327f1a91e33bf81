"""Monte Carlo on a backtest's trades and on its candles."""

from typing import Any, Literal

from pydantic import Field

from mcp_app.research.arguments import EngineArguments, LongArguments, RandomArguments, ResultId, RunArguments
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool
from mcp_app.workspace.models import Arguments, Date


class ScenarioArguments(RunArguments, RandomArguments, LongArguments):
    result_id: ResultId | None = Field(None, description="A backtest, in place of the run and dates")
    start_date: Date | None = Field(None, description="YYYY-MM-DD, UTC")
    end_date: Date | None = Field(None, description="YYYY-MM-DD, included")
    num_scenarios: int = Field(1000, ge=1, le=10**9, description="Scenarios to draw")
    ruin_threshold: float = Field(50, gt=0, le=100, description="Ruin is losing this % of the start")
    fast_mode: bool = Field(True, description="No effect")


class TradeArguments(ScenarioArguments):
    method: Literal["shuffle", "bootstrap", "block"] = Field(
        "shuffle", description="shuffle reorders; bootstrap redraws; block redraws runs, keeping streaks"
    )
    block_size: int | None = Field(None, ge=1, le=10**6, description="Trades in a block; default: their cube root")


@tool("search", read_only=False)
def monte_carlo_trades(call: Call, args: TradeArguments) -> dict[str, Any]:
    """Estimate how deep drawdown could get, and the risk of ruin, had a backtest's trades come in another order.

    Pass the result_id of a backtest, or a run with dates. Each trade's return on equity is compounded; a million
    scenarios take about a second. A shuffle cannot change total return or Sharpe: use method bootstrap or block for
    their spread. A small p_value means the original was unusually favourable, so plan for worse. This reuses the run's
    own trades and cannot show an edge: follow with edge_test or verdict, or draw it with report.
    """
    from mcp_app.research.montecarlo.trades import run_trade_scenarios

    return run_trade_scenarios(call, args)


class PipelineConfig(Arguments):
    block_size: int | None = Field(None, ge=1, le=10**7, description="Bootstrap: bars")
    close_sigma: float | None = Field(None, ge=0, le=0.2, description="Noise: fraction of price")
    high_sigma: float | None = Field(None, ge=0, le=0.2, description="Likewise")
    low_sigma: float | None = Field(None, ge=0, le=0.2, description="Likewise")


class CandleArguments(ScenarioArguments, EngineArguments):
    pipeline: Literal["moving_block_bootstrap", "gaussian_noise"] = Field(
        "moving_block_bootstrap", description="How paths are made"
    )
    pipeline_config: PipelineConfig | None = Field(None, description="Defaults fit the market")
    batch_size: int = Field(1440, ge=1, le=10**8, description="Minutes; a block is a tenth, 24+ bars")


@tool("search", read_only=False)
def monte_carlo_candles(call: Call, args: CandleArguments) -> dict[str, Any]:
    """Re-run a strategy on other paths of its market, to see how much its result depends on the exact path.

    Pass the result_id of a backtest, or a run with dates. moving_block_bootstrap joins blocks of the period's own
    relative moves (the same blocks for every symbol); gaussian_noise jitters each candle. The compiled engine runs
    thousands of scenarios in seconds, and Jesse re-runs the worst, median and best. On Jesse (several routes, or code
    that does not compile) each scenario is a whole backtest, so ask for about 100. Answers the spread of each metric,
    the share that is profitable and failed_scenarios. It is no proof of an edge: follow with edge_test or verdict.
    """
    from mcp_app.research.montecarlo.candles import run_candle_scenarios

    return run_candle_scenarios(call, args)
