"""Statistics that tell an edge from the best of many tries.

Sharpe ratios are per period, not annualised, and kurtosis is raw (3 for a normal distribution). A panel of returns has
a row for each period and a column for each trial. An undefined statistic is NaN.
"""

from fastcore.statistics._bootstrap import BlockLength, block_length, bootstrap_means, stationary_indices
from fastcore.statistics._overfitting import Overfitting, backtest_overfitting, effective_trials
from fastcore.statistics._sharpe import (
    DeflatedSharpe,
    Moments,
    deflated_sharpe,
    minimum_track_record,
    moments,
    probabilistic_sharpe,
)
from fastcore.statistics._spa import SuperiorAbility, superior_predictive_ability

__all__ = [
    "BlockLength",
    "DeflatedSharpe",
    "Moments",
    "Overfitting",
    "SuperiorAbility",
    "backtest_overfitting",
    "block_length",
    "bootstrap_means",
    "deflated_sharpe",
    "effective_trials",
    "minimum_track_record",
    "moments",
    "probabilistic_sharpe",
    "stationary_indices",
    "superior_predictive_ability",
]
