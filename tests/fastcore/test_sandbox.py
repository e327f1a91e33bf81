"""``confine`` in throw-away processes. The escapes are tried through real strategies in test_confinement.py."""

import errno
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from fastcore._system.sandbox import _seatbelt, _seccomp, _syscalls, isolation

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Landlock and seccomp")
ALLOW, KILL = 0x7FFF0000, 0x80000000
PRELUDE = """
import os, sys, threading
from fastcore.errors import CodedError
from fastcore._system.sandbox import _landlock, _seccomp, confine, isolation
def attempt(action):
    try:
        action()
        print("done")
    except CodedError as error:
        print(error.code)
    except (PermissionError, MemoryError):
        print("refused")
"""


def printed(folder, script):
    for name in ("open", "shut"):
        (folder / name).write_text("text")
    done = subprocess.run([sys.executable, "-c", PRELUDE + script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@linux_only
@pytest.mark.parametrize("abi", [1, 3, 4, 6])
def test_only_reading_the_listed_paths_is_left_on_old_kernels_too(tmp_path, abi):
    script = f"""
newest = _landlock.version()
_landlock.version = lambda: min({abi}, newest)
print(confine(["open", "absent"], memory_bytes=10**8).level)
attempt(lambda: open("open").read())
attempt(lambda: open("shut").read())
attempt(lambda: open("open", "a"))
attempt(lambda: os.truncate("open", 0))
attempt(lambda: os.open("open", os.O_RDONLY | os.O_TRUNC))
attempt(lambda: bytes(10**9))
"""
    assert printed(tmp_path, script) == ["strong", "done", *["refused"] * 5]
    assert (tmp_path / "open").read_text() == "text"


@linux_only
def test_without_landlock_it_is_weak_and_opt_in_and_says_what_is_open(tmp_path):
    script = """
_landlock.version = lambda: 0
print(isolation().level, *isolation().mechanisms, "read" in isolation().gaps[0])
attempt(lambda: confine([]))
attempt(lambda: confine([], allow_weak=True))
attempt(lambda: open("shut").read())
attempt(lambda: open("shut", "w"))
"""
    assert printed(tmp_path, script) == ["weak", "seccomp", "True", "permission_denied", "done", "done", "refused"]


@linux_only
def test_a_thread_that_would_stay_free_stops_it(tmp_path):
    script = "threading.Thread(target=threading.Event().wait, daemon=True).start(); attempt(lambda: confine([]))"
    assert printed(tmp_path, script) == ["execution_failed"]


def test_asking_confines_nothing(tmp_path):
    isolation.cache_clear()
    assert (isolation().level == "strong") == (not isolation().gaps)
    assert (tmp_path / "file").write_text("abc") == 3


def verdict(machine, architecture, number, *arguments):
    """Interpret the filter as the kernel would, so that the one for the other architecture is exercised too."""
    data = struct.pack("<II7Q", number, architecture, 0, *(*arguments, 0, 0, 0, 0, 0, 0)[:6])
    program, position, value = _seccomp.program(machine, pid=77), 0, 0
    while True:
        code, if_true, if_false, constant = program[position]
        position += 1
        if code == 0x06:
            return constant
        if code == 0x20:
            (value,) = struct.unpack_from("<I", data, constant)
        else:
            position += if_true if (value == constant if code == 0x15 else value & constant) else if_false


@pytest.mark.parametrize(
    ("machine", "architecture", "calls"),
    [
        ("x86_64", 0xC000003E, {"read": 0, "openat": 257, "clone": 56, "kill": 62, "socket": 41, "execve": 59}),
        ("aarch64", 0xC00000B7, {"read": 63, "openat": 56, "clone": 220, "kill": 129, "socket": 198, "execve": 221}),
    ],
)
def test_the_filter_decides_alike_on_both_architectures(machine, architecture, calls):
    def allows(name, *arguments):
        return verdict(machine, architecture, calls[name], *arguments) == ALLOW

    assert [allows("read"), allows("socket"), allows("execve")] == [True, False, False]
    assert [allows("openat", 0, 0, flags) for flags in (0, 1, 2, 0o100, 0o1000)] == [True, False, False, False, False]
    assert [allows("clone", 0x3D0F00), allows("clone", 17)] == [True, False]
    assert [allows("kill", 77), allows("kill", 78), allows("kill", 0)] == [True, False, False]
    assert verdict(machine, architecture, 0x40000000 | calls["read"]) == 0x50000 | errno.EPERM  # the x32 numbering
    assert verdict(machine, 0x40000003, calls["read"]) == KILL  # a 32-bit call


@pytest.mark.parametrize(("column", "header"), [(0, "x86_64-linux-gnu/asm/unistd_64.h"), (1, "asm-generic/unistd.h")])
def test_the_numbers_are_the_kernel_headers(column, header):
    path = Path("/usr/include", header)
    if not path.exists():
        pytest.skip("needs the kernel's headers")
    official = {name: int(number) for name, number in re.findall(r"#define __NR\d*_(\w+)\s+(\d+)", path.read_text())}
    official.setdefault("newfstatat", official.get("fstatat"))
    assert {name: pair[column] for name, pair in _syscalls.NUMBERS.items()} == {
        name: official.get(name) for name in _syscalls.NUMBERS
    }


def test_a_path_cannot_break_out_of_the_seatbelt_profile(tmp_path):
    last_line = _seatbelt.profile([f'{tmp_path}/a\\")(allow default)']).splitlines()[-1]
    assert last_line.endswith(f'(subpath "{os.path.realpath(tmp_path)}/a\\\\\\")(allow default)"))')
