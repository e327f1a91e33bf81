"""Writes the tool reference, ``docs/tools.md``, from the registry."""

import json
from collections.abc import Iterator
from typing import Any

from mcp_app.research.arguments import DateArguments, LongArguments, RunArguments, SearchArguments
from mcp_app.tools.inventory import inventory
from mcp_app.tools.registry import DESK, TOOLSETS, Entry, Tool
from mcp_app.tools.schemas import answered_fields, input_schema
from mcp_app.workspace.models import Arguments

_GROUPS: dict[str, type[Arguments]] = {
    "RUN": RunArguments,
    "DATES": DateArguments,
    "SEARCH": SearchArguments,
    "JOB": LongArguments,
}
_HEAD = """\
# Tool reference

`make docs` generates this page from the registry. [Running the server](server.md) describes the envelope, errors and
jobs that all tools share. `a=1` shows a default, and an argument in bold is required.
"""


def reference() -> str:
    known = inventory()
    parts = [_HEAD]
    for group, model in _GROUPS.items():
        parts += [f"## {group} arguments\n", _listed(input_schema(model))]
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
    own, taken = dict(entry.schema["properties"]), []
    for group, model in _GROUPS.items():
        members = input_schema(model)["properties"]
        if 2 * len(same := [name for name, node in members.items() if own.get(name) == node]) > len(members):
            lacking = ", ".join(f"`{name}`" for name in members if name not in own)
            taken.append(group + f" (less {lacking})" * bool(lacking))
            own = {name: node for name, node in own.items() if name not in same}
    yield f"Takes {', '.join(taken)}.\n" * bool(taken)
    yield _listed({**entry.schema, "properties": own})
    if isinstance(entry, Tool):
        fields = answered_fields(entry.result)
        yield f"Answers `{', '.join(name for name in fields if name != 'warnings')}`.\n"


def _listed(schema: dict[str, Any]) -> str:
    rows = []
    for name, node in schema["properties"].items():
        label = f"`{name}={json.dumps(node['default'])}`" if "default" in node else f"`{name}`"
        label = f"**{label}**" if name in schema.get("required", ()) else label
        meaning = node.get("description", "").replace("<", "&lt;")
        kind = f" ({_type(node)})" * bool({"enum", "anyOf", "items", "properties"} & node.keys())
        rows.append(f"- {label}{kind}: {meaning}\n")
    return "".join(rows)


def _type(node: dict[str, Any]) -> str:
    if "enum" in node:
        return f"`{'|'.join(node['enum'])}`"
    if "anyOf" in node:
        return " or ".join(map(_type, node["anyOf"]))
    if "items" in node:
        return f"list of {_type(node['items'])}"
    if "properties" in node:
        return f"`{{{', '.join(node['properties'])}}}`"
    return node.get("type", "any")


if __name__ == "__main__":
    print(reference(), end="")
