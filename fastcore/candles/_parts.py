"""Write-once Parquet files, each one period of one series, and the manifest that names the current ones."""

import io
import json
import os
import re
import sqlite3
import time
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from fastcore._system.cache import Memory
from fastcore.candles._names import import_call, symbol_key
from fastcore.candles._quality import impossible_rows
from fastcore.candles._series import FUNDING, Summary
from fastcore.checks import Floats
from fastcore.errors import CodedError
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME
from fastcore.records import Records
from fastcore.times import TIMEFRAMES, iso_date

Key = tuple[str, str, str]  # exchange, symbol, timeframe

_PRICES = {"open": OPEN, "high": HIGH, "low": LOW, "close": CLOSE, "volume": VOLUME}
_SCHEMA = """
CREATE TABLE IF NOT EXISTS candle_files (
    name TEXT PRIMARY KEY, exchange TEXT NOT NULL, symbol TEXT NOT NULL, timeframe TEXT NOT NULL,
    symbol_key TEXT NOT NULL, period_start INTEGER NOT NULL, period_end INTEGER NOT NULL, closes INTEGER,
    first INTEGER NOT NULL, last INTEGER NOT NULL, count INTEGER NOT NULL,
    gaps BLOB NOT NULL, flat_runs BLOB NOT NULL, spikes BLOB NOT NULL,
    UNIQUE (symbol_key, symbol, exchange, timeframe, period_start)
);
CREATE TABLE IF NOT EXISTS superseded_candle_files (name TEXT PRIMARY KEY, since REAL NOT NULL);
CREATE TABLE IF NOT EXISTS set_aside_candle_files (
    name TEXT PRIMARY KEY, exchange TEXT NOT NULL, symbol TEXT NOT NULL, timeframe TEXT NOT NULL,
    period_start INTEGER NOT NULL, period_end INTEGER NOT NULL, closes INTEGER,
    first INTEGER NOT NULL, last INTEGER NOT NULL, reason TEXT NOT NULL, since REAL NOT NULL
);
CREATE TABLE IF NOT EXISTS checked_candle_files (name TEXT PRIMARY KEY, stamp TEXT NOT NULL) WITHOUT ROWID
"""
_PART = "name, exchange, symbol, timeframe, period_start, period_end, closes"
# A name ends in a random part and, since format 2, the file's CRC-32, which outlives the manifest.
_NAME = re.compile(r"-[0-9a-f]{16}(?:-([0-9a-f]{8}))?\.parquet$")
_UNREADABLE = (ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException)

Reason = Literal["damaged", "deleted"]


@dataclass(frozen=True)
class Part:
    name: str
    key: Key
    start: int
    end: int
    closes: bool | None  # as its importer declared

    @classmethod
    def of(cls, row: sqlite3.Row) -> "Part":
        return cls(row[0], (row[1], row[2], row[3]), row[4], row[5], None if row[6] is None else bool(row[6]))


@dataclass(frozen=True)
class Aside:
    """A file that was taken out of the cache, with the times of its first and last row."""

    part: Part
    first: int
    last: int
    since: float


class DamagedFile(CodedError):
    """A file could not be read, and is no longer in the cache."""


def mending(key: Key, first: int, last: int) -> str:
    """Say which import brings back a damaged file's rows."""
    exchange, symbol, timeframe = key
    call = import_call(exchange, symbol, first, last + 1)
    if timeframe != "1m":
        call["kind" if timeframe == FUNDING else "timeframe"] = timeframe
    return (
        f"A damaged file of {symbol} {timeframe} on {exchange}, {iso_date(first)} to {iso_date(last)}, was set aside. "
        f"To replace it, call candles_import with {json.dumps(call)}."
    )


def is_cache_file(path: Path) -> bool:
    return bool(_NAME.search(path.name))


