"""The stdio transport."""

import os
import sys

import anyio
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server


async def serve_stdio(server: Server) -> None:
    # The protocol moves to private descriptors, so that no print and no child process can touch it.
    requests = os.fdopen(os.dup(0), encoding="utf-8", errors="replace")
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    async with stdio_server(anyio.wrap_file(requests), anyio.wrap_file(replies)) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
