"""Load a strategy and report its class and the hyperparameters that it declares."""

from collections.abc import Mapping
from typing import Any

from fastcore.checks import Floats
from jesse_bridge.worker.loading import load_strategy
from jesse_bridge.worker.parameters import declarations


def run(payload: Mapping[str, Any], arrays: Mapping[str, Floats]) -> tuple[dict[str, Any], dict[str, Floats]]:
    strategy_class = load_strategy(payload["source"])
    return {"class_name": strategy_class.__name__, "hyperparameters": declarations(strategy_class())}, {}
