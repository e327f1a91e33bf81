"""Library functions written in the Python that translates. They are inlined like a strategy's own, and never run."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def stands_for(*names: str) -> Callable[[T], T]:
    """Enter a definition in the library's table under these dotted names. The translator reads this from the syntax."""
    return lambda definition: definition
