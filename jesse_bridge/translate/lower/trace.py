"""Collects the statements of a hook while Python is evaluated symbolically.

Values stay pure expressions, so the engine can work them out as whole columns. Only effects, failures and values too
large to repeat become statements.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, TypeVar

from fastcore.tree import COMPARISONS, Apply, Assign, Expr, Fail, If, Local, Statement, While, stage
from jesse_bridge.translate.abstract import counting, scalars
from jesse_bridge.translate.abstract.layout import Layout
from jesse_bridge.translate.abstract.scalars import FALSE, NONE, TRUE, const
from jesse_bridge.translate.abstract.values import (
    CONSTANT,
    MARKET,
    MISSING,
    RUN,
    Cell,
    Fork,
    Items,
    Kept,
    Module,
    Native,
    Opaque,
    Ordered,
    Path,
    Ref,
    Scalar,
    Scope,
    Site,
    Table,
    Value,
)
from jesse_bridge.translate.blockers import SIMPLIFY, Blocked, Blocker, Raised, TooLarge
from jesse_bridge.translate.resolve.project import Project
from jesse_bridge.translate.resolve.routing import Routing
from jesse_bridge.translate.resolve.syntax import Effects

T = TypeVar("T")
# Keys are (scope, name) for variables, a Ref for its content, an array for its successor, ("kept", path) for what this
# hook has stored, ("replaced", path) for when it did, ("fact", expr) for a test whose answer is known here, and
# ("orders", kind) for self.buy and its like.
Env = dict[Hashable, Value]

MAX_STEPS = 60_000  # in one pass over the hooks; about a second
MAX_UNROLLED = 500
SHORT = 24  # a sequence or a loop that is no longer is always written out
WRITTEN_OUT = "written out"  # marks that a longer one has been
_MAX_DEPTH = 40
_MAX_SIZE = {CONSTANT: 150, MARKET: 3_000, RUN: 10}


@dataclass
class Catch:
    """An ``except`` clause. Its flag is set in place of raising, and switches off the rest of the ``try`` body."""

    exceptions: tuple[type, ...]
    flag: Scalar
    raised_from: list[Env] = field(default_factory=list)


@dataclass(frozen=True)
class Evaluator:
    """The ways back into Python's own semantics, which the library needs in order to call a key or a property."""

    call: Callable[[Trace, Value, list[Value], dict[str, Value]], Value]
    evaluate: Callable[[Trace, ast.expr], Value]
    run: Callable[[Trace, list[ast.stmt]], list[Any]]
    find_attribute: Callable[[Trace, Value, str], Value]
    set_attribute: Callable[[Trace, Value, str, Value], Value]


@dataclass(frozen=True)
class Loaded:
    """What importing the strategies defines."""

    modules: dict[tuple[Project, str], Module] = field(default_factory=dict)
    symbols: dict[str, str] = field(default_factory=dict)  # Jesse's name for each of the run's
    members: dict[Any, dict[str, Value]] = field(default_factory=dict)  # the name and value of each enum's members
    zones: set[Value] = field(default_factory=set)  # other than UTC


