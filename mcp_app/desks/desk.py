"""One desk: its clock, and the actions that change its account."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from fastcore.errors import CodedError, InvalidInput, NotFound, did_you_mean
from fastcore.progress import Progress
from fastcore.times import DAY_MS, iso_time
from mcp_app.desks.book import Account, Book, Event, Fill
from mcp_app.desks.exports import describe_event, describe_fill
from mcp_app.desks.feed import Feed, Quotes
from mcp_app.desks.hooks import Hooks
from mcp_app.tools.app import App
from mcp_app.workspace.settings import DeskSettings

if TYPE_CHECKING:
    from mcp_app.desks.bound import BoundStrategy

Answer = dict[str, Any]

_TERMS = ("exchange", "symbols", "timeframe", "clock", "start_date", "initial_cash", "fee", "mask")
_FILLS_SHOWN = 20
_ROUNDING = 1e-9


class Refusal(CodedError):
    """An action that the desk turned down, which changed nothing."""


def open_desk(app: App) -> Desk:
    return app.service(Desk)


class Desk:
    def __init__(self, app: App) -> None:
        self.app = app
        self.name = app.desk or ""
        self.settings = self._settings_now()
        default = app.state_dir / "desks" / quote(self.name, safe="").replace(".", "%2E")
        self.folder: Path = app.settings.path(self.settings.folder or default)
        self.book = Book(self.folder)
        self.hooks = Hooks(app)
        self.progress = Progress()
        self._lock = threading.RLock()
        self._feed: tuple[Any, Feed] | None = None

    @property
    def account(self) -> Account:
        return self.book.account

    @property
    def feed(self) -> Feed:
        assert self._feed is not None, "only inside visit()"
        return self._feed[1]

    @property
    def quotes(self) -> Quotes:
        return self.feed.present(self.account.time, self.account.finished)

    @cached_property
    def bound(self) -> BoundStrategy:
        from mcp_app.desks.bound import BoundStrategy

        return BoundStrategy(self)

    @contextmanager
    def visit(self, progress: Progress) -> Iterator[None]:
        """Hold the desk for one call, up to date with its settings, its records and a live market."""
        with self._lock:
            self.progress, self.settings = progress, self._settings_now()
            self.book.catch_up()
            self._check_terms()
            self._open_feed()
            if self._is_behind():
                with self.writing():
                    self._move_on()
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        account = self.account
        try:
            with self.book.writing():
                yield
        except BaseException as error:
            if not (isinstance(error, Refusal) and self.account is account):
                vars(self).pop("bound", None)  # its instances may be ahead of the records
            raise

    def act(
        self, progress: Progress, request_id: str | None, request: list[Any], action: Callable[[], Answer]
    ) -> tuple[Answer, bool]:
        """Do an action once for each ``request_id``. Return its answer, and whether it was done just now."""
        with self.visit(progress), self.writing():
            if request_id is not None and (earlier := self.book.answered(request_id)):
                return self._answer_again(earlier, request), False
            answer = action()
            if request_id is not None:
                self.book.remember(request_id, request, answer)
            return answer, True

    def trade(self, side: str, symbol: str, amount: float, note: str | None) -> Answer:
        account, name = self.account, self.feed.name_of(symbol)
        whole = self.feed.tapes[name].whole_shares
        price, rate = self.price_to_trade(name), account.start["fee"]
        if whole and not amount.is_integer():
            raise Refusal("invalid_argument", f"{name} trades in whole shares, so the amount cannot be {amount!r}.")
        if side == "buy":
            cost, free = amount * price * (1 + rate), max(account.free_cash(self.quotes.prices), 0)
            if cost > free + _ROUNDING:
                most = _rounded_down(free / (price * (1 + rate)), 0 if whole else 8)
                message = f"Too little cash: {amount:g} {name} costs {cost:,.2f} with the fee, and {free:,.2f} is free."
                raise Refusal("insufficient_cash", f"{message} The most you can buy is {most}.", max_amount=most)
        else:
            held = account.owned[name].qty if name in account.owned else 0.0
            if amount > held * (1 + _ROUNDING):
                message = f"Too few shares: you hold {held!r} {name}, so you cannot sell {amount:g}."
                advice = "close_position closes the strategy's." if name in account.managed else "Sell what you hold."
                raise Refusal("insufficient_position", f"{message} {advice}", max_amount=held)
            amount = min(amount, held)
        qty = amount if side == "buy" else -amount
        fill = Fill(self.quotes.time, name, qty, price, amount * price * rate, "agent")
        self.record(side, symbol=name, amount=amount, note=note, fills=[fill])
        done = {"symbol": name, "action": side, "amount": amount, "price": price, "fee": fill.fee}
        return self.summary() | done | {"position": account.positions[name]}

    def price_to_trade(self, name: str) -> float:
        if self.account.finished:
            raise Refusal("desk_finished", "The desk has reached its end, so nothing more can be traded.")
        if reason := self.quotes.refusals.get(name):
            raise Refusal("no_price", f"{name} {reason}, so it cannot be traded now. Try again after next_step.")
        return self.quotes.prices[name]

    def note(self, symbol: str | None, note: str) -> Answer:
        name = symbol and self.feed.name_of(symbol)
        self.record("notify_user", symbol=name, note=note)
        return {"time": iso_time(self.quotes.time), "step": self.account.step, "symbol": name, "recorded": True}

    def next_step(self, progress: Progress, request_id: str | None, note: str | None, wait: float) -> Answer:
        first_step = None
        if self.settings.clock == "live" and not (request_id and self.book.answered(request_id)):
            first_step = self._wait_for_bar(progress, wait)

        def step() -> Answer:
            account, fills = self.account, []
            before = account.step if first_step is None else first_step
            if self.feed.live:
                if note:
                    self.record("note", note=note)
            elif not account.finished:
                if self.feed.following(account.time, False) == (account.time + self.feed.step, True):
                    self.feed.load()  # more candles may have been imported since
                fills = self._step(note)
            shown = {"fills": [describe_fill(fill) for fill in fills[:_FILLS_SHOWN]], "fill_count": len(fills)}
            progressed = {"advanced": account.step > before, "last_step_profit": account.last_step_profit}
            return self.summary() | progressed | ({} if self.feed.live else shown)

        return self.act(progress, request_id, ["next_step"], step)[0]

    def summary(self) -> Answer:
        account, quotes = self.account, self.quotes
        summary = {
            "time": iso_time(quotes.time),
            "step": account.step,
            "finished": account.finished,
            "cash": account.cash,
            "equity": account.equity(quotes.prices),
        }
        return summary | ({"stale": bool(quotes.warnings), "warnings": quotes.warnings} if self.feed.live else {})

    def record(self, action: str, **fields: Any) -> None:
        self.book.record({"action": action, "time": self.quotes.time, **fields})

    def history(self) -> Answer:
        """The equity as each step began, every fill, and every decision with its note. Times are ISO text."""
        events = [describe_event(event) for event in self.book.events() if event["action"] != "answer"]
        return {
            "equity_curve": [
                {"time": event.get("to", event["time"]), "equity": event["equity"]}
                for event in events
                if "equity" in event
            ],
            "fills": [fill for event in events for fill in event["fills"]],
            "decisions": [event for event in events if "symbol" in event or "note" in event],
        }

    def close(self) -> None:
        if self._feed:
            self.feed.close()
        self.book.close()

    def _settings_now(self) -> DeskSettings:
        desks = self.app.settings.desks
        if self.name not in desks:
            raise NotFound(f"The settings have no desk '{self.name}' under `desks`.{did_you_mean(self.name, desks)}")
        return desks[self.name]

    def _terms(self) -> Event:
        return {name: getattr(self.settings, name) for name in _TERMS}

    def _check_terms(self) -> None:
        if self.account.start:
            self.require_unchanged(self.account.start["terms"], self._terms())
        if self.account.binding:
            self.require_unchanged(self.account.binding["terms"], self.bound.terms())

    def require_unchanged(self, then: Event, now: Event) -> None:
        if then != now:
            changed = ", ".join(name for name in now if then.get(name) != now[name])
            raise InvalidInput(
                f"The desk began with other settings ({changed}). The operator must put them back, use a new desk "
                "name, or stop the server and delete the desk's folder to start again."
            )

    def _open_feed(self) -> None:
        settings, begun = self.settings, self.account.start
        key = settings.end_date, self.app.cutoff_ms, begun.get("terms") or self._terms()
        if self._feed is None or self._feed[0] != key:
            from mcp_app.desks.live import LiveFeed

            if self._feed:
                self.feed.close()
            self._feed = key, (LiveFeed if settings.clock == "live" else Feed)(self.app, settings, begun)
            vars(self).pop("bound", None)
        with self.discreetly():
            self.feed.refresh(self.progress)
            if begun:
                self.feed.check_unsealed(self.account.time)

    @contextmanager
    def discreetly(self) -> Iterator[None]:
        """On a masked desk, keep real symbols and dates out of the block's errors."""
        try:
            yield
        except CodedError as error:
            raise self.discreet(error) from None

    def discreet(self, error: CodedError) -> CodedError:
        if not self.settings.mask or error.code == "cancelled":
            return error
        logging.getLogger("jesse-mcp").error("Desk %s: %s", self.name, error.message)
        return CodedError(error.code, f"The desk is masked, so this {error.code} is explained in the server's log.")

    def _is_behind(self) -> bool:
        account = self.account
        if not account.start or (self.settings.strategy and not account.binding):
            return True
        moves_by_itself = self.feed.live or account.finished  # a finished desk goes on when its range grows
        return moves_by_itself and self.feed.following(account.time, account.finished) is not None

    def _move_on(self) -> None:
        if not self.account.start:
            settings, feed = self.settings, self.feed
            self.book.record(
                {
                    "action": "start",
                    "time": feed.first_time(),
                    "equity": float(settings.initial_cash),
                    "fee": self.app.settings.jesse.default_fee if settings.fee is None else settings.fee,
                    "symbols": list(feed.tapes),
                    "terms": self._terms(),
                    "mask": feed.mask and [feed.mask.start, feed.mask.kept],
                }
            )
        if self.settings.strategy and not self.account.binding:
            self.bound.bind(self.settings.strategy, list(self.feed.tapes))
        day = self.account.time // DAY_MS
        while self._is_behind():
            self._step(None)
        if self.feed.live and self.account.binding and self.account.time // DAY_MS > day:
            self.bound.confirm_sample()

    def _step(self, note: str | None) -> list[Fill]:
        account = self.account
        following = self.feed.following(account.time, account.finished)
        assert following is not None
        to, finished = following
        quotes = self.feed.at(to, after_close=finished or self.feed.live)
        event: Event = {"action": "next_step", "time": account.time, "to": to, "finished": finished, "note": note}
        if account.binding:
            event |= self.bound.advance(quotes, finished)
        fills: list[Fill] = event.get("fills", [])
        gained = sum(fill.qty * (quotes.prices[fill.symbol] - fill.price) - fill.fee for fill in fills)
        self.book.record(event | {"equity": account.equity(quotes.prices) + gained})
        if finished and account.binding:
            self.bound.confirm_sample()
        return fills

    def _wait_for_bar(self, progress: Progress, wait: float) -> int:
        """Poll a live market until a bar closes or the time is up. Return the step at which the desk stood."""
        deadline = time.monotonic() + wait
        with self._lock:
            self.book.catch_up()
            first_step = self.account.step
        while True:
            with self.visit(progress):
                if self.account.step > first_step or self.account.finished or time.monotonic() >= deadline:
                    return first_step
            progress.sleep(min(2.0, max(deadline - time.monotonic(), 0)))

    def _answer_again(self, earlier: Event, request: list[Any]) -> Answer:
        answer: Answer = earlier["answer"]
        if earlier["request"] != request:
            message = f"This request_id was used for another call, {earlier['request'][0]} at {answer['time']}."
            raise Refusal("already_exists", f"{message} Give each new call a new one.")
        if answer["step"] == self.account.step:
            return answer
        return answer | {"warnings": ["This request_id was used at an earlier step. That answer is repeated here."]}


def _rounded_down(amount: float, digits: int) -> float:
    return math.floor(amount * 10**digits) / 10**digits if digits else math.floor(amount + _ROUNDING / 1e3)
