"""``verdict``: gather the evidence about a saved result, decide, and say what to do next."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
from pydantic import TypeAdapter

from fastcore.times import DAY_MS, iso_date
from fastcore.verdicts import Check, Decision, HoldoutLook, decide
from jesse_bridge.strategies.fingerprints import behaviour_hash
from mcp_app.research.backtests.running import Backtester
from mcp_app.research.runs import Run, digest
from mcp_app.research.verdicts import holdout
from mcp_app.research.verdicts.cases import Case, case_of
from mcp_app.research.verdicts.dossiers import Dossier, Gatherer
from mcp_app.research.verdicts.exposure import Exposure
from mcp_app.research.verdicts.holdout import Holdout
from mcp_app.research.verdicts.models import CheckResult, HoldoutUse, VerdictResult
from mcp_app.workspace.ledger import parameters_key
from mcp_app.workspace.looks import Look, Looks

_DOSSIER, _LOOK = TypeAdapter(Dossier), TypeAdapter(HoldoutLook)


@dataclass(frozen=True)
class Judge:
    gatherer: Gatherer
    backtester: Backtester
    holdout: Holdout
    looks: Looks

    def judge(self, result_id: str, use_holdout: bool = False) -> VerdictResult:
        """Return the verdict on a saved result, and save it too."""
        if use_holdout and (look := self._earlier_look(result_id)):
            return self._answer_of(look, repeated=True)
        result = self.backtester.results.get(result_id)
        if use_holdout:
            self.holdout.seal()
        case = case_of(result, self.gatherer.planner, self.backtester)
        sealed, earlier = self.holdout.range_of(case.run) if use_holdout else None, self._already_seen(case.run)
        dossier = self.gatherer.gather(case, earlier, use_holdout)
        if sealed and dossier.evidence.look_ahead != "found":
            return self._spend_look(result_id, case, dossier, *sealed)
        notes = ["The look at the holdout was not spent: nothing there could outweigh look-ahead."] if sealed else []
        return self._conclude(dossier, earlier, notes)

    def _spend_look(self, result_id: str, case: Case, dossier: Dossier, start_ms: int, end_ms: int) -> VerdictResult:
        run = case.run
        ledger, sealed_days = self.gatherer.ledger, np.arange(start_ms // DAY_MS, end_ms // DAY_MS)
        claim = {
            "result_ids": [result_id, case.result.id],
            "identity": _identity(run),
            "recipe": run.recipe,
            "earlier_trials": holdout.earlier_trials(ledger, run, start_ms),
            "seen": bool(Exposure(ledger, case).seen(sealed_days).any()),
            "dossier": _DOSSIER.dump_python(dossier, exclude_unset=True),
            "token": secrets.token_hex(8),
        }
        look = self.looks.claim(run.nodes, run.market_names, start_ms, end_ms, claim)
        return self._answer_of(look, repeated=look.claim["token"] != claim["token"])

    def _already_seen(self, run: Run) -> HoldoutLook | None:
        """Asking without the holdout does not unsee it. Families that were joined later have several looks."""
        seen = [
            replace(
                _LOOK.validate_python(look.outcome) if look.outcome else HoldoutLook(look.number, None),
                own=look.claim["identity"] == _identity(run),
            )
            for look in self.looks.of_family(run.nodes)
        ]
        return min(
            seen, key=lambda one: (not one.own, getattr(one.performance, "total_return", -math.inf)), default=None
        )

    def _earlier_look(self, result_id: str) -> Look | None:
        if named := next((look for look in self.looks.in_force() if result_id in look.claim["result_ids"]), None):
            return named
        nodes = self.backtester.results.get(result_id).subject.inputs.get("nodes", [])
        return next(iter(self.looks.of_family(nodes)), None)

    def _answer_of(self, look: Look, repeated: bool) -> VerdictResult:
        """Finish a look if need be, always with the code that claimed it, and return its one answer."""
        if (saved := look.answer) is None:
            with self.looks.alone_with(look, self.holdout.progress) as look:
                if (saved := look.answer) is None:
                    outcome = self.holdout.run(look, self.looks.count_start(look))
                    answer = self._conclude(_DOSSIER.validate_python(look.claim["dossier"]), outcome)
                    self.looks.finish(look, asdict(outcome), saved := answer.model_dump(exclude_unset=True))
        answer = VerdictResult.of(saved)
        if not repeated:
            return answer
        note = (
            f"This family used its one look on {iso_date(look.created_ms)}, for {answer.judged_result_id}. "
            "This is that answer; nothing new was run."
        )
        return answer.replace(warnings=[*answer.warnings, note])

    def _conclude(self, dossier: Dossier, look: HoldoutLook | None, notes: Sequence[str] = ()) -> VerdictResult:
        evidence = replace(dossier.evidence, holdout=look)
        decision = decide(evidence)
        periods = {name: getattr(evidence, name) for name in ("whole", "in_sample", "out_of_sample", "unseen")}
        periods["holdout"] = look.performance if look and look.own else None
        summary = VerdictResult(
            verdict=decision.verdict,
            reason=decision.reason,
            evidence=decision.evidence,
            p_value=evidence.p_value,
            **dossier.facts.given() | {"warnings": [*dossier.facts.warnings, *notes]},
            periods={name: asdict(period) if period and period.days else None for name, period in periods.items()},
            holdout=look
            and HoldoutUse(
                look=look.number,
                required_p_value=look.bar,
                used_by_a_relative=not look.own,
            ),
            holdout_days_needed=decision.holdout_days_needed,
            checks=[
                CheckResult.of(asdict(check) | {"status": check.status})
                for check in (*decision.checks, *dossier.context)
            ],
            next_steps=_next_steps(decision, dossier.context, look, self.gatherer.planner.settings.cutoff_ms),
        )
        result_id = self.backtester.results.save("verdict", dossier.subject, summary, dossier.sections)
        return summary.replace(result_id=result_id)


def _identity(run: Run) -> str:
    routes = [(behaviour_hash(route.source), route.symbol, route.timeframe) for route in run.job.routes]
    return digest(routes, parameters_key(run.job.hyperparameters or {}), asdict(run.job.account))


def _next_steps(decision: Decision, context: Sequence[Check], look: HoldoutLook | None, seal: int | None) -> list[str]:
    if decision.verdict == "rejected":
        causes = [check.remedy for check in decision.obstacles if check.name in ("look_ahead", "execution")]
        return ["Do not trade it.", *(causes[:1] or ["Note why it failed with journal_note, and try another idea."])]
    steps = [check.remedy for check in (*decision.obstacles, *context) if not check.passed]
    if decision.holdout_days_needed:
        steps.append(
            f"The holdout would need about {decision.holdout_days_needed:,} more days to confirm it. Its look is "
            "spent, so the operator must move the seal past it once later candles are in."
        )
    if decision.verdict == "supported":
        if look is None and seal is not None:
            steps.append("When the strategy is final, confirm it with use_holdout: its family gets one look.")
        steps.append("Size it with monte_carlo_trades, then paper-trade it. A past edge need not last.")
    elif seal is None:
        steps.append("No holdout is sealed. The operator can seal dates that no run has used: `jesse-mcp holdout`.")
    return list(dict.fromkeys(filter(None, steps)))
