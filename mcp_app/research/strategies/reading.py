"""List and read the saved strategies."""

import re
from pathlib import Path
from typing import Any

from fastcore.errors import Cancelled, CodedError
from fastcore.progress import Progress
from jesse_bridge.execution.jobs import Executor
from jesse_bridge.strategies import StrategyFiles, declared_hyperparameters, unpack
from mcp_app.research.strategies.models import (
    Hyperparameter,
    ListArguments,
    ReadArguments,
    StrategyCode,
    StrategyEntry,
    StrategyList,
)
from mcp_app.workspace.encoding import PAGE_BYTES, page_of, size_of

_TEST_STRATEGY = re.compile(r"Test(?![a-z])|test_")
_ALWAYS_SHOWN = dict.fromkeys(("min", "max", "options", "default"))


def list_strategies(args: ListArguments, files: StrategyFiles, executor: Executor, progress: Progress) -> StrategyList:
    every = files.names()
    names = [name for name in every if args.include_test_strategies or not _TEST_STRATEGY.match(name)]
    wanted = range(args.offset, args.offset + args.limit)
    listed: list[Any] = [i in wanted and _entry(name, None, files, executor, progress) for i, name in enumerate(names)]
    shown, page = page_of(listed, args.offset, args.limit)
    result, hidden = StrategyList(strategies=shown, **page), len(every) - len(names)
    return result.replace(test_strategies_hidden=hidden) if hidden else result


def read_strategy(args: ReadArguments, files: StrategyFiles, executor: Executor, progress: Progress) -> StrategyCode:
    strategy = files.read(args.name, args.version)
    optional: dict[str, Any] = {"rules": strategy.rules, "modules": sorted(unpack(strategy.source).modules)}
    about = StrategyCode(
        **_entry(args.name, args.version, files, executor, progress).given(),
        version=args.version or files.version_of(strategy),
        versions=files.version_count(args.name),
        **{name: value for name, value in optional.items() if value},
        code="",
        next_offset=None,
    )
    code, room = strategy.code, max(PAGE_BYTES - size_of(about), 2000)
    piece = code[args.offset : args.offset + args.limit]
    while size_of(piece) > room:
        piece = piece[: len(piece) * 9 // 10]
    stop = args.offset + len(piece)
    return about.replace(code=piece, next_offset=stop if stop < len(code) else None)


def _entry(
    name: str, version: int | None, files: StrategyFiles, executor: Executor, progress: Progress
) -> StrategyEntry:
    try:
        return _described(
            name, files.path(name), declared_hyperparameters(files.read(name, version), executor, progress)
        )
    except Cancelled:
        raise
    except CodedError as error:
        return _described(name, files.path(name), []).replace(error=error.message)


def _described(name: str, path: Path, declared: list[dict[str, Any]]) -> StrategyEntry:
    entries = [Hyperparameter.model_validate(_ALWAYS_SHOWN | entry) for entry in declared]
    return StrategyEntry(name=name, path=str(path), has_hyperparameters=bool(entries), hyperparameters=entries)
