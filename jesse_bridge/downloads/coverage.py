"""The spans that a service has already answered for, so that its holes are not asked for again."""

from collections.abc import Iterable

from fastcore.records import Records
from fastcore.times import DAY_MS
from jesse_bridge.downloads.pages import LATE_MS, Page, Span, now_ms

_SERIES = "source = ? AND exchange = ? AND symbol = ? AND timeframe = ?"


class Coverage:
    """A hole with a later candle in the same answer is final. An empty answer may be an outage, and holds for a day."""

    def __init__(self, records: Records, source: str, exchange: str, symbol: str, timeframe: str) -> None:
        self._records, self._series = records, (source, exchange, symbol, timeframe)
        self._final: list[Span] = []
        self._empty: list[Span] = []

    def spans(self) -> list[Span]:
        query = f"SELECT start_ms, end_ms FROM downloaded_spans WHERE {_SERIES} AND coalesce(expires_ms > ?, TRUE)"
        return [(start, end) for start, end in self._records.read(query, (*self._series, now_ms()))]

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
        self._final.append((first, min(last, end)))
        self._empty += [(start, first), (max(start, last), end)]

    def save(self) -> None:
        expiries = ((self._final, None), (self._empty, now_ms() + DAY_MS))
        rows = [(*self._series, *span, expires) for spans, expires in expiries for span in _joined(spans)]
        if rows:
            with self._records.write() as database:
                database.execute("DELETE FROM downloaded_spans WHERE expires_ms <= ?", (now_ms(),))
                database.executemany("INSERT INTO downloaded_spans VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        self._final, self._empty = [], []


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
