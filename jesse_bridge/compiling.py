"""Whether a strategy can run on the compiled engine, and its program if it can."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from fastcore.rules import parse_rules
from fastcore.tree import Program
from jesse_bridge.translate import Blocker, translate

if TYPE_CHECKING:
    from jesse_bridge.strategies import Strategy

__all__ = ["Blocker", "Compilation", "compile_source", "compile_strategy"]


@dataclass(frozen=True)
class Compilation:
    """A program, or else at least one blocker."""

    program: Program | None
    blockers: tuple[Blocker, ...] = ()


def compile_strategy(strategy: Strategy, timeframe: str | None = None) -> Compilation:
    """Given the route's timeframe, the program is for that alone, and reads no candles that only others would."""
    if strategy.rules is not None:
        return Compilation(parse_rules(strategy.rules))
    return compile_source(strategy.source, timeframe)


@lru_cache(maxsize=64)
def compile_source(source: str, timeframe: str | None = None) -> Compilation:
    """Translate a strategy's Python, with any project modules bundled into it, without running it."""
    result = translate(source, timeframe)
    return Compilation(result) if isinstance(result, Program) else Compilation(None, result)
