"""The MCP server, the command line and the Python API. Only the names in ``__all__`` are public."""

from typing import TYPE_CHECKING, Any

from fastcore.errors import CodedError

if TYPE_CHECKING:
    from mcp_app.api import Workspace, open_workspace

__all__ = ["CodedError", "Workspace", "open_workspace"]


def __getattr__(name: str) -> Any:
    """The API loads NumPy and Polars, which a starting server must not wait for."""
    if name not in __all__:
        raise AttributeError(f"module 'mcp_app' has no attribute {name!r}")
    from mcp_app import api

    return getattr(api, name)
