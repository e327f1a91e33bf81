"""The candles that an indicator is asked about."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from fastcore import checks
from fastcore.checks import Floats, Ints
from fastcore.errors import InvalidInput, did_you_mean
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME

SOURCE_TYPES = ("open", "close", "high", "low", "volume", "hl2", "hlc3", "ohlc4")
_COLUMNS = {"time": TIME, "open": OPEN, "close": CLOSE, "high": HIGH, "low": LOW, "volume": VOLUME}
# The order of the additions is Jesse's, because it decides the last bit.
_BLENDS: dict[str, Callable[[Callable[[str], Floats]], Floats]] = {
    "hl2": lambda get: (get("high") + get("low")) / 2,
    "hlc3": lambda get: (get("high") + get("low") + get("close")) / 3,
    "ohlc4": lambda get: (get("open") + get("high") + get("low") + get("close")) / 4,
}


def shifted(values: Floats, lag: int) -> Floats:
    """Return ``values`` as they were ``lag`` places earlier, with NaN before the start."""
    if not lag:
        return values
    earlier = np.empty_like(values)
    earlier[..., :lag] = np.nan
    earlier[..., lag:] = values[..., :-lag]
    return earlier


class Bars:
    """Closed candles in Jesse's column order, which keep the series that indicators share.

    Make one for each market and do not change its rows.

    Args:
        rows: The candles. In Fortran order, they are read without a copy.

    >>> Bars([[0, 100, 104, 106, 98, 10]]).source("hl2").tolist()
    [102.0]
    """

    def __init__(self, rows: ArrayLike) -> None:
        self.rows: Floats = np.asarray(rows, dtype=np.float64)
        if self.rows.ndim != 2 or self.rows.shape[1] != 6:
            checks.candle_rows("bars", self.rows)
        self._series: dict[str, Floats] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def source(self, name: str) -> Floats:
        """Return one of Jesse's ``source_type`` series, or ``time``."""
        series = self._series.get(name)
        if series is None:
            if name in _COLUMNS:
                series = np.ascontiguousarray(self.rows[:, _COLUMNS[name]])
                if not series.flags.writeable:
                    series = series.copy()  # Numba would compile again for a read-only array
            elif name in _BLENDS:
                series = _BLENDS[name](self.source)
            else:
                hint = did_you_mean(str(name), SOURCE_TYPES)
                raise InvalidInput(f"source_type must be one of {', '.join(SOURCE_TYPES)}, not {name!r}.{hint}")
            self._series[name] = series
        return series


class FormingBars:
    """A higher timeframe as a strategy sees it: at step ``i``, ``closed[:index[i]]`` and then ``newest[i]``.

    Args:
        closed: The higher timeframe's whole bars.
        newest: For each step, the bar that is forming.
        index: For each step, how many whole bars come before that one.

    >>> rows = [[0, 100, 104, 106, 98, 10], [60_000, 104, 107, 108, 103, 5]]
    >>> FormingBars.from_bars(rows, group=[0, 0]).newest.source("high").tolist()
    [106.0, 108.0]
    """

    def __init__(self, closed: ArrayLike, newest: ArrayLike, index: ArrayLike) -> None:
        self.closed = Bars(closed)
        self.newest = Bars(newest)
        self.index: Ints = np.array(index, dtype=np.int64)
        if self.index.shape != (len(self.newest),) or np.any((self.index < 0) | (self.index > len(self.closed))):
            raise InvalidInput(f"index needs one position from 0 to {len(self.closed)} for each newest row.")

    def __len__(self) -> int:
        return len(self.newest)

    @classmethod
    def from_bars(cls, rows: ArrayLike, group: ArrayLike) -> "FormingBars":
        """Merge trading bars into higher ones. Neighbours with the same ``group`` value form one bar."""
        bars, labels = checks.candle_rows("rows", rows), np.asarray(group)
        if not len(bars) or labels.shape != (len(bars),):
            raise InvalidInput("rows must not be empty, and group needs one value for each row.")
        opens = np.concatenate(([True], labels[1:] != labels[:-1]))
        starts, index = np.flatnonzero(opens), np.cumsum(opens) - 1
        sizes = np.diff(starts, append=len(bars))
        newest = bars.copy()
        for phase in range(1, sizes.max()):
            at = starts[sizes > phase] + phase
            newest[at, TIME], newest[at, OPEN] = newest[at - 1, TIME], newest[at - 1, OPEN]
            newest[at, HIGH] = np.maximum(newest[at - 1, HIGH], bars[at, HIGH])
            newest[at, LOW] = np.minimum(newest[at - 1, LOW], bars[at, LOW])
            newest[at, VOLUME] += newest[at - 1, VOLUME]
        return cls(newest[starts + sizes - 1], newest, index)
