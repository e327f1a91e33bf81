"""What kind of quantity an indicator is. It is measured, by changing a chart's units and turning it upside down."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fastcore.checks import Floats
from fastcore.market import CLOSE, HIGH, LOW, OPEN, VOLUME
from fastcore.synthetic import synthetic_minutes

Unit = Literal["price", "distance", "ratio", "other"]  # a level, a difference of levels, a pure number, or none

_WINDOW, _BARS = 240, 500
_PRICES = [OPEN, CLOSE, HIGH, LOW]
_ALIKE = 0.95  # the correlation at which one output is another's mirror image


@dataclass(frozen=True)
class Nature:
    """Upside down, this output shows as ``twin``: unchanged, or if there is a ``total``, as that less the twin."""

    unit: Unit
    twin: str | None = None
    total: float | None = None


def natures(name: str, columns: Callable[..., Mapping[str, Floats]]) -> dict[str, Nature]:
    """Return the nature of each output of an indicator that has values. ``columns`` is like ``indicator_columns``."""
    chart = np.array(synthetic_minutes("2024-01-01", 1)[:_BARS])
    dearer, busier, flipped = chart.copy(), chart.copy(), chart.copy()
    dearer[:, _PRICES] *= 4
    busier[:, VOLUME] *= 4
    flipped[:, _PRICES] = 2 * chart[0, OPEN] - chart[:, [OPEN, CLOSE, LOW, HIGH]]
    plain, by_price, by_volume, upside_down = (
        {output: column[_WINDOW:] for output, column in columns(name, {}, rows, _WINDOW).items()}
        for rows in (chart, dearer, busier, flipped)
    )
    close, flipped_close = chart[_WINDOW:, CLOSE], flipped[_WINDOW:, CLOSE]
    units = {
        output: _unit(values, by_price[output], by_volume[output], close)
        for output, values in plain.items()
        if np.isfinite(values).any()
    }
    found = {}
    for output, unit in units.items():
        is_level = unit == "price"
        others = {other: upside_down[other] - flipped_close * is_level for other in units if units[other] == unit}
        found[output] = _nature(unit, plain[output] - close * is_level, {output: others[output]} | others)
    return found


def _unit(values: Floats, by_price: Floats, by_volume: Floats, close: Floats) -> Unit:
    def equal(changed: Floats, factor: float) -> bool:
        return bool(np.isclose(changed, factor * values, rtol=1e-3, equal_nan=True).mean() > 0.9)

    if not equal(by_volume, 1):
        return "other"
    if equal(by_price, 1):
        return "ratio"
    if not equal(by_price, 4):
        return "other"
    return "price" if abs(np.nanmedian(values / close) - 1) < 0.2 else "distance"


def _nature(unit: Unit, values: Floats, upside_down: Mapping[str, Floats]) -> Nature:
    """``upside_down`` begins with the output itself, which wins a tie."""
    likeness = {twin: round(_correlation(values, other), 3) for twin, other in upside_down.items()}
    twin = max(likeness, key=lambda name: abs(likeness[name]))
    if abs(likeness[twin]) < _ALIKE:
        return Nature(unit)
    if likeness[twin] > 0:
        return Nature(unit, twin)
    return Nature(unit, twin, round(float(np.nanmedian(values + upside_down[twin]))) if unit == "ratio" else 0)


def _correlation(first: Floats, second: Floats) -> float:
    known = np.isfinite(first) & np.isfinite(second)
    if known.sum() < 3 or not (first[known].std() and second[known].std()):
        return 0.0
    return float(np.corrcoef(first[known], second[known])[0, 1])
