"""One method for each tool, for the Python API. ``methods.pyi`` shows them to editors; ``stubs`` writes it."""

import inspect
from collections.abc import Callable
from typing import Any

from fastcore.errors import InvalidInput
from mcp_app.tools.inventory import inventory
from mcp_app.tools.registry import DESK, Tool
from mcp_app.workspace.models import Result


class ToolMethods:
    def _call(self, tool: str, arguments: dict[str, Any]) -> Result:
        raise NotImplementedError


def _method(tool: Tool) -> Callable[..., Result]:
    def method(self: ToolMethods, /, *positional: Any, **arguments: Any) -> Result:
        if len(positional) > len(tool.required) or arguments.keys() & tool.required[: len(positional)]:
            raise InvalidInput(f"{tool.name} takes by position only {tool.required or 'nothing'}, each once.")
        return self._call(tool.name, dict(zip(tool.required, positional, strict=False)) | arguments)

    method.__name__, method.__qualname__, method.__doc__ = tool.name, f"Workspace.{tool.name}", tool.description
    vars(method)["__signature__"] = _signature(tool)
    return method


def _signature(tool: Tool) -> inspect.Signature:
    fields, kinds = tool.arguments.model_fields, inspect.Parameter
    leading = [kinds(name, kinds.POSITIONAL_OR_KEYWORD, annotation=fields[name].annotation) for name in tool.required]
    others = [
        kinds(
            name, kinds.KEYWORD_ONLY, default=field.get_default(call_default_factory=True), annotation=field.annotation
        )
        for name, field in fields.items()
        if name not in tool.required
    ]
    return inspect.Signature([kinds("self", kinds.POSITIONAL_ONLY), *leading, *others], return_annotation=tool.result)


for _tool in inventory().tools:
    if _tool.toolset != DESK:
        setattr(ToolMethods, _tool.name, _method(_tool))
