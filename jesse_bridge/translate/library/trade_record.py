"""``self.metrics`` and the trades before the last, from a record that the translated strategy keeps for itself."""

from functools import cache

import numpy as np

from fastcore.metrics import Trades, compute_metrics
from fastcore.times import DAY_MS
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


def metrics(trace: Trace, starting_balance: Value) -> Value:
    rewrite = "Use the counts, sums, averages and streaks of closed trades, such as total, win_rate and current_streak."
    others = Table(
        {name: trace.opaque(f"self.metrics['{name}'] is not translated.", rewrite) for name in _metric_names()}
    )
    return trace.call(_member(trace, "metrics"), starting_balance, others)


@cache
def _metric_names() -> list[str]:
    ours = compute_metrics(Trades.from_records([]), np.ones(2), np.array([0.0, DAY_MS]), 365)
    return [name for name in ours if name not in ("total_trades", "profit_factor")]  # Jesse has neither


def _member(trace: Trace, name: str) -> Value:
    trace.layout.mark(_PATH)
    return trace.attribute(memory.read(trace, _PATH), name)
