"""The only writer of the cache."""

import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import ArrayLike

from fastcore.candles._bars import session_dates
from fastcore.candles._names import checked_name, exchange_matches, normalise_symbol, symbol_key
from fastcore.candles._parts import DamagedFile, Key, Part, Parts, read_unlisted, split_periods
from fastcore.candles._quality import describe_fault, describe_row, impossible_rows, rows_differ
from fastcore.candles._series import FUNDING, Summary, closed_by, noun
from fastcore.candles._upkeep import Reindexed, delete, reindex
from fastcore.candles._view import CandleView
from fastcore.checks import Floats, candle_rows
from fastcore.errors import CodedError, InvalidInput, NotFound
from fastcore.market import TIME
from fastcore.records import Records
from fastcore.threads import map_chunks
from fastcore.times import iso_time, timeframe_name

OnConflict = Literal["error", "keep", "replace"]

_GRACE_SECONDS = 3600  # for readers that took their list of files before it changed
_LOCK_SECONDS = 600


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows in Jesse's order, in any time order. ``closes=None`` leaves it to the gaps to show if the market closes.

    With the timeframe ``FUNDING``, each row is an event's time and rate.

    >>> Batch("X", "A-USD", "1m", [[0, 100, 104, 105, 99, 10]]).closes is None
    True
    """

    exchange: str
    symbol: str
    timeframe: str
    rows: ArrayLike
    closes: bool | None = None


@dataclass(frozen=True)
class Added:
    """What became of a batch's rows. Rows past the cut-off are in none of these fields."""

    exchange: str
    symbol: str
    timeframe: str
    added: int
    unchanged: int  # already stored
    replaced: int  # differed from the stored candle, and took its place
    kept: int  # differed from the stored candle, which stays
    first: int | None
    last: int | None


