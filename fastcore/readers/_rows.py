"""Turns one table into checked rows for each of its symbols and timeframes."""

from collections.abc import Iterator

import numpy as np

from fastcore.candles import (
    aggregate,
    closed_by,
    describe_fault,
    impossible_rows,
    repair_stale_closes,
)
from fastcore.checks import Floats, Ints
from fastcore.errors import InvalidInput
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME
from fastcore.readers._adjusting import Adjustments, splits_warning
from fastcore.readers._dating import date_days, ends_with_live_row
from fastcore.readers._headers import PRICES, NoCandles, Table, words
from fastcore.readers._layout import find_layout, join_time_parts
from fastcore.readers._naming import changing_spacing, minutes_in_name, usual_spacing
from fastcore.readers._numbers import parse_numbers
from fastcore.readers._options import ReadOptions
from fastcore.readers._tables import ParsedTable, Piece, Tally
from fastcore.times import DAY_MS, MINUTE_MS, TIMEFRAMES, timeframe_minutes, timeframe_name

_COLUMNS = {"open": OPEN, "close": CLOSE, "high": HIGH, "low": LOW, "volume": VOLUME}
_FEW_ROWS = 20
_BLOCK = 1 << 16  # rows that stay in the processor's cache while their columns are filled


class CandleTable(ParsedTable):
    columns = _COLUMNS

    def __init__(self, table: Table, options: ReadOptions, tally: Tally) -> None:
        if not table.frame.height or not table.width:
            raise NoCandles(f"{table.name} has no rows of candles.")
        join_time_parts(table)
        super().__init__(table, find_layout(table, options), options, tally)
        cells = self._cells
        numbers, commas = parse_numbers(
            table.name, {role: cells[role] for role in _COLUMNS if role in cells}, options.decimal
        )
        rows = self._rows
        for at in range(0, len(rows), _BLOCK):
            for role, values in numbers.items():
                block = values.slice(at, _BLOCK)
                rows[at : at + _BLOCK, _COLUMNS[role]] = (block.fill_null(0) if role == "volume" else block).to_numpy()
        self._adjustments = Adjustments.of(table, rows[:, CLOSE], commas)
        self._no_volume = numbers["volume"].is_null().to_numpy() if "volume" in numbers else np.ones(len(rows), bool)
        self._candidates = self._holding_values([numbers[role] for role in PRICES])
        self.reading["decimal"] = "comma" if commas else "point"

    def pieces(self, index: Ints, stated: str | None) -> Iterator[Piece]:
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
        if spacing == 1440 and not asked and len(steps) >= 5 and np.mean(steps < 1.5 * 1440) < 0.1:
            raise InvalidInput(
                f"The rows of {name} are about {np.median(steps) / 1440:.0f} days apart, which is not one of Jesse's "
                "timeframes. Export daily bars; if these are the daily bars of a thin market, pass timeframe='1D'."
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
        index = self._within_dates(index, latest)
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
        listed = self._adjust(rows, index, latest)
        lines = self._lines[index]
        if joined and len(rows):
            distinct = np.append(True, (rows[1:] != rows[:-1]).any(axis=1))
            self._reject(index[distinct][1:][np.diff(rows[distinct, TIME]) == 0], latest, "another row has its time")
            bars = aggregate(rows[np.append(True, np.diff(rows[:, TIME]) > 0)], TIMEFRAMES[timeframe])
            rows, lines = bars, lines[np.searchsorted(rows[:, TIME], bars[:, TIME])]
            self._tally.warnings[f"Bars of {minutes} minutes were joined into {timeframe} bars."] = None
        return Piece(self.table.name, self.table.place, timeframe, rows, lines, listed) if len(rows) else None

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

    def _adjust(self, rows: Floats, index: Ints, latest: float) -> dict[int, float] | None:
        """Adjust by the adjusted close, or else return the listed splits, which reach back into earlier files."""
        name, asked, warnings = self.table.name, self._options.adjust, self._tally.warnings
        if (splits := self._adjustments.implied_splits(rows, index)) is not None:
            if asked:
                self._adjustments.apply(rows, index, splits)
            warnings |= dict.fromkeys(splits_warning(name, splits, latest, asked))
            return None
        if (listed := self._adjustments.listed_splits(rows, index)) is None and asked and len(rows):
            warnings[f"Nothing was adjusted: {name} has no column of adjusted closes or of splits."] = None
        return listed

    def _impossibility(self, row: Floats) -> str:
        return describe_fault(row)
