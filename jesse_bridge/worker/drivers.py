"""The process that runs Jesse's exchange drivers, one JSON line at a time.

It opens no connection. A driver's requests go to the parent, whose one client gives them all the same timeouts,
pacing and redirection, whatever the driver sets or hard-codes.
"""

import io
import json
import os
import sys
import tempfile
from functools import lru_cache
from typing import IO, Any

import requests
from requests.adapters import HTTPAdapter

# Given a symbol that they do not list, these drivers ask for "None" or fail with a bare KeyError.
_NEED_LISTED_SYMBOL = ("Bitfinex", "Hyperliquid", "Lighter")


class _Abandoned(BaseException):
    """The parent gave up on a request. It is no ``Exception``, so that no driver's own retries catch it."""


class _Unlisted(Exception):
    pass


class _Parent:
    def __init__(self, incoming: IO[str], outgoing: IO[str]) -> None:
        self.incoming, self._outgoing = incoming, outgoing

    def tell(self, message: dict[str, Any]) -> None:
        print(json.dumps(message), file=self._outgoing, flush=True)

    def send(self, request: requests.PreparedRequest, **_options: Any) -> requests.Response:
        body = request.body.decode() if isinstance(request.body, bytes) else request.body
        self.tell({"request": {"url": request.url, "method": request.method, "body": body}})
        reply = json.loads(self.incoming.readline() or "null")
        if reply is None:
            raise _Abandoned
        response = requests.Response()
        response.status_code, response.url, response.request = reply["status"], request.url or "", request
        response.headers.update(reply["headers"])
        response.raw, response.encoding = io.BytesIO(reply["body"].encode()), "utf-8"
        return response


@lru_cache(maxsize=64)
def _driver(exchange: str, symbol: str, _endpoint: str | None) -> tuple[Any, str]:
    """Return a driver and its spelling of the symbol. Drivers remember symbol lists, hence one for each endpoint."""
    from jesse.modes.import_candles_mode.drivers import historical_provider_classes

    make = historical_provider_classes[exchange]
    if exchange.startswith("Massive"):
        return make(credential_loader=lambda: "added by the parent", session=requests.Session()), symbol
    driver = make()
    if not exchange.startswith(_NEED_LISTED_SYMBOL):
        return driver, symbol
    listed = {name.upper(): name for name in driver.get_available_symbols()}
    if symbol.upper() not in listed:
        raise _Unlisted(list(listed))
    return driver, listed[symbol.upper()]


def _fetch(exchange: str, symbol: str, endpoint: str | None, timeframe: str, start: int, step: int) -> dict[str, Any]:
    """Return one page, and the time up to which an empty one speaks."""
    from jesse.exceptions import InvalidSymbol

    driver, symbol = _driver(exchange, symbol, endpoint)
    if exchange.startswith("Massive"):
        return _fetch_massive(driver, symbol, start, start + 43_200 * step)
    try:
        # Not fetch_candles: that takes only minutes, and one impossible candle makes it reject the whole page.
        candles = driver.fetch(symbol, start - step if exchange == "Kraken Pro Spot" else start, timeframe)
    except InvalidSymbol:
        if not exchange.startswith("Gate"):  # whose driver says this of any empty page
            raise
        candles = []
    rows = [[candle[key] for key in ("timestamp", "open", "close", "high", "low", "volume")] for candle in candles]
    return {"rows": rows, "end": start + driver.count * step, "interval": driver.sleep_time, "closes": False}


def _fetch_massive(provider: Any, symbol: str, start: int, end: int) -> dict[str, Any]:
    from jesse.services.historical_data import HistoricalCandleRange, HistoricalCandleRequest

    from jesse_bridge.worker.internals import is_crypto

    adjustment = provider.capabilities.default_adjustment_mode
    batch = provider.fetch_candles(HistoricalCandleRequest(symbol, "1m", HistoricalCandleRange(start, end), adjustment))
    rows = [[bar.timestamp, bar.open, bar.close, bar.high, bar.low, bar.volume] for bar in batch.candles]
    return {"rows": rows, "end": end, "interval": 0.1, "closes": not is_crypto(provider, symbol)}


def _answer(question: dict[str, Any]) -> dict[str, Any]:
    from jesse import exceptions
    from jesse.services.historical_data import errors

    try:
        return _fetch(**question)
    except _Abandoned:
        return {"failure": "abandoned"}
    except _Unlisted as error:
        return {"failure": "symbol", "message": "it is not in the list of markets", "listed": error.args[0]}
    except (exceptions.SymbolNotFound, exceptions.InvalidSymbol, errors.ProviderSymbolNotFoundError) as error:
        return {"failure": "symbol", "message": str(error)}
    except (
        ConnectionError,
        requests.ConnectionError,
        exceptions.ExchangeInMaintenance,
        errors.ProviderRateLimitError,
        errors.ProviderUnavailableError,
    ) as error:
        return {"failure": "transient", "message": str(error)}
    except Exception as error:
        return {"failure": "other", "message": f"{type(error).__name__}: {error}"}


def main() -> None:
    parent = _Parent(sys.stdin, os.fdopen(os.dup(1), "w"))
    os.dup2(2, 1)  # whatever Jesse prints must stay out of the conversation
    HTTPAdapter.send = parent.send
    # Jesse writes to its working folder, and takes one that holds strategies/ for a project with a database.
    with tempfile.TemporaryDirectory(prefix="jesse-mcp-drivers-") as folder:
        os.chdir(folder)
        while line := parent.incoming.readline():
            parent.tell(_answer(json.loads(line)))


if __name__ == "__main__":
    main()
