"""Turns a program into instructions for the interpreter, and its gates into instructions over columns."""

from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np

from fastcore.checks import Floats, Ints
from fastcore.engine import _interpreter as op
from fastcore.engine import _waking as gate
from fastcore.engine._arithmetic import OPERATIONS
from fastcore.engine._columns import History, parameter_names
from fastcore.engine._failures import RAISED, not_compilable
from fastcore.engine._gates import find_gates
from fastcore.engine._memory import encode
from fastcore.engine._simplify import TAKES_NONE
from fastcore.engine._state import LEVEL_KINDS, LEVERAGE_REGISTER, UNSET
from fastcore.engine._strategy import NO_HOOK, RETURNS_TRUE
from fastcore.errors import InvalidInput
from fastcore.tree import (
    DAILY_BALANCES,
    FILL_HOOKS,
    HOOKS,
    PROPERTIES,
    SHARED,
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
    Load,
    Local,
    OnSymbol,
    OrderValue,
    Param,
    Program,
    Property,
    Rank,
    Return,
    Scan,
    SetOrders,
    Signal,
    State,
    Store,
    While,
    Window,
    children,
    stage,
)

_PROPERTY_CODES = {name: code for code, name in enumerate(PROPERTIES)}
_LOGIC = {"and": gate.BOTH, "bool": gate.BOTH, "or": gate.EITHER, "not": gate.NOT}
_LARGEST_INLINE = 48  # a market expression with more terms becomes a column
_COSTLY = ("floordiv", "mod", "pow", "exp", "log", "log2", "log10", "sin", "cos", "tan", "atan", "tanh")
_LARGEST_GATES = 250  # beyond this many operations, testing the gates costs more than they save
_MAX_INSTRUCTIONS = 200_000


