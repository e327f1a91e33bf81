"""The spellings of symbols and exchanges."""

import json
import re

from fastcore.errors import CodedError, InvalidInput
from fastcore.times import iso_date

# What a bare brand means: its spot market, then its perpetual one.
_BRANDS = {
    "apex": ("Apex Omni Perpetual",) * 2,
    "apexomni": ("Apex Omni Perpetual",) * 2,
    "binance": ("Binance Spot", "Binance Perpetual Futures"),
    "binanceus": ("Binance US Spot",) * 2,
    "bitfinex": ("Bitfinex Spot",) * 2,
    "bybit": ("Bybit Spot", "Bybit USDT Perpetual"),
    "coinbase": ("Coinbase Spot",) * 2,
    "gate": ("Gate Spot", "Gate USDT Perpetual"),
    "gateio": ("Gate Spot", "Gate USDT Perpetual"),
    "hyperliquid": ("Hyperliquid Perpetual",) * 2,
    "kraken": ("Kraken Pro Spot", "Kraken Pro Futures"),
    "kucoin": ("KuCoin Spot", "KuCoin USDT Perpetual"),
    "lighter": ("Lighter Perpetual",) * 2,
}
JESSE_EXCHANGES = tuple(sorted({name for names in _BRANDS.values() for name in names} | {"Bybit USDC Perpetual"}))

_JOINED_PAIR = re.compile(
    r"(BTC|ETH|BNB|SOL|XRP|ADA)(BUSD|TUSD)"
    r"|([A-Z0-9]+?)(FDUSD|USDT|USDC)"
    r"|([A-Z0-9]{3,}?)(USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|TRY|BRL|KRW|BTC|ETH|BNB|DAI)"
)
_MAX_NAME = 64


def normalise_symbol(symbol: str) -> str:
    """Return a symbol as the cache spells it.

    Args:
        symbol: A pair, such as ``btcusdt``, ``BTC/USDT`` or ``BTC/USDT:USDT``. A ticker (``CL=F``) keeps its form.

    >>> normalise_symbol("btcusdt")
    'BTC-USDT'
    """
    text = checked_name("symbol", symbol).upper()
    if pair := re.fullmatch(r"([A-Z0-9]+)[/_ -]([A-Z0-9]+)(?:[:_]\2)?", text) or _JOINED_PAIR.fullmatch(text):
        return "-".join(part for part in pair.groups() if part)
    return text


def symbol_key(symbol: str) -> str:
    """Return what all spellings of a symbol share.

    Args:
        symbol: In any spelling that ``normalise_symbol`` takes.

    >>> symbol_key("BTC/USDT") == symbol_key("btcusdt")
    True
    """
    return normalise_symbol(symbol).replace("-", "")


def checked_name(what: str, name: str) -> str:
    text = name.strip()
    if not 0 < len(text) <= _MAX_NAME or not text.isprintable():
        raise InvalidInput(f"The {what} must be 1 to {_MAX_NAME} printable characters, not {name[:80]!r}.")
    return text


def exchange_key(exchange: str) -> str:
    return re.sub(r"[\s._-]", "", exchange.casefold())


def resolve_exchange(exchange: str, exchange_type: str = "futures") -> str:
    """Return Jesse's name for an exchange.

    Args:
        exchange: A brand, such as ``Binance``, or one of its markets. Other labels pass through.
        exchange_type: Which market a brand means: ``futures`` or ``spot``.

    >>> resolve_exchange("binance", "spot")
    'Binance Spot'
    """
    key = exchange_key(checked_name("exchange", exchange))
    if key in _BRANDS:
        return _BRANDS[key][exchange_type != "spot"]
    if (market := re.fullmatch(r"(.+?)(spot|futures|perp|perpetual)", key)) and market[1] in _BRANDS:
        name = _BRANDS[market[1]][market[2] != "spot"]
        if name.endswith("Spot") == (market[2] == "spot"):
            return name
    return next((name for name in JESSE_EXCHANGES if exchange_key(name) == key), exchange.strip())


def exchange_matches(wanted: str, label: str) -> bool:
    """Whether ``label`` is the exchange ``wanted``, or one of the markets of that brand."""
    key = exchange_key(wanted)
    return (
        key in (exchange_key(label), exchange_key(label.split()[0]))
        or label in _BRANDS.get(key, ())
        or label == resolve_exchange(wanted)
    )


def import_call(exchange: str, symbol: str, start_ms: int | None, end_ms: int | None) -> dict[str, str]:
    """Return the arguments of the ``candles_import`` call that would fetch a half-open range.

    >>> import_call("Binance Spot", "BTC-USDT", None, None)
    {'exchange': 'Binance Spot', 'symbol': 'BTC-USDT'}
    """
    call = {"exchange": exchange, "symbol": symbol}
    if start_ms is not None and end_ms is not None:
        call |= {"start_date": iso_date(max(start_ms, 0)), "end_date": iso_date(max(end_ms - 1, 0))}
    if exchange_key(exchange) in ("yahoo", "alphavantage"):
        call["source"] = "yahoo" if exchange_key(exchange) == "yahoo" else "alpha_vantage"
    elif exchange not in JESSE_EXCHANGES:
        call["path"] = "<a file of candles>"
    return call


def candles_missing(cause: str, call: dict[str, str]) -> CodedError:
    return CodedError("candles_missing", f"{cause} Call candles_import with {json.dumps(call)}.", import_call=call)
