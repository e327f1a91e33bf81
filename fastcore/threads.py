"""One thread pool for all ``nogil`` kernels. Numba's own thread layers break under forks or concurrent callers."""

import itertools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from fastcore.progress import Progress

__all__ = ["available_cores", "map_chunks"]

T = TypeVar("T")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(available_cores(), thread_name_prefix="fastcore")


def map_chunks(
    work: Callable[[int, int], T], count: int, chunk: int, cores: int | None = None, progress: Progress | None = None
) -> list[T]:
    """Call ``work(start, stop)`` over ``range(count)`` in chunks, and return the answers in order.

    The chunks do not depend on ``cores``, so neither does the answer. The caller works too, which makes
    nested and concurrent calls safe when the pool is busy. ``progress`` advances by one for each item.
    """
    starts = range(0, count, chunk)
    answers: dict[int, T] = {}
    tickets = itertools.count()
    failed = threading.Event()

    def drain() -> None:
        try:
            while not failed.is_set() and (ticket := next(tickets)) < len(starts):
                stop = min(starts[ticket] + chunk, count)
                answers[ticket] = work(starts[ticket], stop)
                if progress:
                    progress.advance(stop - starts[ticket])
        except BaseException:
            failed.set()
            raise

    threads = min(cores or available_cores(), available_cores(), len(starts))
    helpers = [_pool().submit(drain) for _ in range(threads - 1)]
    try:
        drain()
    finally:
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in errors:
        if error:
            raise error
    return [answers[ticket] for ticket in range(len(starts))]
