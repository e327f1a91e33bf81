"""A seccomp allow-list: computing, reading files and starting threads. Any other call fails with EPERM."""

import ctypes
import errno
import os
import platform
import struct
import sys

from fastcore._system.sandbox._libc import call
from fastcore._system.sandbox._syscalls import MACHINES, NUMBERS

Instruction = tuple[int, int, int, int]  # classic BPF: opcode, jump if true, jump if false, constant

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW: Instruction = (_RETURN, 0, 0, 0x7FFF0000)
_KILL: Instruction = (_RETURN, 0, 0, 0x80000000)
_SET_MODE_FILTER = 1

_WRITING_FLAGS = 0o3 | 0o100 | 0o1000  # access mode, O_CREAT, O_TRUNC (which empties a file even with O_RDONLY)
_CLONE_THREAD = 0x10000
_DESCRIPTOR_COMMANDS = (0, 1, 2, 3, 4, 1030)  # duplicate, get and set flags; F_SETOWN could signal other processes
_DESCRIPTOR_IOCTLS = (0x5421, 0x5450, 0x5451)  # FIONBIO, FIONCLEX, FIOCLEX


def available() -> bool:
    if platform.machine() not in MACHINES or sys.maxsize < 2**32:
        return False
    try:
        _install(None)
    except OSError as error:
        return error.errno == errno.EFAULT  # the kernel got as far as reading the missing program
    return False


def restrict() -> None:
    code = b"".join(struct.pack("=HBBI", *instruction) for instruction in program(platform.machine(), os.getpid()))
    buffer = ctypes.create_string_buffer(code, len(code))
    _install(struct.pack("HP", len(code) // 8, ctypes.addressof(buffer)))


def _install(header: bytes | None) -> None:
    call("syscall", MACHINES[platform.machine()][2], _SET_MODE_FILTER, 0, header)


def program(machine: str, pid: int) -> list[Instruction]:
    column, architecture, _ = MACHINES[machine]
    conditions = {
        "open": _without_bits(1, _WRITING_FLAGS),
        "openat": _without_bits(2, _WRITING_FLAGS),
        "fcntl": _one_of(1, _DESCRIPTOR_COMMANDS),
        "ioctl": _one_of(1, _DESCRIPTOR_IOCTLS, errno.ENOTTY),
        "clone": [_argument(0), (_IF_ANY_BIT, 0, 1, _CLONE_THREAD), _ALLOW, _fail()],
        "clone3": [_fail(38)],  # its flags are out of a filter's sight; on ENOSYS libc falls back to clone
        "kill": _one_of(0, (pid,)),
        "tgkill": _one_of(0, (pid,)),
        # Limits may be read but not set: both halves of the pointer to the new one must be zero.
        "prlimit64": [_argument(2, high=True), (_IF_EQUAL, 1, 0, 0), _fail(), *_one_of(2, (0,))],
    }
    instructions = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), _KILL, (_LOAD, 0, 0, 0)]
    for name, numbers in NUMBERS.items():
        if (number := numbers[column]) is not None:
            verdict = conditions.get(name, [_ALLOW])
            instructions += [(_IF_EQUAL, 0, len(verdict), number), *verdict]
    return [*instructions, _fail()]


def _argument(index: int, high: bool = False) -> Instruction:
    return _LOAD, 0, 0, 16 + 8 * index + 4 * high


def _fail(code: int = errno.EPERM) -> Instruction:
    return _RETURN, 0, 0, 0x50000 | code


def _without_bits(index: int, bits: int) -> list[Instruction]:
    return [_argument(index), (_IF_ANY_BIT, 1, 0, bits), _ALLOW, _fail(errno.EACCES)]


def _one_of(index: int, values: tuple[int, ...], code: int = errno.EPERM) -> list[Instruction]:
    tests = [(_IF_EQUAL, len(values) - position, 0, value) for position, value in enumerate(values)]
    return [_argument(index), *tests, _fail(code), _ALLOW]
