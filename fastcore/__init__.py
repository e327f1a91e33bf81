"""Compiled research code: arrays in, frozen dataclasses out, with no Jesse and no MCP.

The public names are those in a module's ``__all__``. Modules that start with an underscore are private.
This file imports nothing, so that the server can start without NumPy or Numba.
"""
