"""Arithmetic on floats, by walking the expression's tree. Nothing is executed."""

import ast
import math
import operator
import statistics
from collections.abc import Callable
from typing import Any

from fastcore.errors import InvalidInput
from fastcore.syntax import parse_python

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: math.pow,
    ast.USub: operator.neg, ast.UAdd: operator.pos,
}  # fmt: skip
_OF_NUMBERS: dict[str, Callable[..., Any]] = {
    "abs": abs, "floor": math.floor, "ceil": math.ceil, "int": math.trunc, "sqrt": math.sqrt, "exp": math.exp,
    "log": math.log, "log10": math.log10, "pow": math.pow,
    "round": lambda value, digits=0: round(value, int(max(min(digits, 300), -300))),
}  # fmt: skip
_OF_LISTS: dict[str, Callable[[list[float]], float]] = {
    "min": min, "max": max, "sum": math.fsum, "mean": statistics.fmean, "stdev": statistics.stdev,
}  # fmt: skip
_CONSTANTS = {"pi": math.pi, "e": math.e}
_SPELLINGS = str.maketrans({"^": "**", "\u00d7": "*", "\u00f7": "/", "\u2212": "-", "\n": " "})
_HELP = f"Use numbers without separators, + - * / // % **, brackets and {', '.join([*_OF_NUMBERS, *_OF_LISTS])}."


def calculate(expression: str) -> float:
    try:
        return _value(parse_python(expression.translate(_SPELLINGS).strip(), mode="eval").body)
    except InvalidInput:
        raise
    except ZeroDivisionError:
        raise InvalidInput("The expression divides by zero.") from None
    except OverflowError:
        raise InvalidInput("The expression reaches a number that is too large.") from None
    except (SyntaxError, RecursionError, MemoryError):
        raise InvalidInput(f"The expression cannot be read. {_HELP}") from None
    except (ValueError, TypeError):
        raise InvalidInput(f"A function or power was given values for which it is undefined. {_HELP}") from None


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            value = number
        case ast.Name(id=name) if name in _CONSTANTS:
            value = _CONSTANTS[name]
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_value(operand))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_value(left), _value(right))
        case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in _OF_NUMBERS:
            value = _OF_NUMBERS[name](*map(_value, args))
        case ast.Call(func=ast.Name(id=name), args=[ast.List(elts=args)] | args, keywords=[]) if name in _OF_LISTS:
            value = _OF_LISTS[name](list(map(_value, args)))
        case _:
            raise InvalidInput(f"{ast.unparse(node)[:60]!r} is not arithmetic. {_HELP}")
    if not math.isfinite(value):
        raise OverflowError
    return float(value)
