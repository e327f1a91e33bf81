"""The decorators that make a function a tool, a resource or a prompt."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, get_type_hints
from urllib.parse import unquote

from mcp_app.research.arguments import LongArguments
from mcp_app.tools.schemas import input_schema, output_schema
from mcp_app.workspace.models import Arguments, Result

TOOLSETS = ("server", "candles", "strategies", "backtests", "search", "pairs", "journal")
DESK = "desk"  # offered by `serve --desk`, in place of all the others

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Entry:
    name: str
    toolset: str
    body: Callable[..., Any]

    @property
    def description(self) -> str:
        paragraphs = (inspect.getdoc(self.body) or "").split("\n\n")
        return "\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)

    @cached_property
    def arguments(self) -> type[Arguments]:
        return get_type_hints(self.body)["args"]

    @cached_property
    def schema(self) -> dict[str, Any]:
        return input_schema(self.arguments)


@dataclass(frozen=True)
class Tool(Entry):
    read_only: bool
    open_world: bool
    destructive: bool

    @cached_property
    def result(self) -> type[Result]:
        return get_type_hints(self.body)["return"]

    @cached_property
    def output_schema(self) -> dict[str, Any]:
        return output_schema(self.result)

    @property
    def required(self) -> list[str]:
        return self.schema.get("required", [])

    @property
    def is_job(self) -> bool:
        return self.toolset != "server" and issubclass(self.arguments, LongArguments)


@dataclass(frozen=True)
class Resource(Entry):
    """``name`` is the URI or its template. Only a caller who may use the tool ``like`` may read it."""

    like: str

    def match(self, uri: str) -> dict[str, str] | None:
        found = re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", self.name), uri)
        return {key: unquote(value) for key, value in found.groupdict().items()} if found else None


@dataclass(frozen=True)
class Prompt(Entry):
    like: str


@dataclass
class Inventory:
    tools: list[Tool] = field(default_factory=list)
    resources: list[Resource] = field(default_factory=list)
    prompts: list[Prompt] = field(default_factory=list)


REGISTERED = Inventory()  # whole once ``inventory`` has imported the toolsets


def tool(
    toolset: str, *, read_only: bool, open_world: bool = False, destructive: bool = False, name: str | None = None
) -> Callable[[F], F]:
    """Register ``body(call, args) -> Result``. A tool that saves anything, even a trial, is not read-only."""

    def register(body: F) -> F:
        REGISTERED.tools.append(Tool(name or body.__name__, toolset, body, read_only, open_world, destructive))
        return body

    return register


def resource(uri: str, toolset: str, *, like: str) -> Callable[[F], F]:
    """Register ``body(call, **uri_parts) -> Result``."""

    def register(body: F) -> F:
        REGISTERED.resources.append(Resource(uri, toolset, body, like))
        return body

    return register


def prompt(toolset: str, *, like: str) -> Callable[[F], F]:
    """Register ``body(call, args) -> str``."""

    def register(body: F) -> F:
        REGISTERED.prompts.append(Prompt(body.__name__, toolset, body, like))
        return body

    return register
