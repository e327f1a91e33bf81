"""Runs one search on the current engine, counting its trials and saving them so that it can resume."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from functools import partial
from typing import Any

import numpy as np

from fastcore.errors import CodedError, InvalidInput, LimitExceeded
from fastcore.search import Scores, Searched, Space, fitness, planned_trials, search
from jesse_bridge.execution.jobs import BacktestOutcome
from jesse_bridge.strategies import declared_hyperparameters
from mcp_app.research.arguments import SearchArguments
from mcp_app.research.backtests.running import trial_of
from mcp_app.research.evaluation.engines import Engine, Engines, spoken
from mcp_app.research.runs import Run, digest
from mcp_app.research.strategies.hyperparameters import checked_values
from mcp_app.tools.app import App
from mcp_app.tools.registry import Call
from mcp_app.workspace.ledger import Trial
from mcp_app.workspace.results import Subject

DEFAULT_OPTIMAL_TRADES = 200  # Jesse's
_SAVE_SECONDS = 1.0
_MOST_TPE_TRIALS = 5000  # each proposal reads all earlier trials, so time grows with the square
_SCHEMA = """
CREATE TABLE IF NOT EXISTS search_checkpoints (
    search_key TEXT NOT NULL,
    first_trial INTEGER NOT NULL,
    scores BLOB NOT NULL,
    PRIMARY KEY (search_key, first_trial)
)
"""


def search_space(app: App, run: Run) -> Space:
    """Every route's hyperparameters. Those that the run gives a value are held at it."""
    declared: dict[str, dict[str, Any]] = {}
    for strategy in run.strategies:
        for entry in declared_hyperparameters(strategy, app.executor):
            declared.setdefault(entry["name"], entry)
    return Space(list(declared.values()), checked_values(run.job.hyperparameters or {}, declared.values()))


def require_something_to_search(space: Space) -> None:
    if not space.names:
        remedy = (
            "Leave some out of `hyperparameters`"
            if space.fixed
            else "Declare hyperparameters(), or `parameters` in rules"
        )
        raise InvalidInput(f"The strategy has no free hyperparameter, so there is nothing to search. {remedy}.")


def check_limits(
    app: App, engines: Engines, run: Run, space: Space, args: SearchArguments, searches: int, confirmations: int
) -> int:
    """Refuse a call that would pass a limit before it starts, and return its number of trials."""
    limits = app.settings.limits
    if args.max_trials > limits.max_compiled_trials:
        raise LimitExceeded(
            f"max_trials may be {limits.max_compiled_trials:,} at most (max_compiled_trials). Lower it."
        )
    each = planned_trials(space, args.sampler, args.max_trials)
    advice = "Lower max_trials, or use a strategy that compiles"
    if not engines.compiled and each > limits.max_optimization_trials:
        raise engines.jesse.too_many(run, each, "max_optimization_trials", limits.max_optimization_trials, advice)
    if each * searches > limits.max_compiled_trials:
        message = f"{searches} searches of {each:,} trials pass max_compiled_trials, {limits.max_compiled_trials:,}."
        raise LimitExceeded(f"{message} Lower max_trials.")
    if args.sampler == "tpe" and _MOST_TPE_TRIALS < args.max_trials < space.size:
        raise LimitExceeded(f"TPE slows down too much past {_MOST_TPE_TRIALS:,} trials. Use sampler='random' for more.")
    engines.jesse.reserve(run, confirmations + (0 if engines.compiled else each * searches), advice)
    return each * searches


def announce(call: Call, engines: Engines, run: Run, trials: int) -> None:
    if engines.compiled:
        call.progress.stage("Searching on the compiled engine", trials)
    else:
        estimate = spoken(engines.jesse.estimate_seconds(run, trials))
        call.progress.stage(f"Searching on Jesse, roughly {estimate}. {engines.why_jesse or ''}".strip(), trials)


def ranking_of(run: Run, args: SearchArguments) -> partial[np.ndarray]:
    optimal, balance = args.optimal_trades or DEFAULT_OPTIMAL_TRADES, run.job.account.starting_balance
    return partial(fitness, objective=args.objective, optimal_trades=optimal, starting_balance=balance)


