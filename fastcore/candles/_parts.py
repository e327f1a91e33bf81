"""Write-once Parquet files, each one period of one series, and the manifest that names the current ones."""

import io
import os
import re
import sqlite3
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fastcore._system.cache import Memory
from fastcore.candles._names import symbol_key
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
CREATE TABLE IF NOT EXISTS superseded_candle_files (name TEXT PRIMARY KEY, since REAL NOT NULL)
"""
_PART = "name, exchange, symbol, timeframe, period_start, period_end, closes"


@dataclass(frozen=True)
class Part:
    name: str
    key: Key
    start: int
    end: int
    closes: bool | None  # as its importer declared

    @classmethod
    def new(cls, key: Key, start: int, end: int, closes: bool | None) -> "Part":
        label = re.sub(r"[^A-Za-z0-9]+", "-", f"{key[1]} {key[2]} {iso_date(start)[:7]}").strip("-")
        return cls(f"{label}-{uuid.uuid4().hex[:16]}.parquet", key, start, end, closes)

    @classmethod
    def of(cls, row: sqlite3.Row) -> "Part":
        return cls(row[0], (row[1], row[2], row[3]), row[4], row[5], None if row[6] is None else bool(row[6]))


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
    """Return rows in Jesse's order, or funding events, as the columns of a cache file."""
    labels = {"exchange": exchange, "symbol": symbol, "timeframe": timeframe}
    prices = {name: rows[:, column] for name, column in _columns(timeframe).items()}
    frame = pl.DataFrame({"timestamp": rows[:, TIME].astype(np.int64), **prices})
    return frame.select(*(pl.lit(text, pl.Enum([text])).alias(name) for name, text in labels.items()), pl.all())


class Parts:
    def __init__(self, folder: Path, records: Records, memory_bytes: int) -> None:
        self.folder = folder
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
        path, columns = self.folder / part.name, {"timestamp": TIME, **_columns(part.key[2])}
        try:
            frame = pl.read_parquet(path.read_bytes(), columns=list(columns), parallel="none")
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise CodedError(
                "execution_failed",
                f"The cache file {path} is missing or damaged. Import {part.key[1]} on {part.key[0]} from "
                f"{iso_date(part.start)} to {iso_date(part.end - 1)} again, with on_conflict='replace'.",
            ) from error
        rows = np.empty(frame.shape)
        for name, column in columns.items():
            rows[:, column] = frame[name].to_numpy()
        return rows

    def write(self, part: Part, rows: Floats) -> None:
        encoded = io.BytesIO()
        candle_frame(*part.key, rows).write_parquet(encoded, compression="zstd", compression_level=1)
        with open(self.folder / part.name, "xb") as file:
            file.write(encoded.getbuffer())
            file.flush()
            os.fsync(file.fileno())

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
                    f"INSERT INTO superseded_candle_files SELECT name, ? FROM candle_files WHERE {period}",
                    [time.time(), lookup, *part.key, part.start],
                )
                blobs = [array.astype("<i8").tobytes() for array in (facts.gaps, facts.flat_runs, facts.spikes)]
                place = [part.name, *part.key, lookup, part.start, part.end, part.closes]
                db.execute(
                    f"INSERT OR REPLACE INTO candle_files VALUES ({', '.join('?' * 14)})",
                    [*place, facts.first, facts.last, facts.count, *blobs],
                )

    def remove_superseded(self, grace_seconds: float) -> int:
        old = self.records.read(
            "SELECT name FROM superseded_candle_files WHERE since <= ?", [time.time() - grace_seconds]
        )
        if old:
            for (name,) in old:
                (self.folder / name).unlink(missing_ok=True)
            with self.records.write() as db:
                db.executemany("DELETE FROM superseded_candle_files WHERE name = ?", map(tuple, old))
        return len(old)

    def remove_orphans(self) -> int:
        """Delete files that were never committed. Only the holder of the write lock may."""
        known = self.records.read("SELECT name FROM candle_files UNION ALL SELECT name FROM superseded_candle_files")
        names = {name for (name,) in known}
        ours = (path for path in self.folder.iterdir() if re.search(r"-[0-9a-f]{16}\.parquet$", path.name))
        orphans = [path for path in ours if path.name not in names]
        for path in orphans:
            path.unlink()
        return len(orphans)