class CandleStore:
    """Any number of processes may share a store. A write is whole or absent, whenever its process dies.

    Args:
        folder: For the Parquet files.
        records: Holds their manifest.
        memory_bytes: The most that is kept in memory of what was read.

    >>> import pathlib, tempfile
    >>> folder = pathlib.Path((kept := tempfile.TemporaryDirectory()).name)
    >>> store = CandleStore(folder, Records(folder / "records.sqlite"))
    >>> store.add("Binance Spot", "btcusdt", "1m", [[0, 100, 104, 105, 99, 10]]).added
    1
    >>> [(series.symbol, series.count) for series in store.view().series()]
    [('BTC-USDT', 1)]
    """

    def __init__(self, folder: Path, records: Records, memory_bytes: int = 512 << 20) -> None:
        self._parts = Parts(folder, records, memory_bytes)

    def view(self, cutoff_ms: int | None = None) -> CandleView:
        """Return the cache as it would be if it held only the bars that had closed by ``cutoff_ms``."""
        return CandleView(self._parts, cutoff_ms)

    def add(
        self,
        exchange: str,
        symbol: str,
        timeframe: str,
        rows: ArrayLike,
        closes: bool | None = None,
        on_conflict: OnConflict = "error",
        cutoff_ms: int | None = None,
    ) -> Added:
        """``add_all`` for the fields of one ``Batch``."""
        return self.add_all([Batch(exchange, symbol, timeframe, rows, closes)], on_conflict, cutoff_ms)[0]

    def add_all(
        self, batches: Iterable[Batch], on_conflict: OnConflict = "error", cutoff_ms: int | None = None
    ) -> list[Added]:
        """Merge one batch for each series into the cache: all of them, or none.

        Rows past ``cutoff_ms`` are stored where there is no candle yet, but cannot change the answer or raise an error.
        """
        written: list[tuple[Part, Summary]] = []
        answers: dict[Key, Added] = {}
        with self._writing():
            for batch in batches:
                exchange = checked_name("exchange", batch.exchange)
                timeframe = FUNDING if batch.timeframe == FUNDING else timeframe_name(batch.timeframe)
                key = exchange, normalise_symbol(batch.symbol), timeframe
                if key in answers:
                    raise InvalidInput(f"Two batches are for {' '.join(key)}. Join their rows.")
                answers[key] = self._stage(key, batch, on_conflict, closed_by(cutoff_ms, key[2]), written)
            if written:
                self._parts.commit(written)
        return list(answers.values())

    def sweep(self, grace_seconds: float = _GRACE_SECONDS) -> int:
        """Delete files that were superseded that long ago or never committed, and count them. Writes do so too."""
        with self._locked():
            return self._parts.remove_superseded(grace_seconds) + self._parts.remove_orphans()

    def reindex(self) -> Reindexed:
        """Check every file, and bring the manifest in line with the files, as it must be after it was restored."""
        with self._locked():
            found = reindex(self._parts)
            self._parts.remove_orphans()  # older versions of what is current
        return found

    def delete(self, exchange: str | None, symbol: str, cutoff_ms: int | None = None) -> list[Key]:
        """Set aside one market's candles of every timeframe and its funding, and return those series.

        Args:
            exchange, symbol: The exchange may be left out if only one has the symbol.
            cutoff_ms: Later rows stay, so that nobody can put others in their place.
        """
        with self._writing():
            view = self.view(cutoff_ms)
            view.check()
            keys = [one.key for one in view.series(symbol=symbol)]
            keys += [(*contract, FUNDING) for contract in view.all_funding(symbol=symbol)]
            keys = _of_one_exchange(keys, exchange, symbol, "cached. candles_available lists what is")
            latest = {key[2]: closed_by(cutoff_ms, key[2]) for key in keys}
            stored = self._parts.current(symbol)
            delete(self._parts, [part for key in keys for part in stored[key] if part.start <= latest[key[2]]], latest)
        return keys

    def restore(self, exchange: str | None, symbol: str, cutoff_ms: int | None = None) -> list[Added]:
        """Undo the latest ``delete`` of a market. Rows that were imported since then stay as they are."""
        deleted = [one for one in self._parts.aside("deleted") if symbol_key(one.part.key[1]) == symbol_key(symbol)]
        keys = _of_one_exchange([one.part.key for one in deleted], exchange, symbol, "set aside. `prune` removes them")
        newest = max(one.since for one in deleted if one.part.key in keys)
        chosen = [one.part for one in deleted if one.part.key in keys and one.since == newest]

        def batch(key: Key) -> Batch:
            parts = [part for part in chosen if part.key == key]
            for part in parts:
                self._parts.move_aside(part.name)  # a kill may have left it in its old place
            files = [read_unlisted(self._parts.aside_folder / part.name) for part in parts]
            if not all(files):
                raise CodedError("execution_failed", f"A deleted file of {key[1]} is damaged. Import it again.")
            return Batch(*key, np.concatenate([file[1] for file in files if file]), parts[-1].closes)

        added = self.add_all(map(batch, dict.fromkeys(part.key for part in chosen)), "keep", cutoff_ms)
        self._parts.forget(chosen)
        return added

    def empty_set_aside(self) -> int:
        """Remove the deleted and the damaged files for good, and count them."""
        with self._locked():
            parts = [one.part for one in (*self._parts.aside("deleted"), *self._parts.aside("damaged"))]
            self._parts.forget(parts)
            shutil.rmtree(self._parts.aside_folder, ignore_errors=True)
        return len(parts)

    def _stage(
        self, key: Key, batch: Batch, on_conflict: OnConflict, latest: float, written: list[tuple[Part, Summary]]
    ) -> Added:
        rows = _ascending(key, _possible(key, batch.rows, latest), latest)
        stored = {part.start: part for part in self._parts.current(key[1]).get(key, ())}
        periods = list(split_periods(rows, key[2])) if len(rows) else []

        def stage_period(index: int, _: int) -> tuple[int, Floats]:
            start, end, new = periods[index]
            before = stored.get(start)
            merged, held, conflicts = _merge(self._stored_rows(before), new, key[2], on_conflict, latest)
            closes = before.closes if before and (batch.closes is None or new[0, TIME] > latest) else batch.closes
            if merged is None and before and closes != before.closes:
                merged = self._parts.load(before)
            if merged is not None and (on_conflict != "error" or not len(conflicts)):
                written.append((self._parts.write(key, start, end, closes, merged), Summary.of(merged, key[2])))
            return held, conflicts

        outcomes = map_chunks(stage_period, len(periods), 1)
        held, differing = sum(count for count, _ in outcomes), sum(len(pairs) for _, pairs in outcomes)
        if differing and on_conflict == "error":
            old, new = next(pairs[0] for _, pairs in outcomes if len(pairs))
            raise InvalidInput(
                f"{differing} {noun(key[2])}(s) of {key[1]} on {key[0]} differ from the stored ones, first at "
                f"{iso_time(old[TIME])}: stored {describe_row(old)}; new {describe_row(new)}. Nothing was imported. "
                "Check the symbol and timezone, or pass on_conflict='keep' (the stored ones) or 'replace'.",
                conflicts=differing,
            )
        shown = int(np.searchsorted(rows[:, TIME], latest, side="right"))
        replaced = differing if on_conflict == "replace" else 0
        first, last = (int(rows[0, TIME]), int(rows[shown - 1, TIME])) if shown else (None, None)
        return Added(*key, shown - held, held - differing, replaced, differing - replaced, first, last)

    def _stored_rows(self, part: Part | None) -> Floats | None:
        try:
            return self._parts.load(part) if part else None
        except DamagedFile:
            return None

    @contextmanager
    def _locked(self) -> Iterator[None]:
        folder = self._parts.folder
        try:
            with FileLock(folder / "write.lock").acquire(timeout=_LOCK_SECONDS, poll_interval=0.005):
                yield
        except Timeout:
            raise CodedError(
                "timeout", "Another import has held the candle cache for ten minutes. Try again."
            ) from None
        except (OSError, sqlite3.OperationalError) as error:
            cause = getattr(error, "strerror", None) or error
            raise CodedError(
                "execution_failed",
                f"Could not write to the candle cache in {folder}: {cause}. What was stored before is unharmed. "
                "Free some disk space or mend the folder's permissions, then import again.",
            ) from error

    @contextmanager
    def _writing(self) -> Iterator[None]:
        unfinished = self._parts.folder / "unfinished"  # outlives a killed writer, whose files the next one removes
        with self._locked():
            if unfinished.exists():
                self._parts.remove_orphans()
            self._parts.remove_superseded(_GRACE_SECONDS)
            unfinished.touch()
            try:
                yield
            except BaseException:
                with suppress(OSError, sqlite3.Error):
                    self._parts.remove_orphans()
                raise
            unfinished.unlink()


