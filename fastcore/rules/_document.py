"""The shape of a rules document, before its expressions are read."""

import json
import keyword
import math
import re
from collections.abc import Collection, Mapping
from typing import Any

from fastcore.errors import CodedError, did_you_mean
from fastcore.tree import Parameter

SIDE_KEYS = ("entry", "exit", "price", "cancel", "stop_loss", "take_profit", "trailing_stop", "qty")
MAX_CHARACTERS = 50_000
MAX_NAMES = 100


def invalid(place: str, problem: str, **detail: Any) -> CodedError:
    return CodedError("invalid_strategy", f"{place}: {problem}", place=place, **detail)


def read_document(rules: Mapping[str, Any] | str) -> dict[str, Any]:
    """Return the rules as plain JSON values, with only known keys and at least one side."""
    try:
        text = rules if isinstance(rules, str) else json.dumps(rules)
        if len(text) > MAX_CHARACTERS:
            raise invalid("rules", f"{len(text):,} characters is above the limit of {MAX_CHARACTERS:,}.")
        document = json.loads(text)
    except json.JSONDecodeError as error:
        problem = f"not JSON at line {error.lineno}, column {error.colno}: {error.msg}."
        raise invalid("rules", problem, line=error.lineno, column=error.colno) from None
    except (TypeError, ValueError, RecursionError):
        raise invalid("rules", "must hold only plain JSON values.") from None
    _object("rules", document, ("version", "parameters", "indicators", "long", "short", "qty", "constraints"))
    if document.get("version", 1) != 1:
        raise invalid("version", "only version 1 of the rules exists.")
    document = {key: value for key, value in document.items() if value is not None}
    for section in ("parameters", "indicators"):
        _object(section, document.setdefault(section, {}))
        if len(document[section]) > MAX_NAMES:
            raise invalid(section, f"at most {MAX_NAMES} are allowed.")
    sides = [side for side in ("long", "short") if side in document]
    if not sides:
        raise invalid("rules", 'need a "long" or a "short" side, such as {"long": {"entry": "close > sma(50)"}}.')
    for side in sides:
        _object(side, document[side], SIDE_KEYS)
        document[side] = {key: value for key, value in document[side].items() if value is not None}
        if "entry" not in document[side]:
            raise invalid(side, 'needs an "entry" condition.')
        if "cancel" in document[side] and "price" not in document[side]:
            raise invalid(f"{side}.cancel", 'applies only to an entry that waits at a "price".')
    return document


def check_name(section: str, name: str, taken: Collection[str]) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name) or keyword.iskeyword(name):
        raise invalid(section, f"{name[:60]!r} is not a name. Use a letter, then up to 39 letters, digits or _.")
    if name in taken:
        raise invalid(f"{section}.{name}", "this name is already in use. Choose another.")


def read_parameter(name: str, spec: Any) -> Parameter:
    place = f"parameters.{name}"
    _object(place, spec, ("type", "min", "max", "step", "default", "options"))
    kind = spec.get("type")
    if kind == "categorical":
        _object(place, spec, ("type", "default", "options"))
        options = spec.get("options")
        if not isinstance(options, list) or not options or not all(_is_option(option) for option in options):
            raise invalid(f"{place}.options", "must be a list of numbers, booleans or short texts.")
        default = spec.get("default", options[0])
        if default not in options:
            raise invalid(f"{place}.default", "must be one of the options.")
        return Parameter(name, "categorical", options[options.index(default)], options=tuple(options))
    if kind not in ("int", "float"):
        raise invalid(f"{place}.type", 'must be "int", "float" or "categorical".')
    _object(place, spec, ("type", "min", "max", "step", "default"))
    numbers = {}
    for key in ("min", "max", "default", *(["step"] if spec.get("step") is not None else [])):
        value = spec.get(key)
        if not is_number(value) or (kind == "int" and value != int(value)):
            raise invalid(f"{place}.{key}", f"must be a {'whole' if kind == 'int' else 'finite'} number.")
        numbers[key] = int(value) if kind == "int" else float(value)
    if not numbers["min"] <= numbers["default"] <= numbers["max"]:
        raise invalid(place, "needs min <= default <= max.")
    if numbers.get("step", 1) <= 0:
        raise invalid(f"{place}.step", "must be above zero.")
    return Parameter(name, kind, numbers["default"], numbers["min"], numbers["max"], numbers.get("step"))


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e18 and math.isfinite(value)


def _is_option(value: Any) -> bool:
    return is_number(value) or isinstance(value, bool) or (isinstance(value, str) and len(value) <= 100)


def _object(place: str, value: Any, keys: Collection[str] | None = None) -> None:
    if not isinstance(value, dict):
        raise invalid(place, "must be a JSON object.")
    for key in value if keys else ():
        if keys and key not in keys:
            raise invalid(place, f"unknown key {key[:60]!r}.{did_you_mean(key, keys)} Keys are {', '.join(keys)}.")
