"""The journal's notes. One with no strategy belongs to the project."""

import json
import time
from collections.abc import Sequence

from fastcore.records import Records
from fastcore.times import iso_time
from mcp_app.workspace.models import Data


class Note(Data):
    note_id: int
    created_at: str
    text: str
    tags: list[str]


class Notes:
    def __init__(self, records: Records) -> None:
        self._records = records

    def add(self, strategy: str | None, text: str, tags: Sequence[str]) -> Note:
        now_ms = int(time.time() * 1000)
        with self._records.write() as db:
            values = strategy or "", now_ms, text, json.dumps(tags)
            note_id = db.execute("INSERT INTO journal_notes VALUES (NULL, ?, ?, ?, ?)", values).lastrowid
        return Note(note_id=note_id, created_at=iso_time(now_ms), text=text, tags=tags)

    def of(self, strategy: str | None) -> list[Note]:
        """Newest first."""
        sql = "SELECT id, created_ms, text, tags FROM journal_notes WHERE strategy = ? ORDER BY id DESC"
        return [
            Note(note_id=note_id, created_at=iso_time(created_ms), text=text, tags=json.loads(tags))
            for note_id, created_ms, text, tags in self._records.read(sql, (strategy or "",))
        ]

    def counts(self) -> dict[str, int]:
        """Each strategy's number of notes."""
        sql = "SELECT strategy, count(*) FROM journal_notes WHERE strategy != '' GROUP BY 1"
        return dict(map(tuple, self._records.read(sql)))
