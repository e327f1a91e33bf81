"""Confine the calling process for good: Landlock and seccomp on Linux, Seatbelt on macOS."""

from fastcore._system.sandbox._confine import Isolation, confine, isolation, python_paths

__all__ = ["Isolation", "confine", "isolation", "python_paths"]