class Searcher:
    """The searches of one call. Proposals are seeded, so saved scores in their order are all that a resume needs."""

    def __init__(self, call: Call, args: SearchArguments, tool: str) -> None:
        self._call = call
        self._args = args
        self._tool = tool
        self._keys: list[str] = []
        self._records, self._results, self._ledger = call.app.records, call.app.results, call.app.ledger
        self._records.ensure(_SCHEMA)
        self.resumed = 0

    def search(self, engine: Engine, run: Run, space: Space) -> Searched:
        args, progress = self._args, self._call.progress
        how = [args.objective, args.optimal_trades, args.sampler, args.max_trials, args.seed]
        self._keys.append(key := digest(run.hashes, engine.name, how))
        saved = self._saved(key)
        unsaved: list[tuple[Sequence[dict[str, Any]], Scores]] = []
        done, saved_at = 0, time.monotonic()

        def save() -> None:
            nonlocal saved_at
            if unsaved:
                self._save(key, done, engine, run, unsaved)
            unsaved.clear()
            saved_at = time.monotonic()

        def evaluate(trials: list[dict[str, Any]]) -> Scores:
            nonlocal done
            if len(table := saved[done : done + len(trials)]) == len(trials):
                scores = Scores(table[:, 0], table[:, 1], table[:, 2], table[:, 3].astype(np.int64))
                self.resumed += len(trials)
                progress.advance(len(trials))
            else:
                scores = engine.score(run, trials, args.objective)
                unsaved.append((trials, scores))
            done += len(trials)
            if time.monotonic() - saved_at > _SAVE_SECONDS or len(trials) == engine.batch_size:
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
                batch_size=engine.batch_size,
                progress=progress,
            )
        finally:
            save()

    def count_test(self, run: Run, outcome: BacktestOutcome | CodedError) -> None:
        """A run on a testing period is a trial too, or trying one period after another would cost nothing."""
        trial = Trial(run.job.hyperparameters or {}) if isinstance(outcome, CodedError) else trial_of(outcome)
        self._ledger.record(run, [trial], tool=self._tool, engine="jesse")

    def conclude(
        self, run: Run, subject: Subject, summary: dict[str, Any], sections: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Save the result in place of the checkpoints, and return the tool's answer."""
        with self._records.write():
            result_id = self._results.save(self._tool, subject, summary, sections)
            warnings = [*summary["warnings"], *self.finish()]
        return {"result_id": result_id, **summary, "trials": self._ledger.counts(run), "warnings": warnings}

    def finish(self) -> list[str]:
        """Drop the checkpoints of a call whose result is safe, and say if it resumed."""
        with self._records.write() as db:
            db.executemany("DELETE FROM search_checkpoints WHERE search_key = ?", [(key,) for key in self._keys])
        return [f"Resumed: {self.resumed:,} trials were already saved by an unfinished call."] if self.resumed else []

    def _saved(self, key: str) -> np.ndarray:
        table = np.empty((0, 4))
        sql = "SELECT first_trial, scores FROM search_checkpoints WHERE search_key = ? ORDER BY first_trial"
        for first, blob in self._records.read(sql, (key,)):
            if first <= len(table):  # two calls may have saved overlapping stretches
                table = np.vstack([table, np.frombuffer(blob).reshape(-1, 4)[len(table) - first :]])
        return table

    def _save(
        self, key: str, end: int, engine: Engine, run: Run, batches: list[tuple[Sequence[dict[str, Any]], Scores]]
    ) -> None:
        scores = Scores.joined([scores for _, scores in batches])
        counts = [None if count < 0 else count for count in scores.trades.tolist()]
        parameters = (trial for trials, _ in batches for trial in trials)
        trials = map(Trial, parameters, scores.sharpe.tolist(), scores.total_return.tolist(), counts)
        row = key, end - len(counts), np.column_stack(astuple(scores)).astype(np.float64).tobytes()
        with self._records.write() as db:
            self._ledger.record(run, trials, tool=self._tool, engine=engine.name, seed=self._args.seed)
            db.execute("INSERT OR REPLACE INTO search_checkpoints VALUES (?, ?, ?)", row)
