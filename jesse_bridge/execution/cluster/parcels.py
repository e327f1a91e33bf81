"""Work packed for a node. Large arrays go into Ray's object store once, which copies each to a node at most once."""

import hashlib
import importlib
import io
import pickle
import sys
import threading
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray
from cachetools import LRUCache
from ray.cloudpickle import CloudPickler

from fastcore.progress import Progress
from jesse_bridge.execution.jobs import Task

_LARGE_BYTES = 64 << 10
_KEPT_BYTES = 1 << 30
_EMPTIED = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock", threading.local: "local"}


@dataclass(frozen=True)
class Parcel:
    pickled: bytes
    blobs: tuple[tuple[Any, bool], ...]  # each large buffer's Ray reference, and whether it was read-only

    def open(self, executor: Any = None, progress: Progress | None = None, writable: bool = True) -> Any:
        """Unpack with the node's own executor. Arrays that were writable are copied, or kernels would recompile."""
        stored = ray.get([reference for reference, _ in self.blobs])
        flags = (read_only for _, read_only in self.blobs)
        buffers = [
            blob if read_only or not writable else blob.copy() for blob, read_only in zip(stored, flags, strict=True)
        ]
        return _Unpickler(self.pickled, buffers, {"executor": executor, "progress": progress}).load()


class Packer:
    """Remembers recent buffers by their content, so that every task on the same candles shares one copy."""

    def __init__(self, executor: object) -> None:
        self._executor = executor
        self._stored = LRUCache[bytes, tuple[Any, int]](_KEPT_BYTES, lambda entry: min(entry[1], _KEPT_BYTES))
        self._digests: dict[int, bytes] = {}  # by the id of a live array that a task has carried
        self._lock = threading.Lock()
        self.stored_bytes = 0  # in all, since the start

    def pack(self, work: Any) -> Parcel:
        blobs = []

        def keep_inline(buffer: pickle.PickleBuffer) -> bool:
            data = buffer.raw()
            if data.nbytes >= _LARGE_BYTES:
                blobs.append((self._store(data, isinstance(work, Task)), data.readonly))
            return data.nbytes < _LARGE_BYTES

        file = io.BytesIO()
        pickler = _Pickler(file, protocol=5, buffer_callback=keep_inline)
        pickler.executor = self._executor
        pickler.dump(work)
        return Parcel(file.getvalue(), tuple(blobs))

    def _store(self, data: memoryview, is_constant: bool) -> Any:
        digest = self._remembered_digest(data) if is_constant else hashlib.sha256(data).digest()
        with self._lock:
            if digest not in self._stored:
                self._stored[digest] = ray.put(np.frombuffer(data, np.uint8)), data.nbytes
                self.stored_bytes += data.nbytes
            return self._stored[digest][0]

    def _remembered_digest(self, data: memoryview) -> bytes:
        array = data.obj
        if id(array) not in self._digests:
            self._digests[id(array)] = hashlib.sha256(data).digest()
            weakref.finalize(array, self._digests.pop, id(array), None)
        return self._digests[id(array)]


class _Pickler(CloudPickler):
    executor: object

    def persistent_id(self, value: Any) -> str | None:
        return "executor" if value is self.executor else "progress" if isinstance(value, Progress) else None

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind in _EMPTIED:
            return _new, ("threading", _EMPTIED[kind])
        if kind in (weakref.WeakKeyDictionary, weakref.WeakValueDictionary):
            return kind, ()
        # Numba would send a kernel's bytecode, and the node would compile it again instead of using its disk cache.
        if hasattr(kind, "get_compile_result") and _is_importable(value):
            return _named, (value.__module__, value.__name__)
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, buffers: list[Any], stand_ins: dict[str, Any]) -> None:
        super().__init__(io.BytesIO(pickled), buffers=buffers)
        self._stand_ins = stand_ins

    def persistent_load(self, name: str) -> Any:
        return self._stand_ins[name]


def _is_importable(value: Any) -> bool:
    return getattr(sys.modules.get(value.__module__), value.__name__, None) is value


def _named(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _new(module: str, name: str) -> Any:
    return _named(module, name)()
