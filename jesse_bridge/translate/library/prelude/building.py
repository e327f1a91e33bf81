"""NumPy's and Jesse's functions that make arrays. Over the whole history, their loops become columns."""

# mypy: allow-untyped-defs, no-check-untyped-defs

import math

import numpy as np

from jesse_bridge.translate.library import primitives
from jesse_bridge.translate.library.prelude import stands_for


@stands_for("numpy.full")
def full(shape, fill_value, dtype=None):
    return primitives.filled(shape, np.array(fill_value, dtype))


@stands_for("numpy.zeros", "numpy.empty")
def zeros(shape, dtype=float):
    return full(shape, 0, dtype)


@stands_for("numpy.ones")
def ones(shape, dtype=float):
    return full(shape, 1, dtype)


@stands_for("numpy.full_like")
def full_like(a, fill_value, dtype=None):
    return full(np.asarray(a).shape, fill_value, dtype or primitives.kind(a))


@stands_for("numpy.zeros_like", "numpy.empty_like")
def zeros_like(a, dtype=None):
    return full_like(a, 0, dtype)


@stands_for("numpy.ones_like")
def ones_like(a, dtype=None):
    return full_like(a, 1, dtype)


@stands_for("numpy.arange")
def arange(start, stop=None, step=1, dtype=None):
    first, end = (0, start) if stop is None else (start, stop)
    if primitives.kind(first + end + step) is int:
        return np.asarray(primitives.counting(first, end, step), dtype)
    return np.asarray(
        first + primitives.counting(0, math.ceil((end - first) / step), 1) * (first + step - first), dtype
    )


@stands_for("numpy.linspace")
def linspace(start, stop, num=50):
    places = np.arange(num)
    return np.where((places == num - 1) & (num > 1), stop, places * ((stop - start) / max(num - 1, 1)) + start)


@stands_for("array.tolist")
def tolist(a):
    if (series := primitives.as_python(a)) is not None:
        return series
    return [value.item() if primitives.is_number(value) else [part.item() for part in value] for value in a]


# Joining and moving


def _of_either(first, place, second, dtype):
    return np.array(first[place] if place < len(first) else second[place - len(first)], dtype)


@stands_for("numpy.append")
def append(arr, values):
    first, second = (np.array([part] if primitives.is_number(part) else part) for part in (arr, values))
    if (series := primitives.preceded(second, first)) is not None:
        return series
    if not (primitives.is_long(first) or primitives.is_long(second)):
        return np.array([*first, *second])
    kinds = primitives.kind(first), primitives.kind(second)
    dtype = float if kinds[0] is float or kinds[1] is float else int if kinds[0] is int else kinds[1]
    return primitives.by_place(len(first) + len(second), _of_either, first, second, dtype)


@stands_for("numpy.concatenate", "numpy.hstack")
def concatenate(arrays):
    whole = np.array(arrays[-1])
    for part in arrays[-2::-1]:
        whole = append(part, whole)
    return whole


@stands_for("numpy.pad")
def pad(array, pad_width, mode="constant", constant_values=0):
    primitives.require(
        primitives.is_number(constant_values) and (mode == "constant" or mode == "edge"),
        "np.pad() is translated only with one constant, or with mode='edge'.",
    )
    before, after = (pad_width, pad_width) if primitives.is_number(pad_width) else pad_width
    first, last = (array[0], array[-1]) if mode == "edge" else (constant_values, constant_values)
    padded = append(np.full(primitives.steady(before), first, primitives.kind(array)), array)
    return padded if after == 0 else append(padded, np.full(after, last, primitives.kind(array)))


@stands_for("numpy.insert")
def insert(arr, obj, values):
    new = np.array(values, primitives.kind(arr))
    return append(new, arr) if obj == 0 else concatenate((arr[:obj], new, arr[obj:]))


@stands_for("numpy.delete")
def delete(arr, obj):
    primitives.require(primitives.is_number(obj), "np.delete() is translated only for one place.")
    return append(arr[:obj], arr[obj:][1:])


def _slope(f, place):
    before, after = max(place - 1, 0), min(place + 1, len(f) - 1)
    return np.divide(f[after] - f[before], after - before)


@stands_for("numpy.gradient")
def gradient(f):
    return primitives.by_place(len(f), _slope, np.array(f))


