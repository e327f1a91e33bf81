"""Checks that wrappers run before they hand arrays to a kernel."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcore.errors import InvalidInput

__all__ = ["Floats", "Ints", "candle_rows", "finite_vector"]

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def finite_vector(name: str, values: ArrayLike, min_length: int = 0) -> Floats:
    """Return ``values`` as a contiguous float vector, or name the first element that is not finite."""
    vector = np.ascontiguousarray(values, dtype=np.float64)
    if vector.ndim != 1:
        raise InvalidInput(f"{name} must have one dimension, not {vector.ndim}.")
    if len(vector) < min_length:
        raise InvalidInput(f"{name} needs at least {min_length} values, not {len(vector)}.")
    bad = np.flatnonzero(~np.isfinite(vector))
    if len(bad):
        raise InvalidInput(f"{name}[{bad[0]}] must be finite, not {vector[bad[0]]}.")
    return vector


def candle_rows(name: str, values: ArrayLike) -> Floats:
    """Return ``values`` as contiguous rows in Jesse's order: ms timestamp, open, close, high, low, volume."""
    rows = np.ascontiguousarray(values, dtype=np.float64)
    if rows.ndim != 2 or rows.shape[1] != 6:
        raise InvalidInput(f"{name} must have rows of timestamp, open, close, high, low, volume; got {rows.shape}.")
    return rows
