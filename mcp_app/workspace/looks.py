"""The record of looks at the sealed holdout. A look is spent before it runs, and nothing ever removes one."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from filelock import FileLock, Timeout

from fastcore.progress import Progress
from fastcore.records import Records
from mcp_app.workspace.families import Families
from mcp_app.workspace.settings import Cutoff


@dataclass(frozen=True)
class Look:
    id: int
    nodes: list[str]
    markets: list[str]
    start_ms: int
    end_ms: int
    created_ms: int
    number: int  # among the looks at its markets
    claim: dict[str, Any]  # the code and the open evidence, fixed before any sealed candle was traded
    outcome: dict[str, Any] | None  # None until the run has ended
    answer: dict[str, Any] | None
    starts: int  # more than one if a run was cancelled or its server stopped


class Looks:
    def __init__(self, records: Records, families: Families, cutoff: Cutoff) -> None:
        self._cutoff = cutoff
        self._records = records
        self._families = families

    def all(self) -> list[Look]:
        return [_look(row) for row in self._records.read("SELECT * FROM holdout_looks ORDER BY id")]

    def in_force(self) -> list[Look]:
        """A look lapses only when the seal has moved past every candle that it saw."""
        cutoff = self._cutoff()
        return [look for look in self.all() if cutoff is None or look.end_ms > cutoff]

    def of_family(self, nodes: list[str]) -> list[Look]:
        family = self._families.members(nodes)
        return [look for look in self.in_force() if family.intersection(look.nodes)]

    def next_number(self, markets: list[str]) -> int:
        return 1 + sum(bool(set(markets) & set(look.markets)) for look in self.in_force())

    def claim(self, nodes: list[str], markets: list[str], start_ms: int, end_ms: int, claim: dict[str, Any]) -> Look:
        """Return the family's look, spending it on this claim if it is still free. One transaction decides."""
        with self._records.write() as db:
            if earlier := self.of_family(nodes):
                return earlier[0]
            about = json.dumps(nodes), json.dumps(markets), start_ms, end_ms, int(time.time() * 1000)
            values = (*about, self.next_number(markets), json.dumps(claim))
            sql = "INSERT INTO holdout_looks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, 0) RETURNING *"
            return _look(db.execute(sql, values).fetchone())

    @contextmanager
    def alone_with(self, look: Look, progress: Progress) -> Iterator[Look]:
        """Wait until no other call, on any server, is running this look, and give its present state."""
        lock = FileLock(self._records.path.parent / "holdout.lock")
        while not lock.is_locked:
            try:
                lock.acquire(timeout=0.2)
            except Timeout:
                progress.check()
        try:
            yield _look(self._records.read("SELECT * FROM holdout_looks WHERE id = ?", (look.id,))[0])
        finally:
            lock.release()

    def count_start(self, look: Look) -> int:
        with self._records.write() as db:
            db.execute("UPDATE holdout_looks SET starts = starts + 1 WHERE id = ?", (look.id,))
        return look.starts + 1

    def finish(self, look: Look, outcome: dict[str, Any], answer: dict[str, Any]) -> None:
        with self._records.write() as db:
            values = json.dumps(outcome), json.dumps(answer), look.id
            db.execute("UPDATE holdout_looks SET outcome = ?, answer = ? WHERE id = ?", values)


def _look(row: sqlite3.Row) -> Look:
    return Look(*(json.loads(value) if isinstance(value, str) else value for value in row))
