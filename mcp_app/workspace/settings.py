"""The operator's settings: flags override the environment, which overrides jesse-mcp.json, which overrides defaults."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, get_args
from urllib.parse import quote, urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from fastcore.errors import InvalidInput, did_you_mean
from fastcore.times import date_ms
from mcp_app.workspace.disk import write_whole
from mcp_app.workspace.models import Date, Timeframe

Cutoff = Callable[[], int | None]  # asked anew each time, since the operator may seal a holdout at any moment

CONFIG_FILE = "jesse-mcp.json"
_SHORT_VARIABLES = {"strategies_path": "JESSE_STRATEGIES_PATH", "database_url": "JESSE_DATABASE_URL"}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class JesseSettings(Section):
    project_path: Path
    strategies_path: Path = Path("strategies")
    database_url: SecretStr | None = None
    default_exchange: str = "Binance"
    default_fee: float = Field(0.001, ge=0, lt=1)


class Limits(Section):
    max_backtest_days: int = Field(1095, ge=1)
    max_optimization_trials: int = Field(500, ge=1)
    max_jesse_runs: int = Field(2000, ge=1)
    max_compiled_trials: int = Field(1_000_000, ge=1)
    max_scenarios: int = Field(1_000_000, ge=1)
    max_concurrent_backtests: int = Field(4, ge=1)
    max_strategy_file_size_kb: int = Field(100, ge=1)
    backtest_timeout_seconds: float = Field(300, gt=0)
    max_iterations: int = Field(50, ge=1)
    iteration_timeout_seconds: float = Field(600, gt=0)
    max_running_jobs: int = Field(32, ge=1)
    max_queued_requests: int = Field(64, ge=1)
    max_request_kb: int = Field(2048, ge=1)
    max_import_mb: int = Field(1024, ge=1)
    query_timeout_seconds: float = Field(30, gt=0)


class Safety(Section):
    require_oos_testing: bool = True
    min_trades_warning: int = Field(10, ge=0)
    overfitting_threshold: float = Field(0.5, ge=0)
    holdout_start: Date | None = None
    import_paths: list[Path] = [Path()]
    allowed_imports: list[str] | None = None
    allow_weak_isolation: bool = False


class HttpSettings(Section):
    token: SecretStr | None = None
    allowed_hosts: list[str] = []
    allowed_origins: list[str] = []


class DeskSettings(Section):
    exchange: str
    symbols: list[str] = Field(min_length=1)
    timeframe: Timeframe
    clock: Literal["replay", "live"] = "replay"
    start_date: Date | None = None
    end_date: Date | None = None
    initial_cash: float = Field(10_000, gt=0)
    fee: float | None = Field(None, ge=0, lt=1)
    costs: dict[str, Any] | None = None
    strategy: str | None = None
    recipe: Path | None = None
    max_positions: int | None = Field(None, ge=1)
    exchange_type: Literal["futures", "spot"] = "futures"
    leverage: int = Field(1, ge=1, le=125)
    leverage_mode: Literal["cross", "isolated"] = "cross"
    hyperparameters: dict[str, Any] = {}
    warm_up_candles: int = Field(240, ge=0, le=20_000)
    data_timeframes: list[Timeframe] = []
    position_cost: float = Field(100, gt=0)
    minute_estimated_time: float | None = Field(None, gt=0)
    permissions: list[str] | None = None
    mask: bool = False
    news_path: Path | None = None
    news_timezone: str = "UTC"
    news_day_first: bool | None = None
    web_news: bool = False
    stale_after_seconds: float = Field(180, gt=0)
    hooks: Path | None = None
    folder: Path | None = None

    @model_validator(mode="after")
    def _is_coherent(self) -> "DeskSettings":
        if self.start_date and self.end_date and self.end_date < self.start_date:
            raise ValueError("end_date is before start_date.")
        if self.exchange_type == "spot" and self.leverage != 1:
            raise ValueError("Spot markets have no leverage.")
        if self.mask and self.clock == "live":
            raise ValueError("mask is for replay desks: a live one has no history to remember.")
        if any(symbol.strip().upper() == "CASH" for symbol in self.symbols):
            raise ValueError("CASH is the account's own entry in position.jsonl. Import that symbol by another name.")
        return self


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="JESSE_MCP_", env_nested_delimiter="__", env_ignore_empty=True, extra="forbid", frozen=True
    )

    jesse: JesseSettings
    limits: Limits = Limits()
    safety: Safety = Safety()
    http: HttpSettings = HttpSettings()
    permissions: list[str] | None = None
    detail: Literal["full", "brief"] = "full"
    precompile: bool = True
    notify_url: SecretStr | None = None
    ray_address: str | None = None
    endpoints: dict[str, str] = {}
    desks: dict[str, DeskSettings] = {}

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings  # the file's values arrive as init arguments

    def path(self, path: Path | str) -> Path:
        """Resolve a path from the settings or a tool, which is relative to the workspace."""
        return (self.jesse.project_path / Path(path).expanduser()).resolve()

    @property
    def cutoff_ms(self) -> int | None:
        """When the sealed holdout starts."""
        return date_ms(self.safety.holdout_start) if self.safety.holdout_start else None

    @property
    def import_folders(self) -> list[Path]:
        return [self.path(folder) for folder in self.safety.import_paths]

    def public(self) -> dict[str, Any]:
        """The settings as JSON values, with secrets hidden."""
        shown = self.model_dump(mode="json")
        shown["endpoints"] = {name: _without_credentials(url) for name, url in self.endpoints.items()}
        shown["ray_address"] = self.ray_address and _without_credentials(self.ray_address)
        return shown


def find_workspace(flag: Path | None = None) -> tuple[Path, Path]:
    """Return the workspace and its settings file. Only the default folder's file may name another workspace."""
    named = flag or os.environ.get("JESSE_PROJECT_PATH") or os.environ.get("JESSE_MCP_JESSE__PROJECT_PATH")
    if named:
        workspace = Path(named).expanduser().resolve()
        return workspace, workspace / CONFIG_FILE
    from platformdirs import user_data_path

    home = user_data_path("jesse-mcp")
    section = read_config(home / CONFIG_FILE).get("jesse")
    moved = section.get("project_path") if isinstance(section, dict) else None
    workspace = (home / Path(str(moved or "")).expanduser()).resolve()
    return workspace, (workspace if (workspace / CONFIG_FILE).exists() else home) / CONFIG_FILE


