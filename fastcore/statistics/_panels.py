"""Checks shared by the statistics of returns."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcore.checks import Floats
from fastcore.errors import InvalidInput


def finite_panel(name: str, values: ArrayLike, min_periods: int) -> Floats:
    """Return ``values`` as floats with a row for each period. A vector becomes one column."""
    panel = np.asarray(values, dtype=np.float64)
    panel = panel[:, None] if panel.ndim == 1 else panel
    if panel.ndim != 2 or not panel.shape[1]:
        raise InvalidInput(f"{name} must have a row for each period and a column for each trial; got {panel.shape}.")
    if len(panel) < min_periods:
        raise InvalidInput(f"{name} needs at least {min_periods} periods, not {len(panel)}. Use a longer range.")
    if not np.isfinite(panel).all():
        row, column = np.argwhere(~np.isfinite(panel))[0]
        raise InvalidInput(f"{name}[{row}, {column}] must be finite, not {panel[row, column]}.")
    return panel


def varies(panel: Floats) -> NDArray[np.bool_]:
    """Mark the columns whose returns differ by more than rounding. The others have no Sharpe ratio."""
    return np.ptp(panel, axis=0) > 1e-13


def unit_columns(panel: Floats) -> NDArray[np.float32]:
    """Centre and scale the columns that vary. Normal draws times these have the columns' own correlations."""
    centred = panel[:, varies(panel)]
    centred -= centred.mean(axis=0)
    return (centred / np.linalg.norm(centred, axis=0)).astype(np.float32)
