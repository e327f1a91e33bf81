"""Run tasks on this machine, each in a fresh confined fork of one warm Jesse process."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import tenacity

from fastcore._system import sandbox
from fastcore.checks import Floats
from fastcore.errors import CodedError
from fastcore.progress import Progress
from fastcore.threads import available_cores
from jesse_bridge.execution import wire
from jesse_bridge.execution.jobs import Reply, Task, WorkerLost
from jesse_bridge.execution.processes import Child, Zygote
from jesse_bridge.execution.scheduling import map_in_order

_ATTEMPTS = 4
_START_SECONDS = 300  # importing Jesse without bytecode, on a busy machine
_GRACE_SECONDS = 1  # for a child that ran out of time to say at which line
_FROM_OUTSIDE = (9, signal.SIGTERM, signal.SIGINT)  # 9 is SIGKILL, which Windows does not name
# A child cannot pose as a cancellation, a sealed holdout or any other failure of the server's.
_CHILD_ERROR_CODES = (
    "strategy_error",
    "invalid_strategy",
    "invalid_argument",
    "not_found",
    "limit_exceeded",
    "timeout",
)


def isolation() -> dict[str, Any]:
    """Say how well strategy code is confined here: ``level``, ``mechanisms`` and ``gaps``. Starts no worker."""
    return asdict(sandbox.isolation())


class _Killed(Exception):
    """A worker was ended from outside, which may be no fault of the task's."""


class LocalPool:
    """An ``Executor``. Nothing starts until the first task or ``warm_up``; a zygote that dies is replaced."""

    def __init__(
        self,
        slots: int | None = None,
        timeout: float = 300,
        allowed_imports: Sequence[str] | None = None,
        allow_weak_isolation: bool = False,
        memory_mb: int = 4096,
    ) -> None:
        self._slots = slots or available_cores()
        self._timeout = timeout
        self._allowed_imports = None if allowed_imports is None else list(allowed_imports)
        self._allow_weak = allow_weak_isolation
        self._memory_bytes = memory_mb << 20
        self._free_slots = threading.Semaphore(self._slots)
        self._lock = threading.Lock()
        self._spare: Child | None = None  # forked and confined ahead of need
        self._closed = False

    @property
    def slots(self) -> int:
        return self._slots

    @property
    def zygote_pid(self) -> int | None:
        spare = self._spare
        return spare.zygote.pid if spare else None

    def warm_up(self) -> None:
        """Begin importing Jesse and return at once. If workers cannot run here, the first task says why."""
        try:
            with self._lock:
                self._ensure_spare()
        except CodedError:
            return

    def run(self, task: Task, progress: Progress | None = None) -> Reply:
        progress = progress or Progress()
        while not self._free_slots.acquire(timeout=0.05):
            progress.check()
        try:
            again = tenacity.retry_if_exception_type(_Killed)  # tasks change nothing, so another try is safe
            retrying = tenacity.Retrying(retry=again, stop=tenacity.stop_after_attempt(_ATTEMPTS), reraise=True)
            return retrying(self._attempt, task, progress)
        except _Killed as lost:
            cause = str(lost) or "The machine may be out of memory: use a shorter range, or fewer runs at once."
            raise WorkerLost(f"Jesse's worker process ended {_ATTEMPTS} times in a row. {cause}") from None
        finally:
            self._free_slots.release()

    def map(
        self, tasks: Iterable[Task], progress: Progress | None = None, cores: int | None = None
    ) -> Iterator[Reply | CodedError]:
        return map_in_order(self.run, tasks, min(cores or self._slots, self._slots), progress)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._stop_zygote()

    def _attempt(self, task: Task, progress: Progress) -> Reply:
        timeout = task.timeout or self._timeout * task.size
        request = {
            "handler": task.handler,
            "payload": task.payload,
            "timeout": timeout,
            "allowed_imports": self._allowed_imports,
        }
        buffers = wire.encode(request, task.arrays)
        slow_start = WorkerLost(f"Jesse did not start in {_START_SECONDS} s. Repeat the call.")
        check = _deadline(progress, _START_SECONDS, slow_start)
        child, has_task = self._take_child(), False
        try:
            child.wait_for_fork(check)
            _reply(*wire.decode(lambda buffer: child.fill(buffer, check)))  # its word that it is confined
            has_task = True
            late = f"The run was stopped after {timeout:g} s. Look for an endless loop, or use a shorter range."
            check = _deadline(progress, timeout + _GRACE_SECONDS, CodedError("timeout", late))
            for buffer in buffers:
                child.send(buffer, check)
            return _reply(*wire.decode(lambda buffer: child.fill(buffer, check)))
        except ConnectionError:
            code = child.exit_code(check)
            if code is None:
                raise _Killed(self._bury(child.zygote)) from None
            if -code in _FROM_OUTSIDE or not has_task:
                raise _Killed from None
            raise _death(code) from None
        except CodedError:
            raise
        except ValueError as error:
            raise CodedError("execution_failed", f"The worker's answer was garbled: {str(error)[:200]}") from None
        finally:
            child.release()

    def _take_child(self) -> Child:
        with self._lock:
            child = self._ensure_spare()
            self._spare = child.zygote.fork()
            return child

    def _ensure_spare(self) -> Child:
        if self._closed:
            raise WorkerLost("The server is shutting down. Repeat the call once it is back.")
        if self._spare and not self._spare.zygote.usable:
            self._stop_zygote()
        if not self._spare:
            if not hasattr(os, "fork"):
                raise CodedError("execution_failed", "Strategies cannot run on Windows itself. Use WSL2.")
            sandbox.isolation().require(self._allow_weak)
            try:
                self._spare = Zygote(self._memory_bytes, self._allow_weak).fork()
            except OSError as error:
                raise WorkerLost(f"Jesse's worker process could not start: {error}") from None
        return self._spare

    def _bury(self, zygote: Zygote) -> str:
        with self._lock:
            if self._spare and self._spare.zygote is zygote:
                self._stop_zygote()
            return zygote.stop()

    def _stop_zygote(self) -> None:
        spare, self._spare = self._spare, None
        if spare:
            spare.release()
            spare.zygote.stop()


def _deadline(progress: Progress, seconds: float, late: CodedError) -> Callable[[], None]:
    end = time.monotonic() + seconds

    def check() -> None:
        progress.check()
        if time.monotonic() > end:
            raise late

    return check


def _reply(body: dict[str, Any], arrays: dict[str, Floats]) -> Reply:
    match body:
        case {"payload": dict(payload)}:
            return Reply(payload, arrays)
        case {"code": str(code), "message": str(message), "detail": dict(detail)}:
            error = CodedError(code if code in _CHILD_ERROR_CODES else "execution_failed", message[:2000])
            error.detail = detail if len(str(detail)) < 12_000 else {}
            error.detail.pop("worker_lost", None)
            raise error
    raise ValueError("it holds neither a result nor an error")


def _death(code: int) -> CodedError:
    if code >= 0:
        cause = f"exited with status {code} before it answered. Remove any call that ends the process."
    else:
        cause = f"crashed ({signal.strsignal(-code)}). Look for runaway recursion or a misused native library."
    return CodedError("execution_failed", f"The strategy's process {cause}", exit_code=code)
