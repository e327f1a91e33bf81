"""Writes the tree's expressions. Whatever reads history becomes a global series, computed on every bar."""

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from fastcore import tree
from fastcore.errors import CodedError
from fastcore.indicators import SIGNATURES
from fastcore.market import Account
from fastcore.times import TIMEFRAMES
from fastcore.tree import Candle, Const, Expr, Indicator, Lag, Node, Program, Value, Window, children, stage, walk
from jesse_bridge.writers.pine import values
from jesse_bridge.writers.pine.frames import Frame, NotFormable, Series, requested
from jesse_bridge.writers.pine.indicators import Call, outputs_of
from jesse_bridge.writers.pine.properties import property_code
from jesse_bridge.writers.pine.sheet import MAX_EXPRESSION, Sheet, grouped, literal, no_pine_form
from jesse_bridge.writers.pine.tidying import rewritten
from jesse_bridge.writers.pine.values import CHOICE, Code

_SOURCES = ("open", "close", "high", "low", "volume", "hl2", "hlc3", "ohlc4")
_WORTH_A_NAME = 40  # characters, for an expression that is used more than once


def pine_timeframe(name: str) -> str:
    return literal(str(TIMEFRAMES[name]) if TIMEFRAMES[name] < 1440 else name)


class Expressions:
    def __init__(
        self,
        program: Program,
        parameters: Mapping[str, Value],
        account: Account,
        sheet: Sheet,
        ranked: Sequence[str] = (),
    ) -> None:
        self.sheet = sheet
        self._ranked = ranked
        self.arrays: dict[str, str] = {}
        self.variables: dict[Node, Code] = {}  # parameters, state and locals
        self.timeframes: dict[str, None] = {}  # the Pine text of each higher timeframe
        self.symbols: dict[str, str] = {}  # the input that holds each other symbol's ticker
        self.inputs: list[str] = []  # beyond the parameters
        self.remembering: set[str] = set()
        self.looks_back_freely = False
        self._program = program
        self._parameters = parameters
        self._account = account
        self._author_names = {expr: name for name, expr in program.names.items()}
        self._uses = Counter(child for node in walk(program) for child in children(node))
        self._written: dict[Node, Code] = {}

    def forget(self) -> None:
        """Drop what depends on the variables' kinds, which have changed."""
        self._written = {node: code for node, code in self._written.items() if stage(node) != "run"}

    def test(self, expr: Expr) -> Code:
        match expr:
            case tree.Apply("and" | "or" as name, operands) if not _cross_of(expr) and (
                stage(expr) == "run" or self._uses[expr] < 2
            ):
                return self._bounded(values.operation(name, [self.test(operand) for operand in operands]))
            case Const(value):
                return values.constant(bool(value))
        return values.truth(self.write(expr))

    def write(self, expr: Expr) -> Code:
        if expr not in self._written:
            code = self._bounded(self._write(expr))
            is_shared = self._uses[expr] > 1 and len(code.text) > _WORTH_A_NAME
            if stage(expr) != "run" and code.kind not in ("none", "mark") and (is_shared or expr in self._author_names):
                code = Code(self.sheet.keep(code.text, self._author_names.get(expr, "shared"), code.kind), code.kind)
                if expr in self._author_names:
                    self.sheet.rename(code.text, self._author_names[expr])
            self._written[expr] = code
        return self._written[expr]

    def _bounded(self, code: Code) -> Code:
        if len(code.text) > MAX_EXPRESSION:
            raise no_pine_form("An expression this long", "Shorten its loop, or keep parts of it in self.vars.")
        return code

    def _write(self, expr: Expr) -> Code:
        match expr:
            case Const(value):
                return values.constant(value)
            case tree.Property() if expr in self.variables:
                return self.variables[expr]
            case tree.Param() | tree.State() | tree.Local():
                return self.variables.get(expr, values.constant(None))
            case tree.Apply("not", (operand,)):
                return values.negated(self.test(operand))
            case tree.Apply("bool", (operand,)):
                return self.test(operand)
            case tree.Apply() if cross := _cross_of(expr):
                name, *pair = cross
                first, second = (values.number(self.write(one)).text for one in pair)
                return Code(self.sheet.keep(f"ta.{name}({first}, {second})", name, "bool"), "bool")
            case tree.Apply(name, operands):
                return values.operation(name, [self.write(operand) for operand in operands])
            case tree.Choose(test, then, otherwise):
                return values.choice(self.test(test), self.write(then), self.write(otherwise))
            case tree.Property(_, int()):
                raise no_pine_form("Another route's position", "A Pine strategy trades one symbol.")
            case tree.Load(tree.DAILY_BALANCES) | tree.Property("days" | "annualization"):
                raise no_pine_form("Reading daily_balances or metrics", "Keep what you need of them in self.vars.")
            case tree.Load(array, index):
                return Code(f"array.get({self.array(array)}, {values.whole(self.write(index))})")
            case Candle("funding_rate", _, back):
                return self._earlier(self._funding_rate(), back)
            case tree.Property(name):
                return property_code(name, self._account, self.sheet)
            case tree.OrderValue(kind, "count"):
                return Code(f"levelCount({literal(kind)})")
            case tree.OrderValue(kind, field, level):
                return Code(f"levelValue({literal(kind)}, {level}, {literal(field == 'price')})")
            case Lag(of, bars, None):
                return self._earlier(self.write(of), bars)
            case Lag() | Candle() | Window() | Indicator():
                return self._market(expr)
            case tree.OnSymbol(of, symbol):
                return self._on_symbol(of, symbol)
            case tree.Rank(of):
                return self._rank(of)
        raise no_pine_form(type(expr).__name__, "Rewrite that part of the strategy.")

    def array(self, name: str) -> str:
        """The Pine array that holds one of the tree's."""
        if name not in self.arrays:
            self.arrays[name] = self.sheet.name(name, "Array")
            self.sheet.note("A list that the strategy keeps is a Pine array, which holds at most 100,000 values.")
        return self.arrays[name]

    def _funding_rate(self) -> Code:
        line = 'float fundingSource = input.source(close, "Funding rate, in percent")'
        self.inputs += [line] * (line not in self.inputs)
        self.sheet.note(
            "Pine has no funding_rate. Add an indicator that plots the last rate paid, in percent, and choose it in "
            "the Funding rate input. Until then the rate is na, and a comparison with it is false."
        )
        return Code(self.sheet.keep("fundingSource == close ? na : fundingSource / 100", "funding_rate"))

    def _rank(self, expr: Expr) -> Code:
        own = self.sheet.keep(values.number(self.write(expr)).text, "ranked")
        ahead = [f"({self._on_symbol(expr, symbol).text} > {own} ? 1 : 0)" for symbol in self._ranked]
        self.sheet.note(
            "rank() counts the symbols in the inputs that are ahead of the chart's, so ties share a place. The script "
            "trades only the chart's symbol, from an account of its own: add it to a chart of each."
            if ahead
            else "rank() is always 1, as in a backtest of one symbol. Export with symbols to rank it among them."
        )
        return Code(self.sheet.keep(f"na({own}) ? na : {' + '.join(['1', *ahead])}", "rank"))

    def _on_symbol(self, expr: Expr, symbol: str) -> Code:
        ticker = symbol.replace("-", "") if re.fullmatch(r"[^-]+-[^-]{3,}", symbol) else symbol
        if symbol not in self.symbols:
            name = self.symbols[symbol] = self.sheet.name(symbol.lower(), "Input")
            self.inputs.append(f"string {name} = input.symbol({literal(ticker)}, {literal(symbol)})")
            self.sheet.note(f"{symbol} is read from TradingView's {ticker}. Choose its exchange in the inputs.")
        frames = {node.timeframe for node in walk(expr) if isinstance(node, Candle | Indicator | Window)}
        if frames != {None} and len(frames) > 1:
            raise no_pine_form("One value from several timeframes of another symbol", "Give symbol= to each part.")
        own = self.write(_on_own_bars(expr))
        series, timeframe = self.sheet.keep(own.text, "own", own.kind), frames.pop()
        if timeframe is None:
            call = f"request.security({self.symbols[symbol]}, timeframe.period, {series})"
            return Code(self.sheet.keep(call, "other", own.kind), own.kind)
        self.timeframes[pine_timeframe(timeframe)] = None
        self.sheet.note(
            f"{symbol} on the {timeframe} timeframe is read from its last closed bar. Jesse includes the bar that is "
            "still forming, so these signals come up to one such bar later."
        )
        ticker_input = self.symbols[symbol]
        return Code(requested(self.sheet, pine_timeframe(timeframe), series, "1", own.kind, ticker_input), own.kind)

    def _offset(self, bars: Expr) -> str:
        self.looks_back_freely |= not isinstance(bars, Const)
        if stage(bars) != "constant":
            return values.number(self.write(bars)).text  # Pine rounds an offset down by itself
        offset = values.whole(self.write(bars))
        return offset if offset.isdigit() else self.sheet.keep(offset, "back", "int")

    def _earlier(self, code: Code, bars: Expr) -> Code:
        if bars is Const(0) or code.kind in ("none", "mark"):
            return code
        return Code(f"{self.sheet.keep(code.text, 'source', code.kind)}[{self._offset(bars)}]", code.kind)

    def _market(self, node: Lag | Candle | Window | Indicator) -> Code:
        back = node.bars if isinstance(node, Lag) else node.back
        if not node.timeframe:
            assert not isinstance(node, Lag)
            return self._earlier(self._newest(node, None), back)
        timeframe = "anchorTimeframe" if node.timeframe == tree.ANCHOR else pine_timeframe(node.timeframe)
        self.timeframes[timeframe] = None
        self._note_timeframe(node.timeframe)
        if stage(back) != "constant":
            raise no_pine_form("A loop over the bars of a higher timeframe", "Use a slice's max, min or mean.")
        own = self.write(_on_own_bars(node.of)) if isinstance(node, Lag) else self._newest(node, None)
        offset = self._offset(back) if isinstance(back, Const) and back.value else f"math.max({self._offset(back)}, 1)"
        closed = requested(self.sheet, timeframe, own.text, "1" if back is Const(0) else offset, own.kind)
        if isinstance(back, Const) and back.value:
            return Code(closed, own.kind)
        try:
            now = self.write(node.of) if isinstance(node, Lag) else self._newest(node, timeframe)
        except NotFormable:
            what = (
                node.name if isinstance(node, Indicator) else f"The {getattr(node, 'function', 'value')} of recent bars"
            )
            self.sheet.note(
                f"{what} on the {node.timeframe} timeframe is read from its last closed bar. Jesse includes the bar "
                "that is still forming, so these signals come up to one such bar later."
            )
            now = Code(closed, own.kind)
        if back is Const(0):
            return now
        return Code(f"{self._offset(back)} == 0 ? {now.text} : {closed}", own.kind, CHOICE)

    def _note_timeframe(self, timeframe: str) -> None:
        self.sheet.note(
            "Higher timeframes never look ahead: closed bars are requested, and the forming one is built from the "
            "chart, whose timeframe must be lower. TradingView starts them at the session's open, Jesse at 00:00 UTC."
        )
        if timeframe in ("3D", "1W", "1M"):
            self.sheet.note(
                f"{timeframe} bars follow TradingView's calendar. Jesse's weeks start on Thursday, its months have "
                "30 days, and its three-day bars count from 1970."
            )

    def _newest(self, node: Candle | Window | Indicator, timeframe: str | None) -> Code:
        """The value at the newest bar: the forming one of ``timeframe``, or else the one being evaluated."""
        frame = Frame(self.sheet, timeframe)
        if isinstance(node, Indicator):
            return Code(self.sheet.keep(self._indicator(node, frame).now, self._author_names.get(node, node.name)))
        if isinstance(node, Window):
            return Code(self.sheet.keep(self._window(node, frame).now, node.function))
        if node.field == "count":
            before = requested(self.sheet, timeframe, "bar_index + 1", kind="int") if timeframe else "bar_index"
            return Code(f"{before} + 1", "int", values.SUM)
        return Code(frame.source(node.field).now, "int" if node.field == "time" else "float")

    def _series(self, expr: Expr, frame: Frame) -> Series:
        closed = values.number(self.write(_on_own_bars(expr))).text
        return frame.keep(Series(closed, values.number(self.write(expr)).text if frame.timeframe else closed), "source")

    def _window(self, node: Window, frame: Frame) -> Series:
        series, length = self._series(node.of, frame), values.whole(self.write(node.length))
        steps = {"max": frame.highest, "min": frame.lowest, "sum": frame.total, "mean": frame.sma, "std": frame.stdev}
        if node.other is not None:
            other = self._series(node.other, frame)
            means = (frame.sma(one, length) for one in (Series.of("{} * {}", series, other), series, other))
            return Series.of("{} - {} * {}", *means)
        if node.function in steps:
            return steps[node.function](series, length)
        start = {"median": "ta.median(", "argmax": "placeOfHighest(", "argmin": "placeOfHighest(-"}[node.function]
        return frame.given(f"{start}{series.closed}, {length})")

    def _indicator(self, node: Indicator, frame: Frame) -> Series:
        if node.name not in SIGNATURES:
            raise no_pine_form(node.name, "Use the jesse.indicators function of the same name.")
        signature = SIGNATURES[node.name]
        if node.as_candles and ("source_type" not in signature.parameters or node.name == "keltner"):
            raise no_pine_form(
                f"{node.name} with of=", "Pine's reads the chart's highs and lows. Use highest and lowest."
            )
        arguments: dict[str, Expr] = {key: Const(value) for key, value in signature.parameters.items()}
        arguments.update(node.arguments)

        def fixed(key: str) -> Any:
            value = tree.constant_value(arguments[key], self._parameters)
            if key == "source_type" and value not in _SOURCES:
                raise no_pine_form(f"source_type={value!r}", f"Use one of {', '.join(_SOURCES)}.")
            if not isinstance(arguments[key], Const):
                self.sheet.note(
                    f"{node.name}'s {key} is fixed at {value!r}, whatever the inputs say. Export again to change it."
                )
            return value

        bars = 0 if node.sequential or (node.source and not node.as_candles) else self._account.warm_up_candles
        window = str(bars) if bars else None
        if node.last is not None:
            last = values.whole(self.write(node.last))
            window = f"math.min({last}, {bars})" if bars else last
            bars = int(min(self._extreme(node.last, min), bars or math.inf))
        call = Call(
            node.name,
            frame,
            window,
            bars,
            length=lambda key: values.whole(self.write(arguments[key])),
            number=lambda key: grouped(values.number(self.write(arguments[key])).text),
            fixed=fixed,
            largest=lambda key: self._extreme(arguments[key], max),
            given_source=self._series(node.source, frame) if node.source else None,
        )
        series = outputs_of(call)[signature.outputs.index(node.output) if node.output else 0]
        if call.remembers:
            self.remembering.add(node.name)
        periods = [self._extreme(value, max) for key, value in arguments.items() if "period" in key]
        if bars and max(periods, default=0) >= bars:
            self.sheet.note(
                f"{node.name}'s period can reach the {bars} bars that Jesse passes it. There Jesse's value is NaN or "
                "cut short, while TradingView may still compute one."
            )
        return series

    def _extreme(self, expr: Expr, pick: Callable[..., float]) -> float:
        """The largest or smallest value that a length takes at the current inputs and at the ends of their ranges."""
        found = [tree.constant_value(expr, self._parameters)]
        for end in (min, max):
            ends = {
                p.name: end(numbers)
                for p in self._program.parameters
                if (numbers := [value for value in (p.min, p.max, *p.options) if isinstance(value, int | float)])
            }
            with suppress(CodedError):
                found.append(tree.constant_value(expr, {**self._parameters, **ends}))
        numbers = [value for value in found if isinstance(value, int | float)]
        if not numbers:
            raise CodedError("invalid_strategy", f"A period must be a number, not {found[0]!r}.")
        return pick(numbers)


