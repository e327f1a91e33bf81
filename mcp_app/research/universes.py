"""Which cached series a list of symbols, or all of an exchange's, stands for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fastcore.candles import CandleView, Series, normalise_symbol, resolve_exchange
from fastcore.errors import CodedError, InvalidInput, LimitExceeded
from mcp_app.research.arguments import MAX_SYMBOLS


@dataclass(frozen=True)
class Universe:
    """Series of one market, in the order asked for, and why each other symbol has none there."""

    found: list[Series]
    missing: dict[str, CodedError]


def listed_symbols(view: CandleView, symbols: Sequence[str] | Literal["all"], exchange: str | None) -> Sequence[str]:
    """Return ``symbols``, or for "all" those of the exchange, or of the whole cache, in alphabetical order."""
    if symbols == "all" and not (symbols := sorted({series.symbol for series in view.series(exchange)})):
        cached = ", ".join(sorted({series.exchange for series in view.series()})[:10]) or "none"
        raise CodedError(
            "candles_missing",
            f"No candles{f' of {exchange}' if exchange else ''} are cached (cached exchanges: {cached}). "
            "Call candles_import for each symbol, or once for a folder of files.",
        )
    if len(symbols) > MAX_SYMBOLS:
        message = f"That is {len(symbols):,} symbols, and a call takes at most {MAX_SYMBOLS:,}. List fewer."
        raise LimitExceeded(message, limit=MAX_SYMBOLS)
    return symbols


def find_universe(
    view: CandleView,
    symbols: Sequence[str],
    exchange: str | None,
    exchange_type: str,
    timeframe: str | None,
    start_ms: int,
    end_ms: int,
    prefer: str | None = None,
) -> Universe:
    """Find each symbol as ``CandleView.find`` does, once however it is spelled."""
    found: dict[str, Series] = {}
    missing: dict[str, CodedError] = {}
    for symbol in symbols:
        try:
            symbol = normalise_symbol(symbol)
        except InvalidInput as error:
            missing[symbol] = error
            continue
        try:
            series = view.find(exchange, symbol, exchange_type, timeframe, start_ms, end_ms, prefer)
            found[series.symbol] = series
        except CodedError as error:
            if error.code != "candles_missing":
                raise
            missing[symbol] = error
    # A brand can stand for a spot and a perpetual market, and one run cannot straddle them.
    labels = [series.exchange for series in found.values()]
    meant = exchange and resolve_exchange(exchange, exchange_type)
    market = meant if meant in labels else max(sorted(set(labels)), key=labels.count, default=None)
    missing |= {
        symbol: CodedError("candles_missing", f"{symbol} is cached on {series.exchange}, not on {market}.")
        for symbol, series in found.items()
        if series.exchange != market
    }
    return Universe([series for series in found.values() if series.exchange == market], missing)
