"""The one place that chooses an engine, holds the compiled one to Jesse, and falls back."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from fastcore.checks import Ints
from fastcore.engine import PreparedMarket
from fastcore.errors import CodedError, InvalidInput, LimitExceeded
from fastcore.progress import Progress
from fastcore.search import Scores
from jesse_bridge.execution.indicator_columns import WorkerColumns
from jesse_bridge.execution.jobs import BacktestOutcome, Executor
from jesse_bridge.execution.scheduling import Scope
from mcp_app.research.evaluation.compiled import CompiledEngine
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
        self._failures: Counter[str] = Counter()
        self._declined: Counter[str] = Counter()
        self._has_followed = False
        if wanted == "jesse":
            return
        try:
            self.compiled = CompiledEngine(run, engines.columns, engines.progress, cores)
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
            self._declined.clear()
        try:
            return work()
        except LimitExceeded as error:
            if self.why_jesse:
                error.message += f" The compiled engine was not used. {self.why_jesse}"
                error.detail |= {"verification": self.verifier.describe()}
            raise

    def score(self, run: Run, trials: Sequence[Mapping[str, Any]], objective: str) -> Scores:
        """Run each set of parameters, advancing the call's progress. A strategy's failure is a score, not an error.

        Jesse runs the trials that the compiled engine could not follow, unless it follows none of the first.
        """
        names = (objective, "sharpe", "total_return")
        table = np.full((len(trials), len(names) + 1), [np.nan, np.nan, np.nan, -1])
        for_jesse = list(range(len(trials)))
        if self.compiled:
            order = _by_periods(trials)
            batch = self.compiled.run_batch(run, [trials[row] for row in order], tuple(dict.fromkeys(names)))
            self._has_followed |= not (len(trials) and batch.declined.all())
            if not self._has_followed:
                raise CodedError("not_compilable", batch.reasons[0])
            scores = np.column_stack([*(batch.values[name] for name in names), batch.trades])
            table[order[~batch.failed]] = scores[~batch.failed]
            self._failures.update(batch.reasons[batch.failed & ~batch.declined].tolist())
            if for_jesse := sorted(order[batch.declined].tolist()):
                self._declined.update(batch.reasons[batch.declined].tolist())
                advice = f"{_commonest(self._declined)} Narrow the parameters' ranges, or lower max_trials"
                self.jesse.reserve(run, len(for_jesse), advice)
                self.progress.advance(-len(for_jesse))
        jobs = (run.with_parameters(trials[row]).job for row in for_jesse)
        for row, outcome in zip(for_jesse, self.jesse.backtest(jobs) if for_jesse else (), strict=True):
            if isinstance(outcome, CodedError):
                self._failures[outcome.message] += 1
            else:
                table[row] = [value_of(name, run, outcome) for name in (*names, "total_trades")]
        return Scores(table[:, 0], table[:, 1], table[:, 2], table[:, 3].astype(np.int64))

    def why_trials_failed(self) -> str:
        """The commonest reasons, each with its count."""
        return _commonest(self._failures)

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
        if not self.compiled:
            return
        market = claim.market() if claim.market else self.compiled.prepare(claim.run)
        try:
            simulation = self.compiled.simulate(claim.run, market)
        except CodedError as error:
            if error.code != "not_compilable" or not self._declined:
                raise
            return  # like the trials that it declined, whose figures are Jesse's already
        figures = {
            name: (ours, value_of(name, claim.run, outcome) if isinstance(outcome, BacktestOutcome) else math.nan)
            for name, ours in claim.figures.items()
        }
        self.verifier.require(simulation, outcome, figures)

    def _verify_sample(self) -> None:
        if sample := self._sample:
            self._sample = None
            self.verify(Claim(sample[0]), sample[1].result())

    def warnings(self) -> list[str]:
        if self._declined:
            return [f"{self._declined.total():,} trials ran in Jesse. {_commonest(self._declined)}"]
        if not self.why_jesse:
            return []
        seconds = self.jesse.estimate_seconds(self._run, 100)
        pace = f"Jesse takes about {spoken(seconds)} for every 100 runs over the whole range."
        return [f"The compiled engine was not used. {self.why_jesse} {pace}"]


def _by_periods(trials: Sequence[Mapping[str, Any]]) -> Ints:
    """Return an order in which trials with the same whole numbers are neighbours, and so find their columns cached."""
    names = [name for name, value in (trials[0] if trials else {}).items() if type(value) is int]
    keys = [np.array([value if type(value := trial.get(name)) is int else 0 for trial in trials]) for name in names]
    return np.lexsort(keys) if keys else np.arange(len(trials))


def _commonest(messages: Counter[str]) -> str:
    """Messages that differ only in their numbers are one reason."""
    kinds: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for message, count in list(messages.items()):
        kinds[examples.setdefault(_NUMBERS.sub("", message), message)] += count
    return " ".join(f"{count:,} × {message[:250]}" for message, count in kinds.most_common(3))
