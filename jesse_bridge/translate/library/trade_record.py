"""``self.metrics`` and the trades before the last, from a record that the translated strategy keeps for itself."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from fastcore.metrics import Trades, compute_metrics
from fastcore.times import DAY_MS
from jesse_bridge.translate.abstract.layout import CROSSES
from jesse_bridge.translate.abstract.scalars import NAN
from jesse_bridge.translate.abstract.values import Handle, Table, Value
from jesse_bridge.translate.data import memory, storing
from jesse_bridge.translate.lower.trace import Trace

HOOKS = ("on_cancel", "on_close_position")  # the first to run after a trade has closed
_PATH = ("@record",)


def is_kept(trace: Trace) -> bool:
    return _PATH in trace.layout.marks


def start(trace: Trace) -> None:
    storing.write(trace, _PATH, trace.call("strategy.Record"))


def catch_up(trace: Trace) -> None:
    trace.call(_member(trace, "catch_up"), Handle("self.trades"))


def trades(trace: Trace) -> Value:
    return _member(trace, "trades")


def metrics(trace: Trace, route: int, read: Callable[[str, int], Value]) -> Value:
    """``read`` gives a property of a route. Jesse works the metrics out once for each count of that route's trades."""
    rewrite = "Use the counts, sums, averages and streaks of closed trades, such as total, win_rate and current_streak."
    others = Table({name: trace.opaque(f"self.metrics['{name}'] is not translated.", rewrite) for name in _names()})
    work = partial(
        trace.call, _member(trace, "metrics"), read("starting_balance", route) if trace.hook else NAN, others
    )
    if len(trace.routing.routes) == 1 or not trace.hook:
        return work()
    return storing.remembered(trace, (route, "@metrics"), trace.scalar(read("trades_count", route)), work)


@cache
def _names() -> list[str]:
    ours = compute_metrics(Trades.from_records([]), np.ones(2), np.array([0.0, DAY_MS]), 365)
    return [name for name in ours if name not in ("total_trades", "profit_factor")]  # Jesse has neither


def _member(trace: Trace, name: str) -> Value:
    trace.layout.mark(_PATH)
    trace.layout.mark(CROSSES)
    return trace.attribute(memory.read(trace, _PATH), name)
