"""Times as people write them, to UTC milliseconds."""

import re
from dataclasses import dataclass
from functools import cache
from zoneinfo import available_timezones

import numpy as np
import polars as pl

from fastcore.checks import Floats
from fastcore.errors import InvalidInput, did_you_mean
from fastcore.readers._numbers import parse_numbers
from fastcore.readers._options import ReadOptions
from fastcore.times import DAY_MS, MINUTE_MS, timeframe_minutes

_MONTHS = {name: str(i + 1) for i, name in enumerate("jan feb mar apr may jun jul aug sep oct nov dec".split())}  # noqa: SIM905
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "est": -5, "edt": -4, "cdt": -5, "pst": -8, "pdt": -7, "cet": 1, "cest": 2,
               "eet": 2, "eest": 3, "msk": 3, "jst": 9, "kst": 9, "hkt": 8, "sgt": 8}  # fmt: skip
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


@cache
def _zone_names() -> dict[str, str]:
    return {
        name.lower(): name for name in available_timezones() if "/" in name and not name.startswith(("posix", "right"))
    }


def _zone(text: str) -> str | int | None:
    """Return an IANA name, or a fixed offset in ms."""
    name = text.strip().lower()
    if name in _ZONE_HOURS:
        return _ZONE_HOURS[name] * 60 * MINUTE_MS
    if offset := re.fullmatch(r"(?:utc|gmt)? ?([-+])(0?\d|1[0-4])(?::?([0-5]\d))?", name):
        return (int(offset[2]) * 60 + int(offset[3] or 0)) * MINUTE_MS * (-1 if offset[1] == "-" else 1)
    return _zone_names().get(name)


def checked_zone(text: str) -> str | int:
    if (zone := _zone(text)) is None:
        raise InvalidInput(
            f"'{text[:60]}' is not a timezone.{did_you_mean(text, _zone_names().values())} "
            "Give a name such as America/New_York, or an offset such as UTC+3."
        )
    return zone


def parse_times(
    name: str, column: pl.Series, clock: pl.Series | None, options: ReadOptions, stated: str | None
) -> Times:
    """Read a column of times, or one of dates beside one of clock times. ``stated`` is the file's own timezone."""
    if clock is not None:
        column = _date_text(column) + " " + _clock_text(clock).fill_null("00:00")
    zones: pl.Series | None = None
    if column.dtype == pl.Date or column.dtype == pl.Datetime:
        reading, zone = "dates and times", getattr(column.dtype, "time_zone", None)
        if zone:
            instants, wall = _floats(column), _floats(column.dt.replace_time_zone(None))
            return _as_dates(wall, reading, options) or Times(instants, f"{reading} in {zone}")
        wall = _floats(column)
    elif (numbers := _as_numbers(name, column)) is not None:
        wall, reading, is_utc = _from_numbers(numbers)
        if is_utc:
            return Times(wall, reading)
    else:
        wall, zones, reading = _from_text(name, column.cast(pl.String), options.date_order)
    if dates := _as_dates(wall, reading, options):
        return dates
    default = stated if stated and options.timezone == "UTC" else options.timezone
    if zones is None or zones.null_count() == len(zones):
        return Times(_to_utc(wall, checked_zone(default)), f"{reading} in {default}")
    ms = np.full(len(wall), np.nan)
    groups = zones.fill_null(default).to_frame("zone").with_row_index().group_by("zone").agg("index")
    for text, rows in zip(groups["zone"], groups["index"], strict=True):
        if (found := _zone(text)) is not None:
            ms[rows.to_numpy()] = _to_utc(wall[rows.to_numpy()], found)
    return Times(ms, f"{reading} with their own zone")


def _as_dates(wall: Floats, reading: str, options: ReadOptions) -> Times | None:
    """A daily bar keeps its calendar date, at 00:00 UTC, in whatever zone its midnight was."""
    intraday = options.timeframe and timeframe_minutes(options.timeframe) < 1440
    if intraday or (wall[:64] % DAY_MS > 0).any() or (wall % DAY_MS > 0).any():
        return None
    return Times(wall, f"{reading}, each day at 00:00 UTC")


