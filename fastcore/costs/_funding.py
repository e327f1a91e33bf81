"""Funding of a perpetual contract, as events: their interval differs between symbols and changes within one."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fastcore.checks import Floats, finite_vector
from fastcore.errors import InvalidInput
from fastcore.times import DAY_MS

USUAL_INTERVAL_MS = DAY_MS // 3


@dataclass(frozen=True)
class FundingGap:
    """Events are missing strictly between two times, in ms.

    >>> Funding(3_600_000 * np.array([0, 8, 24]), np.zeros(3)).gaps
    [FundingGap(after=28800000, before=86400000, missing=1)]
    """

    after: int
    before: int
    missing: int  # judged by the interval on either side


@dataclass(frozen=True, eq=False)
class Funding:
    """The payments of one contract.

    Args:
        times: When each was paid, in ms, rising.
        rates: Fractions of a position's value. Longs pay a positive rate and shorts earn it.

    >>> hour = 3_600_000
    >>> Funding(hour * np.array([0, 4, 8, 20, 24]), np.full(5, 0.0001)).gaps[0].missing
    2
    """

    times: Floats = field(default_factory=lambda: np.empty(0))
    rates: Floats = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        for name in ("times", "rates"):
            object.__setattr__(self, name, finite_vector(name, getattr(self, name)))
        if len(self.times) != len(self.rates) or np.any(np.diff(self.times) <= 0):
            raise InvalidInput("Funding needs one rate for each time, and times that rise.")

    def __len__(self) -> int:
        return len(self.times)

    @classmethod
    def constant(cls, rate: float, start_ms: float, end_ms: float) -> "Funding":
        """Return ``rate`` paid at 00:00, 08:00 and 16:00 UTC, over at least the range given."""
        times = np.arange(start_ms // USUAL_INTERVAL_MS, end_ms // USUAL_INTERVAL_MS + 1.0) * USUAL_INTERVAL_MS
        return cls(times, np.full(len(times), rate))

    @cached_property
    def gaps(self) -> list[FundingGap]:
        """The intervals that are longer than both of their neighbours, or than 8 hours. A change of pace is neither."""
        if len(self) < 2:
            return []
        intervals = np.diff(self.times)
        padded = np.pad(intervals, 1, constant_values=USUAL_INTERVAL_MS)
        earlier, later = padded[:-2], padded[2:]
        found = np.flatnonzero((intervals > 1.25 * np.maximum(earlier, later)) | (intervals > 1.25 * USUAL_INTERVAL_MS))
        pace = np.minimum(np.minimum(earlier, later), USUAL_INTERVAL_MS)
        missing = np.maximum(np.rint(intervals / pace) - 1, 1)
        return [FundingGap(int(self.times[i]), int(self.times[i + 1]), int(missing[i])) for i in found]

    @property
    def daily_rate(self) -> float:
        """The mean rate a day, over the intervals that are no gap. NaN if there is none."""
        intervals = np.diff(self.times)
        known = ~np.isin(self.times[:-1], [gap.after for gap in self.gaps])
        return float(DAY_MS * self.rates[1:][known].sum() / intervals[known].sum()) if known.any() else np.nan

    def unknown(self, start_ms: int, end_ms: int) -> list[tuple[int, int]]:
        """Return the parts of ``start_ms < t <= end_ms`` in which a payment may have been made that is not here."""
        if not len(self):
            return [(start_ms, end_ms)]
        first_step, last_step = np.diff(self.times)[[0, -1]] if len(self) > 1 else (USUAL_INTERVAL_MS,) * 2
        first_due = int(self.times[0] - min(first_step, USUAL_INTERVAL_MS))
        next_due = int(self.times[-1] + min(last_step, USUAL_INTERVAL_MS))
        spans = [(start_ms, first_due), *((gap.after, gap.before) for gap in self.gaps), (next_due, end_ms)]
        cut = [(max(begins, start_ms), min(ends, end_ms)) for begins, ends in spans]
        return [(begins, ends) for begins, ends in cut if begins < ends]

    def last_paid(self, times: ArrayLike) -> Floats:
        """Return the rate last paid at or before each time: NaN before the first, and once it is overdue."""
        moments = np.asarray(times, dtype=np.float64)
        latest = np.searchsorted(self.times, moments, "right")
        age = moments - np.append(-np.inf, self.times)[latest]
        return np.where(age <= USUAL_INTERVAL_MS, np.append(np.nan, self.rates)[latest], np.nan)
