"""Export a strategy to TradingView."""

from typing import Any, Literal

from pydantic import Field

from mcp_app.research.arguments import StrategyText
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool
from mcp_app.workspace.models import Arguments


class PineArguments(Arguments):
    strategy: StrategyText = Field(description="A saved name, or Python or rules text")
    hyperparameters: dict[str, Any] | None = Field(None, description="The inputs' defaults, by name; may be partial")
    with_webhook: bool = Field(False, description="Add a JSON message for order-fill alerts")
    starting_balance: float = Field(10_000, gt=0, le=10**12, description="In quote currency")
    fee: float | None = Field(None, ge=0, le=0.1, description="Per fill; 0.001 is 0.1%")
    exchange_type: Literal["futures", "spot"] = Field("futures", description="Decides what balance means")
    leverage: int = Field(1, ge=1, le=125, description="Futures only")
    warm_up_candles: int = Field(240, ge=0, le=5000, description="As in the backtest: Jesse's indicator window")


@tool("strategies", read_only=True)
def generate_pinescript(call: Call, args: PineArguments) -> dict[str, Any]:
    """Write a strategy, rules or Python, as a Pine Script v6 strategy for TradingView: inputs, commission, sizing,
    entries, stops and targets. Show the user `differences`, where TradingView will not match Jesse for this strategy.
    Python must compile: strategy_validate lists its blockers. After optimize, pass best_parameters as hyperparameters.
    """
    from mcp_app.research.strategies.pine import export_pine

    return export_pine(call.app, args)
