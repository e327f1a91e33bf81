"""Requests and results of the tools that list, read, validate and write strategies."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from mcp_app.research.arguments import Page
from mcp_app.research.models import Paged
from mcp_app.workspace.models import Arguments, Data, Result, Timeframe

Name = Annotated[str, Field(min_length=1, max_length=200)]


class ListArguments(Page):
    include_test_strategies: bool = Field(False, description="Also list strategies named like Test01 or TestOrders")
    limit: int = Field(100, ge=1, le=5000, description="Most strategies to return; fewer come if they would not fit")


class ReadArguments(Arguments):
    name: Name = Field(description="A saved strategy, from strategy_list")
    version: int | None = Field(None, ge=1, le=10**9, description="An earlier version; default: the current file")
    offset: int = Field(0, ge=0, le=10**9, description="Characters of code to skip, from next_offset of a long file")
    limit: int = Field(10**6, ge=1, le=10**6, description="Most characters of code; fewer come if they would not fit")


class TextArguments(Arguments):
    code: str | None = Field(None, description="Python: a class that extends jesse.strategies.Strategy")
    rules: dict[str, Any] | None = Field(None, description="Rules in place of code; strategy_write shows their form")
    timeframe: Timeframe = Field("1h", description="The bars of the dry run")
    exchange_type: Literal["futures", "spot"] = Field("futures", description="The dry run's market; spot is stricter")
    warm_up_candles: int = Field(240, ge=0, le=20_000, description="The indicator window to check periods against")


class ValidateArguments(TextArguments):
    name: Name | None = Field(None, description="A saved strategy to check, or the name that the text is meant for")


class WriteArguments(TextArguments):
    name: Name = Field(description="The strategy's name: letters, digits and _. Give the class the same one")
    overwrite: bool = Field(False, description="Replace an existing strategy; the old version is kept")
    parent: Name | None = Field(None, description="The saved strategy that this is a variation of")
    port: bool = Field(
        False,
        description="Rewrite code for an older Jesse (with no code, the saved strategy); the original stays a version",
    )


class Hyperparameter(Data):
    """An entry of Jesse's ``hyperparameters()``, with any other keys that its author gave it."""

    model_config = ConfigDict(extra="allow")

    name: str
    type: Literal["int", "float", "categorical"]
    min: Any = None
    max: Any = None
    options: Any = None
    default: Any = None


class StrategyEntry(Data):
    name: str
    path: str
    has_hyperparameters: bool
    hyperparameters: list[Hyperparameter]
    error: str | None = None  # a broken strategy is still listed and read


class StrategyList(Paged):
    strategies: list[StrategyEntry]
    test_strategies_hidden: int = 0


class StrategyCode(StrategyEntry, Result):
    version: int | None
    versions: int
    rules: dict[str, Any] | None = None
    modules: list[str] = []
    code: str
    next_offset: int | None


class DryRunSummary(Data):
    timeframe: str
    completed: bool
    trades: int


class Checks(Data):
    """A ``*_valid`` flag is true only if its check ran and passed."""

    syntax_valid: bool
    imports_valid: bool
    class_structure_valid: bool
    errors: list[str]
    warnings: list[str]
    dry_run: DryRunSummary | None


class CompileBlocker(Data):
    line: int | None
    reason: str
    rewrite: str


class Compilability(Data):
    compilable: bool
    compile_blockers: list[CompileBlocker]


class PortChange(Data):
    line: int  # in the original
    change: str
    file: str | None = None  # if it is not the strategy's own


class ValidationResult(Compilability, Checks, Result):
    """Describes the text as it was given. ``port_errors`` are those that are left in ``ported_code``."""

    valid: bool
    detected_indicators: list[str]
    has_hyperparameters: bool
    hyperparameters: list[Hyperparameter]
    ported_code: str | None = None
    port_changes: list[PortChange] = []
    port_errors: list[str] = []


class WriteResult(Compilability, Result):
    name: str
    path: str
    version: int
    validation: Checks
    hyperparameters: list[Hyperparameter]
    port_changes: list[PortChange] = []


class IndicatorArguments(Page):
    category: Literal["trend", "momentum", "volatility", "volume", "all"] = Field("all", description="Kind to list")
    search: str | None = Field(None, max_length=200, description="Words to find in the name or description")
    name: str | None = Field(None, max_length=200, description="One indicator, with its notes; such as rsi")
    limit: int = Field(10, ge=1, le=5000, description="Most to describe in full; fewer come if they would not fit")


class IndicatorEntry(Data):
    name: str
    function: str
    category: str
    description: str
    parameters: list[dict[str, Any]]
    returns: str
    example: str
    rules_example: str = ""
    notes: str = ""


class Indicators(Paged):
    indicators: list[IndicatorEntry]
    names: list[str]


class IndicatorTitle(Data):
    name: str
    category: str
    description: str


class IndicatorTitles(Result):
    indicators: list[IndicatorTitle]
