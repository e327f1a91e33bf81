"""The SQLite file that holds the manifest and every other record, shared by all processes on a workspace."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from fastcore.errors import CodedError

__all__ = ["Records"]

FORMAT_VERSION = 2
_WAIT_SECONDS = 60


class Records:
    """A write is durable when its block ends. Any thread may read or write; readers never wait for a writer."""

    def __init__(self, path: Path, migrations: Mapping[int, str] | None = None) -> None:
        """Open or make the file. ``migrations`` holds the SQL script that leads to each format, by its number."""
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        # Older SQLite has a rare WAL race between writers of different processes, which this lock rules out.
        self._file_lock = FileLock(f"{path}.lock", thread_local=False)
        self._write_lock = threading.RLock()
        self._writing_thread: int | None = None
        self._readers: list[sqlite3.Connection] = []
        with self._exclusive():
            self._writer = self._connect()
            version = self._writer.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                raise CodedError(
                    "execution_failed",
                    f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade jesse-mcp.",
                )
            if version == 0:
                self._writer.execute("PRAGMA journal_mode=WAL")
                self._writer.execute("PRAGMA user_version=1")
            # Format 1 made each table on first use, so its script runs again, for the ones that are missing.
            if pending := sorted(number for number in migrations or () if number > version or version == 1):
                with self.write() as db:
                    for number in pending:
                        self.ensure((migrations or {})[number])
                    db.execute(f"PRAGMA user_version={pending[-1]}")

    def ensure(self, schema: str) -> None:
        """Run a script of statements, such as ``CREATE … IF NOT EXISTS``, as one transaction."""
        with self.write() as db:
            statement = ""
            for piece in schema.split(";"):  # executescript would commit a transaction that is under way
                statement += f"{piece};"
                if sqlite3.complete_statement(statement):
                    db.execute(statement)
                    statement = ""

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """Run the block as one transaction. A nested block joins the outer one."""
        with self._exclusive():
            if self._writer.in_transaction:
                yield self._writer
                return
            self._writer.execute("BEGIN IMMEDIATE")
            self._writing_thread = threading.get_ident()
            try:
                yield self._writer
                self._writer.commit()
            finally:
                self._writing_thread = None
                self._writer.rollback()

    def read(self, sql: str, parameters: Sequence[Any] | dict[str, Any] = ()) -> list[sqlite3.Row]:
        """Run one query. Inside ``write`` it sees that transaction's changes."""
        if self._writing_thread == threading.get_ident():
            return self._writer.execute(sql, parameters).fetchall()
        try:
            connection = self._readers.pop()
        except IndexError:
            connection = self._connect()
        try:
            return connection.execute(sql, parameters).fetchall()
        finally:
            self._readers.append(connection)

    def compact(self) -> None:
        """Give the space of deleted records back to the disk."""
        with self._exclusive():
            self._writer.execute("VACUUM")
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._exclusive():
            while self._readers:
                self._readers.pop().close()
            self._writer.close()

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        with self._write_lock, self._file_lock.acquire(timeout=_WAIT_SECONDS, poll_interval=0.002):
            yield

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        connection.row_factory = sqlite3.Row
        connection.execute("PRAGMA synchronous=FULL")
        return connection
