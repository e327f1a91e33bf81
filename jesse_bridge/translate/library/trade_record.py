"""``self.metrics`` and the trades before the last, from a record that the translated strategy keeps for itself."""

from collections.abc import Callable
from functools import cache

import numpy as np

from fastcore.metrics import Trades, compute_metrics
from fastcore.times import DAY_MS
from fastcore.tree import DAILY_BALANCES, Load
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.layout import CROSSES
from jesse_bridge.translate.abstract.values import Handle, Indexed, Scalar, Table, Value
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
    rewrite = "Use total, win_rate, current_streak and other figures of closed trades, max_drawdown or sharpe_ratio."
    others = Table({name: trace.opaque(f"self.metrics['{name}'] is not translated.", rewrite) for name in _names()})
    if not trace.hook:
        return trace.call(_member(trace, "metrics"), others)

    def work() -> Value:
        balances = daily_balances(trace, trace.scalar(read("days", route)))
        account = read("starting_balance", route), balances, read("annualization", route)
        return trace.call(_member(trace, "metrics"), others, *account)

    return storing.remembered(trace, (route, "@metrics"), trace.scalar(read("trades_count", route)), work)


def daily_balances(trace: Trace, days: Scalar) -> Indexed:
    def element(trace: Trace, day: Scalar) -> Value:
        return trace.variable(scalars.running(Load(DAILY_BALANCES, day.expr), scalars.FLOAT | scalars.NP_FLOAT))

    return Indexed("list", trace.variable(days), element)


@cache
def _names() -> list[str]:
    ours = compute_metrics(Trades.from_records([]), np.ones(2), np.array([0.0, DAY_MS]), 365)
    return [name for name in ours if name not in ("total_trades", "profit_factor")]  # Jesse has neither


def _member(trace: Trace, name: str) -> Value:
    trace.layout.mark(_PATH)
    trace.layout.mark(CROSSES)
    return trace.attribute(memory.read(trace, _PATH), name)
