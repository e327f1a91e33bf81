"""The answer that every kind of import gives."""

from collections.abc import Sequence
from typing import Any

from fastcore.candles import Added, Series
from fastcore.times import iso_date, iso_time
from jesse_bridge.downloads.exchanges import is_supported
from mcp_app.tools.app import App

_LISTED = 20


def import_answer(app: App, added: Sequence[Added]) -> dict[str, Any]:
    """Sum up what was stored. Nothing here depends on candles in the holdout."""
    groups: dict[tuple[str, str, str], list[Added]] = {}
    for batch in added:
        if batch.first is not None:
            groups.setdefault((batch.exchange, batch.symbol, batch.timeframe), []).append(batch)
    shown = [batch for group in groups.values() for batch in group]
    exchanges, symbols, timeframes = (sorted({key[part] for key in groups}) for part in range(3))
    return {
        "exchange": ", ".join(exchanges) or None,
        "symbol": symbols[0] if len(symbols) == 1 else None,
        "timeframe": ", ".join(timeframes) or None,
        **_counts(shown),
        "exchange_supported": bool(exchanges) and all(map(is_supported, exchanges)),
        "series_count": len(groups),
        "series": [_entry(app, key, group) for key, group in list(groups.items())[:_LISTED]],
        "warnings": _warnings(app, shown, len(groups)),
    }


def _counts(batches: Sequence[Added]) -> dict[str, Any]:
    times = [time for batch in batches for time in (batch.first, batch.last) if time is not None]
    return {
        "candles_imported": sum(batch.added + batch.replaced for batch in batches),
        "candles_already_stored": sum(batch.unchanged + batch.kept for batch in batches),
        "date_range": {"start": iso_time(min(times)), "end": iso_time(max(times))} if times else None,
    }


def _entry(app: App, key: tuple[str, str, str], batches: list[Added]) -> dict[str, Any]:
    cached: list[Series] = app.candles.series(symbol=key[1])
    entry = {"exchange": key[0], "symbol": key[1], "timeframe": key[2], **_counts(batches)}
    for series in cached:
        if (series.exchange, series.symbol, series.timeframe) == key:
            entry |= {"total_candles": series.count, "gap_count": len(series.holes), "market_closes": series.closes}
    return entry


def _warnings(app: App, batches: Sequence[Added], series_count: int) -> list[str]:
    warnings = []
    if replaced := sum(batch.replaced for batch in batches):
        warnings.append(f"{replaced:,} stored candle(s) differed from the new ones and were replaced.")
    if kept := sum(batch.kept for batch in batches):
        warnings.append(f"{kept:,} new candle(s) differed from the stored ones, which were kept.")
    if series_count > _LISTED:
        warnings.append(f"Only {_LISTED} of the {series_count} series are listed; candles_available pages through all.")
    if app.cutoff_ms is not None:
        warnings.append(
            f"The holdout is sealed from {iso_date(app.cutoff_ms)}. Any later candles were stored unseen: they "
            "are in no count here, replace nothing, and are left out if faulty."
        )
    return warnings
