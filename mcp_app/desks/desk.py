"""One desk: its clock, and the actions that change its account."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from fastcore.errors import InvalidInput
from fastcore.progress import Progress
from fastcore.times import DAY_MS
from mcp_app.desks.account import Event, Fill
from mcp_app.desks.binding import bind, binding_terms
from mcp_app.desks.costs import agree_costs, funding_due
from mcp_app.desks.facilities import Facilities
from mcp_app.desks.feed import Feed
from mcp_app.desks.hooks import Hooks
from mcp_app.desks.live import LiveFeed
from mcp_app.desks.state import DeskState, Refusal
from mcp_app.workspace.encoding import plain
from mcp_app.workspace.models import Result

if TYPE_CHECKING:
    from mcp_app.desks.bound import BoundStrategy

R = TypeVar("R", bound=Result)

_TERMS = ("exchange", "symbols", "timeframe", "clock", "start_date", "initial_cash", "fee", "mask")
_TERMS_IF_SET = {"costs", "exchange_type", "leverage", "leverage_mode"}  # older desks' records lack them


class Desk(DeskState):
    def __init__(self, name: str, facilities: Facilities) -> None:
        super().__init__(name, facilities)
        self.hooks = Hooks(name, facilities.settings)
        self._lock = threading.RLock()
        self._feed_key: Any = None

    @cached_property
    def bound(self) -> BoundStrategy:
        # These load the compiled engine, which a desk with no strategy never needs.
        from mcp_app.desks.separate import SeparateInstances
        from mcp_app.desks.shared import SharedWallet

        return (SharedWallet if "run" in (self.account.binding or ()) else SeparateInstances)(self)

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
        self, progress: Progress, request_id: str | None, request: list[Any], kind: type[R], action: Callable[[], R]
    ) -> tuple[R, bool]:
        """Do an action once for each ``request_id``. Return its answer, and whether it was done just now."""
        with self.visit(progress), self.writing():
            if request_id is not None and (earlier := self.book.answered(request_id)):
                return kind.of(self._answer_again(earlier, request)), False
            answer = action()
            if request_id is not None:
                self.book.remember(request_id, request, plain(answer))
            return answer, True

    def recorded(self) -> tuple[int, int]:
        """The step at which the records stand, and their number of events, before a visit moves a live desk on."""
        with self._lock:
            self.book.catch_up()
            return self.account.step, self.book.count

    def step(self, note: str | None = None, goal: int = 0) -> Event:
        """Move to the next bar and return the event. ``goal`` is a time to which this call is sure to go on."""
        account = self.account
        following = self.feed.following(account.time, account.finished)
        assert following is not None
        to, finished = following
        quotes = self.feed.at(to, after_close=finished or self.feed.live)
        event: Event = {"action": "next_step", "time": account.time, "to": to, "finished": finished, "note": note}
        if account.binding:
            event |= self.bound.advance(quotes, finished, goal)
        fills: list[Fill] = event.get("fills", [])
        event |= funding_due(self, to, fills)
        gains = [fill.qty * (quotes.prices[fill.symbol] - fill.price) - fill.fee for fill in fills]
        event["equity"] = account.equity(quotes.prices) + sum(gains) - math.fsum(event.get("funding", {}).values())
        self.book.record(event)
        if finished and account.binding:
            self.bound.confirm()
        return event

    def _terms(self) -> Event:
        always = {name: getattr(self.settings, name) for name in _TERMS}
        return always | self.settings.model_dump(mode="json", include=_TERMS_IF_SET, exclude_defaults=True)

    def _check_terms(self) -> None:
        if self.account.start:
            _require_unchanged(self.account.start["terms"], self._terms())
        if self.account.binding:
            _require_unchanged(self.account.binding["terms"], binding_terms(self))

    def _open_feed(self) -> None:
        settings, begun = self.settings, self.account.start
        key = settings.end_date, self.facilities.settings().cutoff_ms, begun.get("terms") or self._terms()
        if self._feed_key != key:
            if self._feed:
                self._feed.close()
            self._feed = (LiveFeed if settings.clock == "live" else Feed)(self.facilities, settings, begun)
            self._feed_key = key
            vars(self).pop("bound", None)
        with self.discreetly():
            if self.feed.live:  # it must not even poll
                self.feed.check_unsealed(self.account.time if begun else None)
            self.feed.refresh(self.progress)
            if begun:  # a mask's shift is known only now
                self.feed.check_unsealed(self.account.time)

    def _is_behind(self) -> bool:
        account = self.account
        if not account.start or (self.settings.strategy and not account.binding):
            return True
        moves_by_itself = self.feed.live or account.finished  # a finished desk goes on when its range grows
        return moves_by_itself and self.feed.following(account.time, account.finished) is not None

    def _move_on(self) -> None:
        if not self.account.start:
            self._begin()
        if self.settings.strategy and not self.account.binding:
            bind(self, self.settings.strategy, list(self.feed.tapes))
            vars(self).pop("bound", None)
        day = self.account.time // DAY_MS
        while self._is_behind():
            self.step()
        if self.feed.live and self.account.binding and self.account.time // DAY_MS > day:
            self.bound.confirm()

    def _begin(self) -> None:
        settings, feed = self.settings, self.feed
        with self.discreetly():
            costs = {} if settings.costs is None else {"costs": agree_costs(self)}
        self.book.record(
            {
                "action": "start",
                "time": feed.first_time(),
                "equity": float(settings.initial_cash),
                "fee": self.facilities.settings().jesse.default_fee if settings.fee is None else settings.fee,
                "symbols": list(feed.tapes),
                "terms": self._terms(),
                "mask": feed.mask and [feed.mask.start, feed.mask.kept],
                **costs,
            }
        )

    def _answer_again(self, earlier: Event, request: list[Any]) -> Event:
        answer: Event = earlier["answer"]
        if earlier["request"] != request:
            message = f"This request_id was used for another call, {earlier['request'][0]} at {answer['time']}."
            raise Refusal("already_exists", f"{message} Give each new call a new one.")
        if answer["step"] == self.account.step:
            return answer
        return answer | {"warnings": ["This request_id was used at an earlier step. That answer is repeated here."]}


def _require_unchanged(then: Event, now: Event) -> None:
    if then != now:
        changed = ", ".join(name for name in now | then if then.get(name) != now.get(name))
        raise InvalidInput(
            f"The desk began with other settings ({changed}). The operator must put them back, use a new desk "
            "name, or stop the server and delete the desk's folder to start again."
        )
