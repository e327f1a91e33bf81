"""Strategies as text: their files, their versions, and what can be known about them."""

from jesse_bridge.strategies.declarations import declared_hyperparameters, literal_hyperparameters
from jesse_bridge.strategies.files import StrategyFiles, Version
from jesse_bridge.strategies.text import Strategy, strategy_from_rules

__all__ = [
    "Strategy",
    "StrategyFiles",
    "Version",
    "declared_hyperparameters",
    "literal_hyperparameters",
    "strategy_from_rules",
]
