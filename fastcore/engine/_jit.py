"""Decorators for the functions that only other kernels call.

Numba optimises each function, with all that it calls, and turns it into machine code. Then it does so again in each
caller, so a deep program costs its size times its depth. These are optimised once, as part of an entry point.
"""

from typing import Any

import numpy as np
from numba import njit
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _ForLinking(JITCodeLibrary):
    """Offers callers its code as written, and makes no machine code of its own."""

    def _optimize_final_module(self) -> None:
        defined = [function for function in self._final_module.functions if not function.is_declaration]
        for function in defined:
            function.linkage = "linkonce_odr"
        self._shared_module = self._final_module.clone()
        for function in defined:
            function.linkage = "available_externally"


class _CompilerForLinking(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        ours = _ForLinking(target.codegen(), "kernel")
        # On a Numba that keeps its code in some other way, compiling is only slower.
        super().__init__(typing, target, ours if "_shared_module" in vars(ours) else library, *rest)


_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# A function takes this option from its first caller unless it is given, and everything would then be inlined.
kernel = njit(pipeline_class=_CompilerForLinking, forceinline=False, **_OPTIONS)
inlined = njit(pipeline_class=_CompilerForLinking, forceinline=True, **_OPTIONS)


def codes(count: int) -> list[Any]:
    """Number some cases. NumPy integers, because Numba compiles a function again for each plain one it is passed."""
    return list(np.arange(count, dtype=np.int64))
