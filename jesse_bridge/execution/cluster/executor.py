"""An ``Executor`` for Jesse tasks, and a ``fastcore.spreading.Cluster`` for compiled work."""

from __future__ import annotations

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import tenacity

from fastcore.errors import Cancelled, CodedError
from fastcore.progress import Progress
from fastcore.threads import available_cores, map_chunks
from jesse_bridge.execution.cluster.tickets import Tickets
from jesse_bridge.execution.jobs import Reply, Task, WorkerLost
from jesse_bridge.execution.scheduling import map_in_order

if TYPE_CHECKING:
    from jesse_bridge.execution.cluster.nodes import Node, Nodes
    from jesse_bridge.execution.cluster.parcels import Packer, Parcel

T = TypeVar("T")
_ATTEMPTS = 3
_BATCH_SECONDS = 0.1  # chunks are batched until a call takes this long, which hides the round trip
_LOG = logging.getLogger("jesse-mcp")


class RayExecutor:
    """Each node runs as many tasks at once as Ray gives it CPUs. ``pool_options`` go to every node's ``LocalPool``.

    Compiled work starts on this machine's threads, and other nodes join in if it lasts ``spread_after`` seconds.
    """

    def __init__(self, address: str, spread_after: float = 0.1, **pool_options: Any) -> None:
        self._address, self._spread_after, self._pool_options = address, spread_after, pool_options
        self._lock = threading.Lock()
        self._connection: tuple[Nodes, Packer] | None = None

    @property
    def slots(self) -> int:
        return sum(node.slots for node in self.nodes())

    @property
    def stored_bytes(self) -> int:
        """How much array data has been handed to the cluster."""
        return self._connected()[1].stored_bytes

    def nodes(self) -> list[Node]:
        return self._connected()[0].live()

    def warm_up(self) -> None:
        """Connect in the background. If that fails, the first task says why."""

        def connect() -> None:
            with suppress(CodedError):
                self.nodes()

        _in_background(connect)

    def run(self, task: Task, progress: Progress | None = None) -> Reply:
        """A task whose node is lost runs again on another."""
        nodes, packer = self._connected()
        from ray.exceptions import ActorUnschedulableError, RayActorError, RayError

        progress = progress or Progress()
        lost: set[str] = set()

        def attempt() -> Reply | CodedError:
            node, call = nodes.acquire(progress, lost), uuid.uuid4().hex
            try:
                answer: Reply | CodedError = node.call("run", call, packer.pack(task), check=progress.check)
            except Cancelled:
                node.end(call)
                raise
            except RayError as error:
                lost.add(node.id)
                if isinstance(error, RayActorError | ActorUnschedulableError):
                    nodes.drop(node)
                raise
            finally:
                nodes.release(node)
            node.tasks_done += 1
            return answer

        again = tenacity.retry_if_exception_type(RayError)
        try:
            answer = tenacity.Retrying(retry=again, stop=tenacity.stop_after_attempt(_ATTEMPTS), reraise=True)(attempt)
        except RayError as error:
            message = f"The task failed on the cluster {_ATTEMPTS} times. Is this package installed on every node?"
            raise WorkerLost(f"{message} {type(error).__name__}: {str(error).strip()[-300:]}") from None
        if isinstance(answer, CodedError):
            raise answer
        return answer

    def map(
        self, tasks: Iterable[Task], progress: Progress | None = None, cores: int | None = None
    ) -> Iterator[Reply | CodedError]:
        return map_in_order(self.run, tasks, min(cores or self.slots, self.slots), progress)

    def map_chunks(
        self, work: Callable[[int, int], T], count: int, chunk: int, cores: int | None, progress: Progress | None
    ) -> list[T]:
        """Whatever goes wrong on another node, its chunks are done here, so errors too are the local ones."""
        threads = available_cores()
        if count <= chunk or (cores and cores <= threads):
            return map_chunks(work, count, chunk, cores, progress)
        tickets = Tickets(count, chunk, progress or Progress())

        def work_here(*_: int) -> None:
            try:
                while (ticket := tickets.take()) is not None:
                    started = time.perf_counter()
                    answer = work(*tickets.bounds[ticket])
                    tickets.finish(ticket, answer, time.perf_counter() - started)
            except BaseException:
                tickets.over.cancel()
                raise

        _in_background(self._recruit, work, tickets, cores and cores - threads)
        try:
            map_chunks(work_here, threads, 1)
        finally:
            tickets.over.cancel()
        return [tickets.answers[ticket] for ticket in range(len(tickets.bounds))]

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection[0].close()

    def _connected(self) -> tuple[Nodes, Packer]:
        with self._lock:
            if not self._connection:
                from jesse_bridge.execution.cluster.nodes import Nodes
                from jesse_bridge.execution.cluster.parcels import Packer

                self._connection = Nodes(self._address, self._pool_options), Packer(self)
            return self._connection

    def _recruit(self, work: Callable[[int, int], Any], tickets: Tickets, most_slots: int | None) -> None:
        tickets.over.sleep(self._spread_after)
        others = [node for node in self.nodes() if not node.is_local]
        if others:
            parcel = self._connected()[1].pack(work)
            spare = most_slots or sum(node.slots for node in others)
            borrowers = spare + available_cores()
            for node in others:
                if slots := min(node.slots, spare):
                    _in_background(_enlist, node, slots, parcel, tickets, borrowers)
                spare -= slots


def _enlist(node: Node, slots: int, parcel: Parcel, tickets: Tickets, borrowers: int) -> None:
    """A node takes no chunk until it has the work loaded, so a slow start holds nobody up."""
    call = uuid.uuid4().hex
    try:
        node.call("load", call, parcel, check=tickets.over.check)
        for thread in [_in_background(_borrow, node, call, tickets, borrowers) for _ in range(slots)]:
            thread.join()
    finally:
        node.end(call)


def _borrow(node: Node, call: str, tickets: Tickets, borrowers: int) -> None:
    size = 1
    while batch := tickets.lend(size, borrowers):
        started = time.perf_counter()
        try:
            answers = node.call("run_chunks", call, [tickets.bounds[each] for each in batch], check=tickets.over.check)
            node.chunks_done += len(batch)
            for ticket, answer in zip(batch, answers, strict=True):
                tickets.finish(ticket, answer)
        finally:
            tickets.give_back(batch)
        size = len(batch) * (2 if time.perf_counter() - started < _BATCH_SECONDS else 1)


def _in_background(function: Callable[..., None], *arguments: Any) -> threading.Thread:
    def guarded() -> None:
        try:
            function(*arguments)
        except Cancelled:
            pass
        except Exception as error:
            _LOG.warning("Work meant for the cluster stays on this machine: %s", error)

    thread = threading.Thread(target=guarded, name="jesse-cluster", daemon=True)
    thread.start()
    return thread
