"""Writes rules as an ordinary Jesse strategy that needs nothing from this package."""

import ast
import keyword
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fastcore.errors import InvalidInput
from fastcore.indicators import SIGNATURES
from fastcore.rules import parse_rules
from fastcore.syntax import parse_python
from fastcore.tree import (
    HOOKS,
    PROPERTIES,
    Apply,
    Assign,
    Block,
    Candle,
    Choose,
    Const,
    Expr,
    If,
    Indicator,
    Lag,
    Liquidate,
    Local,
    OnSymbol,
    Param,
    Parameter,
    Program,
    Property,
    Rank,
    Return,
    SetOrders,
    State,
    Window,
    stage,
    walk,
)
from jesse_bridge.writers.rules_helpers import helpers_for

_INFIX = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=", "and": "and", "or": "or",
}  # fmt: skip
_FUNCTIONS = {
    **{name: name for name in ("abs", "int", "min", "max")},
    **{name: f"utils.{name}" for name in ("size_to_qty", "risk_to_qty")},
}
_COLUMNS = ("time", "open", "close", "high", "low", "volume")
_HOOK_ARGUMENTS = {
    **dict.fromkeys(("on_open_position", "on_increased_position", "on_reduced_position"), ", order"),
    "on_close_position": ", order, closed_trade",
}
_REQUIRED: dict[str, Block] = {"should_long": (Return(Const(False)),), "go_long": ()}
_ORDER = ("before", "should_long", "should_short", "go_long", "go_short", "should_cancel_entry", "on_open_position")

_IMPORTS = {
    "bisect.bisect": "import bisect",
    "np.": "import numpy as np",
    "jh.get_config": "import jesse.helpers as jh",
    "ta.": "import jesse.indicators as ta",
    "utils.": "from jesse import utils",
}


def write_source(rules: Mapping[str, Any] | str, class_name: str) -> str:
    """Return the text of ``strategies/<class_name>/__init__.py``."""
    return write_program(parse_rules(rules), class_name)


def write_program(program: Program, class_name: str) -> str:
    """Write a program made of the nodes that rules lower to."""
    if not (class_name.isascii() and class_name.isidentifier()) or keyword.iskeyword(class_name):
        raise InvalidInput(f"{class_name[:60]!r} cannot name a class. Use letters, digits and _, a letter first.")
    methods = "\n\n".join("\n".join(lines) for lines in _Writer(program).methods())
    body = textwrap.indent("\n\n".join([methods, *helpers_for(methods)]), "    ")
    header = [line for prefix, line in _IMPORTS.items() if prefix in body]
    return "\n".join(
        [*header, "from jesse.strategies import Strategy", "", "", f"class {class_name}(Strategy):", body, ""]
    )


