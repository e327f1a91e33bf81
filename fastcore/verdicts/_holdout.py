"""What a look at the holdout can say. It confirms or counts against a strategy only if it has the power to."""

import math
from dataclasses import dataclass, replace

from scipy.special import ndtri

from fastcore.verdicts._checks import Check, spoken
from fastcore.verdicts._evidence import Evidence, HoldoutLook
from fastcore.verdicts._performance import FEWEST_DAYS, Performance
from fastcore.verdicts._selection import hurdle

_POWER = 0.8
_CLEAR_FALL = 1.96  # standard errors


@dataclass(frozen=True)
class HoldoutFinding:
    checks: tuple[Check, Check]
    confirms: bool = False
    rejects: bool = False
    days_needed: int | None = None  # more, to confirm the open dates' Sharpe ratio four times in five


def weigh_holdout(evidence: Evidence) -> HoldoutFinding:
    look, claimed = evidence.holdout, evidence.whole
    profit = Check("holdout_profit", None, None, "The sealed holdout was not used.", required=False)
    significance = replace(profit, name="holdout_significance")
    if look is None:
        return HoldoutFinding((profit, significance))
    sealed, who = look.performance, "In the holdout" if look.own else "A relative used the family's look. There"
    spent = "The family's one look is spent. Only candles that come later can clear it."
    significance = replace(significance, meaning="This strategy has no Sharpe ratio in the holdout.")
    if sealed is None:
        meaning = f"{who}, the run failed. Its error could reveal sealed candles, so it is not shown."
        return HoldoutFinding((Check(profit.name, None, False, meaning, remedy=spent), significance))

    measurable = sealed.days >= FEWEST_DAYS and sealed.trades >= evidence.fewest_trades
    fall = (claimed.sharpe - sealed.sharpe) / math.hypot(claimed.sharpe_error, sealed.sharpe_error)
    ruined = sealed.total_return <= -100
    contradicts = ruined or (measurable and sealed.total_return < 0 and (fall > _CLEAR_FALL or claimed.sharpe < 0))
    # After that long, a strategy as good as it seemed would lose one time in twenty.
    telling = contradicts or (measurable and sealed.days >= claimed.days_for(hurdle(1)))
    needed = max(claimed.days_for(-ndtri(look.bar) + ndtri(_POWER)), FEWEST_DAYS) - sealed.days
    days_needed = max(math.ceil(needed), 0) if math.isfinite(needed) else None
    confirms = look.own and measurable and _confirms(look, sealed, claimed)

    meaning = f"{who}, {spoken(sealed)}."
    if not (telling or confirms):
        meaning += " That is too short to confirm or reject it"
        meaning += f": it needs about {days_needed:,} more days." if days_needed else "."
    profit = Check(profit.name, sealed.total_return, sealed.total_return > 0, meaning, telling, spent)
    if look.own and not math.isnan(sealed.sharpe):
        significance = Check(significance.name, sealed.p_value, confirms, _explained(look, sealed), required=False)
    return HoldoutFinding((profit, significance), confirms, contradicts and look.own, 0 if confirms else days_needed)


def _confirms(look: HoldoutLook, sealed: Performance, claimed: Performance) -> bool:
    """A pass that the claimed Sharpe ratio could not be expected to give in so few days must be a clear one."""
    bar = -ndtri(look.bar)
    had_power = sealed.days >= claimed.days_for(bar) or sealed.sharpe / sealed.sharpe_error >= bar + 1
    significant = all(period.p_value <= look.bar for period in (sealed, look.beyond_market or sealed))
    return bool(had_power and significant and not look.seen)


def _explained(look: HoldoutLook, sealed: Performance) -> str:
    meaning = (
        f"Luck gives that Sharpe with probability {sealed.p_value:.2g}. This is look {look.number} at this market, so "
        f"passing takes {look.bar:.2g} or less, beyond holding the market too, and enough days to expect that. A pass "
        "stands in for the significance checks above."
    )
    if look.earlier_trials:
        meaning += f" The bar allows for {look.earlier_trials:,} trials that ran there while it was not sealed."
    if look.seen:
        meaning += " A query read these prices before they were sealed, so they can confirm nothing."
    return meaning
