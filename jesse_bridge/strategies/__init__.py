"""Strategies as text: their files, their versions, and what can be known about them."""

from jesse_bridge.strategies.bundles import Bundle, package_of, unpack
from jesse_bridge.strategies.declarations import declared_hyperparameters, literal_hyperparameters
from jesse_bridge.strategies.files import StrategyFiles, Version
from jesse_bridge.strategies.hyperparameters import checked_declarations
from jesse_bridge.strategies.imports import PROJECT_PACKAGES
from jesse_bridge.strategies.text import Strategy, strategy_from_rules

__all__ = [
    "PROJECT_PACKAGES",
    "Bundle",
    "Strategy",
    "StrategyFiles",
    "Version",
    "checked_declarations",
    "declared_hyperparameters",
    "literal_hyperparameters",
    "package_of",
    "strategy_from_rules",
    "unpack",
]
