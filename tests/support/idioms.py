"""Idioms of Python strategies. Each is the body of ``probe()``, whose answer on every bar becomes a trade's size."""

from textwrap import dedent, indent

PROBE = """
import bisect
import copy
import heapq
import math
import operator
import statistics
from collections import defaultdict, deque, namedtuple
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import arrow
import numpy as np
import pandas as pd
import jesse.helpers as jh
import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy, cached

Point = namedtuple("Point", "x y")
LOG, TOTALS = [], {{"ups": 0}}
WEIGHTS = {{"near": 3, "far": 1}}


@dataclass
class Zone:
    top: float
    prices: list = field(default_factory=list)


class Tracker:
    def __init__(self, start):
        self.total = start

    def add(self, amount):
        self.total += amount
        return self.total


class Probe(Strategy):
    LEVELS = [0.2, 0.5, 0.8]

    def __init__(self):
        super().__init__()
        self.kept, self.seen, self.tracker = None, [], Tracker(1)
        self.recent = deque(maxlen=4)

    def hyperparameters(self):
        return [
            {{"name": "n", "type": int, "min": 3, "max": 12, "default": 7}},
            {{"name": "long", "type": int, "min": 20, "max": 90, "default": 40}},
        ]

    def probe(self):
        c, o, h, l, v = (self.candles[:, column] for column in (2, 1, 3, 4, 5))
        n, long, up = self.hp["n"], self.hp["long"], self.close > self.open
{body}

    def should_long(self):
        return True

    def go_long(self):
        value = float(self.probe())
        self.buy = (2 + math.sin(value) if math.isfinite(value) else 4) / 1000, self.price

    def update_position(self):
        self.liquidate()
"""


def probe_source(body):
    text = dedent(body).strip()
    return PROBE.format(body=indent(text if "\n" in text or text.startswith("return") else f"return {text}", " " * 8))


