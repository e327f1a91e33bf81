"""Walking a tree, and what can be known about it without a market."""

import dataclasses
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar
from weakref import WeakKeyDictionary

from fastcore.errors import CodedError
from fastcore.times import TIMEFRAMES
from fastcore.tree._nodes import (
    ANCHOR,
    Apply,
    Block,
    Candle,
    Choose,
    Const,
    Expr,
    Indicator,
    Lag,
    Node,
    OnSymbol,
    Param,
    Program,
    Rank,
    Scan,
    Signal,
    Value,
    Window,
)
from fastcore.tree._vocabulary import ANCHOR_TIMEFRAMES

T = TypeVar("T")
Stage = Literal["constant", "market", "run"]
_STAGES: WeakKeyDictionary[Node, Stage] = WeakKeyDictionary()

_PYTHON: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod", "neg", "abs")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{name: getattr(math, name) for name in ("floor", "ceil", "isnan", "isfinite", "sqrt", "exp", "log", "log2")},
    **{name: getattr(math, name) for name in ("log10", "sin", "cos", "tan", "atan", "tanh")},
    **{"div": operator.truediv, "not": operator.not_, "bool": bool, "int": int},
    **{"min": min, "max": max, "minimum": min, "maximum": max},
    # Whole powers stay integers, as periods must, but only while they are small enough to compute at once.
    "pow": lambda base, power: base**power if 0 <= power <= 64 and abs(base) < 1e9 else math.pow(base, power),
    "sign": lambda value: (value > 0) - (value < 0),
    **dict.fromkeys(("round", "round_numpy"), lambda value, digits: round(value, digits or None)),
}


def apply(name: str, *operands: Expr) -> Apply:
    """Return the node for one of ``OPERATORS``. Equal nodes are one object.

    >>> apply("add", Param("n"), Const(1)) is Apply("add", (Param("n"), Const(1)))
    True
    """
    return Apply(name, operands)


def children(node: Node | Block) -> Iterator[Node]:
    """Yield the nodes directly below ``node``, in the order in which they are written.

    >>> list(children(apply("neg", Param("n"))))
    [Param(name='n')]
    """
    parts = node if isinstance(node, tuple) else vars(node).values()
    for part in parts:
        if isinstance(part, tuple):
            yield from children(part)
        elif isinstance(part, Node):
            yield part


def walk(root: Node | Block | Program) -> Iterator[Node]:
    """Yield every node once, parents first. A subtree that is shared is visited once.

    >>> [type(node).__name__ for node in walk(apply("mul", Param("n"), Param("n")))]
    ['Apply', 'Param']
    """
    if isinstance(root, Program):
        root = tuple(statement for block in root.hooks.values() for statement in block)
    waiting: list[Node] = list(reversed(root)) if isinstance(root, tuple) else [root]
    seen = set()
    while waiting:
        node = waiting.pop()
        if id(node) not in seen:
            seen.add(id(node))
            yield node
            waiting.extend(reversed(list(children(node))))


def map_children(node: T, change: Callable[[Any], Any]) -> T:
    """Return a copy of a node or block with ``change`` applied to each node directly below it.

    >>> map_children(apply("neg", Param("n")), lambda child: Const(3))
    Apply(operator='neg', operands=(Const(value=3),))
    """

    def changed(part: Any) -> Any:
        if isinstance(part, tuple):
            return tuple(map(changed, part))
        return change(part) if isinstance(part, Node) else part

    if isinstance(node, Node):
        return dataclasses.replace(node, **{name: changed(part) for name, part in vars(node).items()})  # type: ignore[type-var]
    return changed(node)


def stage(expr: Node) -> Stage:
    """Say what an expression needs: only the parameters, the candles too, or the state of a run.

    >>> stage(Param("n")), stage(apply("add", Param("n"), Candle("close")))
    ('constant', 'market')
    """
    if expr not in _STAGES:
        below = {stage(child) for child in children(expr)}
        reads_market = isinstance(expr, Candle | Indicator | Window | Lag | OnSymbol | Rank | Signal)
        if isinstance(expr, Scan):
            _STAGES[expr] = "market"
        elif "run" in below or not (reads_market or isinstance(expr, Const | Param | Apply | Choose)):
            _STAGES[expr] = "run"
        else:
            _STAGES[expr] = "market" if reads_market or "market" in below else "constant"
    return _STAGES[expr]


