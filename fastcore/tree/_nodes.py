"""The nodes of a strategy. Values follow Python: numbers, booleans, text and ``None``; NaN is true."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal
from weakref import WeakValueDictionary

Value = bool | int | float | str | None
OrderKind = Literal["buy", "sell", "stop_loss", "take_profit"]

# A node's ``timeframe`` is None for the route's own, one of Jesse's names, or ANCHOR for ``utils.anchor_timeframe``.
ANCHOR = "anchor"
SHARED = "shared."  # begins the name of a variable or an array that all routes of a run have in common
ARRAY_ROOM = 2**20
DAILY_BALANCES = "self.daily_balances"  # an array that the run fills: the starting balance, then each sample of equity


class _Interned(type):
    """Equal nodes are one object, so comparing and hashing cost nothing however much a tree shares."""

    _nodes: ClassVar[WeakValueDictionary[Any, Any]] = WeakValueDictionary()
    _lock = threading.Lock()

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        node = super().__call__(*args, **kwargs)
        # 1, 1.0 and True are different arguments to an indicator, and NaN must equal itself here.
        key = repr(node.value) if cls.__name__ == "Const" else tuple(vars(node).values())
        with _Interned._lock:
            return _Interned._nodes.setdefault((cls, key), node)


class Node(metaclass=_Interned):
    """An expression or a statement."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(vars(self).values())


@dataclass(frozen=True, eq=False)
class Const(Node):
    value: Value


ZERO = Const(0)


@dataclass(frozen=True, eq=False)
class Param(Node):
    """``self.hp[name]``."""

    name: str


@dataclass(frozen=True, eq=False)
class Candle(Node):
    """``candles[-1 - back][field]``. The newest bar of another timeframe, or any during a fill, may be forming.

    ``self.price`` is ``Candle("close")``, and ``time`` is the bar's opening time in ms.
    """

    # count is len(candles), and funding_rate the last one paid
    field: Literal["time", "open", "close", "high", "low", "volume", "count", "funding_rate"]
    timeframe: str | None = None
    back: Expr = ZERO  # constant


@dataclass(frozen=True, eq=False)
class Indicator(Node):
    """``ta.name(candles[:-back], **arguments).output``, or ``ta.name(..., sequential=True).output[-1 - back]``."""

    name: str
    arguments: tuple[tuple[str, Expr], ...] = ()  # by keyword, constant, without candles and sequential
    output: str | None = None  # None for an indicator with one output
    timeframe: str | None = None
    back: Expr = ZERO  # constant
    sequential: bool = False
    source: Expr | None = None  # a series passed in place of the candles; see Window.of
    last: Expr | None = None  # constant: only so many of the newest bars are passed, as in candles[-50:]
    as_candles: bool = False  # ``source`` replaces the four prices, and bars on which it is not finite are left out


@dataclass(frozen=True, eq=False)
class Window(Node):
    """``function(series[-length - back : -back])`` as NumPy computes it, over fewer bars if fewer exist.

    The series holds the value of ``of`` on each bar. ``of`` reads only constants and the market, on this timeframe.
    """

    function: Literal["max", "min", "sum", "mean", "std", "median", "argmax", "argmin", "cov"]
    of: Expr
    length: Expr  # constant
    timeframe: str | None = None
    back: Expr = ZERO  # constant
    other: Expr | None = None  # the second series of ``cov``, which is ``mean((a - a.mean()) * (b - b.mean()))``


@dataclass(frozen=True, eq=False)
class Lag(Node):
    """The value that a market expression had when the bar ``bars`` back closed; NaN before the first bar.

    Bars are counted in ``timeframe``. Unless that is the route's own, ``of`` reads no other timeframe.
    """

    of: Expr
    bars: Expr  # may depend on the run, as a loop's counter does
    timeframe: str | None = None


@dataclass(frozen=True, eq=False)
class Scan(Node):
    """One of some columns that read their own past, as ``level[i] = 0.9 * level[i - 1] + 0.1 * close[i]`` does.

    Each step is a market expression on this timeframe, in which ``Earlier`` may stand for a value.
    """

    steps: tuple[Expr, ...]
    output: int  # the step whose value this is
    timeframe: str | None = None


@dataclass(frozen=True, eq=False)
class Earlier(Node):
    """Inside a ``Scan``: the value that a step had some bars back; NaN before the first bar."""

    step: int
    bars: Expr  # constant, and at least 1


@dataclass(frozen=True, eq=False)
class OnSymbol(Node):
    """A market expression on another symbol's candles, as they stand now; NaN before its first bar.

    Inside it, a timeframe of None is still the route's, and a ``Lag`` counts that symbol's bars.
    """

    of: Expr
    symbol: str


@dataclass(frozen=True, eq=False)
class Rank(Node):
    """This symbol's place among the traded ones by a market expression: 1 is the highest, and ties go in route order.

    A symbol takes no place, and its own rank is NaN, while its value is NaN or it lacks the bar that has just closed.
    """

    of: Expr


