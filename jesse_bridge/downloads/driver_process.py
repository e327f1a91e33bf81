"""The parent's end of the process that runs Jesse's drivers."""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastcore.errors import Cancelled, CodedError
from fastcore.progress import Progress
from jesse_bridge.downloads.web import Reply

_ANSWER_SECONDS = 180  # a driver may sleep between its own retries, and a first import compiles Jesse's bytecode
_IDLE_SECONDS = 300
_INHERITED = ("PATH", "HOME", "TMPDIR", "TEMP", "SYSTEMROOT", "LD_LIBRARY_PATH", "PYTHONPYCACHEPREFIX")

Relay = Callable[[dict[str, Any]], Reply]


class _DriverProcess:
    def __init__(self) -> None:
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "jesse_bridge.worker.drivers"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment | {"PYTHONPATH": str(Path(__file__).parents[2]), "OPENBLAS_NUM_THREADS": "1"},
            text=True,
            start_new_session=True,
        )
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.ready = True
        self.last_used = time.monotonic()
        threading.Thread(target=self._listen, name="drivers", daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, question: dict[str, Any], relay: Relay, progress: Progress) -> dict[str, Any]:
        self.ready = False
        message = self._exchange(question, progress)
        while "request" in message:
            try:
                reply = relay(message["request"])
            except Cancelled:
                raise
            except Exception:
                self._exchange(None, progress)
                self.ready = True
                raise
            body = reply.body.decode(errors="replace")
            message = self._exchange({"status": reply.status, "headers": reply.headers, "body": body}, progress)
        self.ready = True
        return message

    def close(self) -> None:
        """End its input, upon which it removes its folder and exits. The same happens if this process is killed."""
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()

    def _exchange(self, message: dict[str, Any] | None, progress: Progress) -> dict[str, Any]:
        with suppress(OSError):  # its death shows below
            print(json.dumps(message), file=self._process.stdin, flush=True)
        deadline = time.monotonic() + _ANSWER_SECONDS
        while time.monotonic() < deadline:
            progress.check()
            with suppress(queue.Empty):
                if line := self._lines.get(timeout=0.05):
                    return json.loads(line)
                break
        self._process.kill()
        raise CodedError("execution_failed", "The process that runs Jesse's drivers stopped. Repeat the call.")

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put("")
        self._process.wait()


_lock = threading.Lock()
_idle: list[_DriverProcess] = []
_reaping = False


def ask_driver(question: dict[str, Any], relay: Relay, progress: Progress) -> dict[str, Any]:
    """Put a question to an idle process, or a new one. Each stays warm for a while, since Jesse is slow to import."""
    global _reaping
    with _lock:
        _idle[:] = [process for process in _idle if process.alive]
        process = _idle.pop() if _idle else _DriverProcess()
        if not _reaping:
            _reaping = True
            threading.Thread(target=_close_idle_processes, name="drivers", daemon=True).start()
    try:
        return process.ask(question, relay, progress)
    finally:
        if process.ready:
            process.last_used = time.monotonic()
            with _lock:
                _idle.append(process)
        else:
            process.close()


def _close_idle_processes() -> None:
    while True:
        time.sleep(_IDLE_SECONDS / 5)
        with _lock:
            while _idle and time.monotonic() - _idle[0].last_used > _IDLE_SECONDS:
                _idle.pop(0).close()
