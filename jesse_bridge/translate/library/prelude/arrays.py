"""NumPy's functions of each element, and those that reduce an array to a number."""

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


@stands_for("numpy.log1p")
def log1p(x):
    return np.log(np.add(x, 1.0))


@stands_for("numpy.fmax")
def fmax(x1, x2):
    return np.where(np.isnan(x1), x2, np.where(np.isnan(x2), x1, np.maximum(x1, x2)))


@stands_for("numpy.fmin")
def fmin(x1, x2):
    return np.where(np.isnan(x1), x2, np.where(np.isnan(x2), x1, np.minimum(x1, x2)))


@stands_for("numpy.maximum.reduce")
def maximum_of_rows(array):
    return across(np.maximum, array)


@stands_for("numpy.minimum.reduce")
def minimum_of_rows(array):
    return across(np.minimum, array)


def across(join, rows):
    joined = rows[0]
    for row in rows[1:]:
        joined = join(joined, row)
    return joined


@stands_for("rows.reduced")
def reduced_rows(function, name, rows, axis):
    if axis is None:
        primitives.require(name in ("max", "min", "sum", "mean"), "This is translated only along one axis of rows.")
        return function([function(row) for row in rows])
    if axis != 0:
        return np.array([function(row) for row in rows])
    primitives.require(name in ("max", "min", "sum", "mean"), "This is not translated across rows.")
    joined = across({"max": np.maximum, "min": np.minimum}.get(name, np.add), [np.asarray(row) for row in rows])
    return joined / len(rows) if name == "mean" else joined


@stands_for("numpy.degrees", "numpy.rad2deg")
def degrees(x):
    return np.multiply(x, 180 / math.pi)


@stands_for("numpy.clip")
def clip(a, a_min, a_max):
    raised = a if a_min is None else np.maximum(a, a_min)
    return raised if a_max is None else np.minimum(raised, a_max)


@stands_for("numpy.nan_to_num")
def nan_to_num(x, nan=0.0, posinf=1.7976931348623157e308, neginf=-1.7976931348623157e308):
    return np.where(np.isnan(x), nan, np.where(np.isfinite(x), x, np.where(x > 0, posinf, neginf)))


@stands_for("numpy.count_nonzero")
def count_nonzero(a):
    return int(np.sum(np.asarray(a) != 0))


@stands_for("numpy.any")
def numpy_any(a):
    return np.sum(np.asarray(a) != 0) > 0


@stands_for("numpy.all")
def numpy_all(a):
    return np.sum(np.asarray(a) == 0) == 0


@stands_for("numpy.array_equal")
def array_equal(a1, a2):
    primitives.note_pairing(a1, a2)
    return len(a1) == len(a2) and bool(np.all(np.equal(a1, a2)))


@stands_for("numpy.intersect1d")
def intersect1d(ar1, ar2, assume_unique=False, return_indices=False):
    """It mends bars that do not pair off, so most runs never reach it. Those that do are left to Jesse."""
    primitives.assume(False, "the bars of these symbols to pair off, since np.intersect1d() is not translated")


@stands_for("numpy.ptp")
def ptp(a):
    return np.max(a) - np.min(a)


@stands_for("numpy.dot")
def dot(a, b):
    return np.sum(np.multiply(np.asarray(a), np.asarray(b)))


@stands_for("numpy.average")
def average(a, weights=None):
    if weights is None:
        return np.mean(a)
    if np.sum(weights) == 0:
        raise ZeroDivisionError("the weights sum to zero")
    return np.dot(a, weights) / np.sum(weights)


@stands_for("numpy.std")
def std(a, axis=None, ddof=0):
    return primitives.deviation(a, axis) if ddof == 0 else np.sqrt(np.var(a, ddof=ddof))


@stands_for("numpy.var")
def var(a, ddof=0):
    if primitives.is_series(a) or primitives.is_long(a):
        return np.square(primitives.deviation(a)) * len(a) / np.maximum(len(a) - ddof, 0)
    a = np.asarray(a)
    return np.sum(np.square(a - np.mean(a))) / np.maximum(len(a) - ddof, 0)


def _centred(x, y):
    x, y = np.asarray(primitives.alongside(x, y)), np.asarray(primitives.alongside(y, x))
    return x - np.mean(x), y - np.mean(y)


@stands_for("numpy.polyfit")
def polyfit(x, y, deg):
    primitives.require(deg == 1, "np.polyfit() is translated only for a straight line.")
    across, up = _centred(x, y)
    slope = np.dot(across, up) / np.dot(across, across)
    return np.array([slope, np.mean(y) - slope * np.mean(primitives.alongside(x, y))])


@stands_for("numpy.polyval")
def polyval(p, x):
    value = 0.0
    for coefficient in p:
        value = value * x + coefficient
    return value


@stands_for("numpy.cov")
def cov(m, y, ddof=1):
    x, y = _centred(m, y)
    shared, count = np.dot(x, y), len(x) - ddof
    return np.array([[np.dot(x, x) / count, shared / count], [shared / count, np.dot(y, y) / count]])


@stands_for("numpy.corrcoef")
def corrcoef(x, y):
    x, y = _centred(x, y)
    r = np.clip(np.dot(x, y) / np.sqrt(np.dot(x, x)) / np.sqrt(np.dot(y, y)), -1, 1)
    return np.array([[1.0, r], [r, 1.0]])


