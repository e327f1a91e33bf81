"""The request and result of ``generate_pinescript``."""

from typing import Any, Literal

from pydantic import Field

from mcp_app.research.arguments import StrategyText, Symbol
from mcp_app.workspace.models import Arguments, Result


class PineArguments(Arguments):
    strategy: StrategyText = Field(description="A saved name, or Python or rules text")
    hyperparameters: dict[str, Any] | None = Field(None, description="The inputs' defaults, by name; may be partial")
    with_webhook: bool = Field(False, description="Add a JSON message for order-fill alerts")
    starting_balance: float = Field(10_000, gt=0, le=10**12, description="The first balance, in the quote currency")
    fee: float | None = Field(None, ge=0, le=0.1, description="Fee per fill; 0.001 is 0.1%")
    exchange_type: Literal["futures", "spot"] = Field(
        "futures", description="The kind of market, which decides what balance means"
    )
    leverage: int = Field(1, ge=1, le=125, description="Multiplies the margin; futures only")
    warm_up_candles: int = Field(240, ge=0, le=5000, description="Bars that indicators see, as given to backtest")
    symbols: list[Symbol] | None = Field(None, max_length=40, description="The symbols that rank() in rules compares")


class PineResult(Result):
    code: str
    differences: list[str]  # where TradingView will depart from Jesse for this strategy
    hyperparameters: dict[str, Any]
