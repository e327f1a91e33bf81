"""Parameter searches and walk-forward folds. They propose and rank; whoever calls them runs the trials."""

from fastcore.search._fitness import Scores, fitness
from fastcore.search._folds import Fold, walk_forward_folds
from fastcore.search._insight import importance, stability
from fastcore.search._search import Searched, planned_trials, search
from fastcore.search._space import Space

__all__ = [
    "Fold",
    "Scores",
    "Searched",
    "Space",
    "fitness",
    "importance",
    "planned_trials",
    "search",
    "stability",
    "walk_forward_folds",
]