@stands_for("numpy.histogram")
def histogram(a, bins=10, range=None, weights=None):
    primitives.require(primitives.is_number(bins), "np.histogram() is translated only for a number of equal bins.")
    low, high = range or (np.min(a), np.max(a))
    primitives.assume(low < high, "the values of np.histogram() to vary")
    counts, edges = np.zeros(bins, int if weights is None else float), linspace(low, high, bins + 1)
    for place, value in enumerate(a):
        if low <= value <= high:
            at = min(int((value - low) / (high - low) * bins), bins - 1)
            at += int(value >= edges[at + 1] and at < bins - 1) - int(value < edges[at])  # rounding may miss by one
            counts[at] += 1 if weights is None else weights[place]
    return counts, edges


@stands_for("jesse.helpers.same_length")
def same_length(bigger, shorter):
    return append(np.full(primitives.steady(len(bigger) - len(shorter)), np.nan), shorter)


@stands_for("numpy.diff")
def diff(a, n=1, prepend=None):
    a = np.asarray(a)
    if prepend is not None:
        primitives.require(n == 1, "np.diff() is translated with prepend only for the first difference.")
        first = prepend if primitives.is_number(prepend) else prepend[0]
        primitives.require(primitives.is_number(prepend) or len(prepend) == 1, "np.diff() can prepend only one value.")
        return a - shift(a, 1, first)
    for _ in range(n):
        a = a[1:] - a[:-1]
    return a


def _moved(a, place, num, filler):
    return a[place - num] if 0 <= place - num < len(a) else filler


@stands_for("jesse.helpers.np_shift")
def shift(arr, num, fill_value=0):
    filler = np.array(fill_value, primitives.kind(arr))
    if (series := primitives.shifted(arr, num, filler)) is not None:
        return series
    return primitives.by_place(len(arr), _moved, np.array(arr), num, filler)


def _wrapped(a, place, count):
    return a[(place - count) % len(a)]


@stands_for("numpy.roll")
def roll(a, shift):
    if shift == 1 and (series := primitives.shifted(a, 1, a[-1])) is not None:
        return series
    return primitives.by_place(len(a), _wrapped, np.array(a), shift)


@stands_for("numpy.flip")
def flip(m):
    return np.asarray(m)[::-1]


# Running values


def _accumulated(join, a, dtype, start):
    running, so_far = np.zeros(len(a), dtype), np.array(start, dtype)
    for place in range(len(a)):
        so_far = join(so_far, a[place])
        running[place] = so_far
    return running


@stands_for("numpy.cumsum")
def cumsum(a, dtype=None):
    return _accumulated(np.add, a, dtype or (float if primitives.kind(a) is float else int), 0)


@stands_for("numpy.nancumsum")
def nancumsum(a):
    return cumsum(np.where(np.isnan(a), 0.0, a))


@stands_for("numpy.cumprod")
def cumprod(a):
    return _accumulated(np.multiply, a, float if primitives.kind(a) is float else int, 1)


@stands_for("numpy.maximum.accumulate")
def running_maximum(array):
    return _accumulated(np.maximum, array, primitives.kind(array), array[0])


@stands_for("numpy.minimum.accumulate")
def running_minimum(array):
    return _accumulated(np.minimum, array, primitives.kind(array), array[0])


@stands_for("jesse.helpers.np_ffill")
def forward_filled(arr):
    return _accumulated(lambda last, value: last if np.isnan(value) else value, arr, float, np.nan)


@stands_for("jesse.utils.streaks")
def streaks(series, use_diff=True):
    def extended(streak, step):
        return max(streak, 0) + 1 if step > 0 else min(streak, 0) - 1 if step < 0 else 0

    return _accumulated(extended, np.diff(series) if use_diff else series, float, 0)


# Places and order


@stands_for("numpy.flatnonzero")
def flatnonzero(a):
    return np.arange(len(a))[np.asarray(a) != 0]


@stands_for("numpy.nonzero")
def nonzero(a):
    return (flatnonzero(a),)


