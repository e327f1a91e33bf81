"""What tables of candles and of funding share: times, symbols, and naming the line of a faulty row."""

import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fastcore.candles import normalise_symbol
from fastcore.checks import Floats, Ints
from fastcore.errors import InvalidInput
from fastcore.market import TIME
from fastcore.readers._clock import parse_times
from fastcore.readers._headers import NoCandles, Table
from fastcore.readers._layout import Layout
from fastcore.readers._options import ReadOptions
from fastcore.readers._zones import checked_zone, find_zone, zone_in_heading

_EXAMPLES = 5


@dataclass(frozen=True, eq=False)
class Piece:
    """Possible rows in time order, with the line that each came from."""

    name: str
    place: str
    timeframe: str
    rows: Floats
    lines: NDArray[np.uint32]
    splits: dict[int, float] | None = None  # as its column of splits lists them; they are not yet applied


@dataclass
class Tally:
    """What was left out or assumed. Rows past the cut-off are not counted."""

    skipped: Counter[str] = field(default_factory=Counter)
    bad_rows: list[str] = field(default_factory=list)
    warnings: dict[str, None] = field(default_factory=dict)


class ParsedTable(ABC):
    """Reads the times. A subclass fills the other columns of ``_rows``, and sets ``_candidates``."""

    columns: ClassVar[dict[str, int]]  # where each role's number goes in a row
    _candidates: Ints

    def __init__(self, table: Table, layout: Layout, options: ReadOptions, tally: Tally) -> None:
        self.table, self._options, self._tally = table, options, tally
        self._cells = cells = {role: table.frame[str(column)] for role, column in layout.items()}
        names = dict(enumerate(table.header or ()))
        stated = [zone_in_heading(names.get(layout[role], "")) for role in ("time", "timestamp") if role in layout]
        zone = next(filter(None, [*stated, table.timezone]), None)
        times = parse_times(table.name, cells["timestamp"], cells.get("time"), options, zone)
        self._zone = (options.timezone == "UTC" and zone and find_zone(zone)) or checked_zone(options.timezone)
        self._rows = np.zeros((table.frame.height, 1 + len(self.columns)))
        self._rows[:, TIME] = times.ms
        self._lines = table.frame["line"].to_numpy()
        self._labels = {role: cells[role] for role in ("symbol", "timeframe") if role in cells}
        self.reading: dict[str, Any] = {
            "format": table.format,
            "header": table.header is not None,
            "columns": {role: names.get(column, "")[:40] or column for role, column in layout.items()},
            "times": times.reading,
        }

    @abstractmethod
    def pieces(self, index: Ints, stated: str | None) -> Iterator[Piece]:
        """Check some of the rows, and yield them by timeframe."""

    @abstractmethod
    def _impossibility(self, row: Floats) -> str:
        """Say what is wrong with a row whose cells could all be read."""

    def groups(self) -> Iterator[tuple[str | None, str | None, Ints]]:
        """Yield each symbol and timeframe that the table states, with its rows."""
        if not self._labels:
            yield self.table.symbol, None, self._candidates
            return
        labels = pl.DataFrame(
            {role: _tidy(role, column.gather(self._candidates)) for role, column in self._labels.items()}
        )
        for column in labels:
            if column.drop_nulls().n_unique() == 1:
                labels = labels.with_columns(column.fill_null(strategy="max"))
        groups = (
            labels.with_columns(rows=self._candidates).group_by(list(self._labels), maintain_order=True).agg("rows")
        )
        several = "symbol" in labels.columns and labels["symbol"].count() > 0
        for group, rows in zip(groups.drop("rows").iter_rows(named=True), groups["rows"], strict=True):
            symbol = group.get("symbol")
            if several and not (symbol and len(symbol) <= 64 and symbol.isprintable()):
                self._reject(
                    rows.to_numpy(), self._options.cutoff_ms or np.inf, "its symbol is missing or is not a name"
                )
            else:
                yield symbol or self.table.symbol, group.get("timeframe"), rows.to_numpy()

    def _holding_values(self, values: Sequence[pl.Series]) -> Ints:
        """Return the rows that are neither empty nor remarks. ``values`` are the columns that follow the time."""
        rows = self._rows[:, : 1 + len(values)]
        doubtful = np.flatnonzero(np.isnan(rows @ np.ones(rows.shape[1])))
        timed = ~np.isnan(rows[doubtful, TIME])
        blanks = np.sum([column.gather(doubtful).is_null().to_numpy() for column in values], axis=0)
        # One cell of several may hold a remark, such as "0.24 Dividend".
        empty = np.isnan(rows[doubtful, 1:]).all(axis=1) & (~timed | (blanks >= max(len(values) - 1, 1)))
        # A row such as "Total" has words where its time should be.
        text = self._cells["timestamp"].gather(doubtful).cast(pl.String)
        footer = (text.str.contains(r"^\D*\p{L}\D*$").fill_null(False).to_numpy()) & ~empty
        footer &= doubtful > np.flatnonzero(~np.isnan(rows[:, TIME])).max(initial=-1) if footer.any() else False
        self._count("without_prices", doubtful[empty], self._options.cutoff_ms or np.inf)
        self._count("footer", doubtful[footer], np.inf)
        if np.count_nonzero(empty | footer) == len(rows):
            wanted = "prices" if len(values) > 1 else "a rate"
            raise NoCandles(f"{self.table.name} has no row with both a time and {wanted}.")
        dropped = doubtful[empty | footer]
        return np.delete(np.arange(len(rows)), dropped) if len(dropped) else np.arange(len(rows))

    def _within_dates(self, index: Ints, latest: float) -> Ints:
        start, end = self._options.start_ms, self._options.end_ms
        if start is None and end is None:
            return index
        times = self._rows[index, TIME]
        outside = (times < (-np.inf if start is None else start)) | (times >= (np.inf if end is None else end))
        self._count("outside_dates", index[outside], latest)
        return index[~outside]

    def _count(self, reason: str, index: Ints, latest: float) -> None:
        if count := np.count_nonzero(~(self._rows[index, TIME] > latest)):
            self._tally.skipped[reason] += count

    def _reject(self, index: Ints, latest: float, cause: str | None = None) -> None:
        index = np.sort(index[~(self._rows[index, TIME] > latest)])
        if not len(index):
            return
        table, lines = self.table, self._lines[index[:_EXAMPLES]].tolist()
        faults = [
            f"{table.name}, {table.place} {line}: {cause or self._fault(int(row))}"
            for row, line in zip(index, lines, strict=False)
        ]
        if self._options.on_bad_rows == "error":
            more = f" {len(index) - 1:,} more row(s) are faulty." if len(index) > 1 else ""
            advice = "check columns, " if 2 * len(index) > len(self._rows) else ""
            raise InvalidInput(
                f"{faults[0]}.{more} Nothing was imported. Mend the file, {advice}or pass on_bad_rows='skip'.",
                line=lines[0],
                bad_rows=len(index),
                examples=faults,
            )
        self._tally.skipped["bad"] += len(index)
        self._tally.bad_rows += faults[: _EXAMPLES - len(self._tally.bad_rows)]

    def _fault(self, row: int) -> str:
        if self._lines[row] in self.table.ragged:
            return f"it has more than the table's {self.table.width} cells"
        for role, column in {"timestamp": TIME, **self.columns}.items():
            if np.isnan(self._rows[row, column]):
                cell = self._cells[role][row]
                if cell is None or not str(cell).strip():
                    return f"its {role} is empty"
                kind = "a time that exists in its timezone" if role == "timestamp" else "a number"
                return f"its {role}, {str(cell)[:40]!r}, is not {kind}"
        return self._impossibility(self._rows[row])


def _tidy(role: str, labels: pl.Series) -> pl.Series:
    """Give all spellings of a label one form, and blank ones none."""
    text = (labels.cast(pl.Int64, strict=False) if labels.dtype.is_float() else labels).cast(pl.String)
    spellings = {}
    for label in text.unique().drop_nulls():
        tidy = unicodedata.normalize("NFKC", label).strip().rstrip(".")
        is_symbol = role == "symbol" and 0 < len(tidy) <= 64 and tidy.isprintable()
        spellings[label] = normalise_symbol(tidy) if is_symbol else tidy or None
    return text.replace(spellings) if spellings else text
