"""A run that moves one step at a time, can be saved between steps, and takes commands from outside the strategy."""

import dataclasses
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fastcore.checks import Floats
from fastcore.engine._entry import ADVANCE, AVERAGE, CLOSE, FINISH, OPEN, command_nb
from fastcore.engine._matching import WHEN_FLAT, WHEN_LONG, WHEN_SHORT
from fastcore.engine._memory import FILL_COLUMNS, MAX_ORDERS, STATE_BYTES, TRADE_COLUMNS
from fastcore.engine._prepared import PreparedMarket
from fastcore.engine._session import Session
from fastcore.engine._simulator import Simulator, trades_from
from fastcore.errors import CodedError, InvalidInput
from fastcore.metrics import Trades

_KINDS = ("buy", "sell", "stop_loss", "take_profit")
_TYPES = ("market", "limit", "stop")
_STEPS_AT_ONCE = 16
_FILL_ROOM = _STEPS_AT_ONCE * MAX_ORDERS
_HEADER_BYTES = 16


@dataclass(frozen=True, eq=False)
class Activity:
    """What one call made happen."""

    fills: Floats  # rows of time (ms), signed quantity, price and fee
    closed: Floats  # rows in the order of the columns of Trades

    @property
    def trades(self) -> Trades:
        return trades_from(self.closed)


@dataclass(frozen=True)
class RestingOrder:
    role: str  # buy, sell, stop_loss or take_profit
    type: str  # limit or stop
    qty: float  # signed
    price: float


@dataclass(frozen=True)
class Status:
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

    Nothing after the last step taken has any effect, so the market may reach into the future. To go on with new
    candles, pass ``saved`` from ``save`` with a longer market that begins at the same time.
    """

    def __init__(
        self,
        simulator: Simulator,
        market: PreparedMarket,
        parameters: Mapping[str, Any] | None = None,
        saved: bytes | None = None,
    ) -> None:
        compiled, schedule = simulator._compiled, market._schedule
        self._values = compiled.complete(parameters)
        self._session = session = Session(compiled, market)
        registers, columns, errors = session.load([self._values])
        if errors:
            raise errors[0]
        self._registers, self._ends = registers[0], schedule.ends
        self._fills = np.empty((_FILL_ROOM, len(FILL_COLUMNS)))
        self._closed = np.empty((_STEPS_AT_ONCE + 1, len(TRADE_COLUMNS)))
        session.point(
            registers=registers,
            columns=columns,
            wake=np.full(len(schedule.times) + 1, WHEN_FLAT | WHEN_LONG | WHEN_SHORT, np.uint8),
            equity=np.empty(len(schedule.sample_steps) + 1),
            pnls=np.empty(len(self._closed)),
            trades=self._closed,
            fills=self._fills,
        )
        self._run = session.first[0]
        self._run["fill_room"] = _FILL_ROOM
        self._state = session.first.view(np.uint8)[:STATE_BYTES]
        self._equity, self._next = market.account.starting_balance, 0

        run_settings = (STATE_BYTES, market.equity_times[0], market._timeframes, dataclasses.astuple(market.account))
        identity = repr((run_settings, sorted(self._values.items()))).encode() + compiled.assembly.code.tobytes()
        self._header = hashlib.sha256(identity + compiled.assembly.registers.tobytes()).digest()[:_HEADER_BYTES]
        if saved is not None:
            self._resume(saved)

    def save(self) -> bytes:
        """Return the whole state, a few KB that compress well. It suits only this version of the engine."""
        return self._header + self._state.tobytes() + self._registers.tobytes()

    def status(self) -> Status:
        run = self._run
        qty, price, entry = float(run["qty"]), float(run["price"]), float(run["entry_price"])
        return Status(
            time=float(run["time"]) if self._next else None,
            price=price if self._next else None,
            balance=float(run["balance"]),
            equity=self._equity,
            qty=qty,
            entry_price=entry if qty else None,
            opened_at=float(run["opened_at"]) if qty else None,
            pnl=qty * (price - entry) if qty else 0.0,
            orders=tuple(
                RestingOrder(_KINDS[via], _TYPES[kind], size, level)
                for size, level, kind, via, _, _ in run["orders"][: run["order_count"]].tolist()
            ),
            trades_count=int(run["trades_count"]),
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
        if side not in ("long", "short") or (side == "short" and self._run["spot"]):
            raise InvalidInput("side must be long, or on futures long or short.")
        self._require(position=False)
        return self._do([(OPEN, 0, 0, _positive(qty) * (1 if side == "long" else -1))])

    def average(self, qty: float) -> Activity:
        """Add to the position at the last close. A lone stop or target grows to cover it."""
        self._require(position=True)
        return self._do([(AVERAGE, 0, 0, _positive(qty) * float(np.sign(self._run["qty"])))])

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
        if bool(self._run["qty"]) != position:
            raise InvalidInput("No position is open." if position else "A position is already open. Close it first.")

    def _do(self, commands: list[tuple[int, int, int, float]]) -> Activity:
        before, equity = self.save(), self._equity
        fills, closed = [self._fills[:0]], [self._closed[:0]]
        try:
            for command in commands:
                self._apply(command)
                fills.append(self._fills[: self._run["fill_count"]].copy())
                closed.append(self._closed[: self._run["recorded"]].copy())
        except BaseException:
            self._restore(before)
            self._equity = equity
            raise
        return Activity(np.concatenate(fills), np.concatenate(closed))

    def _apply(self, command: tuple[int, int, int, float]) -> None:
        run, before = self._run, self.save()

        def attempt() -> int:
            self._restore(before)
            run["recorded"] = run["fill_count"] = run["request_count"] = 0
            run["answer"] = -1
            self._equity = command_nb(self._session.first, *command)
            return int(run["request_count"])

        self._session.converge(attempt, self._values)
        if run["error"]:
            raise self._session.compiled.failure(int(run["error"]), run["error_time"])
        if run["fill_count"] == _FILL_ROOM:
            raise CodedError("limit_exceeded", f"The strategy made {_FILL_ROOM} fills or more in one step.")

    def _restore(self, saved: bytes) -> None:
        self._state[:] = np.frombuffer(saved, np.uint8, STATE_BYTES, _HEADER_BYTES)
        self._registers[:] = np.frombuffer(saved, np.float64, offset=_HEADER_BYTES + STATE_BYTES)

    def _resume(self, saved: bytes) -> None:
        if not saved.startswith(self._header) or len(saved) != len(self.save()):
            raise InvalidInput(
                "This state was saved by another strategy, market, account or version. Run from the start."
            )
        self._restore(saved)
        run, market = self._run, self._session.market
        if not run["time"]:
            return
        # The kernels index memory with these, so they are worked out again and not taken on trust.
        self._next = int(self._ends.searchsorted(run["time"], "right"))
        counts_fit = 0 <= run["order_count"] <= MAX_ORDERS and run["level_count"].max() <= run["levels"].shape[1] // 2
        if not (self._next and self._ends[self._next - 1] == run["time"] and counts_fit):
            raise InvalidInput("This state was saved at a time when no step of this market ends. Run from the start.")
        step, steps = self._next - 1, market._steps
        run["step"], run["bar"] = step, market._bar_of_step[step]
        run["row"] = steps.first_rows[step] + steps.row_counts[step] - 1
        run["samples"] = market._schedule.sample_steps.searchsorted(self._next)
        self._apply((ADVANCE, 0, 0, 0.0))


def _positive(qty: float) -> float:
    if not 0 < qty < np.inf:
        raise InvalidInput(f"The quantity must be above zero, not {qty}.")
    return float(qty)
