"""JSON schemas from request and result types, in the plain form that every client accepts.

They have no references, titles or exclusive bounds. Reading the fields directly is also several times quicker than
having pydantic build each model, and a server lists its tools before it answers anything else.
"""

from collections.abc import Iterable
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from mcp_app.research.models import Headline
from mcp_app.workspace.models import Result

Schema = dict[str, Any]

_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", NoneType: "null"}
_TYPES |= {list: "array", tuple: "array", dict: "object"}
_BOUNDS = {"ge": "minimum", "gt": "minimum", "le": "maximum", "lt": "maximum"}
_SANITY_LIMIT = 1000  # wider ranges are checked too, but only guard against nonsense, and schemas must stay small
_LAST = ("seed", "cpu_cores", "wait_seconds", "detail")


def input_schema(model: type[BaseModel]) -> Schema:
    schema = _object(model, bounded=True)
    properties, required = schema["properties"], schema.get("required", ())
    order = sorted(properties, key=lambda name: (name not in ("strategy", *required), name in _LAST))
    return schema | {"properties": {name: properties[name] for name in order}, "additionalProperties": False}


def output_schema(result: type[Result]) -> Schema:
    """The envelope around a result's fields. None is required, since a job's ticket or a brief may stand there."""
    names = result.main_fields or answered_fields(result)
    fields = {name: _answer(result.model_fields[name].annotation, name) for name in names}
    error = {"type": ["object", "null"], "required": ["code", "message"]}
    properties = {"ok": {"type": "boolean"}, "data": {"type": ["object", "null"], "properties": fields}, "error": error}
    return {"type": "object", "properties": properties, "required": list(properties)}


def answered_fields(result: type[Result]) -> list[str]:
    return [name for name in result.model_fields if name not in ("images", "execution_time_ms")]


def _argument(annotation: Any, metadata: Iterable[Any] = ()) -> Schema:
    origin, members = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        extras = (one.metadata if isinstance(one, FieldInfo) else [one] for one in members[1:])
        return _argument(members[0], [*metadata, *(item for extra in extras for item in extra)])
    if origin in (Union, UnionType):
        branches = [_argument(member, metadata) for member in members if member is not NoneType]
        return branches[0] if len(branches) == 1 else {"anyOf": branches}
    if origin is Literal:
        return {"type": _TYPES[type(members[0])], "enum": list(members)}
    if origin is list:
        return {"type": "array", "items": _argument(members[0])}
    if origin is dict and members[1] is not Any:
        return {"type": "object", "additionalProperties": _argument(members[1])}
    if isinstance(origin, type) and issubclass(origin, BaseModel):
        return _object(origin, bounded=False)  # to save room: its bounds are still checked
    bounds = {word: getattr(one, name) for one in metadata for name, word in _BOUNDS.items() if hasattr(one, name)}
    return {"type": _TYPES[origin]} | (bounds if bounds.get("maximum", _SANITY_LIMIT) < _SANITY_LIMIT else {})


def _object(model: type[BaseModel], bounded: bool) -> Schema:
    fields = model.model_fields
    required = [name for name, field in fields.items() if field.is_required()]
    schema = {"type": "object", "properties": {name: _field(field, bounded) for name, field in fields.items()}}
    return schema | ({"required": required} if required else {})


def _field(field: FieldInfo, bounded: bool) -> Schema:
    has_default = not field.is_required() and isinstance(field.default, str | int | float)
    notes = {"description": field.description, "default": field.default if has_default else None}
    schema = _argument(field.annotation, field.metadata if bounded else ())
    return schema | {key: note for key, note in notes.items() if note is not None}


def _answer(annotation: Any, name: str) -> Schema:
    """Fields are named at the top level, and within ``metrics`` as far as the headline goes."""
    kinds = list(dict.fromkeys(_kinds(annotation)))
    schema: Schema = {} if None in kinds else {"type": kinds[0] if len(kinds) == 1 else kinds}
    if name == "metrics" and isinstance(annotation, type) and issubclass(annotation, Headline):
        schema["properties"] = {name: _answer(field.annotation, name) for name, field in Headline.model_fields.items()}
    return schema


def _kinds(annotation: Any) -> list[str | None]:
    origin, members = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        return _kinds(members[0])
    if origin in (Union, UnionType, Literal):
        return [kind for member in members for kind in _kinds(type(member) if origin is Literal else member)]
    if origin is float:
        return ["number", "null"]  # NaN travels as null
    return ["object" if isinstance(origin, type) and issubclass(origin, BaseModel | dict) else _TYPES.get(origin)]
