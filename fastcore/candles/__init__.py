"""The candle cache: a store of what was observed, a view of it that stops at a cut-off, and rows for the engines.

A name that is imported here but is not in ``__all__`` serves the other packages, and may change.
"""

from fastcore.candles._anomalies import (
    adjust_for_splits,
    describe_anomalies,
    find_splits,
    repair_stale_closes,
)
from fastcore.candles._anomalies import widen_ranges as widen_ranges
from fastcore.candles._bars import aggregate
from fastcore.candles._bars import session_dates as session_dates
from fastcore.candles._markets import LoadedMarkets, load_markets
from fastcore.candles._markets import has_full_warm_up as has_full_warm_up
from fastcore.candles._names import JESSE_EXCHANGES, normalise_symbol, resolve_exchange, symbol_key
from fastcore.candles._parts import candle_frame
from fastcore.candles._quality import describe_fault, find_gaps, impossible_rows, rows_differ
from fastcore.candles._series import FUNDING, Series, closed_by
from fastcore.candles._series import noun as noun
from fastcore.candles._store import Added, Batch, CandleStore, OnConflict
from fastcore.candles._universe import load_universe
from fastcore.candles._view import CandleView

__all__ = [
    "FUNDING",
    "JESSE_EXCHANGES",
    "Added",
    "Batch",
    "CandleStore",
    "CandleView",
    "LoadedMarkets",
    "OnConflict",
    "Series",
    "adjust_for_splits",
    "aggregate",
    "candle_frame",
    "closed_by",
    "describe_anomalies",
    "describe_fault",
    "find_gaps",
    "find_splits",
    "impossible_rows",
    "load_markets",
    "load_universe",
    "normalise_symbol",
    "repair_stale_closes",
    "resolve_exchange",
    "rows_differ",
    "symbol_key",
]
