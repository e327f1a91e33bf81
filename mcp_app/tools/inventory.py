"""The one inventory of tools, resources and prompts. It feeds the server, the CLI, the API and the tool reference."""

import importlib
import pkgutil
from functools import cache

from mcp_app.tools import toolsets
from mcp_app.tools.registry import DESK, REGISTERED, TOOLSETS, Inventory


@cache
def inventory() -> Inventory:
    for module in pkgutil.iter_modules(toolsets.__path__):
        importlib.import_module(f"{toolsets.__name__}.{module.name}")
    REGISTERED.tools.sort(key=lambda entry: ((*TOOLSETS, DESK).index(entry.toolset), entry.body.__module__))
    REGISTERED.resources.sort(key=lambda entry: ("{" in entry.name, entry.name))  # fixed URIs win over templates
    return REGISTERED
