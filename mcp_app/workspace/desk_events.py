"""A desk's log of events, in a file of its own."""

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from mcp_app.workspace.schema import open_desk_records

Event = dict[str, Any]


class DeskEvents:
    """Events are numbered from 1, and are only ever added."""

    def __init__(self, folder: Path) -> None:
        self._records = open_desk_records(folder)

    def transaction(self) -> AbstractContextManager[object]:
        """Keep other processes from adding any until the block ends. If it fails, its own are not added."""
        return self._records.write()

    def add(self, number: int, event: Event) -> None:
        body = json.dumps(event, separators=(",", ":"), allow_nan=False)
        with self._records.write() as db:
            db.execute("INSERT INTO events VALUES (?, ?, ?)", [number, event.get("request_id"), body])

    def after(self, number: int) -> list[Event]:
        rows = self._records.read("SELECT body FROM events WHERE id > ? ORDER BY id", [number])
        return [json.loads(body) for (body,) in rows]

    def of_request(self, request_id: str) -> Event | None:
        rows = self._records.read("SELECT body FROM events WHERE request_id = ?", [request_id])
        return json.loads(rows[0][0]) if rows else None

    def close(self) -> None:
        self._records.close()
