"""``verdict``: gather the evidence about a saved result, decide, and say what to do next."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from fastcore.times import DAY_MS, iso_date
from fastcore.verdicts import Attempts, Check, Decision, Evidence, HoldoutLook, Performance, decide
from jesse_bridge.strategies.fingerprints import behaviour_hash
from jesse_bridge.strategies.look_ahead import MOST_RUNS
from mcp_app.research.montecarlo.figures import histograms
from mcp_app.research.runs import Run, digest
from mcp_app.research.verdicts import holdout
from mcp_app.research.verdicts.auditing import look_ahead_in, needs_testing
from mcp_app.research.verdicts.cases import Case, case_of
from mcp_app.research.verdicts.context import context_checks, largest_search
from mcp_app.research.verdicts.counting import Count, count_attempts, pairs_scanned
from mcp_app.tools.app import App
from mcp_app.tools.call import Call
from mcp_app.workspace.encoding import plain
from mcp_app.workspace.ledger import TrialContext, parameters_key
from mcp_app.workspace.looks import Look, Looks
from mcp_app.workspace.results import Subject

_PERIODS = ("whole", "in_sample", "out_of_sample")


@dataclass(frozen=True)
class _Dossier:
    """All that is known from open candles. It survives as JSON, so that a look can be finished after a crash."""

    evidence: Evidence
    context: list[Check]
    facts: dict[str, Any]
    subject: Subject
    sections: dict[str, Any]

    @classmethod
    def read(cls, saved: dict[str, Any]) -> "_Dossier":
        kinds = dict.fromkeys(_PERIODS, Performance) | dict.fromkeys(("family", "others"), Attempts)
        parts = {name: saved["evidence"][name] and kind(**saved["evidence"][name]) for name, kind in kinds.items()}
        context = [Check(**check) for check in saved["context"]]
        evidence = Evidence(**saved["evidence"] | parts)
        return cls(evidence, context, saved["facts"], Subject(**saved["subject"]), saved["sections"])


def judge(call: Call, result_id: str, use_holdout: bool = False) -> dict[str, Any]:
    """Return the ``verdict`` tool's answer, which is also saved as a result."""
    app, looks = call.app, call.app.looks
    if use_holdout and (look := _earlier_look(app, result_id)):
        return _answer_of(call, look, repeated=True)
    result = app.results.get(result_id)
    if use_holdout:
        holdout.seal_of(app)
    case = case_of(call, result)
    run = case.run
    if needs_testing(run):
        count = len(case.runs) * MOST_RUNS + use_holdout * (1 + MOST_RUNS)
        call.engines.jesse().reserve(run, count, "Judge a result with fewer folds, or write the strategy as rules")
    sealed = holdout.sealed_range(app, run) if use_holdout else None
    dossier = _gather(call, case)

    if sealed and dossier.evidence.look_ahead != "found":
        claim = {
            "result_ids": [result_id, case.result.id],
            "identity": _identity(run),
            "recipe": run.recipe,
            "earlier_trials": holdout.earlier_trials(app, run, sealed[0]),
            "dossier": asdict(dossier),
            "token": secrets.token_hex(8),
        }
        look = looks.claim(run.nodes, run.market_names, *sealed, claim)
        return _answer_of(call, look, repeated=look.claim["token"] != claim["token"])
    notes = ["The look at the holdout was not spent: nothing there could outweigh look-ahead."] if sealed else []
    return _conclude(app, dossier, _already_seen(looks, run), notes)


def _already_seen(looks: Looks, run: Run) -> HoldoutLook | None:
    """Asking without the holdout does not unsee it. Families that were joined later have several looks."""
    identity = _identity(run)
    seen = [
        holdout.read_look(look.outcome or asdict(HoldoutLook(look.number, None)), look.claim["identity"] == identity)
        for look in looks.of_family(run.nodes)
    ]
    return min(seen, key=lambda one: (not one.own, getattr(one.performance, "total_return", -math.inf)), default=None)


def _earlier_look(app: App, result_id: str) -> Look | None:
    looks = app.looks
    named = next((look for look in looks.in_force() if result_id in look.claim["result_ids"]), None)
    return named or next(iter(looks.of_family(app.results.get(result_id).subject.inputs.get("nodes", []))), None)


def _answer_of(call: Call, look: Look, repeated: bool) -> dict[str, Any]:
    """Finish a look if need be, always with the code that claimed it, and return its one answer."""
    app, looks = call.app, call.app.looks
    answer = look.answer
    if answer is None:
        with looks.alone_with(look, call.progress) as look:
            if (answer := look.answer) is None:
                outcome = holdout.run_sealed(call, look, looks.count_start(look))
                answer = _conclude(app, _Dossier.read(look.claim["dossier"]), outcome)
                looks.finish(look, asdict(outcome), answer)
    if not repeated:
        return answer
    note = (
        f"This family used its one look on {iso_date(look.created_ms)}, for {answer['judged_result_id']}. "
        "This is that answer; nothing new was run."
    )
    return answer | {"warnings": [*answer["warnings"], note]}


def _identity(run: Run) -> str:
    routes = [(behaviour_hash(route.source), route.symbol, route.timeframe) for route in run.job.routes]
    return digest(routes, parameters_key(run.job.hyperparameters or {}), asdict(run.job.account))


