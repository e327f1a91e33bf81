"""Candles from exchanges, data services and Jesse's own database."""
