"""What a desk knows at its clock. Its actions and its strategy both work on this."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastcore.errors import CodedError, NotFound, did_you_mean
from fastcore.progress import Progress
from fastcore.times import iso_time
from mcp_app.desks.account import Account
from mcp_app.desks.book import Book
from mcp_app.desks.facilities import Facilities
from mcp_app.desks.feed import Feed, Quotes
from mcp_app.desks.models import Summary
from mcp_app.workspace.settings import DeskSettings, desk_folder


class Refusal(CodedError):
    """An action that the desk turned down, which changed nothing."""


class DeskState:
    def __init__(self, name: str, facilities: Facilities) -> None:
        self.name, self.facilities = name, facilities
        self.settings = self._settings_now()
        self.folder = facilities.settings().path(self.settings.folder or desk_folder(facilities.state_dir, name))
        self.book = Book(self.folder)
        self.progress = Progress()
        self._feed: Feed | None = None

    @property
    def account(self) -> Account:
        return self.book.account

    @property
    def feed(self) -> Feed:
        assert self._feed is not None, "only during a visit"
        return self._feed

    @property
    def quotes(self) -> Quotes:
        return self.feed.present(self.account.time, self.account.finished)

    def price_to_trade(self, name: str) -> float:
        if self.account.finished:
            raise Refusal("desk_finished", "The desk has reached its end, so nothing more can be traded.")
        if reason := self.quotes.refusals.get(name):
            raise Refusal("no_price", f"{name} {reason}, so it cannot be traded now. Try again after next_step.")
        return self.quotes.prices[name]

    def summary(self) -> Summary:
        account, quotes = self.account, self.quotes
        live: dict[str, Any] = {"stale": bool(quotes.warnings), "warnings": quotes.warnings} if self.feed.live else {}
        return Summary(
            time=iso_time(quotes.time),
            step=account.step,
            finished=account.finished,
            cash=account.cash,
            equity=account.equity(quotes.prices),
            **live,
        )

    def record(self, action: str, **fields: Any) -> None:
        self.book.record({"action": action, "time": self.quotes.time, **fields})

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

    def close(self) -> None:
        if self._feed:
            self._feed.close()
        self.book.close()

    def _settings_now(self) -> DeskSettings:
        desks = self.facilities.settings().desks
        if self.name not in desks:
            raise NotFound(f"The settings have no desk '{self.name}' under `desks`.{did_you_mean(self.name, desks)}")
        return desks[self.name]
