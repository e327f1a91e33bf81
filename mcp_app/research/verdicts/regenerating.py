"""Counted trials, run again on the compiled engine to see how alike they are."""

import math
import threading
from dataclasses import dataclass, field, replace
from typing import Any

from cachetools import LRUCache, cached

from fastcore.checks import Floats
from fastcore.errors import Cancelled, CodedError
from fastcore.times import MINUTE_MS, timeframe_minutes
from fastcore.verdicts import TrialSample, beyond_market, days_of, holding_returns
from mcp_app.research.evaluation.evaluator import Engines
from mcp_app.research.evaluation.returns import is_cheap, trial_returns
from mcp_app.research.planning import Planner
from mcp_app.research.runs import digest
from mcp_app.research.verdicts.cases import Case
from mcp_app.workspace.ledger import Ledger, TrialContext

_MOST_CONTEXTS = 64  # for each of a case's first four markets
_MOST_TRIALS, _FEWEST_TRIALS = 512, 64  # over all contexts, and of any that has as many
_KEPT_BYTES = 64 * 2**20
_MOST_BARS = 5 * 10**7  # over all of those trials


@dataclass(frozen=True)
class Regenerated:
    """Some trials of one context, run again on their own dates."""

    context: TrialContext
    returns: Floats  # a row for each day and a column for each trial
    sample: TrialSample  # the same beyond holding the market, since a shared drift would make unlike trials alike


@dataclass
class Regenerator:
    planner: Planner
    ledger: Ledger
    engines: Engines
    case: Case
    _found: dict[int, Regenerated | None] = field(default_factory=dict)

    def regenerate(self, contexts: list[TrialContext]) -> list[Regenerated]:
        """Run a sample of the largest contexts' trials, once. Those that would need Jesse are left out."""
        cutoff = self.planner.settings.cutoff_ms or math.inf
        usable = [one for one in contexts if one.end_ms <= cutoff and not one.is_discovery]
        most = _MOST_CONTEXTS * min(len(self.case.run.market_names), 4)
        chosen = sorted(usable, key=lambda context: -context.trial_count)[:most]
        if fresh := [context for context in chosen if context.id not in self._found]:
            trials, bars = sum(one.trial_count for one in fresh), sum(one.trial_count * _bars(one) for one in fresh)
            share = min(1.0, _MOST_TRIALS / trials, _MOST_BARS / max(bars, 1))
            fewest = min(_FEWEST_TRIALS, _MOST_TRIALS // len(fresh) + 1)
            self.engines.progress.stage("Regenerating the counted trials", share * trials)
            for one in fresh:
                self._found[one.id] = self._sample(one, max(fewest, math.ceil(share * one.trial_count)))
        found = ((context, self._found[context.id]) for context in chosen)
        return [
            Regenerated(context, one.returns, replace(one.sample, count=context.trial_count))
            for context, one in found
            if one
        ]

    def _sample(self, context: TrialContext, size: int) -> Regenerated | None:
        try:
            return _run_again(self, context, self.ledger.sample(context, size))
        except Cancelled:
            raise
        except CodedError:
            return None


# Each verdict on a market needs much the same trials as the last. A context's key covers its code and candles.
@cached(
    LRUCache(_KEPT_BYTES, lambda found: 2 * found.returns.nbytes if found else 1),
    key=lambda _, context, trials: digest(context.key, trials),
    lock=threading.Lock(),
)
def _run_again(parts: Regenerator, context: TrialContext, trials: list[dict[str, Any]]) -> Regenerated | None:
    recipe = parts.ledger.recipe(context)
    known = (run for run in (parts.case.run, *parts.case.runs) if run.trial_key == context.key)
    run = next(known, None) or parts.planner.replay(recipe)
    if run.hashes["data"] != recipe["data_hash"]:
        raise CodedError("candles_missing", "The candles have changed.")
    if not is_cheap(evaluator := parts.engines.choose(run), run):
        return None
    times, returns = trial_returns(evaluator, run, trials)
    rest = beyond_market(returns, holding_returns(run.traded_markets, times))
    return Regenerated(context, returns, TrialSample(days_of(times), rest, context.trial_count, context.markets[0]))


def _bars(context: TrialContext) -> float:
    minutes = (context.end_ms - context.start_ms) / MINUTE_MS
    return len(context.markets) * minutes / timeframe_minutes(context.timeframe)
