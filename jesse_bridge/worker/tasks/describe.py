"""Load a strategy and report its class and the hyperparameters that it declares."""

from collections.abc import Mapping
from typing import Any

from fastcore.checks import Floats
from jesse_bridge.strategies.hyperparameters import checked_declarations, declaration_warnings
from jesse_bridge.worker.loading import load_strategy
from jesse_bridge.worker.parameters import as_json


def run(payload: Mapping[str, Any], arrays: Mapping[str, Floats]) -> tuple[dict[str, Any], dict[str, Floats]]:
    strategy_class = load_strategy(payload["source"])
    declared = strategy_class().hyperparameters()
    return {
        "class_name": strategy_class.__name__,
        "hyperparameters": as_json(checked_declarations(declared)),
        "warnings": declaration_warnings(declared),
    }, {}
