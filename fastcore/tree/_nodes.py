"""The nodes of a strategy. Values follow Python: numbers, booleans, text and ``None``; NaN is true."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Value = bool | int | float | str | None
OrderKind = Literal["buy", "sell", "stop_loss", "take_profit"]

# A node's ``timeframe`` is None for the route's own, one of Jesse's names, or ANCHOR for ``utils.anchor_timeframe``.
ANCHOR = "anchor"


@dataclass(frozen=True, eq=False)
class Const:
    value: Value

    # 1, 1.0 and True are different arguments to an indicator, and NaN must equal itself here.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and repr(self.value) == repr(other.value)

    def __hash__(self) -> int:
        return hash(repr(self.value))


ZERO = Const(0)


@dataclass(frozen=True)
class Param:
    """``self.hp[name]``."""

    name: str


@dataclass(frozen=True)
class Candle:
    """``candles[-1 - back][field]``. The newest bar of another timeframe, or any during a fill, may be forming.

    ``self.price`` is ``Candle("close")``, and ``time`` is the bar's opening time in ms.
    """

    field: Literal["time", "open", "close", "high", "low", "volume", "count"]  # count is len(candles)
    timeframe: str | None = None
    back: Expr = ZERO  # constant


@dataclass(frozen=True)
class Indicator:
    """``ta.name(candles[:-back], **arguments).output``, or ``ta.name(..., sequential=True).output[-1 - back]``."""

    name: str
    arguments: tuple[tuple[str, Expr], ...] = ()  # by keyword, constant, without candles and sequential
    output: str | None = None  # None for an indicator with one output
    timeframe: str | None = None
    back: Expr = ZERO  # constant
    sequential: bool = False
    source: Expr | None = None  # a series passed in place of the candles; see Window.of


@dataclass(frozen=True)
class Window:
    """``function(series[-length - back : -back])`` as NumPy computes it, over fewer bars if fewer exist.

    The series holds the value of ``of`` on each bar. ``of`` reads only constants and the market, on this timeframe.
    """

    function: Literal["max", "min", "sum", "mean", "std", "median", "argmax", "argmin"]
    of: Expr
    length: Expr  # constant
    timeframe: str | None = None
    back: Expr = ZERO  # constant


@dataclass(frozen=True)
class Lag:
    """The value that a market expression had when the route's bar ``bars`` back closed."""

    of: Expr
    bars: Expr  # constant


@dataclass(frozen=True)
class Property:
    """A fact of the account, the position or the run: a key of ``PROPERTIES``."""

    name: str


@dataclass(frozen=True)
class OrderValue:
    """Reads back ``self.stop_loss`` and its like. ``count`` is the number of levels, or None while it is None."""

    kind: OrderKind
    field: Literal["qty", "price", "count"]
    level: int = 0


@dataclass(frozen=True)
class Local:
    """A variable that lives for one call of a hook. Inlined helpers share the hook's names."""

    name: str


@dataclass(frozen=True)
class State:
    """A scalar kept between bars. ``Program.state`` holds its first value."""

    name: str


@dataclass(frozen=True)
class Apply:
    """An operator or function: a key of ``OPERATORS``."""

    operator: str
    operands: tuple[Expr, ...]


@dataclass(frozen=True)
class Choose:
    """``then if test else otherwise``."""

    test: Expr
    then: Expr
    otherwise: Expr


@dataclass(frozen=True)
class Inline:
    """The call of a helper: runs ``body`` and is what its ``Return`` gives, or None."""

    body: Block


@dataclass(frozen=True)
class Cached:
    """Jesse's ``@cached``: computed once for each ``key`` until a bar's ``after`` has run.

    A value first read during a fill is therefore still the answer on the next bar.
    """

    key: str
    value: Expr


@dataclass(frozen=True)
class Assign:
    target: Local | State
    value: Expr


@dataclass(frozen=True)
class If:
    test: Expr
    then: Block
    otherwise: Block = ()


@dataclass(frozen=True)
class Return:
    """Leaves the innermost ``Inline``, or else the hook."""

    value: Expr = Const(None)


@dataclass(frozen=True)
class SetOrders:
    """``self.kind = [(qty, price), ...]``, or ``= None``. With ``append`` the levels join those already set."""

    kind: OrderKind
    levels: tuple[tuple[Expr, Expr], ...] | None
    append: bool = False


@dataclass(frozen=True)
class Liquidate:
    """``self.liquidate()``."""


@dataclass(frozen=True)
class Fail:
    """``raise``: ends the run as a strategy error."""

    message: str


Expr = (
    Const | Param | Candle | Indicator | Window | Lag | Property | OrderValue | Local | State
    | Apply | Choose | Inline | Cached
)  # fmt: skip
Statement = Assign | If | Return | SetOrders | Liquidate | Fail
Block = tuple[Statement, ...]


@dataclass(frozen=True)
class Parameter:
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

    @property
    def defaults(self) -> dict[str, Value]:
        return {parameter.name: parameter.default for parameter in self.parameters}
