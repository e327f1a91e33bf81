"""What the cache holds, as ``candles_available`` tells it."""

from typing import Any

import numpy as np

from fastcore.candles import CandleView, Series, find_splits
from fastcore.checks import Floats, Ints
from fastcore.costs import Funding
from fastcore.errors import NotFound
from fastcore.times import MINUTE_MS, iso_date, iso_time
from mcp_app.research.candles.models import (
    AvailableArguments,
    AvailableResult,
    CachedFunding,
    CachedSeries,
    CachedSymbol,
    Gap,
)
from mcp_app.workspace.encoding import page_of

_FLAGS = 3
_LISTING_BYTES, _FUNDING_BYTES = 12_000, 8_000


def available(args: AvailableArguments, view: CandleView) -> AvailableResult:
    view.check()
    found = view.series(args.exchange, args.symbol)
    max_gaps = 50 if len(found) == 1 else 10 if len(found) <= 5 else 3
    page, paging = page_of([_describe(one, max_gaps) for one in found], args.offset, args.limit, _LISTING_BYTES)
    series = [_with_splits(entry, one, view) for entry, one in zip(page, found[args.offset :], strict=False)]
    warnings = view.damage(args.symbol)[:5]
    if not found:
        others = " Leave out exchange and symbol to list all." if args.exchange or args.symbol else ""
        warnings.append(f"No such candles are cached. candles_import adds some.{others}")
    if any(one.gap_count > max_gaps for one in series):
        warnings.append(f"Only the {max_gaps} longest gaps of a series are listed; candles_query has all in `gaps`.")
    holdout_start = None if view.cutoff_ms is None else iso_date(view.cutoff_ms)
    answer = AvailableResult(series=series, **paging, holdout_start=holdout_start, warnings=warnings)
    if args.offset or not (contracts := view.all_funding(args.exchange, args.symbol)):
        return answer
    described = [describe_funding(*contract, events, max_gaps) for contract, events in contracts.items()]
    funding, _ = page_of(described, 0, len(described), _FUNDING_BYTES)
    if len(funding) < len(described):
        warnings.append(f"Funding is listed for {len(funding)} of {len(described)} contracts. Give symbol for another.")
    return answer.replace(funding=funding, warnings=warnings)


def describe_funding(exchange: str, symbol: str, events: Floats, max_gaps: int = _FLAGS) -> CachedFunding:
    gaps = Funding(*events.T).gaps
    longest = sorted(sorted(gaps, key=lambda gap: -gap.missing)[:max_gaps], key=lambda gap: gap.after)
    return CachedFunding(
        exchange=exchange,
        symbol=symbol,
        first_event=iso_time(events[0, 0]),
        last_event=iso_time(events[-1, 0]),
        total_events=len(events),
        gap_count=len(gaps),
        missing_events=sum(gap.missing for gap in gaps),
        gaps=[Gap(start=iso_time(gap.after), end=iso_time(gap.before), missing=gap.missing) for gap in longest],
    )


def cached_symbol(exchange: str, symbol: str, view: CandleView) -> CachedSymbol:
    found = view.series(exchange, symbol)
    if not found:
        raise NotFound(f"No candles of {symbol[:64]} on {exchange[:64]} are cached. candles_available lists what is.")
    described = []
    for series in found[:8]:
        rows = view.read(series, series.last - 9 * series.minutes * MINUTE_MS).tolist()
        names = "time", "open", "close", "high", "low", "volume"
        latest = [dict(zip(names, (iso_time(row[0]), *row[1:]), strict=True)) for row in rows]
        described.append(_describe(series, 10).replace(latest_candles=latest))
    return CachedSymbol(series=described)


def _with_splits(entry: CachedSeries, series: Series, view: CandleView) -> CachedSeries:
    """Finding splits means reading the rows, so minutes are left to the import and the run, which read them anyway."""
    if series.minutes < 60 or not (splits := find_splits(view.read(series), series.minutes)):
        return entry
    return entry.replace(splits={"count": len(splits), "first": [iso_time(time) for time in splits][:_FLAGS]})


def _describe(series: Series, max_gaps: int) -> CachedSeries:
    longest = _longest(series.holes, max_gaps)
    described: dict[str, Any] = {
        "exchange": series.exchange,
        "symbol": series.symbol,
        "timeframe": series.timeframe,
        "first_candle": iso_time(series.first),
        "last_candle": iso_time(series.last),
        "total_candles": series.count,
        "market_closes": series.closes,
        "gap_count": len(series.holes),
        "missing_candles": int(series.missing.sum()),
        "gaps": [_span(series.holes[i]) | {"missing": int(series.missing[i])} for i in longest],
    }
    if series.closes:
        described["closed_periods"] = len(series.gaps) - len(series.holes)
    if len(series.flat_runs):
        runs = [_span(series.flat_runs[i]) for i in _longest(series.flat_runs, min(max_gaps, _FLAGS))]
        described["flat_runs"] = {"count": len(series.flat_runs), "longest": runs}
    if len(series.spikes):
        times = [iso_time(time) for time in series.spikes[: min(max_gaps, _FLAGS)]]
        described["spikes"] = {"count": len(series.spikes), "first": times}
    return CachedSeries(**described)


def _longest(ranges: Ints, count: int) -> Ints:
    """Return the places of the longest ranges, in time order."""
    return np.sort(np.argsort(ranges[:, 0] - ranges[:, 1], kind="stable")[:count])


def _span(pair: Ints) -> dict[str, Any]:
    return {"start": iso_time(pair[0]), "end": iso_time(pair[1])}
