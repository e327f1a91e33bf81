"""Which day a daily bar stands for, and which bar a live quote repeats."""

import numpy as np

from fastcore.candles import session_dates
from fastcore.checks import Floats
from fastcore.readers._zones import to_local
from fastcore.times import DAY_MS, MINUTE_MS

_WEEK_MINUTES, _MONTH_MINUTES = 7 * 1440, 30 * 1440
_SATURDAY_MS = 2 * DAY_MS  # the epoch was a Thursday


def date_days(times: Floats, zone: str | int) -> Floats:
    """Return ascending daily bars' times so that each falls in its own trading day, and a day has one time.

    Sources stamp a day at its open, at its close, or at a midnight that is another date in UTC. A stamp that the cache
    would take for the wrong day becomes 00:00 UTC of the right one.
    """
    if not (times % DAY_MS).any():
        return times
    assumed, local = session_dates(times), to_local(times, zone)
    days = local // DAY_MS * DAY_MS
    if np.mean(local == days) < 0.5:
        # The stamp's own date or the next: the one on which the market rests at weekends.
        late = np.median(local - days) >= 10 * 60 * MINUTE_MS
        days = min([assumed, days, *([days + DAY_MS] if late else [])], key=_weekend_share)
    times = times if np.array_equal(days, assumed) else days
    return times[np.searchsorted(days, days)]


def _weekend_share(days: Floats) -> float:
    share = float(np.mean((days - _SATURDAY_MS) % (7 * DAY_MS) < 2 * DAY_MS))
    return share if share < 0.05 else 1.0  # a market that trades at weekends tells nothing


def ends_with_live_row(times: Floats, minutes: int) -> bool:
    """Whether the last of some ascending times lies inside the bar before it, as a site's latest quote does."""
    if len(times) < 4 or times[-1] - times[-2] >= minutes * MINUTE_MS:
        return False
    days = session_dates(times[-2:-1])[0], times[-1] // DAY_MS * DAY_MS
    if minutes == _MONTH_MINUTES:
        return len({np.datetime64(int(day), "ms").astype("M8[M]") for day in days}) == 1
    if minutes == _WEEK_MINUTES:
        return len({(day - _SATURDAY_MS) // (7 * DAY_MS) for day in days}) == 1
    # Sessions that open on the half hour have short steps of their own.
    return minutes < 1440 and bool((np.diff(times[:-1]) >= minutes * MINUTE_MS).all())
