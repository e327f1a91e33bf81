"""Seatbelt, the sandbox of macOS. Apple has deprecated ``sandbox_init``, so it is tried before it is trusted."""

import ctypes
import os
import subprocess
import sys
from collections.abc import Iterable

_LIBRARY = "/usr/lib/libSystem.B.dylib"
_TRIAL = (
    "import ctypes, os, sys; error = ctypes.c_char_p(); "
    "os._exit(ctypes.CDLL(sys.argv[1]).sandbox_init(sys.argv[2].encode(), ctypes.c_uint64(0), ctypes.byref(error)))"
)


def profile(read_paths: Iterable[str]) -> str:
    quoted = (os.path.realpath(path).replace("\\", "\\\\").replace('"', '\\"') for path in read_paths)
    return "\n".join(
        [
            "(version 1)",
            "(deny default)",
            "(deny process-info*)",
            "(allow process-info* (target self))",
            "(allow signal (target self))",
            "(allow file-read-metadata)",
            # Other names give away the arguments and environment of the user's processes.
            '(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")'
            ' (sysctl-name-prefix "kern.os") (sysctl-name "kern.version") (sysctl-name "kern.hostname"))',
            *(f'(allow file-read* file-map-executable (subpath "{path}"))' for path in quoted),
        ]
    )


def available() -> bool:
    """Load a profile in a throw-away process, since it cannot be undone."""
    trial = [sys.executable, "-I", "-S", "-c", _TRIAL, _LIBRARY, profile(["/usr/lib"])]
    try:
        return subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, timeout=20).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def restrict(read_paths: Iterable[str]) -> None:
    error = ctypes.c_char_p()
    if ctypes.CDLL(_LIBRARY).sandbox_init(profile(read_paths).encode(), ctypes.c_uint64(0), ctypes.byref(error)):
        raise OSError(f"sandbox_init: {(error.value or b'failed').decode(errors='replace')}")
