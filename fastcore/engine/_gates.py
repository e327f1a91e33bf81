"""Finds, for each kind of position, a condition on the market without which the strategy does nothing on a bar.

The hooks are run on symbols. Whatever depends on the run is unknown and may go either way, so a gate can open in vain
but never stays shut on a bar that matters. Raising an error counts as doing something.
"""

from collections.abc import Collection
from functools import cache

from fastcore.engine._arithmetic import MUST_BE_FINITE
from fastcore.engine._simplify import TAKES_NONE
from fastcore.tree import (
    Apply,
    Assign,
    Block,
    Choose,
    Const,
    Expr,
    If,
    Lag,
    Load,
    Local,
    OnSymbol,
    OrderValue,
    Program,
    Property,
    Return,
    apply,
    stage,
)

ALWAYS, NEVER = Const(True), Const(False)
_UNKNOWN = Local("")
_MAY_BE_MISSING = ("trade_", "average_stop_loss", "average_take_profit")


def find_gates(program: Program, optional: Collection[Expr]) -> tuple[Expr, ...]:
    """Return the gates for being flat with no order waiting, for being long and for being short."""
    return tuple(_Explorer(position, optional).gate(program) for position in ("close", "long", "short"))


def _both(a: Expr, b: Expr) -> Expr:
    if NEVER in (a, b):
        return NEVER
    return b if a in (ALWAYS, b) else a if b is ALWAYS else apply("and", a, b)


def _either(a: Expr, b: Expr) -> Expr:
    if ALWAYS in (a, b) or a is apply("not", b) or b is apply("not", a):
        return ALWAYS
    return b if a in (NEVER, b) else a if b is NEVER else apply("or", a, b)


def _may_be(truth: bool, value: Expr, known: dict[tuple[bool, Expr], Expr]) -> Expr:
    """Return a condition on the market that holds wherever ``value`` can have this truth."""
    if (truth, value) in known:
        return known[truth, value]
    condition: Expr = ALWAYS
    match value:
        case Const(constant):
            condition = Const(bool(constant) == truth)
        case Apply("not" | "bool" as name, (operand,)):
            condition = _may_be(truth == (name == "bool"), operand, known)
        case _ if stage(value) != "run":
            condition = value if truth else apply("not", value)
        case Apply("and" | "or" as name, (left, right)):
            join = _both if truth == (name == "and") else _either
            condition = join(_may_be(truth, left, known), _may_be(truth, right, known))
        case Choose(test, then, otherwise):
            condition = _either(
                _both(_may_be(True, test, known), _may_be(truth, then, known)),
                _both(_may_be(False, test, known), _may_be(truth, otherwise, known)),
            )
    known[truth, value] = condition
    return condition


class _Explorer:
    def __init__(self, position: str, optional: Collection[Expr]) -> None:
        self._is_flat = position == "close"
        self._facts: dict[Expr, Expr] = {
            **{Property(f"is_{name}"): Const(position == name) for name in ("close", "long", "short")},
            Property("is_open"): Const(not self._is_flat),
            Property("position_type"): Const(position),
        }
        self._optional = set(optional) - (set() if self._is_flat else {Property("entry_price"), Property("opened_at")})
        self._truths: dict[tuple[bool, Expr], Expr] = {}

    def gate(self, program: Program) -> Expr:
        signals = ("should_short", "should_long")
        gate: Expr = NEVER
        for hook in ("before", *(signals if self._is_flat else ("update_position",)), "after"):
            gate = _either(gate, self._block(program.hooks.get(hook, ()), {}, hook in signals)[0])
        return gate

    def _when(self, test: Expr, then: Expr, otherwise: Expr) -> Expr:
        if then is otherwise:
            return then
        return _either(
            _both(_may_be(True, test, self._truths), then), _both(_may_be(False, test, self._truths), otherwise)
        )

    def _block(self, block: Block, scope: dict[Expr, Expr], is_signal: bool) -> tuple[Expr, Expr]:
        """Return when the block may act, and when it may run to its end. ``scope`` holds the locals and is updated."""
        acts: Expr = NEVER
        reached: Expr = ALWAYS
        for statement in block:
            goes_on: Expr = ALWAYS
            match statement:
                case Assign(Local() as target, value):
                    scope[target], effect = self._evaluate(value, scope)
                case Return(value):
                    result, effect = self._evaluate(value, scope)
                    effect = _either(effect, _may_be(True, result, self._truths)) if is_signal else effect
                    goes_on = NEVER
                case If(condition, then, otherwise):
                    test, effect = self._evaluate(condition, scope)
                    yes, no = dict(scope), dict(scope)
                    (yes_acts, yes_ends), (no_acts, no_ends) = (
                        self._block(then, yes, is_signal),
                        self._block(otherwise, no, is_signal),
                    )
                    effect = _either(effect, self._when(test, yes_acts, no_acts))
                    goes_on = self._when(test, yes_ends, no_ends)
                    for name in yes | no:
                        first, second = yes.get(name, _UNKNOWN), no.get(name, _UNKNOWN)
                        scope[name] = first if first is second else Choose(test, first, second)
                case _:
                    # The gate is open from here on, so what follows need not be looked at.
                    effect, goes_on = ALWAYS, NEVER
            acts, reached = _either(acts, _both(reached, effect)), _both(reached, goes_on)
            if reached is NEVER:
                break
        return acts, reached

    def _evaluate(self, root: Expr, scope: dict[Expr, Expr]) -> tuple[Expr, Expr]:
        """Return an expression with what is known put in, and when evaluating it may raise."""

        @cache
        def evaluate(expr: Expr) -> tuple[Expr, Expr]:
            match expr:
                case Local():
                    return scope.get(expr, _UNKNOWN), NEVER
                case Property(name):
                    return self._facts.get(expr, expr), Const(name.startswith(_MAY_BE_MISSING))
                case OrderValue(_, field):
                    return expr, Const(field != "count")
                case Load(_, index):
                    return expr, evaluate(index)[1]
                case Lag() | OnSymbol() if stage(expr) == "run":
                    return expr, ALWAYS
                case Choose():
                    (test, raises), then, otherwise = map(evaluate, (expr.test, expr.then, expr.otherwise))
                    raises = _either(raises, self._when(test, then[1], otherwise[1]))
                    return Choose(test, then[0], otherwise[0]), raises
                case Apply(name, operands):
                    values, (raises, *later) = zip(*map(evaluate, operands), strict=True)
                    if name in ("and", "or"):
                        later = [_both(_may_be(name == "and", values[0], self._truths), later[0])]
                    raises = _either(raises, later[0]) if later else raises
                    value: Expr = Apply(name, values)
                    if name in ("eq", "ne") and isinstance(values[0], Const) and isinstance(values[1], Const):
                        value = Const((values[0].value == values[1].value) == (name == "eq"))
                    if name not in TAKES_NONE and not self._optional.isdisjoint(operands):
                        raises = ALWAYS
                    if name in MUST_BE_FINITE:
                        raises = _either(raises, _may_be(False, apply("isfinite", value), self._truths))
                    return value, raises
            return expr, NEVER

        return evaluate(root)
