"""Keep a few blocking calls in flight, and give back their answers in order."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

from fastcore.errors import Cancelled, CodedError
from fastcore.progress import Progress
from jesse_bridge.execution.jobs import WorkerLost

Item = TypeVar("Item")
Answer = TypeVar("Answer")
_LOOKAHEAD = 8  # answers that may wait behind a slow one, for each call in flight


class Scope(Progress):
    """Cancelled along with its parent, alone, or after ``seconds``. Its stages stay hidden from the parent."""

    def __init__(self, parent: Progress | None, seconds: float = math.inf) -> None:
        super().__init__()
        self._parent, self._end = parent or Progress(), time.monotonic() + seconds

    @property
    def cancelled(self) -> bool:
        return super().cancelled or self._parent.cancelled or time.monotonic() > self._end


def map_in_order(
    call: Callable[[Item, Progress], Answer], items: Iterable[Item], width: int, progress: Progress | None
) -> Iterator[Answer | CodedError]:
    """Yield each item's answer or failure. Dropping the iterator cancels the calls in flight.

    Cancelling raises. So does a lost worker, so that no caller can take it for the item's own failure.
    """
    scope = Scope(progress)
    remaining = iter(items)
    queue: deque[Future[Answer | CodedError]] = deque()

    def attempt(item: Item) -> Answer | CodedError:
        try:
            return call(item, scope)
        except (Cancelled, WorkerLost):
            raise
        except CodedError as error:
            return error

    threads = ThreadPoolExecutor(width, thread_name_prefix="jesse-task")
    try:
        while True:
            scope.check()
            running = [future for future in queue if not future.done()]
            for item in islice(remaining, min(width - len(running), width * _LOOKAHEAD - len(queue))):
                running.append(threads.submit(attempt, item))
                queue.append(running[-1])
            if not queue:
                return
            if queue[0].done():
                yield queue.popleft().result()
            else:
                wait(running, return_when=FIRST_COMPLETED)
    finally:
        scope.cancel()
        threads.shutdown(wait=False)
