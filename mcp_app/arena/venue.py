"""What an arena is given: a workspace's parts, and a way to open a desk with the tools that trade on it."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from mcp_app.desks.desk import Desk
from mcp_app.desks.facilities import Facilities
from mcp_app.research.importing.importer import Importer
from mcp_app.workspace.ledger import Ledger
from mcp_app.workspace.settings import DeskSettings

Envelope = dict[str, Any]


@dataclass(frozen=True)
class DeskTools:
    """A desk's tools, as ``serve --desk`` offers them."""

    desk: Desk
    call: Callable[[str, dict[str, Any]], Awaitable[Envelope]]
    described: Mapping[str, tuple[str, dict[str, Any]]]  # each tool's description and input schema


@dataclass(frozen=True)
class Venue:
    facilities: Facilities
    importer: Importer
    ledger: Ledger
    open_desk: Callable[[str, DeskSettings], AbstractContextManager[DeskTools]]
