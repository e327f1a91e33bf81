"""The decision rule. Each check says what it measured, so that the answer can be argued with."""

import math
from dataclasses import dataclass

from scipy.special import ndtri

from fastcore.verdicts._evidence import Evidence, HoldoutLook, Performance

SIGNIFICANCE = 0.05
_FEWEST_TRADES = 30
_FEWEST_DAYS = 30


@dataclass(frozen=True)
class Check:
    name: str
    value: float | str | None
    passed: bool | None  # None if it could not run
    meaning: str
    required: bool = True  # for `supported`
    remedy: str = ""  # what to do unless it passed

    @property
    def status(self) -> str:
        return "skipped" if self.passed is None else "passed" if self.passed else "failed"


@dataclass(frozen=True)
class Decision:
    verdict: str
    reason: str
    checks: tuple[Check, ...]


def decide(evidence: Evidence) -> Decision:
    """``supported`` needs every required check; ``rejected`` needs look-ahead or clear evidence against."""
    holdout = _holdout_checks(evidence.holdout)
    confirmed = all(check.passed for check in holdout)  # no search saw those days, so none has to be allowed for
    checks = (
        _enough_trades(evidence),
        _look_ahead(evidence),
        _out_of_sample(evidence),
        *_significance(evidence, required=not confirmed),
        *holdout,
    )
    if against := _evidence_against(evidence):
        return Decision("rejected", against, checks)
    if unmet := [check for check in checks if check.required and not check.passed]:
        listed = ", ".join(f"{check.name} {'was skipped' if check.passed is None else 'failed'}" for check in unmet)
        return Decision("inconclusive", f"An edge is neither shown nor ruled out: {listed}.", checks)
    basis = "the sealed holdout confirms it" if confirmed else "luck is unlikely, with every counted trial allowed for"
    return Decision("supported", f"It made money out of sample after fees, and {basis}.", checks)


def _own_holdout(evidence: Evidence) -> Performance | None:
    return evidence.holdout.performance if evidence.holdout and evidence.holdout.own else None


def _enough_trades(evidence: Evidence) -> Check:
    whole, later = evidence.whole, evidence.out_of_sample or _own_holdout(evidence)
    fewest = max(_FEWEST_TRADES, evidence.fewest_trades)
    passed = whole.trades >= fewest and whole.days >= _FEWEST_DAYS
    meaning = f"{whole.trades:,} trades in {whole.days:,} days; it takes {fewest} trades and {_FEWEST_DAYS} days."
    if later:
        passed = passed and later.trades >= evidence.fewest_trades
        meaning += f" {later.trades:,} were out of sample, where it takes {evidence.fewest_trades}."
    return Check("enough_trades", whole.trades, passed, meaning, remedy="Run it over a longer range.")


def _look_ahead(evidence: Evidence) -> Check:
    state, meaning, look = evidence.look_ahead, evidence.look_ahead_reason, evidence.holdout
    if look and look.own and look.look_ahead != "clean" and state != "found" and look.performance:
        state, meaning = look.look_ahead, f"In the holdout, the test for look-ahead answered '{look.look_ahead}'."
    remedy = "Make the strategy depend only on candles that have closed, with no random numbers; see strategy_audit."
    return Check("look_ahead", state, {"clean": True, "found": False}.get(state), meaning, remedy=remedy)


def _out_of_sample(evidence: Evidence) -> Check:
    later = evidence.out_of_sample
    if later is None:
        remedy = "Run backtest or walk_forward, or optimize with a testing period that the winner can trade."
        meaning = "The result has no out-of-sample run."
        return Check("out_of_sample_profit", None, None, meaning, _own_holdout(evidence) is None, remedy)
    remedy = "Try another idea. Tuning this one until the testing period looks good only makes that period training."
    meaning = f"Out of sample, {_spoken(later)}."
    return Check("out_of_sample_profit", later.total_return, later.total_return > 0, meaning, remedy=remedy)


