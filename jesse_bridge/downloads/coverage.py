"""The spans that a service has already answered for, so that its holes are not asked for again."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from fastcore.times import DAY_MS
from jesse_bridge.downloads.pages import LATE_MS, Page, Span, now_ms, subtract


class SpanLog(Protocol):
    """Keeps spans for each source, exchange, symbol and timeframe: a start, an end, and when that knowledge expires."""

    def read(self, series: Sequence[str], now_ms: int) -> list[Span]: ...

    def add(self, series: Sequence[str], spans: Sequence[tuple[int, int, int | None]]) -> None: ...


class Coverage:
    """A hole with a later candle in the same answer is final. An empty answer may be an outage, and holds for a day."""

    def __init__(self, log: SpanLog, source: str, exchange: str, symbol: str, timeframe: str) -> None:
        self._log, self._series = log, (source, exchange, symbol, timeframe)
        self._final: list[Span] = []
        self._empty: list[Span] = []

    def spans(self) -> list[Span]:
        return self._log.read(self._series, now_ms())

    def note(self, page: Page, wanted: Span, step: int) -> None:
        """Take in the part of a page that was wanted. Call ``save`` only once its candles are stored."""
        if not page.complete:
            return
        start, end = max(page.start, wanted[0]), min(page.end, wanted[1], page.finished_by - step - LATE_MS)
        times = page.rows[:, 0]
        times = times[(times >= start) & (times < page.end)]
        first, last = (int(times.min()), int(times.max()) + step) if len(times) else (end, end)
        # A long leap to the first candle is as doubtful as an empty answer.
        first = start if len(times) and first - start < DAY_MS else min(first, end)
        self._final += subtract([(first, min(last, end))], page.pending)
        self._empty += subtract([(start, first), (max(start, last), end)], page.pending)

    def save(self) -> None:
        expiries = ((self._final, None), (self._empty, now_ms() + DAY_MS))
        if rows := [(*span, expires) for spans, expires in expiries for span in _joined(spans)]:
            self._log.add(self._series, rows)
        self._final, self._empty = [], []


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
