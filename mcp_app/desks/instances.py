"""A strategy on one symbol. Its fills follow from the candles and the log of commands, so it can always be rebuilt.

Times, prices and quantities here are real, never masked.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

from fastcore.candles import LoadedMarkets, Series, load_markets
from fastcore.engine import Activity, RestingOrder, Simulator, Stepper, prepare_market
from fastcore.errors import CodedError
from fastcore.market import Account
from fastcore.progress import Progress
from fastcore.tree import Apply, Const, If, Program, Property, Return, other_timeframes
from jesse_bridge.compiling import compile_strategy
from jesse_bridge.execution.backtests import backtest_task
from jesse_bridge.execution.jobs import BacktestJob, Route
from jesse_bridge.strategies import Strategy
from jesse_bridge.writers.commanded_source import Command
from mcp_app.tools.app import App


@dataclass(frozen=True, eq=False)
class Setup:
    """What a desk's instances share."""

    app: App
    strategy: Strategy
    timeframe: str
    more_timeframes: tuple[str, ...]
    parameters: dict[str, Any]
    account: Account

    @cached_property
    def simulator(self) -> Simulator | None:
        program = compile_strategy(self.strategy).program
        try:
            return Simulator(program) if program else None
        except CodedError as error:
            if error.code != "not_compilable":
                raise
            return None

    @cached_property
    def timeframes(self) -> tuple[str, ...]:
        program = compile_strategy(self.strategy).program
        read = other_timeframes(program, self.timeframe) if program else ()
        return tuple(dict.fromkeys((self.timeframe, *read, *self.more_timeframes)))


@dataclass(frozen=True)
class Span:
    """An instance runs from ``start``, and makes no entry of its own on bars that close by ``muted_until``."""

    series: Series | None
    start: int
    muted_until: int = 0


class Instance(ABC):
    def __init__(self, setup: Setup, span: Span) -> None:
        self.setup, self.span = setup, span
        self.fills: list[list[float]] = []  # time, signed quantity, price
        self.rebuilt = False  # ``fills`` was made again from the start

    @property
    @abstractmethod
    def orders(self) -> Sequence[RestingOrder]: ...

    @property
    @abstractmethod
    def time(self) -> float | None:
        """When its last bar closed. None while it waits for its warm-up."""

    @abstractmethod
    def move(self, until: int, cutoff: int, commands: Sequence[Command], horizon: int, progress: Progress) -> None:
        """Run the bars that end by ``until``, with the commands. Candles are visible to ``cutoff``.

        To save work it may load them as far as ``horizon``, which changes nothing before ``until``.
        """

    def _load(self, end: int, cutoff: int | None) -> LoadedMarkets | None:
        view, series = self.setup.app.store.view(cutoff), self.span.series
        cached = view.series(series.exchange, series.symbol) if series else []
        visible = [one for one in cached if series and _key(one) == _key(series)]
        if not visible or end <= self.span.start:
            return None
        try:
            warm_up = self.setup.account.warm_up_candles
            return load_markets(view, visible, self.setup.timeframes, self.span.start, end, warm_up)
        except CodedError as error:
            if error.code != "candles_missing":
                raise
            return None


class CompiledInstance(Instance):
    """Steps from where it stood. Raises ``not_compilable`` where it could not follow Jesse."""

    def __init__(self, setup: Setup, span: Span, simulator: Simulator) -> None:
        super().__init__(setup, span)
        self._simulator = Simulator(_muted(simulator.program, span.muted_until)) if span.muted_until else simulator
        self._stepper: Stepper | None = None
        self._loaded_until = self._until = self._obeyed = 0
        self._loads_ahead = True

    @property
    def orders(self) -> Sequence[RestingOrder]:
        return self._stepper.status().orders if self._stepper else ()

    @property
    def time(self) -> float | None:
        return self._stepper.status().time if self._stepper else None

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
        if len(activity.fills):
            self.fills += activity.fills[:, :3].tolist()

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
        market = prepare_market(loaded.markets[0], setup.timeframe, setup.account, setup.timeframes)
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
        return True


class JesseInstance(Instance):
    """Jesse's backtest cannot pause, so each move replays it, on candles that stop at the clock."""

    def __init__(self, setup: Setup, span: Span) -> None:
        super().__init__(setup, span)
        self._replayed_until = self._obeyed = 0
        self._replayed: list[list[float]] = []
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
        self.fills = [fill for fill in self._replayed if fill[0] <= until]

    def _replay(self, until: int, cutoff: int, commands: Sequence[Command], progress: Progress) -> None:
        if (loaded := self._load(until, cutoff)) and (series := self.span.series):
            setup = self.setup
            job = BacktestJob(
                series.exchange,
                setup.account,
                (Route(setup.strategy.source, series.symbol, setup.timeframe),),
                loaded.markets,
                tuple((series.symbol, timeframe) for timeframe in setup.timeframes[1:]),
                setup.parameters,
            )
            extra: dict[str, Any] = {"commands": list(map(astuple, commands)), "muted_until": self.span.muted_until}
            reply = setup.app.executor.run(backtest_task(job, "desk_replay", **extra), progress)
            try:
                orders = [
                    RestingOrder(str(role)[:20], str(kind)[:20], float(qty), float(price))
                    for role, kind, qty, price in reply.payload["orders"]
                ]
                fills = reply.arrays["fills"].reshape(-1, 3)
                if not ((abs(fills) > 0) & (abs(fills) < 1e30)).all():
                    raise ValueError
            except (KeyError, TypeError, ValueError):
                raise CodedError("strategy_error", "The worker's answer is not a strategy's fills.") from None
            self._replayed, self._orders, self._time, self.rebuilt = fills.tolist(), orders, loaded.end_ms, True
        self._replayed_until, self._obeyed = until, len(commands)


def _muted(program: Program, until: int) -> Program:
    guard = If(Apply("le", (Property("time"), Const(until))), (Return(Const(False)),))
    entries = {
        name: (guard, *block) for name, block in program.hooks.items() if name in ("should_long", "should_short")
    }
    return replace(program, hooks={**program.hooks, **entries})


def _key(series: Series) -> tuple[str, str, str]:
    return series.exchange, series.symbol, series.timeframe
