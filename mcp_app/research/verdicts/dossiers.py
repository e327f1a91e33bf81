"""Gathers all that the open candles and the ledger can say about a case."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastcore.errors import CodedError
from fastcore.times import DAY_MS, iso_date
from fastcore.verdicts import FEWEST_DAYS, Check, DailyRecord, Evidence, HoldoutLook, decide
from jesse_bridge.execution.jobs import BacktestOutcome
from jesse_bridge.strategies.look_ahead import MOST_RUNS, Finding
from mcp_app.research.backtests.running import saved_outcome
from mcp_app.research.evaluation.evaluator import Claim, Engines, Evaluator
from mcp_app.research.evaluation.returns import is_cheap
from mcp_app.research.montecarlo.figures import histograms
from mcp_app.research.planning import Planner
from mcp_app.research.verdicts.auditing import look_ahead_in, needs_testing
from mcp_app.research.verdicts.cases import Case
from mcp_app.research.verdicts.context import context_checks, largest_search
from mcp_app.research.verdicts.counting import Count, TrialCounter
from mcp_app.research.verdicts.exposure import Exposure
from mcp_app.research.verdicts.measuring import Measured, measure
from mcp_app.research.verdicts.models import JudgedResult
from mcp_app.research.verdicts.permuting import MOST_CHEAP, MOST_COSTLY, permutations_of
from mcp_app.research.verdicts.regenerating import Regenerated, Regenerator
from mcp_app.workspace.encoding import plain
from mcp_app.workspace.ledger import Ledger
from mcp_app.workspace.results import Results, Subject

_HOLDOUT_CANNOT_LIFT = ("enough_trades", "look_ahead", "execution")


@dataclass(frozen=True)
class Dossier:
    """It survives as JSON, so that a look at the holdout can be finished after a crash."""

    evidence: Evidence
    context: list[Check]
    facts: JudgedResult
    subject: Subject
    sections: dict[str, Any]


@dataclass(frozen=True)
class Gatherer:
    planner: Planner
    ledger: Ledger
    results: Results
    engines: Engines

    def gather(self, case: Case, look: HoldoutLook | None, for_holdout: bool) -> Dossier:
        """``look`` is the family's at the holdout, if it has had one; ``for_holdout`` says that one is to come."""
        run, evaluator = case.run, self.engines.choose(case.run)
        outcomes = evaluator.attempt(lambda: self._outcomes(evaluator, case))
        measured, exposure = measure(case.runs, outcomes), Exposure(self.ledger, case)
        finding = self._look_ahead(evaluator, case, measured, for_holdout)
        seen = exposure.seen(measured.net.days)
        evidence = Evidence.of(
            measured.net,
            case.split_day,
            seen,
            self._later_days(evaluator, case),
            look_ahead=finding.state,
            look_ahead_reason=finding.reason,
            fewest_trades=self.planner.settings.safety.min_trades_warning,
            execution=measured.execution,
        )
        tested_days = ~seen if evidence.kind == "unseen" else slice(None)
        tested = measured.net.take(tested_days)
        regenerator = Regenerator(self.planner, self.ledger, self.engines, case)
        count = TrialCounter(self.ledger, self.results, regenerator, exposure, case, tested).count()
        scanned, choices = exposure.pair_scans(measured.pairs, tested.days)
        evidence = replace(
            evidence,
            family=count.family,
            others=count.others,
            other_families=count.other_families,
            pairs_scanned=scanned,
            pair_choices=choices,
            ledger_lost=any(
                loss.since_ms is None and loss.found_ms > tested.days[0] * DAY_MS for loss in self.ledger.losses.all()
            ),
        )
        if most := self._permutations_allowed(evaluator, case, replace(evidence, holdout=look), for_holdout):
            # Permuted markets pay no costs and earn no funding, so the real run is given the benefit of both.
            real = max(measured.gross.take(tested_days), tested, key=lambda record: record.returns.sum())
            evidence = replace(
                evidence, permutations=permutations_of(evaluator, case.ranges, real, evidence.tries, most)
            )

        search = largest_search(count, run.market_names)
        facts = JudgedResult(
            judged_result_id=case.result.id,
            judged_kind=case.result.kind,
            parameters=run.job.hyperparameters or {},
            split_date=case.split_ms and iso_date(case.split_ms),
            trials_counted=count.family.raw,
            effective_trials=round(count.family.independent, 1),
            trials=self.ledger.counts(run) | {"regenerated": sum(one.returns.shape[1] for one in count.regenerated)},
            warnings=self._doubts(case, count),
        )
        subject = replace(case.result.subject, inputs=run.subject.inputs)
        sections = _sections(measured.net, run.job.account.starting_balance, evidence, search)
        return Dossier(evidence, context_checks(measured, count, search), facts, subject, sections)

    def _outcomes(self, evaluator: Evaluator, case: Case) -> list[BacktestOutcome]:
        """Jesse's runs with their fills: the saved one, if it has them."""
        if case.result.kind == "backtest" and (saved := saved_outcome(self.results, case.result)).fills is not None:
            evaluator.verify(Claim(case.run), saved)
            return [saved]
        evaluator.progress.stage("Running it in Jesse", len(case.runs))
        outcomes = evaluator.confirm([Claim(run) for run in case.runs])
        if failure := next((outcome for outcome in outcomes if isinstance(outcome, CodedError)), None):
            raise failure
        return [outcome for outcome in outcomes if isinstance(outcome, BacktestOutcome)]

    def _look_ahead(self, evaluator: Evaluator, case: Case, measured: Measured, for_holdout: bool) -> Finding:
        if not needs_testing(case.run):
            return look_ahead_in(case.runs, self.engines.executor, self.engines.progress)
        if not len(measured.trades):
            return Finding("inconclusive", "It placed no order, so there was nothing to compare.")
        if evaluator.compiled:
            return Finding("clean", "The compiled engine, which holds only closed candles, made the very same trades.")
        runs = len(case.runs) * MOST_RUNS + for_holdout * (1 + MOST_RUNS)
        evaluator.jesse.reserve(case.run, runs, "Judge a result with fewer folds, or write the strategy as rules")
        return look_ahead_in(case.runs, self.engines.executor, self.engines.progress)

    def _later_days(self, evaluator: Evaluator, case: Case) -> DailyRecord | None:
        """Its run on later dates that its family has already traded: an early end_date must not hide a dead edge."""
        run, end_ms = case.run, case.runs[-1].end_ms
        here = [one for one in self.ledger.contexts(run.nodes) if one.markets == run.market_names]
        last_ms = min(max((one.end_ms for one in here), default=0), self.planner.settings.cutoff_ms or math.inf)
        if last_ms - end_ms < FEWEST_DAYS * DAY_MS:
            return None
        last_ms = min(last_ms, end_ms + self.planner.settings.limits.max_backtest_days * DAY_MS)
        try:
            later = self.planner.replay(run.recipe, (iso_date(end_ms), iso_date(last_ms - 1)))
        except CodedError:  # those candles were deleted, or lack this timeframe
            return None
        [outcome] = evaluator.jesse.backtest([later.job])
        return measure([later], [outcome]).net if isinstance(outcome, BacktestOutcome) else None

    def _permutations_allowed(self, evaluator: Evaluator, case: Case, evidence: Evidence, for_holdout: bool) -> int:
        """The most permuted markets to run. Those that need Jesse are run only if they could change the verdict."""
        if math.isnan(evidence.tested.sharpe):
            return 0
        if is_cheap(evaluator, case.run):
            return MOST_CHEAP
        decision = decide(evidence)
        sound = all(check.passed for check in decision.checks if check.name in _HOLDOUT_CANNOT_LIFT)
        if not (decision.awaits_permutations or (for_holdout and sound and decision.verdict != "rejected")):
            return 0
        room = (self.engines.limits.max_jesse_runs - evaluator.jesse.runs) // len(case.ranges)
        return min(room, MOST_COSTLY) if room > MOST_COSTLY // 2 else 0

    def _doubts(self, case: Case, count: Count) -> list[str]:
        run, doubts = case.run, [*filter(None, [self.ledger.losses.warning()])]
        if run.job.account.fee == 0:
            doubts.append("The run paid no fee, so `after costs` counts only slippage and funding.")
        if case.finalists:
            doubts.append(
                f"It was finalist {case.finalists[0].place} of {len(case.finalists)} in the training of discover. They "
                "share one 5% by their order there, which effective_trials includes."
            )
        elif case.split_ms and case.result.kind != "walk_forward":
            here = self.ledger.contexts(run.nodes, run.market_names)
            late = [one for one in here if one.end_ms > case.split_ms + DAY_MS and one.start_ms < case.runs[-1].end_ms]
            own = len(case.result.summary.get("top_candidates", [run]))
            if (tried := sum(one.trial_count for one in late) - own) > 0:
                doubts.append(
                    f"{tried:,} other trials of this family ran on the out-of-sample dates. "
                    "`significance` allows for that; `out_of_sample_profit` does not."
                )
        if count.counted_in_full > 1:
            doubts.append(
                f"{count.counted_in_full:,} trials could not be regenerated on the compiled engine, so each counts in "
                "full."
            )
        return doubts


def _sections(record: DailyRecord, balance: float, evidence: Evidence, search: Regenerated | None) -> dict[str, Any]:
    sections: dict[str, Any] = {
        "equity_curve": (balance * np.cumprod(np.append(1, 1 + record.returns))).tolist(),
        "equity_times": (DAY_MS * np.append(record.days[0], record.days + 1)).tolist(),
    }
    if search and not math.isnan(evidence.whole.sharpe):
        with np.errstate(invalid="ignore", divide="ignore"):
            sharpes = search.returns.mean(axis=0) / search.returns.std(axis=0, ddof=1) * math.sqrt(record.annualization)
        if binned := histograms({"sharpe": evidence.whole.sharpe}, {"sharpe": sharpes}):
            sections["trial_sharpes"] = plain(binned["sharpe"])
    return sections