def _cross_of(expr: Expr) -> tuple[str, Expr, Expr] | None:
    """Return the name and the operands of Pine's own function, if the expression is a cross on the chart's bars."""

    def is_before(earlier: Expr, now: Expr) -> bool:
        if isinstance(now, Candle | Indicator) and not now.timeframe and now.back is Const(0):
            return earlier in (Lag(now, Const(1)), dataclasses.replace(now, back=Const(1)))
        return earlier is Lag(now, Const(1)) or (earlier is now and stage(now) == "constant")

    match expr:
        case tree.Apply("and", (tree.Apply(test, now), tree.Apply(earlier_test, earlier))) if stage(expr) == "market":
            name = {("gt", "le"): "crossover", ("lt", "ge"): "crossunder"}.get((test, earlier_test))
            return (name, now[0], now[1]) if name and all(map(is_before, earlier, now)) else None
    return None


def _on_own_bars(expr: Expr) -> Any:
    """The same expression as ``request.security`` evaluates it, where its timeframe is the current one."""

    def change(node: Node) -> Node | None:
        if isinstance(node, Candle | Indicator | Window | Lag) and node.timeframe:
            return tree.map_children(dataclasses.replace(node, timeframe=None), _on_own_bars)
        return None

    return rewritten(expr, change)
