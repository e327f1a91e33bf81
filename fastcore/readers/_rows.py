"""Turns one table into checked rows for each of its symbols and timeframes."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fastcore.candles import (
    aggregate,
    closed_by,
    describe_fault,
    impossible_rows,
    normalise_symbol,
    repair_stale_closes,
)
from fastcore.checks import Floats, Ints
from fastcore.errors import InvalidInput
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME
from fastcore.readers._adjusting import Adjustments
from fastcore.readers._clock import parse_times
from fastcore.readers._dating import date_days, ends_with_live_row
from fastcore.readers._headers import PRICES, NoCandles, Table, words
from fastcore.readers._layout import find_layout, join_time_parts
from fastcore.readers._naming import changing_spacing, minutes_in_name, usual_spacing
from fastcore.readers._numbers import parse_numbers
from fastcore.readers._options import ReadOptions
from fastcore.readers._zones import checked_zone, find_zone, zone_in_heading
from fastcore.times import DAY_MS, MINUTE_MS, TIMEFRAMES, iso_date, timeframe_minutes, timeframe_name

_COLUMNS = {"open": OPEN, "close": CLOSE, "high": HIGH, "low": LOW, "volume": VOLUME}
_FEW_ROWS = 20
_EXAMPLES = 5
_BLOCK = 1 << 16  # rows that stay in the processor's cache while their columns are filled


@dataclass(frozen=True, eq=False)
class Piece:
    """Possible candles in time order, with the line that each came from."""

    name: str
    place: str
    timeframe: str
    rows: Floats
    lines: NDArray[np.uint32]


@dataclass
class Tally:
    """What was left out or assumed. Rows past the cut-off are not counted."""

    skipped: Counter[str] = field(default_factory=Counter)
    bad_rows: list[str] = field(default_factory=list)
    warnings: dict[str, None] = field(default_factory=dict)


class ParsedTable:
    def __init__(self, table: Table, options: ReadOptions, tally: Tally) -> None:
        if not table.frame.height or not table.width:
            raise NoCandles(f"{table.name} has no rows of candles.")
        self.table, self._options, self._tally = table, options, tally
        join_time_parts(table)
        self._layout = layout = find_layout(table, options)
        cells = {role: table.frame[str(column)] for role, column in layout.items()}
        names = dict(enumerate(table.header or ()))
        stated = [zone_in_heading(names.get(layout[role], "")) for role in ("time", "timestamp") if role in layout]
        zone = next(filter(None, [*stated, table.timezone]), None)
        times = parse_times(table.name, cells["timestamp"], cells.get("time"), options, zone)
        self._zone = (options.timezone == "UTC" and zone and find_zone(zone)) or checked_zone(options.timezone)
        numbers, commas = parse_numbers(
            table.name, {role: cells[role] for role in _COLUMNS if role in cells}, options.decimal
        )
        self._rows = rows = np.zeros((table.frame.height, 6))
        rows[:, TIME] = times.ms
        for at in range(0, len(rows), _BLOCK):
            for role, values in numbers.items():
                block = values.slice(at, _BLOCK)
                rows[at : at + _BLOCK, _COLUMNS[role]] = (block.fill_null(0) if role == "volume" else block).to_numpy()
        self._adjustments = Adjustments.of(table, rows[:, CLOSE], commas)
        self._lines = table.frame["line"].to_numpy()
        self._no_volume = numbers["volume"].is_null().to_numpy() if "volume" in numbers else np.ones(len(rows), bool)
        self._candidates = self._holding_prices(cells, numbers)
        self._labels = {role: cells[role] for role in ("symbol", "timeframe") if role in cells}
        self.reading: dict[str, Any] = {
            "format": table.format,
            "header": table.header is not None,
            "columns": {role: names.get(column, "")[:40] or column for role, column in layout.items()},
            "times": times.reading,
            "decimal": "comma" if commas else "point",
        }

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

    def pieces(self, index: Ints, stated: str | None) -> Iterator[Piece]:
        """Check some of the rows, and yield them by timeframe."""
        times = self._rows[index, TIME]
        self._reject(index[np.isnan(times)], np.inf)
        if not (times[1:] >= times[:-1]).all() or np.isnan(times[:1]).any():
            index = index[np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]]
            times = self._rows[index, TIME]
        if not len(index):
            return
        last_second = times[0] % MINUTE_MS > 0 and np.isin(times % MINUTE_MS, (59_000, 59_999)).all()
        named_end = {"close", "closing", "end"} & set(words(str(self.reading["columns"]["timestamp"])))
        for minutes, part in self._by_timeframe(index, times, stated):
            if last_second or (named_end and "each day" not in self.reading["times"]):
                self._rows[part, TIME] = (np.ceil(self._rows[part, TIME] / MINUTE_MS) - minutes) * MINUTE_MS
                self._tally.warnings["The times mark the end of each bar, and were moved to its open."] = None
            if minutes == 1440:
                self._rows[part, TIME] = date_days(self._rows[part, TIME], self._zone)
            elif ends_with_live_row(self._rows[part[-500:], TIME], minutes):
                self._rows[part[-1], TIME] = self._rows[part[-2], TIME]
            if piece := self._checked(part, minutes):
                yield piece

    def _holding_prices(self, cells: dict[str, pl.Series], numbers: dict[str, pl.Series]) -> Ints:
        rows = self._rows
        doubtful = np.flatnonzero(np.isnan(rows[:, :VOLUME] @ np.ones(VOLUME)))
        timed = ~np.isnan(rows[doubtful, TIME])
        blanks = np.sum([numbers[role].gather(doubtful).is_null().to_numpy() for role in PRICES], axis=0)
        # One cell may hold a remark, such as "0.24 Dividend".
        no_prices = np.isnan(rows[doubtful, OPEN:VOLUME]).all(axis=1) & (~timed | (blanks >= 3))
        # A row such as "Total" has words where its time should be.
        text = cells["timestamp"].gather(doubtful).cast(pl.String)
        footer = (text.str.contains(r"^\D*\p{L}\D*$").fill_null(False).to_numpy()) & ~no_prices
        footer &= doubtful > np.flatnonzero(~np.isnan(rows[:, TIME])).max(initial=-1) if footer.any() else False
        self._count("without_prices", doubtful[no_prices], self._options.cutoff_ms or np.inf)
        self._count("footer", doubtful[footer], np.inf)
        if np.count_nonzero(no_prices | footer) == len(rows):
            raise NoCandles(f"{self.table.name} has no row with both a time and prices.")
        dropped = doubtful[no_prices | footer]
        return np.delete(np.arange(len(rows)), dropped) if len(dropped) else np.arange(len(rows))

    def _by_timeframe(self, index: Ints, times: Floats, stated: str | None) -> list[tuple[int, Ints]]:
        name, asked = self.table.name, self._options.timeframe
        if stated:
            try:
                minutes = timeframe_minutes(stated)
                return [(minutes, index)] if not asked or minutes == timeframe_minutes(asked) else []
            except InvalidInput:
                pass  # a spelling of the file's own: the times will tell
        steps = np.diff(np.divide(times, MINUTE_MS, out=np.empty(len(times), np.int64), casting="unsafe"))
        if not asked and len(steps) and (lengths := changing_spacing(steps)) is not None:
            self._tally.warnings[f"The timeframe changes within {name}; each is kept as its own series."] = None
            return [(int(minutes), index[lengths == minutes]) for minutes in np.unique(lengths)]
        visible = steps[: max(np.searchsorted(times, self._options.cutoff_ms or np.inf) - 1, 0)]
        steps = visible if visible.any() else steps
        steps = steps if steps.all() else steps[steps > 0]
        if len(steps) > 5 and steps[-1] < steps[:-1].min() >= 0.8 * np.median(steps[-50:]):
            steps = steps[:-1]  # a live row
        spacing = usual_spacing(steps) if len(steps) else 0
        hint = timeframe_minutes(asked) if asked else minutes_in_name(name)
        if hint and (hint == spacing or (len(steps) < _FEW_ROWS and (steps >= 0.9 * hint).all())):
            return [(hint, index)]
        if not spacing:
            if len(index) == 1 and self._rows[index[0], TIME] % DAY_MS == 0 and "each day" in self.reading["times"]:
                return [(1440, index)]
            self._reject(index[impossible_rows(self._rows[index])], self._options.cutoff_ms or np.inf)
            raise InvalidInput(
                f"{name}, {self.table.place} {self._lines[index[0]]}: its symbol has this one time only, which "
                "does not show the timeframe. Check the row, or pass timeframe."
            )
        if spacing in TIMEFRAMES.values():
            if asked and not (hint and hint < spacing and hint in steps):
                raise InvalidInput(
                    f"The rows of {name} are {timeframe_name(spacing)} apart, not {asked}. Leave timeframe out: larger "
                    "bars are built from them when needed."
                )
            return [(hint if asked and hint else spacing, index)]
        if not (asked and hint and hint % spacing == 0):
            multiple = next((label for label, minutes in TIMEFRAMES.items() if minutes % spacing == 0), "1D")
            raise InvalidInput(
                f"The rows of {name} are {spacing} minutes apart, which is not one of Jesse's timeframes. "
                f"Pass timeframe='{multiple}' to join them into larger bars."
            )
        return [(spacing, index)]

    def _checked(self, index: Ints, minutes: int) -> Piece | None:
        options = self._options
        joined = minutes not in TIMEFRAMES.values()
        timeframe = timeframe_name(options.timeframe if joined and options.timeframe else minutes)
        latest = closed_by(options.cutoff_ms, timeframe)
        if options.start_ms is not None or options.end_ms is not None:
            times = self._rows[index, TIME]
            start = -np.inf if options.start_ms is None else options.start_ms
            outside = (times < start) | (times >= (np.inf if options.end_ms is None else options.end_ms))
            self._count("outside_dates", index[outside], latest)
            index = index[~outside]
        whole = len(index) == len(self._rows) and (index[1:] > index[:-1]).all()
        rows = self._rows if whole else self._rows[index]
        if minutes >= 60:
            index, rows = self._without_look_ahead(index, rows, latest)
        bad = impossible_rows(rows)
        if self.table.ragged:
            bad |= np.isin(self._lines[index], self.table.ragged)
        if bad.any():
            faulty = index[bad]
            if bad[-1] and np.isnan(rows[-1, CLOSE:VOLUME]).all():  # today's bar, of which only the open is known
                self._count("unfinished", faulty[-1:], latest)
                faulty = faulty[:-1]
            self._reject(faulty, latest)
            index, rows = index[~bad], rows[~bad]
        if (rows[self._no_volume[index], TIME] <= latest).any():
            self._tally.warnings["Candles without a volume were given a volume of 0."] = None
        self._adjust(rows, index, latest)
        lines = self._lines[index]
        if joined and len(rows):
            distinct = np.append(True, (rows[1:] != rows[:-1]).any(axis=1))
            self._reject(index[distinct][1:][np.diff(rows[distinct, TIME]) == 0], latest, "another row has its time")
            bars = aggregate(rows[np.append(True, np.diff(rows[:, TIME]) > 0)], TIMEFRAMES[timeframe])
            rows, lines = bars, lines[np.searchsorted(rows[:, TIME], bars[:, TIME])]
            self._tally.warnings[f"Bars of {minutes} minutes were joined into {timeframe} bars."] = None
        return Piece(self.table.name, self.table.place, timeframe, rows, lines) if len(rows) else None

    def _without_look_ahead(self, index: Ints, rows: Floats, latest: float) -> tuple[Ints, Floats]:
        priced = np.flatnonzero((rows[:, OPEN:VOLUME] > 0).all(axis=1))
        repaired, marks = repair_stale_closes(rows[priced])
        if not marks.any():
            return index, rows
        if count := np.count_nonzero(marks & (repaired[:, TIME] <= latest)):
            warning = (
                f"{count:,} bar(s) of {self.table.name} closed at their own open, while their high and low showed the "
                "time that followed. Each now closes at the next bar's open."
            )
            self._tally.warnings[warning] = None
        rows, unknown = rows.copy(), priced[len(repaired) :]
        rows[priced[: len(repaired)]] = repaired
        self._count("unfinished", index[unknown], latest)
        return np.delete(index, unknown), np.delete(rows, unknown, axis=0)

    def _adjust(self, rows: Floats, index: Ints, latest: float) -> None:
        name, warnings = self.table.name, self._tally.warnings
        if not self._adjustments.stated:
            if self._options.adjust:
                warnings[f"Nothing was adjusted: {name} has no column of adjusted closes or of splits."] = None
            return
        splits = {time: ratio for time, ratio in self._adjustments.splits(rows, index).items() if time <= latest}
        listed = ", ".join(f"{ratio:.3g} for 1 on {iso_date(time)}" for time, ratio in list(splits.items())[:3])
        if self._options.adjust:
            self._adjustments.apply(rows, index)
            warnings[f"The prices of {name} were adjusted{f' (splits: {listed})' if splits else ''}."] = None
        elif splits:
            warnings[f"{name} shows a split that its prices are not adjusted for ({listed}). Pass adjust=true."] = None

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
        for role, column in {"timestamp": TIME, **_COLUMNS}.items():
            if np.isnan(self._rows[row, column]):
                cell = self.table.frame[str(self._layout[role])][row]
                if cell is None or not str(cell).strip():
                    return f"its {role} is empty"
                kind = "a time that exists in its timezone" if role == "timestamp" else "a number"
                return f"its {role}, {str(cell)[:40]!r}, is not {kind}"
        return describe_fault(self._rows[row])


def _tidy(role: str, labels: pl.Series) -> pl.Series:
    """Give all spellings of a label one form, and blank ones none."""
    text = (labels.cast(pl.Int64, strict=False) if labels.dtype.is_float() else labels).cast(pl.String)
    spellings = {}
    for label in text.unique().drop_nulls():
        tidy = unicodedata.normalize("NFKC", label).strip().rstrip(".")
        is_symbol = role == "symbol" and 0 < len(tidy) <= 64 and tidy.isprintable()
        spellings[label] = normalise_symbol(tidy) if is_symbol else tidy or None
    return text.replace(spellings) if spellings else text
