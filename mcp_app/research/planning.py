"""From a tool's arguments to a ``Run``. They are resolved once, here, and nothing below reads them again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fastcore.candles import CandleView
from fastcore.errors import CodedError, InvalidInput, LimitExceeded
from fastcore.market import Account
from fastcore.times import DAY_MS, date_ms, iso_date
from jesse_bridge.execution.jobs import BacktestJob, Route
from jesse_bridge.execution.symbols import jesse_symbols
from jesse_bridge.strategies import Strategy, StrategyFiles
from jesse_bridge.strategies.portfolio_source import write_portfolio_source
from mcp_app.research.arguments import RunArguments, TradingRoute
from mcp_app.research.cost_terms import resolve_costs
from mcp_app.research.portfolios import Portfolio, find_members, require_common_dates, require_one_quote
from mcp_app.research.routing import Feed, Finder, Reading, Trader, load_feeds
from mcp_app.research.runs import Run
from mcp_app.workspace.settings import Settings


@dataclass(frozen=True)
class Planner:
    settings: Settings
    strategies: StrategyFiles
    candles: CandleView

    def plan(
        self,
        args: RunArguments,
        start_date: str,
        end_date: str,
        *,
        strategies: Sequence[Strategy] | None = None,
        view: CandleView | None = None,
        warm_up_by_need: bool = True,
    ) -> Run:
        """Resolve strategies and candles. ``strategies`` replaces the routes' own; ``view`` replaces the holdout's."""
        settings = self.settings
        start_ms, end_ms, warnings = checked_range(start_date, end_date, None if view else settings.cutoff_ms)
        if (days := (end_ms - start_ms) // DAY_MS) > (most := settings.limits.max_backtest_days):
            raise LimitExceeded(f"The range has {days} days, and max_backtest_days is {most}. Shorten it.", limit=most)
        if args.exchange_type == "spot" and args.leverage != 1:
            raise InvalidInput("Spot markets have no leverage. Leave it at 1, or use exchange_type='futures'.")
        finder = Finder(view or self.candles, args, start_ms, end_ms, settings.jesse.default_exchange)
        routes, portfolio, notes = self._routes(args, finder, strategies)
        reading = Reading(args, routes)
        feeds = [*(route.feed for route in routes), *map(finder.feed, args.data_routes or ()), *reading.feeds(finder)]
        if len(exchanges := sorted({feed.series.exchange for feed in feeds})) > 1:
            raise InvalidInput(
                f"Jesse runs all routes on one exchange, but these are on {' and '.join(exchanges)}. Name one."
            )
        loaded = load_feeds(finder, feeds, reading, portfolio is not None, warm_up_by_need)

        kept = {market.symbol for market in loaded.markets}
        routes = [route for route in routes if route.feed.series.symbol in kept]
        if not routes:
            raise CodedError("candles_missing", f"No symbol can be traded on these dates. {loaded.warnings[0]}")
        sources = [route.strategy.source for route in routes]
        if portfolio:
            allotments = tuple(portfolio.allotment(route.feed.series.symbol, loaded) for route in routes)
            written = {one: write_portfolio_source(routes[0].strategy, one) for one in set(allotments)}
            portfolio, sources = replace(portfolio, allotments=allotments), [written[one] for one in allotments]
        traded = {route.feed.key: source for route, source in zip(routes, sources, strict=True)}

        fee = settings.jesse.default_fee if args.fee is None else args.fee
        if fee >= 0.01:
            warnings.append(f"fee is a fraction, so each fill pays {100 * fee:g}%. For {fee:g}%, give {fee / 100:g}.")
        account = Account(
            float(args.starting_balance),
            fee,
            args.exchange_type,
            args.leverage,
            args.leverage_mode,
            args.warm_up_candles,
            loaded.annualization,
        )
        job = BacktestJob(
            exchanges[0],
            account,
            tuple(Route(source, *key) for key, source in traded.items()),
            tuple(loaded.markets),
            tuple(dict.fromkeys(feed.key for feed in feeds if feed.key not in traded and feed.key[0] in kept)),
            args.hyperparameters or None,
        )
        markets = {market.symbol: market for market in loaded.markets}
        terms = resolve_costs(args.costs, [markets[route.symbol] for route in job.routes], account)
        return Run(
            job,
            tuple(route.strategy for route in routes),
            loaded.start_ms,
            loaded.end_ms,
            (start_date, end_date),
            (*warnings, *terms.warnings, *reading.doubts(), *notes, *loaded.warnings),
            portfolio=portfolio,
            cost_terms=terms,
            warm_up_by_need=warm_up_by_need,
        )

    def _routes(
        self, args: RunArguments, finder: Finder, strategies: Sequence[Strategy] | None
    ) -> tuple[list[Trader], Portfolio | None, list[str]]:
        """Return the routes that trade, the portfolio that they make if ``symbols`` was given, and warnings."""
        _require_one_form(args)
        portfolio, warnings = None, list[str]()
        if args.symbols:
            assert args.timeframe
            strategy = strategies[0] if strategies else self.strategies.resolve(args.strategy or "")
            members, warnings = find_members(finder.view, args, finder.start_ms, finder.end_ms, finder.prefer)
            if strategies is None:  # a part of a range that has been planned may well hold only one symbol
                require_common_dates(members, finder.start_ms, finder.end_ms)
            symbols = tuple(series.symbol for series in members)
            portfolio = Portfolio(symbols, args.max_positions or len(symbols), tuple(args.data_routes or ()))
            routes = [Trader(strategy, Feed(series, args.timeframe)) for series in members]
        else:
            given = args.routes or [TradingRoute(**args.model_dump(include={"strategy", "symbol", "timeframe"}))]
            strategies = strategies or [self.strategies.resolve(route.strategy) for route in given]
            routes = [Trader(strategy, finder.feed(route)) for strategy, route in zip(strategies, given, strict=True)]
        traded = [route.feed.series.symbol for route in routes]
        if len(set(traded)) < len(traded):
            raise InvalidInput("Jesse trades each symbol with one strategy. Put its other timeframes in data_routes.")
        require_one_quote({symbol: legal.rpartition("-")[2] for symbol, legal in jesse_symbols(traded).items()})
        return routes, portfolio, warnings

    def replay(
        self, recipe: Mapping[str, Any], dates: tuple[str, str] | None = None, view: CandleView | None = None
    ) -> Run:
        """Plan a saved run again, over its own dates or others. It warns if its own candles have changed since."""
        args, strategies = arguments_of(recipe)
        run = self.plan(
            args,
            *(dates or (recipe["start_date"], recipe["end_date"])),
            strategies=strategies,
            view=view,
            warm_up_by_need=recipe.get("warm_up_by_need", False),
        )
        if dates is None and run.hashes["data"] != recipe["data_hash"]:
            return replace(run, warnings=(*run.warnings, "The cached candles have changed since this result was made."))
        return run


def checked_range(start_date: str, end_date: str, cutoff: int | None) -> tuple[int, int, list[str]]:
    """Return a range's bounds in ms, cut at the holdout, and a warning if it was cut."""
    start_ms, end_ms = date_ms(start_date), date_ms(end_date) + DAY_MS
    if end_ms <= start_ms:
        raise InvalidInput(f"The end, {end_date}, is before the start, {start_date}. Swap them.")
    if cutoff is None or end_ms <= cutoff:
        return start_ms, end_ms, []
    if start_ms >= cutoff:
        message = f"Candles from {iso_date(cutoff)} on are a sealed holdout. Use earlier dates"
        raise CodedError("sealed", f"{message}; only `verdict` with use_holdout runs there.")
    return start_ms, cutoff, [f"The range ends on {iso_date(cutoff - 1)}: later candles are a sealed holdout."]


