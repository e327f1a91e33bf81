"""Columns for any of Jesse's indicators: from a kernel where there is one, and otherwise from Jesse in a worker."""

import contextlib
import copy
import hashlib
import json
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache
from numpy.typing import ArrayLike

from fastcore.checks import Floats
from fastcore.errors import CodedError, InvalidInput
from fastcore.indicators import SIGNATURES, Bars, FormingBars, bind_arguments, has_kernel, indicator_columns
from fastcore.progress import Progress
from jesse_bridge.execution.jobs import Executor, Reply, Task

# Jesse's Rust code aborts the process on some very short inputs, so a crash is retried from a later bar.
_MIN_BARS = (1, 2, 4, 8, 16, 32, 64, 128, 200)
_BATCH_BARS = 150_000  # summed over a task's calls: enough to repay the fork, and far from a task's time limit

Request = dict[str, Any]
Answer = dict[str, Floats] | tuple[str, str]  # the columns, or the code and the message of a failure that would recur


class WorkerColumns:
    """A drop-in for ``indicator_columns``. Workers' answers are kept, least recently used out first."""

    def __init__(self, executor: Executor, max_bytes: int = 128 << 20) -> None:
        self._executor = executor
        self._progress = Progress()
        self._cores: int | None = None
        self._answers = LRUCache[str, Answer](max_bytes, getsizeof=_size)
        self._digests: WeakKeyDictionary[Bars | FormingBars, str] = WeakKeyDictionary()
        self._in_flight: set[str] = set()
        self._changed = threading.Condition()  # threads that want the same columns wait for one worker

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._executor, self._answers.maxsize)  # a copy for another node starts with nothing cached

    def during(self, progress: Progress, cores: int | None = None) -> "WorkerColumns":
        """Return a provider with the same cache, whose ``cores`` workers stop when ``progress`` is cancelled."""
        provider = copy.copy(self)
        vars(provider).update(vars(self), _progress=progress, _cores=cores)
        return provider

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
        answer = self._answer(_request(name, arguments, window, sequential, back, drop, last), bars)
        if isinstance(answer, tuple):
            raise CodedError(*answer)
        return dict(answer)

    def prefetch(self, calls: Iterable[tuple[Any, ...]]) -> None:
        """Compute many calls, each given as all eight arguments of ``__call__``, in a few tasks on all workers.

        Nothing is raised for a call that fails. It fails again, and says why, when it is made.
        """
        wanted: dict[Bars | FormingBars, dict[str, Request]] = {}
        for name, arguments, bars, window, sequential, back, drop, last in calls:
            if not has_kernel(name, arguments, back > 0):
                with contextlib.suppress(CodedError):
                    request = _request(name, arguments, window, sequential, back, drop, last)
                    wanted.setdefault(bars, {})[self._key(request, bars)] = request
        for bars, requests in wanted.items():
            with self._claim(requests) as keys:
                size = max(1, min(_BATCH_BARS // (len(bars) + 1), -(-len(keys) // self._executor.slots)))
                batches = [keys[first : first + size] for first in range(0, len(keys), size)]
                tasks = (_task([requests[key] for key in batch], bars) for batch in batches)
                for batch, reply in zip(batches, self._executor.map(tasks, self._progress, self._cores), strict=True):
                    for number, key in enumerate(batch if isinstance(reply, Reply) else ()):
                        self._keep(key, _read(reply, number, requests[key]))  # type: ignore[arg-type]

    def _answer(self, request: Request, bars: Bars | FormingBars) -> Answer:
        key = self._key(request, bars)
        while True:
            with self._claim([key]) as claimed:
                if claimed:
                    return self._keep(key, self._compute(request, bars))
            with self._changed:
                if key in self._answers:
                    return self._answers[key]
                self._changed.wait(0.1)
            self._progress.check()

    @contextlib.contextmanager
    def _claim(self, keys: Iterable[str]) -> Iterator[list[str]]:
        """Take on those of the keys that are neither known nor being computed."""
        with self._changed:
            claimed = [key for key in keys if key not in self._answers and key not in self._in_flight]
            self._in_flight.update(claimed)
        try:
            yield claimed
        finally:
            with self._changed:
                self._in_flight.difference_update(claimed)
                if claimed:
                    self._changed.notify_all()

    def _keep(self, key: str, answer: Answer) -> Answer:
        with self._changed:
            if _size(answer) <= self._answers.maxsize:
                self._answers[key] = answer
            self._changed.notify_all()
        return answer

    def _key(self, request: Request, bars: Bars | FormingBars) -> str:
        if bars not in self._digests:
            digest = hashlib.sha256()
            for array in _arrays(bars).values():
                digest.update(f"{array.shape}".encode())
                digest.update(array.data)
            self._digests[bars] = digest.hexdigest()
        return self._digests[bars] + json.dumps(request, sort_keys=True)

    def _compute(self, request: Request, bars: Bars | FormingBars) -> Answer:
        for min_bars in (*_MIN_BARS, max(request["window"], 240)):
            try:
                return _read(self._executor.run(_task([request], bars, min_bars), self._progress), 0, request)
            except CodedError as error:
                if error.code == "timeout":
                    raise CodedError(
                        "not_compilable",
                        f"Jesse's {request['name']} is too slow to compute for each of {len(bars):,} bars. "
                        "Use a shorter range or a longer timeframe, or leave out sequential=True.",
                    ) from None
                if error.detail.get("exit_code") != -signal.SIGABRT:
                    raise
        return "strategy_error", f"Jesse's {request['name']} crashes with {request['arguments']}."


def _task(requests: list[Request], bars: Bars | FormingBars, min_bars: int = 1) -> Task:
    return Task("indicator_columns", {"calls": requests, "min_bars": min_bars}, _arrays(bars))


def _read(reply: Reply, number: int, request: Request) -> Answer:
    if failure := reply.payload["failures"].get(str(number)):
        return failure["code"], failure["message"]
    return dict(zip(request["outputs"], np.array(reply.arrays[str(number)]), strict=True))


def _size(answer: Answer) -> int:
    return 1000 if isinstance(answer, tuple) else sum(column.nbytes + 1000 for column in answer.values())


def _arrays(bars: Bars | FormingBars) -> dict[str, Floats]:
    if isinstance(bars, Bars):
        return {"closed": np.ascontiguousarray(bars.rows)}
    return {**_arrays(bars.closed), "newest": np.ascontiguousarray(bars.newest.rows), "index": bars.index.astype(float)}


def _request(
    name: str, arguments: Mapping[str, Any], window: int, sequential: bool, back: int, drop: int, last: int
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
    offsets = {"window": window, "back": back, "drop": drop, "last": last}
    return {"name": name, "arguments": complete, "outputs": outputs, **offsets}
