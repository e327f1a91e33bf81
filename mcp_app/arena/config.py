"""An arena's configuration file."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from fastcore.errors import InvalidInput, NotFound, did_you_mean
from fastcore.times import date_ms
from mcp_app.research.arguments import Exchange, Symbol
from mcp_app.workspace.models import Date, Timeframe
from mcp_app.workspace.settings import Section, read_config

Kind = Literal["model", "buy_and_hold", "strategy", "agent"]

_KINDS: dict[str, Kind] = {
    "model": "model",
    "BaseAgent": "model",
    "buy_and_hold": "buy_and_hold",
    "strategy": "strategy",
}
_GROUPS = {
    "date_range": ("init_date", "end_date"),
    "agent_config": ("max_steps", "max_retries", "base_delay", "timeout_seconds", "initial_cash"),
    "log_config": ("log_path",),
}
_OVERRIDES = {"init_date": "INIT_DATE", "end_date": "END_DATE"}
_FIELDS_OF: dict[str, tuple[Kind, ...]] = {
    "openai_base_url": ("model", "agent"),
    "api_key_env": ("model", "agent"),
    "options": ("model", "agent"),
    "strategy": ("strategy",),
    "hyperparameters": ("strategy",),
    "warm_up_candles": ("strategy",),
    "data_timeframes": ("strategy",),
}
_OWN_REQUEST_FIELDS = ("model", "messages", "input", "tools", "stream", "n")


class _Fields(Section):
    """Refuses unknown names, and reads null as "not given"."""

    model_config = ConfigDict(hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _is_known(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for name in given:
            if name in ("openai_api_key", "api_key"):
                raise ValueError(f"Remove {name}. Put the key in an environment variable and name that in api_key_env.")
            if name not in cls.model_fields:
                known = [*cls.model_fields, *(_GROUPS if cls is Config else ())]
                hint = did_you_mean(name, known) or f" Known: {', '.join(known)}."
                raise ValueError(f"Unknown field '{name[:60]}'.{hint}")
        return {name: value for name, value in given.items() if value is not None}


class Competitor(_Fields):
    name: str = Field(min_length=1, max_length=100)
    signature: str = ""
    enabled: bool = True
    agent_type: str = ""
    basemodel: str | None = Field(None, min_length=1)
    openai_base_url: str | None = None
    api_key_env: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    strategy: str | None = Field(None, min_length=1)
    hyperparameters: dict[str, Any] = Field(default_factory=dict)
    warm_up_candles: int = Field(240, ge=0, le=20_000)
    data_timeframes: list[Timeframe] = Field(default_factory=list)

    @property
    def kind(self) -> Kind:
        return _KINDS.get(self.agent_type, "agent")


class CandleFile(_Fields):
    """What ``candles_import`` needs to read a file."""

    path: str = Field(min_length=1)
    symbol: Symbol | None = None
    timeframe: Timeframe | None = None
    timezone: str | None = None
    columns: list[str] | dict[str, str | int] | str | None = None
    date_order: str | None = None
    decimal: str | None = None
    on_bad_rows: str | None = None
    on_conflict: str | None = None
    market_closes: bool | None = None


class Config(_Fields):
    models: list[Competitor] = Field(max_length=100)
    agent_type: str = "model"
    baseline: bool = True
    init_date: Date | None = None
    end_date: Date | None = None
    max_steps: int = Field(30, ge=1, le=1000)
    max_retries: int = Field(3, ge=0, le=100)
    base_delay: float = Field(1.0, ge=0, le=600)
    timeout_seconds: float = Field(300, gt=0, le=86_400)
    initial_cash: float = Field(10_000, gt=0, le=1e15)
    log_path: Path = Path("arena")
    candles: Annotated[CandleFile | None, BeforeValidator(lambda v: {"path": v} if isinstance(v, str) else v)] = None
    exchange: Exchange | None = None
    symbols: list[Symbol] | None = Field(None, min_length=1)
    timeframe: Timeframe | None = None
    fee: float | None = Field(None, ge=0, lt=1)
    mask: bool = False
    news_path: Path | None = None
    news_timezone: str = "UTC"
    news_day_first: bool | None = None
    web_news: bool = False


def load_config(file: Path) -> Config:
    """Read and check a file. In the answer, paths are absolute and ``models`` holds those who compete."""
    if not file.is_file():
        raise NotFound(f"There is no file {file}. Give the path of an arena's JSON configuration.")
    values = _flattened(read_config(file), file)
    for name, variable in _OVERRIDES.items():
        if day := os.environ.get(variable, "").strip():
            try:
                date_ms(day)
            except InvalidInput as error:
                raise InvalidInput(f"The variable {variable}: {error.message}") from None
            values[name] = day
    try:
        config = Config.model_validate(values)
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg'].removeprefix('Value error, ')}".removeprefix(": ")
            for problem in error.errors()[:5]
        )
        raise InvalidInput(f"{file}: {'; '.join(problems)}") from None
    if config.init_date and config.end_date and config.end_date < config.init_date:
        overridden = "".join(f" {variable} is set." for variable in _OVERRIDES.values() if os.environ.get(variable))
        raise InvalidInput(f"end_date {config.end_date} is before init_date {config.init_date}.{overridden}")

    def absolute(path: Path | str) -> Path:
        return (file.parent / os.path.expanduser(path)).resolve()

    return config.model_copy(
        update={
            "models": _competitors(config, file),
            "log_path": absolute(config.log_path),
            "news_path": config.news_path and absolute(config.news_path),
            "candles": config.candles
            and config.candles.model_copy(update={"path": str(absolute(config.candles.path))}),
        }
    )


def _flattened(values: dict[str, Any], file: Path) -> dict[str, Any]:
    for group, members in _GROUPS.items():
        nested = values.pop(group, None)
        if not isinstance(nested, dict | None):
            raise InvalidInput(f"{file}: {group} must be an object that may hold {', '.join(members)}.")
        for name, value in (nested or {}).items():
            if name not in members:
                raise InvalidInput(f"{file}: {group} has no field '{name[:60]}'. It may hold {', '.join(members)}.")
            if name in values:
                raise InvalidInput(f"{file} has a duplicate {name}, in {group} and outside it. Keep one of them.")
            values[name] = value
    return values


def _competitors(config: Config, file: Path) -> list[Competitor]:
    entered = []
    for index, entry in enumerate(config.models):
        try:
            entered.append(_completed(entry, config.agent_type))
        except InvalidInput as error:
            raise InvalidInput(f"{file}: models.{index} ({entry.name}): {error.message}") from None
    for field in ("name", "signature"):
        seen = set()
        for value in (getattr(entry, field) for entry in entered):
            if value.casefold() in seen:  # folders may ignore case
                raise InvalidInput(f"{file}: models has a duplicate {field}, '{value}'. Give each entry its own.")
            seen.add(value.casefold())
    playing = [entry for entry in entered if entry.enabled]
    if not playing:
        raise InvalidInput(f"{file}: models has no enabled entry, so nobody would compete.")
    baseline = Competitor(name="Buy and hold", signature="buy-and-hold", agent_type="buy_and_hold")
    if config.baseline and not any(entry.kind == "buy_and_hold" for entry in entered):
        if any(entry.signature.casefold() == baseline.signature or entry.name == baseline.name for entry in entered):
            message = f"'{baseline.name}' is the baseline's name and '{baseline.signature}' its signature."
            raise InvalidInput(f"{file}: {message} Choose others, or give that entry agent_type buy_and_hold.")
        playing.append(baseline)
    return playing


def _completed(entry: Competitor, default_type: str) -> Competitor:
    agent_type = entry.agent_type or ("strategy" if entry.strategy else default_type)
    if agent_type not in _KINDS and not re.fullmatch(r".+:[^\W\d]\w*", agent_type):
        advice = "Use model, buy_and_hold, strategy, or your own class as file.py:Class or module:Class."
        raise InvalidInput(f"Unknown agent_type '{agent_type[:80]}'.{did_you_mean(agent_type, _KINDS)} {advice}")
    signature = entry.signature or re.sub(r"[^\w.-]+", "-", entry.name.lower()).strip("-.")
    if not re.fullmatch(r"\w[\w.-]{0,99}", signature) or signature.lower().startswith(("arena.", "leaderboard.")):
        raise InvalidInput("Its signature names its folder. Give one of letters, digits, dots, dashes and underscores.")
    completed = entry.model_copy(update={"agent_type": agent_type, "signature": signature})
    for field, kinds in _FIELDS_OF.items():
        if field in entry.model_fields_set and completed.kind not in kinds:
            raise InvalidInput(f"{field} has no meaning for agent_type '{agent_type}'. Remove it.")
    if completed.kind == "strategy" and not entry.strategy:
        raise InvalidInput("It needs strategy, the name of one of the workspace's strategies.")
    if completed.kind == "model":
        if not entry.basemodel and entry.enabled:
            raise InvalidInput("It needs basemodel, the name by which the endpoint knows the model.")
        if reserved := [name for name in _OWN_REQUEST_FIELDS if name in entry.options]:
            raise InvalidInput(f"options cannot set '{reserved[0]}', which is the arena's to set.")
    return completed
