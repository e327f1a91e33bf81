"""Compiled research code: arrays in, frozen dataclasses out, with no Jesse and no MCP.

The public names are those in the ``__all__`` of the modules that docs/library.md lists. All else is internal.
This file imports nothing, so that the server can start without NumPy or Numba.
"""
