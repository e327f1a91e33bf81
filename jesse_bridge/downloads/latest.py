"""The newest finished candles, for whoever follows a live market."""

from collections.abc import Mapping

import numpy as np

from fastcore.candles import normalise_symbol
from fastcore.checks import Floats
from fastcore.progress import Progress
from fastcore.times import timeframe_name
from jesse_bridge.downloads.download import usable_rows, without_look_ahead
from jesse_bridge.downloads.drivers import ExchangeSource
from jesse_bridge.downloads.exchanges import driver_name, squeeze
from jesse_bridge.downloads.pages import Source, as_rows, now_ms
from jesse_bridge.downloads.yahoo import Yahoo


def latest_candles(
    exchange: str,
    symbol: str,
    since_ms: int,
    endpoints: Mapping[str, str],
    *,
    exchange_type: str = "futures",
    timeframe: str = "1m",
    progress: Progress | None = None,
) -> Floats:
    """Return the finished candles that open at or after ``since_ms``, oldest first. Nothing is stored.

    A poll costs one request. ``exchange`` is one of Jesse's, or Yahoo, whose bars count as finished half an hour late.
    """
    options = normalise_symbol(symbol), timeframe_name(timeframe), endpoints, progress or Progress()
    source: Source
    if squeeze(exchange) == "yahoo":
        source = Yahoo(*options)
    else:
        source = ExchangeSource(driver_name(exchange, exchange_type), *options)
    end = now_ms() - source.step + 1
    spans = [(int(since_ms), end)] if since_ms < end else []
    pages = (without_look_ahead(page, source.step) for page in source.pages(spans))
    rows = np.concatenate([as_rows([]), *(usable_rows(page, source, spans)[0] for page in pages)])
    return rows[np.unique(rows[:, 0], return_index=True)[1]]
