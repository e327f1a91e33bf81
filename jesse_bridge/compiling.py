"""Whether strategies can run on the compiled engine, and their programs if they can."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from fastcore.market import Account
from fastcore.rules import parse_rules
from fastcore.tree import markets_read
from jesse_bridge.translate import Blocker, Compilation, Route, Routing, translate

if TYPE_CHECKING:
    from jesse_bridge.strategies import Strategy

__all__ = ["Blocker", "Compilation", "blockers_of", "compile_routes", "compile_source", "compile_strategy"]

_translated = lru_cache(maxsize=256)(translate)


@lru_cache(maxsize=256)
def _parsed(rules: str) -> Compilation:
    return Compilation((parse_rules(rules),))


def compile_routes(
    strategies: Sequence[Strategy],
    routes: Sequence[tuple[str, str]],
    exchange: str,
    data_routes: Iterable[tuple[str, str]] = (),
    account: Account | None = None,
) -> Compilation:
    """Return a program for each route of a run.

    A strategy that needs none of the run's constants is translated once, however many routes it has. Otherwise all
    routes are translated together, from their Python.

    Args:
        strategies: One for each route.
        routes: The symbol and timeframe of each, in the order in which Jesse is given them.
        exchange: The name by which strategies know the run's exchange.
        data_routes: Other symbols and timeframes. A program that reads candles beyond these fails there, as it does in
            Jesse.
        account: The wallet's settings, which may then set a period or a loop's length.

    >>> from jesse_bridge.strategies import strategy_from_rules
    >>> rising = strategy_from_rules({"long": {"entry": "close > open", "exit": "close < open"}}, "Rising")
    >>> len(compile_routes([rising] * 2, [("BTC-USDT", "1h"), ("ETH-USDT", "1h")], "Binance Spot").programs)
    2
    """
    placed = [Route(one.source, *market) for one, market in zip(strategies, routes, strict=True)]
    routing = Routing(tuple(placed), exchange, tuple(data_routes), account)
    distinct = {(one.source, timeframe): one for one, (_, timeframe) in zip(strategies, routes, strict=True)}
    alone = {key: compile_strategy(strategy, key[1]) for key, strategy in distinct.items()}
    each = [alone[one.source, timeframe] for one, (_, timeframe) in zip(strategies, routes, strict=True)]
    if all(
        strategy.rules is not None or _serves(compiled, market, routing)
        for strategy, compiled, market in zip(strategies, each, routes, strict=True)
    ):
        return Compilation(tuple(compiled.programs[0] for compiled in each))
    return _translated(routing)


def _serves(alone: Compilation, market: tuple[str, str], routing: Routing) -> bool:
    """Say whether a translation that knew nothing of the run holds for one of its routes."""
    if not alone.program or (alone.crosses and len(routing.routes) > 1) or alone.exchanges - {routing.exchange}:
        return False
    return all(routing.offers(*read) for read in markets_read(alone.program, *market))


def compile_strategy(strategy: Strategy, timeframe: str | None = None) -> Compilation:
    """Return a program that holds for any symbol and account.

    Args:
        strategy: Rules or Python.
        timeframe: The route's. If given, the program is for that alone, and reads no candles that only others would.
    """
    if strategy.rules is not None:
        return _parsed(json.dumps(strategy.rules))
    return compile_source(strategy.source, timeframe)


def compile_source(source: str, timeframe: str | None = None) -> Compilation:
    """Translate a strategy's Python, with any project modules bundled into it, as ``compile_strategy`` does.

    >>> compile_source("class (").blockers[0].line
    1
    """
    return _translated(Routing((Route(source, None, timeframe),)))


def blockers_of(strategy: Strategy, timeframe: str = "1h", account: Account | None = None) -> tuple[Blocker, ...]:
    """Return what keeps a strategy off the compiled engine, in a run of one route or, if it looks at others, of two.

    Args:
        strategy: Rules or Python.
        timeframe, account: Of the run that is supposed.
    """

    def supposing(*symbols: str) -> Compilation:
        routes = tuple(Route(strategy.source, symbol, timeframe) for symbol in symbols)
        return _translated(Routing(routes, "Binance Perpetual Futures", None, account or Account()))

    if compile_strategy(strategy, timeframe).program:
        return ()
    single = supposing("BTC-USDT")
    return (supposing("BTC-USDT", "ETH-USDT") if single.crosses else single).blockers