@dataclass
class Trace:
    """One piece of code on its way to statements: the imports, ``__init__`` or a hook. Each has a trace of its own."""

    evaluator: Evaluator
    prelude: Mapping[str, Value]
    routing: Routing
    effects: Effects
    project: Project
    unroll: int = SHORT  # up to this length, writing a sequence out is preferred to a loop in the engine
    route: int = 0  # whose code Jesse has called
    loaded: Loaded = field(default_factory=Loaded)
    layout: Layout = field(default_factory=Layout)
    hook: str | None = None  # None while the modules and __init__ run
    env: Env = field(default_factory=dict)
    ranges: dict[Expr, counting.Bounds] = field(default_factory=dict)
    counts: dict[Hashable, Scalar] = field(default_factory=dict)  # sequences' lengths, by the tests of their entries
    line: int | None = None
    last_number: int = 0  # that was given to a container or a local
    last_module_ref: int = -1
    last_constant_ref: int = -1  # containers up to this one outlive the hooks
    steps_left: int = MAX_STEPS

    def __post_init__(self) -> None:
        self.block: list[Statement] = []
        self.blockers: dict[Blocker, None] = {}
        self.required: set[Expr] = set()  # locals that are computed even if unused, because that can fail
        self.scope = Scope(names={})
        self.catches: list[Catch] = []
        self.tentative = False  # blockers are raised, not recorded, because another way may yet work
        self.calls = 0  # how deeply they are nested
        self.order_lists: dict[Value, str] = {}  # what has been assigned to self.buy and its like
        self.run_reads = 0  # how often the state of the run has been read or changed
        self.replaced_at: dict[Path, int] = {}  # when each kept container was last overwritten
        self.limits: dict[Expr, tuple[Expr, Expr, int]] = {}
        self.sure_ranges: dict[Expr, counting.Bounds] = {}  # of parameters, where the run has checked them
        self.kept_as: dict[Value, Path] = {}  # arrays of which a copy has been kept
        self.callers: Site = ()
        self.place = (0, 0)  # in the code that is being evaluated
        self.checks_pairing = False  # the code has compared the bars of two symbols

    def successor(self, **changes: Any) -> Trace:
        """A new trace that starts from what this one knows, and cannot change it."""
        copies: dict[str, Any] = {name: dict(getattr(self, name)) for name in ("env", "ranges", "counts")}
        return replace(self, **copies | changes)

    @property
    def writer(self) -> tuple[int, str | None]:
        return self.route, self.hook

    @property
    def site(self) -> Site:
        return (*self.callers, self.place)

    def number(self) -> int:
        self.last_number += 1
        return self.last_number

    def spend(self, steps: int = 1) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise TooLarge(self.line)

    def call(self, callee: Value | str, /, *positional: Value, **keywords: Value) -> Value:
        """Call a value, or a library's function by its dotted name."""
        return self.evaluator.call(self, Native(callee) if isinstance(callee, str) else callee, [*positional], keywords)

    def evaluate(self, node: ast.expr) -> Value:
        return self.evaluator.evaluate(self, node)

    def run(self, body: list[ast.stmt]) -> list[Any]:
        return self.evaluator.run(self, body)

    def attribute(self, owner: Value, name: str) -> Value:
        found = self.evaluator.find_attribute(self, owner, name)
        return self.present(found, AttributeError, f"there is no attribute '{name}'")

    def bind(self, name: str, value: Value) -> None:
        if self.scope.names is None:
            self.env[self.scope, name] = value
        else:
            self.scope.names[name] = value

    def report(self, blocked: Blocked) -> None:
        if self.tentative:
            raise blocked
        if blocked.reason:
            self.blockers[Blocker(blocked.line or self.line, blocked.reason, blocked.rewrite)] = None

    def opaque(self, reason: str, rewrite: str = SIMPLIFY) -> Opaque:
        return Opaque(reason, rewrite, self.line)

    def bounds(self, scalar: Scalar) -> counting.Bounds:
        return counting.bounds(scalar, self.ranges, self.limits)

    @contextmanager
    def using(self, **attributes: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in attributes}
        vars(self).update(attributes)
        try:
            yield
        finally:
            vars(self).update(before)

    # Statements

    def caught(self) -> Scalar:
        return scalars.some(*(catch.flag for catch in self.catches if catch.raised_from))

    def emit(self, statement: Statement) -> None:
        self.spend()
        caught = self.caught()
        self.block.append(statement if caught.is_const else If(scalars.negate(caught).expr, (statement,)))

    def emit_if(self, test: Scalar, then: list[Statement], otherwise: list[Statement]) -> None:
        if then:
            self.emit(If(test.expr, tuple(then), tuple(otherwise)))
        elif otherwise:
            self.emit(If(scalars.negate(test).expr, tuple(otherwise)))

    def variable(self, like: Scalar, name: str = "value") -> Scalar:
        """A new local that holds ``like``."""
        local = Local(f"{name}_{self.number()}")
        self.emit(Assign(local, like.expr))
        return Scalar(local, like.kinds, RUN, like.options)

    def settle(self, value: T, name: str = "value") -> T:
        """Put a scalar in a local if repeating its expression would cost too much."""
        if isinstance(value, Scalar) and (value.depth > _MAX_DEPTH or value.size > _MAX_SIZE[value.stage]):
            return self.pinned(value, name)  # type: ignore[return-value]
        return value

    def pinned(self, value: Scalar, name: str = "value") -> Scalar:
        """A local that holds a value from here on."""
        local = self.variable(value, name)
        if value.kinds <= scalars.INT | scalars.NP_INT and value.size <= 2 * _MAX_SIZE[RUN]:
            self.limit(local, value, value)
        return local

    def limit(self, local: Scalar, least: Scalar, most: Scalar) -> None:
        self.limits[local.expr] = least.expr, most.expr, self.number()

    def counter(self, start: Scalar, name: str = "counter") -> Scalar:
        """A local for whole numbers, which is assigned to again."""
        return Scalar(self.variable(start, name).expr, scalars.INT, RUN)

    def assign(self, local: Scalar, value: Scalar) -> None:
        assert isinstance(local.expr, Local)
        self.emit(Assign(local.expr, value.expr))

    def forget_state(self) -> None:
        """Drop what is known of the state that this hook changes, as before a loop."""
        slot = self.layout.slot
        self.env = {
            key: value
            for key, value in self.env.items()
            if not (isinstance(key, tuple) and key[0] == "kept" and self.writer in slot(key[1]).writers)
        }

    def replaced_since(self, earlier: Mapping[Path, int]) -> Env:
        """For after a long loop or in an except clause, where any replacement made within may have happened."""
        return {("replaced", path): Ref(at) for path, at in self.replaced_at.items() if at != earlier.get(path)}

    def loop(self, test: Scalar, body: Callable[[], object]) -> None:
        """Repeat statements that leave the environment as it is."""
        self.forget_state()
        block: list[Statement] = []
        with self.using(block=block, env=dict(self.env)), suppress(Raised):
            body()
        self.emit(While(scalars.every(test, scalars.negate(self.caught())).expr, tuple(block)))

    def attempt(self, work: Callable[[], T]) -> T:
        """Do something that adds no statement and changes nothing if it is blocked."""
        block, env, outer = list[Statement](), self.env, self.block
        self.env = dict(env)
        try:
            with self.using(block=block, tentative=True):
                return work()
        except Blocked:
            self.env, block = env, []
            raise
        finally:
            outer.extend(block)

    # Failures

    def throw(self, exception: type, message: str) -> NoReturn:
        catch = next((catch for catch in reversed(self.catches) if issubclass(exception, catch.exceptions)), None)
        if catch:
            self.emit(Assign(catch.flag.expr, TRUE.expr))  # type: ignore[arg-type]
            catch.raised_from.append(dict(self.env))
        else:
            self.emit(Fail(f"Line {self.line}: {exception.__name__}: {message}"))
        raise Raised

    def guard(self, test: Scalar, exception: type, message: str) -> None:
        """Raise as Python does, wherever ``test`` holds."""
        self.branch(test, lambda: self.throw(exception, message))

    def assume(self, test: Scalar, need: str) -> None:
        """Leave the run to Jesse, rather than go on inexactly, wherever what the translation relies on is untrue."""

        def refuse() -> NoReturn:
            self.emit(Fail(f"Line {self.line} needs {need}", declines=True))
            raise Raised

        self.branch(test, lambda: NONE, refuse)

    # Branches

    def decided(self, test: Scalar) -> bool | None:
        return self._decided(test.expr, 4)

    def _decided(self, expr: Expr, levels: int) -> bool | None:
        if expr in (TRUE.expr, FALSE.expr):
            return expr is TRUE.expr
        if ("fact", expr) in self.env:
            return self.env["fact", expr] is TRUE
        if self.limits and isinstance(expr, Apply) and expr.operator in COMPARISONS and stage(expr) == "run":
            return counting.compared(expr, self.sure_ranges, self.limits)
        if not (levels and isinstance(expr, Apply) and expr.operator in ("not", "and", "or")):
            return None
        answers = [self._decided(operand, levels - 1) for operand in expr.operands]
        if expr.operator == "not":
            return None if answers[0] is None else not answers[0]
        decisive = expr.operator == "or"
        return decisive if decisive in answers else None if None in answers else not decisive

    def learn(self, expr: Expr, answer: bool, levels: int = 4) -> None:
        self.env["fact", expr] = TRUE if answer else FALSE
        if levels and isinstance(expr, Apply) and expr.operator in ("not", "and" if answer else "or"):
            for operand in expr.operands:
                self.learn(operand, answer != (expr.operator == "not"), levels - 1)

    def sides(self, test: Scalar, then: Callable[[], T], otherwise: Callable[[], T]) -> list[tuple[T, Env] | None]:
        """Run both sides of an undecided test. Each gives its result and environment, or None if it raises."""
        results: list[tuple[T, Env] | None] = []
        blocks: list[list[Statement]] = [[], []]
        for block, side, answer in zip(blocks, (then, otherwise), (True, False), strict=True):
            self.spend(1 + len(self.env) // 100)
            with self.using(block=block, env=dict(self.env)):
                self.learn(test.expr, answer)
                try:
                    results.append((side(), self.env))
                except Raised:
                    results.append(None)
        self.emit_if(test, *blocks)
        return results

    def branch(self, test: Scalar, then: Callable[[], Value], otherwise: Callable[[], Value] = lambda: NONE) -> Value:
        answer = self.decided(test)
        if answer is not None:
            return then() if answer else otherwise()
        first, second = self.sides(test, then, otherwise)
        if first and second:
            self.env = self._merged_env(test, first[1], second[1])
            return self.merge(test, first[0], second[0])
        survivor = first or second
        if not survivor:
            raise Raised
        value, self.env = survivor
        return value

    def split(self, value: Value, use: Callable[[Any], Value]) -> Value:
        """Apply ``use`` to each thing that ``value`` may be."""
        if isinstance(value, Fork):
            return self.branch(
                value.test, lambda: self.split(value.then, use), lambda: self.split(value.otherwise, use)
            )
        return use(value)

    def split_all(self, values: list[Value], use: Callable[[list[Any]], Value]) -> Value:
        for place, value in enumerate(values):
            if isinstance(value, Fork):
                before, after = values[:place], values[place + 1 :]
                return self.split(value, lambda one: self.split_all([*before, one, *after], use))  # noqa: B023
        return use(values)

    def present(self, value: Value, exception: type, message: str) -> Value:
        return self.or_else(value, lambda: self.throw(exception, message))

    def or_else(self, value: Value, fallback: Callable[[], Value]) -> Value:
        return self.split(value, lambda one: fallback() if one is MISSING else one)

    def cases(self, scalar: Scalar, use: Callable[[Any], Value], what: str) -> Value:
        """Apply ``use`` to each plain Python value that ``scalar`` may have."""
        if scalar.is_const:
            return use(scalar.const)
        options = scalar.options
        if not options and scalar.stage == CONSTANT and scalar.kinds <= scalars.WHOLE:
            low, high = self.bounds(scalar)
            options = tuple(map(const, range(int(low), int(high) + 1))) if high - low < 64 else None
        if not options or not all(one.is_const for one in options):
            raise Blocked(f"{what} must be one of a few constants.", "Choose between constants with if and elif.")
        if scalar.stage == CONSTANT:
            self.assume(
                scalars.some(*(scalars.equal(scalar, one) for one in options)),
                "hyperparameters within their declarations",
            )
        return self.each(scalar, options, lambda option: use(option.const))

    def each(self, scalar: Scalar, options: tuple[Scalar, ...], use: Callable[[Scalar], Value]) -> Value:
        if len(options) == 1:
            return use(options[0])
        first, rest = options[: len(options) // 2], options[len(options) // 2 :]
        test = scalars.some(*(scalars.same(scalar, option) for option in first))
        return self.branch(test, lambda: self.each(scalar, first, use), lambda: self.each(scalar, rest, use))

    # Joining the two sides of a branch

    def merge(self, test: Scalar, then: Value, otherwise: Value) -> Value:
        if then == otherwise:
            return then
        self.spend()
        if isinstance(then, Scalar) and isinstance(otherwise, Scalar):
            return self.settle(scalars.choose(test, then, otherwise))
        if isinstance(then, Kept) and isinstance(otherwise, Kept):
            if vars(then) == vars(otherwise):
                return then
            if then.cell and otherwise.cell and (then.path, then.maxlen) == (otherwise.path, otherwise.maxlen):
                return replace(
                    then, cell=Cell(self.settle(scalars.choose(test, then.cell.index, otherwise.cell.index)))
                )
        if isinstance(then, Items) and isinstance(otherwise, Items) and _alike(then, otherwise):
            pairs = zip(then.entries, otherwise.values, strict=True)
            return replace(then, entries=tuple((there, self.merge(test, a, b)) for (there, a), b in pairs))
        return Fork(test, then, otherwise)

    def _merged_env(self, test: Scalar, then: Env, otherwise: Env) -> Env:
        merged: Env = {}
        for key in then | otherwise:
            a, b = then.get(key), otherwise.get(key)
            if a is b and a is not None:
                merged[key] = a
            elif isinstance(key, Ref):
                merged[key] = self._merged_content(test, a, b) if a and b else a or b  # type: ignore[assignment]
            elif isinstance(key, Ordered):
                merged[key] = Fork(test, a or key, b or key)
            elif isinstance(key[0], Scope) or key[0] == "replaced":  # type: ignore[index]
                merged[key] = self.merge(test, a or MISSING, b or MISSING)
            elif a and b and key[0] != "fact":  # type: ignore[index]
                merged[key] = self.merge(test, a, b)
        return merged

    def _merged_content(self, test: Scalar, then: Value, otherwise: Value) -> Value:
        if isinstance(then, Table) and isinstance(otherwise, Table):
            a, b = then.entries, otherwise.entries
            return Table(
                {key: self.merge(test, a.get(key, MISSING), b.get(key, MISSING)) for key in {**a, **b}}, then.cls
            )
        if isinstance(then, Items) and isinstance(otherwise, Items) and not _alike(then, otherwise):
            if then.kept_at != otherwise.kept_at:
                return Fork(test, then, otherwise)
            pairs = zip(then.entries, otherwise.entries, strict=False)
            shared = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] is pair[1], pairs))
            tails = [
                (self.settle(scalars.every(taken, there)), value)
                for taken, side in ((test, then), (scalars.negate(test), otherwise))
                for there, value in side.entries[shared:]
            ]
            return replace(then, entries=(*then.entries[:shared], *tails))
        return self.merge(test, then, otherwise)

    # Containers

    def allocate(self, content: Items | Table | Kept) -> Ref:
        self.spend(1 + len(getattr(content, "entries", ())) // 10)
        ref = Ref(self.number(), self.site)
        self.env[ref] = content
        return ref

    def content(self, value: Value) -> Value:
        """What a value is now, for reading."""
        return self.env[value] if isinstance(value, Ref) else value

    def moment(self) -> tuple[int, int]:
        """A mark by which to tell later whether a container had been made by now."""
        return self.number(), Ordered().born

    def is_older(self, container: Ref | Ordered, moment: tuple[int, int]) -> bool:
        return container.number < moment[0] if isinstance(container, Ref) else container.born < moment[1]

    def moved(self, start: Env, end: Env, moment: tuple[int, int]) -> set[Hashable]:
        """The orders, and the containers older than a moment, that have changed between two environments."""
        return {
            key
            for key, value in end.items()
            if value is not start.get(key)
            and (self.is_older(key, moment) if isinstance(key, Ref | Ordered) else key[0] == "orders")  # type: ignore[index]
        }

    def current(self, value: Value, within: Value | None = None) -> Value:
        """What has become of a value that may be an array, after the changes made to it in place."""
        if isinstance(value, Fork):
            then, otherwise = self.current(value.then, within), self.current(value.otherwise, within)
            return value if then is value.then and otherwise is value.otherwise else Fork(value.test, then, otherwise)
        if not isinstance(value, Ordered) or value is within:
            return value
        if value.base in self.env:
            return self.opaque("This is a part of an array that has been changed since.", "Take the part afterwards.")
        return self.current(self.env[value], value) if value in self.env else value

    def view(self, value: Value, use: Callable[[Any], Value]) -> Value:
        """Apply ``use`` to each content that ``value`` may have, refusing what has no translation."""

        def known(one: Value) -> Value:
            if isinstance(one, Opaque):
                raise one.refusal()
            return self.view(self.env[one], use) if isinstance(one, Ref) else use(one)

        return self.split(value, known)

    def scalar(self, value: Value, what: str = "This") -> Scalar:
        def only(one: Value) -> Value:
            if not isinstance(one, Scalar):
                hint = "Take one element, as in [-1]." if one.noun in ("an array", "a list") else SIMPLIFY
                raise Blocked(f"{what} must be a single value, not {one.noun}.", hint)
            return one

        return self.view(value, only)  # type: ignore[return-value]


def _alike(a: Items, b: Items) -> bool:
    same_form = (a.kind, a.fields, a.kept_at, len(a.entries)) == (b.kind, b.fields, b.kept_at, len(b.entries))
    return same_form and all(x[0].expr is y[0].expr for x, y in zip(a.entries, b.entries, strict=True))
