"""What is known about a series without reading its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from fastcore.candles._quality import find_flat_runs, find_gaps, find_spikes
from fastcore.candles._sessions import closed_periods, market_closes
from fastcore.checks import Floats, Ints
from fastcore.market import TIME
from fastcore.times import DAY_MS, MINUTE_MS, TIMEFRAMES

FUNDING = "funding"
"""Stands in place of a timeframe for a contract's funding events, which are rows of time and rate."""


def noun(timeframe: str) -> str:
    """Return what a message calls one row of a series."""
    return "funding event" if timeframe == FUNDING else "candle"


def closed_by(cutoff_ms: int | None, timeframe: str) -> float:
    """Return the latest opening time of a bar that has closed by the cut-off.

    Args:
        cutoff_ms: With None, every bar has.
        timeframe: Jesse's spelling, or ``FUNDING``.

    >>> closed_by(7_200_000, "1h")
    3600000
    """
    if cutoff_ms is None:
        return np.inf
    if timeframe == FUNDING:
        return cutoff_ms - 1
    return cutoff_ms - (31 * DAY_MS if timeframe == "1M" else TIMEFRAMES[timeframe] * MINUTE_MS)


@dataclass(frozen=True, eq=False)
class Summary:
    """The manifest's facts about the rows of one file."""

    first: int
    last: int
    count: int
    gaps: Ints
    flat_runs: Ints
    spikes: Ints

    @classmethod
    def of(cls, rows: Floats, timeframe: str) -> "Summary":
        first, last = int(rows[0, TIME]), int(rows[-1, TIME])
        if timeframe == FUNDING:
            none = np.empty((0, 2), np.int64)
            return cls(first, last, len(rows), none, none, none.ravel())
        minutes = TIMEFRAMES[timeframe]
        gaps = find_gaps(rows[:, TIME], minutes * MINUTE_MS)
        return cls(first, last, len(rows), gaps, find_flat_runs(rows, minutes), find_spikes(rows))


@dataclass(frozen=True)
class Series:
    """One exchange, symbol and timeframe, as far as a view shows it. Times are ms; ranges are half-open."""

    exchange: str
    symbol: str
    timeframe: str
    first: int  # when the first bar opens
    last: int  # when the last bar opens
    count: int
    closes: bool  # the market has closed hours
    gaps: Ints = field(compare=False, repr=False)  # every range without bars, closed hours included
    flat_runs: Ints = field(compare=False, repr=False)
    spikes: Ints = field(compare=False, repr=False)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.exchange, self.symbol, self.timeframe

    @property
    def minutes(self) -> int:
        return TIMEFRAMES[self.timeframe]

    @property
    def end(self) -> int:
        """When the last bar closes."""
        return self.last + self.minutes * MINUTE_MS

    @cached_property
    def holes(self) -> Ints:
        """The gaps in which the market was open."""
        if not self.closes:
            return self.gaps
        return self.gaps[~closed_periods(self.symbol, self.minutes * MINUTE_MS, self.first, self.end, self.gaps)]

    @cached_property
    def missing(self) -> Ints:
        """How many bars each hole lacks. In a market that closes, whole days are counted at its usual bars a day."""
        step = self.minutes * MINUTE_MS
        lengths = self.holes[:, 1] - self.holes[:, 0]
        bars = np.rint(lengths / step)
        if self.closes:
            open_share = self.count * step / max(self.end - self.first - lengths.sum(), step)
            bars = np.where(lengths > DAY_MS, np.rint(bars * min(open_share, 1)), bars)
        return np.maximum(bars, 1).astype(np.int64)


def join_summaries(exchange: str, symbol: str, timeframe: str, parts: Sequence[Summary], closes: bool | None) -> Series:
    step = TIMEFRAMES[timeframe] * MINUTE_MS
    pieces = [parts[0].gaps]
    for before, after in pairwise(parts):
        pieces += [find_gaps([before.last, after.first], step), after.gaps]
    gaps, first, last = np.concatenate(pieces), parts[0].first, parts[-1].last
    return Series(
        exchange,
        symbol,
        timeframe,
        first,
        last,
        sum(part.count for part in parts),
        market_closes(symbol, step, first, last + step, gaps) if closes is None else closes,
        gaps,
        np.concatenate([part.flat_runs for part in parts]),
        np.concatenate([part.spikes for part in parts]),
    )
