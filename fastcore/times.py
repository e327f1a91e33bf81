"""Jesse's timeframes, and UTC dates as milliseconds."""

import re
from datetime import UTC, date, datetime, timedelta

from fastcore.errors import InvalidInput

__all__ = [
    "DAY_MS",
    "MINUTE_MS",
    "TIMEFRAMES",
    "date_ms",
    "iso_date",
    "iso_time",
    "timeframe_minutes",
    "timeframe_name",
]

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 86_400_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

TIMEFRAMES = {
    "1m": 1, "3m": 3, "5m": 5, "15m": 15, "30m": 30, "45m": 45,
    "1h": 60, "2h": 120, "3h": 180, "4h": 240, "6h": 360, "8h": 480, "12h": 720,
    "1D": 1440, "3D": 4320, "1W": 10080, "1M": 43200,
}  # fmt: skip
_BY_MINUTES = {minutes: name for name, minutes in TIMEFRAMES.items()}
_UNIT_MINUTES = {"m": 1, "min": 1, "h": 60, "d": 1440, "w": 10080, "wk": 10080, "mo": 43200}


def timeframe_name(timeframe: str | int) -> str:
    """Return Jesse's spelling of a timeframe.

    Args:
        timeframe: As text (``1d``, ``60m``, ``4H``), or as minutes.

    >>> timeframe_name("60m"), timeframe_name(1440)
    ('1h', '1D')
    """
    if isinstance(timeframe, str) and timeframe in TIMEFRAMES:
        return timeframe
    spelled = re.fullmatch(r"(\d{1,6}) ?(m|min|h|d|w|wk|mo)?", str(timeframe).strip().lower())
    name = spelled and _BY_MINUTES.get(int(spelled[1]) * _UNIT_MINUTES[spelled[2] or "m"])
    if not name:
        raise InvalidInput(f"{str(timeframe)[:40]!r} is not one of Jesse's timeframes. Use {', '.join(TIMEFRAMES)}.")
    return name


def timeframe_minutes(timeframe: str) -> int:
    """Return the length of a bar.

    Args:
        timeframe: In any spelling that ``timeframe_name`` takes.

    >>> timeframe_minutes("4h")
    240
    """
    return TIMEFRAMES[timeframe_name(timeframe)]


def date_ms(day: str) -> int:
    """Return the start of a day in UTC. Add ``DAY_MS`` for the end of a range that includes it.

    Args:
        day: As ``YYYY-MM-DD``.

    >>> date_ms("1970-01-02")
    86400000
    """
    try:
        parsed = date.fromisoformat(day.strip())
    except ValueError:
        raise InvalidInput(f"{day[:40]!r} is not a date. Write it as YYYY-MM-DD, such as 2024-01-31.") from None
    return (parsed - _EPOCH.date()).days * DAY_MS


def iso_date(ms: float) -> str:
    """Return a time's day in UTC.

    Args:
        ms: Since 1970.

    >>> iso_date(86_400_000)
    '1970-01-02'
    """
    return iso_time(ms)[:10]


def iso_time(ms: float) -> str:
    """Return a time as UTC text, to the second.

    Args:
        ms: Since 1970.

    >>> iso_time(90_000)
    '1970-01-01T00:01:30Z'
    """
    return (_EPOCH + timedelta(milliseconds=int(ms))).isoformat(timespec="seconds").replace("+00:00", "Z")
