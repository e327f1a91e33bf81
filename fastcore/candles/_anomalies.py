"""Candles that are each possible but together mislead a backtest: stale closes, splits and dead markets."""

import numpy as np
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fastcore.candles._quality import find_flat_runs
from fastcore.checks import Floats, Ints
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME
from fastcore.times import DAY_MS, MINUTE_MS, iso_date, iso_time

_WINDOW, _FEWEST_BARS = 30, 10
_SMALLEST_SPLIT = 1.4  # 3 for 2, on a day when the price rose
_HALVING = 1.8  # 2 for 1, in a week when the price rose
_LONGEST_CLOSURE_MS = 10 * DAY_MS


def shows_future(rows: Floats) -> bool:
    """Return whether some bars close at their own open, while their high and low cover the move to the next open.

    Yahoo's daily currency bars do. A rule that reads such a bar knows where the price goes after its close.

    Args:
        rows: Ascending candles in Jesse's order, at their source's own timeframe.

    >>> prices = 100 + np.sin(np.arange(41.0))
    >>> now, later = prices[:-1], prices[1:]
    >>> high, low, days = np.maximum(now, later), np.minimum(now, later), np.arange(40) * 86_400_000
    >>> shows_future(np.column_stack([days, now, now, high, low, np.ones(40)]))
    True
    >>> shows_future(np.column_stack([days, now, later, high, low, np.ones(40)]))
    False
    """
    return bool(_stale_closes(rows).any())


