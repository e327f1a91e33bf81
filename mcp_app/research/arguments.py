"""The argument groups that tools share. Descriptions are short because each input schema must stay under 4 KB."""

import json
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from mcp_app.workspace.models import Arguments, Date, Timeframe, decoded


def _as_text(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, dict) else value


def _all_as_a_word(value: Any) -> Any:
    return "all" if value == ["all"] else value


MAX_SYMBOLS = 1000  # in one call

Symbol = Annotated[str, Field(min_length=1, max_length=64)]
Symbols = Annotated[Annotated[list[Symbol], Field(min_length=1)] | Literal["all"], BeforeValidator(_all_as_a_word)]
Exchange = Annotated[str, Field(min_length=1, max_length=64)]
ResultId = Annotated[str, Field(min_length=1, max_length=64)]
StrategyText = Annotated[str, BeforeValidator(_as_text)]  # rules may arrive as an object


class LongArguments(Arguments):
    """Makes the call a job, which answers with its id if it outlasts the wait."""

    wait_seconds: float = Field(45, ge=0, le=3600, description="Past this, it answers a job_id")
    detail: Literal["full", "brief"] | None = Field(None, description="brief: a sentence and key figures")


class RandomArguments(Arguments):
    seed: int = Field(0, ge=0, le=2**32 - 1, description="Same seed, same answer")
    cpu_cores: int | None = Field(None, ge=1, le=4096, description="Cores to use")


class Page(Arguments):
    offset: int = Field(0, ge=0, le=10**9, description="Items to skip")
    limit: int = Field(20, ge=1, le=5000, description="Most items to return; fewer come if they would not fit")


class DataRoute(Arguments):
    symbol: Symbol
    timeframe: Timeframe
    exchange: Exchange | None = None


class TradingRoute(DataRoute):
    strategy: StrategyText


def _slippage(value: Any) -> Any:
    if value != "auto" and not 0 <= _number(value, "basis points, or 'auto'") < 10_000:
        raise ValueError(f"Slippage is a cost, so it cannot be negative. Give 0 to 9,999 basis points, not {value}.")
    return value


def _funding(value: Any) -> Any:
    if value not in ("stored", "none") and not abs(_number(value, "a rate per 8 hours, 'stored' or 'none'")) <= 0.1:
        raise ValueError(f"The rate is a fraction of at most 0.1, not a percent: 0.0001 is 0.01%. It was {value}.")
    return value


def _number(value: Any, wanted: str) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool):
            return float(value)
    raise ValueError(f"Give {wanted}, not {repr(value)[:40]}.")


class CostArguments(Arguments):
    slippage_bps: Annotated[float | Literal["auto"], BeforeValidator(_slippage)] | None = None
    funding: Annotated[float | Literal["stored", "none"], BeforeValidator(_funding)] | None = Field(
        None, description="Or a rate per 8h"
    )
    maker_fee: float | None = Field(None, ge=-0.01, le=0.1)


class MarketArguments(Arguments):
    """Which market to run on, and with which account."""

    symbol: Symbol | None = Field(None, description="Such as BTC-USDT")
    symbols: Symbols | None = Field(None, description="In place of symbol: trade each from one wallet")
    max_positions: int | None = Field(None, ge=1, le=MAX_SYMBOLS, description="Of symbols, held at once")
    timeframe: Timeframe | None = Field(None, description="Such as 5m, 1h, 1D")
    exchange: Exchange | None = Field(None, description="Default: the one cached")
    starting_balance: float = Field(10_000, gt=0, le=10**12, description="In quote currency")
    fee: float | None = Field(None, ge=0, le=0.1, description="Per fill; 0.001 is 0.1%")
    costs: CostArguments | None = Field(None, description="For `net`; searches then rank by it")
    exchange_type: Literal["futures", "spot"] = Field("futures", description="Spot cannot short")
    leverage: int = Field(1, ge=1, le=125, description="Futures only; raises margin, not sizes")
    leverage_mode: Literal["cross", "isolated"] = Field("cross", description="Only isolated liquidates")
    hyperparameters: dict[str, Any] | None = Field(None, description="Values by name; may be partial")
    warm_up_candles: int = Field(240, ge=0, le=20_000, description="Prior bars; the indicator window")
    data_routes: list[DataRoute] | None = Field(None, max_length=50, description="Other bars to read")


class _StrategyArguments(Arguments):
    strategy: StrategyText | None = Field(None, description="A saved name, or Python or rules text")
    routes: list[TradingRoute] | None = Field(None, max_length=50, description="In place of strategy and symbol")

    @model_validator(mode="before")
    @classmethod
    def _with_routes_config(cls, given: Any) -> Any:
        """Take what ``create_pairs_strategy`` answered as it was given: under its own name, or as ``routes``."""
        if not isinstance(given := decoded(given), dict):
            return given
        given = dict(given)
        config = decoded(given.pop("routes_config", None))
        if config is None and isinstance(routes := decoded(given.get("routes")), dict) and "routes" in routes:
            config, given["routes"] = routes, None
        if config is None:
            return given
        if not (isinstance(config, dict) and "routes" in config and config.keys() <= {"routes", "data_routes"}):
            raise ValueError("routes_config holds `routes` and `data_routes`, as create_pairs_strategy gave it.")
        if twice := [name for name in config if config[name] and given.get(name)]:
            raise ValueError(f"routes_config has `{twice[0]}` already. Give only one of the two.")
        return given | {name: value for name, value in config.items() if value}


class RunArguments(MarketArguments, _StrategyArguments):
    """What to run, on which market and with which account."""


class DateArguments(Arguments):
    start_date: Date = Field(description="First day: YYYY-MM-DD")
    end_date: Date = Field(description="Last day: YYYY-MM-DD")


class EngineArguments(Arguments):
    engine: Literal["auto", "compiled", "jesse"] = Field("auto", description="auto: compiled if it can")


Objective = Literal[
    "sharpe", "sortino", "calmar", "omega", "serenity",
    "total_return", "cagr", "profit_factor", "win_rate", "expectancy",
]  # fmt: skip


class SearchArguments(EngineArguments, RandomArguments):
    """How to search for parameters."""

    objective: Objective = Field("sharpe", description="What to maximise")
    optimal_trades: int | None = Field(None, ge=2, le=10**6, description="Fewer trades lower fitness")
    max_trials: int = Field(100, ge=1, le=10**9, description="Parameter sets to try")
    sampler: Literal["tpe", "random", "grid"] = Field("tpe", description="tpe learns; random is fastest")
    constraints: list[str] | None = Field(None, max_length=50, description='Such as ["slow >= 2 * fast"]')
