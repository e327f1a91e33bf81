"""Calls one of Jesse's indicators once for each bar, on exactly the candles that a strategy would pass."""

from typing import Any

import jesse.helpers
import jesse.indicators
import numpy as np

from fastcore.checks import Floats
from fastcore.errors import CodedError


def run(payload: dict[str, Any], arrays: dict[str, Floats]) -> tuple[dict[str, Any], dict[str, Floats]]:
    name, back, drop, outputs = payload["name"], payload["back"], payload["drop"], payload["outputs"]
    jesse.helpers.CACHED_CONFIG["env.data.warmup_candles_num"] = payload["window"]
    indicator = getattr(jesse.indicators, name)
    closed = np.concatenate((arrays["closed"], np.zeros((1, 6))))  # the last forming bar may have no closed twin
    candles = closed.copy()
    newest = arrays.get("newest", arrays["closed"])
    index = arrays["index"].astype(int) if "index" in arrays else np.arange(len(newest))
    columns = np.full((len(outputs), len(newest)), np.nan)
    failure = None
    for step, position in enumerate(index.tolist()):
        if position + 1 - drop < payload["min_bars"]:
            continue
        candles[position] = newest[step]
        try:
            answer = indicator(candles[: position + 1 - drop][-payload["last"] :], **payload["arguments"])
            values = [answer if output == "value" else getattr(answer, output) for output in outputs]
            if payload["arguments"].get("sequential"):
                values = [series[-1 - back] for series in values]
            columns[:, step] = [np.nan if value is None else float(value) for value in values]
            failure = None
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            failure = error  # usual while there are too few bars
        if not np.array_equal(candles[position], newest[step]):
            return {"overwrites_candles": True}, {}
        candles[position] = closed[position]
    if failure:
        raise CodedError("strategy_error", f"Jesse's {name} fails: {type(failure).__name__}: {failure}")
    return {}, dict(zip(outputs, columns, strict=True))
