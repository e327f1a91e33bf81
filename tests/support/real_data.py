"""Real candles, which are not part of the project. Without them, tests that need them skip, and fail in CI."""

import os
from functools import cache
from pathlib import Path

import polars as pl
import pytest

ROOT = Path(__file__).parents[2]
FOLDER = Path(os.environ.get("JESSE_MCP_TEST_DATA") or ROOT.parent / "shared" / "data").resolve()


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def real_folder():
    if not (FOLDER / "minute").is_dir():
        lacking("real data: set JESSE_MCP_TEST_DATA to a folder of it")
    return FOLDER


@cache
def real_rows(name):
    """Return a Parquet file, such as ``minute/binance-spot_BTC-USDT``, as read-only rows in Jesse's order."""
    columns = pl.col("timestamp", "open", "close", "high", "low", "volume").cast(pl.Float64)
    rows = pl.read_parquet(real_folder() / f"{name}.parquet").select(columns).to_numpy(order="c")
    rows.flags.writeable = False
    return rows
