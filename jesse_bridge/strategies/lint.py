"""Mistakes that show in a strategy's text, including those in branches that a dry run never reaches."""

import ast
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from fastcore.errors import did_you_mean
from fastcore.times import TIMEFRAMES
from jesse_bridge.strategies.catalogue import Indicator, indicators
from jesse_bridge.strategies.pitfalls import REMOVED_HOOKS
from jesse_bridge.strategies.reach import always_false, idle_lines

_HOOKS = (
    "should_long", "should_short", "should_cancel_entry", "go_long", "go_short", "update_position", "hyperparameters",
    "on_open_position", "on_close_position", "on_increased_position", "on_reduced_position", "on_cancel", "filters",
)  # fmt: skip
_PRYING = {"_getframe", "f_back", "f_locals", "f_globals", "tb_frame", "__globals__", "__subclasses__", "__import__"}
_PRYING_BUILTINS = {"eval", "exec", "__import__", "__builtins__"}
_OTHER_ROUTES = {"routes", "data_routes", "shared_vars", "all_positions"}
_ICHIMOKU_BARS = 80  # all that Jesse's ichimoku_cloud keeps, whatever the warm-up


@dataclass
class Findings:
    errors: dict[tuple[int, str], None] = field(default_factory=dict)  # ordered sets of (line, text)
    warnings: dict[tuple[int, str], None] = field(default_factory=dict)
    indicators: set[str] = field(default_factory=set)
    exchange: str | None = None  # one that the code names in get_candles()
    needs_other_routes: bool = False


def lint(tree: ast.Module, hyperparameters: list[dict[str, Any]], window: int, spot: bool) -> Findings:
    """``window`` is the run's ``warm_up_candles``, and ``spot`` its kind of market."""
    linter = _Linter(tree, {entry["name"]: entry for entry in hyperparameters}, window, spot)
    for node in ast.walk(tree):
        linter.inspect(node)
    return linter.findings


