"""Dates and times in UTC, held as milliseconds."""

import datetime as dt
from typing import Any

from fastcore.times import DAY_MS
from fastcore.tree import Apply, Const
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.scalars import NONE, ZERO, const
from jesse_bridge.translate.abstract.values import Method, Scalar, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import numeric
from jesse_bridge.translate.library import strategy_members, zones
from jesse_bridge.translate.library.table import translates
from jesse_bridge.translate.lower.trace import Trace

MOMENT, DATE, TIME_OF_DAY, DURATION, DATE_TEXT = (
    frozenset[type]({kind}) for kind in (dt.datetime, dt.date, dt.time, dt.timedelta, scalars.DateText)
)
WALL_TIME = frozenset[type]({scalars.WallTime})
_UNITS = {
    "days": DAY_MS,
    "seconds": 1000,
    "microseconds": 0.001,
    "milliseconds": 1,
    "minutes": 60_000,
    "hours": 3_600_000,
    "weeks": 7 * DAY_MS,
}
_TWO_DIGITS = {"%H": ("hour", range(24)), "%M": ("minute", range(60)), "%d": ("day", range(1, 32))}
_CLOCK_FIELDS = {"hour": (3_600_000, 24), "minute": (60_000, 60), "second": (1000, 60)}
_REPLACEABLE = {MOMENT: {*_CLOCK_FIELDS, "microsecond", "tzinfo"}, WALL_TIME: {*_CLOCK_FIELDS, "microsecond"}}
_IN_UTC = "Work in UTC with datetime.utcfromtimestamp(self.time / 1000), and add a fixed timedelta for another zone."


def _whole(name: str, left: Scalar, right: int) -> Scalar:
    if name == "floordiv":  # the same for times, and far quicker than // on numbers of this size
        return scalars.apply("floor", scalars.apply("div", left, const(right), kinds=scalars.FLOAT), kinds=scalars.INT)
    if name == "mod":
        return scalars.apply("sub", left, _whole("mul", _whole("floordiv", left, right), right), kinds=scalars.INT)
    return scalars.apply(name, left, const(right), kinds=scalars.INT)


def _midnight(moment: Scalar, kinds: frozenset[type]) -> Scalar:
    return scalars.typed(_whole("mul", _whole("floordiv", moment, DAY_MS), DAY_MS), kinds)


def _check_utc(zone: Value) -> None:
    if not zones.is_utc(zone):
        raise Blocked("A time zone is translated only in fromtimestamp() and astimezone().", _IN_UTC)


def _from_seconds(trace: Trace, seconds: Value) -> Scalar:
    value = numeric.real(trace, seconds)
    match value.expr:
        case Apply("div", (milliseconds, Const(1000))):
            return scalars.rebuilt(milliseconds, MOMENT)
    return scalars.apply("mul", value, const(1000), kinds=MOMENT)


@translates("datetime.datetime.utcfromtimestamp", "datetime.datetime.fromtimestamp")
def _from_timestamp(trace: Trace, seconds: Value, tz: Value = NONE) -> Value:
    return zones.shown_in(trace, _from_seconds(trace, seconds), tz)  # strategies run with UTC as their local time


@translates("arrow.get", "arrow.Arrow.utcfromtimestamp")
def _arrow(trace: Trace, stamp: Value) -> Value:
    value = numeric.real(trace, stamp)  # arrow takes a large stamp as milliseconds
    return scalars.choose(
        scalars.compare("gt", value, const(3e11)), scalars.typed(value, MOMENT), _from_seconds(trace, value)
    )


@translates("jesse.helpers.timestamp_to_arrow")
def _from_milliseconds(trace: Trace, timestamp: Value) -> Value:
    return scalars.typed(numeric.real(trace, timestamp), MOMENT)


@translates("pandas.to_datetime", "pandas.Timestamp")
def _from_pandas(trace: Trace, stamp: Value, *, unit: Value, utc: Value = NONE, tz: Value = NONE) -> Value:
    _check_utc(tz)
    if not (unit.is_const and unit.const in ("ms", "s")):
        raise Blocked("Only stamps in 'ms' or 's' are translated.", _IN_UTC)
    return _from_milliseconds(trace, stamp) if unit.const == "ms" else _from_seconds(trace, stamp)


@translates("jesse.helpers.timestamp_to_date")
def _date_text(trace: Trace, timestamp: Value) -> Value:
    return _midnight(numeric.real(trace, timestamp), DATE_TEXT)


@translates("datetime.date.fromtimestamp")
def _date_of(trace: Trace, seconds: Value) -> Value:
    return _midnight(_from_seconds(trace, seconds), DATE)


