"""Reads one expression of the rules into the tree, checking its names and types."""

import ast
import dataclasses
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, Literal

from fastcore.candles import normalise_symbol
from fastcore.errors import CodedError, did_you_mean
from fastcore.indicators import SIGNATURES, Bars, bind_arguments
from fastcore.rules._document import invalid, is_number
from fastcore.rules._vocabulary import (
    ARITHMETIC,
    BUILT_IN,
    COMPARE,
    EXTREMES,
    FUNDING_RATE,
    PLAIN_FUNCTIONS,
    POSITION_NAMES,
    PRICES,
    SIZING,
)
from fastcore.syntax import parse_python
from fastcore.times import timeframe_name
from fastcore.tree import (
    COMPARISONS,
    Apply,
    Choose,
    Const,
    Expr,
    Indicator,
    Lag,
    OnSymbol,
    Param,
    Parameter,
    Rank,
    Window,
    apply,
    constant_value,
    stage,
    walk,
)

Kind = Literal["number", "condition", "text"]

MAX_LENGTH = 2_000
MAX_DEPTH = 40
MAX_NODES = 5_000  # in all the rules, once names are written out
MAX_LAG = 5_000


def _indicator_of(expr: Expr) -> Indicator | None:
    """Return the indicator that ``expr`` is, on whichever symbol."""
    inner = expr.of if isinstance(expr, OnSymbol) else expr
    return inner if isinstance(inner, Indicator) else None


