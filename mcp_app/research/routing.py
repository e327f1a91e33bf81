"""The candles of a run: those that its routes trade, those that their strategies read, and how much warm-up."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from fastcore.candles import CandleView, LoadedMarkets, Series, has_full_warm_up, load_markets, load_universe
from fastcore.costs import Funding
from fastcore.errors import CodedError, InvalidInput
from fastcore.rules import rule_warnings
from fastcore.times import iso_date, timeframe_minutes
from fastcore.tree import Block, Candle, Node, OnSymbol, Program, Rank, children, markets_read, walk
from fastcore.warm_up import bars_needed
from jesse_bridge.compiling import compile_strategy
from jesse_bridge.strategies import Strategy
from mcp_app.research.arguments import DataRoute, RunArguments

_rule_warnings = lru_cache(maxsize=64)(rule_warnings)  # a screen plans the same rules for each of its cells


@dataclass(frozen=True)
class Feed:
    """A symbol's bars of one timeframe, and the cached series that they are built from."""

    series: Series
    timeframe: str

    @property
    def key(self) -> tuple[str, str]:
        return self.series.symbol, self.timeframe


@dataclass(frozen=True)
class Trader:
    """A route that trades."""

    strategy: Strategy
    feed: Feed


@dataclass(frozen=True)
class Finder:
    """Looks series up for one run's range and kind of market. ``prefer`` is the operator's default exchange."""

    view: CandleView
    args: RunArguments
    start_ms: int
    end_ms: int
    prefer: str

    def feed(self, route: DataRoute) -> Feed:
        exchange, kind = route.exchange or self.args.exchange, self.args.exchange_type
        found = self.view.find(exchange, route.symbol, kind, route.timeframe, self.start_ms, self.end_ms, self.prefer)
        return Feed(found, route.timeframe)


class Reading:
    """What the strategies of a run read. Python is translated only where the answer matters."""

    def __init__(self, args: RunArguments, traders: Sequence[Trader]) -> None:
        self._args = args
        self._programs: dict[tuple[str, str], Program | None] = {}
        self.traders = traders

    def feeds(self, finder: Finder) -> list[Feed]:
        """The data routes that are added for the user: those of rules, and in a portfolio those of Python too."""
        traded = [trader.feed.series.symbol for trader in self.traders]
        exchanges: dict[tuple[str, str], str] = {}
        for trader in self.traders:
            if (trader.strategy.rules or self._args.symbols) and (program := self._program(trader)):
                # In a portfolio, what a rank reads of each symbol is among that symbol's own reads.
                read = markets_read(program, *trader.feed.key, () if self._args.symbols else traded)
                exchanges |= dict.fromkeys(read, trader.feed.series.exchange)
        feeds = []
        for (symbol, timeframe), exchange in exchanges.items():
            feeds.append(finder.feed(DataRoute(symbol=symbol, timeframe=timeframe, exchange=exchange)))
            if (cached := feeds[-1].series.symbol) != symbol:
                raise InvalidInput(f"The strategy reads {symbol}, which is cached as {cached}. Spell it so.")
        return feeds

    @cached_property
    def named_symbols(self) -> set[str]:
        programs = filter(None, map(self._program, self._distinct))
        return {node.symbol for program in programs for node in walk(program) if isinstance(node, OnSymbol)}

    @cached_property
    def bars_needed(self) -> dict[str, int] | None:
        """The least warm-up by timeframe, or None if some Python cannot be read and may need it all."""
        needed: dict[str, int] = {}
        for trader in self._distinct:
            if (program := self._program(trader)) is None:
                return None
            try:
                own = bars_needed(
                    program, trader.feed.timeframe, self._args.warm_up_candles, self._args.hyperparameters
                )
            except CodedError:  # the run will say what is wrong with the strategy
                return None
            needed |= {name: max(bars, needed.get(name, 0)) for name, bars in own.items()}
        return needed

    @property
    def longest_look_back(self) -> int:
        """The history that is needed, in bars of the largest timeframe that is read, as a warm-up is counted."""
        needed = {timeframe_minutes(name): bars for name, bars in (self.bars_needed or {}).items()}
        return math.ceil(max(map(math.prod, needed.items())) / max(needed)) if needed else 0

    def doubts(self) -> list[str]:
        of_rules = [trader for trader in self._distinct if trader.strategy.rules]
        doubts = [doubt for trader in of_rules for doubt in _rule_warnings(json.dumps(trader.strategy.rules))]
        programs = filter(None, map(self._program, of_rules if len(self.traders) == 1 else ()))
        if any(isinstance(node, Rank) for program in programs for node in walk(program)):
            doubts.append("rank() is always 1 with a single symbol. Give `symbols` to rank several on one wallet.")
        window = self._args.warm_up_candles
        if of_rules and not self._args.symbols and window and (bars := self.longest_look_back) > 1.1 * window:
            doubts.append(
                f"The rules can look back {bars:,} bars, but warm_up_candles is {window}, so the run's first bars may "
                "make no entry, or take highest and lowest over too few bars. Raise it."
            )
        return doubts

    def funding_doubts(self, loaded: LoadedMarkets) -> list[str]:
        """Refuse rules that read ``funding_rate`` where none is stored, and name the spans in which it is NaN."""
        read = set[str]()
        for trader in self.traders:
            if trader.strategy.rules and "funding_events" in trader.strategy.source:
                read |= {symbol or trader.feed.series.symbol for symbol in _funding_read(self._program(trader))}
        stored = {market.symbol: Funding(*market.funding.T) for market in loaded.markets if market.symbol in read}
        mend = "Call candles_import with kind='funding'"
        if stored and not any(stored.values()):
            raise CodedError(
                "candles_missing",
                f"The rules read funding_rate, but no funding of {min(stored)} is stored for these dates. {mend}. "
                "Only perpetual futures have it, not spot markets.",
            )
        gaps = [
            f"{symbol} from {iso_date(since)} to {iso_date(until)}"
            for symbol, funding in stored.items()
            for since, until in funding.unknown(loaded.start_ms, loaded.end_ms - 1)
        ]
        listed = ", ".join(gaps[:5]) + f" and {len(gaps) - 5} more" * (len(gaps) > 5)
        return [f"funding_rate is missing, so conditions on it are false, for {listed}. {mend}."] * bool(gaps)

    @cached_property
    def _distinct(self) -> list[Trader]:
        return list({(trader.strategy.source, trader.feed.timeframe): trader for trader in self.traders}.values())

    def _program(self, trader: Trader) -> Program | None:
        key = trader.strategy.source, trader.feed.timeframe
        if key not in self._programs:
            self._programs[key] = compile_strategy(trader.strategy, trader.feed.timeframe).program
        return self._programs[key]


