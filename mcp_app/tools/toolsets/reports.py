"""Reports of saved results."""

from typing import Any, Literal

from pydantic import Field

from mcp_app.research.arguments import ResultId
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool
from mcp_app.workspace.models import Arguments


class ReportArguments(Arguments):
    result_id: ResultId = Field(description="Of any kind; results_list shows them")
    format: Literal["html", "png"] = Field("html", description="html writes a page; png answers an image")


@tool("backtests", read_only=False)
def report(call: Call, args: ReportArguments) -> dict[str, Any]:
    """Chart any saved result: equity against buy-and-hold, drawdown, trades on price, Monte Carlo fans, the parameter
    landscape, folds, a pair's spread or a verdict's checks.

    html writes one offline page for a person and answers its `path`. png answers an image for you to look at. Nothing
    is run again and no trial is counted. Call verdict first, and the report of that result leads with it.
    """
    from mcp_app.reports.building import document_of, render, save

    result = call.app.results.get(args.result_id)
    document = document_of(call.app, result)
    content = render(document, args.format)
    data = {"result_id": result.id, "kind": result.kind, "format": args.format, "warnings": document.warnings[:10]}
    if args.format == "png":
        return data | {"images": [content]}
    return data | {"path": str(save(call.app, result, args.format, content))}
