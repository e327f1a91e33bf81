"""Look up the installed Jesse's indicators."""

from typing import Any, Literal

from pydantic import Field

from fastcore.errors import NotFound, did_you_mean
from jesse_bridge.strategies.catalogue import Indicator, indicators
from mcp_app.research.arguments import Page
from mcp_app.research.models import Paged
from mcp_app.tools.call import Call
from mcp_app.tools.registry import resource, tool
from mcp_app.workspace.encoding import page_of
from mcp_app.workspace.models import Data


class IndicatorArguments(Page):
    category: Literal["trend", "momentum", "volatility", "volume", "all"] = Field("all", description="Kind to list")
    search: str | None = Field(None, max_length=200, description="Words to find in the name or description")
    name: str | None = Field(None, max_length=200, description="One indicator, with its notes; such as rsi")
    limit: int = Field(10, ge=1, le=5000, description="Most to describe in full; fewer come if they would not fit")


class IndicatorEntry(Data):
    name: str
    function: str
    category: str
    description: str
    parameters: list[dict[str, Any]]
    returns: str
    example: str
    rules_example: str = ""
    notes: str = ""


class Indicators(Paged):
    indicators: list[IndicatorEntry]
    names: list[str]


@tool("strategies", read_only=True)
def get_indicators(call: Call, args: IndicatorArguments) -> Indicators:
    """Look up Jesse's indicators: parameters, defaults, outputs and an example in Python and in rules.

    names lists every match; indicators describes one page of them. Call this before strategy_write if you are unsure
    of a name or a parameter.
    """
    if args.name:
        matches = [_named(args.name)]
    else:
        words = (args.search or "").lower().split()
        matches = [
            each
            for each in indicators().values()
            if args.category in ("all", each.category)
            and all(word in f"{each.name} {each.title}".lower() for word in words)
        ]
        matches.sort(key=lambda each: [each.name] != words)
    shown, page = page_of([_entry(each, notes=bool(args.name)) for each in matches], args.offset, args.limit)
    return Indicators(indicators=shown, names=[each.name for each in matches], **page)


@resource("indicators://list", "strategies", like="get_indicators")
def indicator_list(call: Call) -> dict[str, Any]:
    """The name, category and title of every indicator."""
    listed = [
        {"name": each.name, "category": each.category, "description": each.title[:80]} for each in indicators().values()
    ]
    return {"indicators": listed}


@resource("indicators://{name}", "strategies", like="get_indicators")
def one_indicator(call: Call, name: str) -> IndicatorEntry:
    """One indicator's parameters, outputs and examples."""
    return _entry(_named(name), notes=True)


def _named(name: str) -> Indicator:
    key = name.strip().lower().removeprefix("ta.")
    if key not in indicators():
        hint = did_you_mean(key, indicators())
        raise NotFound(f"Jesse has no indicator {name[:60]!r}.{hint} Use get_indicators with search to find one.")
    return indicators()[key]


def _entry(indicator: Indicator, notes: bool) -> IndicatorEntry:
    candles = ["self.candles" for each in indicator.parameters if each.required]
    periods = [f"{each.name}={each.default}" for each in indicator.parameters if each.counts_bars]
    output = f".{indicator.outputs[0]}" if indicator.outputs else ""
    entry = IndicatorEntry(
        name=indicator.name,
        function=f"ta.{indicator.name}",
        category=indicator.category,
        description=indicator.title,
        parameters=[
            {"name": each.name, "type": each.type, "default": each.default, "description": each.description}
            for each in indicator.parameters
        ],
        returns=indicator.returns,
        example=f"ta.{indicator.name}({', '.join(candles + periods)}){output}",
    )
    if len(candles) == 1:
        entry = entry.replace(rules_example=f"{indicator.name}({', '.join(periods)}){output}")
    return entry.replace(notes=indicator.notes) if notes and indicator.notes else entry
