"""Rewrites a program in the engine's few operations, and finds the values that may be None."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from fastcore.engine._arithmetic import OPERATIONS
from fastcore.engine._hoisting import hoisted
from fastcore.errors import CodedError
from fastcore.tree import (
    Apply,
    Assign,
    Choose,
    Const,
    Earlier,
    Expr,
    Lag,
    Load,
    OnSymbol,
    OrderValue,
    Param,
    Program,
    Property,
    Scan,
    State,
    Store,
    apply,
    constant_value,
    map_children,
    walk,
)

_OPTIONAL_PROPERTIES = ("entry_price", "exit_price", "opened_at", "closed_at", "average_entry_price")
TAKES_NONE = ("eq", "ne", "and", "or", "not", "bool")


def simplify(program: Program) -> Program:
    """Spell out the sizing functions, and work out what needs neither parameters nor a market."""

    @cache
    def simple(node: Any) -> Any:
        node = map_children(node, simple)
        match node:
            case Apply(name, operands) if name not in OPERATIONS:
                return simple(_SIZING[name](*operands))
            case Apply(_, operands) if all(isinstance(operand, Const) for operand in operands):
                try:
                    return Const(constant_value(node, {}))
                except CodedError:
                    return node  # it fails, or gives NaN, only if the run gets there
            case Apply("mul", (value, Const(1))):
                return value if isinstance(value, Apply) and value.operator not in TAKES_NONE else node
            case Choose(Const(test), then, otherwise):
                return then if test else otherwise
        return node

    hooks = {name: map_children(block, simple) for name, block in program.hooks.items()}
    return hoisted(replace(program, hooks=hooks))


def _after_fees(size: Expr, fee_rate: Expr) -> Expr:
    return apply("mul", size, apply("sub", Const(1), apply("mul", fee_rate, Const(3))))


def _size_to_qty(size: Expr, price: Expr, precision: Expr, fee_rate: Expr) -> Expr:
    unit = apply("pow", Const(10), precision)
    return apply("div", apply("floor", apply("mul", apply("div", _after_fees(size, fee_rate), price), unit)), unit)


def _risk_to_size(capital: Expr, percent: Expr, risk: Expr, price: Expr) -> Expr:
    at_risk = apply("mul", apply("div", percent, Const(100)), capital)
    return apply("min", apply("mul", apply("div", at_risk, apply("nonzero", risk)), price), capital)


def _risk_to_qty(capital: Expr, percent: Expr, entry: Expr, stop: Expr, precision: Expr, fee_rate: Expr) -> Expr:
    size = _risk_to_size(capital, percent, apply("abs", apply("sub", entry, stop)), entry)
    return _size_to_qty(_after_fees(size, fee_rate), entry, precision, fee_rate)  # Jesse allows for fees twice


_SIZING: dict[str, Any] = {"size_to_qty": _size_to_qty, "risk_to_size": _risk_to_size, "risk_to_qty": _risk_to_qty}


def optional_values(programs: Sequence[Program]) -> set[Expr]:
    """Return the expressions that may be None in the programs of one run, which share some variables."""
    nodes = [node for program in programs for node in walk(program)]
    parameters = [one for program in programs for one in program.parameters]
    optional: set[Any] = {Const(None), *(Param(one.name) for one in parameters if None in (one.default, *one.options))}
    optional |= {node for node in nodes if isinstance(node, Property) and node.name in _OPTIONAL_PROPERTIES}
    optional |= {node for node in nodes if isinstance(node, OrderValue) and node.field == "count"}
    flows: list[tuple[Any, tuple[Any, ...]]] = [  # an array is known by its name
        (State(name), tuple(walk(first))) for program in programs for name, first in program.state.items()
    ]
    for node in nodes:
        match node:
            case Assign(target, value):
                flows.append((target, (value,)))
            case Store(array, _, value):
                flows.append((array, (value,)))
            case Load(array):
                flows.append((node, (array,)))
            case Apply("and" | "or", operands):
                flows.append((node, operands))
            case Choose(_, then, otherwise):
                flows.append((node, (then, otherwise)))
            case Scan(steps, output):
                flows += [(node, (steps[output],)), *((Earlier(at, Const(1)), (one,)) for at, one in enumerate(steps))]
            case Lag(inner) | OnSymbol(inner):
                flows.append((node, (inner,)))
    while reached := {to for to, sources in flows if to not in optional and not optional.isdisjoint(sources)}:
        optional |= reached
    return optional