class Assembly:
    """A simplified program as arrays. Registers hold its constants, parameters, variables and intermediate values.

    ``optional`` holds the expressions that may be None. All routes of a run add to ``shared``, which numbers their
    common variables, and to ``failures``.
    """

    def __init__(
        self, program: Program, optional: Collection[Expr], shared: dict[str, int], failures: list[Fail]
    ) -> None:
        if unknown := program.hooks.keys() - set(HOOKS):
            raise InvalidInput(f"{min(unknown)!r} is not a hook. Use {', '.join(HOOKS)}.")
        self.columns: dict[Expr | History, int] = {}
        self.live_columns: dict[Expr, int] = {}  # those that a hook may read inside a bar
        self.arrays: dict[str, int] = {}
        self.routes_read: set[int] = set()
        self._optional, self._shared, self._failures = optional, shared, failures
        self.reads_balances = False
        self.register_of: dict[Any, int] = {"leverage": LEVERAGE_REGISTER}
        self._code: list[list[int]] = []
        self._exits: list[list[list[int]]] = []  # the jumps that leave each enclosing loop
        self._temporaries = 0
        self._in_fill = False
        self._size = cache(lambda expr: 1 if _is_leaf(expr) else 1 + sum(map(self._size, children(expr))))
        self.hooks: Ints = np.array([self._hook(name, program.hooks.get(name)) for name in HOOKS], np.int64)
        self.gates = self._gates(program)
        self._register(Const(None))
        self.code: Ints = np.array(self._code, np.int64)
        self.registers: Floats = np.array(
            [encode(key.value) if isinstance(key, Const) else 0.0 for key in self.register_of]
        )
        del self._size, self._code

    def _register(self, key: Any) -> int:
        return self.register_of.setdefault(key, len(self.register_of))

    def _shared_slot(self, name: str) -> int:
        return self._shared.setdefault(name, len(self._shared))

    def _array(self, name: str) -> int:
        return self.arrays.setdefault(name, len(self.arrays))

    def _column(self, expr: Expr | History) -> int:
        return self.columns.setdefault(expr, len(self.columns))

    def _emit(self, operation: int, target: int = 0, a: int = 0, b: int = 0) -> list[int]:
        if len(self._code) > _MAX_INSTRUCTIONS:
            raise not_compilable("the strategy is too large")
        self._code.append([operation, target, a, b])
        return self._code[-1]

    def _land(self, *jumps: list[int]) -> None:
        for jump in jumps:
            jump[1] = 4 * len(self._code)

    def _hook(self, name: str, block: Block | None) -> int:
        match block:
            case None:
                return RETURNS_TRUE if name in ("filters", "should_cancel_entry") else NO_HOOK
            case ():
                return NO_HOOK
            case (Return(Const(value)),):
                return RETURNS_TRUE if value else NO_HOOK
        start = 4 * len(self._code)
        self._in_fill = name in (*FILL_HOOKS, "before_terminate")
        self._block((*block, Return()))
        return start

    def _block(self, block: Block) -> None:
        for statement in block:
            self._temporaries = 0
            match statement:
                case Assign(target, value) if _is_shared(target):
                    self._emit(op.WRITE_SHARED, self._shared_slot(target.name), self._value(value))
                case Store(array, index, value):
                    self._emit(op.STORE, self._value(value), self._array(array), self._number(index))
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
                        self._emit(op.CLEAR_LEVELS, LEVEL_KINDS.index(kind), UNSET if levels is None else 0)
                    for pair in pairs:
                        self._emit(op.ADD_LEVEL, LEVEL_KINDS.index(kind), *pair)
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
                    self._emit(op.RAISE, 0, RAISED + len(self._failures))
                    self._failures.append(statement)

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
        if isinstance(expr, Const | Param | Local | State) and not _is_shared(expr):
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
                column = self._column(expr)
                if self._in_fill and not _is_settled(expr):
                    self._emit(
                        op.LIVE_COLUMN, target, column, self.live_columns.setdefault(expr, len(self.live_columns))
                    )
                else:
                    self._emit(op.COLUMN, target, column)
            case Lag():
                self._look_back(target, expr)
            case OnSymbol(Lag() as lag, symbol):
                self._look_back(target, lag, symbol)
            case OnSymbol() | Rank() | Signal():
                raise not_compilable("a value of another symbol depends on the state of the run")
            case Property(name, route):
                self.routes_read.add(route or 0)
                self._emit(op.READ, target, _PROPERTY_CODES[name], op.OWN_ROUTE if route is None else route)
            case State(name) if _is_shared(expr):
                self._emit(op.READ_SHARED, target, self._shared_slot(name))
            case Load(array, index) if array == DAILY_BALANCES:
                self.reads_balances = True
                self._emit(op.READ_BALANCE, target, 0, self._number(index))
            case Load(array, index):
                self._emit(op.LOAD, target, self._array(array), self._number(index))
            case OrderValue(kind, field, level):
                if level < 0:
                    raise not_compilable("an order's level is counted from the end")
                self._emit(
                    op.READ_LEVEL,
                    target,
                    LEVEL_KINDS.index(kind),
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

    def _look_back(self, target: int, lag: Lag, symbol: str | None = None) -> None:
        """Emit a lag whose number of bars only the run knows."""

        def there(expr: Expr) -> Expr:
            return expr if symbol is None else OnSymbol(expr, symbol)

        count, back = self._value(there(Candle("count", lag.timeframe))), self._number(lag.bars)
        self._emit(op.BARS_BACK, count, count, back)
        newest = self._emit(op.JUMP_UNLESS, 0, back)
        self._emit(op.EARLIER, target, self._column(History(lag.of, lag.timeframe, symbol)), count)
        past = self._emit(op.JUMP)
        self._land(newest)
        self._into(target, there(lag.of))
        self._land(past)

    def _gates(self, program: Program) -> Ints:
        rows: list[tuple[int, ...]] = []

        def slot(operation: int, a: int, b: int) -> int:
            rows.append((operation, a, b))
            return len(rows) - 1

        def is_worked_out(expr: Expr) -> bool:
            return expr not in self.columns and not _is_slow(expr)

        @cache
        def number(expr: Expr) -> int:
            if isinstance(expr, Const | Param):
                return slot(gate.FROM_REGISTER, self._register(expr), 0)
            if isinstance(expr, Apply) and is_worked_out(expr):
                return slot(OPERATIONS.index(expr.operator), number(expr.operands[0]), number(expr.operands[-1]))
            return slot(gate.FROM_COLUMN, self._column(expr), 0)

        @cache
        def truth(expr: Expr) -> int:
            match expr:
                case Const(value):
                    return slot(gate.FIXED, bool(value), 0)
                case Apply(name, operands) if name in _LOGIC and is_worked_out(expr):
                    return slot(_LOGIC[name], truth(operands[0]), truth(operands[-1]))
                case Apply("lt" | "le" | "gt" | "ge" as name, operands) if is_worked_out(expr):
                    small, large = operands if name in ("lt", "le") else operands[::-1]
                    return slot(gate.LESS if name in ("lt", "gt") else gate.AT_MOST, number(small), number(large))
            return slot(gate.TRUTH, number(expr), number(expr))

        needed = dict(self.columns)
        try:
            outputs = tuple(map(truth, find_gates(program, self._optional)))
            if len(rows) <= _LARGEST_GATES:
                return np.array([*rows, outputs], np.int64)
        except RecursionError:
            pass
        self.columns = needed
        return np.array([(gate.FIXED, True, 0), (0, 0, 0)], np.int64)


def _is_shared(expr: Expr) -> bool:
    return isinstance(expr, State) and expr.name.startswith(SHARED)


def _is_leaf(expr: Expr) -> bool:
    return (
        isinstance(expr, Candle | Indicator | Window | Lag | Scan | OnSymbol | Rank | Signal) and stage(expr) != "run"
    )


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
