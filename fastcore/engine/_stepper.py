"""A run that moves one step at a time, can be saved between steps, and takes commands from outside the strategy."""

import dataclasses
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from fastcore.checks import Floats
from fastcore.engine._entry import ADVANCE, AVERAGE, CLOSE, FINISH, OPEN, command_nb
from fastcore.engine._failures import WAITING, not_compilable
from fastcore.engine._moments import NOT_LOOKED_UP
from fastcore.engine._prepared import PreparedMarket
from fastcore.engine._results import trades_from
from fastcore.engine._session import Session
from fastcore.engine._simulator import Simulator
from fastcore.engine._state import BETWEEN_STEPS, LEVEL_KINDS, MAX_ORDERS, ROUTE, TRADE_COLUMNS, WALLET
from fastcore.engine._waking import WHEN_FLAT, WHEN_LONG, WHEN_SHORT
from fastcore.errors import CodedError, InvalidInput
from fastcore.metrics import Trades

_TYPES = ("market", "limit", "stop")
_STEPS_AT_ONCE = 16
_FILL_ROOM = _STEPS_AT_ONCE * MAX_ORDERS
_HEADER_BYTES = 16
# What changes as a run goes on: the wallet's record up to the account, and the route's from its cursor.
_WALLET_STATE, _ROUTE_STATE = slice(WALLET.fields["fee"][1]), slice(ROUTE.fields["cursor"][1], None)  # type: ignore[index]


@dataclass(frozen=True, eq=False)
class Activity:
    """What one call made happen."""

    fills: Floats  # rows of time (ms), signed quantity, price and fee
    closed: Floats  # rows in the order of the columns of Trades
    kinds: Floats = field(default_factory=lambda: np.empty(0))  # of each fill's order, as in fastcore.fills

    @property
    def trades(self) -> Trades:
        return trades_from(self.closed)


@dataclass(frozen=True)
class RestingOrder:
    """An order that waits for its price."""

    role: str  # buy, sell, stop_loss or take_profit
    type: str  # limit or stop
    qty: float  # signed
    price: float


@dataclass(frozen=True)
class Status:
    """A paused run's account, position and orders."""

    time: float | None  # ms; None, like ``price``, before the first step
    price: float | None
    balance: float
    equity: float
    qty: float  # signed, and 0 with no position
    entry_price: float | None
    opened_at: float | None
    pnl: float  # of the open position, before fees
    orders: tuple[RestingOrder, ...]
    trades_count: int