class _Writer:
    def __init__(self, program: Program) -> None:
        self._program = program
        used = set(walk(program))
        # The suffix keeps an author's name, such as "price", clear of Strategy's own attributes.
        self._properties = {
            expr: f"{name}_now"
            for name, expr in program.names.items()
            if expr in used and not (isinstance(expr, Candle) and not expr.timeframe)
        }
        self._series_methods: dict[Expr, tuple[str, str]] = {}  # name and code

    def methods(self) -> Iterator[list[str]]:
        program = self._program
        if program.state:
            first = [f"    self.vars[{name!r}] = {self._code(value)}" for name, value in program.state.items()]
            yield ["def __init__(self):", "    super().__init__()", *first]
        if program.parameters:
            rows = [f"        {_declaration(parameter)}," for parameter in program.parameters]
            yield ["def hyperparameters(self):", "    return [", *rows, "    ]"]
        for expr, name in self._properties.items():
            yield ["@property", f"def {name}(self):", f"    return {_tidy(self._spell(expr, None))}"]
        hooks = {**_REQUIRED, **program.hooks}
        for name in dict.fromkeys((*_ORDER, *HOOKS)):
            if name == "filters" and name in hooks:
                yield ["def filters(self):", "    return [self.passes_filters]"]
                yield ["def passes_filters(self):", *self._block(hooks[name])]
            elif name in hooks:
                yield [f"def {name}(self{_HOOK_ARGUMENTS.get(name, '')}):", *self._block(hooks[name])]
        for name, code in self._series_methods.values():
            yield [f"def {name}(self, symbol, end):", f"    return {code}"]

    def _block(self, block: Block) -> list[str]:
        lines = []
        for statement in block:
            match statement:
                case Assign(target, value):
                    lines.append(f"{self._code(target)} = {self._code(value)}")
                case If(test, then, otherwise):
                    lines += [f"if {self._code(test)}:", *self._block(then)]
                    if len(otherwise) == 1 and isinstance(otherwise[0], If):
                        first, *rest = (line[4:] for line in self._block(otherwise))
                        lines += [f"el{first}", *rest]
                    elif otherwise:
                        lines += ["else:", *self._block(otherwise)]
                case Return(value):
                    lines.append(f"return {self._code(value)}")
                case SetOrders(kind, tuple(levels), False):
                    pairs = [f"{self._code(qty)}, {self._code(price)}" for qty, price in levels]
                    lines.append(f"self.{kind} = " + (pairs[0] if len(pairs) == 1 else f"[({'), ('.join(pairs)})]"))
                case Liquidate():
                    lines.append("self.liquidate()")
                case _:
                    raise TypeError(f"Rules do not lower to {type(statement).__name__}.")
        return [f"    {line}" for line in lines or ["pass"]]

    def _code(self, expr: Expr) -> str:
        return _tidy(self._term(expr, None))

    def _term(self, expr: Expr, ago: str | None) -> str:
        """``ago`` is the code for how many bars back the expression is read, if any."""
        if ago is None and expr in self._properties:
            return f"self.{self._properties[expr]}"
        return f"({self._spell(expr, ago)})"

    def _spell(self, expr: Expr, ago: str | None) -> str:
        match expr:
            case Const(value):
                return repr(value)
            case Param(name):
                return f"self.hp[{name!r}]"
            case Local(name):
                return name
            case State(name):
                return f"self.vars[{name!r}]"
            case Property(name):
                return PROPERTIES[name]
            case Lag(inner, bars, None):
                return self._term(inner, f"{ago} + {self._code(bars)}" if ago else self._code(bars))
            case OnSymbol() | Rank() | Window() | Indicator(as_candles=True) | Candle("funding_rate"):
                return self._at(expr, "self.symbol", f"self.bar_end({ago or ''})")
            case Candle("count", None):
                return "len(self.candles)"
            case Candle(field, None) if ago or field == "time":
                row = str(-1 - int(ago or 0)) if (ago or "0").isdigit() else f"-1 - ({ago})"
                return f"self.candles[{row}][{_COLUMNS.index(field)}]"
            case Candle(field, None):
                return f"self.{field}"
            case Candle(field, timeframe):
                return f"{self._candles(timeframe, ago)}[-1][{_COLUMNS.index(field)}]"
            case Indicator(name, _, output, timeframe):
                call = f"ta.{name}({', '.join([self._candles(timeframe, ago), *self._keywords(expr)])})"
                return f"{call}.{output}" if output else call
        return _operation(expr, lambda operand: self._term(operand, ago))

    def _keywords(self, indicator: Indicator) -> list[str]:
        keywords = [f"{key}={self._term(value, None)}" for key, value in indicator.arguments]
        return keywords + ["sequential=False"] * bool(SIGNATURES[indicator.name].sequential)

    def _at(self, expr: Expr, symbol: str, end: str) -> str:
        """Spell a market expression on any symbol at any closing time. It is NaN where the candles are too few."""
        place = f"{symbol}, {end}"

        def candles(timeframe: str | None) -> str:
            return f"self.candles_on({timeframe!r}, {place})" if timeframe else f"self.candles_until({place})"

        match expr:
            case Const() | Param():
                return self._spell(expr, None)
            case Candle("funding_rate"):
                return f"self.funding_paid({place})"
            case Candle(field, timeframe):
                return f"self.newest({candles(timeframe)})[{_COLUMNS.index(field)}]"
            case Indicator(name, _, output, timeframe, source=source):
                given = f"self.as_candles({self._series(source)}, {place})" if source else candles(timeframe)
                parts = [f"ta.{name}", given, *([repr(output)] if output else []), *self._keywords(expr)]
                return f"self.indicator({', '.join(parts)})"
            case Lag(inner, bars):
                return f"self.earlier({self._series(inner)}, {self._code(bars)}, {place})"
            case Window(function, inner, length):
                return f"self.last_values({self._series(inner)}, {self._code(length)}, {place}).{function}()"
            case OnSymbol(inner, other):
                return self._at(inner, repr(other), end)
            case Rank(inner):
                return f"self.rank({self._series(inner)}, {place})"
            case Apply("int", (operand,)) if stage(operand) == "market":  # int() would refuse the NaN of early bars
                return f"np.trunc(float({self._at(operand, symbol, end)}))"
        return _operation(expr, lambda operand: f"({self._at(operand, symbol, end)})")

    def _series(self, expr: Expr) -> str:
        """Return the method that gives an expression's value for a symbol and a time."""
        if expr not in self._series_methods:
            code = _tidy(self._at(expr, "symbol", "end"))
            name = next((f"{name}_at" for name, named in self._program.names.items() if named is expr), None)
            self._series_methods[expr] = name or f"series_{len(self._series_methods) + 1}", code
        return f"self.{self._series_methods[expr][0]}"

    def _candles(self, timeframe: str | None, ago: str | None) -> str:
        if timeframe and ago:
            return f"self.candles_then({timeframe!r}, {ago})"
        if timeframe:
            return f"self.get_candles(self.exchange, self.symbol, {timeframe!r})"
        if ago is None:
            return "self.candles"
        return f"self.candles[:-{ago}]" if ago.isdigit() else f"self.candles[:len(self.candles) - ({ago})]"


def _operation(expr: Expr, term: Callable[[Expr], str]) -> str:
    """Spell an operator or a choice. ``term`` spells an operand, in brackets."""
    match expr:
        case Choose(test, then, otherwise):
            return f"{term(then)} if {term(test)} else {term(otherwise)}"
        case Apply(name, operands):
            terms = [term(operand) for operand in operands]
            if name in ("neg", "not"):
                return f"{'-' if name == 'neg' else 'not '}{terms[0]}"
            if name in ("and", "or") and isinstance(operands[0], Apply) and operands[0].operator == name:
                terms[0] = terms[0].removeprefix("(").removesuffix(")")
            return f" {_INFIX[name]} ".join(terms) if name in _INFIX else f"{_FUNCTIONS[name]}({', '.join(terms)})"
    raise TypeError(f"Rules do not lower to {type(expr).__name__}.")


def _tidy(code: str) -> str:
    """Drop the brackets that Python does not need."""
    return ast.unparse(parse_python(code, mode="eval"))


def _declaration(parameter: Parameter) -> str:
    fields = {key: repr(value) for key, value in parameter.as_dict().items()}
    if parameter.type != "categorical":
        fields["type"] = parameter.type
    return "{" + ", ".join(f"{key!r}: {code}" for key, code in fields.items()) + "}"
