"""The exchanges that Jesse has drivers for."""

import re

from fastcore.candles import JESSE_EXCHANGES, resolve_exchange
from fastcore.errors import InvalidInput, did_you_mean

_WITH_TESTNET = (
    "Apex Omni Perpetual", "Binance Perpetual Futures", "Bybit Spot", "Bybit USDC Perpetual", "Bybit USDT Perpetual",
    "Hyperliquid Perpetual", "Kraken Pro Futures", "Lighter Perpetual",
)  # fmt: skip
EXCHANGES = sorted(
    {*JESSE_EXCHANGES}
    | {f"{name} Testnet" for name in _WITH_TESTNET}
    | {f"Massive {market}" for market in ("Currencies", "Futures", "Indices", "Stocks")}
)


def squeeze(name: str) -> str:
    """Return a name without case, spaces or punctuation."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


def brand(exchange: str) -> str:
    return "Binance US" if exchange.startswith("Binance US ") else exchange.split()[0]


def is_supported(name: str) -> bool:
    return squeeze(resolve_exchange(name)) in map(squeeze, EXCHANGES)


def driver_name(name: str, exchange_type: str = "futures") -> str:
    """Return Jesse's name for an exchange that it can download from."""
    wanted = squeeze(resolve_exchange(name, exchange_type))
    for exchange in EXCHANGES:
        if squeeze(exchange) == wanted:
            return exchange
    brands = sorted(set(map(brand, JESSE_EXCHANGES)))
    raise InvalidInput(
        f"Jesse has no driver for {name!r}.{did_you_mean(name, [*brands, *EXCHANGES])} It has drivers for "
        f'{", ".join(brands)} and Massive Stocks. For stocks use source="yahoo"; for a file give its path.',
        exchanges=EXCHANGES,
    )
