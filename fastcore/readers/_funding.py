"""Turns one table into funding events, and refuses rates that are not what was paid."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fastcore.candles import FUNDING, closed_by
from fastcore.checks import Floats, Ints
from fastcore.errors import InvalidInput, did_you_mean
from fastcore.market import TIME
from fastcore.readers._headers import Content, NoCandles, Table, names_prices, role_of, words
from fastcore.readers._layout import Layout, Sample, best_time, column_at, join_time_parts
from fastcore.readers._numbers import parse_numbers
from fastcore.readers._options import ReadOptions
from fastcore.readers._tables import ParsedTable, Piece, Tally
from fastcore.times import HOUR_MS, MINUTE_MS, date_ms

RATE = 1
# Earlier names win: OKX's fundingRate is a forecast, and Kraken's is in the quote currency.
_RATES = ("realizedrate", "relativefundingrate", "fundingrate", "lastfundingrate", "settlefundingrate", "资金费率",
          "rate", "funding", "interest1h", "r")  # fmt: skip
_TIMES = ("fundingtime", "fundingratetimestamp", "fundingtimestamp", "calctime", "settletime", "timepoint")
_UNITS = {"rate_fraction": 1.0, "rate_percent": 100.0}
_ROLES = ("timestamp", "time", "rate", *_UNITS, "symbol")
_PERCENT = re.compile(r"(?i)%|percent|pct")
_BASIS_POINTS, _YEARLY = {"bp", "bps"}, {"annual", "annualized", "annualised", "apr", "apy", "yearly"}
_LARGEST_RATE = 0.05  # above every exchange's cap on one payment
# A calm contract pays its exchange's interest rate, 0.01% in 8 hours, which shows the unit of a whole file.
_RESTING_RATES = np.array([0.0001, 0.00005, 0.0000125])
_DOUBTFUL_MEDIAN = 0.001


def _rate_rank(name: str) -> int | None:
    plain = "".join(words(_PERCENT.sub("", re.sub(r"\s*[(\[].*", "", name[:200]))))
    return _RATES.index(plain) if plain in _RATES else None


def _names_rate(cells: Sequence[str]) -> bool:
    return any(_rate_rank(cell) is not None for cell in cells[:500])


EVENTS = Content("funding", "a rate", 1, _names_rate, names_prices)


class FundingTable(ParsedTable):
    columns = {"rate": RATE}

    def __init__(self, table: Table, options: ReadOptions, tally: Tally) -> None:
        if not table.frame.height or not table.width:
            raise NoCandles(f"{table.name} has no rows of funding.")
        join_time_parts(table)
        layout = _given(table, options.columns or {})
        self._unit = next((_UNITS[role] for role in _UNITS if role in layout), None)
        layout = {"rate" if role in _UNITS else role: column for role, column in layout.items()}
        # A midnight is a moment here, in its own zone, and not a daily bar's date.
        super().__init__(table, _completed(table, layout, options), replace(options, timeframe="1m"), tally)
        self._rows[:, TIME] = np.rint(self._rows[:, TIME] / MINUTE_MS) * MINUTE_MS  # stamps come a little late
        if "symbol" in self._labels:
            contracts = self._labels["symbol"].cast(pl.String)
            self._labels["symbol"] = contracts.str.replace(r"(?i)[ _-](perpetual|perp|swap)\s*$", "")
        self._candidates = self._holding_values([self._read_rates()])

    def pieces(self, index: Ints, stated: str | None) -> Iterator[Piece]:
        latest = closed_by(self._options.cutoff_ms, FUNDING)
        index = index[np.argsort(self._rows[index, TIME], kind="stable")]
        times, rates = self._rows[index].T
        read = (times >= date_ms("2010-01-01")) & (times < date_ms("2200-01-01")) & np.isfinite(rates)
        shown = read & (times <= latest)
        judged = self._rows[index[shown if shown.any() else read]]
        self._refuse_percent(judged[:, RATE])
        filler = (rates == 0) & self._is_zero_filled(judged)
        if not filler.any():
            self._refuse_samples(judged)
        self._count("filler", index[filler], latest)
        sound = read & (np.abs(rates) <= _LARGEST_RATE) & ~np.isin(self._lines[index], self.table.ragged)
        wanted = np.isin(index, self._within_dates(index[~filler], latest))
        self._reject(index[wanted & ~sound], latest)
        if len(index := index[wanted & sound]):
            yield Piece(self.table.name, self.table.place, FUNDING, self._rows[index], self._lines[index])

    def _impossibility(self, row: Floats) -> str:
        if abs(row[RATE]) > _LARGEST_RATE:
            return f"its rate, {row[RATE]:g}, is more than any exchange allows. A rate is a fraction, not a percentage"
        return "its time is not between the years 2010 and 2200"

    def _read_rates(self) -> pl.Series:
        cells, name = self._cells["rate"], self.table.name
        heading = str(self.reading["columns"]["rate"])
        if _YEARLY & set(words(heading)):
            raise InvalidInput(
                f"The rates of {name}, {heading!r}, are by the year. Nothing was imported. Export the rate of each "
                "payment, or name its column in columns."
            )
        if not self._unit and _BASIS_POINTS & set(words(heading)):
            self._unit = 10_000.0
            self._tally.warnings[f"The rates of {name} are in basis points, and were divided by 10,000."] = None
        marked = np.full(len(cells), bool(_PERCENT.search(heading)))
        if not cells.dtype.is_numeric():
            cells = cells.cast(pl.String)
            marked |= cells.str.contains("[%\uff05]").fill_null(False).to_numpy()
            cells = cells.str.replace("[%\uff05]", "")
        numbers, commas = parse_numbers(name, {"rate": cells}, self._options.decimal)
        self._rows[:, RATE] = np.round(numbers["rate"].to_numpy() / np.where(marked, 100, self._unit or 1), 16)
        self.reading["decimal"] = "comma" if commas else "point"
        if marked.any():
            self._tally.warnings[f"The rates of {name} are marked as percent, and were divided by 100."] = None
        if marked.all():
            self._unit = 100.0
        return numbers["rate"]

    def _refuse_percent(self, rates: Floats) -> None:
        sizes = np.abs(rates[rates != 0])
        if self._unit or not len(sizes):
            return
        resting, as_percent = (
            np.isclose(sizes[:, None], _RESTING_RATES * unit).any(axis=1).mean() for unit in (1, 100)
        )
        typical = np.median(sizes)
        if as_percent > max(resting, 0.2) or (typical > _DOUBTFUL_MEDIAN and resting < max(as_percent, 0.05)):
            column = self.reading["columns"]["rate"]
            raise InvalidInput(
                f"The rates of {self.table.name} look like percent: a typical one is {typical:.3g}, where exchanges "
                "usually pay about 0.0001 (0.01%). Nothing was imported. If they are percent, pass "
                f"columns={{'rate_percent': {column!r}}}; if they really are fractions, "
                f"columns={{'rate_fraction': {column!r}}}."
            )

    @staticmethod
    def _is_zero_filled(events: Floats) -> bool:
        """Whether payments were spread over an hourly grid with zeros between them, as Freqtrade can store them."""
        paid = events[events[:, RATE] != 0, TIME]
        is_hourly = len(events) > 1 and np.median(np.diff(events[:, TIME])) <= HOUR_MS
        return bool(is_hourly and 0 < 2 * len(paid) <= len(events) and np.mean(paid % (4 * HOUR_MS) == 0) > 0.5)

    def _refuse_samples(self, events: Floats) -> None:
        """A rate that is repeated beside every candle would be charged once for each."""
        events = events[np.unique(events[:, TIME], return_index=True)[1]]
        if len(events) < 3:
            return
        step = np.median(np.diff(events[:, TIME]))
        changes = events[1:, TIME][np.diff(events[:, RATE]) != 0]
        held = len(changes) >= 8 and any(
            step < hours * HOUR_MS and np.ptp(changes % (hours * HOUR_MS)) == 0 for hours in (4, 8)
        )
        if step < HOUR_MS or (held and np.median(np.diff(changes)) <= 8 * HOUR_MS):
            raise InvalidInput(
                f"{self.table.name} has a rate every {step / MINUTE_MS:.0f} minutes, more often than it was paid, so "
                "each payment would be charged several times. Nothing was imported. Keep one row for each payment."
            )


def _given(table: Table, columns: Sequence[str] | Mapping[str, str | int]) -> Layout:
    if not isinstance(columns, Mapping):
        columns = {name: index for index, name in enumerate(columns) if name.strip() not in ("", "-")}
    layout = {}
    for name, place in columns.items():
        role = {"date": "timestamp", "funding_rate": "rate"}.get(name.lower(), name.lower())
        if role not in _ROLES:
            raise InvalidInput(
                f"columns: '{name[:40]}' is no role of funding.{did_you_mean(name, _ROLES)} Use {', '.join(_ROLES)}, "
                "or '-' to skip a column."
            )
        layout[role] = column_at(table, place, role)
    if "time" in layout and "timestamp" not in layout:
        layout["timestamp"] = layout.pop("time")
    return layout


def _completed(table: Table, given: Layout, options: ReadOptions) -> Layout:
    """Add the columns that the caller did not give: by their names, or else by their values."""
    sample, layout = Sample(table, options), dict(given)
    free = {i: name for i, name in enumerate((table.header or [])[: table.width]) if i not in given.values()}
    named: dict[str, list[int]] = {}
    for column, name in free.items():
        plain = "".join(words(re.sub(r"\s*[(\[].*", "", name[:200])))
        if plain in _TIMES:
            named.setdefault("timestamp", []).insert(0, column)
        elif plain in ("contract", "contracts") or role_of(name):
            named.setdefault((role_of(name) or ("symbol",))[0], []).append(column)
    if "symbol" in named:
        layout.setdefault("symbol", named["symbol"][0])
    if rates := sorted((rank, column) for column, name in free.items() if (rank := _rate_rank(name)) is not None):
        layout.setdefault("rate", rates[0][1])
    if "timestamp" not in layout:
        layout |= best_time(sample, named) or sample.time_columns(set(layout.values()))
        if not table.header and "time" in layout and table.frame[str(layout["time"])].dtype.is_float():
            del layout["time"]  # small rates pass for a spreadsheet's fractions of a day
    if "rate" not in layout:
        # Freqtrade keeps the rate as the open of a candle whose other cells are zero.
        others = (column for column in range(min(table.width, 16)) if column not in layout.values())
        filled = [column for column in others if np.nan_to_num(sample.numbers(column)).any()]
        if len(filled) != 1 or (table.header and filled != named.get("open")):
            shown = f" Its columns are {', '.join(name[:30] for name in table.header[:20])}." if table.header else ""
            raise NoCandles(
                f"{table.name} has no column that is clearly the funding rate.{shown} Pass columns, such as "
                "{'timestamp': 0, 'rate': 1}; for candles, leave out kind."
            )
        layout["rate"] = filled[0]
    return layout