class Stepper:
    """One strategy on one market, paused between steps. A call that raises changes nothing. Not for several threads.

    Nothing after the last step taken has any effect, so the market may reach into the future.

    Args:
        simulator, market, parameters: As for ``Simulator.run``, with one route.
        saved: To go on with new candles: what ``save`` returned on a shorter market that began at the same time.

    >>> from fastcore.engine import prepare_market
    >>> from fastcore.market import Market
    >>> from fastcore.rules import parse_rules
    >>> from fastcore.synthetic import synthetic_minutes
    >>> market = prepare_market(Market("SYN-USD", synthetic_minutes("2024-01-01", 1)), "1h")
    >>> stepper = Stepper(Simulator(parse_rules({"long": {"entry": "False", "exit": "False"}})), market)
    >>> _ = stepper.advance(market.bars[1, 0]), stepper.open("long", 0.01)
    >>> stepper.status().qty
    0.01
    """

    def __init__(
        self,
        simulator: Simulator,
        market: PreparedMarket,
        parameters: Mapping[str, Any] | None = None,
        saved: bytes | None = None,
    ) -> None:
        self._values = simulator._compiled.complete(parameters)
        self._session = session = Session(simulator._compiled, market)
        assembly = session.strategies[0].assembly
        if len(market.routes) > 1 or assembly.arrays or assembly.reads_balances:
            raise not_compilable("a run with several routes, or one that uses lists, cannot be paused")
        self._trials = trials = session.load([self._values], _FILL_ROOM, _STEPS_AT_ONCE + 1)
        if trials.errors:
            raise trials.errors[0]
        session.wakes[0][:] = WHEN_FLAT | WHEN_LONG | WHEN_SHORT
        self._wallets, routes, registers = session.start(trials, slice(None))
        self._wallet, self._routes = self._wallets[0], routes[0]
        self._position, self._book, self._cursor = (self._routes[part][0] for part in ("position", "book", "cursor"))
        wallet_bytes, route_bytes = self._wallets.view(np.uint8), self._routes.view(np.uint8)
        self._state = wallet_bytes[_WALLET_STATE], route_bytes[_ROUTE_STATE], registers[0].view(np.uint8)
        self._ends, self._equity, self._next = market._schedule.ends, market.account.starting_balance, 0

        run_settings = (ROUTE.itemsize, market.equity_times[0], market._timeframes, dataclasses.astuple(market.account))
        identity = repr((run_settings, sorted(self._values.items()))).encode() + assembly.code.tobytes()
        self._header = hashlib.sha256(identity + assembly.registers.tobytes()).digest()[:_HEADER_BYTES]
        if saved is not None:
            self._resume(saved)

    def save(self) -> bytes:
        """Return the whole state, a few KB that compress well. It suits only this version of the engine."""
        return self._header + b"".join(part.tobytes() for part in self._state)

    def status(self) -> Status:
        """Return the account, the position and the resting orders as they stand."""
        position, book = self._position, self._book
        qty, price, entry = float(position["qty"]), float(self._cursor["price"]), float(position["entry_price"])
        return Status(
            time=float(self._wallet["time"]) if self._next else None,
            price=price if self._next else None,
            balance=float(self._wallet["balance"]),
            equity=self._equity,
            qty=qty,
            entry_price=entry if qty else None,
            opened_at=float(position["opened_at"]) if qty else None,
            pnl=qty * (price - entry) if qty else 0.0,
            orders=tuple(
                RestingOrder(LEVEL_KINDS[level_kind], _TYPES[kind], size, level)
                for size, level, _, kind, level_kind, _, _ in book["orders"][: book["count"]].tolist()
            ),
            trades_count=int(position["trades_count"]),
        )

    def advance(self, until_ms: float) -> Activity:
        """Run every step that has ended by ``until_ms`` and has not been run."""
        stop = max(int(self._ends.searchsorted(until_ms, "right")), self._next)
        firsts = range(self._next, stop, _STEPS_AT_ONCE)
        activity = self._do([(ADVANCE, first, min(first + _STEPS_AT_ONCE, stop), 0.0) for first in firsts])
        self._next = stop
        return activity

    def open(self, side: Literal["long", "short"], qty: float) -> Activity:
        """Enter at the last close, in place of any waiting entry. ``go_long`` or ``go_short`` still sets the exits."""
        if side not in ("long", "short") or (side == "short" and self._wallet["spot"]):
            raise InvalidInput("side must be long, or on futures long or short.")
        self._require(position=False)
        return self._do([(OPEN, 0, 0, _positive(qty) * (1 if side == "long" else -1))])

    def average(self, qty: float) -> Activity:
        """Add to the position at the last close. A lone stop or target grows to cover it."""
        self._require(position=True)
        return self._do([(AVERAGE, 0, 0, _positive(qty) * float(np.sign(self._position["qty"])))])

    def close(self) -> Activity:
        """Leave the position at the last close."""
        self._require(position=True)
        return self._do([(CLOSE, 0, 0, 0.0)])

    def finish(self) -> Activity:
        """End as a backtest does: cancel waiting entries and close what is open."""
        return self._do([(FINISH, 0, 0, 0.0)] if self._next else [])

    def _require(self, position: bool) -> None:
        if not self._next:
            raise InvalidInput("No bar has closed yet, so there is no price to trade at. Take a step first.")
        if bool(self._position["qty"]) != position:
            raise InvalidInput("No position is open." if position else "A position is already open. Close it first.")

    def _do(self, commands: list[tuple[int, int, int, float]]) -> Activity:
        before, equity = self.save(), self._equity
        # The first columns of a fill are its time, route, quantity, price, fee and kind.
        fills = self._trials.fills.view(np.float64).reshape(_FILL_ROOM, -1)
        closed = self._trials.trades.reshape(-1, len(TRADE_COLUMNS))
        all_fills, all_closed = [np.empty((0, 5))], [closed[:0]]
        try:
            for command in commands:
                self._apply(command)
                all_fills.append(fills[: self._wallet["fill_count"], [0, 2, 3, 4, 5]])
                all_closed.append(closed[: self._wallet["trade_count"]].copy())
        except BaseException:
            self._restore(before)
            self._equity = equity
            raise
        made = np.concatenate(all_fills)
        return Activity(made[:, :4], np.concatenate(all_closed), made[:, 4])

    def _apply(self, command: tuple[int, int, int, float]) -> None:
        wallet, before = self._wallet, self.save()

        def attempt() -> int:
            self._restore(before)
            wallet["trade_count"] = wallet["fill_count"] = wallet["request_count"] = 0
            self._cursor["answer"] = NOT_LOOKED_UP
            self._equity = command_nb(self._wallets, *command)
            return int(wallet["request_count"])

        attempt()
        if wallet["error"] == WAITING:
            self._session.converge(attempt, self._values, wallet, self._routes)
        if wallet["error"]:
            raise self._session.compiled.failure(int(wallet["error"]), wallet["error_time"])
        if wallet["fill_count"] >= _FILL_ROOM:
            raise CodedError("limit_exceeded", f"The strategy made {_FILL_ROOM} fills or more in one step.")

    def _restore(self, saved: bytes) -> None:
        offset = _HEADER_BYTES
        for part in self._state:
            part[:] = np.frombuffer(saved, np.uint8, len(part), offset)
            offset += len(part)

    def _resume(self, saved: bytes) -> None:
        if not saved.startswith(self._header) or len(saved) != len(self.save()):
            raise InvalidInput(
                "This state was saved by another strategy, market, account or version. Run from the start."
            )
        self._restore(saved)
        wallet, book, market = self._wallet, self._book, self._session.market
        if not wallet["time"]:
            return
        # The kernels index memory with these, so they are worked out again and not taken on trust.
        self._next = int(self._ends.searchsorted(wallet["time"], "right"))
        counts_fit = 0 <= book["count"] <= MAX_ORDERS and book["level_count"].max() <= book["levels"].shape[1] // 2
        if not (self._next and self._ends[self._next - 1] == wallet["time"] and counts_fit):
            raise InvalidInput("This state was saved at a time when no step of this market ends. Run from the start.")
        candles, step = market._columns.markets[market.routes[0][0]], self._next - 1
        wallet["step"], wallet["samples"] = step, market._schedule.sample_steps.searchsorted(self._next)
        wallet["market_orders"] = 0
        self._cursor["bar"] = candles.bar_of_step(market.timeframe)[max(market._blank_run.latest[0][step], 0)]
        self._cursor["stands"] = min(self._cursor["stands"], BETWEEN_STEPS)
        self._apply((ADVANCE, 0, 0, 0.0))


def _positive(qty: float) -> float:
    if not 0 < qty < np.inf:
        raise InvalidInput(f"The quantity must be above zero, not {qty}.")
    return float(qty)
