"""Runs a recursive indicator afresh on every trailing window, in Jesse's order of operations.

A recursion is one ``step(t, settings, state, inputs)``, where ``t`` counts from the window's first bar. The loops
around it are compiled for each step on first use. Windows are independent, so neighbours share vector registers.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numba import carray, types, uint64
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from fastcore.checks import Floats, Ints
from fastcore.indicators._windows import compile_around

Five = tuple[float, float, float, float, float]
Settings = tuple[float, float, float]
Inputs = tuple[Floats, ...]
Step = Callable[[int, Settings, Five, Five], Five]
# Fills the states from bar ``window`` on. It leaves NaN in the first state where the window must be replayed, and says
# whether there is any such bar.
Shortcut = Callable[[Inputs, Settings, int, Floats], bool]

_LANES = 128
_START = (0.0, 0.0, 0.0, 0.0, 0.0)


@intrinsic
def _lane_memory(typing_context: Any) -> Any:
    """Stack memory cannot alias the inputs, which is what lets LLVM vectorise the lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(types.float64), size=5 * _LANES)

    return types.CPointer(types.float64)(), build


class Recursion:
    def __init__(self, step: Step, size: int, shortcut: Shortcut | None = None) -> None:
        self._step = register_jitable(forceinline=True, error_model="numpy")(step)
        self._size = size
        self._shortcut = shortcut

    def states(self, inputs: Inputs, settings: Settings, window: int) -> Floats:
        """Return the state after each bar's trailing window, one row for each of its parts."""
        count = len(inputs[0])
        inputs = (inputs * 5)[:5]
        states = np.empty((self._size, count))
        head = window if 0 < window < count else count
        self._scan(inputs, settings, head, states)
        if head < count:
            if self._shortcut is None:
                states[0, head:] = np.nan
            elif not self._shortcut(inputs, settings, window, states):
                return states
            self._replay(inputs, settings, window, states)
        return states

    def advance(self, inputs: Inputs, settings: Settings, ages: Ints, states: Floats) -> Floats:
        """Take each column of ``states`` one bar further, in place. ``ages`` counts the bars it has seen."""
        self._advance((inputs * 5)[:5], settings, ages, states)
        return states

    @cached_property
    def _scan(self) -> Any:
        step, size = self._step, self._size

        def scan(f: Inputs, settings: Settings, stop: int, states: Floats) -> None:
            state = _START
            for t in range(stop):
                state = step(t, settings, state, (f[0][t], f[1][t], f[2][t], f[3][t], f[4][t]))
                for part in range(size):
                    states[part, t] = state[part]

        return compile_around(step, scan)

    @cached_property
    def _advance(self) -> Any:
        step, size = self._step, self._size

        def advance(f: Inputs, settings: Settings, ages: Ints, s: Floats) -> None:
            for i in range(len(ages)):
                state = (s[0, i], s[1 % size, i], s[2 % size, i], s[3 % size, i], s[4 % size, i])
                state = step(
                    ages[i], settings, state if ages[i] else _START, (f[0][i], f[1][i], f[2][i], f[3][i], f[4][i])
                )
                for part in range(size):
                    s[part, i] = state[part]

        return compile_around(step, advance)

    @cached_property
    def _replay(self) -> Any:
        step, size = self._step, self._size

        def replay(f: Inputs, settings: Settings, window: int, states: Floats) -> None:
            f0, f1, f2, f3, f4 = f
            s = carray(_lane_memory(), (5, _LANES))
            first, count = window, states.shape[1]
            while first < count:
                lanes = 0
                while lanes < _LANES and first + lanes < count and np.isnan(states[0, first + lanes]):
                    for part in range(5):
                        s[part, lanes] = 0.0
                    lanes += 1
                for t in range(window if lanes else 0):
                    for lane in range(lanes):
                        i = uint64(first - window + 1 + t + lane)
                        state = (s[0, lane], s[1, lane], s[2, lane], s[3, lane], s[4, lane])
                        state = step(t, settings, state, (f0[i], f1[i], f2[i], f3[i], f4[i]))
                        s[0, lane], s[1, lane], s[2, lane], s[3, lane], s[4, lane] = state
                for part in range(size):
                    for lane in range(lanes):
                        states[part, first + lane] = s[part, lane]
                first += max(lanes, 1)

        return compile_around(step, replay)
