"""Export a strategy to TradingView."""

from mcp_app.research.pine.models import PineArguments, PineResult
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool


@tool("strategies", read_only=True)
def generate_pinescript(call: Call, args: PineArguments) -> PineResult:
    """Write a strategy, rules or Python, as a Pine Script v6 strategy for TradingView: inputs, commission, sizing,
    entries, stops and targets. Show the user `differences`, where TradingView will not match Jesse for this strategy.
    Python must compile: strategy_validate lists its blockers. After optimize, pass best_parameters as hyperparameters.
    """
    from mcp_app.research.pine.exporting import export_pine

    return export_pine(args, call.app.strategies, call.app.settings.jesse.default_fee)
