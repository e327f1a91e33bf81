"""Python's built-in functions and standard library."""

# mypy: allow-untyped-defs, no-check-untyped-defs

import copy
import math

import numpy as np

from jesse_bridge.translate.library import primitives
from jesse_bridge.translate.library.prelude import stands_for


@stands_for("builtins.any")
def builtins_any(values):
    if primitives.is_series(values):
        return bool(np.any(values))
    return any(value for value in values)


@stands_for("builtins.all")
def builtins_all(values):
    if primitives.is_series(values):
        return bool(np.all(values))
    return all(value for value in values)


@stands_for("builtins.pow")
def builtins_pow(base, exp):
    return base**exp


@stands_for("builtins.divmod")
def builtins_divmod(a, b):
    return a // b, a % b


@stands_for("builtins.map")
def builtins_map(function, values):
    return [function(value) for value in values]


@stands_for("builtins.filter")
def builtins_filter(function, values):
    return [value for value in values if (value if function is None else function(value))]


@stands_for("itertools.pairwise")
def pairwise(values):
    return zip(list(values)[:-1], list(values)[1:], strict=False)


@stands_for("itertools.accumulate")
def accumulate(iterable):
    sums = []
    for value in iterable:
        sums.append(sums[-1] + value if sums else value)
    return sums


@stands_for("itertools.islice")
def islice(iterable, first, *stop):
    return list(iterable)[first : stop[0]] if stop else list(iterable)[:first]


@stands_for("heapq.nlargest")
def nlargest(n, iterable, key=None):
    return sorted(iterable, key=key, reverse=True)[:n]


@stands_for("heapq.nsmallest")
def nsmallest(n, iterable, key=None):
    return sorted(iterable, key=key)[:n]


@stands_for("operator.itemgetter")
def itemgetter(item):
    return lambda value: value[item]


@stands_for("operator.attrgetter")
def attrgetter(attr):
    return lambda value: getattr(value, attr)


@stands_for("copy.deepcopy")
def deepcopy(x):
    if isinstance(x, list):
        return [deepcopy(value) for value in x]
    primitives.require(
        primitives.is_number(x) or isinstance(x, (dict, np.ndarray)), "Only lists, dicts and arrays are copied deeply."
    )
    return {key: deepcopy(value) for key, value in x.items()} if isinstance(x, dict) else copy.copy(x)


@stands_for("typing.cast")
def cast(kind, value):
    return value


@stands_for("math.fabs")
def math_fabs(x):
    return float(abs(x))


@stands_for("math.pow")
def math_pow(x, y):
    return float(x) ** y


@stands_for("math.isinf")
def math_isinf(x):
    return not (math.isfinite(x) or math.isnan(x))


@stands_for("math.copysign")
def math_copysign(x, y):
    return -float(abs(x)) if y < 0 or (y == 0 and np.divide(1.0, y) < 0) else float(abs(x))


@stands_for("math.degrees")
def math_degrees(x):
    return float(x) * (180 / math.pi)


@stands_for("math.radians")
def math_radians(x):
    return float(x) * (math.pi / 180)


@stands_for("math.isclose")
def math_isclose(a, b, *, rel_tol=1e-9, abs_tol=0.0):
    near = abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return bool(a == b or (near and math.isfinite(a) and math.isfinite(b)))


@stands_for("statistics.mean")
def statistics_mean(data):
    return sum(data) / len(data)


@stands_for("statistics.fmean")
def statistics_fmean(data):
    return float(sum(data) / len(data))


@stands_for("statistics.median")
def statistics_median(data):
    return np.median(data)


@stands_for("statistics.pstdev")
def statistics_pstdev(data):
    return float(np.std(data))


@stands_for("statistics.stdev")
def statistics_stdev(data):
    return float(np.std(data, ddof=1))


def _civil(days):
    """The year, month and day of a count of days since 1970, in years that start in March."""
    era, day = divmod(days + 719468, 146097)
    year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    return era * 400 + year + month // 10, (month + 2) % 12 + 1, day - (153 * month + 2) // 5 + 1


@stands_for("calendar.year_of")
def year_of(days):
    return _civil(days)[0]


@stands_for("calendar.month_of")
def month_of(days):
    return _civil(days)[1]


@stands_for("calendar.day_of")
def day_of(days):
    return _civil(days)[2]