def arguments_of(recipe: Mapping[str, Any]) -> tuple[RunArguments, list[Strategy]]:
    """Return the RUN arguments and the strategies of a saved recipe, for ``Planner.plan``."""
    routes = recipe["routes"]
    named = [
        {"strategy": route["name"] or "unsaved", "symbol": route["symbol"], "timeframe": route["timeframe"]}
        for route in routes
    ]
    is_portfolio = "symbols" in recipe["settings"]
    coded = [routes[0]] * len(routes) if is_portfolio else routes  # a portfolio keeps its one strategy's code once
    what = {**named[0], "symbol": None} if is_portfolio else {"routes": named}
    strategies = [Strategy(route["name"], route["source"], route["rules"]) for route in coded]
    return RunArguments(**what, **recipe["settings"]), strategies


def _require_one_form(args: RunArguments) -> None:
    if args.max_positions and not args.symbols:
        raise InvalidInput("max_positions limits a portfolio. Give `symbols` with it.")
    if args.routes:
        if args.strategy or args.symbol or args.symbols:
            raise InvalidInput("Give either `routes`, or `strategy` with `symbol` and `timeframe`, not both.")
        return
    if args.symbol and args.symbols:
        raise InvalidInput("Give either `symbol` or `symbols`, not both.")
    given = {"strategy": args.strategy, "symbol": args.symbol or args.symbols, "timeframe": args.timeframe}
    if missing := [name for name, value in given.items() if not value]:
        forms = "Give strategy, symbol and timeframe, or `routes`. `symbols` in place of symbol makes a portfolio."
        raise InvalidInput(f"Missing {' and '.join(missing)}. {forms}")
