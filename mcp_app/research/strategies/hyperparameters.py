"""The values that a caller gives for a strategy's hyperparameters, held against what the strategy declares."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from fastcore.errors import InvalidInput, did_you_mean

Entry = Mapping[str, Any]  # as declared_hyperparameters gives it


def checked_values(given: Mapping[str, Any], entries: Iterable[Entry]) -> dict[str, Any]:
    """Return each value as its declared type, and refuse a name that is not declared."""
    declared = {entry["name"]: entry for entry in entries}
    for name in given:
        if name not in declared:
            hint = did_you_mean(name, declared) or f" It has: {', '.join(declared) or 'none'}."
            raise InvalidInput(f"The strategy has no hyperparameter '{name[:60]}'.{hint}")
    return {name: _as_declared(value, declared[name]) for name, value in given.items()}


def range_warnings(values: Mapping[str, Any], entries: Iterable[Entry]) -> list[str]:
    return [
        f"Hyperparameter '{entry['name']}' is {value:g}, outside its declared range, {low:g} to {high:g}."
        for entry in entries
        for value, low, high in [(values.get(entry["name"]), entry.get("min"), entry.get("max"))]
        if isinstance(value, int | float) and low is not None and high is not None and not low <= value <= high
    ]


def _as_declared(value: Any, entry: Entry) -> Any:
    if entry["type"] == "categorical":
        return value
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    whole = entry["type"] == "int"
    if not abs(number) < 1e15 or (whole and not number.is_integer()):
        wanted = "a whole number (type int)" if whole else "a finite number"
        hint = " Ranges are declared in the strategy; a value given here is held." * isinstance(value, list | dict)
        raise InvalidInput(f"Hyperparameter '{entry['name']}' must be {wanted}, not {str(value)[:40]!r}.{hint}")
    return int(number) if whole else number
