"""What the server adds to the start of a bare SDK server."""

import sys
import time

from mcp import StdioServerParameters
from mcp import stdio_client as sdk_stdio_client

from tests.support.clients import connected, session_over, stdio_client

EMPTY_SERVER = "from mcp.server.fastmcp import FastMCP; FastMCP('empty').run()"


def test_handshake_and_tool_list(benchmark, compare, workspace):
    def seconds_to_list(opening):
        started = time.perf_counter()
        with opening as client:
            count = len(client.request("list_tools").tools)
            return time.perf_counter() - started, count

    def empty():
        server = StdioServerParameters(command=sys.executable, args=["-c", EMPTY_SERVER])
        return connected(session_over(sdk_stdio_client(server, errlog=sys.__stderr__)))

    ours, peers = [], []

    def both():
        peers.append(seconds_to_list(empty())[0])
        seconds, count = seconds_to_list(stdio_client(workspace))
        assert count > 30
        ours.append(seconds)

    benchmark.pedantic(both, rounds=7)
    method = "Time of an empty FastMCP server; process start to tool list over stdio, best of 7"
    compare(
        "Handshake and tool list",
        min(ours) / min(peers),
        at_most=1.5,
        method=method,
        cold=ours[0],
        warm=min(ours),
        peer=min(peers),
    )
