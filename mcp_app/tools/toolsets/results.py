"""Reading saved results."""

from fastcore.errors import NotFound
from mcp_app.research.results.models import (
    DeleteArguments,
    Deleted,
    GetArguments,
    ListArguments,
    ResultList,
    ResultPart,
)
from mcp_app.tools.call import Call
from mcp_app.tools.registry import resource, tool


@tool("backtests", read_only=True)
def results_list(call: Call, args: ListArguments) -> ResultList:
    """List the saved results of every tool, newest first, with headline metrics and the newest verdict on each.

    Filter them, or sort by an objective to see what was best; a search is shown by its figures out of sample. Picking
    the best is itself a search, which verdict allows for. Read one with result_get.
    """
    from mcp_app.research.results import reading

    return reading.list_results(args, call.app.results)


@tool("backtests", read_only=True)
def result_get(call: Call, args: GetArguments) -> ResultPart:
    """Read a saved result of any tool.

    Without `section`: its summary, the code, data and settings hashes that reproduce it, and the names and lengths of
    its sections. With one: a page of it in `items`; go on from next_offset. `inputs` has the exact code and settings.
    """
    from mcp_app.research.results import reading

    return reading.get_result(args, call.app.results)


@tool("backtests", read_only=False, destructive=True)
def delete(call: Call, args: DeleteArguments) -> Deleted:
    """Set aside a strategy, a saved result, or a symbol's candles and funding on one exchange. The same call with
    restore=true brings it back, until the operator runs `jesse-mcp prune`.

    It only tidies. Trials stay counted, and verdicts still allow for every scan, query and look at the holdout.
    """
    from mcp_app.research.results.deleting import Deleter
    from mcp_app.workspace.downloaded_spans import DownloadedSpans

    app = call.app
    spans = DownloadedSpans(app.records)
    return Deleter(app.strategies, app.deleted_strategies, app.results, app.store, spans, app.cutoff_ms).run(args)


@resource("results://list", "backtests", like="results_list")
def saved_results(call: Call) -> ResultList:
    """The newest saved results."""
    return results_list(call, ListArguments.model_validate({}))


@resource("results://latest", "backtests", like="result_get")
def latest_result(call: Call) -> ResultPart:
    """The newest result's summary."""
    newest = call.app.results.newest(limit=1)
    if not newest:
        raise NotFound("No result is saved yet. Run a backtest first.")
    return saved_result(call, newest[0].id)


@resource("results://{id}", "backtests", like="result_get")
def saved_result(call: Call, id: str) -> ResultPart:
    """One result's summary."""
    return result_get(call, GetArguments(result_id=id[:64]))
