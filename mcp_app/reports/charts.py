"""Charts that know nothing of results: lines in time, bars, histograms and fans."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from mcp_app.reports import canvas, formats
from mcp_app.reports.canvas import BLUE, GREEN, GREY, INK, MUTED, RED, SERIES, days
from mcp_app.reports.document import Chart

_NAME_BESIDE, _NAME_ABOVE = 140, 290  # the widths that a name may take on a phone
_TALLEST_RANKING = 600


def finite(values: Any) -> np.ndarray:
    """Floats, with NaN for whatever cannot be drawn."""
    array = np.array(values, float)
    return np.where(np.abs(array) < 1e100, array, np.nan)


def legend_name(name: str) -> str:
    """Matplotlib leaves a label that starts with an underscore out of the legend."""
    return " " * name.startswith("_") + canvas.wrapped(name, _NAME_ABOVE)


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

    more_lines = sum(legend_name(name).count("\n") for name in curves)
    return Chart(title, draw, caption, 270 + 19 * (len(curves) // 2) + 14 * more_lines)


def ranking(
    title: str,
    values: Sequence[tuple[str, Any]],
    caption: str = "",
    *,
    show: Callable[[Any], str] = formats.number,
    which: str = "the best",
    both_ends: bool = False,
    half: bool = True,
) -> Chart:
    """A bar across for each name, in the order given. If they do not all fit, the title says ``which`` are shown.

    No name is cut: if one is long, each stands above its bar.
    """
    names = [canvas.wrapped(name, _NAME_ABOVE) for name, _ in values]
    above = max(map(canvas.text_width, names), default=0) > _NAME_BESIDE
    row = 36 + 14 * max(name.count("\n") for name in names) if above else 26 if len(names) <= 16 else 17
    kept, most = np.arange(len(names)), _TALLEST_RANKING // row
    if len(names) > most:
        kept = np.r_[kept[: most // 2], kept[-(most // 2) :]] if both_ends else kept[:most]
    lengths = finite([value for _, value in values])[kept]
    drawn, places = np.nan_to_num(lengths), np.arange(len(kept))

    def draw(ax: Axes) -> None:
        bars = ax.barh(places, drawn, min(16 / row, 0.7) * (0.75 if above else 1), color=np.where(drawn < 0, RED, BLUE))
        labels = list(map(show, lengths.tolist()))
        ax.bar_label(bars, labels, padding=4, size=11)
        if above:
            for place, index in enumerate(kept):
                ax.text(0, place - 8 / row, names[index], transform=ax.get_yaxis_transform(), va="bottom", color=MUTED)
        ax.set_yticks([] if above else places, [] if above else [names[index] for index in kept])
        low, high = drawn.min(initial=0), drawn.max(initial=0)
        inner = canvas.width_of(ax) - 40 - (0 if above else max(40, *map(canvas.text_width, names)))
        part = min(0.45, (8 + max(canvas.text_width(label, 11) for label in labels)) / inner)  # that a label takes
        room = ((high - low) or 1) * part / (1 - part * (1 + (low < 0)))
        top = (10 - row) / row if above else -0.6
        ax.set(xlim=(low - room * (low < 0), high + room), ylim=(len(kept) - 1 + 12 / row, top), xticks=[])
        if not above:
            ax.axvline(0, color=GREY, lw=1)
        ax.spines["bottom"].set_visible(False)
        ax.grid(False)

    title += formats.some_of("the best and worst" if both_ends else which, len(kept), len(names))
    return Chart(title, draw, caption, 44 + row * len(kept), half=half)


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
