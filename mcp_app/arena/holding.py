"""Buy and hold: equal parts of the cash in each symbol, bought at its first bar."""

import math
from collections.abc import Mapping, Set

from mcp_app.arena.seat import Seat, Status


class HoldingPlayer:
    def __init__(self, seat: Seat) -> None:
        self._seat = seat

    async def play(self, status: Status) -> str:
        desk = self._seat.desk
        start, quotes, tapes = desk.account.start, desk.quotes, desk.feed.tapes
        costs = {
            name: price * (1 + status["fee"])
            for name, price in status["prices"].items()
            if name not in quotes.refusals and not (len(bars := quotes.closed[name]) and bars[-1, 0] >= start["time"])
        }
        if not costs:
            return ""
        amounts = equal_amounts(
            costs, start["equity"] / len(tapes), {name for name in costs if tapes[name].whole_shares}
        )
        for name, amount in amounts.items():
            if amount:
                request_id = f"step-{status['step']}-{name}"
                await self._seat.require("buy", symbol=name, amount=amount, request_id=request_id)
        left_out = ", ".join(name for name, amount in amounts.items() if not amount)
        reasoning = "An equal part of the cash goes into each symbol at its first bar, and is held to the end."
        return f"{reasoning} It buys no whole share of {left_out}." if left_out else reasoning


def equal_amounts(costs: Mapping[str, float], part: float, whole: Set[str]) -> dict[str, float]:
    """Spend ``part`` on each symbol. What whole shares leave over buys more of the smallest holdings."""
    amounts = {
        name: float(math.floor(part / cost)) if name in whole else part / cost * (1 - 1e-12)
        for name, cost in costs.items()
    }
    left = sum(part - amounts[name] * costs[name] for name in sorted(whole))
    waiting = sorted(whole, key=lambda name: (amounts[name] * costs[name], name))
    for name in waiting:
        if costs[name] <= left:
            amounts[name] += 1
            left -= costs[name]
    return amounts