def _floats(times: pl.Series) -> Floats:
    return times.dt.epoch("ms").cast(pl.Float64).fill_null(np.nan).to_numpy()


def _as_numbers(name: str, column: pl.Series) -> Floats | None:
    if not column.dtype.is_numeric():
        column = column.cast(pl.String)
        sample = column.head(200).drop_nulls()
        numeric = sample.str.contains(r"^\s*-?(\d+|\d{1,3}([,.\s']\d{3})+)([.,]\d+)?([eE]\+?\d+)?\s*$")
        if 2 * numeric.sum() <= len(sample):
            return None
        column = parse_numbers(name, {"volume": column}, None)[0]["volume"]
    return column.cast(pl.Float64).to_numpy()


def _from_numbers(values: Floats) -> tuple[Floats, str, bool]:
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
                return _floats(parsed), f"dates as {digits} digits", False
    # Each row is judged alone, because archives change their unit from one day to the next.
    extremes = np.searchsorted(_UNIT_BOUNDS, [np.fmin.reduce(values), np.fmax.reduce(values)], side="right")
    is_uniform = extremes[0] == extremes[1] > 0
    kinds = extremes[:1] if is_uniform else np.searchsorted(_UNIT_BOUNDS, np.abs(values), side="right")
    reading = "Unix " + " and ".join(filter(None, (_UNITS[kind] for kind in np.unique(kinds))))
    ms = values * _UNIT_MS[kinds]
    return np.rint(ms, out=ms), reading, True


def _from_text(name: str, text: pl.Series, date_order: str | None) -> tuple[Floats, pl.Series | None, str]:
    first = text.head(1)
    for layout in _QUICK_FORMATS if first.str.contains(r"^\d{4}").all() else ():
        if not first.str.to_datetime(layout, time_unit="ms", strict=False).null_count():
            parsed = text.str.to_datetime(layout, time_unit="ms", strict=False, cache=False)
            if parsed.null_count() == text.null_count():
                zones = pl.repeat("utc", len(text), eager=True) if layout.endswith(("Z", "+00:00")) else None
                return _floats(parsed), zones, "dates and times"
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
    parts = text.str.normalize("NFKC").str.strip_chars().str.to_lowercase().str.extract_groups(_WRITTEN).struct.unnest()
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


def _to_utc(wall: Floats, zone: str | int) -> Floats:
    if isinstance(zone, int):
        return wall - zone
    local = pl.Series(np.where(np.abs(wall) < 1e13, wall, np.nan)).cast(pl.Int64, strict=False).cast(pl.Datetime("ms"))
    # When clocks go back an hour is written twice; the order of the rows tells the two apart.
    descending = np.nansum(np.sign(np.diff(wall))) < 0
    earlier, later = (
        _floats(local.dt.replace_time_zone(zone, ambiguous=choice, non_existent="null"))
        for choice in ("earliest", "latest")
    )
    twice = np.flatnonzero(earlier < later)[:: -1 if descending else 1]
    ms, repeated = earlier.copy(), False
    for before, row in zip(twice, twice[1:], strict=False):  # noqa: RUF007
        repeated = abs(wall[row] - wall[before]) < DAY_MS and (repeated or wall[row] <= wall[before])
        if repeated:
            ms[row] = later[row]
    return ms


def _date_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric():
        wall = _from_numbers(column.cast(pl.Float64).fill_null(np.nan).to_numpy())[0]
        column = (
            pl.Series(np.where(np.abs(wall) < 1e13, wall, np.nan)).cast(pl.Int64, strict=False).cast(pl.Datetime("ms"))
        )
    return column.dt.strftime("%Y-%m-%d") if column.dtype == pl.Datetime else column.cast(pl.String).str.strip_chars()


def _clock_text(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Time, pl.Datetime):
        return column.dt.strftime("%H:%M:%S")
    if column.dtype.is_numeric():  # 930 or 93000, which have lost their leading zeros
        digits = column.cast(pl.Int64, strict=False)
        is_hours = (digits <= 24).all() and len(digits) > 25  # more rows than a day's first minutes could be
        return digits.cast(pl.String).str.zfill(6 if (digits > 2400).any() else 2 if is_hours else 4)
    return column.cast(pl.String).str.strip_chars()
