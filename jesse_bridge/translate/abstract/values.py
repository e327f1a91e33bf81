"""What a Python expression stands for while it is being translated. Only scalars reach the tree."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from fastcore.tree import Const, Expr, OnSymbol
from jesse_bridge.translate.blockers import SIMPLIFY, Blocked

CONSTANT, MARKET, RUN = range(3)  # what a scalar needs: the parameters, the candles too, or the state of a run
Path = tuple[Hashable, ...]  # the way to something kept, from its route's number: (0, "vars", "stop")
Site = tuple[tuple[int, int], ...]  # a line and a column for each call that leads to some code


class Value:
    noun = "this value"

    @property
    def is_const(self) -> bool:
        return isinstance(self, Scalar) and isinstance(self.expr, Const)

    @property
    def const(self) -> Any:
        """The Python value of a constant."""
        assert isinstance(self, Scalar) and isinstance(self.expr, Const)
        return self.expr.value

    def equals(self, constant: bool | int | None) -> bool:
        """Say whether this is known to be exactly that constant."""
        return isinstance(self, Scalar) and self.expr is Const(constant)


@dataclass(frozen=True, eq=False)
class Scalar(Value):
    """One number, boolean, text or None. Its value never changes within a hook."""

    expr: Expr
    kinds: frozenset[type]  # the Python types that it may have: NumPy's divide, round and add differently
    stage: int = CONSTANT
    options: tuple[Scalar, ...] | None = None  # the constants that it is one of, when they are few
    depth: int = 1
    size: int = 1  # nodes of its own stage, counting shared ones each time
    noun = "a single value"


@dataclass(frozen=True, eq=False)
class Ordered(Value):
    """A sequence. If it is an array that has been changed in place, the environment has its successor under it."""

    base: Value | None = field(default=None, kw_only=True)  # the array of which it is a view
    kept_at: Path | None = field(default=None, kw_only=True)
    born: int = field(default_factory=itertools.count().__next__, init=False)  # tells which of two was made first


@dataclass(frozen=True, eq=False)
class Items(Ordered):
    """A short sequence. Each entry is present only where its test holds."""

    kind: Literal["tuple", "list", "array", "set"]
    entries: tuple[tuple[Scalar, Value], ...]
    fields: tuple[str, ...] = ()  # of a named tuple
    maxlen: Scalar | None = None  # of a deque
    noun = "a list"

    @property
    def values(self) -> list[Value]:
        return [value for _, value in self.entries]


@dataclass(frozen=True, eq=False)
class Table(Value):
    """A dict with constant keys, or the attributes of an instance of ``cls``."""

    entries: Mapping[Hashable, Value]
    cls: Class | None = None
    noun = "a dict"


@dataclass(frozen=True)
class Ref(Value):
    """A mutable ``Items`` or ``Table``. Its content is in the environment, under this as the key."""

    number: int
    site: Site = field(default=(), compare=False)
    noun = "a list or dict"


@dataclass(frozen=True)
class Cell:
    """A place in the arrays that a slot has when it holds one value for each element or record."""

    index: Scalar
    copy: int = 0  # tells apart the arrays of lists that one piece of code has made


@dataclass(frozen=True, eq=False)
class Kept(Value):
    """A container in the engine's memory: a dict or an instance, a list or a set, or the last elements of an array.

    A route's strategy is one. With a cell it is a record, one of many under its path, which is passed by reference.
    """

    path: Path
    kind: Literal["table", "list", "set", "array"]
    cls: Class | None = None
    seen_at: int = 0
    cell: Cell | None = None
    copy: int = 0  # above zero for a list that lasts only for one call of a hook
    maxlen: Expr | None = None  # of a deque
    noun = "a container kept between bars"

    @property
    def route(self) -> int | None:
        """The route whose strategy this is, if it is one."""
        return self.path[0] if len(self.path) == 1 and isinstance(self.path[0], int) else None


@dataclass(frozen=True)
class Chart:
    """The bars of one market. None stands for the running route's own timeframe or symbol."""

    timeframe: str | None = None
    symbol: str | None = None

    def showing(self, expr: Expr) -> Expr:
        return OnSymbol(expr, self.symbol) if self.symbol else expr


Line = tuple[tuple[Scalar, Scalar], ...]  # a sum of products: of a number, and of a rolling series' newest element


@dataclass(frozen=True)
class Form:
    """How a series that is not rolling follows from some that are: as one line, or as the product of two."""

    factors: tuple[Line, ...]
    in_step: Scalar  # it holds over bars on which this does: those of other symbols then pair off with them


