"""What a strategy sees at each step, so that one formula serves closed bars and a forming higher timeframe."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fastcore.checks import Floats, Ints
from fastcore.indicators import _rolling
from fastcore.indicators._bars import Bars, FormingBars, shifted
from fastcore.indicators._recursion import Inputs, Recursion, Settings
from fastcore.indicators._windows import WindowLoop

Formula = Callable[["View"], Floats]


class View(ABC):
    """Every method answers with one value for each step, along the last axis."""

    window: int  # how many bars the indicator is given; 0 for all
    sequential: bool = False  # whether Jesse is asked for a series
    later: int = 0  # bars that Jesse's array holds after this step, when an earlier element of it is read

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def positions(self) -> Ints:
        """How many bars come before the newest."""

    @abstractmethod
    def source(self, name: str, lag: int = 0) -> Floats:
        """A series ``lag`` bars before the newest, whether or not the window reaches that far."""

    @abstractmethod
    def oldest(self, name: str) -> Floats:
        """The first value of each window."""

    @abstractmethod
    def earlier(self, formula: Formula, lag: int, window: int) -> Floats:
        """The formula's value on the ``window`` closed bars that end ``lag`` bars before the newest."""

    @abstractmethod
    def extreme(self, name: str, period: int, pick: np.ufunc) -> Floats:
        """The highest or lowest of the last bars, whether or not the window reaches that far."""

    @abstractmethod
    def run(self, recursion: Recursion, inputs: Callable[["View"], Inputs], settings: Settings) -> Floats:
        """The recursion's states after each window."""

    @abstractmethod
    def each_window(self, loop: WindowLoop, inputs: Callable[["View"], Inputs], settings: tuple[float, ...]) -> Floats:
        """The last values of the loop's function on each window."""

    @abstractmethod
    def recent(self, formula: Callable[[Bars], Floats], needs: int, minimum: int) -> Floats:
        """A series formula that reads only the last ``needs`` bars, and is NaN with fewer than ``minimum``."""

    @abstractmethod
    def require(self, values: Floats, minimum: int) -> Floats:
        """Blank, in place, the steps that see fewer than ``minimum`` bars."""

    @abstractmethod
    def rows(self, step: int) -> Floats:
        """The window of one step."""

    def counts(self) -> Ints:
        """How many bars each window holds."""
        return np.minimum(self.positions() + 1, self.window) if self.window else self.positions() + 1

    def replay(self, formula: Callable[[Bars], Floats], steps: Ints, values: Floats) -> Floats:
        """Overwrite ``values`` at a few steps with a series formula's last value on their own windows."""
        for step in steps:
            values[..., step] = formula(Bars(self.rows(step)))[..., -1]
        return values


class ClosedView(View):
    def __init__(self, bars: Bars, window: int, later: int = 0) -> None:
        self.bars = bars
        self.window = window
        self.later = later

    def __len__(self) -> int:
        return len(self.bars)

    def positions(self) -> Ints:
        return np.arange(len(self.bars))

    def source(self, name: str, lag: int = 0) -> Floats:
        return shifted(self.bars.source(name), lag)

    def oldest(self, name: str) -> Floats:
        return self.bars.source(name)[self.positions() + 1 - self.counts()]

    def earlier(self, formula: Formula, lag: int, window: int) -> Floats:
        return shifted(formula(ClosedView(self.bars, window)), lag)

    def extreme(self, name: str, period: int, pick: np.ufunc) -> Floats:
        return _rolling.extreme(self.bars.source(name), period, pick)

    def run(self, recursion: Recursion, inputs: Callable[[View], Inputs], settings: Settings) -> Floats:
        return recursion.states(inputs(self), settings, self.window)

    def each_window(self, loop: WindowLoop, inputs: Callable[[View], Inputs], settings: tuple[float, ...]) -> Floats:
        series, head = np.stack(inputs(self)), min(self.window or len(self), len(self)) if loop.causal else 1
        return loop.run(series, series, self.positions(), self.window, np.array(settings, np.float64), head)

    def recent(self, formula: Callable[[Bars], Floats], needs: int, minimum: int) -> Floats:
        values = formula(self.bars)
        if 0 < self.window < minimum:
            values[:] = np.nan
        elif 0 < self.window < needs:
            self.replay(formula, np.arange(self.window, len(self)), values)
        return values

    def require(self, values: Floats, minimum: int) -> Floats:
        values[..., : None if 0 < self.window < minimum else max(minimum - 1, 0)] = np.nan
        return values

    def rows(self, step: int) -> Floats:
        return self.bars.rows[max(step + 1 - self.window, 0) if self.window else 0 : step + 1]


