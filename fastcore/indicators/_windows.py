"""Runs a whole-series function afresh on every trailing window, for indicators that no ``Recursion`` can hold."""

import zlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from fastcore.checks import Floats, Ints
from fastcore.errors import CodedError

_MAX_BARS_READ = 2_000_000_000  # over all windows of one column, which cannot be interrupted

# Takes a row for each input and the settings. Returns series, of which the last values are the window's answers.
WindowFunction = Callable[[Floats, Floats], tuple[Floats, ...]]


class WindowLoop:
    """The loop is compiled on first use. ``causal`` says that a series' past does not change as bars are added."""

    def __init__(self, function: WindowFunction, outputs: int, causal: bool = True) -> None:
        self._function = register_jitable(error_model="numpy")(function)
        self._outputs = outputs
        self.causal = causal

    def run(self, closed: Floats, newest: Floats, index: Ints, window: int, settings: Floats, head: int) -> Floats:
        """Step ``i`` sees ``closed[:, :index[i]]`` and then ``newest[:, i]``. One window serves the first ``head``."""
        if not window:
            limit_reading(int(index[head - 1 :].sum()))
        values = np.empty((self._outputs, len(index)))
        if len(index):
            self._loop(closed, newest, index, window, settings, head, values)
        return values

    @cached_property
    def _loop(self) -> Any:
        function = self._function

        def loop(
            closed: Floats, newest: Floats, index: Ints, window: int, settings: Floats, head: int, values: Floats
        ) -> None:
            for step in range(head - 1, len(index)):
                start = max(index[step] + 1 - window, 0) if window else 0
                inputs = np.empty((len(closed), index[step] + 1 - start))
                for row in range(len(closed)):
                    old, new = closed[row, start:], inputs[row]
                    for t in range(len(new) - 1):
                        new[t] = old[t]
                    new[-1] = newest[row, step]
                for part, series in enumerate(function(inputs, settings)):
                    for back in range(head if step < head else 1):
                        values[part, step - back] = series[-1 - back]

        return compile_around(function, loop)


def limit_reading(bars: int) -> None:
    if bars > _MAX_BARS_READ:
        message = "An indicator would re-read the whole history at every bar. Give it a window, or fewer bars."
        raise CodedError("not_compilable", message)


def compile_around(inner: Callable[..., Any], loop: Callable[..., None]) -> Any:
    """Compile a loop that closes over ``inner``."""
    # Numba files its cache by name, and does not notice edits to a function in another file.
    with open(inner.__code__.co_filename, "rb") as source:
        loop.__qualname__ = f"{inner.__name__}_{loop.__name__}_{zlib.crc32(source.read()):x}"
    return njit(cache=True, nogil=True, error_model="numpy")(loop)
