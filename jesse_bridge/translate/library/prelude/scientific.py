"""SciPy."""

# mypy: allow-untyped-defs, no-check-untyped-defs

from typing import NamedTuple

import numpy as np

from jesse_bridge.translate.library import primitives
from jesse_bridge.translate.library.prelude import stands_for


class _Line(NamedTuple):
    slope: float
    intercept: float
    rvalue: float
    pvalue: float
    stderr: float


@stands_for("scipy.stats.linregress")
def linregress(x, y):
    slope, intercept = np.polyfit(x, y, 1)
    r = np.nan_to_num(np.corrcoef(x, y)[0, 1])
    error = np.sqrt((1 - r * r) * np.var(y) / np.var(primitives.alongside(x, y)) / (len(y) - 2))
    return _Line(slope, intercept, r, primitives.untranslated("The p-value of linregress()"), error)


@stands_for("scipy.stats.zscore")
def zscore(a, ddof=0):
    return (np.asarray(a) - np.mean(a)) / np.std(a, ddof=ddof)


@stands_for("scipy.stats.percentileofscore")
def percentileofscore(a, score):
    below, up_to = np.sum(np.asarray(a) < score), np.sum(np.asarray(a) <= score)
    rank = np.divide((below + up_to + int(below < up_to)) * 50.0, len(a))
    return np.where(np.any(np.isnan(a)) | np.isnan(score), np.nan, rank)


@stands_for("scipy.signal.argrelextrema")
def argrelextrema(data, comparator, order=1):
    places, last = [], len(data) - 1
    for place in range(len(data)):
        for reach in range(1, order + 1):
            value = data[place]
            if not (
                comparator(value, data[min(place + reach, last)]) and comparator(value, data[max(place - reach, 0)])
            ):
                break
        else:
            places.append(place)
    return (np.array(places, int),)