def repair_stale_closes(rows: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Close each bar that shows the future at the next bar's open, which is where its range ends.

    Args:
        rows: Ascending candles in Jesse's order.

    Returns:
        The rows, and a mark on each repaired one. A last bar whose close cannot be known yet is left out.

    >>> prices = 100 + np.sin(np.arange(41.0))
    >>> now, later = prices[:-1], prices[1:]
    >>> high, low, days = np.maximum(now, later), np.minimum(now, later), np.arange(40) * 86_400_000
    >>> rows, _ = repair_stale_closes(np.column_stack([days, now, now, high, low, np.ones(40)]))
    >>> np.array_equal(rows[:, CLOSE], later[:-1])
    True
    """
    stale = _stale_closes(rows)
    if not stale.any():
        return rows, stale
    repaired = rows.copy()
    repaired[:-1, CLOSE] = np.where(stale[:-1], rows[1:, OPEN], rows[:-1, CLOSE])
    widen_ranges(repaired, stale)
    return (repaired[:-1], stale[:-1]) if stale[-1] else (repaired, stale)


def widen_ranges(rows: Floats, chosen: NDArray[np.bool_]) -> None:
    """Stretch the high and low of the chosen rows, in place, to take in their open and close.

    >>> rows = np.array([[0, 100, 104, 103, 101, 10.0]])
    >>> widen_ranges(rows, np.array([True]))
    >>> rows[0, [HIGH, LOW]].tolist()
    [104.0, 100.0]
    """
    rows[chosen, HIGH] = rows[chosen][:, [OPEN, CLOSE, HIGH]].max(axis=1)
    rows[chosen, LOW] = rows[chosen][:, [OPEN, CLOSE, LOW]].min(axis=1)


def _stale_closes(rows: Floats) -> NDArray[np.bool_]:
    """Judge windows of bars, since a source's habit may change over the years."""
    marks = np.zeros(len(rows), bool)
    if len(rows) <= _FEWEST_BARS or not _has_idle_window_nb(rows, size := min(_WINDOW, len(rows) - 1)):
        return marks
    body, span = np.abs(rows[:, CLOSE] - rows[:, OPEN]), rows[:, HIGH] - rows[:, LOW]
    jump = rows[1:, OPEN] - rows[:-1, CLOSE]
    lean = ((rows[:, HIGH] + rows[:, LOW]) / 2 - rows[:, CLOSE])[:-1]
    idle = body[:-1] < np.minimum(np.abs(jump), 0.2 * span[:-1])
    idle_count, agreement, leans, jumps = (
        sliding_window_view(values, size).sum(axis=1) for values in (idle, lean * jump, lean**2, jump**2)
    )
    # Shares that move mostly overnight have small bodies too, but their range does not lean towards the next open.
    foretells = (idle_count >= 0.8 * size) & (agreement > 0.5 * np.sqrt(leans * jumps))
    marks = np.convolve(foretells, np.ones(size + 1)) > 0
    return marks & (body <= 0.5 * span)


@njit(cache=True, nogil=True)
def _has_idle_window_nb(rows: Floats, size: int) -> bool:
    """One quick pass that clears nearly all series: few of their bars move less than the jump to the next open."""
    idle = np.zeros(len(rows), np.uint8)
    count = 0
    for i in range(len(rows) - 1):
        body = abs(rows[i, CLOSE] - rows[i, OPEN])
        idle[i] = body < min(abs(rows[i + 1, OPEN] - rows[i, CLOSE]), 0.2 * (rows[i, HIGH] - rows[i, LOW]))
        count += int(idle[i]) - (int(idle[i - size]) if i >= size else 0)
        if count >= 0.8 * size:
            return True
    return False


@njit(cache=True, nogil=True)
def _jumps_nb(rows: Floats, longest_pause: int) -> Ints:
    found = np.empty(len(rows), np.int64)
    count = 0
    for i in range(1, len(rows)):
        before = rows[i - 1, CLOSE]
        fell = max(rows[i, OPEN], rows[i, CLOSE]) * _SMALLEST_SPLIT < before
        rose = min(rows[i, OPEN], rows[i, CLOSE]) > before * _SMALLEST_SPLIT
        if (fell or rose) and rows[i, TIME] - rows[i - 1, TIME] <= longest_pause:
            found[count] = i
            count += 1
    return found[:count].copy()


def find_splits(rows: Floats, minutes: int) -> dict[int, float]:
    """Return the time of each bar that looks like the first after an unadjusted split, with its new shares per old.

    Prices alone cannot tell a split from an overnight crash of the same size, and miss one smaller than 3 for 2.

    Args:
        rows: Ascending candles in Jesse's order.
        minutes: The length of a bar.

    >>> find_splits(np.array([[0, 400, 400, 401, 399, 1], [86_400_000, 100, 101, 102, 99, 4]], float), 1440)
    {86400000: 4.0}
    """
    jumps = _jumps_nb(rows, max(_LONGEST_CLOSURE_MS, 2 * minutes * MINUTE_MS))
    ratios = rows[jumps - 1, CLOSE] / rows[jumps, OPEN]
    undone = (np.diff(jumps) == 1) & (np.abs(ratios[1:] * ratios[:-1] - 1) < 0.2)  # one bad print, not two splits
    lasting = ~(np.append(undone, False) | np.append(False, undone))[: len(jumps)]
    return dict(zip(rows[jumps[lasting], TIME].astype(np.int64).tolist(), ratios[lasting].tolist(), strict=True))


def adjust_for_splits(rows: Floats, splits: dict[int, float]) -> None:
    """Restate, in place, the prices and volumes from before each split in the shares that came after it.

    Args:
        rows: Candles in Jesse's order.
        splits: New shares per old one, by the time from which they trade.

    >>> rows = np.array([[0, 100, 104, 105, 99, 10.0]])
    >>> adjust_for_splits(rows, {60_000: 2})
    >>> rows[0].tolist()
    [0.0, 50.0, 52.0, 52.5, 49.5, 20.0]
    """
    for time, ratio in splits.items():
        before = rows[:, TIME] < time
        rows[before, OPEN:VOLUME] /= ratio
        rows[before, VOLUME] *= ratio


def describe_anomalies(symbol: str, rows: Floats, minutes: int) -> list[str]:
    """Return a warning for each way in which candles would mislead whoever trades them.

    Args:
        symbol: The name to use in the warnings.
        rows: Ascending candles in Jesse's order.
        minutes: The length of a bar.

    >>> from fastcore.synthetic import synthetic_minutes
    >>> describe_anomalies("SYN-USD", synthetic_minutes("2024-01-01", 1), 1)
    []
    """
    warnings = []
    if shows_future(rows):
        remedy = "Import them again with on_conflict='replace', which repairs them"
        warnings.append(
            f"LOOK-AHEAD IN THE CANDLES: bars of {symbol} close at their own open, while their high and low cover "
            f"the time that follows. No result on them is real. {remedy if minutes >= 60 else 'Use another source'}."
        )
    if splits := find_splits(rows, minutes):
        time, ratio = next(iter(splits.items()))
        more = f" It has {len(splits) - 1} more such jump(s)." if len(splits) > 1 else ""
        warnings.append(
            f"{symbol} opens {1 / ratio - 1:+.0%} from its last close on {iso_date(time)}, as after an unadjusted "
            f"split.{more} If it was one, a profit or loss across it is not real: import it again with adjust=true "
            "and on_conflict='replace'."
        )
    elif minutes > 1440 and "-" not in symbol and len(halved := rows[rows[:, OPEN] > _HALVING * rows[:, CLOSE]]):
        # A split seldom falls between two weeks. Coins do halve in one, so pairs are spared.
        warnings.append(
            f"{symbol} moves {halved[0, CLOSE] / halved[0, OPEN] - 1:+.0%} within its bar of "
            f"{iso_date(halved[0, TIME])}, as across an unadjusted split. If it was one, a profit or loss across it "
            "is not real: import daily bars with adjust=true."
        )
    if dead := _dead_stretch(rows, minutes):
        start, end = dead
        until, cause = ("on", "delisting") if end > rows[-1, TIME] else (f"to {iso_time(end)}", "halt")
        warnings.append(
            f"{symbol} is flat with zero volume from {iso_time(start)} {until}, as after a {cause}. "
            "No order could have filled there: leave those dates out."
        )
    return warnings


def _dead_stretch(rows: Floats, minutes: int) -> tuple[int, int] | None:
    """Return the latest flat run without trades that ends the rows or lasts a day."""
    runs = find_flat_runs(rows, minutes)
    if not len(runs):
        return None
    for start, end in runs[(runs[:, 1] > rows[-1, TIME]) | (runs[:, 1] - runs[:, 0] >= DAY_MS)][::-1][:20].tolist():
        first, stop = np.searchsorted(rows[:, TIME], [start, end])
        if not rows[first + 1 : stop, VOLUME].any():  # the first bar may hold the last trade
            return start, end
    return None
