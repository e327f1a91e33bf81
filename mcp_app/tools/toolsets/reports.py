"""Reports of saved results."""

from typing import TYPE_CHECKING

from mcp_app.reports.models import ReportArguments, ReportResult
from mcp_app.tools.app import App
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool

if TYPE_CHECKING:
    from mcp_app.reports.source import Archive


@tool("backtests", read_only=False)
def report(call: Call, args: ReportArguments) -> ReportResult:
    """Chart any saved result: equity gross and net against buy-and-hold, profit by symbol, zoomable trades on price,
    Monte Carlo fans, the parameter landscape, folds, a screen's heat map, a pair's spread or a verdict's checks.

    html writes one offline page for a person; png also answers an image for you to look at. Both give their `path`.
    Nothing is run again and no trial is counted. Call verdict first, and the report of that result leads with it.
    """
    from mcp_app.reports.building import write_report

    return write_report(args, archive_of(call.app))


def archive_of(app: App) -> "Archive":
    from mcp_app.reports.source import Archive

    return Archive(app.results, app.planner, app.ledger, app.looks, app.notes, app.state_dir.resolve() / "reports")
