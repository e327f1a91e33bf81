"""Writes ``methods.pyi``, so that editors and type checkers see each tool as a method with its arguments."""

from typing import Any

from mcp_app.tools.inventory import inventory
from mcp_app.tools.registry import DESK, Tool

_PLAIN = {"boolean": "bool", "integer": "int", "number": "float", "string": "str", "object": "Mapping[str, Any] | Data"}
_HEAD = """\
# `make docs` generates this file from the registry.
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from mcp_app.workspace.models import Data
"""


def stubs() -> str:
    tools = [tool for tool in inventory().tools if tool.toolset != DESK]
    imports = sorted({f"from {tool.result.__module__} import {tool.result.__name__}\n" for tool in tools})
    return "".join([_HEAD, *imports, "\nclass ToolMethods:\n", *map(_method, tools)])


def _method(tool: Tool) -> str:
    typed = {name: f"{name}: {_type(node)}" for name, node in tool.schema["properties"].items()}
    optional = [f"{text} | None = ..." for name, text in typed.items() if name not in tool.required]
    parameters = ", ".join(["self", *map(typed.__getitem__, tool.required), *["*"] * bool(optional), *optional])
    return f"    def {tool.name}({parameters}) -> {tool.result.__name__}:\n        {tool.description!r}\n"


def _type(node: dict[str, Any]) -> str:
    if "enum" in node:
        return f"Literal{node['enum']}"
    if "anyOf" in node:
        return " | ".join(map(_type, node["anyOf"]))
    if "items" in node:
        return f"Sequence[{_type(node['items'])}]"
    takes_rules = "rules" in node.get("description", "") and node["type"] == "string"
    return "str | Mapping[str, Any]" if takes_rules else _PLAIN[node["type"]]


if __name__ == "__main__":
    print(stubs(), end="")
