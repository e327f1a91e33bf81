"""Between Jesse and TA-Lib: to it for the indicators that Jesse dropped, and from it where it is not installed."""

import ast
import re
from collections import defaultdict
from functools import cached_property

import libcst as cst

from jesse_bridge.strategies.porting._calls import bound
from jesse_bridge.strategies.porting._rewriter import Rewriter, text_of
from jesse_bridge.strategies.porting.history import OF_CANDLES, OF_ONE_SERIES, STOPPED_BY_NAN, TA_LIB_WRAPPERS

_HIGH_LOW_CLOSE = re.compile(r"(.+)\[(.*:.*), 3\] \1\[\2, 4\] \1\[\2, 2\]")


class TaLib(Rewriter):
    def to_ta_lib(self, original: cst.Call, call: cst.Call, name: str) -> cst.BaseExpression | None:
        """The call that one of Jesse's removed indicators made."""
        is_pattern = name == "pattern_recognition"
        parameters = ["pattern_type", "penetration"] if is_pattern else ["source_type"]
        if not (is_pattern or name in TA_LIB_WRAPPERS) or any(argument.star for argument in call.args):
            return None
        arguments = bound(call.args, ["candles", *parameters, "sequential"]) or {}
        given = {key: text_of(argument.value) for key, argument in arguments.items()}
        sequential = given.get("sequential", "False")
        if "candles" not in given or sequential not in ("True", "False"):
            return None
        candles, last = f"slice_candles({given['candles']}, {sequential})", "[-1]" * (sequential == "False")
        if not is_pattern:
            source = f"get_candle_source({candles}, {given.get('source_type', repr('close'))})"
            return self.replaced(original, f"talib.{name.upper()}({source}){last}")
        if not (pattern := re.fullmatch(r"""["'](CDL\w+)["']""", given.get("pattern_type", ""))):
            return None
        inputs = [f"{candles}[:, {column}]" for column in (1, 3, 4, 2)]
        if re.fullmatch("CDL(ABANDONEDBABY|DARKCLOUDCOVER|MATHOLD|(EVEN|MORN)ING(DOJI)?STAR)", pattern[1]):
            inputs.append(f"penetration={given.get('penetration', 0)}")
        return self.replaced(original, f"(talib.{pattern[1]}({', '.join(inputs)}){last} / 100)")

    def from_ta_lib(self, original: cst.Call, call: cst.Call) -> cst.BaseExpression | None:
        name = self.meaning(original.func).removeprefix("talib.")
        if not (self.meaning(original.func).startswith("talib.") and self._can_do_without):
            return None
        module = next((key for key, value in self.variables.items() if value == "jesse.indicators"), "indicators")
        new = f"{module}.{name.lower()}({_jesse_arguments(name, text_of(call))}, sequential=True)"
        caution = (OF_ONE_SERIES | OF_CANDLES)[name]
        return self.replaced(original, new, f"{caution} `pip install TA-Lib` runs the original.")

    @cached_property
    def _can_do_without(self) -> bool:
        """Whether TA-Lib is missing and all its uses have a port. Porting only some would gain nothing."""
        names = {key: value for key, value in self.variables.items() if value.partition(".")[0] == "talib"}
        nodes, ported = list(ast.walk(self.tree)), 0
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            top, dot, rest = ast.unparse(call.func).partition(".")
            if top in names:
                name = f"{names[top]}{dot}{rest}".removeprefix("talib.")
                is_lost = name in STOPPED_BY_NAN and any(map(self._is_from_indicator, call.args[:1]))
                ported += bool(_jesse_arguments(name, ast.unparse(call))) and not is_lost
        uses = sum(isinstance(node, ast.Name) and node.id in names for node in nodes)
        return ported == uses and not self.exists("talib")

    def _is_from_indicator(self, series: ast.expr) -> bool:
        """Whether it may begin with NaN, which TA-Lib skips and Jesse's averages never get over."""
        waiting, seen = list[ast.AST]([series]), set()
        while waiting:
            for node in ast.walk(waiting.pop()):
                if isinstance(node, ast.Name | ast.Attribute) and (text := ast.unparse(node)) not in seen:
                    top, dot, rest = text.partition(".")
                    if f"{self.variables.get(top)}{dot}{rest}".startswith(("talib.", "jesse.indicators.")):
                        return True
                    seen.add(text)
                    waiting += self._origins.get(text.removeprefix("self."), ())
        return False

    @cached_property
    def _origins(self) -> dict[str, list[ast.expr]]:
        """What each variable or attribute is assigned, and what each function returns."""
        origins = defaultdict[str, list[ast.expr]](list)
        for node in ast.walk(self.tree):
            match node:
                case ast.Assign(targets, value):
                    for target in (one for whole in targets for one in getattr(whole, "elts", [whole])):
                        origins[ast.unparse(target).removeprefix("self.")].append(value)
                case ast.FunctionDef(name):
                    origins[name] += (one.value for one in ast.walk(node) if isinstance(one, ast.Return) and one.value)
        return origins


def _jesse_arguments(name: str, code: str) -> str:
    """The arguments for Jesse's namesake, or nothing. The period must be given, since the defaults differ."""
    call = ast.parse(f"({code})", mode="eval").body
    assert isinstance(call, ast.Call)
    values = [*call.args, *(each.value for each in call.keywords)]
    if [each.arg for each in call.keywords] not in ([], ["timeperiod"]) or ast.Starred in map(type, values):
        return ""
    *inputs, period = [*map(ast.unparse, values)] or [""]
    if name in OF_CANDLES and (match := _HIGH_LOW_CLOSE.fullmatch(" ".join(inputs))):
        return f"{match[1]}{f'[{match[2]}]' * (match[2] != ':')}, {period}"
    return f"{inputs[0]}, {period}" if name in OF_ONE_SERIES and len(inputs) == 1 else ""
