"""Writes a strategy's tree as a Pine Script v6 strategy."""

from jesse_bridge.writers.pine.script import PineScript, write_pine

__all__ = ["PineScript", "write_pine"]
