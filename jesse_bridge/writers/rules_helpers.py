"""Methods that the source of rules gains when it needs them. Their text is hashed into trial keys: never edit one.

A *series* is a method ``(symbol, end)`` that gives an expression's value on any symbol at any closing time in ms.
"""

import re

HELPERS = {
    "candles_then": '''\
def candles_then(self, timeframe, bars_ago):
    """The candles of another timeframe as they stood when an earlier bar of this route closed."""
    own = self.candles[:len(self.candles) - bars_ago]
    other = self.get_candles(self.exchange, self.symbol, timeframe)
    length = utils.timeframe_to_one_minutes(timeframe) * 60_000
    end = own[-1, 0] + utils.timeframe_to_one_minutes(self.timeframe) * 60_000
    closed = other[other[:, 0] + length <= end]
    part = own[own[:, 0] >= end - end % length]
    if len(part) == 0:
        return closed
    forming = [end - end % length, part[0, 1], part[-1, 2], part[:, 3].max(), part[:, 4].min(), part[:, 5].sum()]
    return np.vstack([closed, forming])''',
    "bar_length": """\
def bar_length(self):
    return utils.timeframe_to_one_minutes(self.timeframe) * 60_000""",
    "bar_end": '''\
def bar_end(self, bars_ago=0):
    """When a bar of this route closed."""
    return self.candles[-1 - bars_ago][0] + self.bar_length()''',
    "candles_until": '''\
def candles_until(self, symbol, end):
    """A symbol's candles of this route's timeframe that had closed by a time."""
    known = self.shared_vars.setdefault(('candles', self.timeframe), {})  # the routes share the work
    if end > known.get(symbol, (0,))[0]:
        known[symbol] = min(end, self.time), self.get_candles(self.exchange, symbol, self.timeframe)
    candles = known[symbol][1]
    if len(candles) == 0 or candles[-1, 0] < end:
        return candles
    return candles[:bisect.bisect_left(candles[:, 0], end)]''',
    "candles_on": '''\
def candles_on(self, timeframe, symbol, end):
    """A symbol's candles of another timeframe as they stood at a time. The newest may have been forming."""
    other = self.get_candles(self.exchange, symbol, timeframe)
    length = utils.timeframe_to_one_minutes(timeframe) * 60_000
    closed = other[:bisect.bisect_right(other[:, 0], end - length)]
    own = self.candles_until(symbol, end)
    part = own[bisect.bisect_left(own[:, 0], end - end % length):]
    if len(part) == 0:
        return closed
    forming = [end - end % length, part[0, 1], part[-1, 2], part[:, 3].max(), part[:, 4].min(), sum(part[:, 5])]
    return np.vstack([closed, forming])''',
    "funding_paid": '''\
def funding_paid(self, symbol, end):
    """The funding rate last paid by a time, or NaN if none was paid in the eight hours before it."""
    if not hasattr(self, 'funding_events'):
        raise ValueError('Jesse keeps no funding history. Set funding_events to {symbol: array of (ms, rate) rows}.')
    events = self.funding_events[symbol]
    paid = bisect.bisect_right(events[:, 0], end)
    return events[paid - 1, 1] if paid and end - events[paid - 1, 0] <= 28_800_000 else np.float64('nan')''',
    "newest": """\
def newest(self, candles):
    return candles[-1] if len(candles) else np.full(6, np.nan)""",
    "indicator": '''\
def indicator(self, function, candles, output=None, **arguments):
    """An indicator's value, or NaN while there are too few candles for it."""
    if len(candles) < (2 if function is ta.sar else 1):
        return np.float64('nan')
    try:
        value = function(candles, **arguments)
    except (IndexError, ValueError):
        return np.float64('nan')
    return np.float64(getattr(value, output) if output else value)''',
    "earlier": """\
def earlier(self, series, bars_ago, symbol, end):
    candles = self.candles_until(symbol, end)
    if len(candles) <= bars_ago:
        return np.float64('nan')
    return series(symbol, candles[-1 - bars_ago, 0] + self.bar_length() if bars_ago else end)""",
    "last_values": '''\
def last_values(self, series, count, symbol, end):
    """A series' values at a symbol's last closes. Each is worked out once."""
    times, values = self.vars.setdefault((series.__name__, symbol), ([], []))
    opened = self.candles_until(symbol, end)[:, 0]
    for time in opened[bisect.bisect_right(opened, times[-1]) if times else 0:]:
        times.append(time)
        values.append(series(symbol, time + self.bar_length()))
    stop = bisect.bisect_left(times, end)
    return np.array(values[max(stop - count, 0):stop] or [np.nan], dtype=float)''',
    "as_candles": '''\
def as_candles(self, series, symbol, end):
    """Candles whose prices are a series' values, without the bars on which it has none."""
    candles = self.candles_until(symbol, end)
    values = self.last_values(series, jh.get_config('env.data.warmup_candles_num', 240) or len(candles), symbol, end)
    if not np.isfinite(values[-1]):
        return candles[:0]
    if not np.isfinite(values).all():
        values = self.last_values(series, len(candles), symbol, end)
    rows = candles[-len(values):].copy()
    rows[:, 1:5] = values[:, None]
    return rows[np.isfinite(values)]''',
    "rank": '''\
def rank(self, series, symbol, end):
    """A symbol's place among the routes' symbols, highest first. The routes share the work."""
    known = self.shared_vars.setdefault((series.__func__, self.timeframe), {})
    if end not in known:
        if len(known) >= 10_000:
            del known[next(iter(known))]
        values = {
            route.symbol: series(route.symbol, end)
            for route in self.routes
            if self.newest(self.candles_until(route.symbol, end))[0] == end - self.bar_length()
        }
        ranked = sorted((name for name in values if not np.isnan(values[name])), key=lambda name: -values[name])
        known[end] = {name: place for place, name in enumerate(ranked, 1)}
    return np.float64(known[end].get(symbol, np.nan))''',
}


def helpers_for(code: str) -> list[str]:
    """Return the helpers that ``code`` calls, and those that they call."""
    needed: set[str] = set()
    for name, text in reversed(HELPERS.items()):  # each calls only earlier ones
        if re.search(rf"\bself\.{name}\(", code):
            needed.add(name)
            code += text
    return [text for name, text in HELPERS.items() if name in needed]
