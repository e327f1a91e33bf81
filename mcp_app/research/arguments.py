"""The argument groups that tools share. Descriptions are short because each input schema must stay under 4 KB."""

import json
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from fastcore.errors import did_you_mean
from fastcore.times import date_ms, iso_date, timeframe_name


def _as_text(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, dict) else value


Date = Annotated[str, AfterValidator(lambda day: iso_date(date_ms(day)))]
Timeframe = Annotated[str, AfterValidator(timeframe_name)]
Symbol = Annotated[str, Field(min_length=1, max_length=64)]
Exchange = Annotated[str, Field(min_length=1, max_length=64)]
ResultId = Annotated[str, Field(min_length=1, max_length=64)]
StrategyText = Annotated[str, BeforeValidator(_as_text)]  # rules may arrive as an object


class Arguments(BaseModel):
    """Refuses unknown names, reads null as "not given", and accepts objects and lists as JSON text, or as "a, b"."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _as_clients_send_them(cls, given: Any) -> Any:
        given = _decoded(given)
        if not isinstance(given, dict):
            return given
        for name in given:
            if name not in cls.model_fields:
                hint = did_you_mean(name, cls.model_fields) or f" Known: {', '.join(cls.model_fields) or 'none'}."
                raise ValueError(f"Unknown argument '{name[:60]}'.{hint}")
        values = {name: _as_meant(value, cls.model_fields[name].annotation) for name, value in given.items()}
        return {name: value for name, value in values.items() if value is not None}


def _as_meant(value: Any, annotation: Any) -> Any:
    forms = _forms(annotation)
    origins = [get_origin(form) or form for form in forms]
    if not any(isinstance(origin, type) and issubclass(origin, dict | list | tuple | BaseModel) for origin in origins):
        return value
    value = _decoded(value)
    takes_words = any(get_origin(form) is list and _forms(get_args(form)[0]) == [str] for form in forms)
    if isinstance(value, str) and takes_words and str not in origins:
        return [word.strip() for word in value.split(",")] if value.strip() else None
    return value


def _forms(annotation: Any) -> list[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        return _forms(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return [form for member in get_args(annotation) for form in _forms(member)]
    return [annotation]


def _decoded(value: Any) -> Any:
    if not (isinstance(value, str) and value.lstrip().startswith(("{", "[", "null"))):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{value[:40]!r}… is not valid JSON: {error}") from None


class LongArguments(Arguments):
    """Makes the call a job, which answers with its id if it outlasts the wait."""

    wait_seconds: float = Field(45, ge=0, le=3600, description="After this, answers a job_id for job_get")


class RandomArguments(Arguments):
    seed: int = Field(0, ge=0, le=2**32 - 1, description="Same seed, same answer")
    cpu_cores: int | None = Field(None, ge=1, le=4096, description="Default: all")


class Page(Arguments):
    offset: int = Field(0, ge=0, le=10**9, description="Items to skip")
    limit: int = Field(20, ge=1, le=5000, description="Most items to return; fewer come if they would not fit")


class DataRoute(Arguments):
    symbol: Symbol
    timeframe: Timeframe
    exchange: Exchange | None = None


class TradingRoute(DataRoute):
    strategy: StrategyText


class RunArguments(Arguments):
    """What to run, on which market and with which account."""

    strategy: StrategyText | None = Field(None, description="A saved name, or Python or rules text")
    symbol: Symbol | None = Field(None, description="Such as BTC-USDT")
    timeframe: Timeframe | None = Field(None, description="1m 5m 15m 1h 4h 1D 1W…")
    exchange: Exchange | None = Field(None, description="Default: the one cached")
    starting_balance: float = Field(10_000, gt=0, le=10**12, description="In quote currency")
    fee: float | None = Field(None, ge=0, le=0.1, description="Per fill; 0.001 is 0.1%")
    exchange_type: Literal["futures", "spot"] = Field("futures", description="Spot cannot short")
    leverage: int = Field(1, ge=1, le=125, description="Futures only. Raises available_margin, not sizes")
    leverage_mode: Literal["cross", "isolated"] = Field("cross", description="Only isolated liquidates")
    hyperparameters: dict[str, Any] | None = Field(None, description="Values by name; may be partial")
    warm_up_candles: int = Field(240, ge=0, le=20_000, description="Bars before the start; the indicator window")
    data_routes: list[DataRoute] | None = Field(None, max_length=50, description="Other bars to read")
    routes: list[TradingRoute] | None = Field(None, max_length=50, description="In place of strategy and symbol")


class DateArguments(Arguments):
    start_date: Date = Field(description="YYYY-MM-DD, UTC")
    end_date: Date = Field(description="YYYY-MM-DD, included")


class EngineArguments(Arguments):
    engine: Literal["auto", "compiled", "jesse"] = Field("auto", description="auto: compiled if it can")


Objective = Literal[
    "sharpe", "sortino", "calmar", "omega", "serenity",
    "total_return", "cagr", "profit_factor", "win_rate", "expectancy",
]  # fmt: skip


class SearchArguments(EngineArguments, RandomArguments):
    """How to search for parameters."""

    objective: Objective = Field("sharpe", description="To maximise")
    optimal_trades: int | None = Field(None, ge=2, le=10**6, description="Fewer trades lower fitness")
    max_trials: int = Field(100, ge=1, le=10**9, description="Parameter sets to try")
    sampler: Literal["tpe", "random", "grid"] = Field("tpe", description="random is fastest")
