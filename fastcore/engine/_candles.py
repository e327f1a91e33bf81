"""One market's candles in each timeframe, as a strategy sees them at given moments."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastcore.checks import Floats, Ints
from fastcore.engine._steps import Steps, running_candles_nb
from fastcore.indicators import Bars, FormingBars
from fastcore.market import HIGH, LOW, OPEN, TIME, VOLUME
from fastcore.times import MINUTE_MS, TIMEFRAMES


class MarketCandles:
    """Builds a market's bars from its steps, each timeframe once."""

    def __init__(self, steps: Steps) -> None:
        self.steps, self.timeline = steps, steps.timeline
        self._running: dict[str, Floats] = {}
        self._closed: dict[str, Bars] = {}

    def bar_of_step(self, timeframe: str) -> Ints:
        return self.timeline.buckets(TIMEFRAMES[timeframe])[0]

    def closing_steps(self, timeframe: str) -> Ints:
        return self.timeline.buckets(TIMEFRAMES[timeframe])[1]

    def running(self, timeframe: str) -> Floats:
        """Return the bar that is forming, or has just closed, after each step."""
        if timeframe not in self._running:
            length, bar_of, candles = TIMEFRAMES[timeframe] * MINUTE_MS, self.bar_of_step(timeframe), self.steps.candles
            are_bars = length == self.timeline.step_ms and bar_of[-1] == len(bar_of) - 1
            self._running[timeframe] = candles if are_bars else running_candles_nb(candles, bar_of, float(length))
        return self._running[timeframe]

    def closed(self, timeframe: str) -> Bars:
        """Return the closed bars of a timeframe, warm-up included."""
        if timeframe not in self._closed:
            running, steps = self.running(timeframe), self.closing_steps(timeframe)
            self._closed[timeframe] = Bars(running if len(steps) == len(running) else running[steps])
        return self._closed[timeframe]


@dataclass(frozen=True, eq=False)
class Moments:
    """Some moments of a market, at each of which a strategy sees its candles up to the end of a step or into it."""

    market: MarketCandles
    route_timeframe: str  # what a timeframe of None means
    steps: Ints
    lasting: bool = True  # values at these moments are worth caching
    closing: str | None = None  # the timeframe whose bars close at exactly these steps
    # Inside bars: the times, each step's candle so far, and whether the route's orders are still being matched.
    times: Floats | None = None
    partial: Floats | None = None
    in_minute: np.ndarray | None = None
    memo: dict[Any, Any] = field(default_factory=dict)

    def now(self) -> Floats:
        return self.market.timeline.ends[self.steps] if self.times is None else self.times

    def bar_index(self, timeframe: str) -> Ints:
        return self.market.bar_of_step(timeframe)[self.steps]

    def seen(self, timeframe: str) -> Bars | FormingBars:
        """Return the candles of a timeframe as they stand at each moment."""
        closed = self.market.closed(timeframe)
        if self.closing == timeframe:
            return closed
        if timeframe not in self.memo:
            self.memo[timeframe] = FormingBars(closed.rows, self._newest(timeframe), self.bar_index(timeframe))
        return self.memo[timeframe]

    def _newest(self, timeframe: str) -> Floats:
        running, steps, bar_of = self.market.running(timeframe), self.steps, self.market.bar_of_step(timeframe)
        if self.partial is None:
            return running[steps]
        newest, earlier = self.partial.copy(), running[steps - 1]
        newest[:, TIME], newest[:, OPEN] = running[steps, TIME], running[steps, OPEN]
        joins = (steps > 0) & (bar_of[steps - 1] == bar_of[steps])
        for column, join in ((HIGH, np.maximum), (LOW, np.minimum), (VOLUME, np.add)):
            newest[joins, column] = join(newest[joins, column], earlier[joins, column])
        return newest
