"""The one place that chooses an engine, holds the compiled one to Jesse, and falls back."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from fastcore.engine import PreparedMarket
from fastcore.errors import CodedError, InvalidInput, LimitExceeded
from fastcore.progress import Progress
from fastcore.search import Scores
from jesse_bridge.execution.indicator_columns import WorkerColumns
from jesse_bridge.execution.jobs import BacktestOutcome, Executor
from mcp_app.research.evaluation.compiled import CompiledEngine, program_of
from mcp_app.research.evaluation.jesse import JesseEngine, Outcome, spoken, value_of
from mcp_app.research.evaluation.verification import Mismatch, Verifier
from mcp_app.research.models import Verification
from mcp_app.research.runs import Run
from mcp_app.workspace.settings import Limits

T = TypeVar("T")


@dataclass(frozen=True)
class Engines:
    """What one call has to run things with."""

    limits: Limits
    executor: Executor
    columns: WorkerColumns
    progress: Progress

    def choose(self, run: Run, wanted: str = "auto", cores: int | None = None) -> "Evaluator":
        """``wanted`` is a tool's ``engine`` argument."""
        return Evaluator(self, run, wanted, cores)

    def jesse(self, cores: int | None = None) -> JesseEngine:
        return JesseEngine(self.limits, self.executor, self.progress, cores)


@dataclass(frozen=True)
class Claim:
    """A run for Jesse to confirm, and what the compiled engine has said of it."""

    run: Run
    figures: Mapping[str, float] = field(default_factory=dict)  # the very numbers relied on: objectives, total_trades
    market: Callable[[], PreparedMarket] | None = None  # as it was simulated, if not from the run's own candles


class Evaluator:
    """Evaluates one run's strategies. ``compiled`` is None, with the reason in ``why_jesse``, if Jesse must."""

    def __init__(self, engines: Engines, run: Run, wanted: str, cores: int | None) -> None:
        self._run = run
        self.progress = engines.progress
        self.jesse = engines.jesse(cores)
        self.verifier = Verifier()
        self.compiled: CompiledEngine | None = None
        self.why_jesse: str | None = None
        if wanted == "jesse":
            return
        try:
            self.compiled = CompiledEngine(program_of(run), engines.columns, engines.progress, cores)
            self.compiled.prepare(run)
        except CodedError as error:
            if error.code != "not_compilable":
                raise
            if wanted == "compiled":
                message = f"The compiled engine cannot run this: {error.message} Use engine='auto' or 'jesse'."
                raise InvalidInput(message, **error.detail) from None
            self.compiled, self.why_jesse = None, error.message

    @property
    def engine(self) -> str:
        return (self.compiled or self.jesse).name

    @property
    def batch_size(self) -> int:
        return (self.compiled or self.jesse).batch_size

    @property
    def verification(self) -> Verification | None:
        return self.verifier.describe() if self.compiled or self.verifier.checked else None

    def attempt(self, work: Callable[[], T]) -> T:
        """Do ``work`` on the current engine. If the compiled one proves wrong or unable, do it again on Jesse."""
        if self.compiled:
            try:
                if self._run.strategies[0].rules is None:
                    self.progress.stage("Checking the translation against Jesse")
                    self.confirm([Claim(self._run)])
                return work()
            except Mismatch as mismatch:
                self.why_jesse = f"It differed from Jesse: {mismatch}"
            except CodedError as error:
                if error.code != "not_compilable":
                    raise
                self.why_jesse = error.message
            self.compiled = None
        try:
            return work()
        except LimitExceeded as error:
            if self.why_jesse:
                error.message += f" The compiled engine was not used. {self.why_jesse}"
                error.detail |= {"verification": self.verifier.describe()}
            raise

    def score(self, run: Run, trials: Sequence[Mapping[str, Any]], objective: str) -> Scores:
        """Run each set of parameters, advancing the call's progress. A failed trial is a score, not an error."""
        if self.compiled:
            return self.compiled.score(run, trials, objective)
        rows = []
        for outcome in self.jesse.backtest(run.with_parameters(trial).job for trial in trials):
            if isinstance(outcome, CodedError):
                rows.append([np.nan, np.nan, np.nan, -1])
            else:
                values = [value_of(name, run, outcome) for name in (objective, "sharpe", "total_return")]
                rows.append([*values, len(outcome.trades)])
        table = np.array(rows, dtype=np.float64)
        return Scores(table[:, 0], table[:, 1], table[:, 2], table[:, 3].astype(np.int64))

    def confirm(self, claims: Sequence[Claim]) -> list[Outcome]:
        """Return Jesse's outcome for each claim. Raises ``Mismatch`` if the compiled engine's differs."""
        self.jesse.reserve(claims[0].run, len(claims))
        outcomes = list(self.jesse.backtest(claim.run.job for claim in claims))
        for claim, outcome in zip(claims, outcomes, strict=True):
            self.verify(claim, outcome)
        return outcomes

    def verify(self, claim: Claim, outcome: Outcome) -> None:
        """Hold a claim to an outcome that Jesse has already given: the same trades, equity and figures."""
        if self.compiled:
            figures = {
                name: (ours, value_of(name, claim.run, outcome) if isinstance(outcome, BacktestOutcome) else math.nan)
                for name, ours in claim.figures.items()
            }
            self.verifier.require(self.compiled.simulate(claim.run, claim.market and claim.market()), outcome, figures)

    def warnings(self) -> list[str]:
        if not self.why_jesse:
            return []
        seconds = self.jesse.estimate_seconds(self._run, 100)
        pace = f"Jesse takes about {spoken(seconds)} for every 100 runs over the whole range."
        return [f"The compiled engine was not used. {self.why_jesse} {pace}"]
