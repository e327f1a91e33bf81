"""A desk's strategy: one instance a symbol, whose fills go into the desk's account."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from fastcore.errors import CodedError, InvalidInput
from fastcore.market import TIME, Account
from fastcore.times import DAY_MS, MINUTE_MS, iso_time, timeframe_minutes
from jesse_bridge.strategies import Strategy, declared_hyperparameters
from jesse_bridge.writers.commanded_source import Command
from mcp_app.desks.book import Event, Fill
from mcp_app.desks.desk import Answer, Refusal
from mcp_app.desks.feed import Quotes, Tape
from mcp_app.desks.instances import CompiledInstance, Instance, JesseInstance, Setup, Span
from mcp_app.research.strategies.hyperparameters import checked_values

if TYPE_CHECKING:
    from mcp_app.desks.desk import Desk

T = TypeVar("T")

_CONFIRMED_AT_ONCE = 8
_TRADES_SHOWN = 20
_STRATEGY_FAULTS = ("strategy_error", "invalid_strategy", "invalid_argument", "limit_exceeded")
_NEXT_SESSION_MS = 15 * 60 * MINUTE_MS  # as in load_markets: a daily bar stamped this late is the next day's


class BoundStrategy:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._instances: dict[str, Instance] = {}
        self._commands: dict[str, list[Command]] = {}
        self._stepped: tuple[Quotes, int] | None = None  # where all instances stood, and after how many directions

    def terms(self) -> Event:
        settings, binding = self._desk.settings, self._desk.account.binding
        named = settings.strategy or (binding and binding["terms"]["strategy"])
        shared = ("hyperparameters", "warm_up_candles", "data_timeframes")
        return {"strategy": named} | {name: getattr(settings, name) for name in shared}

    def bind(self, name: str, symbols: list[str]) -> None:
        """Start the strategy on these symbols. Its code is kept, so later edits to its file change nothing here."""
        desk, app = self._desk, self._desk.app
        strategy = app.strategies.resolve(name)
        checked_values(desk.settings.hyperparameters, declared_hyperparameters(strategy, app.executor))
        binding = {"strategy": vars(strategy), "terms": self.terms() | {"strategy": name}}
        finest = min(self._set_up(binding).timeframes, key=timeframe_minutes)
        if any(tape.series and timeframe_minutes(finest) % tape.series.minutes for tape in desk.feed.tapes.values()):
            raise CodedError("candles_missing", f"The strategy reads {finest} bars. Import candles as fine as that.")
        desk.record("bind", binding=binding, instance_starts=self._starts(symbols))

    def advance(self, quotes: Quotes, finished: bool) -> Event:
        """Return what the step to ``quotes`` adds to its event. The end closes positions, as a backtest's does."""
        account = self._desk.account
        names = [name for name in account.instance_starts if name not in account.stopped]
        fills: list[Fill] = []
        stopped, commands = {}, []

        def step(name: str) -> list[Fill]:
            try:
                new = self._new_fills(name, quotes, "strategy")
                if finished and _is_open(instance := self._instances[name]):
                    command = {"symbol": name, "order": [instance.time, "close", 0.0]}
                    new += self._new_fills(name, quotes, "desk", command)[len(new) :]
                    commands.append(command)
                return new
            except CodedError as error:
                if error.code not in _STRATEGY_FAULTS:
                    raise self._desk.discreet(error) from None
                stopped[name] = self._desk.discreet(error).message[:300]
                held = account.managed.get(name)
                return [self._fill(quotes.time, name, -held.qty, quotes.prices[name], "desk")] if held else []

        for new in self._each(step, names):
            fills += new
        self._stepped = quotes, account.directions
        fills.sort(key=lambda fill: fill.time)
        return {key: value for key, value in (("fills", fills), ("stopped", stopped), ("commands", commands)) if value}

    def command(self, action: str, symbol: str, side: str | None, note: str) -> Answer:
        desk, account = self._desk, self._desk.account
        name, quotes = desk.feed.name_of(symbol), desk.quotes
        strategy = account.binding or self._only_strategy()
        price = desk.price_to_trade(name)
        if name in account.stopped:
            raise Refusal("strategy_error", f"The instance on {name} has stopped. {account.stopped[name]}")
        side = self._checked_side(action, name, side)
        if isinstance(strategy, str):
            self.bind(strategy, [])
        starts = {} if name in account.instance_starts else self._starts([name])
        if starts:
            desk.record("bind", instance_starts=starts)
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
        done = {"symbol": name, "side": side, "amount": abs(own[0].qty)}
        desk.record(f"{action}_position", **done, note=note, fills=earlier + own, commands=[command])
        cost = {"price": price, "fee": sum(fill.fee for fill in own)}
        return desk.summary() | done | cost | {"instance": self._instance_row(name) | self._details(name)}

    def confirm_sample(self, names: Sequence[str] | None = None) -> None:
        """Have Jesse replay the busiest compiled instances up to the clock, and record whether the fills agree."""
        desk, account, quotes = self._desk, self._desk.account, self._desk.quotes
        running = [name for name in names or account.instance_starts if self._is_running(name)]
        self.catch_up(running)
        compiled = [name for name in running if isinstance(self._instances[name], CompiledInstance)]
        sample = sorted(compiled, key=lambda name: -account.instance_fills[name])[:_CONFIRMED_AT_ONCE]
        if not sample:
            return

        def agrees(name: str) -> bool | None:
            ours = self._instances[name]
            theirs = JesseInstance(self._setup, ours.span)
            try:
                self._move(name, theirs, quotes, self._commands_of(name))
            except CodedError as error:
                if error.code == "cancelled":
                    raise
                return False if error.code == "strategy_error" else None
            pairs = zip(ours.fills, theirs.fills, strict=False)
            return len(ours.fills) == len(theirs.fills) and all(
                a[0] == b[0] and math.isclose(a[1], b[1], rel_tol=1e-8) and math.isclose(a[2], b[2]) for a, b in pairs
            )

        results = dict(zip(sample, self._in_threads(agrees, sample), strict=True))
        verification = {
            "time": iso_time(quotes.time),
            "checked": sum(result is not None for result in results.values()),
            "matched": sum(result is True for result in results.values()),
            "differing": [name for name, result in results.items() if result is False],
            "could_not_run": [name for name, result in results.items() if result is None],
        }
        desk.record("confirm", verification=verification)

    def describe(self, names: Sequence[str], in_detail: bool) -> Answer:
        account = self._desk.account
        rows = [
            self._instance_row(name) | (self._details(name) if in_detail else {})
            for name in names
            if name in account.instance_starts
        ]
        return {
            "strategy": self._setup.strategy.name,
            "instance_balance": self._setup.account.starting_balance,
            "instances": rows,
            "verification": account.verification,
        }

    def catch_up(self, names: Sequence[str]) -> None:
        """Bring instances to the clock, as after a restart, so that they can be described."""
        quotes = self._desk.quotes
        if self._stepped and self._stepped[0] is quotes and self._stepped[1] == self._desk.account.directions:
            return

        def move(name: str) -> None:
            try:
                self._moved(name, quotes)
            except CodedError as error:
                if error.code not in _STRATEGY_FAULTS:  # the next step records those
                    raise self._desk.discreet(error) from None

        self._each(move, [name for name in names if self._is_running(name)])

    def remark(self, name: str) -> str:
        """The end of a symbol's message."""
        account = self._desk.account
        if name in account.stopped:
            return "; the strategy has stopped"
        instance, scale = self._instances[name], self._desk.feed.tapes[name].disguise.price
        if orders := instance.orders:
            return "".join(f", {order.role} {order.price * scale:.6g}" for order in orders[:3])
        if name in account.managed:
            return ""
        begun = self._desk.account.time - self._desk.feed.shift - self._desk.feed.step >= account.instance_starts[name]
        return "; the strategy lacks its warm-up" if begun and instance.time is None else "; the strategy is flat"

    def warnings(self) -> list[str]:
        account = self._desk.account
        found = [f"The strategy stopped on {name}. {why}" for name, why in list(account.stopped.items())[:3]]
        if account.doubted:
            names = ", ".join(sorted(account.doubted)[:10])
            found.append(f"Jesse did not confirm the compiled trades on {names}. Do not rely on them.")
        if account.owned and account.free_cash(self._desk.quotes.prices) < 0:
            found.append("The strategy and your own holdings together use more than the desk's cash.")
        return found

    @cached_property
    def _setup(self) -> Setup:
        assert self._desk.account.binding is not None
        return self._set_up(self._desk.account.binding)

    def _set_up(self, binding: Event) -> Setup:
        desk, terms, start = self._desk, binding["terms"], self._desk.account.start
        account = Account(
            start["equity"] / len(start["symbols"]), start["fee"], warm_up_candles=terms["warm_up_candles"]
        )
        timeframes = desk.settings.timeframe, tuple(terms["data_timeframes"])
        return Setup(desk.app, Strategy(**binding["strategy"]), *timeframes, terms["hyperparameters"], account)

    def _only_strategy(self) -> str:
        names = self._desk.app.strategies.names()
        if len(names) == 1:
            return names[0]
        advice = f"The operator must name one as `strategy` in the settings of desk '{self._desk.name}'."
        if names:
            listed = "" if self._desk.settings.mask else f" ({', '.join(names[:10])})"
            raise Refusal("invalid_argument", f"The workspace has several strategies{listed}. {advice}")
        raise Refusal("strategy_not_found", "The workspace has no strategy to act on. Use buy and sell instead.")

    def _checked_side(self, action: str, name: str, side: str | None) -> str:
        held = self._desk.account.managed.get(name)
        if held is None:
            if action != "open":
                raise Refusal("not_found", f"No position is open on {name}, so there is nothing to {action}.")
            return side or "long"
        own = "long" if held.qty > 0 else "short"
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
            grid = math.lcm(*(timeframe_minutes(timeframe) for timeframe in self._setup.timeframes)) * MINUTE_MS
            command["early_start"], command["order"][0] = (until - 1) // grid * grid, until
        return command

    def _new_fills(self, name: str, quotes: Quotes, by: str, command: Event | None = None) -> list[Fill]:
        """Move an instance, and return those of its fills that the account lacks."""
        account, disguise = self._desk.account, self._desk.feed.tapes[name].disguise
        instance, count = self._moved(name, quotes, command), account.instance_fills[name]
        if command and instance.time is None:
            raise CodedError(
                "candles_missing",
                f"The strategy needs {self._setup.account.warm_up_candles} closed bars of {name}, and one more, to "
                "warm up. Wait for them, or ask the operator to lower warm_up_candles.",
            )
        if instance.rebuilt:
            held = account.managed[name].qty * disguise.price if name in account.managed else 0.0
            sizes = [fill[1] for fill in instance.fills[:count]]
            if len(sizes) < count or abs(sum(sizes) - held) > 1e-7 * max(map(abs, sizes), default=0):
                reason = "Run again, it no longer reaches the recorded position. Have its candles changed?"
                raise CodedError("strategy_error", reason)
            instance.rebuilt = False
        return [
            self._fill(
                min(int(time) + disguise.shift, quotes.time), name, qty / disguise.price, price * disguise.price, by
            )
            for time, qty, price in instance.fills[count:]
        ]

    def _fill(self, time: int, name: str, qty: float, price: float, by: str) -> Fill:
        return Fill(time, name, qty, price, abs(qty) * price * self._setup.account.fee, by)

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
        else:  # the compiled engine runs no strategy code and reads nothing ahead; a worker gets no future
            horizon = feed.end if isinstance(instance, CompiledInstance) else until
        instance.move(until, cutoff, commands, horizon, self._desk.progress)
        return instance

    def _bounds(self, tape: Tape, quotes: Quotes) -> tuple[int, int]:
        """Return when a symbol's last closed bar ends on Jesse's clock, and the cut-off that shows no later bar."""
        closed, step = quotes.closed[tape.disguise.name], self._desk.feed.step
        if not len(closed):
            return 0, 0
        opened = int(closed.item(-1, TIME)) - tape.disguise.shift
        is_session = step == DAY_MS and tape.series is not None and tape.series.closes
        until = ((opened - _NEXT_SESSION_MS) // step + 1 if is_session else -(-opened // step)) * step + step
        return until, max(until, opened + step)

    def _commands_of(self, name: str) -> list[Command]:
        known, recorded = self._commands.setdefault(name, []), self._desk.account.commands.get(name, ())
        if len(known) < len(recorded):
            known += (Command(*command["order"]) for command in recorded[len(known) :])
        return known

    def _starts(self, names: Sequence[str]) -> dict[str, int]:
        feed = self._desk.feed
        return dict.fromkeys(names, (self._desk.account.time - feed.shift) // feed.step * feed.step)

    def _drop(self, name: str) -> None:
        self._instances.pop(name, None)
        self._stepped = None

    def _is_running(self, name: str) -> bool:
        return name in self._desk.account.instance_starts and name not in self._desk.account.stopped

    def _instance_row(self, name: str) -> Answer:
        account = self._desk.account
        held = account.managed.get(name)
        side = "stopped" if name in account.stopped else "flat" if not held else "long" if held.qty > 0 else "short"
        return {"symbol": name, "side": side, "closed_trades": len(account.trades.get(name, ()))}

    def _details(self, name: str) -> Answer:
        account, quotes, scale = self._desk.account, self._desk.quotes, self._desk.feed.tapes[name].disguise.price
        held, instance = account.managed.get(name), None if name in account.stopped else self._instances[name]
        orders = [
            vars(order) | {"qty": order.qty / scale, "price": order.price * scale}
            for order in (instance.orders if instance else ())
        ]
        position = None
        if held:
            position = {
                "qty": held.qty,
                "entry_price": held.entry_price,
                "pnl": held.qty * (quotes.prices[name] - held.entry_price),
                "opened_at": iso_time(held.opened_at),
                "age_minutes": (quotes.time - held.opened_at) // MINUTE_MS,
                "minute_estimated_time": self._desk.settings.minute_estimated_time,
            }
        return {
            "engine": instance and ("jesse" if isinstance(instance, JesseInstance) else "compiled"),
            "position": position,
            "orders": orders[:40],
            "trades": account.trades.get(name, [])[-_TRADES_SHOWN:],
        }

    def _each(self, work: Callable[[str], T], names: Sequence[str]) -> list[T]:
        """Compiled steps are too short to be worth a thread; Jesse's replays are not."""
        if self._setup.simulator and not any(isinstance(one, JesseInstance) for one in self._instances.values()):
            return [work(name) for name in names]
        return self._in_threads(work, names)

    def _in_threads(self, work: Callable[[str], T], names: Sequence[str]) -> list[T]:
        with ThreadPoolExecutor(self._desk.app.executor.slots) as threads:
            return list(threads.map(work, names))


def _is_open(instance: Instance) -> bool:
    sizes = [fill[1] for fill in instance.fills]
    return bool(sizes) and abs(math.fsum(sizes)) > 1e-7 * abs(sizes[-1])
