"""A cache that is limited in bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Memory:
    """Keeps what was used last, each at its size plus ``overhead``. A key must name content that never changes."""

    def __init__(self, max_bytes: int, overhead: int = 2048) -> None:
        self._free, self._overhead = max_bytes, overhead
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], T], size: Callable[[T], int]) -> T:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key][0]
        value = make()
        cost = size(value) + self._overhead
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value, cost
                self._free -= cost
            while self._free < 0:
                self._free += self._entries.popitem(last=False)[1][1]
        return value
