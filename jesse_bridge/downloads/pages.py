"""What every source of candles delivers, and arithmetic on spans of time."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcore.checks import Floats
from fastcore.times import MINUTE_MS, timeframe_minutes

Span = tuple[int, int]
"""Milliseconds from the first up to, but not including, the second."""

# Stock and futures quotes are often 15 or 20 minutes late, so a bar keeps changing after its time is up.
QUOTE_DELAY_MS = 30 * MINUTE_MS
# A candle this recent may yet be published, so its absence means nothing.
LATE_MS = 60 * MINUTE_MS


@dataclass(frozen=True)
class Page:
    """One answer. ``rows`` are in Jesse's column order, and may be unsorted, unfinished or outside the span."""

    start: int
    end: int
    rows: Floats
    finished_by: int
    """Only candles that close by this time are final."""
    complete: bool = True
    """Whether the source has no other candle in the span, so that its holes need not be asked for again."""
    pending: Sequence[Span] = ()
    """Bars that the source lists without final prices. It may yet publish them, so they are asked for again."""
    mended: Mapping[str, Floats] = field(default_factory=dict)
    """The times of the rows that were changed, by a phrase that says why and how."""


class Source(ABC):
    """One symbol at one timeframe, somewhere else."""

    closes = False
    """Whether the market has closed hours. It may be known only after the first page."""
    adjusts_history = False
    """Whether old prices change after a split."""
    on_grid = True
    """Whether candles start on multiples of the timeframe, which a session's hourly bars need not."""

    def __init__(self, name: str, symbol: str, timeframe: str) -> None:
        self.name, self.symbol, self.timeframe = name, symbol, timeframe
        self.step = timeframe_minutes(timeframe) * MINUTE_MS
        self.notes: list[str] = []

    @abstractmethod
    def pages(self, spans: Sequence[Span]) -> Iterator[Page]:
        """Fetch the sorted, disjoint spans, oldest first."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def now_ms() -> int:
    return int(time.time() * 1000)


def as_rows(values: ArrayLike) -> Floats:
    return np.array(values, dtype=np.float64).reshape(-1, 6)


def subtract(spans: Sequence[Span], removed: Iterable[Span]) -> list[Span]:
    """Return what is left of sorted, disjoint spans. ``removed`` may overlap and come in any order."""
    cuts = sorted((cut for cut in removed if cut[0] < cut[1]), reverse=True)
    left = []
    for start, end in spans:
        while cuts and cuts[-1][0] < end:
            cut_start, cut_end = cuts[-1]
            if cut_start > start:
                left.append((start, cut_start))
            start = max(start, cut_end)
            if cut_end > end:
                break
            cuts.pop()
        if start < end:
            left.append((start, end))
    return left


def clip(spans: Iterable[Span], start: int, end: int) -> list[Span]:
    return [(max(first, start), min(last, end)) for first, last in spans if max(first, start) < min(last, end)]


def length(spans: Iterable[Span]) -> int:
    return sum(end - start for start, end in spans)


def inside(times: Floats, spans: Sequence[Span]) -> NDArray[np.bool_]:
    return np.searchsorted(np.ravel(spans), times, side="right") % 2 == 1


def runs(times: Floats, step: int) -> list[Span]:
    """Return the spans that candles with these sorted times cover."""
    if not len(times):
        return []
    breaks = np.flatnonzero(np.diff(times) > step)
    starts, ends = times[np.r_[0, breaks + 1]], times[np.r_[breaks, -1]] + step
    return list(zip(starts.astype(np.int64).tolist(), ends.astype(np.int64).tolist(), strict=True))


def windows(spans: Sequence[Span], size: int) -> Iterator[Span]:
    """Cover the spans with few requests of at most ``size``: one may take in many small holes."""
    cursor = spans[0][0] if spans else 0
    for start, end in spans:
        cursor = max(cursor, start)
        while cursor < end:
            yield cursor, min(cursor + size, spans[-1][1])
            cursor += size


def periods(spans: Sequence[Span], unit: Literal["M", "D"] = "M") -> Iterator[tuple[str, Span]]:
    """Yield each UTC calendar month, or day, that the spans touch: its ISO name and its own span."""
    done = None
    for start, end in spans:
        cursor = start if done is None else max(start, done)
        while cursor < end:
            period = np.datetime64(cursor, "ms").astype(f"datetime64[{unit}]")
            first, done = (int(edge.astype("datetime64[ms]").astype(np.int64)) for edge in (period, period + 1))
            yield str(period), (first, done)
            cursor = done


def wall_clock_ms(moment: datetime) -> int:
    """Read a local time as if it were UTC. Daily bars carry their market's own date in this way."""
    return int(moment.replace(tzinfo=UTC).timestamp() * 1000)
