"""The operators of the tree on floats, with Python's and Jesse's rounding."""

# ruff: noqa: E701 (tables of one-line cases)

import math

import numpy as np
from numba import njit

from fastcore.checks import Floats
from fastcore.engine._jit import codes, inlined, kernel
from fastcore.engine._memory import NONE

# The commonest come first. ``nonzero`` is the engine's own: its operand, or NaN in place of zero.
OPERATIONS = (
    "add", "sub", "mul", "div", "lt", "le", "gt", "ge", "eq", "ne", "and", "or", "not", "min", "max",
    "bool", "neg", "abs", "isnan", "isfinite", "minimum", "maximum", "floordiv", "mod", "pow", "sign",
    "round", "round_numpy", "sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "atan", "tanh", "sum_floats",
    "int", "floor", "ceil", "nonzero",
)  # fmt: skip
(
    ADD, SUB, MUL, DIV, LT, LE, GT, GE, EQ, NE, AND, OR, NOT, MIN, MAX,
    BOOL, NEG, ABS, ISNAN, ISFINITE, MINIMUM, MAXIMUM, FLOORDIV, MOD, POW, SIGN,
    ROUND, ROUND_NUMPY, SQRT, EXP, LOG, LOG2, LOG10, SIN, COS, TAN, ATAN, TANH, SUM_FLOATS,
    INT, FLOOR, CEIL, NONZERO,
) = codes(len(OPERATIONS))  # fmt: skip
MUST_BE_FINITE = OPERATIONS[INT:]  # Python raises where these give NaN or infinity

_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # all that a float holds exactly


@inlined
def is_true(value: float) -> bool:
    return (value != 0.0) & (value != NONE)


@inlined
def _product_error(a: float, b: float) -> float:
    """Return what rounding takes from ``a * b``, exactly (Dekker, 1971)."""
    a_high = a * 134217729.0 - (a * 134217729.0 - a)
    b_high = b * 134217729.0 - (b * 134217729.0 - b)
    a_low, b_low = a - a_high, b - b_high
    return ((a_high * b_high - a * b) + a_high * b_low + a_low * b_high) + a_low * b_low


@kernel
def _decimal_excess(value: float) -> float:
    """Return how far the shortest decimal that prints as ``value`` lies from it."""
    size = abs(value)
    if not 1e-22 < size < 1e15:
        return 0.0
    fifteen_digits = 14 - int(np.floor(np.log10(size)))
    for places in range(fifteen_digits, fifteen_digits + 4):
        scale, further = _POWERS_OF_TEN[min(places, 22)], _POWERS_OF_TEN[max(places - 22, 0)]
        partly = value * scale
        scaled = partly * further
        fraction = (scaled - np.rint(scaled)) + (
            _product_error(value, scale) * further + _product_error(partly, further)
        )
        excess = (np.rint(fraction) - fraction) / (scale * further)
        if value + excess == value:
            return excess
    return 0.0


@kernel
def sum_floats(a: float, b: float) -> float:
    """Add two floats as the decimals that they print as, like Jesse: 0.1 + 0.2 is 0.3, so positions close exactly."""
    total = a + b
    if a == 0.0 or b == 0.0 or total == 0.0:
        return total
    part_of_b = total - a
    rounding = (a - (total - part_of_b)) + (b - part_of_b)
    return total + (rounding + (_decimal_excess(a) + _decimal_excess(b)))


@kernel
def _round(value: float, digits: float, exactly: bool) -> float:
    """NumPy rounds the scaled float. Python rounds the exact value, which differs when scaling lands on a half."""
    if not abs(digits) <= 22:
        return value
    scale = _POWERS_OF_TEN[int(abs(digits))]
    if digits < 0:
        return np.rint(value / scale) * scale
    scaled = value * scale
    if exactly and scaled - np.floor(scaled) == 0.5:
        scaled += 0.25 * np.sign(_product_error(value, scale))
    return np.rint(scaled) / scale if abs(scaled) < 2.0**53 else value