class FormingView(View):
    def __init__(self, bars: FormingBars, window: int) -> None:
        self.bars = bars
        self.window = window

    def __len__(self) -> int:
        return len(self.bars)

    def positions(self) -> Ints:
        return self.bars.index

    def before(self, closed_values: Floats, lag: int) -> Floats:
        """Pick, for each step, the value of the closed bar ``lag`` places before the newest."""
        padded = np.concatenate((np.full((*closed_values.shape[:-1], 1), np.nan), closed_values), axis=-1)
        return padded.take(np.maximum(self.bars.index - lag + 1, 0), axis=-1)

    def source(self, name: str, lag: int = 0) -> Floats:
        return self.before(self.bars.closed.source(name), lag) if lag else self.bars.newest.source(name)

    def oldest(self, name: str) -> Floats:
        counts = self.counts()
        closed = np.append(self.bars.closed.source(name), np.nan)
        return np.where(counts == 1, self.source(name), closed[self.bars.index + 1 - counts])

    def earlier(self, formula: Formula, lag: int, window: int) -> Floats:
        if not lag:
            return formula(FormingView(self.bars, window))
        return self.before(formula(ClosedView(self.bars.closed, window)), lag)

    def extreme(self, name: str, period: int, pick: np.ufunc) -> Floats:
        if period == 1:
            return self.source(name).copy()
        return pick(self.earlier(lambda view: view.extreme(name, period - 1, pick), 1, 0), self.source(name))

    def run(self, recursion: Recursion, inputs: Callable[[View], Inputs], settings: Settings) -> Floats:
        states = self.earlier(lambda view: view.run(recursion, inputs, settings), 1, max(self.window - 1, 0))
        return recursion.advance(inputs(self), settings, self.counts() - 1, states)

    def each_window(self, loop: WindowLoop, inputs: Callable[[View], Inputs], settings: tuple[float, ...]) -> Floats:
        closed, newest = np.stack(inputs(ClosedView(self.bars.closed, self.window))), np.stack(inputs(self))
        return loop.run(closed, newest, self.bars.index, self.window, np.array(settings, np.float64), 1)

    def recent(self, formula: Callable[[Bars], Floats], needs: int, minimum: int) -> Floats:
        # Each step's last bars are laid end to end, so that one call of the formula serves many steps.
        counts, index, closed = self.counts(), self.bars.index, self.bars.closed.rows
        values = formula(self.bars.newest)
        values[:] = np.nan
        full = np.flatnonzero(counts >= needs)
        batch = max(1, 2**15 // needs)
        for first in range(0, len(full), batch):
            steps = full[first : first + batch]
            rows = np.empty((len(steps), needs, 6))
            rows[:, :-1] = closed[index[steps, None] + np.arange(1 - needs, 0)]
            rows[:, -1] = self.bars.newest.rows[steps]
            values[..., steps] = formula(Bars(rows.reshape(-1, 6)))[..., needs - 1 :: needs]
        return self.replay(formula, np.flatnonzero((counts >= minimum) & (counts < needs)), values)

    def require(self, values: Floats, minimum: int) -> Floats:
        values[..., self.counts() < minimum] = np.nan
        return values

    def rows(self, step: int) -> Floats:
        index = self.bars.index[step]
        start = max(index + 1 - self.window, 0) if self.window else 0
        return np.concatenate((self.bars.closed.rows[start:index], self.bars.newest.rows[step : step + 1]))
