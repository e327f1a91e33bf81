"""What a desk's events add up to: its cash, its holdings and its strategy's trades."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from fastcore.times import iso_time

Event = dict[str, Any]

_DUST = 1e-9


class Fill(NamedTuple):
    """``by`` is "agent" for buy and sell. The rest belong to an instance: "strategy", "command" or "desk"."""

    time: int
    symbol: str
    qty: float  # signed
    price: float  # after slippage
    fee: float
    by: str
    slippage: float = 0.0  # what that cost


@dataclass
class Holding:
    qty: float
    entry_price: float
    opened_at: int
    fills: list[Fill] = field(default_factory=list)


class Account:
    def __init__(self) -> None:
        self.start: Event = {}
        self.time = 0
        self.step = 0
        self.finished = False
        self.cash = 0.0
        self.step_equity = 0.0  # as the current step began
        self.last_step_profit = 0.0
        self.traded_this_step = False
        self.slippage_paid = self.funding_paid = 0.0
        self.funding_unknown: set[str] = set()  # symbols that were held while their rates were not stored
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
        self.corrected: set[str] = set()  # symbols on which the desk traded to rejoin its portfolio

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
        self.slippage_paid += fill.slippage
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
            funding = sum(event.get("funding", {}).values())
            self.cash, self.funding_paid = self.cash - funding, self.funding_paid + funding
            self.funding_unknown.update(event.get("funding_unknown", ()))
            self.corrected.update(event.get("corrected", ()))
        self.directions += any(key in event for key in ("instance_starts", "commands", "verification"))
        self.binding = event.get("binding", self.binding)
        self.instance_starts |= event.get("instance_starts", {})
        self.stopped |= event.get("stopped", {})
        for command in event.get("commands", ()):
            self.commands[command["symbol"]].append(command)
        if verification := event.get("verification"):
            self.verification = verification
            self.doubted.update(verification["differing"])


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