def desk_folder(state_dir: Path, name: str) -> Path:
    return state_dir / "desks" / quote(name, safe="").replace(".", "%2E")


def read_config(file: Path, text: bytes = b"") -> dict[str, Any]:
    """``text`` is the file's content, if it has been read already."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for key, value in pairs:
            if key in values:
                raise InvalidInput(f"{file} has a duplicate name, '{key}'. Keep one of them.")
            values[key] = value
        return values

    try:
        text = text or file.read_bytes()
        values = json.loads(text, object_pairs_hook=without_repeats) if text.strip() else {}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except InvalidInput:
        raise
    except (ValueError, OSError, RecursionError) as error:
        raise InvalidInput(f"{file} cannot be read as JSON: {error}.") from None
    if not isinstance(values, dict):
        raise InvalidInput(f"{file} must hold one JSON object.")
    return values


def write_config(file: Path, values: dict[str, Any]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    write_whole(file.resolve(), f"{json.dumps(values, indent=2, ensure_ascii=False)}\n".encode())


def load_settings(workspace: Path, file: Path, text: bytes) -> Settings:
    values = read_config(file, text)
    if unknown := sorted(set(values) - set(Settings.model_fields)):
        raise InvalidInput(f"{file}: '{unknown[0]}' is no setting.{did_you_mean(unknown[0], Settings.model_fields)}")
    jesse = values.get("jesse") or {}
    if isinstance(jesse, dict):
        short = {key: os.environ[name] for key, name in _SHORT_VARIABLES.items() if os.environ.get(name)}
        values["jesse"] = {**jesse, **short, "project_path": workspace}
    try:
        settings = Settings(**values)
    except ValidationError as error:
        problems = "; ".join(_explain(problem) for problem in error.errors())
        raise InvalidInput(f"Bad settings in {file} or a JESSE_MCP_ variable: {problems}") from None
    except SettingsError as error:
        raise InvalidInput(f"A JESSE_MCP_ variable must hold JSON: {error}.") from None
    return settings.model_copy(update={"jesse": settings.jesse.model_copy(update={"project_path": workspace})})


def _explain(problem: Any) -> str:
    place = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{place}: {problem['msg'].removeprefix('Value error, ')}"
    section: Any = Settings.model_fields[problem["loc"][0]].annotation
    known = (get_args(section)[-1] if get_args(section) else section).model_fields
    return f"{place} is no setting.{did_you_mean(str(problem['loc'][-1]), known)}"


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl() if parts.netloc else url