class ExpressionReader:
    """Holds the names of one rules document. ``names`` gathers those that stand for market values."""

    def __init__(self, parameters: Mapping[str, Parameter], definitions: Mapping[str, Any]) -> None:
        self.names: dict[str, Expr] = {}
        self._parameters = parameters
        self._defaults = {name: parameter.default for name, parameter in parameters.items()}
        self._definitions = definitions
        self._position: Mapping[str, Expr] = {}
        self._texts: list[tuple[str, str]] = []  # (place, text) of each expression being read, innermost last
        self._depth = self._nodes = 0

    def read(self, place: str, text: Any, kind: Kind | None, position: Mapping[str, Expr]) -> Expr:
        """``position`` says what entry_price and bars_held mean in this place, if anything."""
        self._position = position
        return self._parse(place, text, kind)

    def _parse(self, place: str, text: Any, kind: Kind | None) -> Expr:
        if is_number(text) or isinstance(text, bool):
            text = repr(text)
        if not isinstance(text, str) or not text.strip():
            raise invalid(place, 'must be an expression in a string, such as "close > sma(50)".')
        if len(text) > MAX_LENGTH:
            raise invalid(place, f"is longer than {MAX_LENGTH:,} characters. Name its parts under indicators.")
        text = text.replace("\n", " ").replace("\r", " ").strip()
        if "#" in text:
            raise invalid(place, "comments are not allowed in an expression.", column=text.index("#") + 1)
        try:
            node = parse_python(text, mode="eval").body
        except SyntaxError as error:
            column = error.offset or len(text)
            foreign = ("&&", "||", " = ", "!", " AND ", " OR ", "NOT ")
            hint = " Write and, or, not and ==." if any(sign in text for sign in foreign) else ""
            raise invalid(place, f"{error.msg} at column {column} of {text[:200]!r}.{hint}", column=column) from None
        except (ValueError, RecursionError, MemoryError):
            raise invalid(place, "is not an expression, or is nested too deeply.") from None
        self._texts.append((place, text))
        expr = self._expect(node, kind) if kind else self._visit(node)
        self._texts.pop()
        return expr

    def _error(self, node: ast.expr, problem: str) -> CodedError:
        place, text = self._texts[-1]
        column = len(text.encode()[: node.col_offset].decode()) + 1
        return invalid(place, f"{problem} (column {column}: {text[column - 1 : column + 39]!r})", column=column)

    def _kind(self, expr: Expr) -> Kind:
        match expr:
            case Apply(name) if name in (*COMPARISONS, "and", "or", "not"):
                return "condition"
            case Lag(inner) | Choose(_, inner):
                return self._kind(inner)
            case Const() | Param():
                value = constant_value(expr, self._defaults)
                return "condition" if isinstance(value, bool) else "text" if isinstance(value, str) else "number"
        return "number"

    def _expect(self, node: ast.expr, kind: Kind) -> Expr:
        return self._as(kind, self._operand(node), node)

    def _as(self, kind: Kind, expr: Expr, node: ast.expr) -> Expr:
        found = self._kind(expr)
        if found == kind:
            return expr
        if kind == "condition" and _indicator_of(expr.of if isinstance(expr, Lag) else expr):
            # Flags such as supertrend().changed. An undefined one is no signal, although NaN is true in Python.
            return apply("gt", apply("abs", expr), Const(0))
        hint = " Compare it with something." if kind == "condition" else ""
        raise self._error(node, f"a {kind} is needed here, not a {found}.{hint}")

    def _operand(self, node: ast.expr) -> Expr:
        """Read a node that must be one value, not an indicator with several outputs."""
        expr = self._visit(node)
        call = _indicator_of(expr)
        if call and not call.output and (outputs := SIGNATURES[call.name].outputs) != ("value",):
            raise self._error(node, f"{call.name} has several outputs. Add one of .{', .'.join(outputs)}.")
        return expr

    def _number(self, node: ast.expr) -> Expr:
        # NumPy adds booleans as "or", so a count of conditions needs integers.
        expr = self._operand(node)
        return apply("int", expr) if self._kind(expr) == "condition" else self._as("number", expr, node)

    def _visit(self, node: ast.expr) -> Expr:
        self._nodes += 1
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self._error(node, f"is nested more than {MAX_DEPTH} deep.")
        if self._nodes > MAX_NODES:
            raise self._error(node, f"the rules have more than {MAX_NODES:,} terms once names are written out.")
        expr = self._convert(node)
        self._depth -= 1
        if isinstance(expr, Apply) and stage(expr) == "constant":
            try:
                constant_value(expr, self._defaults)
            except CodedError as error:
                raise self._error(node, error.message) from None
        return expr

    def _twice(self, node: ast.expr) -> Expr:
        """Read a number that will be written out two times, and count it so."""
        before = self._nodes
        expr = self._number(node)
        self._nodes += self._nodes - before
        return expr

    def _convert(self, node: ast.expr) -> Expr:
        match node:
            case ast.Constant(value) if is_number(value) or isinstance(value, bool | str):
                return Const(value)  # type: ignore[arg-type]
            case ast.Name(name):
                return self._name(node, name)
            case ast.BinOp(left, operator, right) if type(operator) in ARITHMETIC:
                return apply(ARITHMETIC[type(operator)], self._number(left), self._number(right))
            case ast.UnaryOp(ast.Not(), operand):
                return apply("not", self._expect(operand, "condition"))
            case ast.UnaryOp(ast.USub(), operand):
                return apply("neg", self._number(operand))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._number(operand)
            case ast.BoolOp(operator, values):
                name = "and" if isinstance(operator, ast.And) else "or"
                return self._join(node, name, [self._expect(value, "condition") for value in values])
            case ast.Compare():
                return self._compare(node)
            case ast.IfExp(test, body, orelse):
                then = self._operand(body)
                return Choose(self._expect(test, "condition"), then, self._expect(orelse, self._kind(then)))
            case ast.Subscript(value, index):
                return self._lag(value, self._operand(value), self._bars_back(index))
            case ast.Attribute(value, output):
                return self._output(node, self._visit(value), output)
            case ast.Call(ast.Name(name)):
                return self._call(node, name)
        raise self._error(node, "this is not part of the rule language. Use arithmetic, comparisons, and, or and not.")

    def _join(self, node: ast.expr, operator: str, operands: list[Expr]) -> Expr:
        if self._depth + len(operands) > MAX_DEPTH:
            raise self._error(node, f"joins too many terms; nesting is limited to {MAX_DEPTH}.")
        return reduce(lambda left, right: apply(operator, left, right), operands)

    def _name(self, node: ast.expr, name: str) -> Expr:
        if name in self._parameters:
            return Param(name)
        if name in self._definitions:
            place = f"indicators.{name}"
            if any(place == reading for reading, _ in self._texts):
                raise self._error(node, f"'{name}' is defined through itself.")
            expr = self._parse(place, self._definitions[name], None)
            if stage(expr) == "market":
                self.names[name] = expr
            return expr
        if known := self._position.get(name) or BUILT_IN.get(name):
            return known
        if name in POSITION_NAMES:
            raise self._error(node, f"'{name}' has no value before there is a position.")
        if name in SIGNATURES:
            raise self._error(node, f"'{name}' is an indicator. Call it, as in {name}().")
        names = [*self._parameters, *self._definitions, *BUILT_IN, *POSITION_NAMES, "True", "False"]
        raise self._error(node, f"unknown name '{name[:60]}'.{did_you_mean(name, names)}")

    def _compare(self, node: ast.Compare) -> Expr:
        terms = [node.left, *node.comparators]
        tests: list[Expr] = []
        for left, operator, right in zip(terms, node.ops, terms[1:], strict=False):
            if type(operator) not in COMPARE:
                raise self._error(node, "compare with <, <=, >, >=, == or !=.")
            name = COMPARE[type(operator)]
            pair = self._operand(left), self._operand(right)
            texts = [self._kind(side) == "text" for side in pair]
            if any(texts) and not (all(texts) and name in ("eq", "ne")):
                raise self._error(node, "text can only be compared with text, by == or !=.")
            tests.append(apply(name, *pair))
        return self._join(node, "and", tests)

    def _bars_back(self, node: ast.expr) -> Expr:
        bars = None if isinstance(node, ast.Slice) else self._operand(node)
        match bars:
            case Const(int(count)) if count <= MAX_LAG:
                return Const(int(count))
            case Param(name) if (spec := self._parameters[name]).type == "int":
                if 0 <= (spec.min or 0) <= (spec.max or 0) <= MAX_LAG:
                    return bars
        raise self._error(node, f"x[n] counts bars back: n is a whole number or int parameter, 0 to {MAX_LAG:,}.")

    def _lag(self, node: ast.expr, expr: Expr, bars: Expr) -> Expr:
        if stage(expr) == "run":
            raise self._error(node, "only prices and indicators have earlier values; the account's are not kept.")
        return expr if stage(expr) == "constant" or bars is Const(0) else Lag(expr, bars)

    def _output(self, node: ast.expr, owner: Expr, output: str) -> Expr:
        if isinstance(owner, OnSymbol):
            return OnSymbol(self._output(node, owner.of, output), owner.symbol)
        if not isinstance(owner, Indicator) or owner.output or SIGNATURES[owner.name].outputs == ("value",):
            raise self._error(node, f"'.{output[:60]}' can only follow an indicator that has several outputs.")
        signature = SIGNATURES[owner.name]
        outputs = [name for name in signature.outputs if name not in signature.text_outputs]
        if output not in outputs:
            raise self._error(node, f"{owner.name} has no numeric output '{output[:60]}'. Use {', '.join(outputs)}.")
        return dataclasses.replace(owner, output=output)

    def _call(self, node: ast.Call, name: str) -> Expr:
        keywords = {keyword.arg or "**": keyword.value for keyword in node.keywords}
        if name in SIZING:
            return self._sizing(node, name, keywords)
        if name not in PLAIN_FUNCTIONS:
            return self._on_market(node, name, keywords)
        count = PLAIN_FUNCTIONS[name]
        if keywords or (len(node.args) != count if count else len(node.args) < 2):
            raise self._error(node, f"{name} takes {count or 'two or more'} values, without keywords.")
        if name in ("abs", "int"):
            return apply(name, self._number(node.args[0]))
        if name == "rank":
            return Rank(self._series(node.args[0], name))
        if name in ("min", "max"):
            return self._join(node, name, [self._number(argument) for argument in node.args])
        now = [self._twice(argument) for argument in node.args]
        before = [self._lag(argument, expr, Const(1)) for argument, expr in zip(node.args, now, strict=True)]
        is_past, was_not = ("gt", "le") if name == "crossed_above" else ("lt", "ge")
        return apply("and", apply(is_past, *now), apply(was_not, *before))

    def _sizing(self, node: ast.Call, name: str, keywords: Mapping[str, ast.expr]) -> Expr:
        signature = SIZING[name]
        given = dict(zip(signature, node.args, strict=False)) | dict(keywords)
        operands = [self._number(given[key]) if key in given else default for key, default in signature.items()]
        if len(given) != len(node.args) + len(keywords) or given.keys() - signature.keys() or None in operands:
            raise self._error(node, f"call it as {name}({', '.join(signature)}); the last two are optional.")
        if all(operand and stage(operand) == "constant" for operand in operands):
            raise self._error(node, f"{name} needs a price, such as close.")
        return apply(name, *filter(None, operands))

    def _on_market(self, node: ast.Call, name: str, keywords: dict[str, ast.expr]) -> Expr:
        """Read a call of a price, an extreme or an indicator, any of which may name its market."""
        symbol = self._quoted(node, keywords, "symbol", normalise_symbol)
        timeframe = self._quoted(node, keywords, "timeframe", timeframe_name)
        expr: Expr
        if timeframe and (name in EXTREMES or "of" in keywords):
            example = 'as in highest(rsi(14, timeframe="4h"), 20), or use donchian(20, timeframe="4h")'
            raise self._error(node, f"{name} counts the route's own bars here. Put timeframe= inside, {example}.")
        if name in PRICES:
            if node.args or keywords:
                raise self._error(node, f"{name} takes only symbol= and timeframe=. An earlier value is {name}[1].")
            expr = dataclasses.replace(PRICES[name], timeframe=timeframe)
        elif name == "funding_rate":
            if node.args or keywords or timeframe:
                raise self._error(node, "funding_rate takes only symbol=. Its value a bar ago is funding_rate[1].")
            expr = FUNDING_RATE
        elif name in EXTREMES:
            expr = self._extreme(node, name, keywords)
        else:
            expr = self._indicator(node, name, keywords, timeframe)
        if symbol and any(isinstance(part, Rank) for part in walk(expr)):
            raise self._error(node, "a rank belongs to the symbol being traded, so it cannot take symbol=.")
        return OnSymbol(expr, symbol) if symbol else expr

    def _quoted(
        self, node: ast.Call, keywords: dict[str, ast.expr], key: str, spell: Callable[[str], str]
    ) -> str | None:
        """Take a symbol or a timeframe out of ``keywords``. Data routes are fixed, so it cannot be a parameter."""
        if (given := keywords.pop(key, None)) is None:
            return None
        if not isinstance(given, ast.Constant):
            raise self._error(node, f'{key}= takes text in quotes, as in close(symbol="BTC-USDT", timeframe="4h").')
        try:
            return spell(str(given.value))
        except CodedError as error:
            raise self._error(node, error.message) from None

    def _series(self, node: ast.expr, user: str) -> Expr:
        expr = self._number(node)
        if stage(expr) != "market":
            raise self._error(node, f"{user} needs an expression of prices or indicators, without the account.")
        return expr

    def _extreme(self, node: ast.Call, name: str, keywords: Mapping[str, ast.expr]) -> Expr:
        if keywords or len(node.args) != 2:
            raise self._error(node, f"call it as {name}(x, n), such as {name}(close, 20).")
        series, length = self._series(node.args[0], name), self._number(node.args[1])
        bars = constant_value(length, self._defaults) if stage(length) == "constant" else None
        if type(bars) is not int or not 1 <= bars <= MAX_LAG:
            raise self._error(node.args[1], f"{name} counts 1 to {MAX_LAG:,} whole bars, by numbers and parameters.")
        return Window(EXTREMES[name], series, length)

    def _indicator(self, node: ast.Call, name: str, keywords: dict[str, ast.expr], timeframe: str | None) -> Expr:
        if name not in SIGNATURES:
            choices = [*SIGNATURES, *PLAIN_FUNCTIONS, *SIZING, *EXTREMES]
            raise self._error(node, f"unknown function '{name[:60]}'.{did_you_mean(name, choices)}")
        signature = SIGNATURES[name]
        if signature.series != 1 or "value" in signature.text_outputs or "sequential" in keywords:
            raise self._error(node, f"rules cannot use {name} in this way. Write the strategy in Python.")
        source = self._series(keywords.pop("of"), "of=") if "of" in keywords else None
        try:
            if len(node.args) > len(signature.parameters):
                raise CodedError("", f"{name} takes ({', '.join(signature.parameters)}), without the candles.")
            bound = bind_arguments(name, node.args, keywords)
        except CodedError as error:
            raise self._error(node, error.message) from None
        arguments = [(key, self._argument(name, key, bound[key])) for key in signature.parameters if key in bound]
        return Indicator(name, tuple(arguments), timeframe=timeframe, source=source, as_candles=source is not None)

    def _argument(self, indicator: str, key: str, node: ast.expr) -> Expr:
        expr = self._operand(node)
        if stage(expr) != "constant":
            hint = 'Leave the candles out, and choose a price with source_type="high" or a series with of=.'
            raise self._error(node, f"{indicator}'s {key} may use only numbers and parameters. {hint}")
        value, default = constant_value(expr, self._defaults), SIGNATURES[indicator].parameters[key]
        if default is not None and isinstance(value, str) != isinstance(default, str):
            raise self._error(node, f"{indicator}'s {key} takes a value like {default!r}.")
        if key == "source_type":
            try:
                Bars([[0.0] * 6]).source(value)
            except CodedError as error:
                raise self._error(node, error.message) from None
        is_length = type(default) is int and default > 0 and key.endswith(("period", "length"))
        if is_length and (type(value) is not int or value < 1):
            raise self._error(node, f"{indicator}'s {key} must be a whole number above zero. int(x) rounds down.")
        return expr