@lru_cache(maxsize=8)
def _funding_read(program: Program) -> set[str | None]:
    """Return the symbols whose funding rules read; None is the route's own."""

    def below(node: Node | Block, symbol: str | None) -> set[str | None]:
        if isinstance(node, Candle) and node.field == "funding_rate":
            return {symbol}
        inner = node.symbol if isinstance(node, OnSymbol) else symbol
        return {one for child in children(node) for one in below(child, inner)}

    return {symbol for block in program.hooks.values() for symbol in below(block, None)}


def load_feeds(
    finder: Finder, feeds: Sequence[Feed], reading: Reading, is_portfolio: bool, warm_up_by_need: bool
) -> LoadedMarkets:
    """Load one market for each symbol. ``feeds`` begins with the traded ones."""
    finest = {feed.series.symbol: feed.series for feed in sorted(feeds, key=lambda feed: -feed.series.minutes)}
    own_timeframes: dict[str, str] = {}
    for feed in feeds:
        own_timeframes.setdefault(feed.series.symbol, feed.timeframe)
    series, timeframes = [finest[symbol] for symbol in own_timeframes], [feed.timeframe for feed in feeds]
    warm_up, largest = finder.args.warm_up_candles, max(timeframes, key=timeframe_minutes)
    if is_portfolio and warm_up:  # a rotation often looks back further than the indicators' window
        warm_up = max(warm_up, reading.longest_look_back)
    is_short = not all(has_full_warm_up(one, largest, finder.start_ms, warm_up) for one in series)
    needed = reading.bars_needed if is_short and warm_up_by_need else None
    request = finder.view, series, timeframes, finder.start_ms, finder.end_ms, warm_up, list(own_timeframes.values())
    if is_portfolio:  # a symbol that the strategy reads by name must be there all along; the others may come and go
        optional = {trader.feed.series.symbol for trader in reading.traders} - reading.named_symbols
        loaded = load_universe(*request, needed, optional)
    else:
        loaded = load_markets(*request, needed)
    return replace(loaded, warnings=(*reading.funding_doubts(loaded), *loaded.warnings))
