"""The rule that turns evidence about a strategy into ``supported``, ``inconclusive`` or ``rejected``.

Measure the strategy's days (``DailyRecord``), count what was tried (``count_trials``), compare it with its runs on
permuted markets (``permute``), put these in an ``Evidence`` and ``decide``. Sharpe ratios are annual here.
"""

from fastcore.verdicts._bounce import bounce_bps
from fastcore.verdicts._checks import Check
from fastcore.verdicts._decision import Decision, decide
from fastcore.verdicts._evidence import Evidence, Execution, HoldoutLook, OtherFamilies
from fastcore.verdicts._performance import (
    FEWEST_DAYS,
    DailyRecord,
    Decay,
    Performance,
    beyond_market,
    days_of,
    holding_returns,
    performance,
)
from fastcore.verdicts._permutation import Permutations, permute
from fastcore.verdicts._selection import (
    SIGNIFICANCE,
    Attempts,
    TrialSample,
    basket_trials,
    count_trials,
    finalist_tries,
    independent_trials,
    window_tries,
)

__all__ = [
    "FEWEST_DAYS",
    "SIGNIFICANCE",
    "Attempts",
    "Check",
    "DailyRecord",
    "Decay",
    "Decision",
    "Evidence",
    "Execution",
    "HoldoutLook",
    "OtherFamilies",
    "Performance",
    "Permutations",
    "TrialSample",
    "basket_trials",
    "beyond_market",
    "bounce_bps",
    "count_trials",
    "days_of",
    "decide",
    "finalist_tries",
    "holding_returns",
    "independent_trials",
    "performance",
    "permute",
    "window_tries",
]
