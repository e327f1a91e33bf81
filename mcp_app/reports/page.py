"""A document as one HTML page, which holds all that it shows. Only its price chart has a script."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from mcp_app.reports.canvas import svg_of
from mcp_app.reports.document import Chart, Document, PriceChart, in_rows


def html_of(document: Document) -> bytes:
    scripts = _scripts() if any(isinstance(block, PriceChart) for block in document.blocks) else {}
    page = _template().render(document=document, rows=in_rows(document.blocks), scripts=scripts)
    return page.encode(errors="replace")  # a log may hold half of a surrogate pair, which UTF-8 cannot


@cache
def _scripts() -> dict[str, str]:
    """Each script by its hash. The page's policy lets these run, and nothing else."""
    folder = files("mcp_app.reports") / "templates"
    texts = [(folder / name).read_text("utf-8") for name in ("vendor/lightweight-charts.js", "price.js")]
    return {base64.b64encode(hashlib.sha256(text.encode()).digest()).decode(): text for text in texts}


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("mcp_app.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"image": _image, "kind": lambda block: type(block).__name__}
    return environment.get_template("page.html")


def _image(chart: Chart, width: int) -> str:
    """As an image, a chart can run nothing and fetch nothing."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg_of(chart, width)).decode()}"
