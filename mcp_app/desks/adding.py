"""From a saved result to a desk that trades the same code, parameters, account and costs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fastcore.errors import CodedError, InvalidInput
from fastcore.progress import Progress
from fastcore.times import DAY_MS, iso_date, timeframe_minutes
from mcp_app.desks.facilities import Facilities
from mcp_app.desks.feed import Feed
from mcp_app.desks.live import LiveFeed
from mcp_app.research.planning import arguments_of
from mcp_app.workspace.failures import invalid_arguments
from mcp_app.workspace.results import Results, SavedResult
from mcp_app.workspace.settings import DeskSettings, desk_folder, read_config, write_config

_AS_THEY_WERE = ("fee", "costs", "exchange_type", "leverage", "leverage_mode", "warm_up_candles", "max_positions")
_SEVERAL = ("screen", "discover", "backtest_batch")


@dataclass(frozen=True)
class Added:
    settings: DeskSettings
    repeats_result: bool  # it replays dates on which the result was made


def add_desk(
    name: str, result_id: str, wishes: dict[str, Any], results: Results, facilities: Facilities, config_file: Path
) -> Added:
    """Write the desk into the settings. ``wishes`` are desk settings that take the place of the result's own.

    Unless it is live, it replays the cached days after the result, or else the result's own.
    """
    folder = desk_folder(facilities.state_dir, name)
    if not name.strip() or not name.isprintable() or len(folder.name) > 200:
        raise InvalidInput("A desk's name must be a short line of text, such as paper.")
    if name in facilities.settings().desks or folder.exists():
        raise CodedError("already_exists", f"There is a desk '{name}', or its records in {folder}. Use another name.")
    result = _run_behind(results.get(result_id), results)
    recipe_file, workspace = folder.with_suffix(".json"), facilities.settings().jesse.project_path
    values = _settings_of(result)
    values["recipe"] = recipe_file.relative_to(workspace)
    if wishes.get("clock") != "live":
        values["start_date"] = iso_date(_first_day(result, values["symbols"], facilities))
    try:
        settings = DeskSettings(**values | wishes)
    except ValidationError as error:
        raise invalid_arguments(error) from None
    if settings.clock == "live":
        LiveFeed(facilities, settings, {}).check_unsealed(None)
    else:
        Feed(facilities, settings, {}).refresh(Progress())  # fails here if the range has no bars
    write_config(recipe_file, {"result_id": result.id, "recipe": result.subject.inputs["recipe"]})
    config = read_config(config_file)
    desks = (config.get("desks") or {}) | {name: settings.model_dump(mode="json", exclude_defaults=True)}
    write_config(config_file, config | {"desks": desks})
    return Added(settings, (settings.start_date or "9") < iso_date(result.subject.end_ms))


def _run_behind(result: SavedResult, results: Results) -> SavedResult:
    if result.kind == "verdict":
        return results.get(result.summary["judged_result_id"])
    if result.kind in _SEVERAL or "recipe" not in result.subject.inputs:
        message = f"'{result.id}' is a result of {result.kind}, which is not one strategy's run."
        raise InvalidInput(f"{message} Give one of backtest, optimize, walk_forward or verdict, or a finalist's.")
    return result


def _settings_of(result: SavedResult) -> dict[str, Any]:
    recipe, summary = result.subject.inputs["recipe"], result.summary
    args, strategies = arguments_of(recipe)
    traded, read = recipe["routes"], recipe["settings"]["data_routes"]
    timeframe = min((route["timeframe"] for route in traded), key=timeframe_minutes)
    found = summary.get("best_parameters") or summary.get("recommended_parameters") or {}
    return args.model_dump(include=set(_AS_THEY_WERE), exclude_none=True) | {
        "exchange": result.subject.exchange,
        "symbols": list(dict.fromkeys(route["symbol"] for route in (*traded, *read))),
        "timeframe": timeframe,
        "data_timeframes": sorted({route["timeframe"] for route in (*traded, *read)} - {timeframe}),
        "initial_cash": args.starting_balance,
        "strategy": strategies[0].name or "unsaved",
        "hyperparameters": (args.hyperparameters or {}) | found,
    }


def _first_day(result: SavedResult, symbols: list[str], facilities: Facilities) -> int:
    subject, view = result.subject, facilities.candles
    following = -(-subject.end_ms // DAY_MS) * DAY_MS
    has_later = any(one.last >= following for symbol in symbols for one in view.series(subject.exchange, symbol))
    return following if has_later else subject.start_ms
