"""Writes the tool reference, ``docs/tools.md``, from the registry."""

import json
from collections.abc import Iterator
from typing import Any

from mcp_app.research.arguments import RunArguments, SearchArguments
from mcp_app.tools.inventory import inventory
from mcp_app.tools.registry import DESK, TOOLSETS, Entry, Tool
from mcp_app.tools.schemas import input_schema
from mcp_app.workspace.models import Arguments

_GROUPS: dict[str, type[Arguments]] = {"RUN": RunArguments, "SEARCH": SearchArguments}
_HEAD = """\
# Tool reference

`make docs` generates this page from the registry. [Running the server](server.md) describes the envelope, errors and
jobs that all tools share.
"""


def reference() -> str:
    known = inventory()
    parts = [_HEAD]
    for group, model in _GROUPS.items():
        parts += [f"## {group} arguments\n", _table(input_schema(model))]
    for toolset in (*TOOLSETS, DESK):
        parts.append(f"## Toolset `{toolset}`\n")
        for tool in known.tools:
            if tool.toolset == toolset:
                parts += _described(tool, " Read-only." * tool.read_only)
    rows = [f"| `{entry.name}` | {entry.description} | `{entry.like}` |\n" for entry in known.resources]
    parts += ["## Resources\n", "| URI | Holds | Allowed with |\n|---|---|---|\n" + "".join(rows), "## Prompts\n"]
    for prompt in known.prompts:
        parts += _described(prompt)
    return "\n".join(filter(None, parts))


def _described(entry: Entry, note: str = "") -> Iterator[str]:
    yield f"### `{entry.name}`\n"
    yield entry.description.replace("\n", "\n\n").replace("<", "&lt;") + f"{note}\n"
    groups = {group: model for group, model in _GROUPS.items() if issubclass(entry.arguments, model)}
    if groups:
        yield f"Takes the {' and '.join(f'[{group}](#{group.lower()}-arguments)' for group in groups)} arguments.\n"
    shared = [item for model in groups.values() for item in input_schema(model)["properties"].items()]
    own = {name: node for name, node in entry.schema["properties"].items() if (name, node) not in shared}
    yield _table({**entry.schema, "properties": own})
    if isinstance(entry, Tool):
        fields = entry.output_schema["properties"]["data"]["properties"]
        yield f"Answers {', '.join(f'`{name}`' for name in fields if name != 'warnings')}.\n"


def _table(schema: dict[str, Any]) -> str:
    rows = []
    for name, node in schema["properties"].items():
        default = f"`{json.dumps(node['default'])}`" if "default" in node else ""
        default = "required" if name in schema.get("required", ()) else default
        meaning = node.get("description", "").replace("|", "\\|").replace("<", "&lt;")
        rows.append(f"| `{name}` | {_type(node)} | {default} | {meaning} |\n")
    return "| Argument | Type | Default | Meaning |\n|---|---|---|---|\n" + "".join(rows) if rows else ""


def _type(node: dict[str, Any]) -> str:
    if "enum" in node:
        return ", ".join(f"`{value}`" for value in node["enum"])
    if "anyOf" in node:
        return " or ".join(map(_type, node["anyOf"]))
    if "items" in node:
        return f"list of {_type(node['items'])}"
    if "properties" in node:
        return f"`{{{', '.join(node['properties'])}}}`"
    return node.get("type", "any")


if __name__ == "__main__":
    print(reference(), end="")
