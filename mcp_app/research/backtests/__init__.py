"""Backtests in Jesse, alone and in batches."""
