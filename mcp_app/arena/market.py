"""The terms that every desk of an arena shares."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fastcore.candles import Series
from fastcore.errors import CodedError, InvalidInput
from fastcore.times import timeframe_minutes
from mcp_app.arena.config import CandleFile, Config
from mcp_app.arena.seat import offered_tools
from mcp_app.arena.venue import Venue
from mcp_app.desks.feed import Feed
from mcp_app.research.importing.files import import_files
from mcp_app.research.importing.models import ImportArguments
from mcp_app.workspace.disk import write_whole
from mcp_app.workspace.failures import invalid_arguments
from mcp_app.workspace.settings import DeskSettings, read_config

_FILE_EXCHANGE = "Imported"
_DAY = 1440


def agree_terms(venue: Venue, config: Config, announce: Callable[[str], None]) -> DeskSettings:
    """Settle the desks' terms: from the configuration, then from the arena's first run, then from the cache."""
    file = config.log_path / "arena.json"
    earlier = read_config(file) if any(config.log_path.glob("*/desk.sqlite")) else {}
    exchange = config.exchange or earlier.get("exchange")
    if config.candles:
        exchange = _import(venue, config.candles, exchange or _FILE_EXCHANGE, announce)
    series = _cached(venue, exchange, config.symbols or earlier.get("symbols"))
    defaults: dict[str, Any] = {
        "exchange": series[0].exchange,
        "symbols": sorted({one.symbol for one in series}),
        "timeframe": _default_timeframe(series),
        "fee": venue.facilities.settings().jesse.default_fee,
    }
    given = config.model_dump(include={"timeframe", "fee"}, exclude_none=True)
    terms = defaults | {name: earlier[name] for name in ("timeframe", "fee") if name in earlier} | given
    terms |= {"init_date": config.init_date, "initial_cash": config.initial_cash, "mask": config.mask}
    if changed := [f"{name} was {earlier[name]}" for name in terms if earlier.get(name, terms[name]) != terms[name]]:
        raise InvalidInput(
            f"The arena in {config.log_path} began on other terms: {'; '.join(changed)[:300]}. "
            "Put them back to resume it, or choose another log_path to start afresh."
        )
    if "CASH" in terms["symbols"]:
        raise InvalidInput("CASH is the account's own entry in position.jsonl. Leave that symbol out of symbols.")
    settings = _desk_settings(config, terms)
    feed = Feed(venue.facilities, settings.model_copy(update={"mask": False}), {})
    feed.load()  # fails here, once, if the range has no bars
    if idle := [name for name, tape in feed.tapes.items() if not (tape.times >= feed.first_time()).any()]:
        announce(f"No {settings.timeframe} bars in the range, so nobody can trade {', '.join(idle[:20])}.")
    if config.news_path and not config.news_path.exists():
        raise InvalidInput(f"news_path: there is no {config.news_path}.")
    if not earlier:
        write_whole(file, json.dumps(terms, indent=2).encode())
    return settings


def _desk_settings(config: Config, terms: dict[str, Any]) -> DeskSettings:
    return DeskSettings(
        **{name: value for name, value in terms.items() if name != "init_date"},
        **config.model_dump(include={"end_date", "news_path", "news_timezone", "news_day_first", "web_news"}),
        start_date=config.init_date,
        permissions=[*offered_tools(config), "next_step"],
    )


def _import(venue: Venue, file: CandleFile, exchange: str, announce: Callable[[str], None]) -> str:
    try:
        arguments = ImportArguments(exchange=exchange, **file.model_dump())
    except ValidationError as error:
        raise InvalidInput(f"candles: {invalid_arguments(error).message}") from None
    answer = import_files(arguments, venue.importer)
    if count := answer.candles_imported:
        announce(f"Imported {count:,} candles from {Path(file.path).name} as {answer.exchange}.")
        for warning in answer.warnings:
            announce(warning)
    return answer.exchange or exchange


def _cached(venue: Venue, exchange: str | None, symbols: Sequence[str] | None) -> list[Series]:
    """Return every cached series of the arena's symbols, all of one exchange."""
    view = venue.facilities.candles
    if symbols:
        labels = sorted({view.find(exchange, symbol).exchange for symbol in symbols})
    else:
        labels = sorted({one.exchange for one in view.series(exchange)})
        labels = [label for label in labels if label.casefold() == (exchange or "").casefold()] or labels
    if not labels:
        advice = "Name a file as `candles`, or run `jesse-mcp import` first."
        raise CodedError("candles_missing", f"No candles{f' of {exchange}' if exchange else ''} are cached. {advice}")
    if len(labels) > 1:
        raise InvalidInput(f"An arena trades on one exchange. Set exchange to one of {', '.join(labels)}.")
    found = [one for name in symbols for one in view.series(labels[0], name)] if symbols else view.series(labels[0])
    return [one for one in found if one.exchange == labels[0]]


def _default_timeframe(series: Sequence[Series]) -> str:
    """Days, since every step costs requests, unless some symbol has only larger bars."""
    finest = {one.symbol: one.timeframe for one in sorted(series, key=lambda one: -one.minutes)}
    coarsest = max(finest.values(), key=timeframe_minutes)
    return coarsest if timeframe_minutes(coarsest) > _DAY else "1D"
