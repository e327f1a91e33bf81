"""What a caller can say about files, where they do not speak for themselves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from fastcore.candles import OnConflict


@dataclass(frozen=True)
class ReadOptions:
    """What the files do not say, or what to do with their faults. Whatever is left out is detected.

    >>> ReadOptions(symbol="AAPL", timezone="America/New_York").on_bad_rows
    'error'
    """

    symbol: str | None = None  # names the candles, or picks one of several symbols
    timeframe: str | None = None
    timezone: str = "UTC"  # for times that state none
    columns: Sequence[str] | Mapping[str, str | int] | None = None  # roles in file order, or role: name or index
    date_order: Literal["day_first", "month_first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    on_bad_rows: Literal["error", "skip"] = "error"
    on_conflict: OnConflict = "error"  # of two different candles for one time, keep the first or replace it
    start_ms: int | None = None
    end_ms: int | None = None
    cutoff_ms: int | None = None  # later rows are returned, but neither counted nor complained about
    max_bytes: int = 1 << 30  # of one file, or of all that one archive unpacks to
    max_rows: int = 50_000_000
    adjust: bool = False  # restate prices by the file's adjusted close, or else by its column of splits
    kind: Literal["candles", "funding"] = "candles"  # funding comes back as rows of time and rate
