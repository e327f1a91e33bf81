"""Look up the installed Jesse's indicators."""

from fastcore.errors import NotFound, did_you_mean
from jesse_bridge.strategies.catalogue import Indicator, indicators
from mcp_app.research.strategies.models import (
    IndicatorArguments,
    IndicatorEntry,
    Indicators,
    IndicatorTitle,
    IndicatorTitles,
)
from mcp_app.workspace.encoding import page_of


def find_indicators(args: IndicatorArguments) -> Indicators:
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


def list_titles() -> IndicatorTitles:
    every = indicators().values()
    return IndicatorTitles(
        indicators=[IndicatorTitle(name=one.name, category=one.category, description=one.title[:80]) for one in every]
    )


def describe_indicator(name: str) -> IndicatorEntry:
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
