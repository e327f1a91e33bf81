"""A strategy's hyperparameters, read from ``hyperparameters()``, ``dna()`` and ``__init__`` without running them."""

import base64
import json
from typing import Any

from fastcore.errors import CodedError
from fastcore.tree import Param, Parameter
from jesse_bridge.strategies import checked_declarations
from jesse_bridge.translate import attributes, calls, containers
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.builder import Builder
from jesse_bridge.translate.counting import declared_bounds
from jesse_bridge.translate.values import CONSTANT, Items, Kept, Native, Opaque, Scalar, Value

_LITERALS = (
    "Return a list of dicts of constants, such as {'name': 'period', 'type': int, 'min': 5, 'max': 50, 'default': 14}."
)
_FIRST_GENE, _LAST_GENE = 40, 119  # the characters of Jesse's old DNA strings


def read(b: Builder, strategy: Kept) -> tuple[Parameter, ...]:
    """Give the parameters, and make ``self.hp`` answer with them."""
    try:
        entries = checked_declarations(_answer(b, strategy, "hyperparameters"))
    except CodedError as error:
        raise Blocked(error.message, _LITERALS) from None
    values = {entry["name"]: entry["default"] for entry in entries if "default" in entry}
    dna = _answer(b, strategy, "dna")
    values |= _decoded(dna, entries) if dna else _plain(b, b.memory.read(b, ("hp",))) or {}
    parameters = tuple(_parameter(entry, values) for entry in entries)
    b.memory.hyperparameters = {name: s.const(value) for name, value in values.items()}
    for parameter in parameters:
        b.memory.hyperparameters[parameter.name] = _scalar(parameter)
        b.ranges[Param(parameter.name)] = declared_bounds(parameter)
    return parameters


def _answer(b: Builder, strategy: Kept, method: str) -> Any:
    b.line = getattr(strategy.cls and strategy.cls.find(method), "line", b.line)
    return _plain(b, calls.call(b, attributes.get_attribute(b, strategy, method), [], {}))


def _plain(b: Builder, value: Value) -> Any:
    content = b.content(value)
    if isinstance(content, Opaque):
        raise content.refusal()
    if s.is_const(content):
        return s.value_of(content)
    for kind in (int, float, bool):
        if content == Native(f"builtins.{kind.__name__}"):
            return kind
    if containers.is_mapping(content):
        return {key: _plain(b, one) for key, _, one in containers.pairs(b, content)}
    if isinstance(content, Items | Kept):
        return [_plain(b, one) for one in containers.fixed_values(b, content)]
    if isinstance(content, Native) and content.name.startswith("builtins."):
        return content.noun
    raise Blocked(f"The hyperparameters hold {content.noun}.", _LITERALS)


def _decoded(dna: Any, entries: list[dict[str, Any]]) -> dict[str, Any]:
    try:
        values = json.loads(base64.b64decode(dna).decode())
    except (ValueError, TypeError, RecursionError):
        values = _from_genes(str(dna), entries)
    if not isinstance(values, dict):
        raise Blocked("dna() does not decode to hyperparameters.", "Return best_dna from optimize, or remove dna().")
    return values


def _from_genes(dna: str, entries: list[dict[str, Any]]) -> dict[str, Any] | None:
    values = {}
    for gene, entry in zip(map(ord, dna), entries, strict=False):
        if entry["type"] == "categorical" or not _FIRST_GENE <= gene <= _LAST_GENE:
            return None
        value = (gene - _FIRST_GENE) * (entry["max"] - entry["min"]) / (_LAST_GENE - _FIRST_GENE) + entry["min"]
        values[entry["name"]] = round(value) if entry["type"] == "int" else value
    return values


def _parameter(entry: dict[str, Any], values: dict[str, Any]) -> Parameter:
    name = entry["name"]
    options = tuple(entry["options"]) if entry["type"] == "categorical" else ()
    if name not in values:
        raise Blocked(f"The hyperparameter '{name}' has no default.", "Give it one.")
    if any(isinstance(value, list | dict | type) for value in (values[name], *options)):
        rewrite = "Make it a number or text, and look the rest up in a dict."
        raise Blocked(
            f"The hyperparameter '{name}' has a value that is not a number, text, a boolean or None.", rewrite
        )
    if options:
        return Parameter(name, entry["type"], values[name], options=options)
    return Parameter(name, entry["type"], values[name], entry["min"], entry["max"], entry.get("step"))


def _scalar(parameter: Parameter) -> Scalar:
    values = (*parameter.options, parameter.default)
    kinds = frozenset(map(type, values)) | {"int": s.INT, "float": s.FLOAT}.get(parameter.type, frozenset())
    options = s.united(tuple(map(s.const, values))) if parameter.options else None
    return Scalar(Param(parameter.name), kinds, CONSTANT, options)
