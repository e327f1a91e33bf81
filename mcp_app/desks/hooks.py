"""The operator's own Python file. It is trusted like the settings, and runs in the server's process."""

import logging
import runpy
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mcp_app.desks.models import DeskStatus
from mcp_app.workspace.encoding import plain
from mcp_app.workspace.models import Data
from mcp_app.workspace.settings import Settings

_LOG = logging.getLogger("jesse-mcp")
_IMAGE_MARKS = (b"\x89PNG", b"\xff\xd8")
_SECONDS = 10.0


class Hooks:
    def __init__(self, desk: str, settings: Callable[[], Settings]) -> None:
        self._desk, self._settings = desk, settings
        self._loaded: tuple[tuple[Path, bytes], dict[str, Any]] | None = None

    def call(self, name: str, event: Data | dict[str, Any]) -> Any:
        """Return what a hook returned, or None if there is none, it failed or it took too long."""
        settings = self._settings()
        desk = settings.desks.get(self._desk)
        if desk is None or desk.hooks is None:
            return None
        path, returned = settings.path(desk.hooks), []

        def run() -> None:
            try:
                if path.is_relative_to(settings.path(settings.jesse.strategies_path)):
                    raise PermissionError("agents can write to the strategies folder, so hooks must be kept elsewhere")
                if hook := self._functions(path).get(name):
                    returned.append(hook({"desk": self._desk} | plain(event)))
            except BaseException:
                _LOG.exception("The hook %s in %s failed", name, path)

        thread = threading.Thread(target=run, name="hook", daemon=True)
        thread.start()
        thread.join(_SECONDS)
        if thread.is_alive():
            _LOG.error("The hook %s in %s is still running after %g s", name, path, _SECONDS)
        return returned[0] if returned else None

    def finish_status(self, status: DeskStatus) -> DeskStatus:
        """Let ``get_messages`` replace the messages with texts and images, then tell ``on_status``."""
        given = self.call("get_messages", status)
        images = []
        if given is not None:
            items = given if isinstance(given, list | tuple) else [given]
            images = [item for item in items if isinstance(item, bytes) and item.startswith(_IMAGE_MARKS)]
            texts = [item for item in items if isinstance(item, str)]
            if len(texts) + len(images) == len(items):
                status = status.replace(messages=texts)
            else:
                images = []
                _LOG.error("The hook get_messages failed: it must return texts, and PNG or JPEG bytes")
        self.call("on_status", status)
        return status.replace(images=images) if images else status

    def _functions(self, path: Path) -> dict[str, Any]:
        key = path, path.read_bytes()
        if self._loaded is None or self._loaded[0] != key:
            self._loaded = key, runpy.run_path(str(path))
        return self._loaded[1]
