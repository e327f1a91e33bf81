"""How a search's trials fared across its parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.ticker import MaxNLocator

from fastcore.checks import Floats
from mcp_app.reports import formats
from mcp_app.reports.canvas import BLUE, INK, MUTED, RED
from mcp_app.reports.charts import finite
from mcp_app.reports.document import Chart

_COLOURS = LinearSegmentedColormap.from_list("sharpe", ["#7d1c17", RED, "#f1efe9", "#5c93e8", "#0c2f73"])
_MOST_CELLS, _MOST_PROFILES, _MOST_OPTIONS = 24, 4, 6
_STAR: dict[str, Any] = {"ms": 17, "mfc": "#ffc933", "mec": INK, "label": "Winner", "clip_on": False, "zorder": 5}


@dataclass(frozen=True)
class _Dimension:
    name: str
    places: Floats  # one for each trial
    options: list[str] | None  # where the values are no numbers

    @classmethod
    def of(cls, name: str, trials: Sequence[Mapping[str, Any]]) -> "_Dimension":
        values = [trial["parameters"][name] for trial in trials]
        if all(type(value) in (int, float) for value in values):
            return cls(name, np.array(values, float), None)
        options, places = np.unique([str(value) for value in values], return_inverse=True)
        return cls(name, places.astype(float), options.tolist())

    def edges(self, cells: int) -> Floats:
        values = np.unique(self.places)
        if len(values) == 1:
            return values[0] + np.array([-0.5, 0.5]) * (abs(values[0]) or 1)
        if len(values) > cells and not self.options:
            return np.linspace(values[0], values[-1], cells + 1)
        middles = (values[:-1] + values[1:]) / 2
        return np.r_[2 * values[0] - middles[0], middles, 2 * values[-1] - middles[-1]]

    def label(self, axis: Axis) -> None:
        axis.set_label_text(formats.label(self.name))
        if self.options:
            step = -(-len(self.options) // _MOST_OPTIONS)
            names = self.options[::step]
            axis.set_ticks(range(0, len(self.options), step), [formats.label(one, 30 // len(names)) for one in names])
        elif np.all(self.places % 1 == 0):
            axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))


def landscape_charts(trials: Sequence[Mapping[str, Any]], names: Sequence[str], total: int) -> list[Chart]:
    """``trials`` come best first, and ``names`` most important first."""
    sharpes = finite([trial["sharpe"] for trial in trials])
    if not np.isfinite(sharpes).any():
        return []
    sample = f" Drawn from {len(trials):,} of {total:,} trials: the best, and an even sample." * (total > len(trials))
    dimensions = [_Dimension.of(name, trials) for name in names[:_MOST_PROFILES]]
    profiles = [_profile(one, sharpes, sample, in_picture=len(names) == 1) for one in dimensions]
    return [_map(dimensions[0], dimensions[1], sharpes, sample), *profiles] if len(names) > 1 else profiles


def best_in_cells(x: Floats, y: Floats, values: Floats, x_edges: Floats, y_edges: Floats) -> Floats:
    """The best, unlike the mean, is hardly moved by the saved trials being mostly good ones."""
    best = np.full((len(y_edges) - 1, len(x_edges) - 1), np.nan)
    np.fmax.at(best, (np.digitize(y, y_edges[1:-1]), np.digitize(x, x_edges[1:-1])), values)
    return best


def _map(across: _Dimension, up: _Dimension, sharpes: Floats, sample: str) -> Chart:
    cells = int(np.clip(np.sqrt(len(sharpes) / 5), 5, _MOST_CELLS))
    edges = across.edges(cells), up.edges(cells)
    best = best_in_cells(across.places, up.places, sharpes, *edges)
    low, high = min(0.0, float(np.nanmin(best))), max(0.01, float(np.nanmax(best)))
    reach = max(-low, high)

    def draw(ax: Axes) -> None:
        mesh = ax.pcolormesh(*edges, best, cmap=_COLOURS, norm=Normalize(-reach, reach), rasterized=True)
        ax.plot(across.places[0], up.places[0], "*", **_STAR)
        scale = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.03, 0, 0.03, 1)), ticks=MaxNLocator(5))
        scale.ax.set_ylim(low, high)
        scale.ax.spines[:].set_visible(False)
        across.label(ax.xaxis)
        up.label(ax.yaxis)
        ax.grid(False)

    caption = (
        f"The best training Sharpe in each cell; white has no trial. A broad plateau is safer than a lone peak.{sample}"
    )
    return Chart("Parameter landscape (Sharpe)", draw, caption, 290, half=True)


def _profile(dimension: _Dimension, sharpes: Floats, sample: str, in_picture: bool) -> Chart:
    def draw(ax: Axes) -> None:
        size, alpha = (3, 0.25) if len(sharpes) > 300 else (5, 0.6)
        ax.plot(dimension.places, sharpes, "o", ms=size, mew=0, color=BLUE, alpha=alpha, rasterized=True)
        ax.plot(dimension.places[0], sharpes[0], "*", **_STAR)
        ax.axhline(0, color=MUTED, lw=0.8)
        ax.margins(x=0.2 if dimension.options else 0.04)
        dimension.label(ax.xaxis)

    caption = f"Each dot is a trial in training.{sample if in_picture else ''}"
    return Chart(f"Sharpe by {dimension.name}", draw, caption, 240, half=True, in_picture=in_picture)
