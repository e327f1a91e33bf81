"""List, read, write and validate strategies."""

from __future__ import annotations

import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from fastcore.errors import CodedError, InvalidInput
from mcp_app.research.arguments import Page
from mcp_app.tools.call import Call
from mcp_app.tools.registry import resource, tool
from mcp_app.workspace.encoding import PAGE_BYTES, page_of, size_of
from mcp_app.workspace.models import Arguments, Timeframe

if TYPE_CHECKING:
    from jesse_bridge.strategies import Strategy
    from jesse_bridge.strategies.validation import Validation

Name = Annotated[str, Field(min_length=1, max_length=200)]
_TEST_STRATEGY = re.compile(r"Test(?![a-z])|test_")
_DRY_RUN_SECONDS = 20


class ListArguments(Page):
    include_test_strategies: bool = Field(False, description="Also those named like Test01 or TestOrders")
    limit: int = Field(100, ge=1, le=5000, description="Most strategies to return; fewer come if they would not fit")


class ReadArguments(Arguments):
    name: Name = Field(description="From strategy_list")
    version: int | None = Field(None, ge=1, le=10**9, description="An earlier version; default: the current file")
    offset: int = Field(0, ge=0, le=10**9, description="Characters of code to skip, from next_offset of a long file")
    limit: int = Field(10**6, ge=1, le=10**6, description="Most characters of code; fewer come if they would not fit")


class TextArguments(Arguments):
    code: str | None = Field(None, description="Python: a class that extends jesse.strategies.Strategy")
    rules: dict[str, Any] | None = Field(None, description="In place of code; see strategy_write for the form")
    timeframe: Timeframe = Field("1h", description="For the dry run")
    exchange_type: Literal["futures", "spot"] = Field("futures", description="For the dry run; spot has more rules")
    warm_up_candles: int = Field(240, ge=0, le=20_000, description="The indicator window to check periods against")


class ValidateArguments(TextArguments):
    name: Name | None = Field(None, description="A saved strategy to check, or the name that the text is meant for")


class WriteArguments(TextArguments):
    name: Name = Field(description="Letters, digits and _; give the class the same name")
    overwrite: bool = Field(False, description="Replace an existing strategy; the old version is kept")
    parent: Name | None = Field(None, description="The saved strategy that this is a variation of")


@tool("strategies", read_only=True)
def strategy_list(call: Call, args: ListArguments) -> dict[str, Any]:
    """List the saved strategies with their hyperparameters. Next: strategy_read, or backtest with a name."""
    every = call.app.strategies.names()
    names = [name for name in every if args.include_test_strategies or not _TEST_STRATEGY.match(name)]
    wanted = range(args.offset, args.offset + args.limit)
    listed = [_listing(call, name) if index in wanted else None for index, name in enumerate(names)]
    shown, page = page_of(listed, args.offset, args.limit)
    hidden = {"test_strategies_hidden": len(every) - len(names)} if len(every) > len(names) else {}
    return {"strategies": shown, **page, **hidden}


