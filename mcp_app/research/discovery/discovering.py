"""Searches the training dates, then has Jesse run each finalist once on the testing dates, and judges it."""

import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from fastcore import discovery
from fastcore.discovery import Discovery, Found, Grammar, Scorer
from fastcore.errors import CodedError, InvalidInput
from fastcore.rules import parse_rules
from fastcore.times import iso_date
from fastcore.tree import Program
from jesse_bridge.execution.jobs import BacktestOutcome
from jesse_bridge.strategies import Strategy
from mcp_app.research.backtests.running import Backtest, Backtester, full_metrics
from mcp_app.research.costs import net_figures, net_of
from mcp_app.research.discovery.models import DiscoverArguments, DiscoverResult, Finalist, FinalistMetrics, Untested
from mcp_app.research.discovery.planning import Plan, plan
from mcp_app.research.evaluation.evaluator import Claim, Engines, Evaluator
from mcp_app.research.evaluation.jesse import Outcome
from mcp_app.research.evaluation.verification import Mismatch
from mcp_app.research.models import Figures
from mcp_app.research.planning import Planner
from mcp_app.research.runs import Run
from mcp_app.research.verdicts.judging import Judge


@dataclass(frozen=True)
class _Entrant:
    """A finalist with its runs. The testing one is an error if those dates lack what it reads."""

    found: Found
    training: Run
    testing: Run | CodedError


def discover(
    args: DiscoverArguments, planner: Planner, engines: Engines, backtester: Backtester, judge: Judge
) -> DiscoverResult:
    deadline = time.time() + (args.max_seconds or math.inf)
    planned = plan(args, planner)
    evaluator = engines.choose(planned.training, "auto", args.cpu_cores)
    searched = _search(planned, engines, evaluator, deadline)
    is_cancelled = searched.stopped == "cancelled"
    entrants = [] if is_cancelled else [_entrant(planned, found) for found in searched.finalists]

    ledger, tested = backtester.ledger, [one.testing for one in entrants if isinstance(one.testing, Run)]
    ledger.record_discovery(planned.training, searched.tried, tested)
    relatives = [planner.strategies.from_rules(found.rules) for found in searched.finalists]
    if relatives:
        ledger.families.link(*relatives, *[planner.strategies.resolve(args.base)] if args.base else ())
    finalists = _judged(entrants, planned, evaluator, backtester, judge)

    summary = _summary(planned, searched, evaluator, finalists)
    if is_cancelled:
        summary = summary.replace(untested=[Untested.of(asdict(found)) for found in searched.finalists])
    sections = {
        "finalists": finalists,
        "generations": [{"tried": n, "sharpe": best} for n, best in searched.generations],
    }
    inputs = {"nodes": sorted({node for run in tested for node in run.nodes})}
    subject = replace(planned.training.subject, strategy=None, end_ms=planned.testing_end_ms, inputs=inputs)
    return summary.replace(result_id=backtester.results.save("discover", subject, summary, sections))


def _search(planned: Plan, engines: Engines, evaluator: Evaluator, deadline: float) -> Discovery:
    """All that this is given of the market is the training run."""
    args, run = planned.args, planned.training
    if evaluator.compiled is None:
        raise InvalidInput(f"discover needs the compiled engine, which cannot run this market. {evaluator.why_jesse}")

    def lower(rules: Mapping[str, Any]) -> Sequence[Program]:
        own = [parse_rules(rules)] * len(run.job.routes)
        return run.portfolio.programs(Strategy(None, "", dict(rules)), own) if run.portfolio else own

    engines.progress.stage("Measuring the training data")
    market = evaluator.compiled.prepare(run)
    grammar = Grammar.of(planned.vocabulary, market, engines.columns, planned.base)
    scorer = Scorer(grammar, market, args.objective, run.costs, lower, args.cpu_cores, engines.progress)
    limits = args.max_candidates, args.finalists, planned.sides, args.max_conditions, planned.fewest_trades
    return discovery.discover(scorer, *limits, seed=args.seed, deadline=deadline)


def _entrant(planned: Plan, found: Found) -> _Entrant:
    try:
        return _Entrant(found, planned.on_training(found.rules), planned.on_testing(found.rules))
    except CodedError as error:
        if error.code != "candles_missing":
            raise
        return _Entrant(found, planned.on_training(found.rules), error)


def _judged(
    entrants: Sequence[_Entrant], planned: Plan, evaluator: Evaluator, backtester: Backtester, judge: Judge
) -> list[Finalist]:
    if not entrants:
        return []

    def test(entrant: _Entrant) -> Backtest | CodedError:
        try:
            return (
                backtester.run(entrant.testing, tool="discover")
                if isinstance(entrant.testing, Run)
                else entrant.testing
            )
        except CodedError as error:
            if error.code != "strategy_error":
                raise
            return error

    evaluator.progress.stage("Running the finalists in Jesse", len(entrants))
    with ThreadPoolExecutor(backtester.executor.slots) as pool:
        testing = pool.map(test, entrants)
        trained = list(evaluator.jesse.backtest(one.training.job for one in entrants))
        tests = list(testing)
    finalists = []
    for entrant, before, after in zip(entrants, trained, tests, strict=True):
        _verify(entrant, before, after, planned, evaluator)
        finalists.append(_finalist(entrant, before, after, judge))
    return finalists


