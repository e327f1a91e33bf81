"""Decides which column holds what: from the caller, from the header, or else from the values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
import polars as pl

from fastcore.checks import Floats
from fastcore.errors import InvalidInput, did_you_mean
from fastcore.readers._clock import parse_times
from fastcore.readers._headers import PRICES, NoCandles, Table, qualified_role, role_of, words
from fastcore.readers._numbers import parse_numbers
from fastcore.readers._options import ReadOptions
from fastcore.times import MINUTE_MS

Layout = dict[str, int]  # role: column. "timestamp" may be a date, with its clock time under "time"

_ROLES = ("timestamp", "date", "time", *PRICES, "volume", "symbol", "timeframe")
_USUAL_ORDERS = ((0, 1, 2, 3), (0, 2, 3, 1))  # where open, high, low and close stand: most files, then Jesse's
_NOT_VOLUME = {"taker", "buy", "sell", "ma", "sma", "ema", "avg", "average", "quote", "delta", "change", "weighted"}
_HOW = "Pass columns: the roles in file order, such as ['timestamp', 'open', 'high', 'low', 'close', 'volume']"


def join_time_parts(table: Table) -> None:
    """Write the whole date into a column of days, and the whole clock time into one of hours."""
    found = {"".join(words(name)): str(column) for column, name in enumerate((table.header or [])[: table.width])}

    def whole(name: str) -> pl.Expr:
        return pl.col(found[name]).cast(pl.Float64, strict=False).cast(pl.Int64, strict=False).cast(pl.String)

    def counts_to(name: str, most: int) -> bool:
        cells = table.frame[found[name]] if name in found else None
        return cells is not None and cells.dtype.is_numeric() and ((cells <= most) & (cells % 1 == 0)).all()

    if "year" in found and counts_to("month", 12) and counts_to("day", 31):
        date = pl.concat_str(whole("year"), whole("month"), whole("day"), separator="-")
        table.frame = table.frame.with_columns(date.alias(found["day"]))
    if counts_to("hour", 24):
        minute = whole("minute").str.zfill(2) if counts_to("minute", 59) else pl.lit("00")
        table.frame = table.frame.with_columns(pl.concat_str(whole("hour"), minute, separator=":").alias(found["hour"]))


def find_layout(table: Table, options: ReadOptions) -> Layout:
    sample = Sample(table, options)
    if not options.columns:
        _name_clock_column(table, sample)
    given = _given(table, options.columns) if options.columns else {}
    if options.columns and not isinstance(options.columns, Mapping):
        layout = given
    else:
        named = _named(table, sample, given, options.symbol)
        taken = set(given.values())
        layout = {role: column for role, column in named.items() if column not in taken} | given
    if "timestamp" not in layout:
        layout |= sample.time_columns(set(layout.values()))
    if not given and not set(PRICES) & set(layout):
        layout = _by_values(table, sample, layout) | layout
    if lacking := [role for role in PRICES if role not in layout]:
        shown = f" Its columns are {', '.join(name[:30] for name in table.header[:20])}." if table.header else ""
        raise NoCandles(f"{table.name} has no column for {', '.join(lacking)}.{shown} {_HOW}.")
    return layout


class Sample:
    """The first rows and a spread of the others, read in every way that might fit."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        frame = table.frame
        self.table = table
        self.frame = pl.concat([frame.head(1000), frame.slice(1000).gather_every(max(frame.height // 1000, 1))])
        self._options = options

    def numbers(self, column: int) -> Floats:
        try:
            parsed = parse_numbers("", {"": self.frame[str(column)]}, self._options.decimal)[0]
        except InvalidInput:  # doubt about the decimal mark is raised later, with every column to judge by
            parsed = parse_numbers("", {"": self.frame[str(column)]}, "point")[0]
        return parsed[""].fill_null(np.nan).to_numpy()

    def times(self, column: int, clock: int | None = None) -> Floats:
        beside = None if clock is None else self.frame[str(clock)]
        options = ReadOptions(timezone="UTC+0")  # doubts about the zone and the order of dates are raised later
        try:
            return parse_times(self.table.name, self.frame[str(column)], beside, options, None).ms
        except InvalidInput:
            options = replace(options, date_order="day_first")
            return parse_times(self.table.name, self.frame[str(column)], beside, options, None).ms

    def is_clock(self, column: int, beside: int) -> bool:
        cells = self.frame[str(column)].drop_nulls()
        if cells.dtype.is_numeric():  # 093000 or a fraction of a day, if it tells apart rows that share a date
            is_clock = (cells < 1) | (cells % 100 == 0) | ((cells % 1 == 0) & (cells % 100 < 60) & (cells <= 2400))
            return is_clock.all() and self.distinct_times(beside, column) > 1.5 * self.distinct_times(beside)
        if cells.dtype == pl.Datetime:
            return bool((cells.dt.year() <= 1900).all())  # a spreadsheet's time of day
        is_clock = cells.cast(pl.String).str.contains(r"^\s*\d{1,2}:\d\d(:[\d.]+)?\s*([AaPp][Mm])?\s*$")
        return bool(2 * is_clock.sum() > len(cells))

    def holds_tickers(self, column: int) -> bool:
        cells = self.frame[str(column)].drop_nulls().cast(pl.String)
        return len(cells) > 0 and cells.str.contains(r"^\s*[A-Z^][A-Z0-9./=:_-]*\s*$").all()

    def distinct_times(self, column: int, clock: int | None = None) -> int:
        times = self.times(column, clock)
        times = times[np.isfinite(times)]
        whole = np.isin(times % MINUTE_MS, (0, 59_000, 59_999))
        return len(np.unique(times[whole])) or min(len(times), 1)

    def is_row_number(self, column: int) -> bool:
        """Whether the column counts rows beside the times. From 10,000 on, a count passes for serial dates."""
        cells = self.frame[str(column)].head(1000)
        counts = cells.dtype.is_numeric() and (cells.diff().abs() == 1).all()
        if not counts or column + 1 == self.table.width:
            return False
        beside = self.frame[str(column + 1)]
        could_be_price = beside.dtype.is_numeric() and (beside < 1e7).any()
        return not could_be_price and self.distinct_times(column + 1) > 0.9 * self.frame.height

    def time_columns(self, taken: set[int]) -> Layout:
        for column in (column for column in range(min(self.table.width, 12)) if column not in taken):
            is_time = 2 * np.isfinite(self.times(column)).sum() >= max(self.frame[str(column)].count(), 1)
            if is_time and not self.is_row_number(column):
                has_clock = column + 1 < self.table.width and self.is_clock(column + 1, beside=column)
                return {"timestamp": column} | ({"time": column + 1} if has_clock else {})
        raise NoCandles(f"{self.table.name} has no column of dates or times that can be read. {_HOW}.")


def _name_clock_column(table: Table, sample: Sample) -> None:
    """Mend a header that names the date but not the clock time beside it: with a blank, or with nothing at all."""
    header = table.header or []
    roles = [(role_of(name) or ("", 0))[0] for name in header]
    dates = [column for column, role in enumerate(roles) if role in ("date", "timestamp", "time")]
    if len(dates) != 1 or (clock := dates[0] + 1) >= min(table.width, len(header)):
        return
    is_blank = not header[clock] or header[clock].startswith("Unnamed")
    is_absent = not any(header[table.width - 1 :])
    if (is_blank or is_absent) and sample.frame[str(clock)].count() and sample.is_clock(clock, beside=dates[0]):
        table.header = [*header[: dates[0]], "date", "time", *header[clock + is_blank :]]


def column_at(table: Table, place: str | int, role: str) -> int:
    """Return the column that the caller gave by its heading or its index."""
    header = [name.casefold() for name in table.header or ()]
    text = str(place).strip().casefold()
    index = int(text) if text.isdecimal() else -1
    if isinstance(place, str) and text in header:
        index = header.index(text)
    if not 0 <= index < table.width:
        raise InvalidInput(
            f"columns: {table.name} has no column '{text[:40]}' for {role}.{did_you_mean(text, header)} "
            f"It has {table.width} columns, counted from 0."
        )
    return index


def _given(table: Table, columns: Sequence[str] | Mapping[str, str | int]) -> Layout:
    layout: Layout = {}
    pairs = columns.items() if isinstance(columns, Mapping) else ((name, index) for index, name in enumerate(columns))
    for name, place in pairs:
        role = role_of(name)
        if not role and isinstance(columns, Mapping):
            raise InvalidInput(
                f"columns: '{name[:40]}' is no role.{did_you_mean(name, _ROLES)} Use {', '.join(_ROLES)}."
            )
        if role and role[0] not in layout:
            layout[role[0]] = column_at(table, place, role[0])
    if "timestamp" not in layout and ("date" in layout or "time" in layout):
        layout["timestamp"] = layout.pop("date" if "date" in layout else "time")
    elif "date" in layout:
        del layout["date"]
    return layout


def _named(table: Table, sample: Sample, given: Layout, symbol: str | None) -> Layout:
    header = (table.header or [])[: table.width]
    ranked: dict[str, list[int]] = {}
    for _, column, role in sorted((found[1], i, found[0]) for i, name in enumerate(header) if (found := role_of(name))):
        ranked.setdefault(role, []).append(column)
    layout = {role: ranked[role][0] for role in (*PRICES, "symbol", "timeframe") if role in ranked}
    if not set(PRICES) <= set(layout) | set(given):
        layout |= _qualified(table, header, layout, symbol)
    is_vague = "symbol" in layout and words(header[layout["symbol"]]) in (["s"], ["market"], ["asset"], ["name"])
    if is_vague and not sample.holds_tickers(layout["symbol"]):
        del layout["symbol"]
    if "timestamp" not in given:
        layout |= best_time(sample, ranked)
    if "close" in layout | given:
        layout |= _volume(sample, header, ranked.get("volume", []), (layout | given)["close"])
    return layout


def _qualified(table: Table, header: list[str], plain: Layout, symbol: str | None) -> Layout:
    """Find prices whose names share a qualifier, such as ``bid`` or a ticker."""
    groups: dict[str, Layout] = {}
    for column, name in enumerate(header):
        if found := qualified_role(name):
            groups.setdefault(found[1], {})[found[0]] = column
    complete = {rest: group for rest, group in groups.items() if len(group) >= 3 and set(PRICES) <= {*group, *plain}}
    if symbol and (wanted := complete.get(" ".join(words(symbol)))):
        return wanted
    if len(complete) > 1:
        example = {role: header[column] for role, column in next(iter(complete.values())).items()}
        raise InvalidInput(
            f"{table.name} has several sets of prices ({', '.join(list(complete)[:6])}). "
            f"Pass columns, such as {example}."
        )
    return next(iter(complete.values()), {})


def best_time(sample: Sample, ranked: dict[str, list[int]]) -> Layout:
    """Take the first named column that tells the rows apart: a spreadsheet often rounds the Unix one."""
    stamps, dates, clocks = (ranked.get(role, []) for role in ("timestamp", "date", "time"))
    choices: list[Layout] = [{"timestamp": column} for column in stamps]
    for date in dates[:1]:
        choices += [{"timestamp": date, "time": clock} for clock in clocks[:1] + stamps[:1]]
    choices += [{"timestamp": column} for column in dates + clocks]
    if len(choices) < 2:
        return choices[0] if choices else {}
    counts = [sample.distinct_times(choice["timestamp"], choice.get("time")) for choice in choices]
    return next(choice for choice, count in zip(choices, counts, strict=True) if count >= 0.9 * max(counts))


def _volume(sample: Sample, header: list[str], named: list[int], close: int) -> Layout:
    names = [set(words(name)) for name in header]
    volumes = named + [
        column
        for column, name in enumerate(names)
        if column not in named
        and any(word.startswith("volume") or word == "vol" for word in name)
        and not _NOT_VOLUME & name
    ]
    qualifier = names[close] - {"close"} if close < len(names) else set()
    volumes = [column for column in volumes if qualifier <= names[column]] or volumes
    # Some exchanges call the quote volume "volume", and the base volume one of these.
    misnamed = [column for column, name in enumerate(names) if name in ({"amount"}, {"quote", "volume"})]
    return {"volume": _base_volume(sample, volumes[:4], misnamed[:2], close)} if volumes else {}


def _base_volume(sample: Sample, volumes: list[int], misnamed: list[int], close: int) -> int:
    """Of two volumes, the one in base units gives the other when multiplied by the price."""
    if len(volumes + misnamed) == 1:
        return volumes[0]
    price, values = sample.numbers(close), {column: sample.numbers(column) for column in volumes + misnamed}
    traded = [column for column in volumes if (values[column] > 0).any()] or volumes
    for base, quote in permutations(traded + misnamed, 2):
        usable = (values[base] > 0) & (price > 0)
        if (
            usable.any()
            and np.mean(np.abs(values[quote][usable] / values[base][usable] / price[usable] - 1) < 0.2) > 0.7
        ):
            return base
    return traded[0]


def _by_values(table: Table, sample: Sample, known: Layout) -> Layout:
    """Find four neighbouring columns of which one is always the highest and one the lowest."""
    order = np.argsort(sample.times(known["timestamp"], known.get("time"))[:1000], kind="stable")
    free = [column for column in range(min(table.width, 16)) if column not in known.values()]
    values = {column: sample.numbers(column) for column in free}
    numeric = [
        column for column in free if 2 * np.isfinite(values[column]).sum() >= sample.frame[str(column)].count() > 0
    ]
    after_time = [column for column in numeric if column > known["timestamp"]]
    numeric = after_time if len(after_time) >= 4 else numeric
    windows = [np.array([values[column] for column in numeric[at : at + 4]]) for at in range(len(numeric) - 3)]
    spreads = [_spread(prices) for prices in windows]
    for at, prices in enumerate(windows):
        window = numeric[at : at + 4]
        # Three prices and a volume can pass for a candle, but the four prices beside them lie far closer together.
        if spreads[at] > 1 or any(spreads[at] > max(5 * other, 0.05) for other in spreads[at + 1 : at + 2]):
            continue
        if places := _price_order(table, prices, order, usual=at == 0):
            layout = {role: window[place] for role, place in zip(PRICES, places, strict=True)}
            rest = numeric[at + 4 :] or numeric[:at]
            if len(rest) > 1 and _is_price(
                *(values[column] for column in (rest[0], *map(layout.__getitem__, PRICES[1:])))
            ):
                rest = rest[1:]
            for column in (column for column in free if column not in numeric and column < window[0]):
                if sample.holds_tickers(column):
                    layout.setdefault("symbol", column)
            return layout | ({"volume": rest[0]} if rest else {})
    raise NoCandles(f"{table.name} does not name its columns, and no four of them fit as prices. {_HOW}.")


def _spread(prices: Floats) -> float:
    usable = prices[:, (np.isfinite(prices) & (prices > 0)).all(axis=0)]
    return float(np.median(np.ptp(np.log(usable), axis=0))) if usable.size else np.inf


def _is_price(values: Floats, high: Floats, low: Floats, close: Floats) -> bool:
    """Whether the column before the volume is an average price or an adjusted close."""
    stated = values > 0  # a bar without trades has no average price
    if stated.any() and np.mean(((0.999 * low <= values) & (values <= 1.001 * high))[stated]) > 0.9:
        return True
    usable = np.isfinite(values + close) & (values > 0) & (close > 0)
    own, closes = np.diff(np.log(values[usable])), np.diff(np.log(close[usable]))
    return len(own) > 1 and bool(np.median(np.abs(own - closes)) < 0.1 * np.median(np.abs(closes)))


def _price_order(table: Table, prices: Floats, time_order: np.ndarray, usual: bool) -> tuple[int, ...] | None:
    whole = np.isfinite(prices).all(axis=0) & (prices > 0).all(axis=0)
    top, bottom = prices[:, whole].max(axis=0, initial=0), prices[:, whole].min(axis=0, initial=np.inf)
    orders = [*_USUAL_ORDERS, *(order for order in permutations(range(4)) if order not in _USUAL_ORDERS)]
    fits = [np.mean((prices[order[1], whole] == top) & (prices[order[2], whole] == bottom)) for order in orders]
    if max(fits) < 0.6:
        return None
    fitting = [order for order, fit in zip(orders, fits, strict=True) if fit == max(fits)]
    # Highs and lows cannot tell the open from the close, but a bar opens near where the one before it closed.
    ordered = prices[:, time_order[whole[time_order]]]
    jumps = {order: np.abs(ordered[order[0], 1:] - ordered[order[3], :-1]).sum() for order in fitting}
    best, first = min(fitting, key=lambda order: jumps[order]), fitting[0]
    rivals = [order for order in fitting if not np.array_equal(prices[list(order)], prices[list(best)], equal_nan=True)]
    enough = ordered.shape[1] >= 10
    if usual and first in _USUAL_ORDERS:
        if not enough or jumps[best] >= 0.6 * jumps[first]:
            return first
        rivals = [first]
    elif not rivals or (enough and all(jumps[best] < 0.6 * jumps[order] for order in rivals)):
        return best
    one, other = (", ".join(PRICES[order.index(place)] for place in range(4)) for order in (best, rivals[0]))
    raise InvalidInput(f"{table.name} does not name its columns, and two orders fit: {one}; or {other}. {_HOW}.")
