"""The form of Jesse's hyperparameter declarations, checked in the same way by the server and the workers.

A backtest in Jesse reads only ``name`` and ``default``, so an entry that has those is completed rather than refused.
"""

from numbers import Integral, Real
from typing import Any

from fastcore.errors import CodedError

_EXAMPLE = "{'name': 'period', 'type': int, 'min': 5, 'max': 50, 'default': 14}"
_TYPE_NAMES = ((int, "int"), (float, "float"), (bool, "bool"))


def checked_declarations(declared: Any) -> list[dict[str, Any]]:
    """Return what ``hyperparameters()`` gave, with each type as ``int``, ``float`` or ``categorical`` in text."""
    if not isinstance(declared, list | tuple) or not all(isinstance(entry, dict) for entry in declared):
        raise CodedError("invalid_strategy", f"hyperparameters() must return a list of entries like {_EXAMPLE}.")
    entries = list(map(_completed, declared))
    for entry in entries:
        if fault := _fault(entry):
            name = str(entry.get("name"))[:60]
            raise CodedError("invalid_strategy", f"Hyperparameter '{name}' {fault}. An entry looks like {_EXAMPLE}.")
    return list({entry["name"]: entry for entry in entries}.values())


def declaration_warnings(declared: list[dict[str, Any]]) -> list[str]:
    """Say what ``checked_declarations``, which must have passed these, had to assume."""
    warnings, seen = [], set()
    for given in declared:
        entry = _completed(given)
        subject = f"Hyperparameter '{entry['name'][:60]}'"
        if entry["name"] in seen:
            warnings.append(f"{subject} is declared twice. The last entry counts.")
        elif any(key in entry and key not in given for key in ("min", "options")) and _type_name(given) != "bool":
            warnings.append(f"{subject} has no range or options, so a search holds it at its default.")
        elif _type_name(given) not in (entry["type"], "bool"):
            warnings.append(f"{subject} is taken as {entry['type']}. Jesse's own optimiser needs that as its 'type'.")
        seen.add(entry["name"])
    return warnings


def _type_name(entry: dict[str, Any]) -> Any:
    given = entry.get("type")
    return next((name for kind, name in _TYPE_NAMES if given is kind), given)


def _completed(entry: dict[str, Any]) -> dict[str, Any]:
    kind, default = _type_name(entry), entry.get("default")
    if kind not in ("int", "float", "bool", "categorical"):
        kind = _likely_type(entry)
    if kind == "bool":  # Jesse's optimiser has no such type, but its backtest takes the default
        return {**entry, "type": "categorical", "options": [False, True]}
    if "default" not in entry:
        return {**entry, "type": kind}
    if kind == "categorical":
        return {**entry, "type": kind, "options": entry.get("options", [default])}
    return {**entry, "type": kind} | ({} if "min" in entry and "max" in entry else {"min": default, "max": default})


def _likely_type(entry: dict[str, Any]) -> str:
    numbers = [entry[key] for key in ("default", "min", "max", "step") if key in entry]
    if "options" in entry or not numbers or not all(isinstance(number, Real) for number in numbers):
        return "categorical"
    if isinstance(numbers[0], bool):
        return "bool"
    return "int" if all(isinstance(number, Integral) for number in numbers) else "float"


def _fault(entry: dict[str, Any]) -> str | None:
    if not isinstance(entry.get("name"), str):
        return "needs a name"
    if entry["type"] == "categorical":
        options = entry.get("options")
        return None if isinstance(options, list | tuple) and options else "needs a list of options"
    if not all(isinstance(entry.get(key), Real) and abs(entry[key]) < 1e300 for key in ("min", "max")):
        return "needs numbers for min and max"
    return "has its min above its max" if entry["min"] > entry["max"] else None
