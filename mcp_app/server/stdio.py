"""The stdio transport."""

import os
import sys
from typing import Any

import anyio
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from mcp_app.server.unreadable import without_lone_surrogates


async def serve_stdio(server: Server) -> None:
    # The protocol moves to private descriptors, so that no print and no child process can touch it.
    requests = os.fdopen(os.dup(0), encoding="utf-8", errors="replace")
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    lines: Any = (without_lone_surrogates(line) async for line in anyio.wrap_file(requests))
    async with stdio_server(lines, anyio.wrap_file(replies)) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
