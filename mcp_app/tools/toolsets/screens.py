"""One strategy across many markets."""

from mcp_app.research.screens.models import ScreenArguments, ScreenResult
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool


@tool("backtests", read_only=False)
def screen(call: Call, args: ScreenArguments) -> ScreenResult:
    """Run one strategy on each of many symbols and timeframes, each from its own wallet, and sort them.

    Takes about one Jesse run in all if the strategy compiles, since Jesse confirms only the best. Answers `results`
    best first, the `median` of the objective beside the `best`, and the symbols `skipped` with the reasons. Every cell
    is counted as a trial, so choosing the best costs evidence. Next, pass best_result_id to verdict, or result_id to
    report for a heat map. To trade several from one wallet, give them to backtest as `symbols`.
    """
    from mcp_app.research.screens import screening

    return screening.screen(args, call.app.planner, call.engines, call.backtester)