IDIOMS = {
    # Python's values
    "numpy booleans add as or": "up + (self.close > c[-2])",
    "python booleans add up": "bool(up) + bool(self.close > c[-2]) + sum([up, up])",
    "a numpy boolean is not True": "(up is True) + 2 * (bool(up) is True) + 4 * (~up)",
    "and and or give an operand": "(up and self.high - self.low) or (None or 0.25)",
    "nan is true and unordered": "bool(np.nan if up else 0) + 2 * (ta.sma(self.candles, 300) < 1)",
    "max keeps a first nan only": "max(np.nan if up else 1.0, 2) + min(5, np.nan) * 0",
    "floor division and modulo": "(self.open - self.close) // 7 + (self.open - self.close) % 3 + int(o[-1] - c[-1])",
    "rounding": "round(self.close / 8, 2) + round(float(self.close) / 8, 2) + round(self.close / 2) + np.ceil(h[-1])",
    "numpy divides by zero": "self.close / (self.index % 3)",
    "chained comparisons": "l[-2] < self.close <= h[-2] != 0",
    "math": "math.atan(c[-1] / c[-5]) + math.log10(v[-1] + 1) + math.exp(-n) + 2 ** (self.index % 4) + math.pi",
    "closeness": "math.isclose(c[-1], c[-2], rel_tol=1e-3) + 2 * np.isclose(c[-1], o[-3], rtol=2e-3)",
    # Arrays
    "slices of slices": "c[-30:][5:][:-2][-n:].mean() + c[-20:][:5].max() + h[-long:-n][0]",
    "halves of a window": "np.mean(v[-long:][: long // 2]) - np.mean(v[-long:][long // 2 :])",
    "positions from the length": "c[len(c) - 3] - self.candles[self.candles.shape[0] - n, 1]",
    "a lookback capped by history": "np.min(l[-min(15, len(self.candles)) :]) + h[max(0, len(h) - 9) :].max()",
    "true range by hand": "np.maximum(h[1:] - l[1:], np.abs(h[1:] - c[:-1]))[-n:].mean()",
    "a mask": "v[-10:][c[-10:] > o[-10:]].sum()",
    "a demeaned window": "np.sum((c[-n:] - c[-n:].mean()) ** 3) / 1e6 + utils.z_score(c[-20:])[-1]",
    "dispersion": "np.var(c[-long:]) / 1e3 + np.std(c[-10:], ddof=1) + np.median(v[-n:]) + np.ptp(h[-5:])",
    "order statistics": "np.percentile(v[-n:], 80) + np.median([c[-1], o[-2], h[-3], l[-4]]) + sorted(v[-6:])[1]",
    "a fitted line": "np.polyfit(np.arange(n), c[-n:], 1)[0] + np.corrcoef(c[-12:], v[-12:])[0, 1]",
    "weights": "np.average(c[-4:], weights=[1, 2, 3, 4]) + np.dot(c[-n:], v[-n:]) / v[-n:].sum()",
    "an index from argmin": "h[-15:][np.argmin(l[-15:])] + np.argmax([c[-1], o[-1], c[-3]])",
    "a column as a list": """
        closes = [candle[2] for candle in self.candles]
        return closes[-2] + sum(closes[-n:]) + ta.sma(np.array(closes), 4) if closes else 0
    """,
    "a roll": "(c - np.roll(c, 1))[-n:].max() + np.roll(h[-4:], 1)[0]",
    "a step": "c[-9::2].sum() + c[-6:][::-1][1]",
    "nan-aware reductions": "np.nanmax(np.where(c > o, c, np.nan)[-3:]) + np.nanmean(np.where(c > o, v, np.nan)[-4:])",
    "builtin max of a series": "max(np.where(c > o, c, np.nan)[-3:])",
    "any and all": "any(c[-3:] > o[-3:]) + 2 * all(np.diff(c[-3:]) > 0) + 4 * np.any((c > o)[-n:] & (v > 300)[-n:])",
    # Indicators
    "windowed is not sequential": "(ta.ema(self.candles, 150) - ta.ema(self.candles, 150, 'close', True)[-1])",
    "an indicator of a slice": "ta.ema(self.candles[-50:], 30) + ta.rsi(self.candles[-40:-2], n)",
    "sequential on a slice": "ta.ema(self.candles[-50:-1], 30, sequential=True)[-3]",
    "a slice as long as the period": "ta.ema(self.candles[-30:], 30, sequential=True)[-3] + ta.cmo(self.candles[-20:])",
    "a revised indicator of a slice": "np.mean(ta.rma(self.candles[-40:], 20, sequential=True)[-2:])",
    "an indicator of a series": "ta.ema((h + l) / 2, 100) + ta.stddev(v, n) + ta.sma(c[:-1], 5)",
    "an average of an indicator": "utils.signal_line(ta.atr(self.candles, n, sequential=True), 5)[-2]",
    "a period chosen by the market": "ta.sma(self.candles, (5 if up else n) * 2)",
    "a revised indicator": "np.nansum(ta.er(self.candles, 5, sequential=True)[-3:])",
    "crossing a level": "utils.crossed(ta.rsi(self.candles, 3, sequential=True), 50, sequential=True)[-n:].sum()",
    "a larger timeframe": """
        big = self.get_candles(self.exchange, self.symbol, "2h")
        return big[-1][3] - big[-2, 4] + np.mean(big[-n:, 2]) + ta.rsi(big[:-1], 5) + len(big)
    """,
    "a backward slice": "list(h[-1:-6:-1]).index(max(h[-5:])) + c[-2:-9:-3].sum() + min(l[: -n - 1 : -1])",
    "closed bars only": """
        big = self.get_candles(self.exchange, self.symbol, "2h")
        big = big[big[:, 0] + 7_200_000 <= self.time]
        return big[-1, 3] + ta.ema(big, 5)
    """,
    # Containers and calls
    "dicts": """
        scores = {name: weight * (c[-1] - c[-1 - weight]) for name, weight in WEIGHTS.items()}
        if up:
            scores["bonus"] = 5
        return sum(scores.values()) + scores.get("bonus", -1) + len(scores) + (max(scores, key=scores.get) == "far")
    """,
    "a list built under conditions": """
        peaks = []
        for i in range(-12, -1):
            if h[i] > h[i - 1] and h[i] > h[i + 1]:
                peaks.append((i, h[i]))
        if len(peaks) < 2:
            return 0
        return peaks[-1][1] - peaks[0][1] + peaks[-2][0] + np.mean([price for _, price in peaks[-2:]])
    """,
    "an alias of a list": """
        def note(values, *more, scale=1):
            values.extend(x * scale for x in more)
        first = [1]
        second = first
        note(second, c[-1], o[-1], scale=2)
        head, *rest = first
        return sum(rest) + head + Point(y=2, x=v[-1]).x
    """,
    "the nearest level": "min(self.LEVELS, key=lambda level: abs(level - (self.close - self.low) / 300))",
    "the first match": "next((i for i in range(1, n) if c[-i] < o[-i]), -1)",
    "a generator stops early": "any(1 / (3 - i) > 0 for i in range(5))",
    # Loops
    "for with else and continue": """
        for i in range(1, 5):
            if c[-i] < o[-i]:
                continue
            if v[-i] > v[-i - 1]:
                break
        else:
            return -1
        return i
    """,
    "a long loop": """
        level = c[-long]
        for price in c[-long:]:
            level += 0.1 * (price - level)
        return level
    """,
    "a long search": """
        for i in range(len(l) - 3, len(l) - 200, -1):
            if l[i] < min(l[i - 2 : i]) and l[i] < l[i + 1 : i + 3].min():
                return len(l) - i + l[i]
        return 0
    """,
    "nested long loops": """
        count = 0
        for i in range(1, long):
            for j in range(i, long):
                if c[-i] > c[-j]:
                    count += 1
                    break
        return count
    """,
    "a long sum on a larger timeframe": """
        big = self.get_candles(self.exchange, self.symbol, "2h")
        return sum(bar[3] - bar[4] for bar in big[-long:] if bar[2] > bar[1])
    """,
    "while": """
        back = 1
        while back < 30 and (c[-back] > o[-back]) == up:
            back += 1
        return back
    """,
    # Exceptions
    "a caught division": """
        try:
            ratio = 6 / (self.index % 3)
            self.vars["good"] = self.vars.get("good", 0) + 1
        except (KeyError, ZeroDivisionError):
            ratio = -1
        return ratio + self.vars.get("good", 0)
    """,
    "a caught None and a caught key": """
        def risky():
            if self.index % 5 == 0:
                raise ValueError("fifth")
            return (self.close if up else None) + {1: 1, 2: 2, 0: 3}[self.index % 4]
        try:
            try:
                return risky()
            except TypeError:
                return 1
        except LookupError:
            return 2
        except Exception:
            return 3
    """,
    # State
    "a swap reads the old values": """
        self.vars["a"], self.vars["b"] = self.vars.get("b", 1), self.vars.get("a", 2) + up
        return self.vars["a"] * 2 + self.vars["b"]
    """,
    "a read before a write": """
        def bump():
            self.tracker.add(1)
            return 0.5
        return self.tracker.total + bump() + self.tracker.total
    """,
    "a kept tuple or None": """
        old, self.kept = self.kept, (self.high, self.low) if up else None
        return old[0] - old[1] if old else 0
    """,
    "a kept dict changed through an alias": """
        state = self.vars.setdefault("state", {"wins": 0})
        state["wins"] += up
        if self.index % 7 == 0:
            state["mark"] = self.close
        elif self.index % 7 == 3:
            state.pop("mark", None)
        return self.vars["state"]["wins"] + state.get("mark", 0) + ("mark" in state)
    """,
    "a list trimmed with pop": """
        self.seen.append(self.close)
        if len(self.seen) > n:
            self.seen.pop(0)
        return np.mean(self.seen) + self.seen[0] - self.seen[-1]
    """,
    "a list trimmed with a slice": """
        self.seen.append({"up": up, "price": self.close})
        self.seen = self.seen[-3:]
        return sum(entry["price"] for entry in self.seen if entry["up"])
    """,
    "containers of the module": """
        LOG.append((self.time, self.close))
        TOTALS["ups"] += up
        return TOTALS["ups"] + len(LOG) + LOG[-1][1]
    """,
    "flags in a kept list": """
        if self.index % 10 == 0:
            self.vars["hit"] = [False] * 3
        for place, level in enumerate(self.LEVELS):
            if not self.vars["hit"][place] and self.close - self.open > 500 * level:
                self.vars["hit"][place] = True
        return sum(self.vars["hit"]) + 5 * self.vars["hit"][-1]
    """,
    "a deque": """
        if up:
            self.recent.append(self.volume)
        return max(self.recent, default=0) + len(self.recent) + (self.recent[-2] if len(self.recent) > 1 else 0)
    """,
    "a kept array": """
        old = self.kept[-2] if self.kept is not None else 0
        self.kept = ta.rsi(self.candles, sequential=True)
        return old + self.kept[-1]
    """,
    "a list that only a log reads": """
        self.seen.append(f"{self.symbol} {self.close:.2f} {datetime.now()}")
        self.log(self.seen[-1])
        return self.close
    """,
    # Arrays that a loop fills
    "an array filled from each bar alone": """
        shares = np.zeros(len(c))
        for i in range(len(c)):
            if c[i] > o[i]:
                shares[i] = (c[i] - l[i]) / (h[i] - l[i])
        return shares[-1] + 2 * shares[-2] + np.mean(shares[-n:])
    """,
    "arrays filled from earlier bars": """
        gains = np.full(len(c), 0.25)
        spans = np.zeros_like(gains)
        for i in range(n, len(spans)):
            step = self.candles[i, 2] - self.candles[i - 1][2]
            spans[i] = np.max(h[i - n + 1 : i + 1]) - np.mean(l[i - n : i]) + c[i - n]
            if step < 0:
                continue
            gains[i] = step / self.hp["n"]
        return gains[-1] + spans[-3] + gains[n - 1] + spans[n] + spans[0] + ta.sma(gains, 5)
    """,
    "a filled array forgets what is known of the newest bar": """
        if self.close > self.open:
            rises = np.ones(len(c))
            for i in range(len(c)):
                rises[i] = 3 if c[i] > o[i] else v[i]
            return rises[-2] + rises[-3]
        return 0
    """,
    "a place among sorted values": """
        ordered = np.sort(c[-n:])
        places = np.searchsorted(ordered, c[-2]) + np.searchsorted(ordered, c[-1], side="right") / 16
        return places + np.searchsorted([1, 2, 2], 2 if up else np.nan) / 7
    """,
    # Time
    "the calendar": """
        now = datetime.utcfromtimestamp(self.current_candle[0] / 1000) - timedelta(hours=5)
        return now.year + now.month * 0.1 + now.day * 0.01 + now.isoweekday() * 7 + now.hour + now.minute / 100
    """,
    "sessions and days": """
        now = datetime.fromtimestamp(self.time / 1000, timezone.utc)
        new_day, self.kept = jh.timestamp_to_date(self.time) != self.kept, now.strftime("%Y-%m-%d")
        since = (now - now.replace(hour=0, minute=0)).total_seconds()
        return (time(9, 30) <= now.time() < time(16)) + 2 * new_day + since + arrow.get(self.time / 1000).weekday()
    """,
    "the hour as text": """
        now = datetime.utcfromtimestamp(self.time / 1000)
        return (now.strftime("%H") == "07") + 2 * (now.strftime("%M") != "00") + 4 * (now.strftime("%d") in ("07",))
    """,
    "a long table": "tuple((k, k * k % 17) for k in range(50))[self.index - 9][1] + [k % 5 for k in range(95)][long]",
    "time zones": """
        utc = datetime.fromtimestamp(self.time / 1000, timezone.utc) + timedelta(days=46, hours=12)
        york, delhi = utc.astimezone(ZoneInfo("America/New_York")), timezone(timedelta(hours=5, minutes=30))
        return york.hour + york.day / 7 + datetime.fromtimestamp(self.time / 1000, tz=delhi).minute
    """,
    "the timeframe": "ta.sma(self.candles, 1440 // jh.timeframe_to_one_minutes(self.timeframe) + 2)",
    # The account
    "the account": "self.balance + self.available_margin * self.fee_rate + self.portfolio_value + self.trades_count",
    "metrics": """
        if not self.metrics or self.metrics["total"] < 6:
            return self.metrics.get("current_streak", 9) + self.metrics["win_rate"]
        names = "win_rate current_streak winning_streak losing_streak expectancy net_profit_percentage gross_loss fee"
        return sum(self.metrics[name] for name in names.split()) + self.metrics["ratio_avg_win_loss"]
    """,
    "Jesse's counters, set by hand": """
        if self.index % 4 == 0:
            self.last_trade_index, self.trades_count = -5, self.trades_count + 10
        return self.last_trade_index + self.trades_count / 7
    """,
    "recent trades": """
        before_last = self.trades[-2].exit_price if len(self.trades) > 1 else 0
        return before_last + sum(trade.pnl for trade in self.trades[-5:] if trade.pnl < 0)
    """,
    "sizing": "utils.risk_to_qty(9000, 2, self.close, utils.limit_stop_loss(self.close, l[-1] - 1, 'long', 0.2), 5)",
}

# These end the run in Jesse on some bar, so they must in the engine too.
FAILURES = {
    "python divides by zero": "float(self.close) / (self.index % 9 - 8)",
    "None is ordered": "(None if self.index == 20 else 1) > 0",
    "int of nan": "int(np.nan if self.index == 20 else 1.5)",
    "an unused failure": "x = math.sqrt(20 - self.index)\nreturn 1",
    "an unused size": "x = utils.size_to_qty(np.nan if self.index == 20 else 1, 5)\nreturn 1",
    "a missing key": "self.vars['never'] if self.index == 20 else 1",
    "an unbound local": "if self.index != 20:\n    x = 1\nreturn x",
    "an index before the first bar": "c[-5000]",
    "an assertion": "assert self.index < 20\nreturn 1",
    "the truth of an array": "1 if c > o else 0",
    "an element of a single value": "ta.rsi(self.candles)[-1]",
}
