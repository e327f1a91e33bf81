"""Reads candles from files as people have them, and says how it read them."""

from fastcore.readers._archives import is_data_name
from fastcore.readers._collect import FileCandles, Imported, read_candles
from fastcore.readers._options import ReadOptions
from fastcore.readers._text import as_utf8

__all__ = ["FileCandles", "Imported", "ReadOptions", "as_utf8", "is_data_name", "read_candles"]
