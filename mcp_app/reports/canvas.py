"""The look of every chart, and its place on a Matplotlib figure. Lengths are CSS pixels, which equal points here."""

import io
import math
import textwrap
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from matplotlib import dates, style, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from numpy.typing import ArrayLike

from fastcore.times import DAY_MS
from mcp_app.reports import formats
from mcp_app.reports.document import Chart

INK, MUTED, RULE = "#17202c", "#5b6676", "#e2e6ec"
BLUE, GREY, GREEN, RED, AMBER = "#1f5fd0", "#98a2b1", "#0f7b5f", "#c2362f", "#9a6200"
TONES = {"good": GREEN, "bad": RED, "unsure": AMBER, "plain": INK}
ORANGE = "#e07b00"
SERIES = (BLUE, ORANGE, GREEN, "#a23fb5", "#00a0b8", RED, "#7a5c2e", "#e566a4")


_STYLE = {
    "text.parse_math": False,  # a $ in a name is a $
    "font.size": 12,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.xmargin": 0.01,
    "axes.ymargin": 0.08,
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
    "grid.color": RULE,
    "xtick.color": GREY,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "ytick.major.size": 0,
    "ytick.minor.size": 0,
    "ytick.major.pad": 6,
    "xtick.major.pad": 5,
    "svg.fonttype": "none",
    "svg.hashsalt": "jesse-mcp",  # the same result gives the same bytes
}
_DRAWING = threading.Lock()

# The page leaves text to the browser's fonts, and a picture shows a box.
warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")


@contextmanager
def drawing(width: float, height: float) -> Iterator[Figure]:
    """Matplotlib's settings are global, so one figure is drawn at a time. Save it before leaving."""
    with _DRAWING, style.context(["default", _STYLE]):
        yield Figure((width / 72, height / 72), dpi=72)


def svg_of(chart: Chart, width: int) -> bytes:
    with drawing(width, chart.height) as figure:
        place(figure, chart, 0, 0, width)
        figure.savefig(saved := io.BytesIO(), format="svg", dpi=144, metadata={"Date": None, "Creator": None})
    return saved.getvalue()


def place(figure: Figure, chart: Chart, x: float, top: float, width: float) -> None:
    """Draw a chart in a box. Margins are set by rule, so that charts above one another share their time axis."""
    across, down = figure.bbox.size

    def fractions(left: float, below: float, wide: float, tall: float) -> tuple[float, float, float, float]:
        return (x + left) / across, 1 - (top + chart.height - below) / down, wide / across, tall / down

    ax = figure.add_axes(fractions(0, 0, width, chart.height))
    for axis, steps in ((ax.xaxis, width // 90), (ax.yaxis, chart.height // 44)):
        axis.set_major_locator(ticker.MaxNLocator(max(3, int(steps)), steps=[1, 2, 5, 10]))
        axis.set_major_formatter(partial(_tick, axis))
    chart.draw(ax)

    names = ax.get_legend_handles_labels()[1]
    widths = [text_width(name) + 36 for name in names]
    columns = len(names) if sum(widths) <= width else max(1, int(width // max(widths)))
    if names:
        corner = x / across, 1 - top / down
        spacing = {"borderpad": 0, "borderaxespad": 0.2, "handlelength": 1.4, "handletextpad": 0.5, "columnspacing": 1}
        where = {"loc": "upper left", "bbox_to_anchor": corner, "bbox_transform": figure.transFigure}
        ax.legend(ncols=columns, frameon=False, labelcolor=MUTED, **where, **spacing)
    longest = max((text_width(tick.get_text()) for tick in ax.get_yticklabels()), default=0)
    left = max(52 if longest else 4, longest + 12 * bool(longest) + 20 * bool(ax.get_ylabel()))
    right = 70 if ax.child_axes else 24
    stacks = np.array_split([19 + 14 * name.count("\n") for name in names], columns or 1)  # as the legend fills them
    below, above = 27 + 20 * bool(ax.get_xlabel()), 10 + max(stack.sum() for stack in stacks)
    ax.set_position(fractions(left, below, width - left - right, chart.height - below - above))


def _tick(axis: Axis, value: float, _: Any) -> str:
    """One axis keeps to one form."""
    is_vast = np.abs(axis.get_view_interval()).max() >= 1e6
    return formats.compact(value) if is_vast else formats.precise(value, 7)


def text_width(text: str, size: float = 12) -> float:
    font = FontProperties(family="DejaVu Sans", size=size)
    return max(text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in text.split("\n"))


def wrapped(text: str, width: float, size: float = 12) -> str:
    """Break users' text into lines of this width, so that none of it is cut."""
    whole = lines = formats.label(text, 130)
    letters = len(whole)
    while letters > 2 and (needed := text_width(lines, size)) > width:
        letters = min(letters - 1, math.ceil(letters * 1.1 * width / needed))
        lines = "\n".join(textwrap.wrap(whole, letters, break_on_hyphens=False))
    return lines


def fitted(text: str, width: float, size: float = 12) -> str:
    """Cut users' text to one line of this width."""
    line = formats.label(text, 80)
    while len(line) > 2 and text_width(line, size) > width:
        line = formats.label(line, len(line) - 1)
    return line


def width_of(ax: Axes) -> float:
    """The chart's whole width, while it is being drawn."""
    return ax.bbox.width


def days(times_ms: ArrayLike) -> Any:
    return np.asarray(times_ms, float) / DAY_MS


def time_axis(ax: Axes) -> None:
    """Label an x axis whose values came from ``days``."""
    most = max(5, int(width_of(ax) // 72))
    locator = dates.AutoDateLocator(minticks=max(2, most // 3), maxticks=most)
    locator.intervald[dates.DAILY] = [1, 4, 7, 14, 31]  # other steps crowd at a month's end
    ax.xaxis.set_major_locator(locator)
    forms = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S"]
    firsts = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, None, forms, None, firsts, show_offset=False))


def percent_axis(axis: Axis) -> None:
    axis.set_major_formatter(lambda value, _: f"{formats.compact(value)}%")


def log_scale_if_vast(ax: Axes) -> None:
    """Growth of over twentyfold would flatten all that came before it."""
    low, high = ax.dataLim.intervaly
    if low > 0 and high > 20 * low:
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 3) if high < 1000 * low else (1,), numticks=8))
        ax.yaxis.set_major_formatter(lambda value, _: formats.compact(value))
        ax.yaxis.set_minor_locator(ticker.NullLocator())
        ax.set_ylabel("Log scale")


def outline(values: np.ndarray, most: int = 1200) -> np.ndarray:
    """Return about ``most`` positions that keep a long line's shape: each stretch's lowest and highest."""
    if len(values) <= most:
        return np.arange(len(values))
    size = math.ceil(2 * len(values) / most)
    starts = np.arange(0, len(values), size)
    stretches = np.pad(np.nan_to_num(values), (0, -len(values) % size), "edge").reshape(-1, size)
    return np.unique([0, *(starts + stretches.argmin(1)), *(starts + stretches.argmax(1)), len(values) - 1])
