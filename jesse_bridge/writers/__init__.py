"""Writes a strategy's tree as Jesse source or as Pine."""
