"""The one place that chooses an engine, holds the compiled one to Jesse, and falls back."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from fastcore.engine import PreparedMarket
from fastcore.errors import CodedError, InvalidInput, LimitExceeded
from fastcore.progress import Progress
from fastcore.search import Scores
from jesse_bridge.execution.indicator_columns import WorkerColumns
from jesse_bridge.execution.jobs import BacktestOutcome, Executor
from jesse_bridge.execution.scheduling import Scope
from mcp_app.research.evaluation.compiled import CompiledEngine, program_of
from mcp_app.research.evaluation.jesse import JesseEngine, Outcome, spoken, value_of
from mcp_app.research.evaluation.verification import Mismatch, Verifier
from mcp_app.research.models import Verification
from mcp_app.research.runs import Run
from mcp_app.workspace.settings import Limits

T = TypeVar("T")
_NUMBERS = re.compile(r"[-+.,:\d]+")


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
        self._sample: tuple[Run, Future[Outcome]] | None = None
        self._failures: list[str] = []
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

    def attempt(self, work: Callable[[], T], sample: Run | None = None) -> T:
        """Do ``work`` on the compiled engine. If that proves wrong or unable, or was not chosen, do it on Jesse.

        Jesse checks ``sample`` while the work goes on. A translation is always checked, by default on its own run.
        """
        if self.compiled:
            scope = Scope(self.progress)
            try:
                if sample or any(strategy.rules is None for strategy in self._run.strategies):
                    self._sample = (run := sample or self._run), self.jesse.begin(run.job, scope)
                done = work()
                self._verify_sample()
                return done
            except Mismatch as mismatch:
                self.why_jesse = f"It differed from Jesse: {mismatch}"
            except CodedError as error:
                if error.code != "not_compilable":
                    raise
                self.why_jesse = error.message
            finally:
                scope.cancel()
            self.compiled = self._sample = None
            self._failures.clear()
        try:
            return work()
        except LimitExceeded as error:
            if self.why_jesse:
                error.message += f" The compiled engine was not used. {self.why_jesse}"
                error.detail |= {"verification": self.verifier.describe()}
            raise

    def score(self, run: Run, trials: Sequence[Mapping[str, Any]], objective: str) -> Scores:
        """Run each set of parameters, advancing the call's progress. A strategy's failure is a score, not an error."""
        if self.compiled:
            return self.compiled.score(run, trials, objective)
        rows = []
        for outcome in self.jesse.backtest(run.with_parameters(trial).job for trial in trials):
            if isinstance(outcome, CodedError):
                self._failures.append(outcome.message)
                rows.append([np.nan, np.nan, np.nan, -1])
            else:
                rows.append(
                    [value_of(name, run, outcome) for name in (objective, "sharpe", "total_return", "total_trades")]
                )
        table = np.array(rows, dtype=np.float64).reshape(-1, 4)
        return Scores(table[:, 0], table[:, 1], table[:, 2], table[:, 3].astype(np.int64))

    def why_trials_failed(self) -> str:
        """The commonest reasons, each with its count. Messages that differ only in their numbers are one reason."""
        kinds = Counter(_NUMBERS.sub("", message) for message in self._failures)
        example = {_NUMBERS.sub("", message): message for message in reversed(self._failures)}
        return " ".join(f"{count:,} × {example[kind][:250]}" for kind, count in kinds.most_common(3))

    def confirm(self, claims: Sequence[Claim]) -> list[Outcome]:
        """Return Jesse's outcome for each claim. Raises ``Mismatch`` if the compiled engine's differs."""
        self.jesse.reserve(self._run, len(claims))
        outcomes = list(self.jesse.backtest(claim.run.job for claim in claims))
        self._verify_sample()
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

    def _verify_sample(self) -> None:
        if sample := self._sample:
            self._sample = None
            self.verify(Claim(sample[0]), sample[1].result())

    def warnings(self) -> list[str]:
        if not self.why_jesse:
            return []
        seconds = self.jesse.estimate_seconds(self._run, 100)
        pace = f"Jesse takes about {spoken(seconds)} for every 100 runs over the whole range."
        return [f"The compiled engine was not used. {self.why_jesse} {pace}"]