@dataclass(frozen=True, eq=False)
class Signal(Node):
    """A column over the route's bars that the market's owner supplies, by a constant key. It has no source text."""

    key: Expr


@dataclass(frozen=True, eq=False)
class Property(Node):
    """A fact of the account, the position or the run: a key of ``PROPERTIES``."""

    name: str
    route: int | None = None  # the position of another route among those of the run


@dataclass(frozen=True, eq=False)
class OrderValue(Node):
    """Reads back ``self.stop_loss`` and its like. ``count`` is the number of levels, or None while it is None."""

    kind: OrderKind
    field: Literal["qty", "price", "count"]
    level: int = 0


@dataclass(frozen=True, eq=False)
class Local(Node):
    """A variable that lives for one call of a hook. Inlined helpers share the hook's names."""

    name: str


@dataclass(frozen=True, eq=False)
class State(Node):
    """A scalar kept between bars. ``Program.state`` holds its first value.

    Each route has its own, unless the name starts with ``SHARED``.
    """

    name: str


@dataclass(frozen=True, eq=False)
class Load(Node):
    """A cell of an array that lasts the whole run. It must have been stored first. Names are shared as for State."""

    array: str
    index: Expr  # from 0 to below ARRAY_ROOM


@dataclass(frozen=True, eq=False)
class Apply(Node):
    """An operator or function: a key of ``OPERATORS``."""

    operator: str
    operands: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Choose(Node):
    """``then if test else otherwise``."""

    test: Expr
    then: Expr
    otherwise: Expr


@dataclass(frozen=True, eq=False)
class Assign(Node):
    target: Local | State
    value: Expr


@dataclass(frozen=True, eq=False)
class Store(Node):
    """``array[index] = value``; see Load."""

    array: str
    index: Expr
    value: Expr


@dataclass(frozen=True, eq=False)
class If(Node):
    test: Expr
    then: Block
    otherwise: Block = ()


@dataclass(frozen=True, eq=False)
class While(Node):
    test: Expr
    body: Block


@dataclass(frozen=True, eq=False)
class Break(Node):
    """Leaves the innermost ``While``."""


@dataclass(frozen=True, eq=False)
class Return(Node):
    """Leaves the hook."""

    value: Expr = Const(None)


@dataclass(frozen=True, eq=False)
class SetOrders(Node):
    """``self.kind = [(qty, price), ...]``, or ``= None``. With ``append`` the levels join those already set."""

    kind: OrderKind
    levels: tuple[tuple[Expr, Expr], ...] | None
    append: bool = False


@dataclass(frozen=True, eq=False)
class Liquidate(Node):
    """``self.liquidate()``."""


@dataclass(frozen=True, eq=False)
class Fail(Node):
    """``raise``: ends the run as a strategy error."""

    message: str
    declines: bool = False  # Jesse would run on, but the tree stops being true to the strategy: ``not_compilable``


Expr = (
    Const | Param | Candle | Indicator | Window | Lag | OnSymbol | Rank | Signal | Property | OrderValue | Local
    | State | Load | Apply | Choose | Scan | Earlier
)  # fmt: skip
Statement = Assign | Store | If | While | Break | Return | SetOrders | Liquidate | Fail
Block = tuple[Statement, ...]


@dataclass(frozen=True)
class Parameter:
    """A hyperparameter: a range of numbers, or a list of options.

    >>> Parameter("period", "int", 14, 2, 50).as_dict()
    {'name': 'period', 'type': 'int', 'min': 2, 'max': 50, 'default': 14}
    """

    name: str
    type: Literal["int", "float", "categorical"]
    default: Value
    min: float | None = None
    max: float | None = None
    step: float | None = None
    options: tuple[Value, ...] = ()

    def as_dict(self) -> dict[str, Any]:
        """Jesse's description of a hyperparameter, with the type as text."""
        extent = {"options": list(self.options)} if self.type == "categorical" else {"min": self.min, "max": self.max}
        step = {} if self.step is None else {"step": self.step}
        return {"name": self.name, "type": self.type, **extent, **step, "default": self.default}


@dataclass(frozen=True, eq=False)
class Program:
    """A whole strategy. A hook that is absent behaves as Jesse's default does."""

    hooks: Mapping[str, Block]  # keys from HOOKS
    parameters: tuple[Parameter, ...] = ()
    state: Mapping[str, Expr] = field(default_factory=dict)  # first values, constant
    names: Mapping[str, Expr] = field(default_factory=dict)  # the author's names for expressions, for writers
    constraints: tuple[str, ...] = ()  # conditions on the parameters, for ``fastcore.rules.parse_constraints``
    # Constant: the strategy's own ``leverage``. Jesse values its position by this, and its orders by the account's.
    leverage: Expr | None = None

    @property
    def defaults(self) -> dict[str, Value]:
        return {parameter.name: parameter.default for parameter in self.parameters}
