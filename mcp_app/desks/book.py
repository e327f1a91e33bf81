"""A desk's durable log of events, and the account that follows from it. Nothing else is stored."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mcp_app.desks.account import Account, Event, Fill
from mcp_app.desks.exports import Exports
from mcp_app.workspace.desk_events import DeskEvents


class Book:
    """Any number of processes may share a desk. Within one process, the desk's lock guards this."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._events = DeskEvents(folder)
        self._forget()

    def catch_up(self) -> None:
        """Take in what other processes have recorded, and bring the exports up to date."""
        self._read_new()
        if not self._exports.flush():
            self._forget()
            self._read_new()
            self._exports.flush()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """What the block records is on disk when it ends. If it fails, none of it happened."""
        self._changed = False
        try:
            with self._events.transaction():
                self._read_new()
                yield
        except BaseException:
            if self._changed:
                self._forget()
            raise
        self.catch_up()

    def record(self, event: Event) -> None:
        """Add an event, inside ``writing``."""
        self._changed = True
        self._apply(event)
        self._events.add(self.count, event)

    def remember(self, request_id: str, request: list[Any], answer: dict[str, Any]) -> None:
        self.record({"action": "answer", "request_id": request_id, "request": request, "answer": answer})

    def answered(self, request_id: str) -> Event | None:
        return self._events.of_request(request_id)

    def events(self, after: int = 0) -> list[Event]:
        return self._events.after(after)

    def close(self) -> None:
        self._events.close()

    def _forget(self) -> None:
        self.account, self._exports, self.count = Account(), Exports(self.folder), 0

    def _read_new(self) -> None:
        for event in self.events(self.count):
            self._apply(event)

    def _apply(self, event: Event) -> None:
        account, exports = self.account, self._exports
        self.count += 1
        if event["action"] == "answer":
            return
        for fill in (Fill(*values) for values in event.get("fills", ())):
            if trade := account.add_fill(fill):
                exports.add_trade(trade)
            exports.add_position(account, "buy" if fill.qty > 0 else "sell", fill.symbol, abs(fill.qty))
        if event["action"] == "next_step" and not (account.traded_this_step or account.finished):
            exports.add_position(account, "no_trade")
        account.add_event(event)
        if event["action"] == "start":
            exports.add_position(account, "start")
        exports.add_log(event)
