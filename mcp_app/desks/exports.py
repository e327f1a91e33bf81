"""position.jsonl, trades.jsonl and the daily logs.

All follow from the events alone, so every process writes the same bytes at the same offsets. No line can be doubled,
and whichever process comes next mends what a kill cut short.
"""

import json
import logging
import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from fastcore.times import DAY_MS, iso_date, iso_time, timeframe_minutes
from mcp_app.desks.account import Account, Event

_LOGGED = ("action", "symbol", "side", "amount", "note", "equity", "funding", "finished", "stopped", "verification")


def describe_fill(fill: Any) -> dict[str, Any]:
    time, symbol, qty, price, fee, by = fill[:6]
    trade = {"action": "buy" if qty > 0 else "sell", "amount": abs(qty), "price": price, "fee": fee}
    return {"time": iso_time(time), "symbol": symbol, **trade, "by": by}


def describe_event(event: Event) -> dict[str, Any]:
    shown = {"time": iso_time(event["time"])} | {key: event[key] for key in _LOGGED if event.get(key) is not None}
    if "to" in event:
        shown["to"] = iso_time(event["to"])
    return shown | {"fills": [describe_fill(fill) for fill in event.get("fills", ())]}


class Exports:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pending: dict[str, list[str]] = defaultdict(list)
        self._sizes: Counter[str] = Counter()
        self._positions = 0

    def add_position(self, account: Account, action: str, symbol: str = "", amount: float = 0) -> None:
        daily = timeframe_minutes(account.start["terms"]["timeframe"]) * 60_000 >= DAY_MS
        line = {
            "date": (iso_date if daily else iso_time)(account.time),
            "id": self._positions,
            "this_action": {"action": action, "symbol": symbol, "amount": amount},
            "positions": account.positions | {"CASH": account.cash},
        }
        self._pending["position.jsonl"].append(json.dumps(line))
        self._positions += 1

    def add_trade(self, trade: Event) -> None:
        self._pending["trades.jsonl"].append(json.dumps(trade))

    def add_log(self, event: Event) -> None:
        self._pending[f"log/{iso_date(event['time'])}.jsonl"].append(json.dumps(describe_event(event)))

    def flush(self) -> bool:
        """Write what is pending. Return False if a file has lost earlier lines, so that all must be made again."""
        for name, lines in list(self._pending.items()):
            text, offset = "".join(f"{line}\n" for line in lines).encode(), self._sizes[name]
            try:
                if not offset:
                    (self._folder / name).parent.mkdir(exist_ok=True)
                with open(os.open(self._folder / name, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
                    if file.seek(0, os.SEEK_END) < offset:
                        return False
                    file.seek(offset)
                    if file.read(len(text)) != text:
                        file.seek(offset)
                        file.write(text)
            except OSError as error:  # the action is already recorded, so it must not be answered as failed
                logging.getLogger("jesse-mcp").warning("The export %s is behind: %s", name, error)
                continue
            self._sizes[name] += len(text)
            del self._pending[name]
        return True
