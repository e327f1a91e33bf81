"""Runs the searches of one call, counting their trials and saving them so that they can resume."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fastcore.errors import CodedError, InvalidInput, LimitExceeded
from fastcore.search import Scores, Searched, Space, fitness, planned_trials, search
from jesse_bridge.strategies import declared_hyperparameters
from mcp_app.research.arguments import SearchArguments
from mcp_app.research.backtests.running import trial_of
from mcp_app.research.evaluation.evaluator import Engines, Evaluator
from mcp_app.research.evaluation.jesse import Outcome
from mcp_app.research.runs import Run, digest
from mcp_app.research.search.models import SearchResult, SearchSettings
from mcp_app.research.strategies.hyperparameters import checked_values
from mcp_app.workspace.checkpoints import Checkpoints
from mcp_app.workspace.ledger import Ledger, Trial
from mcp_app.workspace.results import Results, Subject

R = TypeVar("R", bound=SearchResult)
_Batch = tuple[Sequence[dict[str, Any]], Scores]

DEFAULT_OPTIMAL_TRADES = 200  # Jesse's
_SAVE_SECONDS = 1.0


@dataclass
class Searcher:
    tool: str
    engines: Engines
    results: Results
    ledger: Ledger
    checkpoints: Checkpoints
    _keys: list[str] = field(default_factory=list)
    _resumed: int = 0

    def space(self, run: Run, constraints: Sequence[str] | None = None) -> Space:
        """Every route's hyperparameters. Those that the run gives a value are held at it."""
        declared: dict[str, dict[str, Any]] = {}
        for strategy in run.strategies:
            for entry in declared_hyperparameters(strategy, self.engines.executor):
                declared.setdefault(entry["name"], entry)
        own = [text for strategy in run.strategies for text in (strategy.rules or {}).get("constraints", ())]
        held = checked_values(run.job.hyperparameters or {}, declared.values())
        return Space(list(declared.values()), held, list(dict.fromkeys([*own, *(constraints or ())])))

    def check_limits(
        self, evaluator: Evaluator, run: Run, space: Space, args: SearchArguments, searches: int, confirmations: int
    ) -> int:
        """Refuse a call that would pass a limit before it starts, and return its number of trials."""
        limits = self.engines.limits
        if args.max_trials > limits.max_compiled_trials:
            raise LimitExceeded(
                f"max_trials may be {limits.max_compiled_trials:,} at most (max_compiled_trials). Lower it."
            )
        each = planned_trials(space, args.sampler, args.max_trials)
        advice = "Lower max_trials, or use a strategy that compiles"
        if not evaluator.compiled and each > limits.max_optimization_trials:
            raise evaluator.jesse.too_many(run, each, "max_optimization_trials", limits.max_optimization_trials, advice)
        if each * searches > limits.max_compiled_trials:
            message = (
                f"{searches} searches of {each:,} trials pass max_compiled_trials, {limits.max_compiled_trials:,}."
            )
            raise LimitExceeded(f"{message} Lower max_trials.")
        evaluator.jesse.reserve(run, confirmations + (0 if evaluator.compiled else each * searches), advice)
        return each * searches

    def search(self, evaluator: Evaluator, run: Run, space: Space, args: SearchArguments) -> Searched:
        progress = evaluator.progress
        how = [args.objective, args.optimal_trades, args.sampler, args.max_trials, args.seed, args.constraints]
        self._keys.append(key := digest(run.hashes, evaluator.engine, how, run.ranking_costs and run.costs_hash))
        saved = self.checkpoints.load(key)
        unsaved: list[_Batch] = []
        done, saved_at = 0, time.monotonic()

        def save() -> None:
            nonlocal saved_at
            if unsaved:
                self._save(key, done, evaluator.engine, run, args.seed, unsaved)
            unsaved.clear()
            saved_at = time.monotonic()

        def evaluate(trials: list[dict[str, Any]]) -> Scores:
            nonlocal done
            if len(table := saved[done : done + len(trials)]) == len(trials):
                scores = Scores(table[:, 0], table[:, 1], table[:, 2], table[:, 3].astype(np.int64))
                self._resumed += len(trials)
                progress.advance(len(trials))
            else:
                scores = evaluator.score(run, trials, args.objective)
                unsaved.append((trials, scores))
            done += len(trials)
            if time.monotonic() - saved_at > _SAVE_SECONDS or len(trials) == evaluator.batch_size:
                save()
            return scores

        try:
            return search(
                space,
                evaluate,
                ranking_of(run, args),
                sampler=args.sampler,
                max_trials=args.max_trials,
                seed=args.seed,
                batch_size=evaluator.batch_size,
                progress=progress,
            )
        finally:
            save()

    def count_test(self, run: Run, outcome: Outcome) -> None:
        """A run on a testing period is a trial too, or trying one period after another would cost nothing."""
        trial = Trial(run.job.hyperparameters or {}) if isinstance(outcome, CodedError) else trial_of(outcome)
        self.ledger.record(run, [trial], tool=self.tool, engine="jesse")

    def test(self, evaluator: Evaluator, run: Run, trials: Sequence[dict[str, Any]]) -> Scores:
        """Score and count some parameter sets on a testing period."""
        scores = evaluator.score(run, trials, "sharpe")
        self.ledger.record(run, _as_trials(trials, scores), tool=self.tool, engine=evaluator.engine)
        return scores

    def conclude(self, run: Run, subject: Subject, summary: R, sections: Mapping[str, Any]) -> R:
        """Save the result in place of the checkpoints, and return the tool's answer."""
        with self.ledger.transaction():
            result_id = self.results.save(self.tool, subject, summary, sections)
            warnings = [*summary.warnings, *self.finish()]
        return summary.replace(result_id=result_id, trials=self.ledger.counts(run), warnings=warnings)

    def finish(self) -> list[str]:
        """Drop the checkpoints of a call whose result is safe, and say if it resumed."""
        self.checkpoints.drop(self._keys)
        return [f"Resumed: {self._resumed:,} trials were already saved by an unfinished call."] if self._resumed else []

    def _save(self, key: str, end: int, engine: str, run: Run, seed: int, batches: list[_Batch]) -> None:
        scores = Scores.joined([scores for _, scores in batches])
        trials = _as_trials((trial for trials, _ in batches for trial in trials), scores)
        with self.ledger.transaction():
            self.ledger.record(run, trials, tool=self.tool, engine=engine, seed=seed)
            self.checkpoints.save(key, end - len(scores.trades), np.column_stack(astuple(scores)).astype(np.float64))


