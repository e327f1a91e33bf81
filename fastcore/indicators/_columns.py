"""The door to the kernels: which calls have one, and their checked arguments."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcore.checks import Floats
from fastcore.errors import InvalidInput
from fastcore.indicators import _averages, _composites, _cycles, _oscillators, _ranges, _ta_lib
from fastcore.indicators._bars import SOURCE_TYPES, Bars, FormingBars, shifted
from fastcore.indicators._signatures import SIGNATURES, bind_arguments, signature_of
from fastcore.indicators._views import ClosedView, FormingView, View

_FORMULAS: dict[str, Callable[..., Any]] = {
    name: formula
    for module in (_averages, _ranges, _oscillators, _cycles, _composites)
    for name, formula in vars(module).items()
    if name in SIGNATURES
}
KERNEL_NAMES = frozenset(_FORMULAS)

_SMMA, _VWMA, _VWAP = 23, 24, 29
_MAX_PERIOD = 1_000_000
# Parameters that default to a whole number count bars, except these.
_FACTORS = {"devup", "devdn", "nbdev", "multiplier", "mult", "factor", "sensitivity", "vol_threshold", "dec_osc.k"}
_FACTORS |= {"chop.scalar"}
_REVISED = ("er", "mab", "minmax", "rma", "smma")  # each new bar changes their history
# Kernels that serve only these values of the arguments that choose a method.
_ONLY: dict[str, dict[str, tuple[Any, ...]]] = {
    "chande": {"direction": ("long", "short")},
    "chop": {"drift": (1,)},
    "hurst_exponent": {"method": (1,)},
    "kdj": {"slowk_matype": (0,), "slowd_matype": (0,)},
    "mab": {"fast_matype": (0,), "slow_matype": (0,)},
    "rvi": {"matype": (1,), "devtype": (0,)},
    "vlma": {"matype": (0,), "devtype": (0,)},
}


def has_kernel(name: str, arguments: Mapping[str, Any], sequential: bool = False) -> bool:
    """Say whether ``indicator_columns`` can compute this call. Only the arguments that choose a method matter.

    Args:
        name, arguments, sequential: As for ``indicator_columns``.

    >>> has_kernel("ema", {"period": 20}), has_kernel("beta", {})
    (True, False)
    """
    if name not in _FORMULAS:
        return _ta_lib.is_ta_lib(name)
    if sequential and name in _REVISED:
        return False
    if name == "hurst_exponent" and _too_few_spans({**SIGNATURES[name].parameters, **arguments}):
        return False
    if name in _ONLY:
        return all(arguments.get(key, served[0]) in served for key, served in _ONLY[name].items())
    matype = arguments.get("matype", 0)
    if name == "vwma" or matype == _VWMA:
        # With another source, Jesse writes it over the closes of the caller's candles.
        return name != "bollinger_bands" and arguments.get("source_type", "close") == "close" and _has_spread(arguments)
    if name in ("stoch", "stochf"):
        return not any(value in (_VWMA, _VWAP) for key, value in arguments.items() if key.endswith("matype"))
    return matype in _averages.MATYPES and not (sequential and matype == _SMMA) and _has_spread(arguments)


def reads_only_its_window(name: str) -> bool:
    """Say whether bars before the window change nothing. Jesse gives a few indicators more.

    >>> reads_only_its_window("ema"), reads_only_its_window("ichimoku_cloud")
    (True, False)
    """
    return name not in ("ichimoku_cloud", "support_resistance_with_breaks", "ttm_squeeze")


def counts_bars(name: str, key: str) -> bool:
    """Say whether an indicator's parameter is a number of bars.

    >>> counts_bars("ema", "period"), counts_bars("ma", "matype")
    (True, False)
    """
    is_choice = key.endswith("type") or key == "method"
    return type(signature_of(name).parameters[key]) is int and not (is_choice or {key, f"{name}.{key}"} & _FACTORS)


def _too_few_spans(arguments: Mapping[str, Any]) -> bool:
    shortest, longest, step = (arguments[f"{key}_chunksize"] for key in ("min", "max", "num"))
    return bool(shortest + step > longest)


def _has_spread(arguments: Mapping[str, Any]) -> bool:
    return arguments.get("devtype", 0) in (0, 1, 2)


def _checked(name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    checked = dict(signature_of(name).parameters)
    for key, value in arguments.items():
        if key not in checked:
            bind_arguments(name, (), arguments)
        if isinstance(checked[key], str):
            if not isinstance(value, str) or (key == "source_type" and value not in SOURCE_TYPES):
                choices = f"one of {', '.join(SOURCE_TYPES)}" if key == "source_type" else "text"
                raise InvalidInput(f"{name}'s {key} must be {choices}, not {value!r}.")
        elif not isinstance(value, (int, float, np.integer, np.floating)) or not -1e300 < value < 1e300:
            raise InvalidInput(f"{name}'s {key} must be a finite number, not {value!r}.")
        elif key.endswith("type") or key == "method":
            value = int(float(value))
        elif counts_bars(name, key):
            if not 1 <= float(value) <= _MAX_PERIOD or value % 1:
                raise InvalidInput(f"{name}'s {key} must be a whole number from 1 to {_MAX_PERIOD:,}, not {value!r}.")
            value = int(float(value))
        checked[key] = value
    return checked


def indicator_columns(
    name: str,
    arguments: Mapping[str, Any],
    bars: ArrayLike | Bars | FormingBars,
    window: int,
    sequential: bool = False,
    back: int = 0,
    drop: int = 0,
    last: int = 0,
) -> dict[str, Floats]:
    """Return, for each output, what Jesse's indicator answers at each bar. Treat the arrays as read-only.

    NaN stands for Jesse's NaN or None, and for the errors that it raises on too few bars.

    Args:
        name, arguments: Jesse's name for the indicator, and its arguments by name.
        bars: Candles in Jesse's order.
        window: Jesse's ``warm_up_candles``: how many trailing bars the indicator is given, or 0 for all.
        sequential, back: With the first it is given all, and the second picks the element ``[-1 - back]``.
        drop: Passes ``candles[:-drop]``.
        last: Unless it is 0, passes only so many of the newest bars, as ``candles[-last:]`` does.

    >>> rows = [[60_000 * n, price, price, price, price, 1] for n, price in enumerate([10, 12, 16])]
    >>> indicator_columns("sma", {"period": 2}, rows, window=240)["value"].tolist()
    [nan, 11.0, 14.0]
    """
    checked = dict(arguments) if _ta_lib.is_ta_lib(name) else _checked(name, arguments)
    if not has_kernel(name, arguments, back > 0):
        raise InvalidInput(f"There is no kernel for {name} with {dict(arguments)}. Compute it in a Jesse worker.")
    if min(window, back, drop, last) < 0 or (back and not sequential):
        raise InvalidInput("window, back, drop and last cannot be negative, and back needs sequential=True.")
    signature = signature_of(name)
    if sequential:
        if signature.sequential is None:
            raise InvalidInput(f"{name} has no sequential form. Use drop to read an earlier value.")
        window = last and max(last - back, 1)
    elif name == "support_resistance_with_breaks":
        window = last  # Jesse does not trim its candles
    elif last:
        window = min(window or last, last)
    if not isinstance(bars, (Bars, FormingBars)):
        bars = Bars(bars)
    lag = back + drop
    view: View
    if isinstance(bars, Bars):
        view = ClosedView(bars, window, back)
    else:
        view = ClosedView(bars.closed, window, back) if lag else FormingView(bars, window)
    view.sequential = sequential
    with np.errstate(all="ignore"):
        answer = _FORMULAS[name](view, **checked) if name in _FORMULAS else _ta_lib.formula(name, view, checked)
    columns = answer if isinstance(answer, tuple) else (answer,)
    if lag:
        earlier = shifted if isinstance(bars, Bars) else FormingView(bars, window).before
        columns = tuple(earlier(column, lag) for column in columns)
    return dict(zip(signature.outputs, columns, strict=True))
