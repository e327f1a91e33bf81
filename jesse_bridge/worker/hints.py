"""Why a finished run made no trades."""

import io
import sys
from contextlib import redirect_stdout, suppress
from functools import partial
from types import FrameType
from typing import Any

import numpy as np
from jesse.strategies import Strategy

from jesse_bridge.worker.loading import ROOT


def no_trade_hints(strategies: list[Any], window: int) -> list[str]:
    hints = []
    for strategy in strategies:
        prefix = f"{strategy._sightings.symbol}: " if len(strategies) > 1 else ""
        hints += [prefix + hint for hint in _hints(strategy, window)]
    return hints


def _hints(strategy: Any, window: int) -> list[str]:
    signals, filtered = strategy._sightings.signals, strategy._sightings.filtered
    if not strategy.index:
        return [f"The strategy never ran: no {strategy.timeframe} bar closed in the range. Use a longer one."]
    limit = f"Indicators see only the last {window} bars; raise warm_up_candles above the longest period."
    advice = limit if window and len(strategy.candles) >= window else "It needs more bars than the run has."
    hints = [
        f"{call} is still NaN on the last bar, so comparisons with it are false. {advice}"
        for call in _nan_calls(strategy)
    ]
    if not signals:
        hints.append(f"should_long() and should_short() were false on all {strategy.index} bars.")
    if filtered:
        hints.append(f"filters() rejected {filtered} of the {signals} entry signals.")
    if signals > filtered:
        hints.append(
            f"{signals - filtered} entries were ordered and none filled. The price never reached them; unless "
            "should_cancel_entry() returns False, each is cancelled after one bar."
        )
    return hints


def _nan_calls(strategy: Any) -> list[str]:
    """Ask for the signals once more, under a tracer too slow for the run itself, and note each NaN indicator."""
    found: dict[str, None] = {}

    def watch(frame: FrameType, event: str, value: Any) -> None:
        caller = frame.f_back
        if event != "return" or not caller or not caller.f_code.co_filename.startswith(ROOT):
            return
        if frame.f_globals.get("__name__", "").startswith("jesse.indicators") and _is_nan(value):
            code = frame.f_code
            periods = (name for name in code.co_varnames[: code.co_argcount] if "period" in name or "length" in name)
            arguments = ", ".join(f"{name}={frame.f_locals.get(name)}" for name in periods)
            found[f"{code.co_name}({arguments}) at line {caller.f_lineno}"] = None

    # Properties are read too, since `and` may keep a signal from reaching them.
    own = [base for base in type(strategy).__mro__ if base not in Strategy.__mro__]
    properties = [name for base in own for name, value in vars(base).items() if isinstance(value, property)]
    readers = [strategy.before, strategy.should_long, strategy.should_short]
    with redirect_stdout(io.StringIO()):
        sys.setprofile(watch)
        try:
            for read in [*readers, *(partial(getattr, strategy, name) for name in properties)]:
                with suppress(Exception):
                    read()
        finally:
            sys.setprofile(None)
    return list(found)[:5]


def _is_nan(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_nan, value))
    if isinstance(value, np.ndarray):
        return value.size > 0 and _is_nan(value.flat[-1])
    return isinstance(value, float) and value != value
