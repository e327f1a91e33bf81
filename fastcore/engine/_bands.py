"""Takes a searched multiplier out of an indicator, so that trials with different ones share the indicator's columns."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from fastcore.engine._columns import parameter_names
from fastcore.indicators import SIGNATURES
from fastcore.tree import Const, Expr, Indicator, Lag, Program, apply, map_children, stage

# An indicator with one output is a multiple of this argument. A band lies so many widths above or below the middle.
_MULTIPLIERS = {
    "bollinger_bands": ("devup", "devdn"),
    "keltner": ("multiplier",),
    "stddev": ("nbdev",),
    "var": ("nbdev",),
}
# A band this many widths away has lost the middle to rounding, and a power of two divides out exactly. So it gives the
# width to the last bit, which subtracting the middle from a nearer band would not.
_FAR = 2.0**500


def split_bands(program: Program) -> Program:
    numbers = {parameter.name for parameter in program.parameters if parameter.type != "categorical"}

    @cache
    def split(node: Any) -> Any:
        # A fixed lag moves inside too, where it is only another view of a shared column.
        call = node.of if isinstance(node, Lag) and stage(node.bars) == "constant" else node
        if isinstance(call, Indicator) and call.name in _MULTIPLIERS:
            searched = {name for factor in _multipliers(call).values() for name in parameter_names(factor)}
            if searched and searched <= numbers:
                return _with_multipliers_outside(call, lambda one: one if call is node else replace(node, of=one))
        return map_children(node, split)

    return replace(program, hooks={name: map_children(block, split) for name, block in program.hooks.items()})


def _multipliers(call: Indicator) -> dict[str, Expr]:
    given, defaults = dict(call.arguments), SIGNATURES[call.name].parameters
    return {key: given.get(key, Const(defaults[key])) for key in _MULTIPLIERS[call.name]}


def _with_multipliers_outside(call: Indicator, lagged: Callable[[Indicator], Expr]) -> Expr:
    def output(name: str | None, multiplier: float) -> Expr:
        arguments = dict(call.arguments) | dict.fromkeys(_MULTIPLIERS[call.name], Const(multiplier))
        return lagged(replace(call, arguments=tuple(arguments.items()), output=name))

    factors = list(_multipliers(call).values())
    if call.output is None:
        return apply("mul", factors[0], output(None, 1.0))
    middle, width = output("middleband", _FAR), apply("mul", output("upperband", _FAR), Const(1 / _FAR))
    if call.output == "upperband":
        return apply("add", middle, apply("mul", factors[0], width))
    return apply("sub", middle, apply("mul", factors[-1], width)) if call.output == "lowerband" else middle