@translates("jesse.helpers.now", "jesse.helpers.now_to_timestamp")
def _now(trace: Trace) -> Value:
    return strategy_members.read(trace, "time")


@translates("datetime.timedelta")
def _duration(trace: Trace, days: Value = ZERO, seconds: Value = ZERO, **units: Value) -> Value:
    length = ZERO
    for unit, count in {"days": days, "seconds": seconds, **units}.items():
        if unit not in _UNITS:
            trace.throw(TypeError, f"timedelta() takes no '{unit}'")
        length = scalars.apply("add", length, scalars.apply("mul", numeric.real(trace, count), const(_UNITS[unit])))
    return scalars.typed(length, DURATION)


@translates("datetime.time")
def _time_of_day(trace: Trace, hour: Value = ZERO, minute: Value = ZERO, second: Value = ZERO) -> Value:
    return scalars.typed(trace.scalar(_duration(trace, seconds=second, hours=hour, minutes=minute)), TIME_OF_DAY)


def _fixed_moment(trace: Trace, kinds: frozenset[type], parts: tuple[Value, ...]) -> Value:
    if not all(one.is_const for one in parts):
        raise Blocked("A date may be built only from constants.", "Use moment.replace(hour=…) or timestamps.")
    try:
        moment = dt.datetime(*(one.const for one in parts), tzinfo=dt.UTC)  # type: ignore[misc]
    except (TypeError, ValueError, OverflowError) as error:
        trace.throw(type(error), str(error))
    return scalars.typed(const(round(moment.timestamp() * 1000)), kinds)


@translates("datetime.datetime")
def _datetime(trace: Trace, *parts: Value, tzinfo: Value = NONE) -> Value:
    _check_utc(tzinfo)
    return _fixed_moment(trace, MOMENT, parts)


@translates("datetime.date")
def _date(trace: Trace, *parts: Value) -> Value:
    return _fixed_moment(trace, DATE, parts)


def attribute(trace: Trace, value: Scalar, name: str) -> Value:
    if not value.kinds <= scalars.TIMES:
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
            return trace.call(f"calendar.{name}_of", _whole("floordiv", value, DAY_MS))
        if name == "datetime":
            return value
        if name in ("dayofweek", "day_of_week"):
            return call_method(trace, value, "weekday", [], {})
    return Method(value, name)


def call_method(trace: Trace, value: Scalar, name: str, positional: list[Value], keywords: dict[str, Value]) -> Value:
    given: list[Any] = [one.const if one.is_const else one for one in positional]
    dated = value.kinds in (MOMENT, WALL_TIME, DATE)
    match name, given:
        case "weekday" | "isoweekday", [] if dated:
            weekday = _whole("mod", _whole("add", _whole("floordiv", value, DAY_MS), 3), 7)  # 1970 began on a Thursday
            return _whole("add", weekday, name == "isoweekday") if name == "isoweekday" else weekday
        case "date", [] if dated:
            return _midnight(value, DATE)
        case "time", [] if dated:
            return scalars.typed(_whole("mod", value, DAY_MS), TIME_OF_DAY)
        case "toordinal", [] if dated:
            return _whole("add", _whole("floordiv", value, DAY_MS), dt.date(1970, 1, 1).toordinal())
        case "timestamp" | "total_seconds", [] if value.kinds != WALL_TIME:
            return scalars.apply("div", value, const(1000), kinds=scalars.FLOAT)
        case ("strftime", ["%Y-%m-%d"]) | ("format", ["YYYY-MM-DD"]) if dated:
            return _midnight(value, DATE_TEXT)
        case "strftime", [str(code)] if code in _TWO_DIGITS:
            field, numbers = _TWO_DIGITS[code]
            number = trace.scalar(attribute(trace, value, field))
            return trace.each(number, tuple(map(const, numbers)), lambda one: const(f"{one.const:02}"))
        case "isoformat", [] if value.kinds == DATE:
            return scalars.typed(value, DATE_TEXT)
        case "to" | "astimezone", [_] if value.kinds == MOMENT:
            return zones.shown_in(trace, value, positional[0])
        case "replace", [] if value.kinds in _REPLACEABLE and keywords.keys() <= _REPLACEABLE[value.kinds]:
            _check_utc(keywords.get("tzinfo", NONE))
            fields = [keywords.get(field) or attribute(trace, value, field) for field in _CLOCK_FIELDS]
            return scalars.apply(
                "add", _midnight(value, MOMENT), trace.scalar(_time_of_day(trace, *fields)), kinds=value.kinds
            )
    return trace.opaque(f"A decision depends on {name}() of a time.", "Use its hour, minute, weekday(), day or date().")
