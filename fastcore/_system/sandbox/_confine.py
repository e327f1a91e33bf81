"""What this machine can enforce, and the order in which to apply it."""

import os
import signal
import site
import struct
import sys
import sysconfig
import zoneinfo
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from fastcore._system.sandbox import _landlock, _seatbelt, _seccomp
from fastcore._system.sandbox._libc import call
from fastcore.errors import CodedError

_SET_PARENT_DEATH_SIGNAL, _SET_NO_NEW_PRIVILEGES = 1, 38
_SYSTEM_PATHS = (
    "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache", "/etc/localtime",
    "/dev/null", "/dev/urandom", "/sys/devices/system/cpu", "/System/Library",
)  # fmt: skip


@dataclass(frozen=True)
class Isolation:
    """``strong`` means that files, the network and other processes are all out of reach; ``gaps`` says what is not."""

    level: Literal["strong", "weak"]
    mechanisms: tuple[str, ...]
    gaps: tuple[str, ...] = ()

    def require(self, allow_weak: bool) -> None:
        """Raise ``permission_denied`` if isolation is weak and the operator has not accepted that."""
        if self.level == "weak" and not allow_weak:
            raise CodedError(
                "permission_denied",
                f"This machine cannot fully confine untrusted code. {' '.join(self.gaps)} Use Linux 5.13 or later "
                "with Landlock on, or accept the risk by setting safety.allow_weak_isolation to true.",
                gaps=list(self.gaps),
            )


@cache
def isolation() -> Isolation:
    """Report what ``confine`` would enforce here, without confining anything."""
    if sys.platform == "darwin" and _seatbelt.available():
        return Isolation("strong", ("seatbelt",))
    if sys.platform != "linux":
        return Isolation("weak", (), ("No sandbox loads on this system: code can do whatever its user can.",))
    mechanisms, gaps = [], []
    if _landlock.version():
        mechanisms.append("landlock")
    else:
        gaps.append("Without Landlock, code can read every file that its user can.")
    if _seccomp.available():
        mechanisms.append("seccomp")
    else:
        gaps.append("Without seccomp, code can open sockets, start processes and alter files or their permissions.")
    return Isolation("weak" if gaps else "strong", tuple(mechanisms), tuple(gaps))


def python_paths() -> list[str]:
    """Return what Python reads to import installed packages.

    ``sys.path`` and ``sys.prefix`` are left out on purpose: with an editable install, or an environment made in
    place, they are the user's project folder.
    """
    folders = [sysconfig.get_path("stdlib"), os.path.join(sys.base_prefix, "lib"), *site.getsitepackages()]
    if site.ENABLE_USER_SITE:
        folders.append(site.getusersitepackages())
    return [*folders, str(Path(__file__).parents[2]), *zoneinfo.TZPATH, *_SYSTEM_PATHS]


def confine(
    read_paths: Iterable[str | os.PathLike[str]],
    memory_bytes: int | None = None,
    cpu_seconds: int | None = None,
    allow_weak: bool = False,
    die_with_parent: bool = False,
) -> Isolation:
    """Leave this process able to compute, to read under ``read_paths``, and to use the descriptors it already has.

    It cannot be undone, and must come before any thread starts. ``memory_bytes`` is address space on top of the
    present size; macOS does not enforce it. On Linux, ``die_with_parent`` kills this process when the *thread* that
    started it ends.
    """
    level = isolation()
    level.require(allow_weak)
    paths = [os.fspath(path) for path in read_paths]
    try:
        _limit_resources(memory_bytes, cpu_seconds)
        if "seatbelt" in level.mechanisms:
            _seatbelt.restrict(paths)
        elif sys.platform == "linux":
            _confine_linux(paths, level, die_with_parent)
    except OSError as error:
        raise CodedError("execution_failed", f"The sandbox did not load, so nothing was run: {error}") from error
    return level


def _confine_linux(paths: list[str], level: Isolation, die_with_parent: bool) -> None:
    if len(os.listdir("/proc/self/task")) > 1:
        raise OSError("a thread is already running and would stay unconfined; call confine() before starting any")
    call("prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    call("capset", struct.pack("=Ii", 0x20080522, 0), bytes(24))  # version 3 header; every set empty
    if die_with_parent:
        call("prctl", _SET_PARENT_DEATH_SIGNAL, int(signal.SIGKILL), 0, 0, 0)
    if "landlock" in level.mechanisms:
        _landlock.restrict(paths, _landlock.version())
    if "seccomp" in level.mechanisms:
        _seccomp.restrict()


def _limit_resources(memory_bytes: int | None, cpu_seconds: int | None) -> None:
    if sys.platform == "win32":
        return
    import resource

    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: 0, resource.RLIMIT_NOFILE: 1024}
    if cpu_seconds is not None:
        limits[resource.RLIMIT_CPU] = cpu_seconds
    if memory_bytes is not None and sys.platform == "linux":
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        limits[resource.RLIMIT_AS] = pages * resource.getpagesize() + memory_bytes
    for kind, limit in limits.items():
        with suppress(ValueError):  # the hard limit is lower already
            resource.setrlimit(kind, (limit, limit))
