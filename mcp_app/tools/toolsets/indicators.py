"""Look up the installed Jesse's indicators."""

from mcp_app.research.strategies.models import IndicatorArguments, IndicatorEntry, Indicators, IndicatorTitles
from mcp_app.tools.call import Call
from mcp_app.tools.registry import resource, tool


@tool("strategies", read_only=True)
def get_indicators(call: Call, args: IndicatorArguments) -> Indicators:
    """Look up Jesse's indicators: parameters, defaults, outputs and an example in Python and in rules.

    names lists every match; indicators describes one page of them. Call this before strategy_write if you are unsure
    of a name or a parameter.
    """
    from mcp_app.research.strategies import indicators

    return indicators.find_indicators(args)


@resource("indicators://list", "strategies", like="get_indicators")
def indicator_list(call: Call) -> IndicatorTitles:
    """The name, category and title of every indicator."""
    from mcp_app.research.strategies import indicators

    return indicators.list_titles()


@resource("indicators://{name}", "strategies", like="get_indicators")
def one_indicator(call: Call, name: str) -> IndicatorEntry:
    """One indicator's parameters, outputs and examples."""
    from mcp_app.research.strategies import indicators

    return indicators.describe_indicator(name)
