"""Checks that explain a verdict and never decide it."""

import math

import numpy as np

from fastcore.market import CLOSE, OPEN, TIME
from fastcore.metrics import daily_returns
from fastcore.statistics import (
    backtest_overfitting,
    deflated_sharpe,
    minimum_track_record,
    moments,
    superior_predictive_ability,
)
from fastcore.verdicts import SIGNIFICANCE, Check, performance
from mcp_app.research.verdicts.cases import Case
from mcp_app.research.verdicts.costs import break_even
from mcp_app.research.verdicts.counting import Count, Regenerated

_FEWEST_TRIALS, _FEWEST_DAYS = 10, 32
_LEAST_MARGIN = 0.0002  # a tight market's spread and slippage, for each fill


def context_checks(case: Case, count: Count) -> list[Check]:
    search = largest_search(case, count)
    return [*_sharpe_checks(case, count), _superiority(search), _overfitting(search), _market(case), _costs(case)]


def largest_search(case: Case, count: Count) -> Regenerated | None:
    here = [panel for panel in count.panels if panel.context.markets == case.run.market_names]
    usable = [one for one in here if one.returns.shape[0] >= _FEWEST_DAYS and one.returns.shape[1] >= _FEWEST_TRIALS]
    return max(usable, key=lambda panel: panel.returns.size, default=None)


def _check(name: str, value: float, passed: bool, meaning: str, why_not: str, remedy: str = "") -> Check:
    if math.isnan(value):
        return Check(name, None, None, why_not, required=False)
    return Check(name, value if math.isfinite(value) else None, bool(passed), meaning, False, remedy)


def _sharpe_checks(case: Case, count: Count) -> list[Check]:
    shape, year = moments(daily_returns(case.whole.equity)), math.sqrt(case.run.job.account.annualization)
    deflated = deflated_sharpe(
        shape.sharpe, shape.periods, shape.skew, shape.kurtosis, trials=count.attempts.independent
    )
    days, flat = minimum_track_record(shape.sharpe, shape.skew, shape.kurtosis), "It has no Sharpe ratio."
    beyond_luck = (
        f"The confidence that its true Sharpe is above {deflated.threshold * year:.2f}, which the best of this many "
        "trials would show by luck. Passing takes 0.95, which is stricter than `significance`."
    )
    record = f"Even a single try would need {days:,.0f} days to show this Sharpe at 5%; it has {shape.periods:,}."
    if math.isinf(days):
        record = "No number of days would show an edge at a Sharpe of zero or less."
    return [
        _check("deflated_sharpe", deflated.probability, deflated.probability >= 1 - SIGNIFICANCE, beyond_luck, flat),
        _check("minimum_track_record", days, days <= shape.periods, record, flat),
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


def _market(case: Case) -> Check:
    """Take out the part of each day's return that holding the first traded symbol would have earned."""
    own, held = daily_returns(case.whole.equity), np.zeros(len(case.whole.times) - 1)
    for run in case.runs:
        rows = next(market.candles for market in run.job.markets if market.symbol == run.job.routes[0].symbol)
        prices = np.append(rows[0, OPEN], rows[:, CLOSE])[np.searchsorted(rows[:, TIME], case.whole.times)]
        held = np.where(case.whole.times[1:] > (run.start_ms + 3_600_000), np.diff(prices) / prices[:-1], held)
    beta = float(np.cov(own, held)[0, 1] / np.var(held, ddof=1)) if len(held) > 2 and np.ptp(held) else 0.0
    rest = performance(own - beta * held, 0, case.run.job.account.annualization)
    meaning = (
        f"Its returns follow the market's with a beta of {beta:.2f}. Without that part its Sharpe is "
        f"{rest.sharpe:.2f}, and this is its p-value as a single try."
    )
    remedy = "Compare it with buy_and_hold: the market's own drift may be all that it earns."
    remedy = remedy if beta * held.mean() > own.mean() / 2 > 0 else ""
    return _check("beyond_the_market", rest.p_value, rest.p_value <= SIGNIFICANCE, meaning, "It has no Sharpe.", remedy)


def _costs(case: Case) -> Check:
    costs = break_even(case.whole.trades)
    margin = math.nan if costs["extra_cost_per_fill"] is None else costs["extra_cost_per_fill"]
    meaning = f"{costs['meaning']} Passing takes {1e4 * _LEAST_MARGIN:g} basis points."
    remedy = "Slippage would take this profit. Trade less often, or for larger moves." if margin > 0 else ""
    return _check("cost_margin", margin, margin >= _LEAST_MARGIN, meaning, costs["meaning"], remedy)
