"""Disguises a market, because models remember history."""

import math
from dataclasses import dataclass, field
from random import Random

import numpy as np

from fastcore.checks import Floats
from fastcore.market import OPEN, TIME, VOLUME
from fastcore.times import DAY_MS, date_ms

_MASKED_START = date_ms("2101-01-01")
_DIGITS = 7  # more would give away the real tick size


@dataclass(frozen=True)
class Disguise:
    """What is shown of one symbol: times are moved by ``shift``, and prices and volumes are multiplied."""

    name: str
    shift: int = 0
    price: float = 1.0
    volume: float = 1.0

    def apply(self, rows: Floats) -> Floats:
        if not self.shift:
            return rows
        values = rows[:, OPEN:] * [self.price, self.price, self.price, self.price, self.volume]
        scale = 10.0 ** (_DIGITS - 1 - np.floor(np.log10(np.where(values > 0, values, 1))))
        return np.column_stack((rows[:, TIME] + self.shift, np.round(values * scale) / scale))


@dataclass
class Mask:
    """It depends only on the settings and on candles that the clock has reached by the time they are used."""

    symbols: list[str]
    start: int
    step: int
    kept: dict[str, list[float]] = field(default_factory=dict)  # factors of a desk that has begun, by real symbol

    def __post_init__(self) -> None:
        self._seed = repr((sorted(self.symbols), self.start, self.step))
        order = Random(self._seed).sample(sorted(self.symbols), len(self.symbols))
        self._names = {symbol: f"ASSET{n:0{len(str(len(order)))}}" for n, symbol in enumerate(order, 1)}
        grid = math.lcm(7 * DAY_MS, self.step)  # weekdays and bar boundaries stay
        self.shift = (_MASKED_START - self.start) // grid * grid or grid

    def disguise(self, symbol: str, rows: Floats) -> Disguise:
        if symbol not in self.kept and len(rows):
            random, earlier = Random(self._seed + symbol), int(rows[:, TIME].searchsorted(self.start))
            first_open = rows[max(rows[:, TIME].searchsorted(self.start, "right") - 1, 0), OPEN]
            usual_volume = rows[max(earlier - 20, 0) : max(earlier, 1), VOLUME].mean() or 1.0
            self.kept[symbol] = [random.uniform(20, 200) / float(first_open), random.uniform(1e5, 1e6) / usual_volume]
        return Disguise(self._names[symbol], self.shift, *map(float, self.kept.get(symbol, ())))