def _gather(call: Call, case: Case) -> _Dossier:
    app, run = call.app, case.run
    finding = look_ahead_in(call, case.runs)
    family = app.ledger.contexts(run.nodes)
    own = {context.id for context in family}
    strangers = [context for context in app.ledger.contexts(markets=run.market_names) if context.id not in own]
    raw, family = sum(context.trial_count for context in family), _without_own_tests(case, family)
    count, others = count_attempts(call, family), count_attempts(call, strangers) if strangers else None
    annualization = run.job.account.annualization
    evidence = Evidence(
        case.whole.measured(annualization),
        case.in_sample.measured(annualization) if case.in_sample else None,
        case.out_of_sample.measured(annualization) if case.out_of_sample else None,
        finding.state,
        finding.reason,
        replace(count.attempts, raw=max(raw, 1)),
        others.attempts if others else None,
        pairs_scanned(app, run),
        app.settings.safety.min_trades_warning,
    )
    facts = {
        "judged_result_id": case.result.id,
        "judged_kind": case.result.kind,
        "parameters": dict(run.job.hyperparameters or {}),
        "split_date": case.out_of_sample and iso_date(case.out_of_sample.times[0] + DAY_MS / 2),
        "trials_counted": evidence.family.raw,
        "effective_trials": round(count.attempts.independent, 1),
        "trials": app.ledger.counts(run) | {"regenerated": count.regenerated},
        "warnings": _doubts(case, family, count),
    }
    sections = {"equity_curve": case.whole.equity.tolist(), "equity_times": case.whole.times.astype(int).tolist()}
    if (search := largest_search(case, count)) and not math.isnan(evidence.whole.sharpe):
        with np.errstate(invalid="ignore", divide="ignore"):
            sharpes = search.returns.mean(axis=0) / search.returns.std(axis=0, ddof=1) * math.sqrt(annualization)
        if binned := histograms({"sharpe": evidence.whole.sharpe}, {"sharpe": sharpes}):
            sections["trial_sharpes"] = plain(binned["sharpe"])
    subject = replace(case.result.subject, inputs=run.subject.inputs)
    return _Dossier(evidence, context_checks(case, count), facts, subject, sections)


def _without_own_tests(case: Case, family: list[TrialContext]) -> list[TrialContext]:
    """A search's own testing runs chose nothing, so they are no further tries at its result. Any other search's are."""
    tests = {"optimize": case.runs[1:], "walk_forward": case.runs}.get(case.result.kind, [])
    keys, shown = {run.trial_key for run in tests}, len(case.result.summary.get("top_candidates", ())) or 1
    rest = (replace(one, trial_count=one.trial_count - shown) if one.key in keys else one for one in family)
    return [context for context in rest if context.trial_count > 0]


def _doubts(case: Case, family: Sequence[TrialContext], count: Count) -> list[str]:
    doubts = []
    if case.run.job.account.fee == 0:
        doubts.append("The run paid no fee, so `after fees` means nothing here.")
    if case.out_of_sample and case.result.kind != "walk_forward":
        first, last = case.out_of_sample.times[[0, -1]]
        here = [one for one in family if set(one.markets) & set(case.run.market_names)]
        seen = sum(one.trial_count for one in here if one.end_ms > first + DAY_MS and one.start_ms < last)
        if (seen := seen - (case.result.kind == "backtest")) > 0:
            doubts.append(
                f"{seen:,} other trials of this family ran on the out-of-sample dates, so those are not unseen. "
                "`significance` allows for that; `out_of_sample_profit` does not."
            )
    unseen = count.attempts.raw - sum(panel.context.trial_count for panel in count.panels)
    if unseen > 1:
        doubts.append(f"{unseen:,} trials could not be regenerated on the compiled engine, so each counts in full.")
    return doubts


def _conclude(app: App, dossier: _Dossier, look: HoldoutLook | None, notes: Sequence[str] = ()) -> dict[str, Any]:
    evidence = replace(dossier.evidence, holdout=look)
    decision = decide(evidence)
    periods = {name: getattr(evidence, name) for name in _PERIODS}
    periods["holdout"] = look.performance if look and look.own else None
    summary = {
        "verdict": decision.verdict,
        "reason": decision.reason,
        **dossier.facts,
        "periods": {name: period and asdict(period) for name, period in periods.items()},
        "holdout": look and {"look": look.number, "required_p_value": look.bar, "used_by_a_relative": not look.own},
        "checks": [
            {name: getattr(check, name) for name in ("name", "value", "passed", "status", "required", "meaning")}
            for check in (*decision.checks, *dossier.context)
        ],
        "next_steps": _next_steps(app, decision, dossier.context, look),
        "warnings": [*dossier.facts["warnings"], *notes],
    }
    return {"result_id": app.results.save("verdict", dossier.subject, summary, dossier.sections), **summary}


def _next_steps(app: App, decision: Decision, context: Sequence[Check], look: HoldoutLook | None) -> list[str]:
    unmet = [check for check in decision.checks if check.required and not check.passed]
    if decision.verdict == "rejected":
        cause = next((check.remedy for check in unmet if check.name == "look_ahead" and check.passed is False), None)
        return ["Do not trade it.", cause or "Note why it failed with journal_note, and try another idea."]
    steps = [check.remedy for check in (*unmet, *context) if not check.passed]
    if decision.verdict == "supported":
        if look is None and app.cutoff_ms is not None:
            steps.append("When the strategy is final, confirm it with use_holdout: its family gets one look.")
        steps.append("Size it with monte_carlo_trades, then paper-trade it. A past edge need not last.")
    elif app.cutoff_ms is None:
        steps.append("No holdout is sealed. The operator can seal dates that no run has used: `jesse-mcp holdout`.")
    return list(dict.fromkeys(filter(None, steps)))
