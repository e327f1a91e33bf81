"""The rule that turns evidence about a strategy into ``supported``, ``inconclusive`` or ``rejected``."""

from fastcore.verdicts._decision import SIGNIFICANCE, Check, Decision, decide
from fastcore.verdicts._evidence import Attempts, Evidence, HoldoutLook, Performance, independent_trials, performance

__all__ = [
    "SIGNIFICANCE",
    "Attempts",
    "Check",
    "Decision",
    "Evidence",
    "HoldoutLook",
    "Performance",
    "decide",
    "independent_trials",
    "performance",
]
