"""Raw Linux calls that the standard library does not wrap."""

import ctypes
import os
from functools import cache

Argument = int | bytes | None


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(None, use_errno=True)
    library.syscall.restype = ctypes.c_long
    return library


def call(function: str, *arguments: Argument) -> int:
    """Call a C function, and raise ``OSError`` if it fails. Integers go as longs, as variadic functions need."""
    widened = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    answer: int = getattr(_library(), function)(*widened)
    if answer < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{function}: {os.strerror(code)}")
    return answer
