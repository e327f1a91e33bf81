"""Dates and times in UTC, held as milliseconds."""

import datetime as dt
from typing import Any

from fastcore.times import DAY_MS
from fastcore.tree import Apply, Const
from jesse_bridge.translate import jesse_objects, library, operators, zones
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.builder import Builder
from jesse_bridge.translate.registry import native
from jesse_bridge.translate.values import Method, Scalar, Value

MOMENT, DATE, TIME_OF_DAY, DURATION, DATE_TEXT = (
    frozenset[type]({kind}) for kind in (dt.datetime, dt.date, dt.time, dt.timedelta, s.DateText)
)
WALL_TIME = frozenset[type]({s.WallTime})
_UNITS = {
    "days": DAY_MS,
    "seconds": 1000,
    "microseconds": 0.001,
    "milliseconds": 1,
    "minutes": 60_000,
    "hours": 3_600_000,
    "weeks": 7 * DAY_MS,
}
_CLOCK_FIELDS = {"hour": (3_600_000, 24), "minute": (60_000, 60), "second": (1000, 60)}
_REPLACEABLE = {MOMENT: {*_CLOCK_FIELDS, "microsecond", "tzinfo"}, WALL_TIME: {*_CLOCK_FIELDS, "microsecond"}}
_IN_UTC = "Work in UTC with datetime.utcfromtimestamp(self.time / 1000), and add a fixed timedelta for another zone."


def _whole(name: str, left: Scalar, right: int) -> Scalar:
    if name == "floordiv":  # the same for times, and far quicker than // on numbers of this size
        return s.apply("floor", s.apply("div", left, s.const(right), kinds=s.FLOAT), kinds=s.INT)
    if name == "mod":
        return s.apply("sub", left, _whole("mul", _whole("floordiv", left, right), right), kinds=s.INT)
    return s.apply(name, left, s.const(right), kinds=s.INT)


def _midnight(moment: Scalar, kinds: frozenset[type]) -> Scalar:
    return s.typed(_whole("mul", _whole("floordiv", moment, DAY_MS), DAY_MS), kinds)


def _check_utc(zone: Value) -> None:
    if not zones.is_utc(zone):
        raise Blocked("A time zone is translated only in fromtimestamp() and astimezone().", _IN_UTC)


def _from_seconds(b: Builder, seconds: Value) -> Scalar:
    value = operators.real(b, seconds)
    match value.expr:
        case Apply("div", (milliseconds, Const(1000))):
            return s.rebuilt(milliseconds, MOMENT)
    return s.apply("mul", value, s.const(1000), kinds=MOMENT)


@native("datetime.datetime.utcfromtimestamp", "datetime.datetime.fromtimestamp")
def _from_timestamp(b: Builder, seconds: Value, tz: Value = s.NONE) -> Value:
    return zones.shown_in(b, _from_seconds(b, seconds), tz)  # strategies run with UTC as their local time


@native("arrow.get", "arrow.Arrow.utcfromtimestamp")
def _arrow(b: Builder, stamp: Value) -> Value:
    value = operators.real(b, stamp)  # arrow takes a large stamp as milliseconds
    return s.choose(s.apply("gt", value, s.const(3e11), kinds=s.BOOL), s.typed(value, MOMENT), _from_seconds(b, value))


@native("jesse.helpers.timestamp_to_arrow")
def _from_milliseconds(b: Builder, timestamp: Value) -> Value:
    return s.typed(operators.real(b, timestamp), MOMENT)


@native("pandas.to_datetime", "pandas.Timestamp")
def _from_pandas(b: Builder, stamp: Value, *, unit: Value, utc: Value = s.NONE, tz: Value = s.NONE) -> Value:
    _check_utc(tz)
    if not (s.is_const(unit) and s.value_of(unit) in ("ms", "s")):
        raise Blocked("Only stamps in 'ms' or 's' are translated.", _IN_UTC)
    return _from_milliseconds(b, stamp) if s.value_of(unit) == "ms" else _from_seconds(b, stamp)


@native("jesse.helpers.timestamp_to_date")
def _date_text(b: Builder, timestamp: Value) -> Value:
    return _midnight(operators.real(b, timestamp), DATE_TEXT)


@native("datetime.date.fromtimestamp")
def _date_of(b: Builder, seconds: Value) -> Value:
    return _midnight(_from_seconds(b, seconds), DATE)


@native("jesse.helpers.now", "jesse.helpers.now_to_timestamp")
def _now(b: Builder) -> Value:
    return jesse_objects.read(b, "time")


