"""Charges costs to runs on made-up paths, whose minutes exist only as the kernels read them."""

import numpy as np
from numba import njit

from fastcore.checks import Floats, Ints
from fastcore.costs import Repricer
from fastcore.engine._jit import inlined
from fastcore.engine._memory import floats, ints
from fastcore.engine._moments import minute_prices
from fastcore.engine._state import Route, route_at
from fastcore.fills import Fills
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME
from fastcore.times import MINUTE_MS


def score_on_paths(
    original: Repricer, wallets: np.ndarray, ran: Ints, fills: Fills, ends: Ints, equities: Floats, objectives: Ints
) -> Floats:
    """``Repricer.score`` for the runs of those linked ``wallets`` that ``ran``, each on the prices of its own feeds."""
    gross = equities.copy()
    extremes, prices = _survey_nb(wallets, ran, original.funding_events)
    scores = original.score_unread(extremes, prices, fills, ends, equities, objectives)
    for run in np.flatnonzero(equities[:, -1] == 0).tolist():  # only the minutes can tell whether it was ruined
        rows = [_minutes_nb(wallets, ran[run], route) for route in range(extremes.shape[2])]
        own, equities[run] = fills[ends[run - 1] if run else 0 : ends[run]], gross[run]
        scores[run] = original.on_rows(rows).score(own, np.array([len(own)]), equities[run : run + 1], objectives)
    return scores


@inlined
def _minute_time(route: Route, step: int, row: int) -> float:
    return floats(route.feed.rows)[6 * row + TIME] + floats(route.feed.shifts)[step]


@inlined
def _close_before(route: Route, step: int, time: float) -> float:
    first, count = ints(route.feed.first_rows)[step], ints(route.feed.row_counts)[step]
    if count and _minute_time(route, step, first) < time:
        row = first + min(count, int(np.ceil((time - _minute_time(route, step, first)) / MINUTE_MS))) - 1
        while _minute_time(route, step, row) >= time:
            row -= 1
        return minute_prices(route, step, row)[1]
    return floats(route.feed.previous_closes)[step]


@njit(cache=True, nogil=True)
def _survey_nb(wallets: np.ndarray, ran: Ints, events: Floats) -> tuple[Floats, Floats]:
    """Return each run's lowest and highest prices from sample to sample, and its price at each event."""
    steps, samples = wallets[0].ends.size // 8, wallets[0].equity.size // 8
    extremes, prices = np.zeros((len(ran), samples, wallets[0].route_count, 2)), np.empty((len(ran), len(events)))
    for run in range(len(ran)):
        wallet = wallets[ran[run]]
        for number in range(wallet.route_count):
            feed, first = route_at(wallet.routes, number).feed, 0
            for sample in range(1, samples):
                stop = min(ints(wallet.sample_steps)[sample - 1] + 1, steps)
                low = high = floats(feed.previous_closes)[first]
                for step in range(first, stop):
                    low, high = min(low, floats(feed.reach_low)[step]), max(high, floats(feed.reach_high)[step])
                extremes[run, sample, number, 0], extremes[run, sample, number, 1], first = low, high, stop
        step = 0
        for event in range(len(events)):
            time, route = events[event, 0], route_at(wallet.routes, int(events[event, 1]))
            while step < steps - 1 and floats(wallet.ends)[step] < time:
                step += 1
            at_end = floats(wallet.ends)[step] == time
            prices[run, event] = floats(route.feed.closes)[step] if at_end else _close_before(route, step, time)
    return extremes, prices


@njit(cache=True, nogil=True)
def _minutes_nb(wallets: np.ndarray, trial: int, number: int) -> Floats:
    route, at = route_at(wallets[trial].routes, number), 0
    rows = np.empty((route.feed.rows.size // 48, 6))
    for step in range(wallets[trial].ends.size // 8):
        first = ints(route.feed.first_rows)[step]
        for row in range(first, first + ints(route.feed.row_counts)[step]):
            rows[at, OPEN], rows[at, CLOSE], rows[at, HIGH], rows[at, LOW], rows[at, VOLUME] = minute_prices(
                route, step, row
            )
            rows[at, TIME], at = _minute_time(route, step, row), at + 1
    return rows