@stands_for("jesse.utils.calculate_alpha_beta")
def alpha_and_beta(returns1, returns2):
    beta, alpha = polyfit(returns2, returns1, 1)
    primitives.assume(np.isfinite(beta), "returns that vary, and hold no NaN")
    return alpha, beta


def _ordered(a):
    """The numbers in order. One NaN makes them all NaN."""
    if (ordered := primitives.ordered(a, True)) is not None:
        return np.array(ordered)
    return np.sort(_without_nan(a, 0.0)) + (np.nan if np.any(np.isnan(a)) else 0.0)


@stands_for("numpy.quantile")
def quantile(a, q):
    ordered = _ordered(np.asarray(a))

    def at(share):
        position = (len(ordered) - 1) * share
        below = math.floor(position)
        low, high, part = ordered[below], ordered[min(below + 1, len(ordered) - 1)], position - below
        return high - (high - low) * (1 - part) if part >= 0.5 else low + (high - low) * part

    return at(q) if primitives.is_number(q) else np.array([at(share) for share in q])


@stands_for("numpy.percentile")
def percentile(a, q):
    return quantile(a, np.divide(q, 100))


@stands_for("array.median", "long.numpy.median")
def median(a):
    if len(a) == 0:
        return np.float64(np.nan)
    ordered = _ordered(np.asarray(a))
    return (ordered[(len(a) - 1) // 2] + ordered[len(a) // 2]) / 2


def _known(a):
    a = np.asarray(a)
    return a[~np.isnan(a)]


@stands_for("numpy.nanmedian")
def nanmedian(a):
    return np.median(_known(a))


@stands_for("numpy.nanpercentile")
def nanpercentile(a, q):
    return percentile(_known(a), q)


@stands_for("numpy.nanvar")
def nanvar(a, ddof=0):
    count = np.sum(~np.isnan(a))
    if primitives.is_series(a) and count == len(a):
        return np.var(a, ddof=ddof)
    return np.nansum(np.square(a - np.nanmean(a))) / np.maximum(count - ddof, 0)


@stands_for("numpy.nanstd")
def nanstd(a, ddof=0):
    return np.sqrt(nanvar(np.asarray(a), ddof))


def _without_nan(a, filler):
    return np.where(np.isnan(a), filler, a)


@stands_for("numpy.nansum")
def nansum(a):
    return np.sum(_without_nan(a, 0.0))


@stands_for("numpy.nanmean")
def nanmean(a):
    return np.nansum(a) / np.sum(~np.isnan(a))


@stands_for("numpy.nanmax")
def nanmax(a):
    return np.float64(np.nan) if np.all(np.isnan(a)) else np.max(_without_nan(a, -np.inf))


@stands_for("numpy.nanmin")
def nanmin(a):
    return np.float64(np.nan) if np.all(np.isnan(a)) else np.min(_without_nan(a, np.inf))


@stands_for("numpy.nanargmax")
def nanargmax(a):
    return np.argmax(_without_nan(a, -np.inf))


@stands_for("numpy.nanargmin")
def nanargmin(a):
    return np.argmin(_without_nan(a, np.inf))


@stands_for("numpy.linalg.norm")
def norm(x):
    return np.sqrt(dot(x, x))


@stands_for("numpy.prod")
def prod(a):
    product = np.float64(1)
    for value in a:
        product = product * value
    return product


@stands_for("numpy.searchsorted")
def searchsorted(a, v, side="left"):
    primitives.require(side == "left" or side == "right", "np.searchsorted() needs 'left' or 'right' as its side.")
    v, place, previous = float(v), 0, -np.inf
    for value in a:
        primitives.assume(previous <= value, "np.searchsorted() to be given sorted numbers")
        place, previous = place + (not (value >= v if side == "left" else value > v)), value
    return np.add(place, 0)


@stands_for("array.mean", "long.numpy.mean")
def array_mean(a):
    return np.divide(np.sum(a), len(a))


@stands_for("array.std")
def array_std(a):
    return np.sqrt(np.var(a))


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


# Reductions in the engine. Each goes through its values once, so over the whole history it becomes a column.


@stands_for("long.numpy.sum")
def long_sum(a):
    total = np.float64(0)
    for value in a:
        total = total + value
    return total


@stands_for("long.numpy.std")
def long_std(a):
    """Welford's method."""
    mean = squares = np.float64(0)
    for place, value in enumerate(a):
        step = value - mean
        mean = mean + step / (place + 1)
        squares = squares + step * (value - mean)
    return np.sqrt(squares / len(a))


def _extreme(a, sign):
    """The first largest or smallest value, and its place. A NaN beats them all."""
    best, at = np.float64(-sign * np.inf), 0
    for place, value in enumerate(a):
        if best == best and not sign * value <= sign * best:
            best, at = np.float64(value), place
    return best, at


@stands_for("long.numpy.max")
def long_max(a):
    return _extreme(a, 1)[0]


@stands_for("long.numpy.min")
def long_min(a):
    return _extreme(a, -1)[0]


@stands_for("long.numpy.argmax")
def long_argmax(a):
    return _extreme(a, 1)[1]


@stands_for("long.numpy.argmin")
def long_argmin(a):
    return _extreme(a, -1)[1]
