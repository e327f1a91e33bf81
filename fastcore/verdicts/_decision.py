"""The decision rule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fastcore.verdicts import _checks
from fastcore.verdicts._checks import FEWEST_TRADES, Check
from fastcore.verdicts._evidence import Evidence
from fastcore.verdicts._holdout import HoldoutFinding, weigh_holdout
from fastcore.verdicts._selection import SIGNIFICANCE, hurdle


@dataclass(frozen=True)
class Decision:
    """A verdict, why, and every check that led to it."""

    verdict: Literal["supported", "inconclusive", "rejected"]
    reason: str
    checks: tuple[Check, ...]
    evidence: Literal["seen", "unseen"]  # whether the days that it rests on were read before the strategy was written
    holdout_days_needed: int | None = None

    @property
    def obstacles(self) -> list[Check]:
        """The required checks that failed or, if none did, those that could not run."""
        return _obstacles(self.checks)

    @property
    def awaits_permutations(self) -> bool:
        """Whether only the costly check is missing."""
        unmet = [(check.name, check.passed) for check in self.obstacles]
        return self.verdict == "inconclusive" and unmet == [("permutation", None)]


def decide(evidence: Evidence) -> Decision:
    """Judge a strategy: ``supported`` needs every required check; ``rejected`` needs clear evidence against.

    Args:
        evidence: What is known of it.

    >>> from fastcore.verdicts import Performance
    >>> loss = Performance(days=365, trades=90, total_return=-40.0, sharpe=-2.0, sharpe_error=1.0)
    >>> decide(Evidence(loss, None, loss)).reason
    'It lost 40.0% out of sample, which is more than bad luck explains.'
    """
    holdout, look = weigh_holdout(evidence), evidence.holdout
    sealed = look.performance if look and look.own else None
    needed = not holdout.confirms  # no search or query saw the holdout, so none has to be allowed for
    checks = (
        _checks.enough_trades(evidence, evidence.out_of_sample or sealed),
        _checks.look_ahead(evidence),
        _checks.out_of_sample_profit(evidence, needed),
        _checks.execution(evidence),
        *_checks.unseen_dates(evidence, needed),
        *_checks.whole_ledger(evidence, needed),
        *_checks.significance(evidence, needed),
        _checks.beyond_the_market(evidence, needed),
        _checks.decay(evidence, needed),
        _checks.permutation(evidence, holdout.confirms),
        *holdout.checks,
    )
    about = checks, "unseen" if holdout.confirms else evidence.kind, holdout.days_needed
    if against := _evidence_against(evidence, holdout):
        return Decision("rejected", against, *about)
    if unmet := _obstacles(checks):
        listed = ", ".join(f"{check.name} {'was skipped' if check.passed is None else 'failed'}" for check in unmet)
        remedy = next((check.remedy for check in unmet if check.remedy), "")
        return Decision("inconclusive", f"An edge is neither shown nor ruled out: {listed}. {remedy}".strip(), *about)
    basis = "luck is unlikely, with all that was tried allowed for" if needed else "the sealed holdout confirms it"
    return Decision("supported", f"It made money out of sample after costs, and {basis}.", *about)


def _obstacles(checks: Sequence[Check]) -> list[Check]:
    unmet = [check for check in checks if check.required and not check.passed]
    return [check for check in unmet if check.passed is False] or unmet


def _evidence_against(evidence: Evidence, holdout: HoldoutFinding) -> str | None:
    whole, earlier, later = evidence.whole, evidence.in_sample, evidence.out_of_sample
    if _checks.look_ahead(evidence).passed is False:
        return "The strategy reads candles that had not closed, so its results could not have been earned."
    if evidence.execution and evidence.execution.bars_show_future:
        return None  # such candles say nothing, either way
    if whole.total_return <= -100 or (evidence.execution and evidence.execution.ruined):
        return "It lost the whole account."
    if holdout.rejects:
        return f"{holdout.checks[0].meaning} That is a loss which bad luck does not explain."
    if later is None or later.total_return >= 0 or later.trades < evidence.fewest_trades:
        return None
    lost = f"It lost {-later.total_return:.1f}% out of sample"
    if later.p_value >= 1 - SIGNIFICANCE:
        return f"{lost}, which is more than bad luck explains."
    if earlier and earlier.total_return < 0 and whole.trades >= FEWEST_TRADES:
        return f"{lost}, and it lost before that too."
    if earlier and earlier.sharpe - later.sharpe > hurdle(1) * math.hypot(earlier.sharpe_error, later.sharpe_error):
        return f"{lost}. Its Sharpe fell from {earlier.sharpe:.2f} to {later.sharpe:.2f}, too far for bad luck."
    return None
