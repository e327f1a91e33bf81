"""A document as one HTML page, which holds all that it shows and needs no script."""

import base64
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from mcp_app.reports.canvas import svg_of
from mcp_app.reports.document import Chart, Document, in_rows


def html_of(document: Document) -> bytes:
    # A log may hold half of a surrogate pair, which UTF-8 cannot.
    return _template().render(document=document, rows=in_rows(document.blocks)).encode(errors="replace")


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("mcp_app.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"image": _image, "kind": lambda block: type(block).__name__}
    return environment.get_template("page.html")


def _image(chart: Chart, width: int) -> str:
    """As an image, a chart can run nothing and fetch nothing."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg_of(chart, width)).decode()}"
