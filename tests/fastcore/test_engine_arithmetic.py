"""The engine's operators and windows against Python's and NumPy's own."""

import math
from decimal import Decimal

import numpy as np
import pytest

from fastcore.engine._arithmetic import OPERATIONS, combine_nb
from fastcore.engine._windows import FUNCTIONS, window_nb
from fastcore.tree import OPERATORS

COUNT = 20_000


def numbers(seed):
    """Prices and quantities of all sizes: short decimals, short decimals less a fee, and arbitrary floats."""
    generator = np.random.default_rng(seed)
    values = generator.uniform(-1, 1, COUNT) * 10.0 ** generator.integers(-3, 9, COUNT)
    return np.choose(generator.integers(0, 3, COUNT), [values, values.round(3), values.round(3) * 0.999])


def combine(name, a, b):
    return combine_nb(OPERATIONS.index(name), a, b)


def test_sums_are_those_of_the_printed_decimals():
    a, b = numbers(0), numbers(1)
    expected = [float(Decimal(repr(x)) + Decimal(repr(y))) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    assert np.sum(expected != a + b) > 1_000
    assert combine("sum_floats", a, b).tolist() == expected


@pytest.mark.parametrize("digits", [0, 2, 3, 8])
def test_python_and_numpy_round_halves_each_in_its_own_way(digits):
    values, places = numbers(2).clip(-1e6, 1e6) / 2, np.full(COUNT, float(digits))
    assert combine("round", values, places).tolist() == [round(value, digits) for value in values.tolist()]
    assert np.array_equal(combine("round_numpy", values, places), values.round(digits))


TWINS = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "pow": np.power},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal},
    **{"ne": np.not_equal, "floordiv": np.floor_divide, "neg": np.negative, "int": np.trunc, "atan": np.arctan},
    **{"and": lambda a, b: a and b, "or": lambda a, b: a or b, "not": lambda a: not a, "bool": bool},
    **{"min": min, "max": max},
}


@pytest.mark.parametrize("name", sorted((OPERATORS.keys() & OPERATIONS) - {"round", "round_numpy", "sum_floats"}))
def test_an_operator_agrees_with_its_twin_on_awkward_values(name):
    awkward = [0.0, 1.0, -1.0, 0.1, 2.5, -7.3, 24.0, 1e9, math.nan]
    a, b = (grid.ravel() for grid in np.meshgrid(awkward, awkward))
    twin = TWINS.get(name) or getattr(np, name)
    with np.errstate(all="ignore"):
        expected = [float(twin(*pair[: OPERATORS[name]])) for pair in zip(a, b, strict=True)]
    np.testing.assert_allclose(combine(name, a, b), expected, rtol=1e-14)


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("length", [1, 7, 20, 200])
def test_a_window_with_a_forming_bar_equals_numpy_bit_for_bit(function, length):
    closed, newest, index = numbers(3)[:400], numbers(4)[:800], np.arange(800) // 2
    closed[30] = np.nan
    windows = (np.append(closed[:at], value)[-length:] for at, value in zip(index, newest, strict=True))
    expected = [getattr(np, function)(window) for window in windows]
    np.testing.assert_array_equal(window_nb(FUNCTIONS.index(function), closed, newest, index, length), expected)