def read_unlisted(path: Path) -> tuple[Part, Floats, int] | None:
    """Return what a file says of itself: its part, its rows, and when it was written. None if it is damaged."""
    try:
        data = path.read_bytes()
        key = pl.read_parquet(data, columns=["exchange", "symbol", "timeframe"], n_rows=1).row(0)
        rows = _decoded(path.name, data, key[2])
        [(start, end, _)] = split_periods(rows, key[2])
        about = json.loads(pl.read_parquet_metadata(data).get("jesse_mcp", "{}"))
    except (FileNotFoundError, LookupError, *_UNREADABLE):
        return None
    return Part(path.name, key, start, end, about.get("closes")), rows, about.get("written_ns", 0)


def _decoded(name: str, data: bytes, timeframe: str) -> Floats:
    checksum = (found := _NAME.search(name)) and found[1]
    if checksum and int(checksum, 16) != zlib.crc32(data):
        raise ValueError("the checksum differs")
    columns = {"timestamp": TIME, **_columns(timeframe)}
    try:
        frame = pl.read_parquet(data, columns=list(columns), parallel="none")
    except OSError as error:  # the bytes are in memory, so it is not the disk's
        raise ValueError(error) from error
    rows = np.empty(frame.shape)
    for heading, column in columns.items():
        rows[:, column] = frame[heading].to_numpy()
    if not checksum and (not len(rows) or impossible_rows(rows).any() or (np.diff(rows[:, TIME]) <= 0).any()):
        raise ValueError("the rows are not candles")
    return rows


def split_periods(rows: Floats, timeframe: str) -> Iterator[tuple[int, int, Floats]]:
    """Cut ascending rows into months; coarser bars go into years or decades, to spare thousands of tiny files."""
    minutes = 1440 if timeframe == FUNDING else TIMEFRAMES[timeframe]
    months = 1 if minutes < 15 else 12 if minutes < 1440 else 120
    first, last = rows[[0, -1], TIME].astype(np.int64).astype("M8[ms]").astype("M8[M]").astype(np.int64) // months
    edges = (np.arange(first, last + 2) * months).astype("M8[M]").astype("M8[ms]").astype(np.int64)
    cuts = np.searchsorted(rows[:, TIME], edges)
    for i in np.flatnonzero(np.diff(cuts)):
        yield int(edges[i]), int(edges[i + 1]), rows[cuts[i] : cuts[i + 1]]


def _columns(timeframe: str) -> dict[str, int]:
    return {"rate": 1} if timeframe == FUNDING else _PRICES


def candle_frame(exchange: str, symbol: str, timeframe: str, rows: Floats) -> pl.DataFrame:
    """Return rows as the columns of a cache file.

    Args:
        exchange, symbol, timeframe: The series' labels.
        rows: Candles in Jesse's order, or funding events.

    >>> rows = np.array([[0, 100, 104, 105, 99, 10.0]])
    >>> candle_frame("Binance Spot", "BTC-USDT", "1m", rows)["close"].item()
    104.0
    """
    labels = {"exchange": exchange, "symbol": symbol, "timeframe": timeframe}
    prices = {name: rows[:, column] for name, column in _columns(timeframe).items()}
    frame = pl.DataFrame({"timestamp": rows[:, TIME].astype(np.int64), **prices})
    return frame.select(*(pl.lit(text, pl.Enum([text])).alias(name) for name, text in labels.items()), pl.all())


