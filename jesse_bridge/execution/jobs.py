"""What is sent to a Jesse worker and what comes back, wherever the worker runs."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from fastcore.checks import Floats
from fastcore.errors import CodedError
from fastcore.fills import Fills
from fastcore.market import Account, Market
from fastcore.progress import Progress


class WorkerLost(CodedError):
    """A worker was killed, lost or never started. That says nothing about the task, which may be run again."""

    def __init__(self, message: str) -> None:
        super().__init__("execution_failed", message, worker_lost=True)


@dataclass(frozen=True)
class Task:
    """A call of ``run(payload, arrays)`` in ``jesse_bridge/worker/tasks/<handler>.py``, inside a confined child."""

    handler: str
    payload: Mapping[str, Any]
    arrays: Mapping[str, Floats] = field(default_factory=dict)  # never changed afterwards: a cluster sends each once
    timeout: float | None = None  # seconds; by default the executor's own
    size: float = 1  # how many times the executor's own timeout it may take


@dataclass(frozen=True)
class Reply:
    payload: dict[str, Any]
    arrays: dict[str, Floats] = field(default_factory=dict)


class Executor(Protocol):
    """Runs tasks on local workers or on a cluster. Cancelling ``progress`` kills the children; callers advance it."""

    @property
    def slots(self) -> int:
        """How many tasks run at once."""

    def run(self, task: Task, progress: Progress | None = None) -> Reply: ...

    def map(
        self, tasks: Iterable[Task], progress: Progress | None = None, cores: int | None = None
    ) -> Iterator[Reply | CodedError]:
        """Yield each task's reply or failure, in order, drawing on ``tasks`` only as slots come free."""

    def warm_up(self) -> None:
        """Begin loading Jesse, without waiting for it."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Route:
    source: str  # the strategy's Python text
    symbol: str
    timeframe: str


@dataclass(frozen=True)
class BacktestJob:
    """One ``jesse.research.backtest``. Symbols are the user's; the worker gives Jesse legal ones."""

    exchange: str
    account: Account
    routes: tuple[Route, ...]
    markets: tuple[Market, ...]
    data_routes: tuple[tuple[str, str], ...] = ()  # (symbol, timeframe)
    hyperparameters: Mapping[str, Any] | None = None  # may be partial: defaults and dna() fill the rest


@dataclass(frozen=True)
class BacktestOutcome:
    metrics: dict[str, Any]  # Jesse's own, untouched, NaN and infinity included
    trades: list[dict[str, Any]]  # Jesse's own, in its order, without the random ids
    equity: Floats  # Jesse's daily balances, the starting one first; present with no trades too
    equity_times: Floats  # ms at which each was sampled
    hyperparameters: dict[str, Any]  # the full set that the run used
    logs: list[str]  # the strategy's log lines and prints, capped
    hints: list[str]  # causes seen during the run that explain few or no trades
    seconds: float  # spent inside Jesse
    fills: Fills | None = None  # None in a result that was saved without them
    entries_scaled: int = 0  # of a portfolio: those that the wallet could pay for only in part
    entries_skipped: int = 0  # of a portfolio: those that it could not pay for