@inlined
def operate(operation: int, a: float, b: float) -> float:
    """One chain of tests, which the compiler turns into a jump table. An operator of one operand ignores ``b``."""
    # fmt: off
    if operation == ADD: return a + b
    if operation == SUB: return a - b
    if operation == MUL: return a * b
    if operation == DIV: return a / b
    if operation == LT: return 1.0 if a < b else 0.0
    if operation == LE: return 1.0 if a <= b else 0.0
    if operation == GT: return 1.0 if a > b else 0.0
    if operation == GE: return 1.0 if a >= b else 0.0
    if operation == EQ: return 1.0 if a == b else 0.0
    if operation == NE: return 1.0 if a != b else 0.0
    if operation == AND: return b if is_true(a) else a
    if operation == OR: return a if is_true(a) else b
    if operation == NOT: return 0.0 if is_true(a) else 1.0
    if operation == MIN: return b if b < a else a
    if operation == MAX: return b if b > a else a
    if operation == BOOL: return 1.0 if is_true(a) else 0.0
    if operation == NEG: return -a
    if operation == ABS: return abs(a)
    if operation == ISNAN: return 1.0 if a != a else 0.0
    if operation == ISFINITE: return 1.0 if abs(a) < np.inf else 0.0
    if operation == INT: return np.trunc(a)
    if operation == FLOOR: return np.floor(a)
    if operation == CEIL: return np.ceil(a)
    return _operate_slowly(operation, a, b)
    # fmt: on


@kernel
def _operate_slowly(operation: int, a: float, b: float) -> float:
    # fmt: off
    if operation == MINIMUM: return b if b < a or b != b else a
    if operation == MAXIMUM: return b if b > a or b != b else a
    if operation in (FLOORDIV, MOD) and 0 < a < 2.0**53 and 0 < b < 2.0**53 and a == np.floor(a) and b == np.floor(b):
        # Clock arithmetic on milliseconds is common, and the C library is slow at it.
        return float(int(a) // int(b) if operation == FLOORDIV else int(a) % int(b))
    if operation == FLOORDIV: return a // b
    if operation == MOD: return a % b
    if operation == POW: return a**b
    if operation == SIGN: return np.sign(a)
    if operation in (ROUND, ROUND_NUMPY): return _round(a, b, operation == ROUND)
    if operation == SQRT: return math.sqrt(a)
    if operation == EXP: return math.exp(a)
    if operation == LOG: return math.log(a)
    if operation == LOG2: return np.log2(a)
    if operation == LOG10: return math.log10(a)
    if operation == SIN: return math.sin(a)
    if operation == COS: return math.cos(a)
    if operation == TAN: return math.tan(a)
    if operation == ATAN: return math.atan(a)
    if operation == TANH: return math.tanh(a)
    if operation == SUM_FLOATS: return sum_floats(a, b)
    return a if a != 0.0 else np.nan
    # fmt: on


@kernel
def operate_on_columns(operation: int, out: Floats, a: Floats, b: Floats, count: int) -> None:
    """``operate`` along columns. The common operations have loops of their own, which use vector instructions."""
    # fmt: off
    if operation == ADD:
        for i in range(count): out[i] = a[i] + b[i]
    elif operation == SUB:
        for i in range(count): out[i] = a[i] - b[i]
    elif operation == MUL:
        for i in range(count): out[i] = a[i] * b[i]
    elif operation == DIV:
        for i in range(count): out[i] = a[i] / b[i]
    elif operation in (LT, GT):
        small, large = (a, b) if operation == LT else (b, a)
        for i in range(count): out[i] = 1.0 if small[i] < large[i] else 0.0
    elif operation in (LE, GE):
        small, large = (a, b) if operation == LE else (b, a)
        for i in range(count): out[i] = 1.0 if small[i] <= large[i] else 0.0
    elif operation == AND:
        for i in range(count):
            left, right = a[i], b[i]
            out[i] = right if is_true(left) else left
    elif operation == OR:
        for i in range(count):
            left, right = a[i], b[i]
            out[i] = left if is_true(left) else right
    elif operation == NOT:
        for i in range(count): out[i] = 0.0 if is_true(a[i]) else 1.0
    else:
        for i in range(count): out[i] = operate(operation, a[i], b[i])
    # fmt: on


@njit(cache=True, nogil=True)
def combine_nb(operation: int, a: Floats, b: Floats) -> Floats:
    out = np.empty(len(a))
    operate_on_columns(operation, out, a, b, len(a))
    return out
