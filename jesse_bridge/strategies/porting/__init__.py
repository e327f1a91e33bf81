"""Rewrites a strategy that was written for an older Jesse, leaving its comments and layout as they are.

LibCST is slow to import and its parser is native code, so the rewriting itself runs in a worker.
"""

from dataclasses import dataclass, replace

from fastcore.errors import Cancelled, CodedError
from fastcore.progress import Progress
from jesse_bridge.execution.jobs import Executor, Task, WorkerLost
from jesse_bridge.strategies.bundles import unpack
from jesse_bridge.strategies.porting.history import OLD_WORDS, Change
from jesse_bridge.strategies.text import Strategy, parse_code

__all__ = ["Change", "Port", "looks_old", "port"]


@dataclass(frozen=True)
class Port:
    strategy: Strategy  # as it was, if nothing could be changed
    changes: tuple[Change, ...] = ()  # what was rewritten, and what is left to the author


def looks_old(strategy: Strategy) -> bool:
    """Whether it may use something that today's Jesse accepts but reads differently, or ignores."""
    bundle = unpack(strategy.source)
    return any(map(OLD_WORDS.search, (bundle.code, *bundle.modules.values())))


def port(strategy: Strategy, executor: Executor, progress: Progress | None = None) -> Port:
    """Port the files in a strategy's own folder, and name what its other modules need. None of its code runs."""
    try:
        parse_code(strategy.code)
    except CodedError:  # validation names the line
        return Port(strategy)
    if strategy.rules is not None:
        return Port(strategy)
    try:
        answer = executor.run(Task("port", {"source": strategy.source}, timeout=60), progress).payload
    except CodedError as error:
        if isinstance(error, Cancelled | WorkerLost) or error.code == "permission_denied":
            raise
        return Port(strategy, (Change(1, f"Not ported: the text could not be rewritten. {error.message}", False),))
    return Port(replace(strategy, source=answer["source"]), tuple(Change(*change) for change in answer["changes"]))
