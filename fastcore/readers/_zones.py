"""Timezones as files name them, and local clocks to UTC."""

import re
from functools import cache
from itertools import pairwise
from zoneinfo import available_timezones

import numpy as np
import polars as pl

from fastcore.checks import Floats
from fastcore.errors import InvalidInput, did_you_mean
from fastcore.times import DAY_MS, MINUTE_MS

# CST, IST and BST are absent: each stands for several zones.
_HOURS = {"z": 0, "utc": 0, "gmt": 0, "est": -5, "edt": -4, "cdt": -5, "pst": -8, "pdt": -7, "cet": 1, "cest": 2,
          "eet": 2, "eest": 3, "msk": 3, "jst": 9, "kst": 9, "hkt": 8, "sgt": 8}  # fmt: skip
_ALL_YEAR = {"et": "America/New_York", "ct": "America/Chicago"}
# Over a whole column, the name of a winter time stands for its summer time too.
_REGIONS = _ALL_YEAR | {"est": "America/New_York", "cet": "Europe/Berlin", "eet": "Europe/Athens"}


@cache
def _zone_names() -> dict[str, str]:
    return {
        name.lower(): name for name in available_timezones() if "/" in name and not name.startswith(("posix", "right"))
    }


def find_zone(text: str) -> str | int | None:
    """Return an IANA name, or a fixed offset in ms."""
    name = text.strip().lower()
    if name in _HOURS:
        return _HOURS[name] * 60 * MINUTE_MS
    if offset := re.fullmatch(r"(?:utc|gmt)? ?([-+])(0?\d|1[0-4])(?::?([0-5]\d))?", name):
        return (int(offset[2]) * 60 + int(offset[3] or 0)) * MINUTE_MS * (-1 if offset[1] == "-" else 1)
    return _ALL_YEAR.get(name) or _zone_names().get(name)


def checked_zone(text: str) -> str | int:
    if (zone := find_zone(text)) is None:
        raise InvalidInput(
            f"'{text[:60]}' is not a timezone.{did_you_mean(text, _zone_names().values())} "
            "Give a name such as America/New_York, or an offset such as UTC+3."
        )
    return zone


def zone_in_heading(name: str) -> str | None:
    """Return the zone of a column named ``Time (UTC+8)``, ``timestamp_ET`` or ``Europe/London``."""
    parts = re.findall(r"(?:utc|gmt) ?[-+][\d:]+|[a-z]+/[a-z_/]+|[a-z]+", name[:200], re.I)
    if not parts or find_zone(last := parts[-1]) is None:  # only the last word: "Date et heure" names no zone
        return None
    return _REGIONS.get(last.lower()) or (last if "/" in last else last.upper())


def epoch_ms(times: pl.Series) -> Floats:
    return times.dt.epoch("ms").cast(pl.Float64).fill_null(np.nan).to_numpy()


def as_datetimes(ms: Floats) -> pl.Series:
    return pl.Series(np.where(np.abs(ms) < 1e13, ms, np.nan)).cast(pl.Int64, strict=False).cast(pl.Datetime("ms"))


def to_utc(wall: Floats, zone: str | int) -> Floats:
    if isinstance(zone, int):
        return wall - zone
    local = as_datetimes(wall)
    # When clocks go back an hour is written twice; the order of the rows tells the two apart.
    descending = np.nansum(np.sign(np.diff(wall))) < 0
    earlier, later = (
        epoch_ms(local.dt.replace_time_zone(zone, ambiguous=choice, non_existent="null"))
        for choice in ("earliest", "latest")
    )
    twice = np.flatnonzero(earlier < later)[:: -1 if descending else 1]
    ms, repeated = earlier.copy(), False
    for before, row in pairwise(twice):
        repeated = abs(wall[row] - wall[before]) < DAY_MS and (repeated or wall[row] <= wall[before])
        if repeated:
            ms[row] = later[row]
    return ms


def to_local(instants: Floats, zone: str | int) -> Floats:
    if isinstance(zone, int):
        return instants + zone
    return epoch_ms(as_datetimes(instants).dt.convert_time_zone(zone).dt.replace_time_zone(None))
