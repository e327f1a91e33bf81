"""``jesse-mcp serve``."""

import contextlib
import gc
import os
import signal
import sys
import threading
from enum import StrEnum
from functools import cache
from typing import Annotated

import typer

from fastcore.errors import NotFound, did_you_mean


class Transport(StrEnum):
    stdio = "stdio"
    http = "http"


def register(cli: typer.Typer) -> None:
    # Extra words are further toolsets, so that `--toolsets a b` works like `--toolsets a,b`.
    cli.command(context_settings={"allow_extra_args": True})(serve)


def serve(
    context: typer.Context,
    transport: Annotated[Transport, typer.Option(help="How clients connect.")] = Transport.stdio,
    host: Annotated[str, typer.Option(help="For HTTP. Any address but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="For HTTP.")] = 3100,
    toolsets: Annotated[list[str] | None, typer.Option(help="Offer only these, separated by commas.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Offer only tools that save nothing.")] = False,
    desk: Annotated[str | None, typer.Option(help="Offer this desk's tools and no others.")] = None,
) -> None:
    """Run the MCP server."""
    gc.disable()  # starting makes many objects and no garbage
    import anyio

    from mcp_app.server.protocol import build_server
    from mcp_app.tools.app import App
    from mcp_app.tools.dispatch import Dispatcher, Offer
    from mcp_app.tools.registry import TOOLSETS

    if context.args and not toolsets:
        raise typer.BadParameter(f"Unexpected argument '{context.args[0]}'.")
    names = ",".join([*(toolsets or ()), *context.args]).replace(",", " ").split()
    app = App(context.obj, desk=desk)
    settings = app.settings
    if desk and desk not in settings.desks:
        raise NotFound(f"{app.config_file} has no desk '{desk}' under `desks`.{did_you_mean(desk, settings.desks)}")
    dispatcher = Dispatcher(app, Offer(names or TOOLSETS, read_only))

    @cache
    def warm_up() -> None:
        """Load Jesse, and compile the kernels after an install, while the agent reads its first answer."""

        def start() -> None:
            from fastcore.precompile import start_compiling

            with contextlib.suppress(Exception):  # the call that needs a worker or a kernel reports the cause
                if not desk:
                    app.executor.warm_up()
                if settings.precompile and (compiling := start_compiling()):
                    compiling.wait()

        threading.Thread(target=start, daemon=True).start()

    def stop(*_: object) -> None:
        app.close()
        os._exit(0)  # a thread that reads stdin or runs a kernel cannot be joined

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    server = build_server(dispatcher, warm_up)
    gc.freeze()
    gc.enable()
    if transport is Transport.http:
        from mcp_app.server.http import check_address, serve_http

        check_address(settings, host)
        print(f"Serving MCP at http://{host}:{port}/mcp", file=sys.stderr)
        anyio.run(serve_http, server, settings, host, port)
    else:
        from mcp_app.server.stdio import serve_stdio

        anyio.run(serve_stdio, server)
    stop()
