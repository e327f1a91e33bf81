"""Which day a daily bar stands for, and which bar a live quote repeats."""

import numpy as np

from fastcore.candles import session_dates
from fastcore.checks import Floats
from fastcore.readers._zones import to_local
from fastcore.times import DAY_MS, HOUR_MS, MINUTE_MS

_WEEK_MINUTES, _MONTH_MINUTES = 7 * 1440, 30 * 1440
_SATURDAY_MS = 2 * DAY_MS  # the epoch was a Thursday


def date_days(times: Floats, zone: str | int) -> Floats:
    """Return ascending daily bars' times so that each falls in its own trading day, and a day has one time.

    Sources stamp a day at its open, at its close, or at a midnight that is another date in UTC. A stamp that the cache
    would take for the wrong day is moved to the right one: its own date or the next, whichever leaves weekends free.
    """
    if not (times % DAY_MS).any():
        return times
    assumed, local = session_dates(times), to_local(times, zone)
    clocks, counts = np.unique(local % DAY_MS, return_counts=True)
    usual = clocks[counts.argmax()]
    local = _steadied(local, usual)
    own = local // DAY_MS * DAY_MS
    following = (local - usual) // DAY_MS * DAY_MS + DAY_MS  # a live quote belongs to the bar that was open by then
    is_late = usual >= 10 * HOUR_MS or (usual > 0 and np.mean(following == assumed) > 0.5)
    choices = [own, following] if is_late else [own]
    is_local_close = zone != 0 and usual < 17 * HOUR_MS and _weekend_share(own) == 0
    if not is_local_close:
        choices.sort(key=lambda days: -np.mean(days == assumed))
    days = min(choices, key=_weekend_share)
    sound = days == assumed
    if np.mean(sound) > 0.9:  # the few others take the usual stamp of their day
        times = np.where(sound, times, days + np.sort((times - days)[sound])[sound.sum() // 2])
    else:
        times = days
    return times[np.searchsorted(days, days)]


def _steadied(local: Floats, usual: float) -> Floats:
    """Move on to the usual clock time the stamps that summer time, or a late first trade, put up to an hour from it."""
    off = (local - usual + DAY_MS // 2) % DAY_MS - DAY_MS // 2
    near = np.abs(off) <= 1.25 * HOUR_MS
    if not (off[:-1] % HOUR_MS).any():
        near &= off % HOUR_MS == 0  # among whole hours, any other time is a live quote's
    steps = np.diff(local, append=np.inf)
    near &= (off > 0) | (steps == 0) | (steps > 2 * HOUR_MS)  # Sunday's one hour is a bar of its own
    if len(local) > 1 and steps[-2] < DAY_MS and not off[:-1].any():
        near[-1] = False  # a live quote that happens to fall on the hour
    return np.where(near, local - off, local)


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
