"""Reading and comparing runs."""

from mcp_app.research.analysis.models import Analysis, AnalyzeArguments, CompareArguments, Comparison
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool


@tool("backtests", read_only=True)
def analyze_results(call: Call, args: AnalyzeArguments) -> Analysis:
    """Explain one run: gross against net and the slippage it could bear, results by regime and year, buy-and-hold,
    tail risk, losing streaks, best and worst days, longs against shorts, and recommendations that quote its numbers.
    A search is read by its testing period.

    Run backtest first. This describes the run; only verdict says whether it is more than luck.
    """
    from mcp_app.research.analysis.analyzing import analyze

    return analyze(args, call.app.results, call.app.candles, call.app.ledger.sightings)


@tool("backtests", read_only=True)
def compare_runs(call: Call, args: CompareArguments) -> Comparison:
    """Put saved backtests or searches side by side: headline metrics and net, the inputs that differed, and whether
    each one's Sharpe differs from the first's by more than noise (exceeds_noise; after costs, if any run had `costs`).

    Call it before you conclude that a change helped. Ids come from backtest, backtest_batch or results_list.
    """
    from mcp_app.research.analysis.comparing import compare

    return compare(args, call.app.results)
