"""The constants of a run: its routes, its markets and its account."""

from dataclasses import dataclass

from fastcore.market import Account


@dataclass(frozen=True)
class Route:
    """A strategy's source on a market. None stands for any symbol or timeframe."""

    source: str
    symbol: str | None = None
    timeframe: str | None = None


@dataclass(frozen=True)
class Routing:
    """What a translation may take for granted. Without an exchange, it is of one strategy for any run."""

    routes: tuple[Route, ...]
    exchange: str | None = None
    data_routes: tuple[tuple[str, str], ...] | None = None  # None offers whatever is read
    account: Account | None = None

    @property
    def markets(self) -> list[tuple[str | None, str | None]]:
        return [*((route.symbol, route.timeframe) for route in self.routes), *(self.data_routes or ())]

    def offers(self, symbol: str | None, timeframe: str | None) -> bool:
        """Say whether Jesse has these candles. It makes each timeframe of the run for each symbol, and minutes."""
        symbols, timeframes = zip(*self.markets, strict=True)
        return self.data_routes is None or (symbol in symbols and timeframe in (*timeframes, "1m"))
