"""Turns a program into instructions for the interpreter, and its gates into instructions over columns."""

from functools import cache
from typing import Any

import numpy as np

from fastcore.checks import Floats, Ints
from fastcore.engine import _interpreter as op
from fastcore.engine._arithmetic import OPERATIONS
from fastcore.engine._columns import History, parameter_names
from fastcore.engine._entry import FROM_COLUMN, FROM_REGISTER
from fastcore.engine._gates import ALWAYS, find_gates
from fastcore.engine._memory import RAISED, UNSET, encode
from fastcore.engine._simplify import TAKES_NONE, optional_values, simplify
from fastcore.engine._steps import not_compilable
from fastcore.errors import InvalidInput
from fastcore.tree import (
    FILL_HOOKS,
    HOOKS,
    PROPERTIES,
    Apply,
    Assign,
    Block,
    Break,
    Candle,
    Choose,
    Const,
    Expr,
    Fail,
    If,
    Indicator,
    Lag,
    Liquidate,
    Local,
    OrderValue,
    Param,
    Program,
    Property,
    Return,
    SetOrders,
    State,
    While,
    Window,
    children,
    stage,
)

_KINDS = ("buy", "sell", "stop_loss", "take_profit")
_PROPERTY_CODES = {name: code for code, name in enumerate(PROPERTIES)}
_LARGEST_INLINE = 48  # a market expression with more terms becomes a column
_COSTLY = ("floordiv", "mod", "pow", "exp", "log", "log2", "log10", "sin", "cos", "tan", "atan", "tanh")
_LARGEST_GATES = 250  # beyond this many operations, testing the gates costs more than they save
_MAX_INSTRUCTIONS = 200_000


