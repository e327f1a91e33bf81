"""Reads many files into one set of rows for each symbol and timeframe."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fastcore.candles import adjust_for_splits, closed_by, normalise_symbol, noun, rows_differ, symbol_key
from fastcore.checks import Floats
from fastcore.errors import InvalidInput, LimitExceeded
from fastcore.market import TIME
from fastcore.progress import Progress
from fastcore.readers._adjusting import splits_warning, unadjusted_splits
from fastcore.readers._archives import Unpacker, is_archive
from fastcore.readers._formats import read_tables
from fastcore.readers._funding import EVENTS, FundingTable
from fastcore.readers._headers import CANDLES, NoCandles
from fastcore.readers._naming import symbols_in_name
from fastcore.readers._options import ReadOptions
from fastcore.readers._rows import CandleTable
from fastcore.readers._tables import ParsedTable, Piece, Tally
from fastcore.readers._zones import checked_zone
from fastcore.times import iso_time

_EXAMPLES = 5
_FUNDING_WORDS = re.compile(r"(?i)funding|\brate\b")


@dataclass(frozen=True, eq=False)
class FileCandles:
    """One symbol's candles, from all the files that were read."""

    symbol: str
    timeframe: str
    rows: Floats  # in Jesse's order, ascending, one for each time


@dataclass(frozen=True)
class Imported:
    """What ``read_candles`` found, and how it read it."""

    candles: list[FileCandles]
    readings: list[dict[str, Any]]  # each distinct way in which files were read, with the first such file
    skipped: dict[str, int]  # rows left out, by reason
    bad_rows: list[str]  # the first few that were skipped as faulty
    warnings: list[str]


def read_candles(
    paths: Sequence[Path],
    options: ReadOptions | None = None,
    progress: Progress | None = None,
    base: Path | None = None,
) -> Imported:
    """Read files of any supported format, whatever their names.

    A faulty row, or two different candles for one time, raises ``InvalidInput`` unless the options say what to do.

    Args:
        paths, options: The files, and what they do not say themselves.
        progress: Follows the reading, and can cancel it.
        base: The folder from which messages name the files.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = Path(folder, "BTC-USDT.csv")
    ...     _ = file.write_text("date;open;high;low;close;volume\\n2024-01-01;10;12;9;11;5\\n2024-01-02;11;14;10;13;6")
    ...     [series] = read_candles([file]).candles
    >>> series.symbol, series.timeframe, series.rows[:, 2].tolist()
    ('BTC-USDT', '1D', [11.0, 13.0])
    """
    collector = _Collector(options or ReadOptions(), progress or Progress())
    collector.progress.stage("Reading files", len(paths))
    for path in paths:
        collector.read(path, str(path.relative_to(base)) if base and path.is_relative_to(base) else path.name)
        collector.progress.advance()
    return collector.finish()


