"""The one Ray actor on each node. It owns a ``LocalPool``, so strategy code is confined there as it is here."""

import importlib.metadata
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from fastcore.errors import CodedError
from fastcore.progress import Progress
from jesse_bridge.execution.cluster.parcels import Parcel
from jesse_bridge.execution.jobs import Reply
from jesse_bridge.execution.pool import LocalPool


def versions() -> dict[str, str]:
    """What must be the same on every node for answers to be."""
    return {name: importlib.metadata.version(name) for name in ("jesse-mcp-analytics", "jesse", "numba", "numpy")}


class Agent:
    def __init__(self, pool_options: dict[str, Any]) -> None:
        self._pool = LocalPool(**pool_options)
        self._pool.warm_up()
        self._lock = threading.Lock()
        self._calls: dict[str, Progress] = {}
        self._ended: deque[str] = deque(maxlen=4096)  # calls run on threads, so an end can overtake its start
        self._work: dict[str, Callable[[int, int], Any]] = {}

    def versions(self) -> dict[str, str]:
        return versions()

    def run(self, call: str, parcel: Parcel) -> Reply | CodedError:
        try:
            return self._pool.run(parcel.open(writable=False), self._begin(call))
        except CodedError as error:
            return error
        finally:
            self._calls.pop(call, None)

    def load(self, call: str, parcel: Parcel) -> None:
        progress = self._begin(call)
        work = parcel.open(self._pool, progress)
        with self._lock:
            progress.check()
            self._work[call] = work

    def run_chunks(self, call: str, bounds: list[tuple[int, int]]) -> list[Any]:
        return [self._work[call](start, stop) for start, stop in bounds]

    def end(self, call: str) -> None:
        """Stop a call if it still runs, and let go of its work."""
        with self._lock:
            self._ended.append(call)
            self._work.pop(call, None)
            self._calls.pop(call, Progress()).cancel()

    def _begin(self, call: str) -> Progress:
        progress = Progress()
        with self._lock:
            if call in self._ended:
                progress.cancel()
            progress.check()
            self._calls[call] = progress
        return progress