@dataclass(frozen=True, eq=False)
class Series(Ordered):
    """An array with one element for each bar, which ends ``back`` bars before the newest."""

    element: Callable[[Scalar], Value]  # by a number of bars before the newest
    chart: Chart
    back: Scalar
    dropped: Scalar  # by how many it is shorter than the candles, before ``limit`` applies
    limit: Scalar | None = None
    rolling: bool = True  # element(k) is what element(0) was k bars ago
    is_candles: bool = False
    is_list: bool = False  # as [candle[2] for candle in self.candles] is
    by_constants: bool = False  # ``element`` can take no other number of bars
    form: Form | None = None
    noun = "an array"


@dataclass(frozen=True, eq=False)
class Indexed(Ordered):
    """A sequence that the engine goes through in a loop: a rule for its k-th element, which may add statements."""

    kind: Literal["list", "array"]
    size: Scalar
    element: Callable[[Any, Scalar], Value]  # each of these functions takes the trace first
    put: Callable[[Any, Scalar, Value], None] | None = None
    size_now: Callable[[Any], Scalar] | None = None  # where a list is behind it
    weight: int = 1  # of the work that an element takes
    cell_types: Any = None  # of a kept array, so that it can be read afresh
    counts_from: Scalar | None = None  # if the elements are the whole numbers from there
    noun = "an array"

    @property
    def is_live(self) -> bool:
        """Whether its elements may yet change."""
        return bool(self.put or self.size_now)


@dataclass(frozen=True, eq=False)
class Span(Value):
    """``range(start, stop, step)``."""

    start: Scalar
    stop: Scalar
    step: int
    noun = "a range"


@dataclass(frozen=True, eq=False)
class Slice(Value):
    start: Scalar | None
    stop: Scalar | None
    step: Scalar | None = None
    noun = "a slice"


@dataclass(frozen=True, eq=False)
class Fork(Value):
    """One of two values that cannot be joined into one, such as None and a dict."""

    test: Scalar
    then: Value
    otherwise: Value


@dataclass(frozen=True, eq=False)
class Opaque(Value):
    """Has no translation, which matters only if the strategy's decisions come to depend on it."""

    reason: str = ""
    rewrite: str = SIMPLIFY
    line: int | None = None
    is_live: bool = False  # a part of Jesse, whose methods may change the run

    def refusal(self) -> Blocked:
        return Blocked(self.reason, self.rewrite, self.line)


@dataclass(frozen=True)
class Native(Value):
    """Something outside the strategy's code, by its dotted name."""

    name: str

    @property
    def noun(self) -> str:  # type: ignore[override]
        return self.name.removeprefix("builtins.")


@dataclass(frozen=True)
class Handle(Value):
    """One of Jesse's objects: the position, an order, the trades and so on."""

    name: str
    route: int = 0  # whose it is

    @property
    def noun(self) -> str:  # type: ignore[override]
        return self.name


@dataclass(eq=False)
class Scope:
    """A module's or a class body's names, or one call's, which are in the environment under ``(scope, name)``."""

    parent: Scope | None = None
    names: dict[str, Value] | None = None
    local_names: frozenset[str] = frozenset()
    file: str | None = None  # None is the strategy's own
    function: Function | None = None
    receiver: Value | None = None  # the first argument, for super()
    captured: bool = False
    strategy_classes: list[str] = field(default_factory=list)  # the names of classes that may extend Strategy
    star_imports: list[Value] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Module(Value):
    name: str
    scope: Scope
    noun = "a module"


@dataclass(frozen=True, eq=False)
class Function(Value):
    name: str
    arguments: ast.arguments
    body: list[ast.stmt]
    scope: Scope
    line: int
    defaults: Mapping[str, Value] = field(default_factory=dict)
    role: Literal["plain", "property", "staticmethod", "classmethod"] = "plain"
    cached: bool = False
    setter: Function | None = None
    owner: Class | None = None
    noun = "a function"


@dataclass(frozen=True, eq=False)
class Method(Value):
    """A function, or the name of a built-in method, with the object that it was read from."""

    receiver: Value
    function: Function | str
    noun = "a method"


@dataclass(frozen=True, eq=False)
class Factory(Value):
    """The default of a dataclass's field, made anew for each instance."""

    make: Value


@dataclass(frozen=True, eq=False)
class Super(Value):
    receiver: Value
    after: Class


@dataclass(eq=False)
class Class(Value):
    name: str
    members: dict[str, Value] = field(default_factory=dict)
    ancestors: tuple[Class, ...] = ()  # in Python's order of resolution
    style: Literal["plain", "dataclass", "namedtuple", "enum"] = "plain"
    fields: tuple[str, ...] = ()
    line: int | None = None
    module: Scope | None = None
    noun = "a class"

    @property
    def lineage(self) -> tuple[Class, ...]:
        return (self, *self.ancestors)

    def find(self, name: str) -> Value | None:
        return next((cls.members[name] for cls in self.lineage if name in cls.members), None)


MISSING = Handle("a missing value")  # a name, key or attribute that has not been set
STRATEGY = Class("Strategy")  # Jesse's own
