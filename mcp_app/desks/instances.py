"""A strategy on one symbol. Its fills follow from the candles and the log of commands, so it can always be rebuilt.

Times, prices and quantities here are real, never masked.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastcore.candles import LoadedMarkets, Series, load_markets
from fastcore.engine import Activity, RestingOrder, Simulator, Status, Stepper, prepare_market
from fastcore.errors import CodedError
from fastcore.market import Account
from fastcore.progress import Progress
from fastcore.tree import Apply, Const, If, Program, Property, Return
from fastcore.warm_up import bars_needed
from jesse_bridge.compiling import compile_strategy
from jesse_bridge.execution.jobs import BacktestJob, Route
from jesse_bridge.execution.replays import Command, Row, replay
from jesse_bridge.strategies import Strategy
from mcp_app.desks.facilities import Facilities


@dataclass(frozen=True, eq=False)
class Setup:
    """What a desk's instances share. The first timeframe is the one that they trade."""

    facilities: Facilities
    strategy: Strategy
    timeframes: tuple[str, ...]
    parameters: dict[str, Any]
    account: Account
    warm_up_by_need: bool  # as a backtest does, start on a short history once the indicators have values

    @cached_property
    def needed_bars(self) -> dict[str, int] | None:
        program = compile_strategy(self.strategy, self.timeframes[0]).program if self.warm_up_by_need else None
        warm_up = self.account.warm_up_candles
        return bars_needed(program, self.timeframes[0], warm_up, self.parameters) if program else None

    @cached_property
    def simulator(self) -> Simulator | None:
        program = compile_strategy(self.strategy).program
        try:
            return Simulator(program) if program else None
        except CodedError as error:
            if error.code != "not_compilable":
                raise
            return None


@dataclass(frozen=True)
class Span:
    """An instance runs from ``start``, and makes no entry of its own on bars that close by ``muted_until``."""

    series: Series | None
    start: int
    muted_until: int = 0


class Instance(ABC):
    def __init__(self, setup: Setup, span: Span) -> None:
        self.setup, self.span = setup, span
        self.fills: list[Row] = []
        self.rebuilt = False  # ``fills`` was made again from the start
        self._entries: list[RestingOrder] = []

    @property
    @abstractmethod
    def orders(self) -> Sequence[RestingOrder]: ...

    @property
    @abstractmethod
    def time(self) -> float | None:
        """When its last bar closed. None while it waits for its warm-up."""

    def has_new_entry(self) -> bool:
        """Whether an entry order has come to rest since this was last asked."""
        before, self._entries = self._entries, [order for order in self.orders if order.role in ("buy", "sell")]
        return bool(self._entries) and not before

    @abstractmethod
    def move(self, until: int, cutoff: int, commands: Sequence[Command], horizon: int, progress: Progress) -> None:
        """Run the bars that end by ``until``, with the commands. Candles are visible to ``cutoff``.

        To save work it may load them as far as ``horizon``, which changes nothing before ``until``.
        """

    def _load(self, end: int, cutoff: int | None) -> LoadedMarkets | None:
        view, series = self.setup.facilities.store.view(cutoff), self.span.series
        cached = view.series(series.exchange, series.symbol) if series else []
        visible = [one for one in cached if series and one.key == series.key]
        if not visible or end <= self.span.start:
            return None
        try:
            warm_up, needed = self.setup.account.warm_up_candles, self.setup.needed_bars
            return load_markets(view, visible, self.setup.timeframes, self.span.start, end, warm_up, needed=needed)
        except CodedError as error:
            if error.code != "candles_missing":
                raise
            return None


