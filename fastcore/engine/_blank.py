"""The records of a run that has not begun, pointing at its markets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcore._noise import normal_quantiles
from fastcore.engine._memory import encode, span_of
from fastcore.engine._state import ROUTE, UNSET, WALLET
from fastcore.engine._steps import Schedule, Steps, step_prices_nb
from fastcore.market import Account
from fastcore.times import MINUTE_MS, TIMEFRAMES


@dataclass(frozen=True, eq=False)
class BlankRun:
    """Records are kept as bytes, which NumPy copies far faster."""

    wallet: np.ndarray
    routes: np.ndarray
    latest: list[np.ndarray]  # for each route, its market's own step at each step of the run
    bar_counts: list[int]
    decisions: int  # of all routes together, which no number of trades can pass
    held: list[Any]  # what the records point into


def timed_run(
    schedule: Schedule, markets: Sequence[Steps], routes: Sequence[tuple[str, str]], account: Account, equity_route: int
) -> BlankRun:
    """Fill in all but the prices, so that resampled markets can share the work."""
    by_symbol, numbers = {one.symbol: one for one in markets}, {symbol: i for i, (symbol, _) in enumerate(routes)}
    if schedule.sparse:
        matching = deciding = [numbers[symbol] for symbol in sorted(numbers)]
    else:
        matching, deciding = [numbers[symbol] for symbol in by_symbol if symbol in numbers], list(numbers.values())
    wallet, spot = np.zeros(1, WALLET), account.exchange_type == "spot"
    wallet["balance"] = wallet["starting_balance"] = account.starting_balance
    wallet["fee"], wallet["leverage"] = account.fee, 1 if spot else account.leverage
    wallet["spot"], wallet["isolated"] = spot, not spot and account.leverage_mode == "isolated"
    wallet["sparse"], wallet["route_count"] = schedule.sparse, len(routes)
    wallet["annualization"], wallet["equity_route"] = account.annualization, equity_route
    orders = {"matching_order": np.array(matching, np.int64), "deciding_order": np.array(deciding, np.int64)}
    held = [point(wallet[0], ends=schedule.ends, sample_steps=schedule.sample_steps, **orders)]

    records = np.zeros(len(routes), ROUTE)
    records["feed"]["noise"]["least"] = records["feed"]["noise"]["most"] = 1
    records["number"], records["book"]["level_count"] = range(len(routes)), UNSET
    for name in ("exit_price", "opened_at", "closed_at"):
        records["position"][name] = np.nan
    all_latest, bar_counts, decisions = [], [], 0
    for record, (symbol, timeframe) in zip(records, routes, strict=True):
        timeline, minutes = by_symbol[symbol].timeline, TIMEFRAMES[timeframe]
        latest = timeline.step_at(schedule.ends)
        # On gapless rows Jesse counts steps, so it also runs the strategy after a last step that is cut short.
        due = schedule.ends if schedule.sparse else timeline.times[latest] + timeline.step_ms
        decides = (due.astype(np.int64) % (minutes * MINUTE_MS) == 0) & (timeline.ends[latest] == schedule.ends)
        bars = timeline.buckets(minutes)[0][np.maximum(latest, 0)]
        # A step after which the strategy does not run looks past the last bar, where nothing wakes it.
        wake_slots, decided = np.where(decides, bars, bars[-1] + 1), np.append(0, np.cumsum(decides))
        record["timeframe"] = encode(timeframe)
        record["feed"]["steps_are_bars"] = decides[:-1].all() and (np.diff(wake_slots[:-1]) == 1).all()
        held.append(point(record["feed"], bars=bars, wake_slots=wake_slots, decided=decided))
        all_latest.append(latest)
        bar_counts.append(int(bars[-1]) + 1)
        decisions += int(decided[-1])
    return BlankRun(wallet.view(np.uint8), records.view(np.uint8), all_latest, bar_counts, decisions, held)


def priced_run(timed: BlankRun, traded: Sequence[Steps]) -> BlankRun:
    """Point each route at its market's prices."""
    records, held = timed.routes.copy(), [timed.held]
    for record, steps, latest in zip(records.view(ROUTE), traded, timed.latest, strict=True):
        spans = {name: getattr(steps, name) for name in ("first_rows", "row_counts", "scales", "shifts")}
        if len(latest) > len(steps.scales):  # the run has steps that this market lacks
            own = latest - steps.timeline.warm
            present = np.diff(own, prepend=-1) > 0
            spans = {name: column[np.maximum(own, 0)] for name, column in spans.items()}
            spans["first_rows"] += spans["row_counts"] * (~present & (own >= 0))
            spans["row_counts"] *= present
        closes, *prices = step_prices_nb(steps.candles.T, latest, spans["row_counts"])
        spans |= dict(zip(("opens", "reach_low", "reach_high"), (row[:-1] for row in prices), strict=True))
        spans |= {"previous_closes": closes[:-1], "closes": closes[1:], "rows": steps.rows, "reach": steps.reach}
        held.append(point(record["feed"], **spans))
        if noise := steps.noise:
            draws = span_of(noise.draws[-len(steps.rows) - 1 :])
            record["feed"]["noise"] = draws, span_of(normal_quantiles()), noise.state, *noise.sigmas, *noise.bounds
    return BlankRun(timed.wallet, records, timed.latest, timed.bar_counts, timed.decisions, held)


def point(record: Any, **arrays: np.ndarray) -> Any:
    """Set a record's spans, and return what must outlive it."""
    for name, array in arrays.items():
        record[name] = span_of(array)
    return arrays
