"""Tells a market's closed hours from holes in its data, by how its gaps recur. There is no holiday calendar."""

import numpy as np
from numpy.typing import NDArray

from fastcore.checks import Ints
from fastcore.times import DAY_MS, MINUTE_MS

_HOUR_MS = 60 * MINUTE_MS
_WEEK_MS = 7 * DAY_MS
_SATURDAY_NOON = 2 * DAY_MS + 12 * _HOUR_MS  # the epoch was a Thursday
_WEDNESDAY_NOON = 6 * DAY_MS + 12 * _HOUR_MS
_LONGEST_HOLIDAY = 2  # weekdays


def market_closes(symbol: str, step: int, first: int, end: int, gaps: Ints) -> bool:
    """Whether bars are absent on Saturdays, or else every night. With too few bars to say, pairs never close."""
    lengths = gaps[:, 1] - gaps[:, 0]
    never_imported = gaps[lengths > 10 * DAY_MS]
    days_off = gaps[(lengths >= 22 * _HOUR_MS) & (lengths <= 10 * DAY_MS)]
    whole = np.array([[first, end]])
    saturdays = _weekly(whole, _SATURDAY_NOON).sum() - _weekly(never_imported, _SATURDAY_NOON).sum()
    if step <= DAY_MS and saturdays:
        closed = _weekly(days_off, _SATURDAY_NOON).sum()
        return bool(closed >= 0.7 * saturdays and _weekly(days_off, _WEDNESDAY_NOON).sum() <= closed / 2)
    nights = gaps[lengths >= 4 * _HOUR_MS]
    if step < DAY_MS and len(nights) >= 2:
        same_opening = np.bincount(_half_hour(nights[:, 1])).max()
        if same_opening >= max(2, 0.7 * ((end - first) // DAY_MS)):
            return True
    return "-" not in symbol


def closed_periods(step: int, first: int, end: int, gaps: Ints) -> NDArray[np.bool_]:
    """Mark the gaps of a closing market that are nights, breaks, weekends or short holidays."""
    first_day, end_day = -(-gaps[:, 0] // DAY_MS), gaps[:, 1] // DAY_MS
    weekdays = np.busday_count(first_day.astype("M8[D]"), np.maximum(first_day, end_day).astype("M8[D]"))
    brief = weekdays <= _LONGEST_HOLIDAY
    if step >= DAY_MS:
        return brief
    long = gaps[:, 1] - gaps[:, 0] >= 45 * MINUTE_MS
    opening = _half_hour(gaps[:, 1])
    days = (end - first - (gaps[:, 1] - gaps[:, 0])[~brief].sum()) / DAY_MS
    usual = np.bincount(opening[long], minlength=48) >= max(min(2, days // 2), 0.08 * days)
    return np.asarray(brief & long & (usual[opening] | (_weekly(gaps, _SATURDAY_NOON) > 0)))


def _weekly(ranges: Ints, moment: int) -> Ints:
    """Count how often a weekly moment falls in each range."""
    return (ranges[:, 1] - 1 - moment) // _WEEK_MS - (ranges[:, 0] - 1 - moment) // _WEEK_MS


def _half_hour(times: Ints) -> Ints:
    return times % DAY_MS // (30 * MINUTE_MS)
