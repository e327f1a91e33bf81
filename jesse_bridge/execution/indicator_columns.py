"""Columns for any of Jesse's indicators: from a kernel where there is one, and otherwise from Jesse in a worker."""

import hashlib
import json
import signal
import threading
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache, cachedmethod
from numpy.typing import ArrayLike

from fastcore.checks import Floats
from fastcore.errors import CodedError, InvalidInput
from fastcore.indicators import SIGNATURES, Bars, FormingBars, bind_arguments, has_kernel, indicator_columns
from jesse_bridge.execution.jobs import Executor, Task

# Jesse's Rust code aborts the process on some very short inputs, so a crash is retried from a later bar.
_MIN_BARS = (1, 2, 4, 8, 16, 32, 64, 128, 200)


class WorkerColumns:
    """A drop-in for ``indicator_columns``. Workers' answers are kept, least recently used out first."""

    def __init__(self, executor: Executor, max_bytes: int = 128 << 20) -> None:
        self._executor = executor
        self._max_bytes = max_bytes
        self._answers = LRUCache[str, dict[str, Floats]](max_bytes, getsizeof=_size)
        self._digests: WeakKeyDictionary[Bars | FormingBars, str] = WeakKeyDictionary()
        self._answered = threading.Condition()  # threads that want the same columns wait for one worker

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._executor, self._max_bytes)  # a copy for another node starts with nothing cached

    def __call__(
        self,
        name: str,
        arguments: Mapping[str, Any],
        bars: ArrayLike | Bars | FormingBars,
        window: int,
        sequential: bool = False,
        back: int = 0,
        drop: int = 0,
        last: int = 0,
    ) -> dict[str, Floats]:
        if has_kernel(name, arguments, back > 0):
            return indicator_columns(name, arguments, bars, window, sequential, back, drop, last)
        if not isinstance(bars, Bars | FormingBars):
            bars = Bars(bars)
        request = _request(name, arguments, window, sequential, back, drop) | {"last": last}
        return dict(self._compute(request, bars))

    def _key(self, request: dict[str, Any], bars: Bars | FormingBars) -> str:
        return self._digest(bars) + json.dumps(request, sort_keys=True)

    def _digest(self, bars: Bars | FormingBars) -> str:
        if bars not in self._digests:
            digest = hashlib.sha256()
            for array in _arrays(bars).values():
                digest.update(f"{array.shape}".encode())
                digest.update(array.data)
            self._digests[bars] = digest.hexdigest()
        return self._digests[bars]

    @cachedmethod(lambda self: self._answers, key=_key, condition=lambda self: self._answered)
    def _compute(self, request: dict[str, Any], bars: Bars | FormingBars) -> dict[str, Floats]:
        arrays = _arrays(bars)
        for min_bars in _MIN_BARS:
            try:
                reply = self._executor.run(Task("indicator_columns", {**request, "min_bars": min_bars}, arrays))
            except CodedError as error:
                if error.code == "timeout":
                    raise CodedError(
                        "not_compilable",
                        f"Jesse's {request['name']} is too slow to compute for each of {len(bars):,} bars. "
                        "Use a shorter range or a longer timeframe, or leave out sequential=True.",
                    ) from None
                if error.detail.get("exit_code") != -signal.SIGABRT:
                    raise
            else:
                if reply.payload.get("overwrites_candles"):
                    message = f"Jesse's {request['name']} overwrites the strategy's candles. Leave out source_type."
                    raise CodedError("not_compilable", message)
                return {output: np.array(column) for output, column in reply.arrays.items()}
        raise CodedError("strategy_error", f"Jesse's {request['name']} crashes with {request['arguments']}.")


def _size(columns: dict[str, Floats]) -> int:
    return sum(column.nbytes + 1000 for column in columns.values())


def _arrays(bars: Bars | FormingBars) -> dict[str, Floats]:
    if isinstance(bars, Bars):
        return {"closed": np.ascontiguousarray(bars.rows)}
    return {**_arrays(bars.closed), "newest": np.ascontiguousarray(bars.newest.rows), "index": bars.index.astype(float)}


def _request(
    name: str, arguments: Mapping[str, Any], window: int, sequential: bool, back: int, drop: int
) -> dict[str, Any]:
    bound = bind_arguments(name, (), arguments)
    signature = SIGNATURES[name]
    if signature.series != 1:
        raise CodedError("not_compilable", f"{name} compares two markets, so only Jesse can run it.")
    if min(window, back, drop) < 0 or (back and not sequential):
        raise InvalidInput("window, back and drop cannot be negative, and back needs sequential=True.")
    if sequential and signature.sequential is None:
        raise InvalidInput(f"{name} has no sequential form. Use drop to read an earlier value.")
    complete = dict(signature.parameters)
    for key, given in bound.items():
        value = given.item() if isinstance(given, np.generic) else given
        is_count = type(complete[key]) is int and isinstance(value, float) and value.is_integer()
        complete[key] = int(value) if is_count else value
    if signature.sequential is not None:
        complete["sequential"] = sequential
    outputs = [output for output in signature.outputs if output not in signature.text_outputs]
    return {"name": name, "arguments": complete, "outputs": outputs, "window": window, "back": back, "drop": drop}