class Parts:
    def __init__(self, folder: Path, records: Records, memory_bytes: int) -> None:
        self.folder = folder
        self.aside_folder = folder / "set-aside"
        self.records = records
        self.memory = Memory(memory_bytes)
        folder.mkdir(parents=True, exist_ok=True)
        records.ensure(_SCHEMA)

    def current(self, symbol: str | None = None) -> dict[Key, tuple[Part, ...]]:
        """Return the files of each series, in time order, as of one moment."""
        where, values = ("WHERE symbol_key = ?", [symbol_key(symbol)]) if symbol is not None else ("", [])
        found: dict[Key, list[Part]] = {}
        for row in self.records.read(f"SELECT {_PART} FROM candle_files {where} ORDER BY 2, 3, 4, 5", values):
            part = Part.of(row)
            found.setdefault(part.key, []).append(part)
        return {key: tuple(parts) for key, parts in found.items()}

    def summary(self, part: Part) -> Summary:
        sql = "SELECT first, last, count, gaps, flat_runs, spikes FROM candle_files WHERE name = ?"
        for row in self.records.read(sql, [part.name]):
            gaps, flat_runs, spikes = (np.frombuffer(blob, "<i8") for blob in row[3:])
            return Summary(row[0], row[1], row[2], gaps.reshape(-1, 2), flat_runs.reshape(-1, 2), spikes)
        return Summary.of(self.rows(part), part.key[2])  # superseded a moment ago

    def rows(self, part: Part) -> Floats:
        """Return a file's rows in Jesse's order. They are shared: do not write into them."""
        return self.memory.get(part.name, lambda: self.load(part), lambda rows: rows.nbytes)

    def load(self, part: Part) -> Floats:
        """Read a file. One that is missing or damaged is set aside, so that it fails only once."""
        path = self.folder / part.name
        try:
            return _decoded(part.name, path.read_bytes(), part.key[2])
        except (FileNotFoundError, *_UNREADABLE) as error:
            self.set_aside([part], "damaged")
            raise DamagedFile("candles_missing", mending(part.key, part.start, part.end - 1)) from error
        except OSError as error:  # a passing failure must not lose the rows
            raise CodedError("execution_failed", f"The cache file {path} cannot be read: {error.strerror}.") from error

    def write(self, key: Key, start: int, end: int, closes: bool | None, rows: Floats) -> Part:
        encoded, about = io.BytesIO(), {"jesse_mcp": json.dumps({"closes": closes, "written_ns": time.time_ns()})}
        candle_frame(*key, rows).write_parquet(encoded, compression="zstd", compression_level=1, metadata=about)
        label = re.sub(r"[^A-Za-z0-9]+", "-", f"{key[1]} {key[2]} {iso_date(start)[:7]}").strip("-")
        name = f"{label}-{uuid.uuid4().hex[:16]}-{zlib.crc32(encoded.getbuffer()):08x}.parquet"
        with open(self.folder / name, "xb") as file:
            file.write(encoded.getbuffer())
            file.flush()
            os.fsync(file.fileno())
        return Part(name, key, start, end, closes)

    def commit(self, written: Sequence[tuple[Part, Summary]]) -> None:
        """Make written files the current ones of their periods, all at once."""
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
        period = "symbol_key = ? AND exchange = ? AND symbol = ? AND timeframe = ? AND period_start = ?"
        with self.records.write() as db:
            for part, facts in written:
                lookup = symbol_key(part.key[1])
                db.execute(
                    f"INSERT OR IGNORE INTO superseded_candle_files SELECT name, ? FROM candle_files WHERE {period}",
                    [time.time(), lookup, *part.key, part.start],
                )
                blobs = [array.astype("<i8").tobytes() for array in (facts.gaps, facts.flat_runs, facts.spikes)]
                place = [part.name, *part.key, lookup, part.start, part.end, part.closes]
                db.execute(
                    f"INSERT OR REPLACE INTO candle_files VALUES ({', '.join('?' * 14)})",
                    [*place, facts.first, facts.last, facts.count, *blobs],
                )
            self._note_checked([(part.name, self._stamp(part)) for part, _ in written])

    def check(self, thorough: bool = False) -> bool:
        """Read the files that have changed since they were last found sound, or all. Return whether any was damaged."""
        checked = {} if thorough else dict(map(tuple, self.records.read("SELECT * FROM checked_candle_files")))
        sound, any_damaged = [], False
        for part in (part for parts in self.current().values() for part in parts):
            if checked.get(part.name) != (stamp := self._stamp(part)):
                try:
                    self.load(part)
                    sound.append((part.name, stamp))
                except DamagedFile:
                    any_damaged = True
        if sound and not thorough:
            with suppress(sqlite3.OperationalError):  # on a full disk, they are read again next time
                self._note_checked(sound)
        return any_damaged

    def set_aside(self, parts: Sequence[Part], reason: Reason, written: Sequence[tuple[Part, Summary]] = ()) -> None:
        """Take files out of the cache, and put ``written`` ones in, all at once."""
        with self.records.write() as db:
            sql = "DELETE FROM candle_files WHERE name = ? RETURNING first, last"
            taken = [(part, row[0], row[1]) for part in parts for row in db.execute(sql, [part.name]).fetchall()]
            self.list_aside(taken, reason)
            self.commit(written)
        for part, *_ in taken:
            self.move_aside(part.name)

    def list_aside(self, files: Sequence[tuple[Part, int, int]], reason: Reason) -> None:
        now = time.time()
        with self.records.write() as db:
            for part, first, last in files:
                db.execute("DELETE FROM candle_files WHERE name = ?", [part.name])
                row = part.name, *part.key, part.start, part.end, part.closes, first, last, reason, now
                db.execute(f"INSERT OR REPLACE INTO set_aside_candle_files VALUES ({', '.join('?' * 11)})", row)

    def move_aside(self, name: str) -> None:
        self.aside_folder.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):
            (self.folder / name).replace(self.aside_folder / name)

    def aside(self, reason: Reason) -> list[Aside]:
        sql = f"SELECT {_PART}, first, last, since FROM set_aside_candle_files WHERE reason = ? ORDER BY 2, 3, 4, 5"
        return [Aside(Part.of(row), *row[7:]) for row in self.records.read(sql, [reason])]

    def forget(self, parts: Sequence[Part]) -> None:
        """Delete files that were set aside, for good."""
        with self.records.write() as db:
            db.executemany("DELETE FROM set_aside_candle_files WHERE name = ?", [(part.name,) for part in parts])
            db.execute("DELETE FROM checked_candle_files WHERE name NOT IN (SELECT name FROM candle_files)")
        for part in parts:
            self.move_aside(part.name)  # a kill may have left it in its old place
            (self.aside_folder / part.name).unlink(missing_ok=True)

    def names(self) -> set[str]:
        """Return every file that the manifest knows, current or not."""
        tables = "candle_files", "superseded_candle_files", "set_aside_candle_files"
        return {name for (name,) in self.records.read(" UNION ALL ".join(f"SELECT name FROM {one}" for one in tables))}

    def remove_superseded(self, grace_seconds: float) -> int:
        old = self.records.read(
            "SELECT name FROM superseded_candle_files WHERE since <= ?", [time.time() - grace_seconds]
        )
        if old:
            for (name,) in old:
                (self.folder / name).unlink(missing_ok=True)
            with self.records.write() as db:
                for table in ("superseded_candle_files", "checked_candle_files"):
                    db.executemany(f"DELETE FROM {table} WHERE name = ?", map(tuple, old))
        return len(old)

    def remove_orphans(self) -> int:
        """Delete files that were never committed. Only the holder of the write lock may."""
        names = self.names()
        orphans = [path for path in self.folder.iterdir() if is_cache_file(path) and path.name not in names]
        for path in orphans:
            path.unlink()
        return len(orphans)

    def _stamp(self, part: Part) -> str:
        try:
            facts = (self.folder / part.name).stat()
        except FileNotFoundError:
            return "missing"
        return f"{facts.st_size} {facts.st_mtime_ns}"

    def _note_checked(self, stamps: Sequence[tuple[str, str]]) -> None:
        with self.records.write() as db:
            db.executemany("INSERT OR REPLACE INTO checked_candle_files VALUES (?, ?)", stamps)
