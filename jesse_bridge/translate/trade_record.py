"""``self.metrics`` and the trades before the last, from a record that the translated strategy keeps for itself."""

from functools import cache

import numpy as np

from fastcore.metrics import Trades, compute_metrics
from fastcore.times import DAY_MS
from jesse_bridge.translate import attributes, calls, jesse_objects, library
from jesse_bridge.translate.builder import Builder
from jesse_bridge.translate.values import Handle, Table, Value

HOOKS = ("on_cancel", "on_close_position")  # the first to run after a trade has closed
_PATH = ("@record",)


def is_kept(b: Builder) -> bool:
    return _PATH in b.memory.marks


def start(b: Builder) -> None:
    b.memory.write(b, _PATH, library.call(b, "strategy.Record", [], {}))


def catch_up(b: Builder) -> None:
    calls.call(b, _member(b, "catch_up"), [Handle("self.trades")], {})


def trades(b: Builder) -> Value:
    return _member(b, "trades")


def metrics(b: Builder) -> Value:
    rewrite = "Use the counts, sums, averages and streaks of closed trades, such as total, win_rate and current_streak."
    others = Table({name: b.opaque(f"self.metrics['{name}'] is not translated.", rewrite) for name in _metric_names()})
    return calls.call(b, _member(b, "metrics"), [jesse_objects.read(b, "starting_balance"), others], {})


@cache
def _metric_names() -> list[str]:
    ours = compute_metrics(Trades.from_records([]), np.ones(2), np.array([0.0, DAY_MS]), 365)
    return [name for name in ours if name not in ("total_trades", "profit_factor")]  # Jesse has neither


def _member(b: Builder, name: str) -> Value:
    b.memory.mark(_PATH)
    return attributes.get_attribute(b, b.memory.read(b, _PATH), name)
