"""Checks that explain a verdict and never decide it."""

import math

from fastcore.metrics import Trades
from fastcore.statistics import (
    backtest_overfitting,
    deflated_sharpe,
    minimum_track_record,
    moments,
    superior_predictive_ability,
)
from fastcore.verdicts import SIGNIFICANCE, Check, DailyRecord
from mcp_app.research.verdicts.break_even import break_even
from mcp_app.research.verdicts.counting import Count
from mcp_app.research.verdicts.measuring import Measured
from mcp_app.research.verdicts.regenerating import Regenerated

_FEWEST_TRIALS, _FEWEST_DAYS = 10, 32
_LEAST_MARGIN = 0.0002  # a tight market's spread and slippage, for each fill


def context_checks(measured: Measured, count: Count, search: Regenerated | None) -> list[Check]:
    sharpe_checks = _sharpe_checks(measured.net, count.family.independent)
    return [*sharpe_checks, _superiority(search), _overfitting(search), _costs(measured.trades)]


def largest_search(count: Count, markets: list[str]) -> Regenerated | None:
    here = [one for one in count.regenerated if one.context.markets == markets]
    usable = [one for one in here if one.returns.shape[0] >= _FEWEST_DAYS and one.returns.shape[1] >= _FEWEST_TRIALS]
    return max(usable, key=lambda one: one.returns.size, default=None)


def _check(name: str, value: float, passed: bool, meaning: str, why_not: str, remedy: str = "") -> Check:
    if math.isnan(value):
        return Check(name, None, None, why_not, required=False)
    return Check(name, value if math.isfinite(value) else None, bool(passed), meaning, False, remedy)


def _sharpe_checks(record: DailyRecord, tries: float) -> list[Check]:
    shape, year = moments(record.returns), math.sqrt(record.annualization)
    deflated = deflated_sharpe(shape.sharpe, shape.periods, shape.skew, shape.kurtosis, trials=tries)
    days, flat = minimum_track_record(shape.sharpe, shape.skew, shape.kurtosis), "It has no Sharpe ratio."
    beyond_luck = (
        f"The confidence that its true Sharpe is above {deflated.threshold * year:.2f}, which the best of this many "
        "trials would show by luck. Passing takes 0.95, which is stricter than `significance`."
    )
    needed = f"Even a single try would need {days:,.0f} days to show this Sharpe at 5%; it has {shape.periods:,}."
    if math.isinf(days):
        needed = "No number of days would show an edge at a Sharpe of zero or less."
    return [
        _check("deflated_sharpe", deflated.probability, deflated.probability >= 1 - SIGNIFICANCE, beyond_luck, flat),
        _check("minimum_track_record", days, days <= shape.periods, needed, flat),
    ]


_NO_SEARCH = (
    f"It needs a search of {_FEWEST_TRIALS} trials over {_FEWEST_DAYS} days that the compiled engine can repeat."
)


def _superiority(search: Regenerated | None) -> Check:
    p_value = superior_predictive_ability(search.returns).p_value if search else math.nan
    meaning = (
        "Hansen's SPA: the chance that the family's largest search here finds so good a trial when none has an edge."
    )
    return _check("superior_predictive_ability", p_value, p_value <= SIGNIFICANCE, meaning, _NO_SEARCH)


def _overfitting(search: Regenerated | None) -> Check:
    share = backtest_overfitting(search.returns).probability if search else math.nan
    meaning = (
        "How often that search's winner on half of the days is below its median on the rest. Above 0.5, the ranking of "
        "parameters is noise, even if all of them have an edge."
    )
    return _check("backtest_overfitting", share, share < 0.5, meaning, _NO_SEARCH)


def _costs(trades: Trades) -> Check:
    costs = break_even(trades, fee=0)
    margin = math.nan if costs.extra_cost_per_fill is None else costs.extra_cost_per_fill
    meaning = f"{costs.meaning} Passing takes {1e4 * _LEAST_MARGIN:g} basis points."
    remedy = "Slippage would take this profit. Trade less often, or for larger moves." if margin > 0 else ""
    return _check("cost_margin", margin, margin >= _LEAST_MARGIN, meaning, costs.meaning, remedy)
