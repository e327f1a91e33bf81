"""Rewrites a strategy that was written for an older Jesse, leaving its comments and layout as they are.

LibCST is slow to import and its parser is native code, so the rewriting itself runs in a worker.
"""

from dataclasses import dataclass

from fastcore.errors import CodedError
from fastcore.progress import Progress
from jesse_bridge.execution.jobs import Executor, Task
from jesse_bridge.strategies.porting.history import OLD_WORDS
from jesse_bridge.strategies.text import Strategy

__all__ = ["Change", "Port", "looks_old", "port"]


@dataclass(frozen=True)
class Change:
    line: int  # in the original
    change: str


@dataclass(frozen=True)
class Port:
    code: str  # the strategy's own file; as it was, if nothing could be changed
    changes: tuple[Change, ...]  # what was rewritten, and what is left to the author


def looks_old(strategy: Strategy) -> bool:
    """Whether it may use something that today's Jesse accepts but reads differently, or ignores."""
    return strategy.rules is None and bool(OLD_WORDS.search(strategy.code))


def port(strategy: Strategy, executor: Executor, progress: Progress | None = None) -> Port:
    """Port the strategy's own file. None of its code runs."""
    match executor.run(Task("port", {"source": strategy.source}, timeout=60), progress).payload:
        case {"code": str(code), "changes": list(changes)}:
            return Port(code, tuple(Change(*change) for change in changes))
    raise CodedError("execution_failed", "The worker's answer is not a port.")
