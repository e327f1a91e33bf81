"""The spans of time that each service has already answered for."""

import time
from collections.abc import Sequence

from fastcore.records import Records

_SERIES = "source = ? AND exchange = ? AND symbol = ? AND timeframe = ?"


class DownloadedSpans:
    """A series is named by its source, exchange, symbol and timeframe. Times are ms."""

    def __init__(self, records: Records) -> None:
        self._records = records

    def read(self, series: Sequence[str], now_ms: int) -> list[tuple[int, int]]:
        query = f"SELECT start_ms, end_ms FROM downloaded_spans WHERE {_SERIES} AND coalesce(expires_ms > ?, TRUE)"
        return [(start, end) for start, end in self._records.read(query, (*series, now_ms))]

    def add(self, series: Sequence[str], spans: Sequence[tuple[int, int, int | None]]) -> None:
        """Keep each span's start and end until its third value, or for good."""
        with self._records.write() as db:
            db.execute("DELETE FROM downloaded_spans WHERE expires_ms <= ?", (time.time() * 1000,))
            db.executemany(
                "INSERT INTO downloaded_spans VALUES (?, ?, ?, ?, ?, ?, ?)", [(*series, *span) for span in spans]
            )

    def clear(self, symbol: str | None = None) -> None:
        """Let the services be asked again, for one symbol or for all."""
        with self._records.write() as db:
            db.execute("DELETE FROM downloaded_spans WHERE symbol = coalesce(?, symbol)", (symbol,))