@native("datetime.timedelta")
def _duration(b: Builder, days: Value = s.ZERO, seconds: Value = s.ZERO, **units: Value) -> Value:
    length = s.ZERO
    for unit, count in {"days": days, "seconds": seconds, **units}.items():
        if unit not in _UNITS:
            b.throw(TypeError, f"timedelta() takes no '{unit}'")
        length = s.apply("add", length, s.apply("mul", operators.real(b, count), s.const(_UNITS[unit])))
    return s.typed(length, DURATION)


@native("datetime.time")
def _time_of_day(b: Builder, hour: Value = s.ZERO, minute: Value = s.ZERO, second: Value = s.ZERO) -> Value:
    return s.typed(b.scalar(_duration(b, seconds=second, hours=hour, minutes=minute)), TIME_OF_DAY)


def _fixed_moment(b: Builder, kinds: frozenset[type], parts: tuple[Value, ...]) -> Value:
    if not all(map(s.is_const, parts)):
        raise Blocked("A date may be built only from constants.", "Use moment.replace(hour=…) or timestamps.")
    try:
        moment = dt.datetime(*map(s.value_of, parts), tzinfo=dt.UTC)  # type: ignore[misc]
    except (TypeError, ValueError, OverflowError) as error:
        b.throw(type(error), str(error))
    return s.typed(s.const(round(moment.timestamp() * 1000)), kinds)


@native("datetime.datetime")
def _datetime(b: Builder, *parts: Value, tzinfo: Value = s.NONE) -> Value:
    _check_utc(tzinfo)
    return _fixed_moment(b, MOMENT, parts)


@native("datetime.date")
def _date(b: Builder, *parts: Value) -> Value:
    return _fixed_moment(b, DATE, parts)


def attribute(b: Builder, value: Scalar, name: str) -> Value:
    if not value.kinds <= s.TIMES:
        raise Blocked("This may be a time or a number.", "Start it as None.")
    if value.kinds == DURATION and name in ("days", "seconds"):
        return (
            _whole("floordiv", value, DAY_MS)
            if name == "days"
            else _whole("floordiv", _whole("mod", value, DAY_MS), 1000)
        )
    if name in _CLOCK_FIELDS and value.kinds in (MOMENT, WALL_TIME, TIME_OF_DAY):
        return _whole("mod", _whole("floordiv", value, _CLOCK_FIELDS[name][0]), _CLOCK_FIELDS[name][1])
    if value.kinds in (MOMENT, WALL_TIME, DATE):
        if name in ("year", "month", "day"):
            return library.call(b, f"calendar.{name}_of", [_whole("floordiv", value, DAY_MS)], {})
        if name == "datetime":
            return value
        if name in ("dayofweek", "day_of_week"):
            return call_method(b, value, "weekday", [], {})
    return Method(value, name)


def call_method(b: Builder, value: Scalar, name: str, positional: list[Value], keywords: dict[str, Value]) -> Value:
    given: list[Any] = [s.value_of(one) if s.is_const(one) else one for one in positional]
    dated = value.kinds in (MOMENT, WALL_TIME, DATE)
    match name, given:
        case "weekday" | "isoweekday", [] if dated:
            weekday = _whole("mod", _whole("add", _whole("floordiv", value, DAY_MS), 3), 7)  # 1970 began on a Thursday
            return _whole("add", weekday, name == "isoweekday") if name == "isoweekday" else weekday
        case "date", [] if dated:
            return _midnight(value, DATE)
        case "time", [] if dated:
            return s.typed(_whole("mod", value, DAY_MS), TIME_OF_DAY)
        case "toordinal", [] if dated:
            return _whole("add", _whole("floordiv", value, DAY_MS), dt.date(1970, 1, 1).toordinal())
        case "timestamp" | "total_seconds", [] if value.kinds != WALL_TIME:
            return s.apply("div", value, s.const(1000), kinds=s.FLOAT)
        case ("strftime", ["%Y-%m-%d"]) | ("format", ["YYYY-MM-DD"]) if dated:
            return _midnight(value, DATE_TEXT)
        case "isoformat", [] if value.kinds == DATE:
            return s.typed(value, DATE_TEXT)
        case "to" | "astimezone", [_] if value.kinds == MOMENT:
            return zones.shown_in(b, value, positional[0])
        case "replace", [] if value.kinds in _REPLACEABLE and keywords.keys() <= _REPLACEABLE[value.kinds]:
            _check_utc(keywords.get("tzinfo", s.NONE))
            fields = [keywords.get(field) or attribute(b, value, field) for field in _CLOCK_FIELDS]
            return s.apply("add", _midnight(value, MOMENT), b.scalar(_time_of_day(b, *fields)), kinds=value.kinds)
    return b.opaque(f"A decision depends on {name}() of a time.", "Use its hour, minute, weekday(), day or date().")
