"""A desk's durable log of events, and the account that follows from it. Nothing else is stored."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from fastcore.times import iso_time
from mcp_app.desks.exports import Exports
from mcp_app.workspace.schema import open_desk_records

Event = dict[str, Any]

_DUST = 1e-9


class Fill(NamedTuple):
    """``by`` is "agent" for buy and sell. The rest belong to an instance: "strategy", "command" or "desk"."""

    time: int
    symbol: str
    qty: float  # signed
    price: float
    fee: float
    by: str


@dataclass
class Holding:
    qty: float
    entry_price: float
    opened_at: int
    fills: list[Fill] = field(default_factory=list)


class Account:
    """What a list of events adds up to."""

    def __init__(self) -> None:
        self.start: Event = {}
        self.time = 0
        self.step = 0
        self.finished = False
        self.cash = 0.0
        self.step_equity = 0.0  # as the current step began
        self.last_step_profit = 0.0
        self.traded_this_step = False
        self.positions: dict[str, float] = {}  # of every symbol: owned and managed together
        self.owned: dict[str, Holding] = {}  # through buy and sell
        self.managed: dict[str, Holding] = {}  # by the strategy's instances
        self.binding: Event | None = None
        self.directions = 0  # events that an instance must heed, other than the clock's
        self.instance_starts: dict[str, int] = {}
        self.commands: dict[str, list[Event]] = defaultdict(list)
        self.instance_fills: Counter[str] = Counter()
        self.trades: dict[str, list[Event]] = defaultdict(list)
        self.stopped: dict[str, str] = {}
        self.verification: Event | None = None
        self.doubted: set[str] = set()  # instances whose compiled trades Jesse did not confirm

    def equity(self, prices: Mapping[str, float]) -> float:
        holdings = (item for pot in (self.owned, self.managed) for item in pot.items())
        return self.cash + sum(held.qty * prices.get(symbol, held.entry_price) for symbol, held in holdings)

    def free_cash(self, prices: Mapping[str, float]) -> float:
        """Cash, less what short sales brought in and as much again as their margin."""
        shorts = (held.qty * prices[symbol] for symbol, held in self.managed.items() if held.qty < 0)
        return self.cash + 2 * sum(shorts)

    def add_fill(self, fill: Fill) -> Event | None:
        """Return the instance's trade that the fill closed, if it closed one."""
        pot = self.owned if fill.by == "agent" else self.managed
        held = pot.setdefault(fill.symbol, Holding(0.0, fill.price, fill.time))
        qty = float(Decimal(repr(held.qty)) + Decimal(repr(fill.qty)))  # so that 0.1 and 0.2 make 0.3
        trade = None
        if abs(qty) <= _DUST * abs(fill.qty) or qty * held.qty < 0:
            del pot[fill.symbol]
            closing = fill._replace(qty=-held.qty, fee=fill.fee * abs(held.qty / fill.qty))
            if abs(qty) > _DUST * abs(fill.qty):  # the order turned the position round
                rest = fill._replace(qty=qty, fee=fill.fee - closing.fee)
                pot[fill.symbol] = Holding(qty, fill.price, fill.time, [rest])
            if pot is self.managed:
                self.trades[fill.symbol].append(trade := _trade([*held.fills, closing]))
        else:
            if abs(qty) > abs(held.qty) > 0:
                held.entry_price += (fill.price - held.entry_price) * fill.qty / qty
            held.qty = qty
            held.fills.append(fill)
        self.cash -= fill.qty * fill.price + fill.fee
        self.positions[fill.symbol] = sum(p[fill.symbol].qty for p in (self.owned, self.managed) if fill.symbol in p)
        self.instance_fills[fill.symbol] += pot is self.managed
        self.traded_this_step = True
        return trade

    def add_event(self, event: Event) -> None:
        """Take in all of an event but its fills, which come first."""
        if event["action"] == "start":
            self.start, self.time = event, event["time"]
            self.cash = self.step_equity = event["equity"]
            self.positions = dict.fromkeys(event["symbols"], 0)
        elif event["action"] == "next_step":
            self.time, self.finished, self.traded_this_step = event["to"], event["finished"], False
            self.step += 1
            self.last_step_profit, self.step_equity = event["equity"] - self.step_equity, event["equity"]
        self.directions += any(key in event for key in ("instance_starts", "commands", "verification"))
        self.binding = event.get("binding", self.binding)
        self.instance_starts |= event.get("instance_starts", {})
        self.stopped |= event.get("stopped", {})
        for command in event.get("commands", ()):
            self.commands[command["symbol"]].append(command)
        if verification := event.get("verification"):
            self.verification = verification
            self.doubted.update(verification["differing"])


class Book:
    """Any number of processes may share a desk. Within one process, the desk's lock guards this."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._records = open_desk_records(folder)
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
            with self._records.write():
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
        with self._records.write() as db:
            db.execute("INSERT INTO events VALUES (?, ?, ?)", [self._count, event.get("request_id"), _text(event)])

    def remember(self, request_id: str, request: list[Any], answer: dict[str, Any]) -> None:
        self.record({"action": "answer", "request_id": request_id, "request": request, "answer": answer})

    def answered(self, request_id: str) -> Event | None:
        rows = self._records.read("SELECT body FROM events WHERE request_id = ?", [request_id])
        return json.loads(rows[0][0]) if rows else None

    def events(self, after: int = 0) -> list[Event]:
        rows = self._records.read("SELECT body FROM events WHERE id > ? ORDER BY id", [after])
        return [json.loads(body) for (body,) in rows]

    def close(self) -> None:
        self._records.close()

    def _forget(self) -> None:
        self.account, self._exports, self._count = Account(), Exports(self.folder), 0

    def _read_new(self) -> None:
        for event in self.events(self._count):
            self._apply(event)

    def _apply(self, event: Event) -> None:
        account, exports = self.account, self._exports
        self._count += 1
        if event["action"] == "answer":
            return
        for fill in map(Fill._make, event.get("fills", ())):
            if trade := account.add_fill(fill):
                exports.add_trade(trade)
            exports.add_position(account, "buy" if fill.qty > 0 else "sell", fill.symbol, abs(fill.qty))
        if event["action"] == "next_step" and not (account.traded_this_step or account.finished):
            exports.add_position(account, "no_trade")
        account.add_event(event)
        if event["action"] == "start":
            exports.add_position(account, "start")
        exports.add_log(event)


def _trade(fills: list[Fill]) -> Event:
    """Describe a round trip with the keys that a backtest's trades have."""
    side = 1 if fills[0].qty > 0 else -1
    qty = sum(abs(fill.qty) for fill in fills) / 2
    entered, left = (sum(abs(fill.qty) * fill.price for fill in fills if fill.qty * way > 0) for way in (side, -side))
    fee = sum(fill.fee for fill in fills)
    return {
        "symbol": fills[0].symbol,
        "type": "long" if side > 0 else "short",
        "qty": qty,
        "entry_price": entered / qty,
        "exit_price": left / qty,
        "opened_at": iso_time(fills[0].time),
        "closed_at": iso_time(fills[-1].time),
        "fee": fee,
        "PNL": side * (left - entered) - fee,
    }


def _text(event: Event) -> str:
    return json.dumps(event, separators=(",", ":"), allow_nan=False)
