"""Strategies as Pine Script."""