def _as_trials(parameters: Iterable[Mapping[str, Any]], scores: Scores) -> Iterable[Trial]:
    counts = [None if count < 0 else count for count in scores.trades.tolist()]
    return map(Trial, parameters, scores.sharpe.tolist(), scores.total_return.tolist(), counts)


def require_something_to_search(space: Space) -> None:
    if not space.names:
        remedy = (
            "Leave some out of `hyperparameters`"
            if space.fixed
            else "Declare hyperparameters(), or `parameters` in rules"
        )
        raise InvalidInput(f"The strategy has no free hyperparameter, so there is nothing to search. {remedy}.")


def announce(evaluator: Evaluator, run: Run, trials: int) -> None:
    if evaluator.compiled:
        evaluator.progress.stage("Searching on the compiled engine", trials)
    else:
        estimate = evaluator.jesse.estimate_seconds(run, trials)
        evaluator.progress.stage(f"Searching on Jesse. {evaluator.why_jesse or ''}".strip(), trials, estimate)


def ranking_of(run: Run, args: SearchArguments) -> partial[np.ndarray]:
    optimal, balance = args.optimal_trades or DEFAULT_OPTIMAL_TRADES, run.job.account.starting_balance
    return partial(fitness, objective=args.objective, optimal_trades=optimal, starting_balance=balance)


def search_settings(args: SearchArguments, space: Space) -> SearchSettings:
    given = {name: value for name, value in args if name != "constraints" or value}
    return SearchSettings.of(given | {"searched": space.names, "fixed": space.fixed})
