"""How many tries lie behind a result: the ledger's count, and what they are worth once likeness is allowed for."""

import math
from dataclasses import dataclass, field

import numpy as np

from fastcore.candles import symbol_key
from fastcore.checks import Floats
from fastcore.engine import Simulator
from fastcore.errors import Cancelled, CodedError
from fastcore.times import DAY_MS, MINUTE_MS, timeframe_minutes
from fastcore.verdicts import Attempts, independent_trials
from mcp_app.research.evaluation.compiled import prepared_without_workers, program_of
from mcp_app.research.runs import Run
from mcp_app.tools.app import App
from mcp_app.tools.call import Call
from mcp_app.workspace.ledger import TrialContext

_MOST_CONTEXTS = 50
_MOST_TRIALS = 2_000
_MOST_BARS = 10**8  # over all regenerated trials
# The far digits of a Sharpe ratio are as good as random, and give the same sample each time.
_SHUFFLED = "sharpe IS NULL, CAST(abs(sharpe) * 1e12 AS INTEGER) % 10007, parameters"


@dataclass(frozen=True)
class Regenerated:
    """Some trials of one context, run again on their own dates."""

    context: TrialContext
    returns: Floats  # a row for each day and a column for each trial; a failed trial is flat
    times: Floats


@dataclass(frozen=True)
class Count:
    attempts: Attempts
    panels: list[Regenerated] = field(default_factory=list)

    @property
    def regenerated(self) -> int:
        return sum(panel.returns.shape[1] for panel in self.panels)


def count_attempts(call: Call, contexts: list[TrialContext]) -> Count:
    """A trial that cannot be regenerated counts as independent of all others, which is the worst case."""
    raw = sum(context.trial_count for context in contexts)
    if raw <= 1:
        return Count(Attempts())
    cutoff = call.app.cutoff_ms
    open_ones = [one for one in contexts if one.trial_count and (cutoff is None or one.end_ms <= cutoff)]
    chosen = sorted(open_ones, key=lambda context: -context.trial_count)[:_MOST_CONTEXTS]
    trials, bars = sum(one.trial_count for one in chosen), sum(one.trial_count * _bars(one) for one in chosen)
    share = min(1.0, _MOST_TRIALS / max(trials, 1), _MOST_BARS / max(bars, 1))
    call.progress.stage("Regenerating the counted trials", share * trials)
    panels = list(filter(None, (_regenerate(call, one, math.ceil(share * one.trial_count)) for one in chosen)))
    rest = raw - sum(panel.context.trial_count for panel in panels)
    # All the trials are 1 / share such samples, and luck in any of them is at most the sum of their chances.
    sampled = independent_trials(_on_one_calendar(panels)) / share if panels else 0
    return Count(Attempts(raw, min(raw, sampled + rest)), panels)


def pairs_scanned(app: App, run: Run) -> int:
    """Return how many pairs were tested by the scans that held two of this run's symbols."""
    symbols = {symbol_key(market.symbol) for market in run.job.markets}
    scans = {
        scan.subject.inputs["hashes"]["data"]: scan.summary["pairs_tested"]
        for scan in (app.results.newest(kind="pairs_scan") if len(symbols) > 1 else ())
        if len(symbols.intersection(map(symbol_key, scan.subject.symbol.split(",")))) > 1
    }
    return sum(scans.values())


def _bars(context: TrialContext) -> float:
    return (context.end_ms - context.start_ms) / (timeframe_minutes(context.timeframe) * MINUTE_MS)


def _regenerate(call: Call, context: TrialContext, count: int) -> Regenerated | None:
    app = call.app
    try:
        recipe = app.ledger.recipe(context)
        run = app.planner.replay(recipe)
        if run.hashes["data"] != recipe["data_hash"]:
            return None
        simulator, prepared = Simulator(program_of(run)), prepared_without_workers(run)
        trials = [trial.parameters for trial in app.ledger.trials(context, count, _SHUFFLED)]
        batch = simulator.run_batch(prepared, trials, returns=True, progress=call.progress)
    except Cancelled:
        raise
    except CodedError:
        return None
    assert batch.returns is not None
    return Regenerated(context, np.nan_to_num(batch.returns.T), prepared.equity_times[1:]) if trials else None


def _on_one_calendar(panels: list[Regenerated]) -> Floats:
    """Trials on other dates are other tries: they are alike only as far as their days overlap."""
    days = [np.rint(panel.times / DAY_MS) for panel in panels]
    calendar = np.unique(np.concatenate(days))
    blocks = []
    for panel, own in zip(panels, days, strict=True):
        blocks.append(np.zeros((len(calendar), panel.returns.shape[1])))
        np.add.at(blocks[-1], np.searchsorted(calendar, own), panel.returns - panel.returns.mean(axis=0))
    return np.hstack(blocks)
