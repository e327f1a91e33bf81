"""The server's side of the worker processes: one zygote that has imported Jesse, and its forks.

Each fork comes with two sockets. The *channel* leads to the child, so the zygote never sees a task. The *leash* leads
to the zygote, which reports on it that it has the sockets, and later the child's exit, and kills the child when it
closes. The kernel closes every socket of a server that dies, however it dies, so no worker outlives it.
"""

import importlib.util
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

_INHERITED_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPYCACHEPREFIX")
_BOOT = "import sys; sys.path += sys.argv[2:]; from jesse_bridge.worker.zygote import main; main(sys.argv[1])"
_POLL_SECONDS = 0.05


class Child:
    """One confined process, good for one task. ``check`` is called while waiting, and raises to give up."""

    def __init__(self, zygote: "Zygote", control: socket.socket) -> None:
        self.zygote = zygote
        self._channel, their_channel = socket.socketpair()
        self._leash, their_leash = socket.socketpair()
        self._channel.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
        self._channel.settimeout(_POLL_SECONDS)
        self._leash.settimeout(_POLL_SECONDS)
        # macOS closes a socket in transit once its sender has, so these stay open until the zygote has them.
        self._in_transit = (their_channel, their_leash)
        with suppress(OSError):  # wait_for_fork finds out that the zygote is dead
            socket.send_fds(control, [b"f"], [each.fileno() for each in self._in_transit])

    def wait_for_fork(self, check: Callable[[], None]) -> None:
        try:
            while self.zygote.alive:
                check()
                with suppress(TimeoutError):
                    self._leash.recv(1)
                    return
            raise ConnectionResetError
        finally:
            for each in self._in_transit:
                each.close()

    def send(self, buffer: memoryview, check: Callable[[], None]) -> None:
        while buffer:
            check()
            with suppress(TimeoutError):
                buffer = buffer[self._channel.send(buffer) :]

    def fill(self, buffer: memoryview, check: Callable[[], None]) -> None:
        while buffer:
            check()
            with suppress(TimeoutError):
                count = self._channel.recv_into(buffer)
                if not count:
                    raise ConnectionResetError
                buffer = buffer[count:]

    def exit_code(self, check: Callable[[], None]) -> int | None:
        """Wait for the child to end. A signal is negative, and ``None`` means that the zygote itself is gone."""
        while self.zygote.alive:
            try:
                return int(self._leash.recv(16))
            except TimeoutError:
                check()
            except (ConnectionError, ValueError):
                break
        return None

    def release(self) -> None:
        """Have the child killed, if it still runs."""
        for each in (self._leash, self._channel, *self._in_transit):
            each.close()


class Zygote:
    """Starts at once and without blocking; forks that are asked for meanwhile wait until Jesse is imported."""

    def __init__(self, memory_bytes: int, allow_weak_isolation: bool) -> None:
        self._folder = tempfile.mkdtemp(prefix="jesse-mcp-worker-")
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed in stop()
        self._control, theirs = socket.socketpair()
        options = json.dumps({"memory_bytes": memory_bytes, "allow_weak": allow_weak_isolation})
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOT, options, *_import_roots()],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                cwd=self._folder,  # Jesse writes to its working directory, and unpickles what it finds there
                env=_environment(self._folder),
                start_new_session=True,
            )
        self._last_words = ""

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def usable(self) -> bool:
        """Jesse lists its working directory in every run, and cleaners of temporary files remove old ones."""
        return self.alive and os.path.isdir(self._folder)

    def fork(self) -> Child:
        return Child(self, self._control)

    def stop(self) -> str:
        """End the zygote and its children. Return the last thing that it wrote to stderr."""
        if not self._errors.closed:
            self._control.close()
            deadline = time.monotonic() + 1
            while self.alive and time.monotonic() < deadline:
                time.sleep(0.005)
            self._process.kill()
            self._process.wait()
            with self._errors:
                self._errors.seek(0)
                self._last_words = self._errors.read().decode(errors="replace").strip()[-600:]
            shutil.rmtree(self._folder, ignore_errors=True)
        return self._last_words


def _import_roots() -> list[str]:
    """Where this process found the packages, in case that was not through its environment's own site folder."""
    specs = (importlib.util.find_spec(package) for package in ("jesse_bridge", "jesse", "numpy"))
    return list(dict.fromkeys(str(Path(spec.origin).parents[1]) for spec in specs if spec and spec.origin))


def _environment(folder: str) -> dict[str, str]:
    return {
        **{name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ},
        **dict.fromkeys(("HOME", "TMPDIR"), folder),
        **{f"{library}_NUM_THREADS": "1" for library in ("OPENBLAS", "OMP", "MKL", "NUMBA", "RAYON")},
        "PATH": os.defpath,
        "TZ": "UTC",
        "PYTHONUTF8": "1",
        "PYTHONHASHSEED": "0",  # the order of a strategy's sets must not change between runs
        "MPLBACKEND": "Agg",
        "MPLCONFIGDIR": str(platformdirs.user_cache_path("jesse-mcp") / "matplotlib"),  # or fonts are rescanned
        "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
    }
