"""Times as people write them, to UTC milliseconds."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fastcore.checks import Floats
from fastcore.errors import InvalidInput
from fastcore.readers._numbers import parse_numbers
from fastcore.readers._options import ReadOptions
from fastcore.readers._zones import as_datetimes, checked_zone, epoch_ms, find_zone, to_utc
from fastcore.times import DAY_MS, MINUTE_MS, timeframe_minutes

_MONTH_NAMES = ("jan ene gen", "feb fev", "mar mrz mrt maa", "apr abr avr", "may mai mag mei", "jun giu", "jul lug",
                "aug ago aou", "sep set", "oct okt ott out", "nov", "dec dez dic")  # fmt: skip
_MONTHS = {name: str(month) for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
# Forms with words in them, brought to one that _WRITTEN reads.
_REWRITES = {
    r"\p{M}": "",
    " de ": " ",
    "jui([nl])": "ju${1}",
    r"([a-z]{3}) +(\d\d?) (\d\d:\d\d:\d\d(?: \S+)?) (\d{4})$": "${1} ${2} ${4} ${3}",
    r"([-+]\d{4}) [a-z]+$": "${1}",
}
_QUICK_FORMATS = [
    f"{date}{clock}"
    for date in ("%Y-%m-%d ", "%Y-%m-%dT", "%Y.%m.%d ", "%Y/%m/%d ")
    for clock in ("%H:%M:%S", "%H:%M", "%H:%M:%SZ", "%H:%M:%S+00:00", "%H:%M:%S%.f", "%H:%M:%S%.fZ")
] + ["%Y%m%d %H%M%S"]
_WRITTEN = r"""(?x)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?
    (?: (?P<y1>\d{4})[-/.年]\s?(?P<m1>\d{1,2})[-/.月]\s?(?P<d1>\d{1,2})日?
      | (?P<y2>\d{4})(?P<m2>\d\d)(?P<d2>\d\d)
      | (?P<a>\d{1,2})(?P<mark>[-/.])(?P<b>\d{1,2})[-/.](?P<y3>\d{4}|\d\d)
      | (?P<d4>\d{1,2})\.?[-/\s]?(?P<m4>[a-z]{3})[a-z]*[.,]?[-/\s]?'?(?P<y4>\d{4}|\d\d)
      | (?P<m5>[a-z]{3})[a-z]*\.?[-\s](?P<d5>\d{1,2})(?:st|nd|rd|th)?,?[-\s](?P<y5>\d{4}) )
    (?: (?:[t_]|[,;]?\s+) (?P<hour>\d{1,2}) (?::?(?P<minute>\d\d) (?::?(?P<second>\d\d(?:[.,]\d+)?))?)?
        [-\s]?(?P<half>[ap]m)? )?
    \s*(?P<zone>(?:utc|gmt)?\s?[-+]\d{1,2}(?::?\d\d)?|[a-z][a-z_/]*)? (?:\s*[(\[].*)?$"""
_EXCEL_EPOCH_DAYS = 25_569
_UNIT_BOUNDS = (1e5, 1e10, 1e14, 1e17, 1e19)
_UNITS = ("", "seconds", "milliseconds", "microseconds", "nanoseconds", "")
_UNIT_MS = np.array([np.nan, 1e3, 1, 1e-3, 1e-6, np.nan])


@dataclass(frozen=True)
class Times:
    ms: Floats  # NaN where a cell is not a time
    reading: str


def parse_times(
    name: str, column: pl.Series, clock: pl.Series | None, options: ReadOptions, stated: str | None
) -> Times:
    """Read a column of times, or one of dates beside one of clock times. ``stated`` is the file's own timezone."""
    if clock is not None:
        column = _date_text(name, column) + " " + _clock_text(clock).fill_null("00:00")
    zones: pl.Series | None = None
    if column.dtype == pl.Date or column.dtype == pl.Datetime:
        reading, zone = "dates and times", getattr(column.dtype, "time_zone", None)
        if zone:
            instants, wall = epoch_ms(column), epoch_ms(column.dt.replace_time_zone(None))
            return _as_dates(wall, reading, options) or Times(instants, f"{reading} in {zone}")
        wall = epoch_ms(column)
    elif (numbers := _as_numbers(name, column)) is not None:
        wall, reading, is_utc = _from_numbers(name, numbers)
        if is_utc:
            return Times(wall, reading)
    else:
        wall, zones, reading = _from_text(name, column.cast(pl.String), options.date_order)
    if dates := _as_dates(wall, reading, options):
        return dates
    default = stated if stated and options.timezone == "UTC" else options.timezone
    if zones is None or zones.null_count() == len(zones):
        return Times(to_utc(wall, checked_zone(default)), f"{reading} in {default}")
    ms = np.full(len(wall), np.nan)
    groups = zones.fill_null(default).to_frame("zone").with_row_index().group_by("zone").agg("index")
    for text, rows in zip(groups["zone"], groups["index"], strict=True):
        found = find_zone(text)
        if found is None and len(text) <= 4 and text.isalpha():
            if default != "UTC":
                found = checked_zone(default)
            elif 2 * len(rows) > len(wall):
                raise InvalidInput(
                    f"{name}: '{text.upper()}' does not name one zone. Pass timezone, such as Asia/Kolkata."
                )
        if found is not None:
            ms[rows.to_numpy()] = to_utc(wall[rows.to_numpy()], found)
    return Times(ms, f"{reading} with their own zone")


def _as_dates(wall: Floats, reading: str, options: ReadOptions) -> Times | None:
    """A daily bar keeps its calendar date, at 00:00 UTC, in whatever zone its midnight was."""
    intraday = options.timeframe and timeframe_minutes(options.timeframe) < 1440
    if intraday or (wall[:64] % DAY_MS > 0).any() or (wall % DAY_MS > 0).any():
        return None
    return Times(wall, f"{reading}, each day at 00:00 UTC")


def _as_numbers(name: str, column: pl.Series) -> Floats | None:
    if not column.dtype.is_numeric():
        column = column.cast(pl.String)
        sample = column.head(200).drop_nulls()
        numeric = sample.str.contains(r"^\s*-?(\d+|\d{1,3}([,.\s']\d{3})+)([.,]\d+)?([eE]\+?\d+)?\s*$")
        if 2 * numeric.sum() <= len(sample):
            return None
        column = parse_numbers(name, {"volume": column}, None)[0]["volume"]
    return column.cast(pl.Float64).to_numpy()


def _from_numbers(name: str, values: Floats) -> tuple[Floats, str, bool]:
    sample = np.abs(values[:: max(len(values) // 500, 1)])
    typical = np.median(sample[np.isfinite(sample)]) if np.isfinite(sample).any() else 0
    if 1e4 <= typical < 1e5:
        seconds = np.rint((values - _EXCEL_EPOCH_DAYS) * 86_400)
        return np.where((values > 0) & (values < 1e5), seconds * 1000, np.nan), "spreadsheet serial dates", False
    for digits, layout in ((8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        if 1800 <= typical / 10 ** (digits - 4) < 2200:
            text = pl.Series(values).cast(pl.Int64, strict=False).cast(pl.String)
            parsed = text.str.to_datetime(layout, time_unit="ms", strict=False)
            if parsed.null_count() < 0.2 * len(parsed):
                return epoch_ms(parsed), f"dates as {digits} digits", False
    if 1e5 <= typical < 1e6 and (short := _from_six_digits(name, values)):
        return *short, False
    # Each row is judged alone, because archives change their unit from one day to the next.
    extremes = np.searchsorted(_UNIT_BOUNDS, [np.fmin.reduce(values), np.fmax.reduce(values)], side="right")
    is_uniform = extremes[0] == extremes[1] > 0
    kinds = extremes[:1] if is_uniform else np.searchsorted(_UNIT_BOUNDS, np.abs(values), side="right")
    reading = "Unix " + " and ".join(filter(None, (_UNITS[kind] for kind in np.unique(kinds))))
    ms = values * _UNIT_MS[kinds]
    return np.rint(ms, out=ms), reading, True


def _from_six_digits(name: str, values: Floats) -> tuple[Floats, str] | None:
    """Read ``240115`` in the order that puts the dates closest together."""
    text = pl.Series(values).cast(pl.Int64, strict=False).cast(pl.String).str.zfill(6)
    layouts = {"YYMMDD": "%y%m%d", "DDMMYY": "%d%m%y", "MMDDYY": "%m%d%y"}
    read = {label: epoch_ms(text.str.to_date(layout, strict=False)) for label, layout in layouts.items()}
    faults = {label: np.isnan(ms).mean() for label, ms in read.items()}
    fits = sorted(
        (faults[label], np.nanmax(ms) - np.nanmin(ms), label) for label, ms in read.items() if faults[label] < 0.2
    )
    if len(fits) > 1 and fits[0][:2] == fits[1][:2]:
        raise InvalidInput(
            f"{name}: '{text.drop_nulls()[0]}' could be {fits[0][2]} or {fits[1][2]}. Save the dates as YYYYMMDD."
        )
    return (read[fits[0][2]], f"dates as {fits[0][2]}") if fits else None


def _from_text(name: str, text: pl.Series, date_order: str | None) -> tuple[Floats, pl.Series | None, str]:
    first = text.head(1)
    for layout in _QUICK_FORMATS if first.str.contains(r"^\d{4}").all() else ():
        if not first.str.to_datetime(layout, time_unit="ms", strict=False).null_count():
            parsed = text.str.to_datetime(layout, time_unit="ms", strict=False, cache=False)
            if parsed.null_count() == text.null_count():
                zones = pl.repeat("utc", len(text), eager=True) if layout.endswith(("Z", "+00:00")) else None
                return epoch_ms(parsed), zones, "dates and times"
            break
    if len(text) > 2000 and first.str.contains(r"^[\d/.-]{8,10}[ T]\d").all():
        # A year of minutes has few distinct dates and clock times, so each is read once.
        halves = text.str.splitn(" " if " " in first[0][:11] else "T", 2).struct.unnest()
        dates, clocks = (half.drop_nulls().unique(maintain_order=True) for half in halves)
        days, _, reading = _from_written(name, dates, date_order)
        offsets, zones, _ = _from_written(name, "1970-01-01 " + clocks, None)
        on_date, on_clock = (
            half.cast(pl.Enum(known)).to_physical() for half, known in zip(halves, (dates, clocks), strict=True)
        )
        wall = (pl.Series(days).gather(on_date) + pl.Series(offsets).gather(on_clock)).to_numpy()
        if np.count_nonzero(np.isnan(wall)) == text.null_count():
            return wall, zones.gather(on_clock), reading
    return _from_written(name, text, date_order)


def _from_written(name: str, text: pl.Series, date_order: str | None) -> tuple[Floats, pl.Series, str]:
    tidy = text.str.normalize("NFKD").str.strip_chars().str.to_lowercase()
    tidy = tidy.str.replace(r"^(\d{8})-(\d\d:\d\d:)", "${1} ${2}")
    if tidy.str.contains("[a-z]{2}").any():
        for form, plain in _REWRITES.items():
            tidy = tidy.str.replace_all(form, plain)
    parts = tidy.str.extract_groups(_WRITTEN).struct.unnest()
    day_first, reading = _day_comes_first(name, text, parts, date_order)
    day, month = ("a", "b") if day_first else ("b", "a")
    year = pl.coalesce("y1", "y2", "y3", "y4", "y5").cast(pl.Int32, strict=False)
    year = pl.when(year >= 100).then(year).when(year >= 60).then(year + 1900).otherwise(year + 2000)
    months = pl.coalesce("m1", "m2", month, pl.coalesce("m4", "m5").replace(_MONTHS))
    date = pl.concat_str(year, months, pl.coalesce("d1", "d2", day, "d4", "d5"), separator="-")
    hour, minute = (pl.col(part).cast(pl.Float64, strict=False).fill_null(0) for part in ("hour", "minute"))
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "pm"))
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
    clock = pl.when((hour <= 24) & (minute < 60) & (second < 60)).then((hour * 60 + minute) * MINUTE_MS + second * 1000)
    wall = parts.select(date.str.to_date("%Y-%m-%d", strict=False).dt.epoch("ms") + clock.floor()).to_series()
    return wall.fill_null(np.nan).to_numpy(), parts["zone"], reading


def _day_comes_first(name: str, text: pl.Series, parts: pl.DataFrame, date_order: str | None) -> tuple[bool, str]:
    a, b = (parts[part].cast(pl.Int32, strict=False) for part in "ab")
    if a.null_count() == len(a):
        return True, "dates and times"
    days, months = (a > 12).sum(), (b > 12).sum()
    if date_order:
        day_first = date_order == "day_first"
    elif days != months:
        day_first = days > months
    elif (parts["mark"] == ".").all() or (a == b).all():
        day_first = True
    else:
        raise InvalidInput(
            f"{name}: in dates such as '{text.filter(a != b)[0][:40]}' the day or the month could come first. "
            "Pass date_order='day_first' or date_order='month_first'."
        )
    return day_first, "day-first dates" if day_first else "month-first dates"


def _date_text(name: str, column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric():
        column = as_datetimes(_from_numbers(name, column.cast(pl.Float64).fill_null(np.nan).to_numpy())[0])
    return column.dt.strftime("%Y-%m-%d") if column.dtype == pl.Datetime else column.cast(pl.String).str.strip_chars()


def _clock_text(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Time, pl.Datetime):
        return column.dt.strftime("%H:%M:%S")
    if column.dtype.is_float() and (column.drop_nulls() < 1).all():  # a spreadsheet's fraction of a day
        return as_datetimes(np.rint(column.fill_null(np.nan).to_numpy() * 86_400) * 1000).dt.strftime("%H:%M:%S")
    if column.dtype.is_numeric():  # 930 or 93000, which have lost their leading zeros
        digits = column.cast(pl.Int64, strict=False)
        is_hours = (digits <= 24).all() and len(digits) > 25  # more rows than a day's first minutes could be
        return digits.cast(pl.String).str.zfill(6 if (digits > 2400).any() else 2 if is_hours else 4)
    return column.cast(pl.String).str.strip_chars()
