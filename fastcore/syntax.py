"""The one way that a server parses Python text."""

import ast
import threading
import warnings
from typing import Any

# Some releases of CPython 3.11 and 3.12 share the parser's depth counter between threads, and raise SystemError when
# two parse at once. The warning filters are shared too.
_PARSING = threading.RLock()


def parse_python(text: str | bytes, mode: str = "exec") -> Any:
    """``ast.parse`` for any thread, with no warnings about the text."""
    with _PARSING, warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        warnings.filterwarnings("ignore", category=DeprecationWarning)
        try:
            return ast.parse(text, mode=mode)
        except SystemError:  # a library was parsing in another thread, without the lock
            return ast.parse(text, mode=mode)
