"""A strategy's hyperparameters inside a worker: what it declares, and what a run gives it."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcore.errors import CodedError, InvalidInput
from jesse_bridge.strategies.hyperparameters import checked_declarations


def as_json(value: Any) -> Any:
    """Options may be any object, such as an indicator function. Outside the worker those go by their names."""

    def plain(item: Any) -> Any:
        return item.tolist() if isinstance(item, np.generic | np.ndarray) else getattr(item, "__name__", str(item))

    return json.loads(json.dumps(value, default=plain))


def merge(strategy: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the defaults, then what ``dna()`` has put in ``hp``, then those given values that the strategy knows."""
    try:
        declared = {entry["name"]: entry for entry in strategy.hyperparameters()}
    except (KeyError, TypeError):
        checked_declarations(strategy.hyperparameters())  # says what is wrong with them
        raise
    values = {name: entry["default"] for name, entry in declared.items() if "default" in entry} | dict(strategy.hp)
    for name, value in given.items():
        if name in declared or name in values:
            values[name] = _as_declared(name, value, declared.get(name, {}))
    if missing := [name for name in declared if name not in values]:
        raise CodedError("invalid_strategy", f"Hyperparameter '{missing[0]}' has no default. Add one, or pass a value.")
    return values


def _as_declared(name: str, value: Any, entry: Mapping[str, Any]) -> Any:
    kind = entry.get("type")
    if kind in (int, "int", float, "float"):
        whole = kind in (int, "int")
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number) or (whole and not number.is_integer()):
            wanted = "a whole number" if whole else "a finite number"
            raise InvalidInput(f"Hyperparameter '{name}' must be {wanted}, not {str(value)[:40]!r}.")
        return int(number) if whole else number
    # JSON has no tuples or functions, so a value is handed over as the option that it stands for.
    for option in entry.get("options", ()):
        if json.dumps(as_json(option)) == json.dumps(value):
            return option
    return value