class CompiledInstance(Instance):
    """Steps from where it stood. Raises ``not_compilable`` where it could not follow Jesse."""

    def __init__(self, setup: Setup, span: Span, simulator: Simulator) -> None:
        super().__init__(setup, span)
        self._simulator = Simulator(muted(simulator.program, span.muted_until)) if span.muted_until else simulator
        self._stepper: Stepper | None = None
        self._loaded_until = self._until = self._obeyed = 0
        self._loads_ahead = True

    @property
    def orders(self) -> Sequence[RestingOrder]:
        return self._status.orders if self._status else ()

    @property
    def time(self) -> float | None:
        return self._status.time if self._status else None

    @cached_property
    def _status(self) -> Status | None:
        return self._stepper.status() if self._stepper else None

    def move(self, until: int, cutoff: int, commands: Sequence[Command], horizon: int, progress: Progress) -> None:
        if until > self._loaded_until:
            self._extend(until, cutoff, horizon)
            self._loaded_until = max(self._loaded_until, until)
        if not (stepper := self._stepper):
            return
        for command in commands[self._obeyed :]:
            self._take(stepper.advance(command.time))
            if self.time is None:
                return
            if command.action == "average":
                self._take(stepper.average(command.qty))
            else:
                self._take(stepper.close() if command.action == "close" else stepper.open(command.action, command.qty))
            self._obeyed += 1
        if until > self._until:
            self._take(stepper.advance(until))
            self._until = until

    def _take(self, activity: Activity) -> None:
        vars(self).pop("_status", None)
        if len(activity.fills):
            self.fills += rows_of(np.column_stack((activity.fills[:, :3], activity.kinds)).tolist(), self.setup.account)

    def _extend(self, until: int, cutoff: int, horizon: int) -> None:
        if self._loads_ahead and horizon > until:
            try:
                if self._resume(horizon, None):
                    return
            except CodedError:
                pass  # the cause may lie past the clock, where it must not show
            self._loads_ahead = False
        self._resume(until, cutoff)

    def _resume(self, end: int, cutoff: int | None) -> bool:
        if not (loaded := self._load(end, cutoff)):
            return False
        setup, stepper = self.setup, None
        market = prepare_market(loaded.markets[0], setup.timeframes[0], setup.account, setup.timeframes)
        if self._stepper:
            try:
                stepper = Stepper(self._simulator, market, setup.parameters, self._stepper.save())
            except CodedError as error:
                if error.code != "invalid_argument":
                    raise
        if stepper is None:
            stepper = Stepper(self._simulator, market, setup.parameters)
            self.fills, self.rebuilt, self._until, self._obeyed = [], True, 0, 0
        self._stepper, self._loaded_until = stepper, loaded.end_ms
        vars(self).pop("_status", None)
        return True


class JesseInstance(Instance):
    """Jesse's backtest cannot pause, so each move replays it, on candles that stop at the clock."""

    def __init__(self, setup: Setup, span: Span) -> None:
        super().__init__(setup, span)
        self._replayed_until = self._obeyed = 0
        self._replayed: list[Row] = []
        self._loads_ahead = True
        self._time: int | None = None
        self._orders: list[RestingOrder] = []

    @property
    def orders(self) -> Sequence[RestingOrder]:
        return self._orders

    @property
    def time(self) -> float | None:
        return self._time

    def move(self, until: int, cutoff: int, commands: Sequence[Command], horizon: int, progress: Progress) -> None:
        if until > self._replayed_until or len(commands) != self._obeyed:
            if self._loads_ahead and horizon > until:
                try:
                    self._replay(horizon, horizon, commands, progress)
                except CodedError:
                    self._loads_ahead = False  # so that a failure is met at its own step
            if horizon <= until or not self._loads_ahead:
                self._replay(until, cutoff, commands, progress)
        self.fills = [fill for fill in self._replayed if fill.time <= until]

    def _replay(self, until: int, cutoff: int, commands: Sequence[Command], progress: Progress) -> None:
        if (loaded := self._load(until, cutoff)) and (series := self.span.series):
            setup = self.setup
            job = BacktestJob(
                series.exchange,
                setup.account,
                (Route(setup.strategy.source, series.symbol, setup.timeframes[0]),),
                loaded.markets,
                tuple((series.symbol, timeframe) for timeframe in setup.timeframes[1:]),
                setup.parameters,
            )
            done = replay(setup.facilities.executor, job, commands, self.span.muted_until, progress)
            self._replayed, self._orders, self._time, self.rebuilt = done.fills[0], done.orders[0], loaded.end_ms, True
        self._replayed_until, self._obeyed = until, len(commands)


def rows_of(fills: Iterable[Sequence[float]], account: Account) -> list[Row]:
    """Turn the compiled engine's time, quantity, price and kind into rows. A spot purchase pays its fee in coins."""
    kept = 1 - account.fee if account.exchange_type == "spot" else 1.0
    return [Row(time, qty * kept if qty > 0 else qty, price, kind) for time, qty, price, kind in fills]


def muted(program: Program, until: int) -> Program:
    """Keep a strategy from entering on bars that close by ``until``."""
    guard = If(Apply("le", (Property("time"), Const(until))), (Return(Const(False)),))
    entries = {
        name: (guard, *block) for name, block in program.hooks.items() if name in ("should_long", "should_short")
    }
    return replace(program, hooks={**program.hooks, **entries})
