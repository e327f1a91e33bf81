"""A desk's strategy, whose fills go into the desk's account. ``separate`` and ``shared`` are the two ways to run it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property

from fastcore.candles import session_dates
from fastcore.engine import RestingOrder
from fastcore.fills import MARKET
from fastcore.market import TIME
from fastcore.times import DAY_MS, MINUTE_MS, iso_time
from jesse_bridge.execution.replays import Row
from jesse_bridge.strategies import Strategy
from mcp_app.desks.account import Event, Fill
from mcp_app.desks.costs import charged
from mcp_app.desks.feed import Quotes, Tape
from mcp_app.desks.models import (
    Confirmation,
    InstanceRow,
    Order,
    Position,
    PositionArguments,
    PositionResult,
    RoundTrip,
    Standing,
)
from mcp_app.desks.state import DeskState

STRATEGY_FAULTS = ("strategy_error", "invalid_strategy", "invalid_argument", "limit_exceeded")
_TRADES_SHOWN = 20


class BoundStrategy(ABC):
    def __init__(self, desk: DeskState) -> None:
        self._desk = desk

    @cached_property
    def strategy(self) -> Strategy:
        assert self._desk.account.binding is not None
        return Strategy(**self._desk.account.binding["strategy"])

    @property
    @abstractmethod
    def balance(self) -> float:
        """What each instance's wallet began with."""

    @abstractmethod
    def advance(self, quotes: Quotes, finished: bool, goal: int) -> Event:
        """Return what the step to ``quotes`` adds to its event. The end closes positions, as a backtest's does."""

    @abstractmethod
    def command(self, action: str, args: PositionArguments) -> PositionResult: ...

    @abstractmethod
    def confirm(self, names: Sequence[str] | None = None) -> None:
        """Have Jesse replay compiled trades up to the clock, and record whether the fills agree."""

    @abstractmethod
    def catch_up(self, names: Sequence[str], in_detail: bool = False) -> None:
        """Bring instances to the clock, as after a restart, so that they can be described."""

    @abstractmethod
    def _orders(self, name: str) -> Sequence[RestingOrder]: ...

    @abstractmethod
    def _engine(self, name: str) -> str: ...

    @abstractmethod
    def _has_begun(self, name: str) -> bool: ...

    def row(self, name: str, in_detail: bool) -> InstanceRow:
        desk, account = self._desk, self._desk.account
        held, is_stopped, trades = account.managed.get(name), name in account.stopped, account.trades.get(name, [])
        side: Standing = "stopped" if is_stopped else "flat" if not held else "long" if held.qty > 0 else "short"
        row = InstanceRow(symbol=name, side=side, closed_trades=len(trades))
        if not in_detail:
            return row
        scale = desk.feed.tapes[name].disguise.price
        orders = [
            Order(role=order.role, type=order.type, qty=order.qty / scale, price=order.price * scale)
            for order in ([] if is_stopped else self._orders(name)[:40])
        ]
        position = held and Position(
            qty=held.qty,
            entry_price=held.entry_price,
            pnl=held.qty * (desk.quotes.prices[name] - held.entry_price),
            opened_at=iso_time(held.opened_at),
            age_minutes=(desk.quotes.time - held.opened_at) // MINUTE_MS,
            minute_estimated_time=desk.settings.minute_estimated_time,
        )
        latest = [RoundTrip(**trade) for trade in trades[-_TRADES_SHOWN:]]
        engine = None if is_stopped else self._engine(name)
        return row.replace(engine=engine, position=position, orders=orders, trades=latest)

    def remark(self, name: str) -> str:
        """The end of a symbol's message."""
        account, feed = self._desk.account, self._desk.feed
        if name in account.stopped:
            return "; the strategy has stopped"
        if orders := self._orders(name):
            return "".join(f", {one.role} {one.price * feed.tapes[name].disguise.price:.6g}" for one in orders[:3])
        if name in account.managed:
            return ""
        is_due = account.time - feed.shift - feed.step >= account.instance_starts[name]
        return "; the strategy lacks its warm-up" if is_due and not self._has_begun(name) else "; the strategy is flat"

    def warnings(self) -> list[str]:
        account = self._desk.account
        found = [f"The strategy stopped on {name}. {why}" for name, why in list(account.stopped.items())[:3]]
        if account.doubted:
            names = ", ".join(sorted(account.doubted)[:10])
            found.append(f"Jesse did not confirm the compiled trades on {names}. Do not rely on them.")
        if account.owned and account.free_cash(self._desk.quotes.prices) < 0:
            found.append("The strategy and your own holdings together use more than the desk's cash.")
        return found

    def _as_fills(self, name: str, rows: Sequence[Row], quotes: Quotes, by: str) -> list[Fill]:
        """Return an engine's fills as the agent sees them."""
        disguise = self._desk.feed.tapes[name].disguise
        return [
            self._fill(
                min(int(time) + disguise.shift, quotes.time),
                name,
                qty / disguise.price,
                price * disguise.price,
                by,
                kind,
            )
            for time, qty, price, kind in rows
        ]

    def _fill(self, time: int, name: str, qty: float, price: float, by: str, kind: float = MARKET) -> Fill:
        return charged(self._desk.account.start, time, name, qty, price, by, kind)

    def _closing(self, name: str, quotes: Quotes, fills: Sequence[Fill] = ()) -> list[Fill]:
        """The desk's own fill that closes what is held once ``fills`` are in, if anything is."""
        held = self._desk.account.managed.get(name)
        sizes = [*([held.qty] if held else []), *(fill.qty for fill in fills)]
        return [self._fill(quotes.time, name, -math.fsum(sizes), quotes.prices[name], "desk")] if is_open(sizes) else []

    def _record_confirmation(self, agrees: Mapping[str, bool | None]) -> None:
        confirmation = Confirmation(
            time=iso_time(self._desk.quotes.time),
            checked=sum(result is not None for result in agrees.values()),
            matched=sum(result is True for result in agrees.values()),
            differing=[name for name, result in agrees.items() if result is False],
            could_not_run=[name for name, result in agrees.items() if result is None],
        )
        self._desk.record("confirm", verification=confirmation.given())

    def _bounds(self, tape: Tape, quotes: Quotes) -> tuple[int, int]:
        """Return when a symbol's last closed bar ends on Jesse's clock, and the cut-off that shows no later bar."""
        closed, step = quotes.closed[tape.disguise.name], self._desk.feed.step
        if not len(closed):
            return 0, 0
        opened = int(closed.item(-1, TIME)) - tape.disguise.shift
        is_session = step == DAY_MS and tape.series is not None and tape.series.closes
        until = (session_dates(opened) if is_session else -(-opened // step) * step) + step
        return until, max(until, opened + step)

    def _running(self, names: Sequence[str] | None = None) -> list[str]:
        account = self._desk.account
        starts = account.instance_starts
        return [name for name in names or starts if name in starts and name not in account.stopped]


def is_open(sizes: Sequence[float]) -> bool:
    """Whether fills of these signed sizes leave more than rounding."""
    return bool(sizes) and abs(math.fsum(sizes)) > 1e-7 * abs(sizes[-1])


def are_same(ours: Sequence[Row], theirs: Sequence[Row]) -> bool:
    return len(ours) == len(theirs) and all(
        a.time == b.time and math.isclose(a.qty, b.qty, rel_tol=1e-8) and math.isclose(a.price, b.price)
        for a, b in zip(ours, theirs, strict=True)
    )


def step_event(fills: list[Fill], **others: object) -> Event:
    return {
        key: value for key, value in {"fills": sorted(fills, key=lambda fill: fill.time), **others}.items() if value
    }
