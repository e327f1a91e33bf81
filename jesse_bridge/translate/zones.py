"""Time zones. A named zone becomes a search through its changes of offset."""

import datetime as dt
from bisect import bisect_left
from dataclasses import dataclass
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.builder import Builder
from jesse_bridge.translate.registry import native
from jesse_bridge.translate.values import Native, Scalar, Value

_UTC = tuple(map(Native, ("datetime.timezone.utc", "datetime.UTC", "pytz.utc", "pytz.UTC")))
_FIRST, _LAST = (int(dt.datetime(year, 1, 1, tzinfo=dt.UTC).timestamp()) for year in (2000, 2037))
_WEEK = 7 * 86_400


@dataclass(frozen=True)
class Zone(Value):
    offsets: tuple[tuple[int, int], ...]  # from when, and by how much it is ahead of UTC, in ms
    noun = "a time zone"


def is_utc(zone: Value) -> bool:
    named = s.is_const(zone) and s.value_of(zone) in (None, "UTC", "utc")
    return named or zone in (*_UTC, Zone(((_FIRST * 1000, 0),)))


@native("zoneinfo.ZoneInfo", "pytz.timezone", "dateutil.tz.gettz")
def _named(b: Builder, key: Value) -> Value:
    try:
        return _zone(s.value_of(key) if s.is_const(key) else "")
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise Blocked("This is not the name of a time zone.", "Write one out, such as 'America/New_York'.") from None


@cache
def _zone(key: str) -> Zone:
    zone = ZoneInfo(key)

    def offset(second: int) -> int:
        return (dt.datetime.fromtimestamp(second, zone).utcoffset() or dt.timedelta()) // dt.timedelta(milliseconds=1)

    offsets = [(_FIRST * 1000, offset(_FIRST))]
    for start in range(_FIRST, _LAST, _WEEK):
        if offset(start + _WEEK) != (old := offsets[-1][1]):
            change = start + bisect_left(range(start, start + _WEEK), True, key=lambda at: offset(at) != old)
            offsets.append((change * 1000, offset(change)))
    return Zone(tuple(offsets))


@native("datetime.timezone")
def _fixed(b: Builder, offset: Value, name: Value = s.NONE) -> Value:
    if not (s.is_const(offset) and b.scalar(offset).kinds == {dt.timedelta}):
        raise Blocked("A time zone's offset must be a constant timedelta.", "Add the timedelta to a time in UTC.")
    return Zone(((_FIRST * 1000, s.value_of(offset)),))


def shown_in(b: Builder, moment: Scalar, zone: Value) -> Scalar:
    if is_utc(zone):
        return moment
    zone = _named(b, zone) if s.is_const(zone) else zone
    if not isinstance(zone, Zone):
        raise Blocked("This time zone is not translated.", "Use zoneinfo.ZoneInfo('America/New_York') or its like.")
    b.project.zones.add(zone)
    at = b.settle(s.typed(moment, s.FLOAT))

    def ahead(offsets: tuple[tuple[int, int], ...]) -> Scalar:
        middle = len(offsets) // 2
        if not middle:
            return s.const(offsets[0][1])
        return s.choose(
            s.apply("lt", at, s.const(offsets[middle][0])), ahead(offsets[:middle]), ahead(offsets[middle:])
        )

    if len(zone.offsets) > 1:
        known = s.every(s.apply("ge", at, s.const(_FIRST * 1000)), s.apply("lt", at, s.const(_LAST * 1000)))
        b.assume(known, "a time between 2000 and 2036")
    return b.settle(s.apply("add", at, ahead(zone.offsets), kinds=frozenset({s.WallTime})))
