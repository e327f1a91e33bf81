"""JSON schemas in the plain form that every client accepts: no references, titles or null branches."""

from typing import Any

from pydantic import BaseModel

ENVELOPE_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "ok": {"type": "boolean"},
        "data": {"type": ["object", "null"]},
        "error": {
            "type": ["object", "null"],
            "properties": {"code": {"type": "string"}, "message": {"type": "string"}, "detail": {"type": "object"}},
            "required": ["code", "message", "detail"],
        },
    },
    "required": ["ok", "data", "error"],
}
# Still enforced, but of no help to a caller, and schemas have a size limit.
_UNSHOWN = {"title", "$defs", "minLength", "maxLength"}


def input_schema(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema()
    plain = _plain(schema, schema.get("$defs", {}))
    plain.pop("description", None)
    properties, required = plain.get("properties", {}), plain.get("required", [])
    last = ("seed", "cpu_cores", "wait_seconds")
    order = sorted(properties, key=lambda name: (name not in ("strategy", *required), name in last))
    return {**plain, "properties": {name: properties[name] for name in order}}


def _plain(node: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    node = {key: value for key, value in node.items() if key not in _UNSHOWN and value is not None}
    if reference := node.pop("$ref", None):
        target = _plain(definitions[reference.rpartition("/")[2]], definitions)
        target.pop("description", None)
        node = target | node
    elif "anyOf" in node:
        branches = [_plain(branch, definitions) for branch in node.pop("anyOf") if branch != {"type": "null"}]
        node = (branches[0] if len(branches) == 1 else {"anyOf": branches}) | node
    if "properties" in node:
        node["properties"] = {name: _plain(value, definitions) for name, value in node["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(node.get(key), dict):
            node[key] = _plain(node[key], definitions)
    if node.get("additionalProperties") is True:
        del node["additionalProperties"]
    return node