def constant_value(expr: Expr, parameters: Mapping[str, Value]) -> Any:
    """Evaluate an expression of constants and parameters as Python would, integers staying integers.

    >>> constant_value(apply("mul", Const(2), Param("n")), {"n": 7})
    14
    """
    match expr:
        case Const(value):
            return value
        case Param(name):
            return parameters[name]
        case Choose(test, then, otherwise):
            return constant_value(then if constant_value(test, parameters) else otherwise, parameters)
        case Apply("and", (left, right)):
            return constant_value(left, parameters) and constant_value(right, parameters)
        case Apply("or", (left, right)):
            return constant_value(left, parameters) or constant_value(right, parameters)
        case Apply(name, operands) if name in _PYTHON:
            values = [constant_value(operand, parameters) for operand in operands]
            try:
                if name == "mul" and any(isinstance(value, str) for value in values):
                    raise TypeError("text cannot be multiplied")
                return _PYTHON[name](*values)
            except (ArithmeticError, TypeError, ValueError) as error:
                raise CodedError("strategy_error", f"'{name}' of {values} fails: {error}.") from None
    raise CodedError("invalid_strategy", "A period, a length or an offset may depend only on the parameters.")


def resolve_timeframe(timeframe: str | None, route_timeframe: str) -> str:
    """Return the name of a node's timeframe on a route.

    >>> resolve_timeframe(None, "1h"), resolve_timeframe(ANCHOR, "1h")
    ('1h', '4h')
    """
    if timeframe != ANCHOR:
        return timeframe or route_timeframe
    if route_timeframe not in ANCHOR_TIMEFRAMES:
        raise CodedError("strategy_error", f"Jesse has no anchor timeframe for {route_timeframe}. Use 12h or less.")
    return ANCHOR_TIMEFRAMES[route_timeframe]


def markets_read(
    program: Program, symbol: str, timeframe: str, traded: Sequence[str] = ()
) -> tuple[tuple[str, str], ...]:
    """Return each (symbol, timeframe) that a route reads besides its own: its own symbol's first, shortest first.

    ``symbol`` and ``timeframe`` are the route's. ``traded`` holds the symbols of all routes, which a ``Rank`` reads.

    >>> from fastcore.tree import Return
    >>> bitcoin = OnSymbol(Candle("close", "4h"), "BTC-USDT")
    >>> markets_read(Program({"should_long": (Return(bitcoin),)}), "ETH-USDT", "1h")
    (('BTC-USDT', '1h'), ('BTC-USDT', '4h'))
    """
    everyone = tuple(dict.fromkeys((symbol, *traded)))
    waiting: list[tuple[Node, tuple[str, ...]]] = [
        (statement, (symbol,)) for block in program.hooks.values() for statement in block
    ]
    seen, read = set(waiting), set[tuple[str, str]]()
    while waiting:
        node, symbols = waiting.pop()
        if isinstance(node, OnSymbol | Rank):
            symbols = (node.symbol,) if isinstance(node, OnSymbol) else everyone
            read.update((name, timeframe) for name in symbols)
        elif isinstance(node, Candle | Indicator | Window | Lag):
            read.update((name, resolve_timeframe(node.timeframe, timeframe)) for name in symbols)
        below = {(child, symbols) for child in children(node)} - seen
        seen |= below
        waiting += below
    others = read - {(symbol, timeframe)}
    return tuple(sorted(others, key=lambda market: (market[0] != symbol, market[0], TIMEFRAMES[market[1]])))


def other_timeframes(program: Program, route_timeframe: str) -> tuple[str, ...]:
    """Return the timeframes of a route's own symbol for which Jesse needs a data route, shortest first.

    >>> from fastcore.tree import Return
    >>> other_timeframes(Program({"should_long": (Return(Candle("close", "4h")),)}), "1h")
    ('4h',)
    """
    return tuple(timeframe for symbol, timeframe in markets_read(program, "", route_timeframe) if not symbol)
