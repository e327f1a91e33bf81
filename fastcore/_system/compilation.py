"""Whether Numba is compiling, which it does on the first use after an install. Every call that needs a kernel waits."""

import sys


def is_compiling() -> bool:
    """Look at every thread's stack, which costs nothing when Numba is not loaded and needs no hook in it."""
    compiler = sys.modules.get("numba.core.compiler")
    entry = getattr(getattr(compiler, "compile_extra", None), "__code__", None)
    for frame in sys._current_frames().values() if entry else ():
        while frame.f_back and frame.f_code is not entry:
            frame = frame.f_back
        if frame.f_code is entry:
            return True
    return False
