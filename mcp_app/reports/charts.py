"""Charts that know nothing of results: lines in time, bars, histograms and fans."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from mcp_app.reports import canvas, formats
from mcp_app.reports.canvas import BLUE, GREEN, GREY, INK, MUTED, RED, SERIES, days
from mcp_app.reports.document import Chart


def finite(values: Any) -> np.ndarray:
    """Floats, with NaN for whatever cannot be drawn."""
    array = np.array(values, float)
    return np.where(np.abs(array) < 1e100, array, np.nan)


def legend_name(name: str) -> str:
    """Matplotlib leaves a label that starts with an underscore out of the legend."""
    return f" {formats.label(name)}" if name.startswith("_") else formats.label(name)


def lines(
    title: str,
    curves: Mapping[str, tuple[ArrayLike, ArrayLike]],
    caption: str = "",
    *,
    benchmark: str | None = None,
    in_percent: bool = False,
) -> Chart:
    """One line for each name's (times in ms, values). The one named ``benchmark`` is grey."""

    def draw(ax: Axes) -> None:
        for index, (name, (times, values)) in enumerate(curves.items()):
            kept = canvas.outline(heights := finite(values))
            colour = GREY if name == benchmark else SERIES[index % len(SERIES)]
            dashes = ("-", "--", ":")[index // len(SERIES) % 3]
            ax.plot(days(times)[kept], heights[kept], dashes, color=colour, lw=1.6, label=legend_name(name))
        canvas.time_axis(ax)
        if in_percent:
            canvas.percent_axis(ax.yaxis)

    return Chart(title, draw, caption, 310 + 19 * (len(curves) // 2))


def ranking(title: str, values: Sequence[tuple[str, Any]], caption: str = "", *, in_percent: bool = False) -> Chart:
    """A bar across for each name, in the order given."""

    def draw(ax: Axes) -> None:
        lengths = finite([value for _, value in values])
        bars = ax.barh(range(len(values)), np.nan_to_num(lengths), 0.62, color=np.where(lengths < 0, RED, BLUE))
        ax.bar_label(bars, list(map(formats.percent if in_percent else formats.number, lengths)), padding=4, size=11)
        ax.set_yticks(range(len(values)), [canvas.fitted(name, 0.3 * canvas.width_of(ax)) for name, _ in values])
        low, high = min(0, *np.nan_to_num(lengths)), max(0, *np.nan_to_num(lengths))
        room = ((high - low) or 1) * (0.8 if canvas.width_of(ax) < 400 else 0.3)
        ax.set(xlim=(low - room * (low < 0), high + room), ylim=(len(values) - 0.4, -0.6), xticks=[])
        ax.axvline(0, color=GREY, lw=1)
        ax.spines["bottom"].set_visible(False)
        ax.grid(False)

    return Chart(title, draw, caption, 44 + 26 * len(values), half=True)


def before_and_after(title: str, axis: str, training: Sequence[Any], testing: Sequence[Any], caption: str) -> Chart:
    """Training beside testing, for things numbered from 1."""

    def draw(ax: Axes) -> None:
        places = np.arange(1, len(training) + 1)
        ax.bar(places - 0.19, finite(training), 0.36, color=GREY, label="Training")
        ax.bar(places + 0.19, finite(testing), 0.36, color=BLUE, label="Testing")
        ax.axhline(0, color=MUTED, lw=0.8)
        ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
        ax.set(xlabel=axis, xlim=(0.4, len(training) + 0.6))

    return Chart(title, draw, caption, half=True)


def histogram(
    title: str, binned: Mapping[str, Any], names: tuple[str, str], caption: str = "", *, in_percent: bool = False
) -> Chart:
    """Saved ``edges`` and ``counts`` with a line at the ``original``. ``names`` label the two."""

    def draw(ax: Axes) -> None:
        ax.stairs(binned["counts"], finite(binned["edges"]), fill=True, color=BLUE, alpha=0.4, label=names[0])
        if formats.known(original := binned["original"]):
            shown = formats.percent(original) if in_percent else formats.precise(original, 3)
            ax.axvline(original, color=INK, lw=2, label=f"{names[1]}: {shown}")
        ax.margins(x=0.04)
        ax.yaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
        if in_percent:
            canvas.percent_axis(ax.xaxis)

    return Chart(title, draw, caption, 220, half=True)


def fan(saved: Mapping[str, Any], caption: str) -> Chart:
    def draw(ax: Axes) -> None:
        in_time = saved["axis"] == "time"
        x = days(saved["x"]) if in_time else saved["x"]
        band = {level: finite(values) for level, values in saved["percentiles"].items()}
        ax.plot(x, finite(saved["original"]), color=INK, lw=2, label="Original", zorder=4)
        if saved["scenarios"]:
            ax.plot(x, band["50th"], color=BLUE, lw=1.6, label="Median", zorder=3)
            ax.fill_between(x, band["25th"], band["75th"], color=BLUE, alpha=0.26, lw=0, label="Middle half")
            ax.fill_between(x, band["5th"], band["95th"], color=BLUE, alpha=0.13, lw=0, label="Nine in ten")
            ax.plot(x, finite(saved["paths"][:10]).T, color=BLUE, lw=0.5, alpha=0.3)
        ax.axhline(saved["original"][0], color=GREY, lw=0.8)
        canvas.log_scale_if_vast(ax)
        if in_time:
            canvas.time_axis(ax)
        else:
            ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
            ax.set_xlabel("Trades")

    return Chart("Equity in the scenarios", draw, caption, 340)


def signed_colours(values: ArrayLike) -> list[str]:
    return [RED if value < 0 else GREEN for value in np.asarray(values)]
