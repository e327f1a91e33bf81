"""TA-Lib's commonest functions, of values that only the run knows. The others, and all columns, are the library's."""

# mypy: allow-untyped-defs, no-check-untyped-defs

import numpy as np

from jesse_bridge.translate.library import primitives
from jesse_bridge.translate.library.prelude import stands_for


@stands_for("loops.talib.start")
def start(real):
    """The ``first`` that the others take. TA-Lib skips leading NaN; what it makes of a later one varies by version."""
    first = known = 0
    for value in real:
        known += int(value == value)
        first += int(known == 0)
    primitives.assume(first + known == len(real), "the values given to TA-Lib not to be NaN once they have begun")
    return first


def _blank(real, period, shortest):
    primitives.assume(period >= shortest, "a period that TA-Lib accepts")
    return np.full(len(real), np.nan)


def _over_windows(real, period, function):
    primitives.assume(period >= 2, "a period that TA-Lib accepts")
    return primitives.call("array.over_windows", real, period, function)


@stands_for("loops.talib.SMA")
def sma(real, first, timeperiod=30):
    line, total = _blank(real, timeperiod, 1), np.float64(0)
    for place, value in enumerate(real):
        if place >= first:
            total += value
        if place >= first + timeperiod - 1:
            line[place] = total / timeperiod
            total -= real[max(place + 1 - timeperiod, 0)]
    return line


@stands_for("loops.talib.EMA")
def ema(real, first, timeperiod=30):
    line, level, seeded = _blank(real, timeperiod, 1), np.float64(0), first + timeperiod - 1
    for place, value in enumerate(real):
        if place > seeded:
            line[place] = level = (value - level) * (2 / (timeperiod + 1)) + level if timeperiod > 1 else value
        elif place == seeded:
            line[place] = level = (level + value) / timeperiod
        elif place >= first:
            level += value
    return line


@stands_for("loops.talib.KAMA")
def kama(real, first, timeperiod=30):
    line = _blank(real, timeperiod, 1)
    level = travel = last = last_oldest = np.float64(0)
    for place, value in enumerate(real):
        age, oldest = place - first, real[max(place - timeperiod, 0)]
        travel = travel - (abs(oldest - last_oldest) if age > timeperiod else 0) + (abs(value - last) if age > 0 else 0)
        if age < timeperiod or timeperiod == 1:
            level = value
        else:
            efficiency = 1.0 if travel <= value - oldest or abs(travel) < 1e-14 else abs((value - oldest) / travel)
            speed = efficiency * (2 / 3 - 2 / 31) + 2 / 31
            level = (value - level) * (speed * speed) + level
        if age >= timeperiod or timeperiod == 1:
            line[place] = level
        last, last_oldest = value, oldest
    return line


@stands_for("loops.talib.RSI")
def rsi(real, first, timeperiod=14):
    line = _blank(real, timeperiod, 2)
    gain = loss = last = np.float64(0)
    for place, value in enumerate(real):
        change, age, last = value - last, place - first, value
        if age > 0:
            kept = 1 if age <= timeperiod else timeperiod - 1
            gain, loss = gain * kept + max(change, 0.0), loss * kept + max(-change, 0.0)
        if age >= timeperiod:
            gain, loss = gain / timeperiod, loss / timeperiod
            primitives.assume(gain + loss > 1e-14, "the values of talib.RSI() to vary")
            line[place] = 100 * (gain / (gain + loss))
    return line


@stands_for("loops.talib.WMA")
def wma(real, first, timeperiod=30):
    return _over_windows(real, timeperiod, lambda window: np.average(window, weights=np.arange(1, timeperiod + 1)))


@stands_for("loops.talib.MAX")
def highest(real, first, timeperiod=30):
    return _over_windows(real, timeperiod, np.max)


@stands_for("loops.talib.MIN")
def lowest(real, first, timeperiod=30):
    return _over_windows(real, timeperiod, np.min)


@stands_for("loops.talib.SUM")
def moving_sum(real, first, timeperiod=30):
    return _over_windows(real, timeperiod, np.sum)


@stands_for("loops.talib.STDDEV")
def deviation(real, first, timeperiod=5, nbdev=1.0):
    return _over_windows(real, timeperiod, np.std) * nbdev
