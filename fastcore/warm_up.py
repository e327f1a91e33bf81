"""How many bars a strategy must see before its first decision."""

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from fastcore.errors import CodedError
from fastcore.indicators import signature_of
from fastcore.times import TIMEFRAMES
from fastcore.tree import (
    Candle,
    Expr,
    Indicator,
    Lag,
    Node,
    Program,
    Value,
    Window,
    children,
    constant_value,
    resolve_timeframe,
    stage,
)

__all__ = ["bars_needed"]

# Most indicators have a value after the sum of their periods. These take a multiple of it, or have fixed periods.
_PERIODS_NEEDED = {
    **dict.fromkeys(("adx", "adxr", "cg", "devstop", "dpo", "hull_suit", "nma", "support_resistance_with_breaks"), 2),
    **{"edcf": 3, "emd": 3, "minmax": 4},
}
_FIXED_BARS = {"acosc": 38, "alligator": 20, "ao": 34, "gatorosc": 9, "pma": 6}
_MOST_BARS = 5000
_NOT_PERIODS = ("type", "mult", "dev")


def bars_needed(
    program: Program, timeframe: str, window: int, parameters: Mapping[str, Value] | None = None
) -> dict[str, int]:
    """Return, for each timeframe that a route reads, the closed bars before all of its values are defined.

    ``timeframe`` is the route's, and ``window`` is the most bars that an indicator sees; it also stands for a look
    back whose length only the run can tell. The answer covers the ends of each parameter's range as well as
    ``parameters``, so that all the trials of a search can start together.

    >>> from fastcore.rules import parse_rules
    >>> bars_needed(parse_rules({"long": {"entry": "sma(20)[3] > ema(5, timeframe='1D')"}}), "1h", 240)
    {'1h': 23, '1D': 5}
    """
    ends = {
        parameter.name: numbers
        for parameter in program.parameters
        if (numbers := [n for n in (parameter.min, parameter.max, *parameter.options) if isinstance(n, int | float)])
    }
    extremes = ({name: end(numbers) for name, numbers in ends.items()} for end in (min, max))
    choices = [program.defaults | dict(values) for values in ({}, parameters or {}, *extremes)]

    def largest(count: Expr) -> float:
        counts = [0.0 if stage(count) == "constant" else float(window)]
        for values in choices if stage(count) == "constant" else ():
            with suppress(CodedError, TypeError, ValueError):
                counts.append(float(constant_value(count, values)))
        return max(counts)

    def reach(node: Candle | Indicator | Window | Lag) -> float:
        match node:
            case Lag(_, bars):
                return largest(bars)
            case Window(_, _, length, _, back):
                return largest(length) + largest(back)
            case Indicator(name, arguments):
                given = dict(arguments)
                periods = sum(
                    largest(given[key]) if key in given else default
                    for key, default in signature_of(name).parameters.items()
                    if type(default) is int and default > 0 and not any(word in key for word in _NOT_PERIODS)
                )
                own = max(periods * _PERIODS_NEEDED.get(name, 1), _FIXED_BARS.get(name, 2))
                return min(own, window) + largest(node.back)
        return largest(node.back)

    @cache
    def needs(node: Node) -> dict[str, float]:
        below = _joined([needs(child) for child in children(node)])
        if not isinstance(node, Candle | Indicator | Window | Lag):
            return below
        own, bars = resolve_timeframe(node.timeframe, timeframe), reach(node)
        return {name: below.get(name, 0) + bars * TIMEFRAMES[own] / TIMEFRAMES[name] for name in (own, *below)}

    found = _joined([{timeframe: 0}, *(needs(statement) for block in program.hooks.values() for statement in block)])
    return {name: math.ceil(min(max(bars, 1), max(window, _MOST_BARS))) for name, bars in found.items()}


def _joined(needs: list[dict[str, float]]) -> dict[str, float]:
    return {name: max(need.get(name, 0) for need in needs) for need in needs for name in need}
