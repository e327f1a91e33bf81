"""Time zones. A named zone becomes a search through its changes of offset."""

import datetime as dt
from bisect import bisect_left
from dataclasses import dataclass
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.scalars import NONE, const
from jesse_bridge.translate.abstract.values import Native, Scalar, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.library.table import translates
from jesse_bridge.translate.lower.trace import Trace

_UTC = tuple(map(Native, ("datetime.timezone.utc", "datetime.UTC", "pytz.utc", "pytz.UTC")))
_FIRST, _LAST = (int(dt.datetime(year, 1, 1, tzinfo=dt.UTC).timestamp()) for year in (2000, 2037))
_WEEK = 7 * 86_400


@dataclass(frozen=True)
class Zone(Value):
    offsets: tuple[tuple[int, int], ...]  # from when, and by how much it is ahead of UTC, in ms
    noun = "a time zone"


def is_utc(zone: Value) -> bool:
    named = zone.is_const and zone.const in (None, "UTC", "utc")
    return named or zone in (*_UTC, Zone(((_FIRST * 1000, 0),)))


@translates("zoneinfo.ZoneInfo", "pytz.timezone", "dateutil.tz.gettz")
def _named(trace: Trace, key: Value) -> Value:
    try:
        return _zone(key.const if key.is_const else "")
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


@translates("datetime.timezone")
def _fixed(trace: Trace, offset: Value, name: Value = NONE) -> Value:
    if not (offset.is_const and trace.scalar(offset).kinds == {dt.timedelta}):
        raise Blocked("A time zone's offset must be a constant timedelta.", "Add the timedelta to a time in UTC.")
    return Zone(((_FIRST * 1000, offset.const),))


def shown_in(trace: Trace, moment: Scalar, zone: Value) -> Scalar:
    if is_utc(zone):
        return moment
    zone = _named(trace, zone) if zone.is_const else zone
    if not isinstance(zone, Zone):
        raise Blocked("This time zone is not translated.", "Use zoneinfo.ZoneInfo('America/New_York') or its like.")
    trace.loaded.zones.add(zone)
    at = trace.settle(scalars.typed(moment, scalars.FLOAT))

    def ahead(offsets: tuple[tuple[int, int], ...]) -> Scalar:
        middle = len(offsets) // 2
        if not middle:
            return const(offsets[0][1])
        return scalars.choose(
            scalars.apply("lt", at, const(offsets[middle][0])), ahead(offsets[:middle]), ahead(offsets[middle:])
        )

    if len(zone.offsets) > 1:
        known = scalars.every(
            scalars.apply("ge", at, const(_FIRST * 1000)), scalars.apply("lt", at, const(_LAST * 1000))
        )
        trace.assume(known, "a time between 2000 and 2036")
    return trace.settle(scalars.apply("add", at, ahead(zone.offsets), kinds=frozenset({scalars.WallTime})))
