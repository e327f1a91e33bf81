"""One instance of the strategy on each symbol, with an equal share of the cash. The agent can give them commands."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TypeVar

from fastcore.engine import RestingOrder
from fastcore.errors import CodedError, InvalidInput
from fastcore.market import Account
from fastcore.times import MINUTE_MS, timeframe_minutes
from jesse_bridge.execution.replays import Command, Row
from mcp_app.desks.account import Event, Fill
from mcp_app.desks.binding import bind, starts_now, timeframes_read
from mcp_app.desks.bound import STRATEGY_FAULTS, BoundStrategy, are_same, is_open, step_event
from mcp_app.desks.feed import Quotes
from mcp_app.desks.instances import CompiledInstance, Instance, JesseInstance, Setup, Span
from mcp_app.desks.models import PositionArguments, PositionResult, Side
from mcp_app.desks.state import DeskState, Refusal

T = TypeVar("T")

_CONFIRMED_AT_ONCE = 8


class SeparateInstances(BoundStrategy):
    def __init__(self, desk: DeskState) -> None:
        super().__init__(desk)
        self._instances: dict[str, Instance] = {}
        self._commands: dict[str, list[Command]] = {}
        self._stepped: tuple[Quotes, int] | None = None  # where all instances stood, and after how many directions
        self._goal = 0

    @property
    def balance(self) -> float:
        return self._setup.account.starting_balance

    def advance(self, quotes: Quotes, finished: bool, goal: int) -> Event:
        desk, self._goal = self._desk, goal
        stopped, commands, signals = {}, [], []

        def step(name: str) -> list[Fill]:
            try:
                new = self._new_fills(name, quotes, "strategy")
                instance = self._instances[name]
                if name not in desk.account.managed and not new and instance.has_new_entry():
                    signals.append(name)
                if finished and _is_open(instance):
                    command = {"symbol": name, "order": [instance.time, "close", 0.0]}
                    new += self._new_fills(name, quotes, "desk", command)[len(new) :]
                    commands.append(command)
                return new
            except CodedError as error:
                if error.code not in STRATEGY_FAULTS:
                    raise desk.discreet(error) from None
                stopped[name] = desk.discreet(error).message[:300]
                return self._closing(name, quotes)

        fills = [fill for new in self._each(step, self._running()) for fill in new]
        self._stepped, self._goal = (quotes, desk.account.directions), 0
        return step_event(fills, stopped=stopped, commands=commands, signals=sorted(signals))

    def command(self, action: str, args: PositionArguments) -> PositionResult:
        desk, account = self._desk, self._desk.account
        name, quotes = desk.feed.name_of(args.symbol), desk.quotes
        unbound = None if account.binding else self._only_strategy()
        price = desk.price_to_trade(name)
        if name in account.stopped:
            raise Refusal("strategy_error", f"The instance on {name} has stopped. {account.stopped[name]}")
        side = self._checked_side(action, name, args.side)
        desk.progress.stage("Bringing the strategy to the clock")
        if unbound:
            bind(desk, unbound, [])
        if name not in account.instance_starts:
            desk.record("bind", instance_starts=starts_now(desk, [name]))
        try:
            with desk.discreetly():
                earlier = self._new_fills(name, quotes, "strategy")
                command = self._order(action, name, side, price, quotes)
                own = self._new_fills(name, quotes, "command", command)[len(earlier) :]
        except CodedError as error:
            self._drop(name)
            raise Refusal(error.code, f"{error.message} Nothing was traded.") from None
        if not own:
            self._drop(name)
            raise Refusal("strategy_error", "The strategy's code cancelled the order. Nothing was traded.")
        # The engines fill at the last close. The agent has seen the open since, so that is the price it gets.
        own = [self._fill(quotes.time, name, fill.qty, price, "command") for fill in own]
        amount = abs(own[0].qty)
        done = {"symbol": name, "side": side, "amount": amount, "note": args.note}
        desk.record(f"{action}_position", **done, fills=earlier + own, commands=[command])
        return PositionResult(
            **desk.summary().given(),
            symbol=name,
            side=side,
            amount=amount,
            price=own[0].price,
            fee=sum(fill.fee for fill in own),
            instance=self.row(name, in_detail=True),
        )

    def confirm(self, names: Sequence[str] | None = None) -> None:
        """Only the busiest instances are replayed."""
        account, quotes, running = self._desk.account, self._desk.quotes, self._running(names)
        self.catch_up(running)
        compiled = [name for name in running if isinstance(self._instances[name], CompiledInstance)]
        sample = sorted(compiled, key=lambda name: -account.instance_fills[name])[:_CONFIRMED_AT_ONCE]

        def agrees(name: str) -> bool | None:
            ours = self._instances[name]
            try:
                theirs = self._move(name, JesseInstance(self._setup, ours.span), quotes, self._commands_of(name))
            except CodedError as error:
                if error.code == "cancelled":
                    raise
                return False if error.code == "strategy_error" else None
            return are_same(ours.fills, theirs.fills)

        if sample:
            self._record_confirmation(dict(zip(sample, self._in_threads(agrees, sample), strict=True)))

    def catch_up(self, names: Sequence[str], in_detail: bool = False) -> None:
        quotes = self._desk.quotes
        if self._stepped and self._stepped[0] is quotes and self._stepped[1] == self._desk.account.directions:
            return

        def move(name: str) -> None:
            try:
                self._moved(name, quotes)
            except CodedError as error:
                if error.code not in STRATEGY_FAULTS:  # the next step records those
                    raise self._desk.discreet(error) from None

        self._each(move, self._running(names) if names else [])

    def _orders(self, name: str) -> Sequence[RestingOrder]:
        return self._instances[name].orders

    def _engine(self, name: str) -> str:
        return "jesse" if isinstance(self._instances[name], JesseInstance) else "compiled"

    def _has_begun(self, name: str) -> bool:
        return self._instances[name].time is not None

    @cached_property
    def _setup(self) -> Setup:
        settings, start = self._desk.settings, self._desk.account.start
        account = Account(
            start["equity"] / len(start["symbols"]),
            start["fee"],
            **settings.model_dump(include={"exchange_type", "leverage", "leverage_mode", "warm_up_candles"}),
        )
        timeframes = timeframes_read(self.strategy, settings.timeframe, settings.data_timeframes)
        by_need = bool(self._desk.account.binding and self._desk.account.binding.get("warm_up_by_need"))
        return Setup(self._desk.facilities, self.strategy, timeframes, settings.hyperparameters, account, by_need)

    def _only_strategy(self) -> str:
        names = self._desk.facilities.strategies().names()
        if len(names) == 1:
            return names[0]
        advice = f"The operator must name one as `strategy` in the settings of desk '{self._desk.name}'."
        if names:
            listed = "" if self._desk.settings.mask else f" ({', '.join(names[:10])})"
            raise Refusal("invalid_argument", f"The workspace has several strategies{listed}. {advice}")
        raise Refusal("strategy_not_found", "The workspace has no strategy to act on. Use buy and sell instead.")

    def _checked_side(self, action: str, name: str, side: Side | None) -> Side:
        held = self._desk.account.managed.get(name)
        if held is None:
            if action != "open":
                raise Refusal("not_found", f"No position is open on {name}, so there is nothing to {action}.")
            if side == "short" and self._desk.settings.exchange_type == "spot":
                raise Refusal("invalid_argument", "This desk trades spot, which cannot go short.")
            return side or "long"
        own: Side = "long" if held.qty > 0 else "short"
        if action == "open":
            advice = "Use average_position or close_position."
            raise Refusal("already_exists", f"A {own} position is already open on {name}. {advice}")
        if side not in (None, own):
            raise Refusal("invalid_argument", f"The position on {name} is {own}, not {side}. Leave side out.")
        return own

    def _order(self, action: str, name: str, side: str, price: float, quotes: Quotes) -> Event:
        tape, instance = self._desk.feed.tapes[name], self._instances[name]
        if _is_open(instance) != (action != "open"):
            raise InvalidInput(f"Late candles have changed the position on {name}. Call next_step.")
        qty = 0.0 if action == "close" else self._desk.settings.position_cost / price * tape.disguise.price
        command: Event = {"symbol": name, "order": [instance.time, side if action == "open" else action, qty]}
        if instance.time is None:
            # An engine takes commands only after a bar, so the instance starts early and sits out until now.
            until = self._bounds(tape, quotes)[0]
            grid = math.lcm(*map(timeframe_minutes, self._setup.timeframes)) * MINUTE_MS
            command["early_start"], command["order"][0] = (until - 1) // grid * grid, until
        return command

    def _new_fills(self, name: str, quotes: Quotes, by: str, command: Event | None = None) -> list[Fill]:
        """Move an instance, and return those of its fills that the account lacks."""
        instance = self._moved(name, quotes, command)
        if command and instance.time is None:
            raise CodedError(
                "candles_missing",
                f"The strategy needs {self._setup.account.warm_up_candles} closed bars of {name}, and one more, to "
                "warm up. Wait for them, or ask the operator to lower warm_up_candles.",
            )
        if instance.rebuilt:
            self._require_recorded_position(name, instance.fills)
            instance.rebuilt = False
        return self._as_fills(name, instance.fills[self._desk.account.instance_fills[name] :], quotes, by)

    def _require_recorded_position(self, name: str, rows: Sequence[Row]) -> None:
        account = self._desk.account
        held = account.managed[name].qty * self._desk.feed.tapes[name].disguise.price if name in account.managed else 0
        sizes = [row.qty for row in rows[: account.instance_fills[name]]]
        if len(sizes) < account.instance_fills[name] or abs(sum(sizes) - held) > 1e-7 * max(map(abs, sizes), default=0):
            reason = "Run again, it no longer reaches the recorded position. Have its candles changed?"
            raise CodedError("strategy_error", reason)

    def _moved(self, name: str, quotes: Quotes, command: Event | None = None) -> Instance:
        account, tape, setup = self._desk.account, self._desk.feed.tapes[name], self._setup
        commands = self._commands_of(name) + ([Command(*command["order"])] if command else [])
        first = account.commands[name][0] if account.commands.get(name) else command
        start, muted_until = account.instance_starts[name], 0
        if first and "early_start" in first:
            start, muted_until = first["early_start"], first["order"][0]
        instance = self._instances.get(name)
        span = instance.span if instance else None
        if span is None or (span.start, span.muted_until) != (start, muted_until) or span.series is None:
            span, instance = Span(tape.series, start, muted_until), None
        if setup.simulator and name not in account.doubted and not isinstance(instance, JesseInstance):
            self._instances[name] = instance = instance or CompiledInstance(setup, span, setup.simulator)
            try:
                return self._move(name, instance, quotes, commands)
            except CodedError as error:
                if error.code != "not_compilable":
                    raise
        if not isinstance(instance, JesseInstance):
            self._instances[name] = instance = JesseInstance(setup, span)
        return self._move(name, instance, quotes, commands)

    def _move(self, name: str, instance: Instance, quotes: Quotes, commands: Sequence[Command]) -> Instance:
        feed = self._desk.feed
        tape = feed.tapes[name]
        until, cutoff = self._bounds(tape, quotes)
        if feed.live:  # while it catches up, the bars ahead have closed already
            horizon = int(tape.times[-1]) + feed.step if until else 0
        elif isinstance(instance, CompiledInstance):  # it runs no strategy code, and reads nothing ahead
            horizon = feed.end
        else:  # a worker gets no candle past the time at which this call will stop
            horizon = max(until, (self._goal - feed.shift) // feed.step * feed.step if self._goal else 0)
        instance.move(until, cutoff, commands, horizon, self._desk.progress)
        return instance

    def _commands_of(self, name: str) -> list[Command]:
        known, recorded = self._commands.setdefault(name, []), self._desk.account.commands.get(name, ())
        if len(known) < len(recorded):
            known += (Command(*command["order"]) for command in recorded[len(known) :])
        return known

    def _drop(self, name: str) -> None:
        self._instances.pop(name, None)
        self._stepped = None

    def _each(self, work: Callable[[str], T], names: Sequence[str]) -> list[T]:
        """Compiled steps are too short to be worth a thread; Jesse's replays are not."""
        if self._setup.simulator and not any(isinstance(one, JesseInstance) for one in self._instances.values()):
            return [work(name) for name in names]
        return self._in_threads(work, names)

    def _in_threads(self, work: Callable[[str], T], names: Sequence[str]) -> list[T]:
        with ThreadPoolExecutor(self._desk.facilities.executor.slots) as threads:
            return list(threads.map(work, names))


def _is_open(instance: Instance) -> bool:
    return is_open([fill.qty for fill in instance.fills])
