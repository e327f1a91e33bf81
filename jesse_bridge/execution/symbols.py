"""Jesse needs ``BASE-QUOTE`` symbols that share a quote; users also have ``AAPL``, ``BRK-B`` and ``CL=F``."""

import re
from collections.abc import Sequence

_PAIR = re.compile(r"[^-]+-([^-]{3,})")


def jesse_symbols(symbols: Sequence[str]) -> dict[str, str]:
    """Map each of a run's symbols to a distinct legal one. Pairs stay; the rest take the first pair's quote, or USD."""
    quotes = {symbol: pair[1] for symbol in symbols if (pair := _PAIR.fullmatch(symbol))}
    quote = next(iter(quotes.values()), "USD")
    legal = {symbol: symbol for symbol in quotes}
    for symbol in symbols:
        base = symbol.replace("-", ".")
        while symbol not in legal:
            if base != quote and f"{base}-{quote}" not in legal.values():
                legal[symbol] = f"{base}-{quote}"
            base += "_"
    return legal
