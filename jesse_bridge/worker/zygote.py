"""The process that imports Jesse once, then forks a child for each task. It never sees a task or runs a strategy."""

import gc
import json
import os
import selectors
import shutil
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from fastcore._system import sandbox

_MEMORY_CHECK_SECONDS = None if sys.platform == "linux" else 0.2  # elsewhere the kernel does not enforce the limit


def main(options: str) -> NoReturn:
    folder = os.getcwd()
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        _Nursery(control, **json.loads(options)).serve()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


class _Nursery:
    def __init__(self, control: socket.socket, memory_bytes: int, allow_weak: bool) -> None:
        gc.disable()  # an import makes little garbage, and collecting leaves holes that children would write to
        import jesse

        from jesse_bridge.worker import child, rehearsal

        rehearsal.rehearse()
        packages = [Path(jesse.__file__).parent, Path(__file__).parents[1]]
        self._read_paths = [*sandbox.python_paths(), *map(str, packages), os.getcwd()]
        sandbox.isolation()
        gc.freeze()  # a collection in a child would otherwise touch, and so copy, every page of objects
        gc.enable()
        self._serve_child = child.serve
        self._control, self._memory_bytes, self._allow_weak = control, memory_bytes, allow_weak
        self._leashes: dict[int, socket.socket | None] = {}  # by the pid of each child that is not yet reaped
        self._selector = selectors.PollSelector()

    def serve(self) -> None:
        """Fork on request until the server's end of the control socket closes."""
        exits, wake = socket.socketpair()
        wake.setblocking(False)
        signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._selector.register(exits, selectors.EVENT_READ)
        self._selector.register(self._control, selectors.EVENT_READ)
        try:
            while True:
                for key, _ in self._selector.select(_MEMORY_CHECK_SECONDS):
                    if key.fileobj is exits:
                        exits.recv(4096)
                    elif key.fileobj is not self._control:
                        self._drop_leash(key.data)
                        os.kill(key.data, signal.SIGKILL)
                    elif descriptors := socket.recv_fds(self._control, 1, 2)[1]:
                        self._fork(*descriptors)
                    else:
                        return
                self._reap()
                if _MEMORY_CHECK_SECONDS:
                    self._kill_memory_hogs()
        finally:
            for pid in self._leashes:
                os.kill(pid, signal.SIGKILL)

    def _fork(self, channel: int, leash_descriptor: int) -> None:
        pid = os.fork()
        if not pid:
            try:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                signal.signal(signal.SIGINT, signal.SIG_DFL)  # a KeyboardInterrupt would pass for the strategy's error
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                self._serve_child(channel, self._read_paths, self._memory_bytes, self._allow_weak)
            finally:
                os._exit(1)
        os.close(channel)
        leash = self._leashes[pid] = socket.socket(fileno=leash_descriptor)
        self._selector.register(leash, selectors.EVENT_READ, pid)
        with suppress(OSError):
            leash.send(b"+")

    def _reap(self) -> None:
        while self._leashes and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            pid, status = ended
            if leash := self._leashes.get(pid):
                with suppress(OSError):
                    leash.send(b"%d" % os.waitstatus_to_exitcode(status))
                self._drop_leash(pid)
            self._leashes.pop(pid, None)

    def _drop_leash(self, pid: int) -> None:
        if leash := self._leashes[pid]:
            self._selector.unregister(leash)
            leash.close()
            self._leashes[pid] = None

    def _kill_memory_hogs(self) -> None:
        import psutil

        limit = psutil.Process().memory_info().rss + self._memory_bytes
        for pid in self._leashes:
            with suppress(psutil.Error):
                if psutil.Process(pid).memory_info().rss > limit:
                    os.kill(pid, signal.SIGKILL)