class _Linter:
    def __init__(self, tree: ast.Module, declared: dict[str, dict[str, Any]], window: int, spot: bool) -> None:
        self.findings = Findings()
        self._declared, self._window, self._spot = declared, window, spot
        nodes = list(ast.walk(tree))
        self._read = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        self._defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        self._idle = idle_lines(tree)
        self._modules = {"jesse.indicators"}
        self._functions: dict[str, str] = {}
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._note_import(node)

    def _error(self, node: Any, text: str) -> None:
        if node.lineno in self._idle:
            self._warn(node, f"{text} Nothing in this file calls that code, so it does no harm yet.")
        else:
            self.findings.errors[node.lineno, text] = None

    def _warn(self, node: Any, text: str) -> None:
        self.findings.warnings[node.lineno, text] = None

    def _note_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            path = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            if path == "jesse.indicators":
                self._modules.add(alias.asname or alias.name)
            elif path == "jesse.indicators.*":
                self._functions |= {name: name for name in indicators() if name not in self._defined}
            elif path.startswith("jesse.indicators.") and alias.name in indicators():
                self._functions[alias.asname or alias.name] = alias.name
            elif f"{path}.".startswith(("jesse.store.", "jesse.modes.")):
                self._warn_of_prying(node, path)

    def inspect(self, node: ast.AST) -> None:
        match node:
            case ast.ClassDef(bases=[_, *_]):
                for method in node.body:
                    if isinstance(method, ast.FunctionDef):
                        self._method(method)
            case ast.Call(func=ast.Attribute(attr="get_candles"), args=[exchange, _, timeframe]):
                self._get_candles(exchange, timeframe)
            case ast.Call(func=function) if (name := self._indicator_name(function)) in indicators():
                self._indicator_call(node, indicators()[name])
            case ast.Attribute(value=ast.Name("self"), attr="capital") if "capital" not in self._defined:
                self._error(node, "self.capital has been removed from Jesse. Use self.balance.")
            case ast.Attribute(value=ast.Name("self"), attr=name) if name in _OTHER_ROUTES:
                self.findings.needs_other_routes = True
            case ast.Attribute(attr=name) if name in _PRYING:
                self._warn_of_prying(node, name)
            case ast.Name(id=name) if name in _PRYING_BUILTINS:
                self._warn_of_prying(node, name)
            case ast.Attribute(attr=name) if self._indicator_name(node) and name not in indicators():
                hint = did_you_mean(name, indicators())
                self._error(node, f"This Jesse has no indicator '{name}'.{hint} get_indicators lists them.")
            case ast.Subscript(ast.Attribute(ast.Name("self"), "hp"), ast.Constant(str(name)), ast.Load()):
                if name not in self._declared:
                    hint = did_you_mean(name, self._declared)
                    self._warn(node, f"self.hp['{name[:60]}'] is not declared in hyperparameters().{hint}")

    def _warn_of_prying(self, node: ast.AST, name: str) -> None:
        self._warn(node, f"{name} can reach candles from the future, which would make results meaningless. Avoid it.")

    def _method(self, method: ast.FunctionDef) -> None:
        name = method.name
        unused = name not in self._read and not method.decorator_list
        if name in REMOVED_HOOKS and unused:
            self._warn(method, f"Jesse no longer calls {name}(), so it has no effect. {REMOVED_HOOKS[name]}")
        elif unused and name not in _HOOKS:
            for hook in get_close_matches(name, set(_HOOKS) - self._defined, n=1, cutoff=0.88):
                self._warn(method, f"Nothing calls {name}(). Did you mean {hook}()?")
        required = len(method.args.args) - len(method.args.defaults)
        if name == "on_close_position" and not method.args.vararg and not required <= 3 <= len(method.args.args):
            self._error(method, "Jesse now calls on_close_position(self, order, closed_trade). Take both arguments.")
        if self._spot and name == "should_short" and not always_false(method) and "is_spot_trading" not in self._read:
            self._warn(
                method, "On spot, the run aborts as soon as should_short() is true. Return False, or use futures."
            )
        if self._spot and name == "go_long":
            for node in ast.walk(method):
                match node:
                    case ast.Attribute(ast.Name("self"), "stop_loss" | "take_profit" as order, ast.Store()):
                        self._warn(node, f"On spot, self.{order} must be set in on_open_position(), not go_long().")

    def _get_candles(self, exchange: ast.expr, timeframe: ast.expr) -> None:
        if isinstance(exchange, ast.Constant) and isinstance(exchange.value, str):
            self.findings.exchange = exchange.value
            self._warn(exchange, f"This runs only on an exchange named '{exchange.value[:60]}'. Use self.exchange.")
        if isinstance(timeframe, ast.Constant) and timeframe.value not in TIMEFRAMES:
            self._error(
                timeframe, f"Jesse has no timeframe {str(timeframe.value)[:20]!r}. Use {', '.join(TIMEFRAMES)}."
            )

    def _indicator_name(self, node: ast.expr) -> str:
        match node:
            case ast.Name(name):
                return self._functions.get(name, "")
            case ast.Attribute(ast.Name(module), name) if module in self._modules:
                return name
            case ast.Attribute(ast.Attribute(ast.Name("jesse"), "indicators"), name):
                return name
        return ""

    def _indicator_call(self, call: ast.Call, indicator: Indicator) -> None:
        self.findings.indicators.add(indicator.name)
        parameters = {parameter.name: parameter for parameter in indicator.parameters}
        given = dict(zip(parameters, call.args, strict=False)) | {kw.arg: kw.value for kw in call.keywords if kw.arg}
        for name in given.keys() - parameters.keys():
            hint = did_you_mean(name, parameters)
            self._error(call, f"{indicator.name}() has no parameter '{name}'.{hint} It takes {', '.join(parameters)}.")
        periods = {
            name: self._reach(given[name]) if name in given else (parameter.default, parameter.default)
            for name, parameter in parameters.items()
            if parameter.counts_bars
        }
        if indicator.name == "ichimoku_cloud":
            span = periods["lagging_line_period"][1] + periods["displacement"][1] - 1
            if span > _ICHIMOKU_BARS:
                self._warn(
                    call,
                    f"ichimoku_cloud keeps only {_ICHIMOKU_BARS} bars and these settings can need {span:g}, so its "
                    "spans are NaN. Use ichimoku_cloud_seq.",
                )
        elif self._window and not (isinstance(flag := given.get("sequential"), ast.Constant) and flag.value):
            for name, (usual, longest) in periods.items():
                if longest > self._window:
                    size = f"is {usual:g}" if usual > self._window else f"can reach {longest:g}"
                    self._warn(
                        call,
                        f"{indicator.name}'s {name} {size}, but indicators see only warm_up_candles={self._window} "
                        f"bars. It is then NaN or wrong, and the strategy may never trade. Pass warm_up_candles of at "
                        f"least {longest + 1:g}.",
                    )

    def _reach(self, node: ast.expr) -> tuple[float, float]:
        """A period's usual and longest value, as far as the text tells."""
        match node:
            case ast.Constant(int(value) | float(value)) if abs(value) < 1e15:
                return value, value
            case ast.Subscript(ast.Attribute(attr="hp"), ast.Constant(str(name))) if name in self._declared:
                usual, longest = (self._declared[name].get(key) for key in ("default", "max"))
                usual = usual if isinstance(usual, int | float) and abs(usual) < 1e15 else 0
                return usual, max(usual, longest if isinstance(longest, int | float) else 0)
        return 0, 0