def _of_one_exchange(keys: list[Key], exchange: str | None, symbol: str, are: str) -> list[Key]:
    labels = sorted({key[0] for key in keys if exchange is None or exchange_matches(exchange, key[0])})
    labels = [label for label in labels if label.lower() == (exchange or "").lower()] or labels
    if not labels:
        raise NotFound(f"No candles of {normalise_symbol(symbol)}{f' on {exchange}' if exchange else ''} are {are}.")
    if len(labels) > 1:
        raise InvalidInput(f"{normalise_symbol(symbol)} is on {', '.join(labels)}. Pass one of them as exchange.")
    return [key for key in keys if key[0] == labels[0]]


def _possible(key: Key, values: ArrayLike, latest: float) -> Floats:
    if key[2] == FUNDING:
        events = np.asarray(values, dtype=np.float64)
        if events.shape[1:] != (2,) or not np.isfinite(events).all():
            raise InvalidInput(f"The funding of {key[1]} must be rows of a finite time and rate.")
        return events
    rows = candle_rows("rows", values)
    impossible = impossible_rows(rows)
    if impossible.any():
        for index in np.flatnonzero(impossible & ~(rows[:, TIME] > latest))[:1]:
            raise InvalidInput(f"rows[{index}] of {key[1]} cannot be a candle: {describe_fault(rows[index])}.")
        return rows[~impossible]
    return rows


def _ascending(key: Key, rows: Floats, latest: float) -> Floats:
    """Return the rows in time order, one for each time."""
    if (rows[1:, TIME] > rows[:-1, TIME]).all():
        return rows
    rows = rows[np.argsort(rows[:, TIME], kind="stable")]
    repeats = np.flatnonzero(rows[1:, TIME] == rows[:-1, TIME]) + 1
    for index in repeats[rows_differ(rows[repeats], rows[repeats - 1]) & (rows[repeats, TIME] <= latest)][:1]:
        raise InvalidInput(f"{key[1]} has two different {noun(key[2])}s at {iso_time(rows[index, TIME])}. Keep one.")
    return np.delete(rows, repeats, axis=0)


def _merge(
    old: Floats | None, new: Floats, timeframe: str, on_conflict: OnConflict, latest: float
) -> tuple[Floats | None, int, Floats]:
    """Return the merged rows (None if nothing changes), how many were held, and (old, new) pairs that differ."""
    if old is None:
        return new, 0, np.empty((0, 2, new.shape[1]))
    # Sources stamp one trading day at midnight or at its open; it must not be stored twice.
    had, got = (session_dates(rows[:, TIME]) if timeframe == "1D" else rows[:, TIME] for rows in (old, new))
    places = np.searchsorted(had, got)
    nearest = np.minimum(places, len(old) - 1)
    held = had[nearest] == got
    shown = np.flatnonzero(held & (np.maximum(new[:, TIME], old[nearest, TIME]) <= latest))
    differing = shown[rows_differ(old[places[shown]], new[shown])]
    conflicts = np.stack([old[places[differing]], new[differing]], axis=1)
    if on_conflict == "replace" and len(differing):
        old[places[differing], 1:] = new[differing, 1:]
    elif held.all():
        return None, len(shown), conflicts
    return np.insert(old, places[~held], new[~held], axis=0), len(shown), conflicts
