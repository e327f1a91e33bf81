"""NumPy's reductions over the last bars of a series, in NumPy's order of addition so that ties fall the same way."""

import numpy as np
from numba import njit

from fastcore.checks import Floats, Ints
from fastcore.engine._jit import codes

FUNCTIONS = ("max", "min", "argmax", "argmin", "sum", "mean", "std", "median")
_MAX, _MIN, _ARGMAX, _ARGMIN, _SUM, _MEAN, _STD, _MEDIAN = codes(len(FUNCTIONS))
_BLOCK = 128


@njit(nogil=True, _nrt=False)
def _block_sum_nb(values: Floats, start: int, stop: int) -> float:
    a = b = c = d = e = f = g = h = 0.0
    whole = start + (stop - start) // 8 * 8
    for i in range(start, whole, 8):
        a, b, c, d = a + values[i], b + values[i + 1], c + values[i + 2], d + values[i + 3]
        e, f, g, h = e + values[i + 4], f + values[i + 5], g + values[i + 6], h + values[i + 7]
    total = ((a + b) + (c + d)) + ((e + f) + (g + h))
    for i in range(whole, stop):
        total += values[i]
    return total


@njit(nogil=True, _nrt=False)
def pairwise_sum_nb(values: Floats, start: int, stop: int) -> float:
    """Equal to NumPy's sum bit for bit up to about 250 values, and to rounding beyond."""
    if stop - start <= _BLOCK:
        return _block_sum_nb(values, start, stop)
    middle = start + (stop - start) // 16 * 8
    return _block_sum_nb(values, start, middle) + _block_sum_nb(values, middle, stop)


@njit(nogil=True, _nrt=False)
def _extreme_at_nb(values: Floats, start: int, stop: int, sign: float) -> int:
    best, record = start, -np.inf
    for i in range(start, stop):
        value = values[np.uint64(i)] * sign
        if value != value:
            return i
        if value > record:
            best, record = i, value
    return best


@njit(nogil=True, _nrt=False)
def _median_nb(values: Floats, start: int, stop: int, ordered: Floats) -> float:
    count = stop - start
    for i in range(count):
        value, at = values[start + i], i
        if value != value:
            return np.nan
        while at and ordered[at - 1] > value:
            ordered[at] = ordered[at - 1]
            at -= 1
        ordered[at] = value
    return (ordered[(count - 1) // 2] + ordered[count // 2]) / 2


@njit(cache=True, nogil=True, error_model="numpy")
def window_nb(function: int, closed: Floats, newest: Floats, index: Ints, length: int) -> Floats:
    """For each i, reduce the last ``length`` of ``closed[:index[i]]`` followed by ``newest[i]``."""
    values, spare, out = closed.copy(), np.empty(min(length, len(closed))), np.empty(len(index))
    for i in range(len(index)):
        stop = index[i] + 1
        start = max(stop - length, 0)
        count, values[stop - 1] = stop - start, newest[i]
        if function <= _ARGMIN:
            at = _extreme_at_nb(values, start, stop, 1.0 if function in (_MAX, _ARGMAX) else -1.0)
            out[i] = values[at] if function <= _MIN else at - start
        elif function == _MEDIAN:
            out[i] = _median_nb(values, start, stop, spare)
        else:
            out[i] = pairwise_sum_nb(values, start, stop) / (1 if function == _SUM else count)
            if function == _STD:
                for j in range(count):
                    spare[j] = (values[start + j] - out[i]) ** 2
                out[i] = np.sqrt(pairwise_sum_nb(spare, np.int64(0), count) / count)
        values[stop - 1] = closed[stop - 1]
    return out


@njit(nogil=True, fastmath=False)
def _difference_nb(a: float, b: float) -> float:
    """A subtraction that the compiler may not merge into the sums around it."""
    return a - b


@njit(nogil=True, _nrt=False, error_model="numpy", fastmath={"reassoc"})
def _covariance_nb(a: Floats, b: Floats) -> float:
    """Taken about the newest values, which lie near the means, so that large prices cancel before they multiply."""
    sum_a = sum_b = products = 0.0
    for i in range(len(a)):
        x, y = _difference_nb(a[i], a[-1]), _difference_nb(b[i], b[-1])
        sum_a, sum_b, products = sum_a + x, sum_b + y, products + x * y
    return (products - sum_a * sum_b / len(a)) / len(a)


@njit(cache=True, nogil=True, error_model="numpy")
def covariance_nb(closed: Floats, newest: Floats, index: Ints, length: int) -> Floats:
    """Like ``window_nb``, for the two series in the rows of ``closed`` and ``newest``."""
    a, b, out = closed[0].copy(), closed[1].copy(), np.empty(len(index))
    for i in range(len(index)):
        last = index[i]
        a[last], b[last], start = newest[0, i], newest[1, i], max(last + 1 - length, 0)
        out[i] = _covariance_nb(a[start : last + 1], b[start : last + 1])
        a[last], b[last] = closed[0, last], closed[1, last]
    return out
