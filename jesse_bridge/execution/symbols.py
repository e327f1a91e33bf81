"""Jesse needs ``BASE-QUOTE`` symbols that share a quote; users also have ``AAPL``, ``BRK-B`` and ``CL=F``."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from functools import lru_cache

_PAIR = re.compile(r"[^-]+-([^-]{3,})")


def jesse_exchange(name: str) -> str:
    """Jesse finds an exchange's settings by a dotted path, so ``Binance.US`` would have none."""
    return str(name).replace(".", "_")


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


@lru_cache(maxsize=64)
def first_position(traded: tuple[str, ...], others: tuple[str, ...] = ()) -> int:
    """Return which of a run's routes Jesse holds first. It takes them from a set, in the order of a worker's hashes.

    ``others`` are the symbols of all the run's markets.

    >>> first_position(("BTC-USDT",))
    0
    """
    legal = jesse_symbols([*traded, *others])
    script = "import json; symbols = json.loads(input()); print(symbols.index(next(iter(set(symbols)))))"
    command, given = [sys.executable, "-S", "-P", "-c", script], json.dumps([legal[symbol] for symbol in traded])
    return int(subprocess.check_output(command, input=given, text=True, env=os.environ | {"PYTHONHASHSEED": "0"}))
