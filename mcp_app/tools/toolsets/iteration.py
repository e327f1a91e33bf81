"""The loop of hypothesis, edit and test."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from fastcore.times import date_ms, iso_date
from mcp_app.research.arguments import DataRoute, Exchange, LongArguments, Symbol
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool
from mcp_app.workspace.models import Arguments, Timeframe


def _period(text: str) -> str:
    if text.count(":") != 1:
        raise ValueError(f"{text[:40]!r} is not a period. Write it as 2023-01-01:2023-12-31.")
    return ":".join(iso_date(date_ms(day)) for day in text.split(":"))


Period = Annotated[str, AfterValidator(_period)]


class Targets(Arguments):
    min_sharpe: float | None = Field(None, description="Annual")
    max_drawdown: float | None = Field(None, description="Percent, either sign")
    min_trades: int | None = Field(None, ge=0, le=10**9, description="Over the whole training period")
    min_win_rate: float | None = Field(None, ge=0, le=1, description="A fraction")


class LoopArguments(Arguments):
    strategy_name: str = Field(max_length=200, description="A saved strategy; kept steps become its new versions")
    symbol: Symbol = Field(description="Such as BTC-USDT")
    timeframe: Timeframe = Field(description="1m 5m 15m 1h 4h 1D 1W…")
    targets: Targets = Field(description='When to stop, such as {"min_sharpe": 1.5, "max_drawdown": 20}')
    training_period: Period = Field(description="YYYY-MM-DD:YYYY-MM-DD; its last 30% is the validation slice")
    testing_period: Period = Field(description="The same form, after training")
    max_iterations: int = Field(20, ge=1, le=10_000, description="Most steps")


class StartArguments(LoopArguments, LongArguments):
    patience: int = Field(8, ge=1, le=10_000, description="Stop after this many steps in a row without progress")
    exchange: Exchange | None = Field(None, description="Default: the one cached")
    exchange_type: Literal["futures", "spot"] = Field("futures", description="Spot cannot short")
    starting_balance: float = Field(10_000, gt=0, le=10**12, description="In quote currency")
    fee: float | None = Field(None, ge=0, le=0.1, description="Per fill; 0.001 is 0.1%")
    leverage: int = Field(1, ge=1, le=125, description="Futures only")
    leverage_mode: Literal["cross", "isolated"] = Field("cross", description="Only isolated liquidates")
    warm_up_candles: int = Field(240, ge=0, le=20_000, description="Bars before the start; the indicator window")
    data_routes: list[DataRoute] | None = Field(None, max_length=50, description="Other bars to read")


@tool("journal", read_only=False)
def iteration_start(call: Call, args: StartArguments) -> dict[str, Any]:
    """Begin improving a saved strategy one hypothesis at a time. Runs the baseline and shows it against the targets.

    The server keeps or reverts each change on a validation slice of the training period. The testing period is always
    shown and every look is counted, but it never picks the winner. The loop survives a restart. Next: iteration_step.
    To change only numbers, optimize is faster.
    """
    from mcp_app.research.journal import loop

    return loop.start(call, args)


class StepArguments(LongArguments):
    iteration_id: str = Field(max_length=64, description="From iteration_start, or journal_get")
    code: str | None = Field(None, description="The whole changed strategy, as Python")
    rules: dict[str, Any] | None = Field(None, description="In place of code: the whole changed rules")
    hypothesis: str = Field(min_length=1, max_length=2000, description="What you changed, and why it should help")


@tool("journal", read_only=False)
def iteration_step(call: Call, args: StepArguments) -> dict[str, Any]:
    """Try one change in a loop begun by iteration_start. Answers both periods' metrics, whether it was kept, and the
    best so far. A kept change is saved as the strategy's new version; otherwise go on from the best.

    Repeat until stop_reason is targets_met, limit or no_progress. That last answer adds the best code, the list of
    changes and the verdict: report the verdict, even if the targets were met.
    """
    from mcp_app.research.journal import loop

    return loop.step(call, args)
