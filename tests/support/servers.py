"""Real servers over HTTP on loopback, and a receiver for what they post."""

import json
import socket
import subprocess
import threading
import time
from contextlib import asynccontextmanager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from mcp.client.streamable_http import streamable_http_client

from tests.support.clients import COMMAND, connected, environment, session_over


def eventually(condition, seconds=60):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


class HttpServer:
    def __init__(self, workspace, *flags, **variables):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self._command = [*COMMAND, "serve", "--transport", "http", "--port", str(self.port), *flags]
        self._environment = environment(workspace, **variables)
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, env=self._environment, stdin=subprocess.DEVNULL)
        eventually(self._is_listening)

    def _is_listening(self):
        assert self.process.poll() is None, "the server exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def client(self, **headers):
        return connected(self.session(**headers))

    @asynccontextmanager
    async def session(self, **headers):
        async with (
            httpx.AsyncClient(headers=headers, timeout=600, trust_env=False) as http,
            session_over(streamable_http_client(self.url, http_client=http)) as session,
        ):
            yield session

    def close(self):
        self.process.terminate()
        self.process.wait(30)


@contextmanager
def webhook():
    """Yield a URL and the list of JSON bodies posted to it."""
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hook", posts
        server.shutdown()
