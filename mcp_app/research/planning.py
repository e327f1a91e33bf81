"""From a tool's arguments to a ``Run``. They are resolved once, here, and nothing below reads them again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fastcore.candles import CandleView, load_markets
from fastcore.errors import CodedError, InvalidInput, LimitExceeded
from fastcore.market import Account
from fastcore.rules import parse_rules, rule_warnings
from fastcore.times import DAY_MS, date_ms, iso_date
from fastcore.tree import other_timeframes
from jesse_bridge.execution.jobs import BacktestJob, Route
from jesse_bridge.strategies import Strategy, StrategyFiles
from mcp_app.research.arguments import DataRoute, RunArguments, TradingRoute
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
    ) -> Run:
        """Resolve strategies and candles. ``strategies`` replaces the routes' own; ``view`` replaces the holdout's."""
        settings = self.settings
        start_ms, end_ms, warnings = checked_range(start_date, end_date, None if view else settings.cutoff_ms)
        if (days := (end_ms - start_ms) // DAY_MS) > (most := settings.limits.max_backtest_days):
            raise LimitExceeded(f"The range has {days} days, and max_backtest_days is {most}. Shorten it.", limit=most)
        if args.exchange_type == "spot" and args.leverage != 1:
            raise InvalidInput("Spot markets have no leverage. Leave it at 1, or use exchange_type='futures'.")
        routes = _trading_routes(args)
        strategies = tuple(strategies or (self.strategies.resolve(route.strategy) for route in routes))

        view = view or self.candles
        every_route = [*routes, *(args.data_routes or ()), *_routes_that_rules_read(routes, strategies)]
        series = [
            view.find(
                route.exchange or args.exchange,
                route.symbol,
                args.exchange_type,
                route.timeframe,
                start_ms,
                end_ms,
                settings.jesse.default_exchange,
            )
            for route in every_route
        ]
        if len(exchanges := sorted({one.exchange for one in series})) > 1:
            raise InvalidInput(
                f"Jesse runs all routes on one exchange, but these are on {' and '.join(exchanges)}. Name one."
            )
        keys = [(one.symbol, route.timeframe) for one, route in zip(series, every_route, strict=True)]
        traded = keys[: len(routes)]
        if len({symbol for symbol, _ in traded}) < len(traded):
            raise InvalidInput("Jesse trades each symbol with one strategy. Put its other timeframes in data_routes.")
        finest = {one.symbol: one for one in sorted(series, key=lambda one: -one.minutes)}
        own_timeframe = {symbol: next(name for other, name in keys if other == symbol) for symbol, _ in keys}
        loaded = load_markets(
            view,
            [finest[symbol] for symbol in own_timeframe],
            [timeframe for _, timeframe in keys],
            start_ms,
            end_ms,
            args.warm_up_candles,
            list(own_timeframe.values()),
        )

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
            tuple(Route(strategy.source, *key) for strategy, key in zip(strategies, traded, strict=True)),
            tuple(loaded.markets),
            tuple(key for key in dict.fromkeys(keys) if key not in traded),
            args.hyperparameters or None,
        )
        warnings += [doubt for strategy in strategies if strategy.rules for doubt in rule_warnings(strategy.rules)]
        return Run(
            job, strategies, loaded.start_ms, loaded.end_ms, (start_date, end_date), (*warnings, *loaded.warnings)
        )

    def replay(
        self, recipe: Mapping[str, Any], dates: tuple[str, str] | None = None, view: CandleView | None = None
    ) -> Run:
        """Plan a saved run again, over its own dates or others. It warns if its own candles have changed since."""
        args, strategies = arguments_of(recipe)
        run = self.plan(args, *(dates or (recipe["start_date"], recipe["end_date"])), strategies=strategies, view=view)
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
        {"strategy": route["name"] or "", "symbol": route["symbol"], "timeframe": route["timeframe"]}
        for route in routes
    ]
    strategies = [Strategy(route["name"], route["source"], route["rules"]) for route in routes]
    return RunArguments(routes=named, **recipe["settings"]), strategies


def _trading_routes(args: RunArguments) -> list[TradingRoute]:
    if args.routes:
        if args.strategy or args.symbol:
            raise InvalidInput("Give either `routes`, or `strategy` with `symbol` and `timeframe`, not both.")
        return args.routes
    if not (args.strategy and args.symbol and args.timeframe):
        missing = [name for name in ("strategy", "symbol", "timeframe") if not getattr(args, name)]
        raise InvalidInput(f"Missing {' and '.join(missing)}. Give strategy, symbol and timeframe, or `routes`.")
    return [TradingRoute(strategy=args.strategy, symbol=args.symbol, timeframe=args.timeframe)]


def _routes_that_rules_read(routes: Sequence[TradingRoute], strategies: Sequence[Strategy]) -> list[DataRoute]:
    return [
        DataRoute(symbol=route.symbol, timeframe=timeframe, exchange=route.exchange)
        for route, strategy in zip(routes, strategies, strict=True)
        if strategy.rules is not None
        for timeframe in other_timeframes(parse_rules(strategy.rules), route.timeframe)
    ]
