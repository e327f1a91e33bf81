"""Binance's public archives, which block no region and hold in one file what takes its API up to 45 requests."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from urllib.parse import quote

import numpy as np
import polars as pl

from fastcore.checks import Floats
from fastcore.errors import Cancelled, CodedError
from fastcore.progress import Progress
from fastcore.times import DAY_MS, date_ms
from jesse_bridge.downloads.pages import Page, Source, Span, clip, length, now_ms, periods
from jesse_bridge.downloads.web import Transient, Web

# Each market's folder, and the month in which it opened.
ARCHIVED_MARKETS = {"Binance Spot": ("spot", "2017-07-01"), "Binance Perpetual Futures": ("futures/um", "2019-09-01")}
MAX_UNPACKED_BYTES = 32 * 2**20  # a month of minutes takes about 8 MB
_MONTH_LATE_MS = 14 * DAY_MS  # a month's file appears some days after its end, and a day's on the next day


class ArchiveFiles:
    """Each file is a zipped table, with its SHA-256 beside it."""

    def __init__(self, exchange: str, endpoints: Mapping[str, str], progress: Progress) -> None:
        self.web = Web("Binance's archive", endpoints, progress, aliases=["binance_archive", exchange, "Binance"])

    def read(self, path: str, parse: Callable[[bytes], Floats]) -> Floats | None:
        """Return a file's rows, or None if the archive has no such file."""
        return self.web.persist(partial(self._read, f"https://data.binance.vision/data/{path}", parse))

    def _read(self, url: str, parse: Callable[[bytes], Floats]) -> Floats | None:
        checksum = self._get(f"{url}.CHECKSUM")
        archive = None if checksum is None else self._get(url)
        if checksum is None or archive is None:
            return None
        if checksum[:64].lower() != hashlib.sha256(archive).hexdigest().encode():
            raise Transient("sent a file that does not match its checksum")
        try:
            return parse(self._unpack(archive))
        except (zipfile.BadZipFile, zlib.error, IndexError, pl.exceptions.PolarsError):
            raise self.web.error("sent a file that holds no table") from None

    def _get(self, url: str) -> bytes | None:
        reply = self.web.request(url)
        if reply.status not in (200, 404):
            raise self.web.error(f"refused the request (HTTP {reply.status})")
        return reply.body if reply.status == 200 else None

    def _unpack(self, archive: bytes) -> bytes:
        with zipfile.ZipFile(io.BytesIO(archive)) as files, files.open(files.infolist()[0]) as file:
            text = file.read(MAX_UNPACKED_BYTES + 1)
        if len(text) > MAX_UNPACKED_BYTES:
            raise self.web.error(f"sent a file that unpacks to over {MAX_UNPACKED_BYTES // 2**20} MB")
        return text


class BinanceArchive(Source):
    """Whatever it does not deliver is left for the API. Some archives lack days, so none counts as complete."""

    def __init__(
        self, exchange: str, symbol: str, timeframe: str, endpoints: Mapping[str, str], progress: Progress
    ) -> None:
        super().__init__(exchange, symbol, timeframe)
        self._files = ArchiveFiles(exchange, endpoints, progress)
        self._folder, self._opened = ARCHIVED_MARKETS[exchange]

    def pages(self, spans: Sequence[Span]) -> Iterator[Page]:
        try:
            for month, (start, end) in periods(clip(spans, date_ms(self._opened), now_ms())):
                wanted = clip(spans, start, end)
                if end <= now_ms() and length(wanted) >= DAY_MS and (page := self._page("monthly", month, start, end)):
                    yield page
                elif end + _MONTH_LATE_MS > self._files.web.clock_ms:
                    yield from self._days(wanted)
        except Cancelled:
            raise
        except CodedError as error:
            self.note(f"The slower API was used, because {error.message.split('. ')[0]}.")

    def _days(self, spans: Sequence[Span]) -> Iterator[Page]:
        for day, (start, end) in periods(spans, "D"):
            if end <= self._files.web.clock_ms and (page := self._page("daily", day, start, end)):
                yield page

    def _page(self, kind: str, period: str, start: int, end: int) -> Page | None:
        rows = self._read(kind, period)
        return None if rows is None else Page(start, end, rows, finished_by=end, complete=False)

    def _read(self, kind: str, period: str) -> Floats | None:
        pair, interval = quote(self.symbol.replace("-", ""), safe=""), self.timeframe.lower()
        folder = f"{self._folder}/{kind}/klines/{pair}/{interval}"
        return self._files.read(f"{folder}/{pair}-{interval}-{period}.zip", _parse)


def _parse(text: bytes) -> Floats:
    """Newer futures files have a header, and spot files since 2025 count in microseconds."""
    table = pl.read_csv(text, has_header=not text[:1].isdigit(), columns=list(range(6)), infer_schema=False)
    rows = table.cast(pl.Float64).to_numpy()[:, [0, 1, 4, 2, 3, 5]]
    rows[:, 0] = np.where(rows[:, 0] > 1e14, rows[:, 0] // 1000, rows[:, 0])
    return rows