class Assembly:
    """A program as arrays. Registers hold its constants, parameters, variables and intermediate values."""

    def __init__(self, program: Program) -> None:
        if unknown := program.hooks.keys() - set(HOOKS):
            raise InvalidInput(f"{min(unknown)!r} is not a hook. Use {', '.join(HOOKS)}.")
        self.columns: dict[Expr | History, int] = {}
        self.live_columns: dict[Expr, int] = {}  # those that a hook may read inside a bar
        self.failures: list[Fail] = []
        self.register_of: dict[Any, int] = {}
        self._code: list[list[int]] = []
        self._exits: list[list[list[int]]] = []  # the jumps that leave each enclosing loop
        self._temporaries = 0
        self._in_fill = False
        self._size = cache(lambda expr: 1 if _is_leaf(expr) else 1 + sum(map(self._size, children(expr))))
        try:
            program = simplify(program)
            self._optional = optional_values(program)
            self.hooks: Ints = np.array([self._hook(name, program.hooks.get(name)) for name in HOOKS], np.int64)
        except RecursionError:
            raise not_compilable("the strategy is nested too deeply") from None
        self.gates = self._gates(program)
        self._register(Const(None))
        self.code: Ints = np.array(self._code, np.int64)
        self.registers: Floats = np.array(
            [encode(key.value) if isinstance(key, Const) else 0.0 for key in self.register_of]
        )
        del self._size, self._code

    def _register(self, key: Any) -> int:
        return self.register_of.setdefault(key, len(self.register_of))

    def _emit(self, operation: int, target: int = 0, a: int = 0, b: int = 0) -> list[int]:
        if len(self._code) > _MAX_INSTRUCTIONS:
            raise not_compilable("the strategy is too large")
        self._code.append([operation, target, a, b])
        return self._code[-1]

    def _land(self, *jumps: list[int]) -> None:
        for jump in jumps:
            jump[1] = 4 * len(self._code)

    def _hook(self, name: str, block: Block | None) -> int:
        if block is None or (not block and name not in ("filters", "should_cancel_entry")):
            return -1
        start = 4 * len(self._code)
        self._in_fill = name in (*FILL_HOOKS, "before_terminate")
        self._block((*block, Return()))
        return start

    def _block(self, block: Block) -> None:
        for statement in block:
            self._temporaries = 0
            match statement:
                case Assign(target, value):
                    self._into(self._register(target), value)
                case If(test, then, otherwise):
                    skips = self._jumps(test, False)
                    self._block(then)
                    past = [self._emit(op.JUMP)] if otherwise else []
                    self._land(*skips)
                    self._block(otherwise)
                    self._land(*past)
                case Return(Apply("and" | "or" | "not") as test):
                    untrue = self._jumps(test, False)
                    self._emit(op.RETURN, 0, self._register(Const(True)))
                    self._land(*untrue)
                    self._emit(op.RETURN, 0, self._register(Const(False)))
                case Return(value):
                    self._emit(op.RETURN, 0, self._value(value))
                case SetOrders(kind, levels, append):
                    pairs = [(self._number(qty), self._number(price)) for qty, price in levels or ()]
                    if not append:
                        self._emit(op.CLEAR_LEVELS, _KINDS.index(kind), UNSET if levels is None else 0)
                    for pair in pairs:
                        self._emit(op.ADD_LEVEL, _KINDS.index(kind), *pair)
                case While(test, body):
                    top = 4 * len(self._code)
                    self._exits.append(self._jumps(test, False))
                    self._block(body)
                    self._emit(op.REPEAT, top)
                    self._land(*self._exits.pop())
                case Break():
                    self._exits[-1].append(self._emit(op.JUMP))
                case Liquidate():
                    self._emit(op.LIQUIDATE)
                case Fail():
                    self._emit(op.RAISE, 0, RAISED + len(self.failures))
                    self.failures.append(statement)

    def _jumps(self, test: Expr, truth: bool) -> list[list[int]]:
        """Emit a test. Return the jumps that it takes when it has this truth; otherwise it falls through."""
        match test:
            case Apply("not" | "bool" as name, (operand,)):
                return self._jumps(operand, truth == (name == "bool"))
            case Apply("and" | "or" as name, (left, right)) if not self._is_column(test):
                if truth == (name == "or"):
                    return self._jumps(left, truth) + self._jumps(right, truth)
                settled, jumps = self._jumps(left, not truth), self._jumps(right, truth)
                self._land(*settled)
                return jumps
        return [self._emit(op.JUMP_IF if truth else op.JUMP_UNLESS, 0, self._value(test))]

    def _is_column(self, expr: Expr) -> bool:
        if _is_leaf(expr) or (_is_slow(expr) and not self._in_fill):
            return True
        return stage(expr) == "market" and self._size(expr) > _LARGEST_INLINE

    def _value(self, expr: Expr) -> int:
        """Emit an expression, and return the register that then holds it."""
        if isinstance(expr, Const | Param | Local | State):
            return self._register(expr)
        self._temporaries += 1
        target = self._register(self._temporaries)
        self._into(target, expr)
        return target

    def _number(self, expr: Expr) -> int:
        register = self._value(expr)
        if expr in self._optional:
            self._emit(op.NOT_NONE, 0, register)
        return register

    def _into(self, target: int, expr: Expr) -> None:
        """Emit an expression. ``target`` is written last, so the expression may read it."""
        match expr:
            case Candle("close", None, Const(0)):
                self._emit(op.PRICE, target)
            case _ if self._is_column(expr):
                column = self.columns.setdefault(expr, len(self.columns))
                if self._in_fill and not _is_settled(expr):
                    self._emit(
                        op.LIVE_COLUMN, target, column, self.live_columns.setdefault(expr, len(self.live_columns))
                    )
                else:
                    self._emit(op.COLUMN, target, column)
            case Lag(inner, bars, timeframe):
                count, back = self._value(Candle("count", timeframe)), self._number(bars)
                self._emit(op.BARS_BACK, count, count, back)
                newest = self._emit(op.JUMP_UNLESS, 0, back)
                self._emit(
                    op.EARLIER, target, self.columns.setdefault(History(inner, timeframe), len(self.columns)), count
                )
                past = self._emit(op.JUMP)
                self._land(newest)
                self._into(target, inner)
                self._land(past)
            case Property(name):
                self._emit(op.READ, target, _PROPERTY_CODES[name])
            case OrderValue(kind, field, level):
                if level < 0:
                    raise not_compilable("an order's level is counted from the end")
                self._emit(
                    op.READ_LEVEL,
                    target,
                    _KINDS.index(kind),
                    -1 if field == "count" else 2 * level + (field == "price"),
                )
            case Apply("and" | "or" as name, (left, right)):
                register = self._value(left)
                goes_on = self._emit(op.JUMP_IF if name == "and" else op.JUMP_UNLESS, 0, register)
                self._emit(op.MOVE, target, register)
                past = self._emit(op.JUMP)
                self._land(goes_on)
                self._into(target, right)
                self._land(past)
            case Apply(name, operands):
                registers = [self._value(one) if name in TAKES_NONE else self._number(one) for one in operands]
                self._emit(OPERATIONS.index(name), target, registers[0], registers[-1])
            case Choose(test, then, otherwise):
                skips = self._jumps(test, False)
                self._into(target, then)
                past = self._emit(op.JUMP)
                self._land(*skips)
                self._into(target, otherwise)
                self._land(past)
            case _:
                self._emit(op.MOVE, target, self._value(expr))

    def _gates(self, program: Program) -> Ints:
        rows: list[tuple[int, ...]] = []

        @cache
        def slot(expr: Expr) -> int:
            if isinstance(expr, Const | Param):
                rows.append((FROM_REGISTER, self._register(expr), 0))
            elif isinstance(expr, Apply) and expr not in self.columns and not _is_slow(expr):
                rows.append((OPERATIONS.index(expr.operator), slot(expr.operands[0]), slot(expr.operands[-1])))
            else:
                rows.append((FROM_COLUMN, self.columns.setdefault(expr, len(self.columns)), 0))
            return len(rows) - 1

        needed = dict(self.columns)
        try:
            outputs = tuple(map(slot, find_gates(program, self._optional)))
            if len(rows) <= _LARGEST_GATES:
                return np.array([*rows, outputs], np.int64)
        except RecursionError:
            pass
        self.columns = needed
        return np.array([(FROM_REGISTER, self._register(ALWAYS), 0), (0, 0, 0)], np.int64)


def _is_leaf(expr: Expr) -> bool:
    return isinstance(expr, Candle | Indicator | Window | Lag) and stage(expr) != "run"


def _is_slow(expr: Expr) -> bool:
    """Say whether this is a costly function of the market that is the same in every trial, and so worth a column."""
    is_costly = isinstance(expr, Apply) and expr.operator in _COSTLY
    return is_costly and stage(expr) == "market" and not parameter_names(expr)


def _is_settled(expr: Expr) -> bool:
    """Say whether a column's value is the same all through a bar of the route."""
    match expr:
        case Candle("time" | "open" | "count", None):
            return True
        case Lag(_, Const(back), None):
            return bool(back)
        case Candle(timeframe=None, back=Const(back)) | Indicator(timeframe=None, back=Const(back), sequential=False):
            return bool(back)
        case Window(timeframe=None, back=Const(back)):
            return bool(back)
    return False