def _significance(evidence: Evidence, required: bool) -> list[Check]:
    """The whole range is tested as the best of all tries, which holds even if the testing period helped to choose."""
    whole, family, others = evidence.whole, evidence.family, evidence.others
    tries = family.independent
    counts = {"significance": (tries, f"the family's {_counted(family.raw, family.independent)}")}
    if others:
        tries += others.independent
        also = f"other families' {_counted(others.raw, others.independent)} on this market as well"
        counts["other_strategies"] = (tries, also)
    if evidence.pairs_scanned > 1:
        also = f"these symbols' possible choice among {evidence.pairs_scanned:,} scanned pairs as well"
        counts["pair_selection"] = (tries * evidence.pairs_scanned, also)
    unspent = "" if evidence.holdout else ", or a sealed holdout with use_holdout"
    remedy = f"More trials only raise the bar. Add data: a longer range{unspent}."
    if math.isnan(whole.sharpe):
        return [Check("significance", None, None, "Its daily returns do not vary: it has no Sharpe ratio.", required)]
    checks = []
    for name, (count, counted) in counts.items():
        p_value = -math.expm1(count * math.log1p(-whole.p_value)) if whole.p_value < 1 else 1.0
        needed = whole.sharpe_error * -ndtri(-math.expm1(math.log1p(-SIGNIFICANCE) / count))
        meaning = (
            f"Allowing for {counted}, luck gives a Sharpe of {whole.sharpe:.2f} over these {whole.days:,} days with "
            f"probability {p_value:.2g}. Passing takes {SIGNIFICANCE:g} or less: a Sharpe of about {needed:.2f}."
        )
        checks.append(Check(name, p_value, p_value <= SIGNIFICANCE, meaning, required, remedy))
    return checks


def _holdout_checks(look: HoldoutLook | None) -> list[Check]:
    names = "holdout_profit", "holdout_significance"
    if look is None:
        return [Check(name, None, None, "The sealed holdout was not used.", required=False) for name in names]
    sealed, who = look.performance, "In the holdout" if look.own else "A relative used the family's look. There"
    remedy = "The family's one look is spent. Only candles that come later can clear it."
    if sealed is None:
        meaning = f"{who}, the run failed. Its error could reveal sealed candles, so it is not shown."
        profit = Check(names[0], None, False, meaning, remedy=remedy)
    else:
        profit = Check(
            names[0], sealed.total_return, sealed.total_return > 0, f"{who}, {_spoken(sealed)}.", True, remedy
        )
    if sealed is None or not look.own or math.isnan(sealed.sharpe):
        return [profit, Check(names[1], None, None, "This strategy has no Sharpe ratio in the holdout.", False)]
    meaning = (
        f"Luck gives that Sharpe with probability {sealed.p_value:.2g}. This is look {look.number} at this market, so "
        f"passing takes {look.bar:.2g} or less. A pass stands in for the significance checks above."
    )
    if look.earlier_trials:
        meaning += f" The bar allows for {look.earlier_trials:,} trials that ran there while it was not sealed."
    return [profit, Check(names[1], sealed.p_value, sealed.p_value <= look.bar, meaning, required=False)]


def _evidence_against(evidence: Evidence) -> str | None:
    if _look_ahead(evidence).passed is False:
        return "The strategy reads candles that had not closed, so its results could not have been earned."
    whole = evidence.whole
    if whole.total_return <= -100:
        return "It lost the whole account."
    periods = [
        ("in the holdout", _own_holdout(evidence), whole),
        ("out of sample", evidence.out_of_sample, evidence.in_sample),
    ]
    for where, later, earlier in periods:
        if later is None or later.total_return >= 0 or later.trades < evidence.fewest_trades:
            continue
        lost = f"It lost {-later.total_return:.1f}% {where}"
        if later.p_value >= 1 - SIGNIFICANCE:
            return f"{lost}, which is more than bad luck explains."
        if earlier is None:
            continue
        if earlier.total_return < 0 and whole.trades >= _FEWEST_TRADES:
            return f"{lost}, and it lost before that too."
        if earlier.sharpe - later.sharpe > -ndtri(SIGNIFICANCE) * math.hypot(earlier.sharpe_error, later.sharpe_error):
            return f"{lost}. Its Sharpe fell from {earlier.sharpe:.2f} to {later.sharpe:.2f}, too far for bad luck."
    return None


def _spoken(period: Performance) -> str:
    sharpe = "" if math.isnan(period.sharpe) else f", Sharpe {period.sharpe:.2f} ± {period.sharpe_error:.2f}"
    return f"{period.total_return:+.2f}% after fees in {period.days:,} days and {period.trades:,} trades{sharpe}"


def _counted(raw: int, independent: float) -> str:
    return "1 trial" if raw == 1 else f"{raw:,} trials (worth {independent:,.1f} independent ones)"
