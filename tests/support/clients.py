"""Real MCP clients, made synchronous for tests."""

import json
import os
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import ClientSession, StdioServerParameters
from mcp import stdio_client as sdk_stdio_client
from mcp.shared.memory import create_connected_server_and_client_session

from mcp_app.server.protocol import build_server
from mcp_app.tools.dispatch import Dispatcher

COMMAND = [sys.executable, "-m", "mcp_app"]


class Client:
    def __init__(self, portal, session):
        self.portal = portal
        self.session = session

    def request(self, method, *args):
        """Call any method of the SDK's session, such as ``list_tools`` or ``get_prompt``."""
        return self.portal.call(getattr(self.session, method), *args)

    def raw(self, tool, /, **arguments):
        return self.request("call_tool", tool, arguments)

    def call(self, tool, /, **arguments):
        """Return the envelope, having checked what must hold for every answer."""
        result = self.raw(tool, **arguments)
        text, envelope = result.content[0].text, result.structuredContent
        assert json.loads(text, parse_constant=_refuse_constant) == envelope
        assert len(text.encode()) <= 30_000
        assert result.isError == (not envelope["ok"])
        return envelope

    def finish(self, tool, /, **arguments):
        """Return the tool's own envelope, waiting for its job if it became one."""
        envelope = self.call(tool, **arguments)
        is_job = envelope["ok"] and not tool.startswith("job_") and "job_id" in envelope["data"]
        if is_job and "wait_seconds" not in arguments:
            return self.call("job_get", job_id=envelope["data"]["job_id"], wait_seconds=550)["data"]["result"]
        return envelope

    def ok(self, tool, /, **arguments):
        envelope = self.finish(tool, **arguments)
        assert envelope["ok"], envelope["error"]
        return envelope["data"]

    def fails(self, tool, /, **arguments):
        envelope = self.finish(tool, **arguments)
        assert not envelope["ok"], envelope["data"]
        assert not envelope["error"]["detail"].get("unexpected"), envelope["error"]
        return envelope["error"]

    def read(self, uri):
        return json.loads(self.request("read_resource", uri).contents[0].text)


def _refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


@contextmanager
def connected(opening):
    """Wrap an async context manager that yields an initialised session."""
    with start_blocking_portal() as portal:
        opened = portal.wrap_async_context_manager(opening)
        session = opened.__enter__()
        try:
            yield Client(portal, session)
        finally:
            opened.__exit__(None, None, None)  # given the test's error, task groups would bury it


def memory_client(app, offer=None):
    return connected(create_connected_server_and_client_session(build_server(Dispatcher(app, offer))))


@asynccontextmanager
async def session_over(transport):
    async with transport as streams, ClientSession(*streams[:2]) as session:
        await session.initialize()
        yield session


def environment(workspace, **more):
    return {**os.environ, "JESSE_PROJECT_PATH": str(workspace), **more}


def stdio_client(workspace, *flags, **variables):
    """Start the real server, with the workspace as its working directory."""
    server = StdioServerParameters(
        command=COMMAND[0], args=[*COMMAND[1:], "serve", *flags], env=environment(workspace, **variables), cwd=workspace
    )
    return connected(session_over(sdk_stdio_client(server, errlog=sys.__stderr__)))


def configure(workspace, **sections):
    """Merge settings into the workspace's file, one level deep. A running server sees them at once."""
    file = Path(workspace) / "jesse-mcp.json"
    settings = json.loads(file.read_text()) if file.exists() else {}
    for name, value in sections.items():
        settings[name] = {**settings.get(name, {}), **value} if isinstance(value, dict) else value
    draft = file.with_suffix(".draft")
    draft.write_text(json.dumps(settings))
    draft.replace(file)
