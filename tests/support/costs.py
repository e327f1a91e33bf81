"""A slow twin of the costs kernel, which works from Jesse's trades and their orders, and markets to try it on."""

import numpy as np

DAY = 86_400_000
START = 1_704_067_200_000  # 2024-01-01


def executed(trade):
    return [order for order in trade["orders"] if order["executed_at"] is not None]


def charges(trade, rows, fee, slippage_bps=0.0, maker_fee=None, funding=()):
    """Return (time, kind, amount) for all that a trade pays beyond Jesse's fee. ``funding`` is (time, rate) pairs."""
    found = []
    for order in executed(trade):
        value = abs(order["filled_qty"]) * order["price"]
        if order["type"] != "LIMIT":
            found.append((order["executed_at"], "slippage", value * slippage_bps / 10_000))
        elif maker_fee is not None:
            found.append((order["executed_at"], "fee", value * (maker_fee - fee)))
    for time, rate in funding:
        if trade["opened_at"] < time <= trade["closed_at"]:
            held = sum(order["filled_qty"] for order in executed(trade) if order["executed_at"] < time)
            found.append((time, "funding", held * rows[rows[:, 0] < time][-1, 2] * rate))
    return found


def walk_ticks(seed, count, steps=200, move=0.03):
    """A fair price that moves by about ``move`` a bar: one row a bar, which begins where the last one ended."""
    ticks = 1 + np.random.default_rng(seed).choice([-1, 1], count * steps) * move / np.sqrt(steps)
    prices = (100 * np.cumprod(ticks)).reshape(count, steps)
    return np.column_stack([np.append(100, prices[:-1, -1]), prices])


def bars_of(ticks, minutes):
    """Rows stamped at their last minute, as Jesse gets them."""
    times = START + (np.arange(1, len(ticks) + 1) * minutes - 1) * 60_000
    return np.column_stack([times, ticks[:, 0], ticks[:, -1], ticks.max(1), ticks.min(1), np.full(len(ticks), 1e6)])


def true_profit(ticks, qty, entry, stop, target):
    """What a bracket that lasts one bar really makes. ``qty`` is signed, and the rest are prices."""
    begun = np.flatnonzero((ticks - entry) * (ticks[0] - entry) <= 0)[0]
    for price in ticks[begun:]:
        if qty * price <= qty * stop:
            return qty * (stop - entry)
        if qty * price >= qty * target:
            return qty * (target - entry)
    return qty * (ticks[-1] - entry)


def daily_bars(*bars):
    """Rows from (open, high, low, close), one a day."""
    rows = [(START + (day + 1) * DAY - 60_000, o, c, h, low, 1e6) for day, (o, h, low, c) in enumerate(bars)]
    return np.array(rows, dtype=float)


def bracket(entry=1.0, stop=None, target=None, side="long", qty="1000 / self.price", once=False, more=""):
    """A strategy that enters at a multiple of the close, with exits at multiples of its entry price."""
    exits = [("stop_loss", stop), ("take_profit", target)]
    placed = [f"self.{name} = abs(self.position.qty), self.position.entry_price * {at}" for name, at in exits if at]
    return f"""\
from jesse.strategies import Strategy


class Bracket(Strategy):
    def should_long(self):
        return {side == "long"} and not ({once} and self.index)

    def should_short(self):
        return {side == "short"} and not ({once} and self.index)

    def should_cancel_entry(self):
        return True

    def go_long(self):
        self.buy = {qty}, self.price * {entry}

    def go_short(self):
        self.sell = {qty}, self.price * {entry}

    def on_open_position(self, order):
        {"; ".join([*placed, more or "pass"])}
"""
