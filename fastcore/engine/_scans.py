"""Columns that read their own past, worked out bar by bar."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numba import njit

from fastcore.checks import Floats, Ints
from fastcore.engine._arithmetic import OPERATIONS, is_true, operate
from fastcore.engine._jit import codes, inlined
from fastcore.tree import Apply, Choose, Earlier, Expr, stage

_INPUT, _EARLIER, _CHOOSE = codes(len(OPERATIONS) + 3)[-3:]


@dataclass(frozen=True, eq=False)
class Recurrence:
    """The steps of a ``Scan`` as rows of (operation, a, b, c). An operand is the number of an earlier row."""

    code: Ints
    results: Ints  # the row that gives each step
    inputs: tuple[Expr, ...]  # the market values that the steps read

    def closed(self, column: Callable[[Expr], Floats], count: int) -> Floats:
        """Return a row for each step, with its value as each bar closes."""
        past = np.empty((len(self.results), count))
        _scan_nb(self.code, self.results, self._table(column, count), np.arange(count), past, past)
        return past

    def forming(self, column: Callable[[Expr], Floats], bars: Ints, past: Floats) -> Floats:
        """Return the same at moments inside some bars, given what ``closed`` gave."""
        out = np.empty((len(self.results), len(bars)))
        _scan_nb(self.code, self.results, self._table(column, len(bars)), bars.astype(np.int64), past, out)
        return out

    def _table(self, column: Callable[[Expr], Floats], count: int) -> Floats:
        return np.array([column(expr) for expr in self.inputs], np.float64).reshape(len(self.inputs), count)


@lru_cache(maxsize=256)
def recurrence(steps: tuple[Expr, ...]) -> Recurrence:
    rows: list[tuple[int, ...]] = []
    inputs: list[Expr] = []

    @cache
    def row(expr: Expr) -> int:
        match expr:
            case Earlier(step, bars):
                rows.append((_EARLIER, row(bars), 0, step))
            case Choose(test, then, otherwise) if stage(expr) == "run":
                rows.append((_CHOOSE, row(then), row(otherwise), row(test)))
            case Apply(name, operands) if stage(expr) == "run":
                rows.append((OPERATIONS.index(name), row(operands[0]), row(operands[-1]), 0))
            case _:
                rows.append((_INPUT, 0, 0, len(inputs)))
                inputs.append(expr)
        return len(rows) - 1

    results = np.array([row(step) for step in steps], np.int64)
    return Recurrence(np.array(rows, np.int64), results, tuple(inputs))


@inlined
def _earlier(past: Floats, step: int, bar: int, back: float) -> float:
    return past[step, bar - int(back)] if 1 <= back <= bar else np.nan


@njit(cache=True, nogil=True, error_model="numpy")
def _scan_nb(code: Ints, results: Ints, inputs: Floats, bars: Ints, past: Floats, out: Floats) -> None:
    values = np.zeros(len(code))
    for moment in range(len(bars)):
        for row in range(len(code)):
            operation, a, b, c = code[row, 0], values[code[row, 1]], values[code[row, 2]], code[row, 3]
            if operation == _INPUT:
                values[row] = inputs[c, moment]
            elif operation == _EARLIER:
                values[row] = _earlier(past, c, bars[moment], a)
            elif operation == _CHOOSE:
                values[row] = a if is_true(values[c]) else b
            else:
                values[row] = operate(operation, a, b)
        for step in range(len(results)):
            out[step, moment] = values[results[step]]
