"""A strategy's hyperparameters, read from ``hyperparameters()``, ``dna()`` and ``__init__`` without running them."""

import base64
import json
from typing import Any

from fastcore.errors import CodedError
from fastcore.tree import Param, Parameter
from jesse_bridge.strategies import checked_declarations
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import declared_bounds
from jesse_bridge.translate.abstract.scalars import const
from jesse_bridge.translate.abstract.values import CONSTANT, Items, Kept, Native, Opaque, Scalar, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import containers, memory
from jesse_bridge.translate.lower.trace import Trace

_LITERALS = (
    "Return a list of dicts of constants, such as {'name': 'period', 'type': int, 'min': 5, 'max': 50, 'default': 14}."
)
_FIRST_GENE, _LAST_GENE = 40, 119  # the characters of Jesse's old DNA strings


def read(trace: Trace, strategy: Kept) -> tuple[Parameter, ...]:
    """Give the parameters, and make ``self.hp`` answer with them."""
    try:
        entries = checked_declarations(_answer(trace, strategy, "hyperparameters"))
    except CodedError as error:
        raise Blocked(error.message, _LITERALS) from None
    values = {entry["name"]: entry["default"] for entry in entries if "default" in entry}
    dna = _answer(trace, strategy, "dna")
    values |= _decoded(dna, entries) if dna else _plain(trace, memory.read_child(trace, strategy, "hp")) or {}
    parameters = tuple(_parameter(entry, values) for entry in entries)
    known = trace.layout.hyperparameters[trace.route] = {name: const(value) for name, value in values.items()}
    for parameter in parameters:
        known[parameter.name] = _scalar(parameter)
        ends = (*declared_bounds(parameter), *trace.ranges.get(Param(parameter.name), ()))  # of every route
        trace.ranges[Param(parameter.name)] = min(ends), max(ends)
    return parameters


def _answer(trace: Trace, strategy: Kept, method: str) -> Any:
    trace.line = getattr(strategy.cls and strategy.cls.find(method), "line", trace.line)
    return _plain(trace, trace.call(trace.attribute(strategy, method)))


def _plain(trace: Trace, value: Value) -> Any:
    content = trace.content(value)
    if isinstance(content, Opaque):
        raise content.refusal()
    if content.is_const:
        return content.const
    for kind in (int, float, bool):
        if content == Native(f"builtins.{kind.__name__}"):
            return kind
    if containers.is_mapping(content):
        return {key: _plain(trace, one) for key, _, one in containers.pairs(trace, content)}
    if isinstance(content, Items | Kept):
        return [_plain(trace, one) for one in containers.fixed_values(trace, content)]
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
    kinds = frozenset(map(type, values)) | {"int": scalars.INT, "float": scalars.FLOAT}.get(parameter.type, frozenset())
    options = scalars.united(tuple(map(const, values))) if parameter.options else None
    return Scalar(Param(parameter.name), kinds, CONSTANT, options)
