"""Chunked work that may leave this machine. Without a cluster it is ``threads.map_chunks``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeVar, runtime_checkable

from fastcore.progress import Progress
from fastcore.threads import map_chunks

__all__ = ["Cluster", "spread_chunks", "using_cluster"]

T = TypeVar("T")


@runtime_checkable
class Cluster(Protocol):
    def map_chunks(
        self, work: Callable[[int, int], T], count: int, chunk: int, cores: int | None, progress: Progress | None
    ) -> list[T]:
        """Answer as ``threads.map_chunks`` would, wherever the chunks run."""


_CLUSTER: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


@contextmanager
def using_cluster(cluster: Cluster | None) -> Iterator[None]:
    """Send this thread's ``spread_chunks`` calls to ``cluster``."""
    token = _CLUSTER.set(cluster)
    try:
        yield
    finally:
        _CLUSTER.reset(token)


def spread_chunks(
    work: Callable[[int, int], T], count: int, chunk: int, cores: int | None = None, progress: Progress | None = None
) -> list[T]:
    """``map_chunks`` for pure work: it returns its answer and changes nothing that it closes over.

    On a cluster ``work`` is copied to each node with all that it refers to, and a chunk may run twice if a node is
    lost. Work that is spread from inside a chunk stays on that chunk's machine.
    """
    cluster = _CLUSTER.get()
    if cluster is None:
        return map_chunks(work, count, chunk, cores, progress)
    with using_cluster(None):
        return cluster.map_chunks(work, count, chunk, cores, progress)
