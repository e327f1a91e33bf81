"""One strategy on many symbols from one wallet: which symbols, each one's part, and what each earned."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from fastcore.candles import CandleView, LoadedMarkets, Series
from fastcore.errors import CodedError, InvalidInput, LimitExceeded
from fastcore.metrics import Trades
from fastcore.rules import Allotment, parse_rules, share_wallet
from fastcore.times import MINUTE_MS, iso_date
from fastcore.tree import Program
from jesse_bridge.execution.jobs import BacktestOutcome
from jesse_bridge.strategies import Strategy
from mcp_app.research.arguments import DataRoute, RunArguments
from mcp_app.research.models import SymbolShare
from mcp_app.research.universes import find_universe, listed_symbols

SURVIVORS = (
    "These symbols were chosen today. Those that were delisted or forgotten are missing, which flatters the past."
)
MAX_CANDLES = 30_000_000  # over all symbols of one run: about 1.5 GB, of which Jesse makes a copy
_MOST_SHOWN = 60


@dataclass(frozen=True)
class Portfolio:
    """What was asked for. A symbol with nothing to trade in a run's range has no route in it."""

    symbols: tuple[str, ...]
    max_positions: int
    data_routes: tuple[DataRoute, ...]
    allotments: tuple[Allotment, ...] = ()  # one for each route of the run

    def allotment(self, symbol: str, loaded: LoadedMarkets) -> Allotment:
        return Allotment(self.max_positions, loaded.first_bars.get(symbol), loaded.last_bars.get(symbol))

    def programs(self, strategy: Strategy, own: Sequence[Program]) -> tuple[Program, ...]:
        """Return what each route runs, given the strategy's own program on each. It equals the route's source."""
        if strategy.rules is not None:
            own = [parse_rules(strategy.rules, self.max_positions)] * len(own)
        return tuple(map(cache(share_wallet), own, self.allotments))

    @property
    def arguments(self) -> dict[str, Any]:
        """The RUN arguments that plan it again."""
        data_routes = [route.model_dump(exclude_none=True) for route in self.data_routes]
        return {"symbols": list(self.symbols), "max_positions": self.max_positions, "data_routes": data_routes}


def find_members(
    view: CandleView, args: RunArguments, start_ms: int, end_ms: int, prefer: str
) -> tuple[list[Series], list[str]]:
    """Return the series of ``args.symbols``, and warnings. A listed symbol must be there; "all" takes what is."""
    assert args.symbols and args.timeframe
    symbols = listed_symbols(view, args.symbols, args.exchange)
    universe = find_universe(view, symbols, args.exchange, args.exchange_type, args.timeframe, start_ms, end_ms, prefer)
    failures = list(universe.missing.values())
    if failures and (args.symbols != "all" or not universe.found):
        raise failures[0]
    if (size := sum(_candles_within(one, start_ms, end_ms) for one in universe.found)) > MAX_CANDLES:
        message = f"These symbols have {size:,} candles in the range, and one run takes {MAX_CANDLES:,}."
        raise LimitExceeded(f"{message} Use fewer symbols or days, or screen them one by one.", limit=MAX_CANDLES)
    left_out = [f"{len(failures)} cached symbol(s) were left out. {failures[0].message}"] if failures else []
    return universe.found, [*left_out, *[SURVIVORS] * (len(universe.found) > 1)]


def _candles_within(one: Series, start_ms: int, end_ms: int) -> int:
    return min(max(min(one.end, end_ms) - max(one.first, start_ms), 0) // (one.minutes * MINUTE_MS), one.count)


def require_common_dates(series: Sequence[Series], start_ms: int, end_ms: int) -> None:
    """Refuse several symbols of which no two could ever be held together in the range."""
    spans = sorted((max(one.first, start_ms), min(one.end, end_ms)) for one in series)
    spans = [(first, end) for first, end in spans if first < end]
    if len(series) > 1 and spans and not any(later < end for (_, end), (later, _) in pairwise(spans)):
        cached = "; ".join(f"{one.symbol} from {iso_date(one.first)} to {iso_date(one.last)}" for one in series[:6])
        raise CodedError(
            "candles_missing",
            f"The symbols have no dates in common in this range. The cache has {cached}. "
            "Choose dates that they share, or call candles_import.",
        )


def require_one_quote(quotes: dict[str, str]) -> None:
    """``quotes`` gives each traded symbol's quote currency."""
    examples = {quote: symbol for symbol, quote in reversed(quotes.items())}
    if len(examples) > 1:
        mixed = " and ".join(f"{quote} ({symbol})" for quote, symbol in sorted(examples.items())[:5])
        raise InvalidInput(
            f"One wallet holds one quote currency, but these symbols are quoted in {mixed}. "
            "List the symbols of one, or use screen, which gives each its own wallet."
        )


def by_symbol(symbols: Sequence[str], trades: Trades) -> list[SymbolShare]:
    """Return what each symbol added to a run, the most profitable first. The rows sum to the whole."""
    shares = [_share(symbol, trades) for symbol in symbols]
    return sorted(shares, key=lambda share: -share.net_profit)


def symbol_shares(portfolio: Portfolio | None, traded: Sequence[str], trades: Trades) -> dict[str, Any]:
    """Return the ``by_symbol`` of an answer, or nothing for a run of one symbol."""
    symbols = list(dict.fromkeys([*traded, *np.unique(np.asarray(trades.symbol)).tolist()]))
    return {"by_symbol": _abridged(by_symbol(symbols, trades))} if portfolio or len(traded) > 1 else {}


def _abridged(shares: list[SymbolShare]) -> list[SymbolShare]:
    """Join the middle of a long table into one row, so that it fits an answer and still sums to the whole."""
    if len(shares) <= _MOST_SHOWN:
        return shares
    half = _MOST_SHOWN // 2
    middle = shares[half:-half]
    trades = sum(share.trades for share in middle)
    joined = SymbolShare(
        symbol=f"{len(middle)} others",
        trades=trades,
        net_profit=sum(share.net_profit for share in middle),
        win_rate=sum(share.win_rate * share.trades for share in middle) / max(trades, 1),
        fee=sum(share.fee for share in middle),
    )
    return [*shares[:half], joined, *shares[-half:]]


def entry_warnings(*outcomes: BacktestOutcome, where: str = "") -> list[str]:
    """Count the entries that a portfolio's wallet cut. ``where`` names the runs' period, as in " in testing"."""
    scaled, skipped = sum(one.entries_scaled for one in outcomes), sum(one.entries_skipped for one in outcomes)
    if not (scaled or skipped):
        return []
    return [
        f"The wallet could not pay for every entry{where}: {scaled:,} were scaled down and {skipped:,} skipped. "
        "Earlier routes are served first. Size each entry as a share of the account, or lower max_positions."
    ]


def _share(symbol: str, trades: Trades) -> SymbolShare:
    own = np.asarray(trades.symbol) == symbol
    profits = trades.pnl[own]
    decided = np.count_nonzero(profits)  # as in Jesse, a trade that breaks even neither wins nor loses
    return SymbolShare(
        symbol=symbol,
        trades=len(profits),
        net_profit=float(profits.sum()),
        win_rate=np.count_nonzero(profits > 0) / max(decided, 1),
        fee=float(trades.fee[own].sum()),
    )
