"""Landlock: the process may read the given paths and do nothing else to any file."""

import os
import stat
import struct
from collections.abc import Iterable

from fastcore._system.sandbox._libc import call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every architecture
_QUERY_VERSION = 1
_PATH_BENEATH = 1
_READ_FILE, _READ_DIR = 1 << 2, 1 << 3
_FILE_RIGHT_COUNTS = {1: 13, 2: 14, 3: 15, 4: 15}  # by ABI version; 16 from version 5


def version() -> int:
    """Return the kernel's Landlock ABI version, or 0 if it has none."""
    try:
        return call("syscall", _CREATE_RULESET, None, 0, _QUERY_VERSION)
    except OSError:
        return 0


def restrict(read_paths: Iterable[str], abi: int) -> None:
    file_rights = (1 << _FILE_RIGHT_COUNTS.get(abi, 16)) - 1
    tcp_rights = 0b11 if abi >= 4 else 0  # bind, connect
    scopes = 0b11 if abi >= 6 else 0  # abstract sockets, signals
    handled = struct.pack("=QQQ", file_rights, tcp_rights, scopes)
    ruleset = call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    try:
        for path in read_paths:
            _allow_reading(ruleset, path)
        call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _allow_reading(ruleset: int, path: str) -> None:
    try:
        target = os.open(path, os.O_PATH | os.O_CLOEXEC)
    except OSError:
        return  # what cannot be reached now needs no rule
    try:
        rights = _READ_FILE | (_READ_DIR if stat.S_ISDIR(os.fstat(target).st_mode) else 0)
        call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, target), 0)
    finally:
        os.close(target)