@tool("strategies", read_only=True)
def strategy_read(call: Call, args: ReadArguments) -> dict[str, Any]:
    """Read a strategy's Python, its rules if it was written as rules, and its hyperparameters.

    A long file comes in pieces: repeat with offset=next_offset. To change it, call strategy_write with overwrite.
    """
    from jesse_bridge.strategies.bundles import unpack

    files = call.app.strategies
    strategy = files.read(args.name, args.version)
    data = {
        **_summary(call, args.name, strategy),
        "version": args.version or files.version_of(strategy),
        "versions": files.version_count(args.name),
        **({"rules": strategy.rules} if strategy.rules else {}),
        **({"modules": sorted(modules)} if (modules := unpack(strategy.source).modules) else {}),
    }
    code = strategy.code
    piece = code[args.offset : args.offset + args.limit]
    room = max(PAGE_BYTES - size_of(data), 2000)
    while size_of(piece) > room:
        piece = piece[: len(piece) * 9 // 10]
    stop = args.offset + len(piece)
    return {**data, "code": piece, "next_offset": stop if stop < len(code) else None}


@tool("strategies", read_only=False)
def strategy_write(call: Call, args: WriteArguments) -> dict[str, Any]:
    """Validate and save a strategy, as Jesse Python (code) or as rules, which always search at compiled speed.
    Invalid text is not saved. Next: backtest.

    Rules: {"parameters":{"fast":{"type":"int","min":5,"max":50,"default":12}},"indicators":{"f":"ema(fast)",
    "s":"ema(100)"},"long":{"entry":"crossed_above(f, s) and rsi(14) < 70","exit":"f < s or bars_held >= 48",
    "stop_loss":"entry_price - 2 * atr(14)"},"qty":"size_to_qty(0.5 * balance, close, 6)"}

    "short" is like "long"; a side may add take_profit, trailing_stop and price (a limit or stop entry): all are prices,
    not distances. Expressions are Python over parameters, indicators, open, high, low, close, volume, hour, weekday,
    balance, available_margin, fee_rate, entry_price and bars_held, with abs, min, max, crossed_below, risk_to_qty, and
    x[n] for n bars ago.
    Indicators are Jesse's without the candles (see get_indicators): bollinger_bands(20).upperband,
    ema(50, timeframe="4h").
    """
    files = call.app.strategies
    files.check_writable(args.name, args.overwrite)
    relatives = [files.read(args.parent)] if args.parent else []
    strategy, report = _validate(call, args, args.name)
    checks = ("syntax_valid", "imports_valid", "class_structure_valid", "errors", "warnings", "dry_run")
    validation = {key: value for key, value in asdict(report).items() if key in checks}
    if not strategy or not report.valid:
        raise CodedError("invalid_strategy", f"{args.name} was not saved. {report.errors[0]}", validation=validation)
    compilation = _compilation(strategy)
    version = files.write(args.name, strategy, args.overwrite)
    # The file that was replaced may have been written by hand, and so never have been linked to this name.
    relatives += [files.read(args.name, version - 1)] if version > 1 else []
    call.app.ledger.register(strategy, *relatives)
    return {
        "name": args.name,
        "path": str(files.path(args.name)),
        "version": version,
        "validation": validation,
        "hyperparameters": report.hyperparameters,
        **compilation,
    }


@tool("strategies", read_only=True)
def strategy_validate(call: Call, args: ValidateArguments) -> dict[str, Any]:
    """Check code, rules or a saved strategy without saving: syntax, imports, Jesse's known traps, and a dry run on
    synthetic candles. It counts as no trial.

    compilable says whether optimize and the robustness tools can use the fast engine; compile_blockers says what to
    rewrite if not. Next: strategy_write.
    """
    strategy, report = _validate(call, args, args.name)
    compilation = _compilation(strategy) if strategy and report.syntax_valid else {}
    return {
        "valid": report.valid,
        **asdict(report),
        "has_hyperparameters": bool(report.hyperparameters),
        "compilable": report.valid and compilation["compilable"],
        "compile_blockers": compilation.get("compile_blockers", []),
    }


@resource("strategies://list", "strategies", like="strategy_list")
def saved_strategies(call: Call) -> dict[str, Any]:
    """The saved strategies and their hyperparameters."""
    return strategy_list(call, ListArguments.model_validate({}))


@resource("strategies://{name}", "strategies", like="strategy_read")
def saved_strategy(call: Call, name: str) -> dict[str, Any]:
    """One strategy's code, rules and hyperparameters."""
    return strategy_read(call, ReadArguments.model_validate({"name": name}))


def _validate(call: Call, args: TextArguments, name: str | None) -> tuple[Strategy | None, Validation]:
    from fastcore.market import Account
    from jesse_bridge.strategies.dry_run import Conditions
    from jesse_bridge.strategies.validation import Validation, validate

    files = call.app.strategies
    try:
        if args.code is not None and args.rules is None:
            strategy = files.from_code(args.code, name)
        elif args.rules is not None and args.code is None:
            strategy = files.from_rules(args.rules, name)
        elif args.code is None and name and isinstance(args, ValidateArguments):
            strategy = files.read(name)
        else:
            raise InvalidInput("Pass either code (Python) or rules (an object), and not both.")
    except CodedError as error:
        if error.code != "invalid_strategy":
            raise
        return None, Validation(errors=[error.message])
    account = Account(exchange_type=args.exchange_type, warm_up_candles=args.warm_up_candles)
    timeout = min(_DRY_RUN_SECONDS, call.app.settings.limits.backtest_timeout_seconds)
    return strategy, validate(strategy, call.app.executor, Conditions(args.timeframe, account, timeout), call.progress)


def _compilation(strategy: Strategy) -> dict[str, Any]:
    from jesse_bridge.compiling import compile_strategy

    compiled = compile_strategy(strategy)
    return {"compilable": compiled.program is not None, "compile_blockers": list(map(asdict, compiled.blockers))}


def _listing(call: Call, name: str) -> dict[str, Any]:
    try:
        return _summary(call, name, call.app.strategies.read(name))
    except CodedError as error:
        return _entry(name, call.app.strategies.path(name), []) | {"error": error.message}


def _summary(call: Call, name: str, strategy: Strategy) -> dict[str, Any]:
    """A broken strategy is still listed and read, with its error."""
    from jesse_bridge.strategies import declared_hyperparameters

    path = call.app.strategies.path(name)
    try:
        return _entry(name, path, declared_hyperparameters(strategy, call.app.executor, call.progress))
    except CodedError as error:
        call.progress.check()
        return _entry(name, path, []) | {"error": error.message}


def _entry(name: str, path: Path, declared: list[dict[str, Any]]) -> dict[str, Any]:
    entries = [entry | {key: entry.get(key) for key in ("min", "max", "options", "default")} for entry in declared]
    return {"name": name, "path": str(path), "has_hyperparameters": bool(declared), "hyperparameters": entries}