@stands_for("numpy.sort")
def sort(a):
    if (ordered := primitives.ordered(a)) is not None:
        return np.array(ordered)
    ordered, gap = np.array(a), len(a)
    primitives.assume(not np.any(np.isnan(ordered)), "the values that are sorted not to be NaN")
    while gap > 1:  # Shell's sort
        gap = max(gap * 5 // 11, 1)
        for place in range(gap, len(ordered)):
            value, hole = ordered[place], place
            while hole >= gap and value < ordered[hole - gap]:
                ordered[hole] = ordered[hole - gap]
                hole -= gap
            ordered[hole] = value
    return ordered


@stands_for("numpy.argsort")
def argsort(a, kind=None):
    places = [place for place in range(len(a))]  # noqa: C416
    places.sort(key=lambda place: a[place])
    if kind != "stable":
        are_distinct = all(a[places[at - 1]] != a[places[at]] for at in range(1, len(places)))
        primitives.assume(are_distinct, "kind='stable' in np.argsort(), as some values are equal")
    return np.array(places)


@stands_for("numpy.unique")
def unique(ar):
    ordered = sort(ar)
    return np.array([ordered[at] for at in range(len(ordered)) if at == 0 or ordered[at] != ordered[at - 1]])


# Windows


def _of_window(a, place, length, function, padded):
    if place + 1 < length and not padded:
        return np.float64(np.nan)
    return np.float64(function(a[max(place + 1 - length, 0) : place + 1]))


@stands_for("array.over_windows")
def over_windows(a, length, function, padded=False):
    """A function of each element and those just before it. It is NaN where they are too few, unless ``padded``."""
    if (series := primitives.over_windows(a, length, function, padded)) is not None:
        return series
    return primitives.by_place(len(a), _of_window, np.array(a), length, function, padded)


@stands_for("numpy.convolve")
def convolve(a, v, mode="full"):
    primitives.require(mode == "valid", "np.convolve() is translated only with mode='valid'.")
    primitives.assume(len(v) <= len(a), "the weights of np.convolve() to be no longer than the values")
    return over_windows(a, len(v), lambda window: np.dot(window, np.asarray(v)[::-1]))[len(v) - 1 :]


@stands_for("numpy.lib.stride_tricks.sliding_window_view")
class Windows:
    def __init__(self, x, window_shape):
        self._values, self._length = x, window_shape

    def __len__(self):
        return len(self._values) - self._length + 1

    def _reduced(self, function, axis):
        primitives.require(axis == 1 or axis == -1, "Sliding windows are reduced only along axis 1.")
        return over_windows(self._values, self._length, function)[self._length - 1 :]

    def max(self, axis=None):
        return self._reduced(np.max, axis)

    def min(self, axis=None):
        return self._reduced(np.min, axis)

    def sum(self, axis=None):
        return self._reduced(np.sum, axis)

    def mean(self, axis=None):
        return self._reduced(np.mean, axis)

    def std(self, axis=None):
        return self._reduced(np.std, axis)


# Jesse's indicators, of values that only the run knows


def _answer(line, sequential):
    return line if sequential else line[-1]


@stands_for("loops.sma")
def sma(values, period=5, source_type="close", sequential=False):
    return _answer(over_windows(values, period, np.nanmean), sequential)


@stands_for("loops.stddev")
def stddev(values, period=5, nbdev=1, source_type="close", sequential=False):
    return _answer(over_windows(values, period, np.std) * nbdev, sequential)


@stands_for("loops.wma")
def wma(values, period=30, source_type="close", sequential=False):
    weighted = over_windows(values, period, lambda window: np.average(window, weights=np.arange(1, period + 1)))
    return _answer(weighted, sequential)


@stands_for("loops.ema")
def ema(values, period=5, source_type="close", sequential=False):
    primitives.assume(len(values) >= period, "as many values as the period of ta.ema()")
    share = 2 / (period + 1)
    line, level = np.zeros(len(values)), np.float64(0)
    for place in range(len(values)):
        level = share * values[place] + (1 - share) * level if place else np.float64(values[place])
        line[place] = level
    return _answer(line, sequential)


@stands_for("loops.rsi")
def rsi(values, period=14, source_type="close", sequential=False):
    line, gain, loss = np.full(len(values), np.nan), np.float64(0), np.float64(0)
    for place in range(1, len(values)):
        change = np.float64(values[place] - values[place - 1])
        primitives.assume(change == change, "the values of ta.rsi() not to be NaN")
        kept = period if place <= period else period - 1
        gain, loss = (gain * kept + max(change, 0.0)) / period, (loss * kept + max(-change, 0.0)) / period
        if place >= period:
            line[place] = 100.0 if loss == 0 else 100 - 100 / (1 + gain / loss)
    return _answer(line, sequential)
