"""A cache that is limited in bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Memory:
    """Keeps what was used last. Keys name write-once files, so an entry is never stale."""

    def __init__(self, max_bytes: int) -> None:
        self._free = max_bytes
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], T], size: Callable[[T], int]) -> T:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key][0]
        value = make()
        cost = size(value) + 2048
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value, cost
                self._free -= cost
            while self._free < 0:
                self._free += self._entries.popitem(last=False)[1][1]
        return value
