"""The search over strategies."""

from mcp_app.research.discovery.models import DiscoverArguments, DiscoverResult
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool


@tool("search", read_only=False)
def discover(call: Call, args: DiscoverArguments) -> DiscoverResult:
    """Search thousands of rules strategies on the training dates, then test a few finalists once, and judge them.

    Entries join up to three conditions: levels, crossings, breakouts, volatility, volume, the clock, a higher
    timeframe, funding, rank among `symbols`, and the returns of other symbols (those in `symbols` or `data_routes`).
    Exits are by signal, time, stop, target or trail. All is net of costs. The search cannot read the testing dates;
    keep them unseen, and give a year if you can. "Nothing found" is a good answer: a second call on the same testing
    dates raises the bar. A finalist's `rules` go unchanged into strategy_write, optimize or generate_pinescript.
    """
    from mcp_app.research.discovery import discovering

    return discovering.discover(args, call.app.planner, call.engines, call.backtester, call.judge)
