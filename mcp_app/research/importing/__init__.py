"""Brings candles into the cache, from files and from services."""
