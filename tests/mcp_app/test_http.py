import json
import socket
from contextlib import ExitStack, closing

import httpx
import pytest
from mcp import McpError

from fastcore.errors import InvalidInput
from mcp_app.server.http import check_address
from mcp_app.tools.app import App
from tests.support.clients import configure
from tests.support.servers import HttpServer, eventually

TOKEN = "a-token-long-enough"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("http")
    configure(
        workspace,
        limits={"max_request_kb": 8, "max_queued_requests": 3},
        http={"allowed_hosts": ["quant.test"], "allowed_origins": ["https://desk.test"]},
        permissions=["results_list", "strategy_list", "strategy_write"],
    )
    flags = ["--read-only", "--toolsets", "strategies"]
    with closing(HttpServer(workspace, *flags, JESSE_MCP_HTTP__TOKEN=TOKEN)) as running:
        yield running


def post(server, headers=None, **body):
    body = body or {"json": {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}}
    headers = {"Accept": "application/json, text/event-stream", **BEARER, **(headers or {})}
    return httpx.post(server.url, headers=headers, trust_env=False, **body).status_code


def test_the_flags_and_permissions_hold_over_http(server):
    with server.client(**BEARER) as client:
        assert client.ok("strategy_list")["strategies"] == []
        for tool in ("strategy_write", "results_list", "get_indicators"):
            assert client.fails(tool)["code"] == "permission_denied"
        for uri in ("results://list", "indicators://list"):
            with pytest.raises(McpError):
                client.read(uri)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Authorization": ""}, 401),
        ({"Authorization": f"Bearer {TOKEN}x"}, 401),
        ({"Host": "rebound.test"}, 421),
        ({"Host": "localhost.rebound.test:3100"}, 421),
        ({"Host": "quant.test:3100"}, 200),
        ({"Origin": "https://other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "https://desk.test"}, 200),
        ({"Origin": "http://localhost:6274"}, 200),
    ],
)
def test_token_host_and_origin_are_checked(server, headers, status):
    assert post(server, headers) == status


def test_a_large_request_is_refused_with_or_without_its_length(server):
    assert post(server, content=b" " * 9000) == 413
    assert post(server, content=iter([b" " * 5000] * 2)) == 413


def test_a_full_queue_answers_429_until_it_drains(server):
    head = f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: 9\r\n\r\n"
    with ExitStack() as unfinished:
        for _ in range(3):
            unfinished.enter_context(socket.create_connection(("127.0.0.1", server.port))).sendall(head.encode())
        assert eventually(lambda: post(server) == 429, 20)
    assert eventually(lambda: post(server) == 200)


def test_an_address_beyond_loopback_needs_a_long_token(workspace):
    for token in (None, "short"):
        configure(workspace, http={"token": token})
        check_address(App(workspace).settings, "::1")
        with pytest.raises(InvalidInput, match="needs a bearer token"):
            check_address(App(workspace).settings, "0.0.0.0")
    configure(workspace, http={"token": TOKEN})
    check_address(App(workspace).settings, "0.0.0.0")


def test_half_of_an_emoji_is_refused_by_the_tool(server):
    headers = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json", **BEARER}
    with httpx.Client(headers=headers, trust_env=False) as http:

        def send(method, params):
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return http.post(server.url, content=json.dumps(message))

        http.headers["Mcp-Session-Id"] = send("initialize", HELLO).headers["Mcp-Session-Id"]
        assert "invalid_argument" in send("tools/call", {"name": "strategy_list", "arguments": {"x\ud83d": 1}}).text
