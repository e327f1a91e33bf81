"""Reading saved results."""

from typing import Any

from pydantic import Field

from fastcore.errors import NotFound
from mcp_app.research.arguments import Page, ResultId
from mcp_app.tools.call import Call
from mcp_app.tools.registry import resource, tool
from mcp_app.workspace.encoding import PAGE_BYTES, page_of

_DEFAULT_PAGE_BYTES = 8000


class ListArguments(Page):
    strategy: str | None = Field(None, max_length=200, description="Only results of this saved strategy")
    kind: str | None = Field(None, max_length=64, description="Only results of this tool, such as optimize")


@tool("backtests", read_only=True)
def results_list(call: Call, args: ListArguments) -> dict[str, Any]:
    """List the saved results of every tool, newest first, with headline metrics. Read one with result_get."""
    results = call.app.results
    rows = [result.listing() for result in results.newest(args.strategy, args.kind, args.offset, min(args.limit, 200))]
    shown, _ = page_of(rows, 0, len(rows))
    total, stop = results.count(args.strategy, args.kind), args.offset + len(shown)
    return {"results": shown, "total": total, "offset": args.offset, "next_offset": stop if stop < total else None}


class GetArguments(Page):
    result_id: ResultId = Field(description="From any tool, or from results_list")
    section: str | None = Field(None, max_length=64, description="Such as trades, equity_curve, logs or inputs")
    limit: int = Field(50, ge=1, le=5000, description="Most items to return; fewer come if they would not fit")


@tool("backtests", read_only=True)
def result_get(call: Call, args: GetArguments) -> dict[str, Any]:
    """Read a saved result of any tool.

    Without `section`: its summary, the code, data and settings hashes that reproduce it, and the names and lengths of
    its sections. With one: a page of it in `items`; go on from next_offset. `inputs` has the exact code and settings.
    """
    results = call.app.results
    result = results.get(args.result_id)
    inputs, sections = result.subject.inputs, results.sections(result)
    if args.section in (None, "summary"):
        return {**result.summary, **result.describe(), "hashes": inputs.get("hashes"), "sections": sections}
    if args.section == "inputs":
        body = inputs.get("recipe", inputs)
    elif args.section in result.summary and args.section not in sections:
        body = result.summary[args.section]
    else:
        body = results.section(result, args.section)
    about = {"result_id": result.id, "section": args.section}
    if not isinstance(body, list):
        return {**about, "value": body}
    room = PAGE_BYTES if "limit" in args.model_fields_set else _DEFAULT_PAGE_BYTES
    items, page = page_of(body, args.offset, args.limit, room)
    return {**about, "items": items, **page}


@resource("results://list", "backtests", like="results_list")
def saved_results(call: Call) -> dict[str, Any]:
    """The newest saved results."""
    return results_list(call, ListArguments.model_validate({}))


@resource("results://latest", "backtests", like="result_get")
def latest_result(call: Call) -> dict[str, Any]:
    """The newest result's summary."""
    newest = call.app.results.newest(limit=1)
    if not newest:
        raise NotFound("No result is saved yet. Run a backtest first.")
    return saved_result(call, newest[0].id)


@resource("results://{id}", "backtests", like="result_get")
def saved_result(call: Call, id: str) -> dict[str, Any]:
    """One result's summary."""
    return result_get(call, GetArguments(result_id=id[:64]))
