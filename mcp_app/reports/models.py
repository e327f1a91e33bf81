"""The request and result of ``report``."""

from typing import Literal

from pydantic import Field

from mcp_app.research.arguments import ResultId
from mcp_app.workspace.models import Arguments, Result


class ReportArguments(Arguments):
    result_id: ResultId = Field(description="Of any kind; results_list shows them")
    format: Literal["html", "png"] = Field("html", description="html writes a page; png also answers an image")


class ReportResult(Result):
    result_id: str
    kind: str
    format: str
    path: str
    images: list[bytes] = []