class _Collector:
    def __init__(self, options: ReadOptions, progress: Progress) -> None:
        checked_zone(options.timezone)
        self.options, self.progress = options, progress
        self.content = EVENTS if options.kind == "funding" else CANDLES
        self.tally = Tally()
        self.readings: dict[str, dict[str, Any]] = {}
        self.passed_over: list[NoCandles] = []
        self.rows = 0
        self.wanted = normalise_symbol(options.symbol) if options.symbol else None
        self.pieces: dict[tuple[str, str], list[Piece]] = {}
        # Candles of another symbol than the wanted one are renamed only if they turn out to be all there is.
        self.others: dict[str, list[tuple[ParsedTable, Any, str | None]]] = {}
        self.stated_others = False

    def read(self, path: Path, name: str) -> None:
        for table in self._tables(path, name):
            self.readings.setdefault(str(table.reading), {"file": table.table.name, **table.reading})
            for stated, timeframe, index in table.groups():
                symbol = normalise_symbol(stated) if stated else self._symbol_of(table.table.name)
                if self.wanted and symbol_key(symbol) != symbol_key(self.wanted):
                    self.others.setdefault(symbol, []).append((table, index, timeframe))
                    self.stated_others |= bool(stated)
                    if len(self.others) > 1:
                        self.others = {other: [] for other in self.others}
                else:
                    self._keep(self.wanted or symbol, table, index, timeframe)

    def finish(self) -> Imported:
        warnings = self.tally.warnings
        if self.wanted and self.others:
            names = ", ".join(list(self.others)[:10])
            if self.pieces:
                warnings[f"Other symbols were left out: {names}."] = None
            elif len(self.others) > 1:
                raise InvalidInput(
                    f"The files hold {names}, not {self.wanted}. Pass one of those as symbol, or none for all; "
                    "to give files another symbol, import them one by one."
                )
            else:
                for group in self.others[names]:
                    self._keep(self.wanted, *group)
                if self.stated_others or "-" in names:
                    warnings[f"The file says {names}; its rows were stored as {self.wanted}, as asked."] = None
        if not self.readings:
            raise self.passed_over[0] if self.passed_over else InvalidInput("The archive holds no file of data.")
        for error in self.passed_over[:_EXAMPLES]:
            warnings[f"Passed over: {error.message}"] = None
        if len(self.passed_over) > _EXAMPLES:
            warnings[
                f"{len(self.passed_over) - _EXAMPLES} more files without {self.content.name} were passed over."
            ] = None
        candles = [FileCandles(*key, self._join(*key, self.pieces.pop(key))) for key in sorted(self.pieces)]
        readings = list(self.readings.values())[:_EXAMPLES]
        return Imported(candles, readings, dict(self.tally.skipped), self.tally.bad_rows, list(warnings))

    def _symbol_of(self, name: str) -> str:
        named = symbols_in_name(name)
        if self.wanted:
            return self.wanted if not named or self.wanted in named else named[-1]
        if len(named) > 1:
            raise InvalidInput(f"By its name, the symbol of {name} could be {' or '.join(named)}. Pass symbol.")
        if not named:
            raise InvalidInput(f"Neither {name} nor its name states a symbol. Pass symbol.")
        return named[0]

    def _tables(self, path: Path, name: str) -> Iterator[ParsedTable]:
        for member, data in self._files(path, name):
            self.progress.check()
            try:
                tables = read_tables(member, data, self.options.max_rows, self.content)
            except NoCandles as error:
                self._pass_over(error, bool(_FUNDING_WORDS.search(member + data[:300].decode(errors="replace"))))
                continue
            del data  # a large file's text need not stay in memory beside its rows
            for table in tables:
                if table.is_summary:
                    self.passed_over.append(NoCandles(f"{table.name} looks like a summary."))
                    continue
                try:
                    parsed = (CandleTable if self.content is CANDLES else FundingTable)(table, self.options, self.tally)
                except NoCandles as error:
                    self._pass_over(error, EVENTS.is_named(table.header or ()))
                except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
                    raise InvalidInput(f"{member} is damaged ({str(error)[:120]}). Write it again.") from None
                else:
                    yield parsed

    def _pass_over(self, error: NoCandles, may_be_funding: bool) -> None:
        hint = " For funding rates, pass kind='funding'." if may_be_funding and self.content is CANDLES else ""
        self.passed_over.append(NoCandles(error.message + hint))

    def _files(self, path: Path, name: str) -> Iterator[tuple[str, bytes]]:
        limit = self.options.max_bytes
        try:
            if path.stat().st_size > limit:
                raise LimitExceeded(
                    f"{name} is larger than {limit >> 20:,} MB. Split it, or raise limits.max_import_mb."
                )
            data = path.read_bytes()
        except OSError as error:
            raise InvalidInput(f"{name} cannot be read: {error.strerror}.") from None
        if is_archive(data):
            return Unpacker(name, len(data), limit).files(name, data)
        held = [(name, data)]
        return (held.pop() for _ in range(1))  # keeps no reference once it has yielded

    def _keep(self, symbol: str, table: ParsedTable, index: Any, timeframe: str | None) -> None:
        for piece in table.pieces(index, timeframe):
            self.pieces.setdefault((symbol, piece.timeframe), []).append(piece)
            self.rows += len(piece.rows)
        if self.rows > self.options.max_rows:
            raise LimitExceeded(f"The files hold more than {self.options.max_rows:,} rows. Import them in parts.")

    def _join(self, symbol: str, timeframe: str, pieces: list[Piece]) -> Floats:
        latest = closed_by(self.options.cutoff_ms, timeframe)
        rows = pieces[0].rows if len(pieces) == 1 else np.concatenate([piece.rows for piece in pieces])
        if not (rows[1:, TIME] > rows[:-1, TIME]).all():
            rows = self._without_repeats(symbol, rows, pieces, latest)
        if listed := [piece.splits for piece in pieces if piece.splits is not None]:
            splits = unadjusted_splits(rows, {time: ratio for one in listed for time, ratio in one.items()})
            if self.options.adjust:
                adjust_for_splits(rows, splits)
            self.tally.warnings |= dict.fromkeys(splits_warning(symbol, splits, latest, self.options.adjust))
        finished = rows[:, TIME] <= closed_by(int(time.time() * 1000), timeframe)
        if finished[-1]:
            return rows
        self.tally.skipped += Counter(unfinished=np.count_nonzero(rows[~finished, TIME] <= latest))
        return rows[finished]

    def _without_repeats(self, symbol: str, rows: Floats, pieces: list[Piece], latest: float) -> Floats:
        order = np.argsort(rows[:, TIME], kind="stable")
        rows = rows[order]
        repeats = np.flatnonzero(rows[1:, TIME] == rows[:-1, TIME]) + 1
        shown = repeats[rows[repeats, TIME] <= latest]
        conflicts = shown[rows_differ(rows[shown], rows[shown - 1])]
        if len(conflicts) and self.options.on_conflict == "error":
            one, other = (_origin(pieces, int(order[conflicts[0] - back])) for back in (1, 0))
            raise InvalidInput(
                f"{one} and {other} are different {noun(pieces[0].timeframe)}s of {symbol} for "
                f"{iso_time(rows[conflicts[0], TIME])}; {len(conflicts):,} such conflict(s) in all. Nothing was "
                "imported. Pass on_conflict='keep' for the first of each or 'replace' for the last (a live quote "
                "repeats its bar); if the clock changes for summer, pass timezone.",
                conflicts=len(conflicts),
            )
        self.tally.skipped += Counter(duplicate=len(shown) - len(conflicts), conflicting=len(conflicts))
        return np.delete(rows, repeats - (self.options.on_conflict == "replace"), axis=0)


def _origin(pieces: list[Piece], row: int) -> str:
    ends = np.cumsum([len(piece.rows) for piece in pieces])
    at = int(np.searchsorted(ends, row, side="right"))
    return f"{pieces[at].name}, {pieces[at].place} {pieces[at].lines[row - ends[at]]}"
