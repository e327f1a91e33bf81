"""What a saved result claims, in one form for every kind: a strategy, and the runs that made its returns."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from fastcore.errors import CodedError, InvalidInput, NotFound
from fastcore.times import DAY_MS, date_ms, iso_date
from jesse_bridge.strategies.declarations import literal_hyperparameters
from mcp_app.research.backtests.running import Backtester
from mcp_app.research.planning import Planner
from mcp_app.research.runs import Run
from mcp_app.workspace.ledger import Ledger, code_key
from mcp_app.workspace.results import SavedResult
from mcp_app.workspace.sightings import Finalist

_STANDS_FOR = {"verdict": "judged_result_id", "screen": "best_result_id"}
_SEVERAL = {
    "discover": "Give the result_id of one of its finalists.",
    "backtest_batch": "Give the result_id of one of them.",
}


@dataclass(frozen=True)
class Case:
    result: SavedResult
    run: Run  # with the parameters that would be traded
    runs: list[Run]  # those that made the returns, in order; where they overlap, the later takes over
    ranges: list[Run]  # the same dates with the traded parameters, in as few runs as can be
    split_ms: int | None  # the start of what is out of sample
    finalists: Sequence[Finalist] = ()  # if `discover` chose this strategy: itself, then the others of that call

    @cached_property
    def held(self) -> bool:
        """Whether the caller changed parameters, which are then as much a part of the idea as its code."""
        given, defaults = self.result.subject.inputs["recipe"]["settings"]["hyperparameters"], {}
        with suppress(CodedError):  # Jesse runs some declarations that cannot be read without it
            declared = (entry for one in self.run.distinct_strategies for entry in literal_hyperparameters(one) or ())
            defaults = {entry["name"]: entry.get("default") for entry in declared}
        return any(defaults.get(name) != value for name, value in given.items())

    @property
    def split_day(self) -> int | None:
        return None if self.split_ms is None else self.split_ms // DAY_MS


def case_of(result: SavedResult, planner: Planner, backtester: Backtester) -> Case:
    results, summary, inputs = backtester.results, result.summary, result.subject.inputs
    if result.kind in _STANDS_FOR:
        try:
            named = results.get(summary[_STANDS_FOR[result.kind]])
        except NotFound:
            raise NotFound(f"The run that '{result.id}' names is gone. Run it again, and judge that.") from None
        return case_of(named, planner, backtester)
    if result.kind in _SEVERAL:
        raise InvalidInput(f"'{result.id}' holds several runs. {_SEVERAL[result.kind]}")
    if "recipe" not in inputs:
        raise InvalidInput(
            f"'{result.id}' is a result of {result.kind}, which ran no strategy. "
            "Give one of backtest, optimize or walk_forward."
        )
    run = planner.replay(inputs["recipe"])
    if run.hashes["data"] != inputs["recipe"]["data_hash"]:
        raise InvalidInput(f"The cached candles have changed since '{result.id}' was made. Run it again first.")
    if result.kind == "walk_forward":
        return _walk_forward(result, run, planner, results.section(result, "periods"))
    run = run.with_parameters(summary.get("best_parameters") or run.job.hyperparameters)
    if result.kind == "optimize":
        if summary["testing_metrics"] is None:
            return Case(result, run, [run], [run], None)
        tested = planner.replay(run.recipe, (summary["testing_start"], summary["testing_end"]))
        return Case(result, run, [run, tested], [run, tested], tested.start_ms)
    if result.kind != "backtest":
        backtester.progress.stage("Backtesting the run that the result names")
        result = results.get(backtester.run(run, tool="verdict").result_id)
    run = run.with_parameters(result.summary["hyperparameters"])
    case = Case(result, run, [run], [run], date_ms(result.summary["split_date"]))
    return case if case.held else _as_finalist(case, backtester.ledger)


def _as_finalist(case: Case, ledger: Ledger) -> Case:
    """All that comes after the training dates of ``discover`` is out of sample for the strategies that it chose."""
    everyone, code = ledger.sightings.finalists(), code_key(case.run.strategies)
    here = {one.key for one in ledger.contexts(case.run.nodes) if one.markets == case.run.market_names}
    own = next((one for one in everyone if one.code == code and one.trial_key in here), None)
    if own is None or own.training_end_ms >= case.run.end_ms:
        return case
    others = [one for one in everyone if one.discovery == own.discovery and one != own]
    return replace(case, split_ms=max(own.training_end_ms, case.run.start_ms), finalists=[own, *others])


def _walk_forward(result: SavedResult, run: Run, planner: Planner, folds: list[dict]) -> Case:
    """Only the testing periods count: each fold's training overlaps its neighbours' testing."""
    runs = [
        planner.replay(run.recipe, (fold["testing_start"], fold["testing_end"])).with_parameters(
            fold["best_parameters"]
        )
        for fold in folds
        if fold["testing_metrics"]
    ]
    if not runs:
        raise InvalidInput(f"No fold of '{result.id}' was traded, so there is nothing to judge. See its folds' notes.")
    run = run.with_parameters(result.summary["recommended_parameters"])
    start_ms = date_ms(folds[0]["testing_start"])
    tested = planner.replay(run.recipe, (iso_date(start_ms), folds[-1]["testing_end"]))
    return Case(result, run, runs, [tested], start_ms)
