"""A cache that is limited in bytes."""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from operator import itemgetter
from typing import Any, TypeVar

from cachetools import LRUCache

T = TypeVar("T")


class Memory:
    """Keeps what was used last, each at its size plus ``overhead``. A key must name content that never changes."""

    def __init__(self, max_bytes: int, overhead: int = 2048) -> None:
        self._entries: LRUCache[Hashable, tuple[Any, int]] = LRUCache(max_bytes, itemgetter(1))
        self._overhead, self._lock = overhead, threading.Lock()

    def get(self, key: Hashable, make: Callable[[], T], size: Callable[[T], int]) -> T:
        with self._lock:
            entry = self._entries.get(key)
        if entry is None:
            value = make()
            entry = value, size(value) + self._overhead
            with self._lock, suppress(ValueError):  # it alone is too large
                self._entries[key] = entry
        return entry[0]
