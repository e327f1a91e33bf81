"""Calls of indicators and helpers whose parameters Jesse has changed, or that it has removed."""

import re
from collections.abc import Sequence

import libcst as cst

from jesse_bridge.strategies.catalogue import indicators
from jesse_bridge.strategies.porting._rewriter import Rewriter, brief, keyword_argument, text_of
from jesse_bridge.strategies.porting.history import OLD_EXCHANGES, OLD_PARAMETERS, REMOVED_FUNCTIONS

_OWN_POSITION = "store.positions.get_position(self.exchange, self.symbol)"
_UNDASHED = re.compile(r"""(["'])([A-Z0-9]{2,}?)(USDT|USDC|BUSD|USD|BTC|EUR)\1""")


class Calls(Rewriter):
    def library_call(self, original: cst.Call, call: cst.Call) -> cst.BaseExpression:
        if any(argument.star for argument in call.args):
            return call
        name = self.meaning(original.func)
        if name in REMOVED_FUNCTIONS:
            return self._removed_function(original, call, *REMOVED_FUNCTIONS[name])
        if name.removeprefix("jesse.indicators.") in OLD_PARAMETERS:
            ported = self._indicator(original, call, name.rpartition(".")[2])
        elif name in ("jesse.utils.risk_to_qty", "jesse.utils.size_to_qty"):
            ported = _sizing(call)
        elif text_of(original.func) == "self.get_candles":
            ported = call.with_changes(args=list(map(_market_argument, call.args)))
        else:
            return call
        if not ported.deep_equals(call):
            self.note(original, f"{brief(text_of(original))} becomes {brief(text_of(ported))}.")
        return ported

    def _removed_function(
        self, original: cst.Call, call: cst.Call, parameters: str, anywhere: str, in_method: str
    ) -> cst.BaseExpression:
        given = bound(call.args, parameters.split())
        if given is None or len(given) != len(parameters.split()):
            return call
        has_self = self.in_subclass and any(
            isinstance(scope, cst.FunctionDef) and [each.name.value for each in scope.params.params[:1]] == ["self"]
            for scope in self.scopes
        )
        template = in_method if in_method and has_self else anywhere
        new = template.format(*(text_of(given[name].value) for name in parameters.split()))
        return self.replaced(original, new.replace(_OWN_POSITION, "self.position") if has_self else new)

    def _indicator(self, original: cst.Call, call: cst.Call, name: str) -> cst.Call:
        current = [parameter.name for parameter in indicators()[name].parameters]
        if bound(call.args, current) is not None and not _has_matypes(name, call.args):
            return call
        for form in OLD_PARAMETERS[name]:
            last = [each for each in ("source_type", "sequential") if each in current]
            fates = {re.split("[>=]", each)[0]: each for each in ("candles", *form.split(), *last)}
            if (given := bound(call.args, list(fates))) is not None:
                try:
                    return call.with_changes(args=_rebound(given, fates, current))
                except ValueError as error:
                    self.leave_to_author(original, f"{name}() {error}. It now takes {', '.join(current[1:])}.")
                    break
        return call


def bound(arguments: Sequence[cst.Arg], parameters: list[str]) -> dict[str, cst.Arg] | None:
    """Match arguments to parameters, unless their number, their names or the types of their literals rule it out."""
    names = [each.keyword.value if each.keyword else "".join(parameters[i : i + 1]) for i, each in enumerate(arguments)]
    given = dict(zip(names, arguments, strict=True))
    if len(given) < len(arguments) or not given.keys() <= set(parameters):
        return None
    for name, argument in given.items():
        takes_text = name in ("source_type", "direction", "exchange", "symbol", "name", "pattern_type")
        is_flag = text_of(argument.value) in ("True", "False")
        if isinstance(argument.value, cst.SimpleString) and not takes_text:
            return None
        if isinstance(argument.value, cst.Integer | cst.Float) and takes_text:
            return None
        if is_flag and not argument.keyword and name not in ("sequential", "fix_cmo", "select"):
            return None
    return given


def _has_matypes(name: str, arguments: Sequence[cst.Arg]) -> bool:
    """An old stc(candles, 23, 1, 50, 1) would pass for a new call, but no slow period is 0 or 1."""
    return name == "stc" and len(arguments) > 2 and not arguments[2].keyword and text_of(arguments[2].value) in "01"


def _rebound(given: dict[str, cst.Arg], fates: dict[str, str], current: list[str]) -> list[cst.Arg]:
    """Return the arguments under their new names. Those that have kept their place are left as they were written."""
    kept: dict[str, cst.Arg] = {}
    for name, argument in given.items():
        fate, is_gone, neutral = fates[name].partition("=")
        if is_gone and text_of(argument.value) != neutral:
            raise ValueError(f"has nothing in place of {name}={text_of(argument.value)[:30]}")
        for new in () if is_gone else fate.split(">")[1:] or [name]:
            if new in kept and not kept[new].value.deep_equals(argument.value):
                raise ValueError(f"has one {new} in place of two different values")
            in_place = not any(each.keyword for each in (*kept.values(), argument)) and current[len(kept)] == new
            named = keyword_argument(new, argument.value).with_changes(comma=argument.comma)
            kept.setdefault(new, argument if in_place else named)
    *first, last = kept.values()
    return [*first, last.with_changes(comma=list(given.values())[-1].comma)]


def _sizing(call: cst.Call) -> cst.Call:
    """size_to_qty's ``price`` is now ``entry_price``, and risk_to_qty's fifth parameter is no longer the fee."""

    def ported(position: int, argument: cst.Arg) -> cst.Arg:
        if argument.keyword:
            return (
                argument.with_changes(keyword=cst.Name("entry_price"))
                if argument.keyword.value == "price"
                else argument
            )
        is_fee = isinstance(argument.value, cst.Float) or "fee" in text_of(argument.value).lower()
        if position == 4 == len(call.args) - 1 and is_fee:
            return keyword_argument("fee_rate", argument.value).with_changes(comma=argument.comma)
        return argument

    return call.with_changes(args=[ported(*each) for each in enumerate(call.args)])


def _market_argument(argument: cst.Arg) -> cst.Arg:
    """Jesse has renamed its exchanges, and symbols have gained a dash."""
    text = text_of(argument.value)
    if isinstance(argument.value, cst.SimpleString) and text[1:-1] in OLD_EXCHANGES:
        return argument.with_changes(value=cst.parse_expression("self.exchange"))
    if symbol := _UNDASHED.fullmatch(text):
        return argument.with_changes(value=cst.SimpleString(symbol.expand(r"\1\2-\3\1")))
    return argument
