"""Binding a strategy to a desk. Its code is kept in the records, so later edits to its file change nothing there."""

from typing import Any

from fastcore.errors import CodedError, InvalidInput
from fastcore.rules import parse_rules
from fastcore.times import timeframe_minutes
from fastcore.tree import OnSymbol, Rank, other_timeframes, walk
from jesse_bridge.compiling import compile_strategy
from jesse_bridge.strategies import Strategy, declared_hyperparameters
from mcp_app.desks.account import Event
from mcp_app.desks.state import DeskState
from mcp_app.research.planning import arguments_of
from mcp_app.research.strategies.hyperparameters import checked_values
from mcp_app.workspace.settings import read_config


def binding_terms(desk: DeskState) -> Event:
    """The settings that may not change once a strategy is bound."""
    settings, binding = desk.settings, desk.account.binding
    named = settings.strategy or (binding and binding["terms"]["strategy"])
    always = {name: getattr(settings, name) for name in ("hyperparameters", "warm_up_candles", "data_timeframes")}
    return {"strategy": named} | always | settings.model_dump(include={"max_positions"}, exclude_none=True)


def bind(desk: DeskState, name: str, symbols: list[str]) -> None:
    """Start a strategy on ``symbols``. With none, the first command on each symbol starts it there."""
    facilities, settings, tapes = desk.facilities, desk.settings, desk.feed.tapes
    recipe = _saved_recipe(desk)
    strategies = arguments_of(recipe)[1] if recipe else [facilities.strategies().resolve(name)]
    distinct = {strategy.source: strategy for strategy in strategies}.values()
    declared = [entry for strategy in distinct for entry in declared_hyperparameters(strategy, facilities.executor)]
    checked_values(settings.hyperparameters, declared)
    finest = min(timeframes_read(strategies[0], settings.timeframe, settings.data_timeframes), key=timeframe_minutes)
    if any(tape.series and timeframe_minutes(finest) % tape.series.minutes for tape in tapes.values()):
        raise CodedError("candles_missing", f"The strategy reads {finest} bars. Import candles as fine as that.")
    binding: Event = {"strategy": vars(strategies[0]), "terms": binding_terms(desk) | {"strategy": name}}
    if recipe and recipe.get("warm_up_by_need"):
        binding["warm_up_by_need"] = True
    if symbols and (run := _shared_run(desk, recipe, strategies[0])):
        traded = {route["symbol"] for route in run["routes"]}
        if missing := traded - {tape.symbol for tape in tapes.values()}:
            raise desk.discreet(InvalidInput(f"The strategy trades {min(missing)}. Add it to the desk's symbols."))
        binding["run"], symbols = run, [name for name in symbols if tapes[name].symbol in traded]
    desk.record("bind", binding=binding, instance_starts=starts_now(desk, symbols))


def starts_now(desk: DeskState, names: list[str]) -> dict[str, int]:
    feed = desk.feed
    return dict.fromkeys(names, (desk.account.time - feed.shift) // feed.step * feed.step)


def timeframes_read(strategy: Strategy, timeframe: str, more: list[str]) -> tuple[str, ...]:
    """The desk's own timeframe, then those that the strategy is known to read."""
    program = compile_strategy(strategy).program
    return tuple(dict.fromkeys((timeframe, *(other_timeframes(program, timeframe) if program else ()), *more)))


def _saved_recipe(desk: DeskState) -> dict[str, Any] | None:
    if desk.settings.recipe is None:
        return None
    path = desk.facilities.settings().path(desk.settings.recipe)
    if not (recipe := read_config(path).get("recipe")):
        raise InvalidInput(f"{path} holds no recipe. Make the desk again with `jesse-mcp desk add`.")
    return dict(recipe)


def _shared_run(desk: DeskState, recipe: dict[str, Any] | None, strategy: Strategy) -> dict[str, Any] | None:
    """The routes of a strategy that cannot run on each symbol apart, in the form of a result's recipe."""
    settings = desk.settings
    if recipe:
        markets = {route["symbol"] for route in (*recipe["routes"], *recipe["settings"]["data_routes"])}
        return recipe if len(markets) > 1 or "symbols" in recipe["settings"] else None
    nodes = walk(parse_rules(strategy.rules)) if strategy.rules else ()
    if not (settings.max_positions or any(isinstance(node, OnSymbol | Rank) for node in nodes)):
        return None
    symbols = [tape.symbol for tape in desk.feed.tapes.values() if tape.series]
    symbols.sort(key=desk.feed.symbols.index)  # earlier routes are served first, and a mask shuffles the tapes
    routes = [{"name": strategy.name, "symbol": symbol, "timeframe": settings.timeframe} for symbol in symbols]
    return {
        "routes": [routes[0] | vars(strategy), *routes[1:]],
        "settings": {
            "symbols": symbols,
            "data_routes": [{"symbol": one, "timeframe": name} for one in symbols for name in settings.data_timeframes],
        },
    }
