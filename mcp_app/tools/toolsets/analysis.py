"""Reading and comparing runs."""

from typing import Any, Literal

from pydantic import Field

from fastcore.errors import InvalidInput
from mcp_app.research.arguments import ResultId
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool
from mcp_app.workspace.models import Arguments


class AnalyzeArguments(Arguments):
    result_id: ResultId | None = Field(None, description="From backtest, optimize or walk_forward")
    metrics: dict[str, Any] | None = Field(None, description="In place of result_id: Jesse's metrics of any run")
    trades: list[dict[str, Any]] | None = Field(None, description="With metrics: Jesse's trades, each with PNL")
    equity_curve: list[float] | None = Field(None, description="With metrics: daily balances")
    analysis_type: Literal["full", "summary", "risk", "trades"] = Field("full", description="Which parts to answer")


@tool("backtests", read_only=True)
def analyze_results(call: Call, args: AnalyzeArguments) -> dict[str, Any]:
    """Explain one run: tail risk, losing streaks, recovery times, best and worst days, longs against shorts, and
    recommendations that quote its numbers. A search is read by its testing period.

    Run backtest first. This describes the run; only verdict says whether it is more than luck.
    """
    from mcp_app.research.analysis.analyzing import analyze
    from mcp_app.research.analysis.records import given_record, saved_record

    if (args.result_id is None) == (args.metrics is None) or (args.result_id and (args.trades or args.equity_curve)):
        raise InvalidInput("Give either result_id, or metrics with optional trades and equity_curve.")
    if args.result_id:
        return analyze(saved_record(call.app, args.result_id), args.analysis_type)
    return analyze(given_record(args.metrics or {}, args.trades or (), args.equity_curve or ()), args.analysis_type)


class CompareArguments(Arguments):
    result_ids: list[ResultId] = Field(min_length=2, max_length=12, description="The first is the baseline")
    seed: int = Field(0, ge=0, le=2**32 - 1, description="Same seed, same answer")


@tool("backtests", read_only=True)
def compare_runs(call: Call, args: CompareArguments) -> dict[str, Any]:
    """Put saved backtests or searches side by side: headline metrics, the inputs that differed, and whether each one's
    Sharpe differs from the first's by more than noise (exceeds_noise).

    Call it before you conclude that a change helped. Ids come from backtest, backtest_batch or results_list.
    """
    from mcp_app.research.analysis.comparing import compare

    return compare(call.app, args.result_ids, args.seed)