def _verify(
    entrant: _Entrant, trained: Outcome, tested: Backtest | CodedError, planned: Plan, evaluator: Evaluator
) -> None:
    """Hold the search's own figures to Jesse's. A mismatch is reported, and the finalist keeps Jesse's."""
    found, run, searched = entrant.found, entrant.training, planned.training
    is_same_market = (run.start_ms, run.symbols) == (searched.start_ms, searched.symbols)
    figures = {planned.args.objective: found.objective, "total_trades": found.trades} if is_same_market else {}
    with suppress(Mismatch):
        evaluator.verify(Claim(run, figures), trained)
    if isinstance(entrant.testing, Run):
        with suppress(Mismatch):
            evaluator.verify(Claim(entrant.testing), tested.outcome if isinstance(tested, Backtest) else tested)


def _finalist(entrant: _Entrant, trained: Outcome, tested: Backtest | CodedError, judge: Judge) -> Finalist:
    fields: dict[str, Any] = Untested.of(asdict(entrant.found)).given() | {
        "training_metrics": None,
        "training_net": None,
    }
    if isinstance(trained, BacktestOutcome):
        run = entrant.training
        fields["training_metrics"] = FinalistMetrics.of(full_metrics(run, trained))
        fields["training_net"] = Figures.of(net_figures(net_of(run, trained), run.job.account.annualization))
    if isinstance(tested, CodedError):
        unknown = dict.fromkeys(("result_id", "testing_metrics", "testing_net", "p_value"))
        verdict = "rejected" if tested.code == "strategy_error" else "inconclusive"
        return Finalist(**fields, **unknown, verdict=verdict, reason=f"It did not run in testing. {tested.message}")
    judged = judge.judge(tested.result_id)
    return Finalist(
        **fields,
        result_id=tested.result_id,
        testing_metrics=FinalistMetrics.of(tested.summary.metrics),
        testing_net=tested.summary.net and Figures.of(tested.summary.net),
        p_value=judged.p_value,
        verdict=judged.verdict,
        reason=judged.reason,
    )


def _summary(planned: Plan, searched: Discovery, evaluator: Evaluator, finalists: list[Finalist]) -> DiscoverResult:
    args, training, verification = planned.args, planned.training, evaluator.verifier.describe()
    warnings = list(training.warnings)
    if verification.matched < verification.checked:
        warnings.append("The search differed from Jesse on a finalist; see verification. The figures are Jesse's.")
    if searched.stopped == "max_seconds":
        warnings.append("max_seconds cut the search short, so the same seed may not give the same answer again.")
    if searched.failed > searched.tried / 10:
        warnings.append(f"{searched.failed:,} trials failed, as when a loss leaves too little margin for an entry.")
    conclusion, next_step = _conclusion(searched, finalists, planned)
    return DiscoverResult(
        conclusion=conclusion,
        candidates_tried=searched.tried,
        candidates_dropped=searched.dropped,
        candidates_failed=searched.failed,
        stopped=searched.stopped,
        finalists=finalists,
        **({"base_objective": searched.base.objective} if searched.base else {}),
        objective=args.objective,
        fewest_trades=planned.fewest_trades,
        engine=evaluator.engine,
        verification=verification,
        seed=args.seed,
        training_start=iso_date(training.start_ms),
        training_end=iso_date(training.end_ms - 1),
        testing_start=args.testing_start,
        testing_end=iso_date(planned.testing_end_ms - 1),
        exchange=training.job.exchange,
        next_step=next_step,
        warnings=warnings,
    )


def _conclusion(searched: Discovery, finalists: Sequence[Finalist], planned: Plan) -> tuple[str, str]:
    """Return what was found, and what to do next."""
    tried = f"{searched.tried:,} strategies"
    if searched.stopped == "cancelled":
        return f"Cancelled after {tried}. `untested` has the best so far.", "The testing dates are still unseen."
    if not finalists:
        bar = "beat the base" if planned.base else f"made {planned.fewest_trades} trades"
        why = f"none {bar} and held across the training period after costs"
        return (
            f"Nothing found. Of {tried}, {why}.",
            "The testing dates are still unseen. Try another market or timeframe.",
        )
    if supported := [one.name for one in finalists if one.verdict == "supported"]:
        return (
            f"Of {tried}, the best {len(finalists)} met the testing dates. Supported: {', '.join(supported)}.",
            "Save its rules with strategy_write, or paper-trade it: jesse-mcp desk add NAME --from its result_id.",
        )
    return (
        f"Nothing found. Of {tried}, the best {len(finalists)} met the testing dates, and none is supported.",
        "That is a sound answer. Another call on these testing dates raises the bar; use other markets or dates.",
    )
