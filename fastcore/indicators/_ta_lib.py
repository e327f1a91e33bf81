"""TA-Lib's functions, under names such as ``talib.RSI``. The library is optional, and is its own kernel.

Its rounding and defaults change between versions, so only the installed one can give what a strategy is told.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from inspect import signature
from typing import Any

import numpy as np

from fastcore.checks import Floats
from fastcore.errors import CodedError
from fastcore.indicators._views import ClosedView, View
from fastcore.indicators._windows import limit_reading

_COLUMNS = {"open": 1, "close": 2, "high": 3, "low": 4, "volume": 5}


def is_ta_lib(name: str) -> bool:
    """Say whether a dotted name is a function of an installed TA-Lib.

    >>> is_ta_lib("rsi")
    False
    """
    module, _, function = name.partition(".")
    return module == "talib" and function in _functions()


@cache
def _functions() -> frozenset[str]:
    try:
        return frozenset(import_module("talib").get_functions() if find_spec("talib") else ())
    except (ImportError, ValueError):  # as when it was built for another NumPy
        return frozenset()


@cache
def facts(name: str) -> dict[str, Any]:
    """Return the fields of a signature. Each input is a parameter that names a column of the candles."""
    function = name.removeprefix("talib.")
    described = import_module("talib.abstract").Function(function)
    declared = signature(getattr(import_module("talib"), function)).parameters
    parameters = {key: described.parameters.get(key, "close") for key in declared}
    outputs = tuple(described.output_names) if len(described.output_names) > 1 else ("value",)
    ask = partial(
        getattr(import_module("talib"), function), *(np.ones(1) for one in parameters.values() if one == "close")
    )

    def refuses_one(key: str) -> bool:
        with suppress(Exception):
            ask(**{key: 1})
            return False
        return True

    answer = ask()
    lines = zip(outputs, answer if len(outputs) > 1 else [answer], strict=True)
    return {
        "parameters": parameters,
        "outputs": outputs,
        "sequential": True,
        "whole_outputs": tuple(output for output, line in lines if line.dtype.kind == "i"),
        "at_least_two": tuple(filter(refuses_one, described.parameters)),
    }


def formula(name: str, view: View, arguments: Mapping[str, Any]) -> tuple[Floats, ...]:
    """No function revises its past, so one call serves all the closed bars whose windows start at the first."""
    function = getattr(import_module("talib"), name.removeprefix("talib."))
    parameters, outputs = facts(name)["parameters"], facts(name)["outputs"]
    inputs = [_COLUMNS[arguments[key]] for key, default in parameters.items() if isinstance(default, str)]
    options = {key: value for key, value in arguments.items() if not isinstance(parameters[key], str)}
    values, head = np.empty((len(outputs), len(view))), 0
    try:
        if isinstance(view, ClosedView):
            series = np.ascontiguousarray(view.bars.rows[:, inputs].T)
            head = min(view.window or len(view), len(view))
            values[:, :head] = function(*series[:, :head], **options)
            windows = (series[:, stop - view.window : stop] for stop in range(head + 1, len(view) + 1))
        else:
            windows = (view.rows(step).T[inputs] for step in range(len(view)))
        limit_reading(int(view.counts()[head:].sum()))
        for step, window in enumerate(windows, head):
            answer = function(*window, **options)
            values[:, step] = [line[-1] for line in answer] if len(outputs) > 1 else answer[-1]
    except CodedError:
        raise
    except Exception as error:  # TA-Lib raises nothing narrower. Jesse may never reach the call, so it decides.
        raise CodedError("not_compilable", f"{name}() fails with {options}: {error}") from None
    return tuple(values)
