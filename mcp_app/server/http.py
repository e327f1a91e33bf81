"""The Streamable HTTP transport, and the checks in front of it."""

import hmac
import ipaddress
from urllib.parse import urlsplit

import anyio
import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fastcore.errors import InvalidInput
from mcp_app.server.unreadable import without_lone_surrogates
from mcp_app.workspace.settings import Settings

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_MIN_TOKEN_LENGTH = 16
_BODY_SECONDS = 30


class _Refusal(Exception):
    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        body = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": message}}
        self.response = JSONResponse(body, status, headers)


class Gate:
    """Checks the path, Host, Origin, token, queue length and size of each request before the SDK sees it."""

    def __init__(self, inner: ASGIApp, settings: Settings, host: str) -> None:
        self._inner = inner
        self._token = settings.http.token.get_secret_value().encode() if settings.http.token else None
        self._hosts = {*_LOOPBACK_NAMES, host.lower(), *map(_host_name, settings.http.allowed_hosts)}
        self._origins = {origin.lower().rstrip("/") for origin in settings.http.allowed_origins}
        self._max_bytes = settings.limits.max_request_kb * 1024
        self._max_queued = settings.limits.max_queued_requests
        self._queued = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._check(scope)
            if scope["method"] != "POST":
                return await self._inner(scope, receive, send)
            if self._queued >= self._max_queued:
                raise _Refusal(
                    429, f"{self._max_queued} requests are waiting (max_queued_requests).", {"Retry-After": "1"}
                )
            self._queued += 1
            try:
                await self._inner(scope, await self._buffered(receive), send)
            finally:
                self._queued -= 1
        except _Refusal as refusal:
            await refusal.response(scope, receive, send)

    def _check(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        # The address that the client connected to is no rebound name, so it is always a fair Host.
        if _host_name(headers.get("host", "")) not in {*self._hosts, scope["server"][0]}:
            raise _Refusal(421, "This Host is not allowed. The operator can add it to http.allowed_hosts.")
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in self._origins and _host_name(origin) not in _LOOPBACK_NAMES:
            raise _Refusal(403, "This Origin is not allowed. The operator can add it to http.allowed_origins.")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if self._token and not (
            scheme.lower() == "bearer" and hmac.compare_digest(token.encode("latin-1"), self._token)
        ):
            raise _Refusal(401, "Send the header `Authorization: Bearer <token>`.", {"WWW-Authenticate": "Bearer"})
        if scope["path"].rstrip("/") != "/mcp":
            raise _Refusal(404, "The MCP endpoint is /mcp.")

    async def _buffered(self, receive: Receive) -> Receive:
        body = bytearray()
        with anyio.move_on_after(_BODY_SECONDS) as reading:
            while True:
                message = await receive()
                body += message.get("body", b"")
                if len(body) > self._max_bytes:
                    raise _Refusal(413, f"A request may hold {self._max_bytes // 1024} KB (max_request_kb).")
                if not message.get("more_body"):
                    break
        if reading.cancelled_caught:
            raise _Refusal(408, f"The request's body did not arrive within {_BODY_SECONDS} seconds.")
        text = without_lone_surrogates(body.decode(errors="replace"))
        pending: list[Message] = [{"type": "http.request", "body": text.encode()}]

        async def replay() -> Message:
            return pending.pop() if pending else await receive()

        return replay


def _host_name(text: str) -> str:
    try:
        return urlsplit(text if "://" in text else f"//{text}").hostname or ""
    except ValueError:
        return ""


def check_address(settings: Settings, host: str) -> None:
    """Refuse to listen beyond loopback without a token."""
    try:
        is_loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_loopback = host == "localhost"
    token = settings.http.token
    if not is_loopback and (token is None or len(token.get_secret_value()) < _MIN_TOKEN_LENGTH):
        raise InvalidInput(
            f"Listening on {host} needs a bearer token of {_MIN_TOKEN_LENGTH} characters or more."
            " Set JESSE_MCP_HTTP__TOKEN, or leave out --host to stay on loopback."
        )


async def serve_http(server: Server, settings: Settings, host: str, port: int) -> None:
    check_address(settings, host)
    sessions = StreamableHTTPSessionManager(server, session_idle_timeout=2 * 3600)
    config = uvicorn.Config(
        Gate(sessions.handle_request, settings, host),
        host=host,
        port=port,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_level="warning",
        timeout_graceful_shutdown=2,
    )
    async with sessions.run():
        await uvicorn.Server(config).serve()
