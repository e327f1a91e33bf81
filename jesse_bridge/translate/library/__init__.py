"""Translations of what a strategy imports or inherits: Python's library, NumPy, pandas and Jesse."""
