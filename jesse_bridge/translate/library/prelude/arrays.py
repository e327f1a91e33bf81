"""NumPy."""

# mypy: allow-untyped-defs, no-check-untyped-defs

import math

import numpy as np

from jesse_bridge.translate.library import primitives
from jesse_bridge.translate.library.prelude import stands_for


@stands_for("numpy.isinf")
def isinf(x):
    return ~(np.isfinite(x) | np.isnan(x))


@stands_for("numpy.isclose")
def isclose(a, b, rtol=1e-5, atol=1e-8):
    return (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b) | (a == b)


@stands_for("numpy.square")
def square(x):
    return np.multiply(x, x)


@stands_for("numpy.degrees")
def degrees(x):
    return np.multiply(x, 180 / math.pi)


@stands_for("numpy.clip")
def clip(a, a_min, a_max):
    raised = a if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)


@stands_for("numpy.nan_to_num")
def nan_to_num(x, nan=0.0):
    return np.where(np.isnan(x), nan, np.clip(x, -1.7976931348623157e308, 1.7976931348623157e308))


@stands_for("numpy.diff")
def diff(a):
    a = np.asarray(a)
    return a[1:] - a[:-1]


@stands_for("numpy.roll")
def roll(a, shift):
    primitives.require(primitives.is_series(a) and shift == 1, "np.roll() is translated only by 1, on a whole series.")
    return primitives.shifted(a, True)


@stands_for("numpy.count_nonzero")
def count_nonzero(a):
    return int(np.sum(np.asarray(a) != 0))


@stands_for("numpy.any")
def numpy_any(a):
    return np.sum(np.asarray(a) != 0) > 0


@stands_for("numpy.all")
def numpy_all(a):
    return np.sum(np.asarray(a) == 0) == 0


@stands_for("numpy.ptp")
def ptp(a):
    return np.max(a) - np.min(a)


@stands_for("numpy.dot")
def dot(a, b):
    return np.sum(np.asarray(a) * np.asarray(b))


@stands_for("numpy.average")
def average(a, weights=None):
    if weights is None:
        return np.mean(a)
    if np.sum(weights) == 0:
        raise ZeroDivisionError("the weights sum to zero")
    return np.dot(a, weights) / np.sum(weights)


@stands_for("numpy.std")
def std(a, ddof=0):
    return primitives.deviation(a) if ddof == 0 else np.sqrt(np.var(a, ddof=ddof))


@stands_for("numpy.var")
def var(a, ddof=0):
    if primitives.is_series(a):
        return np.square(primitives.deviation(a)) * len(a) / np.maximum(len(a) - ddof, 0)
    a = np.asarray(a)
    return np.sum(np.square(a - np.mean(a))) / np.maximum(len(a) - ddof, 0)


def _without_nan(a, filler):
    return np.where(np.isnan(a), filler, a)


@stands_for("numpy.nansum")
def nansum(a):
    return np.sum(_without_nan(a, 0.0))


@stands_for("numpy.nanmean")
def nanmean(a):
    return np.nansum(a) / np.sum(~np.isnan(a))


@stands_for("numpy.nanstd")
def nanstd(a):
    a = np.asarray(a)
    return np.std(a[~np.isnan(a)])


@stands_for("numpy.nanmax")
def nanmax(a):
    return np.float64(np.nan) if np.all(np.isnan(a)) else np.max(_without_nan(a, -np.inf))


@stands_for("numpy.nanmin")
def nanmin(a):
    return np.float64(np.nan) if np.all(np.isnan(a)) else np.min(_without_nan(a, np.inf))


@stands_for("numpy.prod")
def prod(a):
    product = np.float64(1)
    for value in a:
        product = product * value
    return product


@stands_for("numpy.cumsum")
def cumsum(a):
    sums, so_far = [], 0
    for value in a:
        so_far = so_far + value
        sums.append(so_far)
    return np.array(sums)


@stands_for("numpy.arange")
def arange(start, stop=None, step=1, dtype=None):
    return np.array(list(range(start) if stop is None else range(start, stop, step)), dtype)


@stands_for("numpy.zeros")
def zeros(shape):
    return primitives.filled(shape, 0.0)


@stands_for("numpy.ones")
def ones(shape):
    return primitives.filled(shape, 1.0)


@stands_for("numpy.full")
def full(shape, fill_value):
    return primitives.filled(shape, fill_value)


@stands_for("numpy.zeros_like")
def zeros_like(a):
    return primitives.filled(len(a), 0.0)


@stands_for("numpy.sort")
def sort(a):
    return np.array(primitives.ordered(a))


@stands_for("numpy.searchsorted")
def searchsorted(a, v, side="left"):
    primitives.require(side == "left" or side == "right", "np.searchsorted() needs 'left' or 'right' as its side.")
    v, place, previous = float(v), 0, -np.inf
    for value in a:
        primitives.assume(previous <= value, "np.searchsorted() to be given sorted numbers")
        place, previous = place + (not (value >= v if side == "left" else value > v)), value
    return np.add(place, 0)


@stands_for("numpy.polyfit")
def polyfit(x, y, deg):
    primitives.require(deg == 1, "np.polyfit() is translated only for a straight line.")
    x, y = np.asarray(x), np.asarray(y)
    offsets = x - np.mean(x)
    slope = np.dot(offsets, y - np.mean(y)) / np.dot(offsets, offsets)
    return np.array([slope, np.mean(y) - slope * np.mean(x)])


@stands_for("numpy.corrcoef")
def corrcoef(x, y):
    x, y = np.asarray(x) - np.mean(x), np.asarray(y) - np.mean(y)
    r = np.clip(np.dot(x, y) / np.sqrt(np.dot(x, x)) / np.sqrt(np.dot(y, y)), -1, 1)
    return np.array([[1.0, r], [r, 1.0]])


@stands_for("numpy.quantile")
def quantile(a, q):
    ordered = np.array(primitives.ordered(np.asarray(a), True))
    position = (len(ordered) - 1) * q
    below = math.floor(position)
    low, high, part = ordered[below], ordered[min(below + 1, len(ordered) - 1)], position - below
    return high - (high - low) * (1 - part) if part >= 0.5 else low + (high - low) * part


@stands_for("numpy.percentile")
def percentile(a, q):
    return np.quantile(a, q / 100)


@stands_for("array.mean")
def array_mean(a):
    return np.divide(np.sum(a), len(a))


@stands_for("array.std")
def array_std(a):
    return np.sqrt(np.var(a))


@stands_for("array.median")
def array_median(a):
    if len(a) == 0:
        return np.float64(np.nan)
    ordered = np.array(primitives.ordered(a, True))
    return (ordered[(len(a) - 1) // 2] + ordered[len(a) // 2]) / 2


def _place_of(a, wanted):
    for place, value in enumerate(a):
        if value == wanted or np.isnan(value):
            return np.add(place, 0)
    return np.add(0, 0)


@stands_for("array.argmax")
def array_argmax(a):
    return _place_of(a, np.max(a))


@stands_for("array.argmin")
def array_argmin(a):
    return _place_of(a, np.min(a))
