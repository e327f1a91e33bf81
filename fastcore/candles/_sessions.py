"""Tells a market's closed hours from holes in its data, by how its gaps recur and by its exchange's calendar."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fastcore.checks import Ints
from fastcore.times import DAY_MS, HOUR_MS, MINUTE_MS

_WEEK_MS = 7 * DAY_MS
_SATURDAY_NOON = 2 * DAY_MS + 12 * HOUR_MS  # the epoch was a Thursday
_WEDNESDAY_NOON = 6 * DAY_MS + 12 * HOUR_MS
_SHORT_HOLIDAY, _LONGEST_HOLIDAY = 2, 10  # weekdays
# Exchanges that close for longer than a short holiday, by their tickers' suffix.
_CALENDARS = {"": "XNYS", "US": "XNYS", "SS": "XSHG", "SH": "XSHG", "SZ": "XSHG", "HK": "XHKG", "T": "XTKS",
              "JP": "XTKS", "KS": "XKRX", "KQ": "XKRX", "TW": "XTAI", "DE": "XETR", "SW": "XSWX", "ST": "XSTO",
              "CO": "XCSE", "OL": "XOSL", "MI": "XMIL", "IS": "XIST", "JK": "XIDX", "BK": "XBKK",
              "SA": "BVMF"}  # fmt: skip


def market_closes(symbol: str, step: int, first: int, end: int, gaps: Ints) -> bool:
    """Whether bars are absent on Saturdays, or else every night. With too few bars to say, pairs never close."""
    lengths = gaps[:, 1] - gaps[:, 0]
    never_imported = gaps[lengths > 10 * DAY_MS]
    days_off = gaps[(lengths >= 22 * HOUR_MS) & (lengths <= 10 * DAY_MS)]
    whole = np.array([[first, end]])
    if step == DAY_MS:  # a Friday bar that is stamped at its close seems to last into Saturday
        days_off = days_off - [first % DAY_MS if first % DAY_MS > 12 * HOUR_MS else 0, 0]
    saturdays = _weekly(whole, _SATURDAY_NOON).sum() - _weekly(never_imported, _SATURDAY_NOON).sum()
    if step <= DAY_MS and saturdays:
        closed = _weekly(days_off, _SATURDAY_NOON).sum()
        return bool(closed >= 0.7 * saturdays and _weekly(days_off, _WEDNESDAY_NOON).sum() <= closed / 2)
    nights = gaps[lengths >= 4 * HOUR_MS]
    if step < DAY_MS and len(nights) >= 2:
        same_opening = np.bincount(_half_hour(nights[:, 1])).max()
        if same_opening >= max(2, 0.7 * ((end - first) // DAY_MS)):
            return True
    return "-" not in symbol


def closed_periods(symbol: str, step: int, first: int, end: int, gaps: Ints) -> NDArray[np.bool_]:
    """Mark the gaps of a closing market that are nights, breaks, weekends or holidays."""
    first_day, end_day = -(-gaps[:, 0] // DAY_MS), gaps[:, 1] // DAY_MS
    weekdays = np.busday_count(first_day.astype("M8[D]"), np.maximum(first_day, end_day).astype("M8[D]"))
    brief = weekdays <= _SHORT_HOLIDAY
    calendar = _CALENDARS.get(symbol.partition(".")[2]) if step <= DAY_MS and "-" not in symbol else None
    for gap in np.flatnonzero(~brief & (weekdays <= _LONGEST_HOLIDAY)) if calendar else ():
        days_off = np.arange(first_day[gap], end_day[gap]).astype("M8[D]")
        sessions = _sessions(calendar, days_off[0].item().year // 10 * 10)
        brief[gap] = len(sessions) and days_off[-1] < sessions[-1] and not np.isin(days_off, sessions).any()
    if step >= DAY_MS:
        return brief
    long = gaps[:, 1] - gaps[:, 0] >= 45 * MINUTE_MS
    opening = _half_hour(gaps[:, 1])
    days = (end - first - (gaps[:, 1] - gaps[:, 0])[~brief].sum()) / DAY_MS
    usual = np.bincount(opening[long], minlength=48) >= max(min(2, days // 2), 0.08 * days)
    return np.asarray(brief & long & (usual[opening] | (_weekly(gaps, _SATURDAY_NOON) > 0)))


@lru_cache(maxsize=64)
def _sessions(calendar: str, decade: int) -> NDArray[np.datetime64]:
    """Return an exchange's trading days in a decade and the month after it, as far as they are known."""
    import exchange_calendars  # with pandas, it takes a second to load

    kind = type(exchange_calendars.get_calendar(calendar))
    start, end = np.datetime64(f"{decade}-01-01"), np.datetime64(f"{decade + 10}-02-01")
    start, end = max(start, kind.bound_min() or start), min(end, kind.bound_max() or end)
    if start >= end:
        return np.empty(0, "M8[D]")
    return exchange_calendars.get_calendar(calendar, start=str(start), end=str(end)).sessions.to_numpy().astype("M8[D]")


def _weekly(ranges: Ints, moment: int) -> Ints:
    """Count how often a weekly moment falls in each range."""
    return (ranges[:, 1] - 1 - moment) // _WEEK_MS - (ranges[:, 0] - 1 - moment) // _WEEK_MS


def _half_hour(times: Ints) -> Ints:
    return times % DAY_MS // (30 * MINUTE_MS)
