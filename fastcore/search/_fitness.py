"""What a trial scored, and the one number that ranks it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from fastcore.checks import Floats, Ints
from fastcore.errors import InvalidInput

FEWEST_TRADES = 6
# What scores about 1. Jesse sets the first five; the rest are ours, in their own units.
_EXCELLENT = {
    "sharpe": 5, "omega": 5, "sortino": 15, "serenity": 15, "calmar": 30,
    "total_return": 100, "cagr": 100, "profit_factor": 5, "win_rate": 1, "expectancy": 1,
}  # fmt: skip


@dataclass(frozen=True)
class Scores:
    """One element for each trial. A failed trial has -1 trades and NaN elsewhere; returns are percent."""

    objective: Floats
    sharpe: Floats
    total_return: Floats
    trades: Ints

    @classmethod
    def joined(cls, parts: Sequence["Scores"]) -> "Scores":
        """Return the batches' scores, one after another."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


def fitness(scores: Scores, objective: str, optimal_trades: int = 200, starting_balance: float = 10_000) -> Floats:
    """Return Jesse's fitness where Jesse gives one, and an order below it where Jesse gives a flat 0.0001.

    Above 0: ``min(1, log(trades) / log(optimal_trades)) * (value + 0.5) / (excellent + 0.5)``. From -1 to 0: a
    negative value. From -3 to -1: five trades or fewer. NaN, which never wins: a failure, no trades or no value.
    An infinite value (no loss at all) counts as excellent, and expectancy as percent of the starting balance.

    Args:
        scores, objective: The trials' scores, and the name of the objective among them.
        optimal_trades: Fewer trades than this lower the fitness.
        starting_balance: What expectancy is measured against.

    >>> sharpes = np.array([2.25])
    >>> fitness(Scores(sharpes, sharpes, sharpes, trades=np.array([200])), "sharpe").tolist()
    [0.5]
    """
    if objective not in _EXCELLENT:
        raise InvalidInput(f"{objective!r} is not an objective. Use one of {', '.join(_EXCELLENT)}.")
    if optimal_trades < 2:
        raise InvalidInput(f"optimal_trades must be 2 or more, not {optimal_trades}.")
    excellent = _EXCELLENT[objective]
    values = scores.objective * (100 / starting_balance if objective == "expectancy" else 1)
    values = np.where(np.isinf(values), np.sign(values) * excellent, values)
    trade_weight = np.minimum(np.log10(np.maximum(scores.trades, 1)) / np.log10(optimal_trades), 1)
    squashed = values / (excellent + np.abs(values))
    ranked = np.where(values >= 0, trade_weight * (values + 0.5) / (excellent + 0.5), squashed)
    return np.where(scores.trades >= FEWEST_TRADES, ranked, np.where(scores.trades > 0, squashed - 2, np.nan))
