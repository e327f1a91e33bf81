"""The form of Jesse's hyperparameter declarations, checked in the same way by the server and the workers."""

from numbers import Real
from typing import Any

from fastcore.errors import CodedError

_EXAMPLE = "{'name': 'period', 'type': int, 'min': 5, 'max': 50, 'default': 14}"
_TYPE_NAMES = ((int, "int"), (float, "float"))


def checked_declarations(declared: Any) -> list[dict[str, Any]]:
    """Return what ``hyperparameters()`` gave, with each type as ``int``, ``float`` or ``categorical`` in text."""
    if not isinstance(declared, list | tuple) or not all(isinstance(entry, dict) for entry in declared):
        raise CodedError("invalid_strategy", f"hyperparameters() must return a list of entries like {_EXAMPLE}.")
    entries = list(map(_with_type_as_text, declared))
    seen: set[str] = set()
    for entry in entries:
        if fault := _fault(entry, seen):
            name = str(entry.get("name"))[:60]
            raise CodedError("invalid_strategy", f"Hyperparameter '{name}' {fault}. An entry looks like {_EXAMPLE}.")
        seen.add(entry["name"])
    return entries


def _with_type_as_text(entry: dict[str, Any]) -> dict[str, Any]:
    given = entry.get("type")
    if given is bool or given == "bool":  # Jesse's optimiser has no such type, but its backtest takes the default
        return {**entry, "type": "categorical", "options": [False, True]}
    return {**entry, "type": next((name for kind, name in _TYPE_NAMES if given is kind), given)}


def _fault(entry: dict[str, Any], seen: set[str]) -> str | None:
    if not isinstance(entry.get("name"), str):
        return "needs a name"
    if entry["name"] in seen:
        return "is declared twice"
    if entry["type"] == "categorical":
        options = entry.get("options")
        return None if isinstance(options, list | tuple) and options else "needs a list of options"
    if entry["type"] not in ("int", "float"):
        return "needs a type of int, float or 'categorical'"
    if not all(isinstance(entry.get(key), Real) and abs(entry[key]) < 1e300 for key in ("min", "max")):
        return "needs numbers for min and max"
    return "has its min above its max" if entry["min"] > entry["max"] else None
