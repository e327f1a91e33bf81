"""``jesse-mcp config``: the set-up of this install and workspace, as each client's own docs give it."""

import json
import os
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from fastcore.errors import InvalidInput, did_you_mean

_NAME = "jesse"


@dataclass(frozen=True)
class _Client:
    where: str
    setup: Callable[[list[str]], str]  # from the command that starts the server


def _as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _servers(command: list[str], key: str = "mcpServers", **more: Any) -> str:
    return _as_json({key: {_NAME: {**more, "command": command[0], "args": command[1:]}}})


def _codex(command: list[str]) -> str:
    # JSON's strings and arrays are TOML's too. Codex gives a server 10 s to start and a call 60, unless told.
    program, arguments = (json.dumps(part, ensure_ascii=False) for part in (command[0], command[1:]))
    lines = f"command = {program}", f"args = {arguments}", "startup_timeout_sec = 30", "tool_timeout_sec = 120"
    return "\n".join([f"[mcp_servers.{_NAME}]", *lines])


CLIENTS = {
    "claude-code": _Client("Run this", lambda command: shlex.join(["claude", "mcp", "add", _NAME, "--", *command])),
    "claude-desktop": _Client(
        "Merge this into claude_desktop_config.json (Settings, Developer, Edit Config)", _servers
    ),
    "cursor": _Client("Merge this into ~/.cursor/mcp.json", lambda command: _servers(command, type="stdio")),
    "codex": _Client("Add this to ~/.codex/config.toml", _codex),
    "vscode": _Client("Merge this into .vscode/mcp.json", lambda command: _servers(command, "servers", type="stdio")),
    "gemini": _Client("Merge this into ~/.gemini/settings.json", _servers),
    "opencode": _Client(
        "Merge this into opencode.json",
        lambda command: _as_json({"mcp": {_NAME: {"type": "local", "command": command}}}),
    ),
}
_SPELLINGS = {name.replace("-", ""): name for name in CLIENTS} | {"geminicli": "gemini", "codexcli": "codex"}


def register(cli: typer.Typer) -> None:
    cli.command()(config)


def config(
    context: typer.Context,
    client: Annotated[str, typer.Argument(help=f"One of {', '.join(CLIENTS)}.")],
    desk: Annotated[str | None, typer.Option(help="Serve this paper desk in place of the research tools.")] = None,
    wsl: Annotated[bool, typer.Option("--wsl", help="For a client on Windows, with this server in WSL2.")] = False,
) -> None:
    """Print a client's set-up for this install and workspace. Where to put it goes to stderr."""
    from mcp_app.workspace.settings import find_workspace

    if (name := _SPELLINGS.get("".join(filter(str.isalpha, client.lower())))) is None:
        raise InvalidInput(f"'{client[:60]}' is no client.{did_you_mean(client, CLIENTS)} Use {', '.join(CLIENTS)}.")
    script = Path(sys.executable).with_name("jesse-mcp")
    command = [str(script)] if script.exists() else [sys.executable, "-m", "mcp_app"]
    command += ["--workspace", str(find_workspace(context.obj)[0]), *(["serve", "--desk", desk] if desk else ())]
    if wsl:
        distribution = os.environ.get("WSL_DISTRO_NAME")
        command = ["wsl.exe", *(["--distribution", distribution] if distribution else ()), "--exec", *command]
    typer.echo(f"{CLIENTS[name].where}:", err=True)
    typer.echo(CLIENTS[name].setup(command))
