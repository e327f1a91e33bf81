"""The compiled engine with its own indicator kernels only, for work that would swamp the Jesse workers."""

from fastcore.engine import PreparedMarket, prepare_market
from mcp_app.runs import Run


def prepared_without_workers(run: Run) -> PreparedMarket:
    """A strategy that needs any other indicator raises ``not_compilable`` on this market."""
    job = run.job
    timeframes = [timeframe for _, timeframe in job.data_routes]
    return prepare_market(job.markets[0], job.routes[0].timeframe, job.account, timeframes)
