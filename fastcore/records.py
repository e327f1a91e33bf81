"""The SQLite file that holds the manifest and every other record, shared by all processes on a workspace."""

import fcntl
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from filelock import FileLock

from fastcore._backups import QUICK_BYTES, Backups, fault_of, taken_ms
from fastcore._backups import is_damage as is_damage
from fastcore.errors import CodedError

__all__ = ["Records"]

FORMAT_VERSION = 2
_WAIT_SECONDS = 60


class Records:
    """A write is durable when its block ends. Any thread may read or write; readers never wait for a writer.

    Args:
        path: The file, which is made if it is new. One that is damaged is refused.
        migrations: The SQL script that leads to each format, by its number.
        backups: A folder for rolling copies, from which ``restore`` can mend the file.
        expected: Whether something else shows that there were records, so that an empty or missing file is a loss.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     records = Records(Path(folder) / "records.sqlite", {1: "CREATE TABLE notes (text)"})
    ...     with records.write() as db:
    ...         _ = db.execute("INSERT INTO notes VALUES ('kept')")
    ...     records.read("SELECT text FROM notes")[0]["text"]
    ...     records.close()
    'kept'
    """

    def __init__(
        self,
        path: Path,
        migrations: Mapping[int, str] | None = None,
        backups: Path | None = None,
        expected: bool = False,
    ) -> None:
        self.path = path
        self._backups = Backups(path, backups) if backups else None
        path.parent.mkdir(parents=True, exist_ok=True)
        # Older SQLite has a rare WAL race between writers of different processes, which this lock rules out.
        self._file_lock = FileLock(f"{path}.lock", thread_local=False)
        self._write_lock = threading.RLock()
        self._writing_thread: int | None = None
        self._readers: list[sqlite3.Connection] = []
        with self._exclusive():
            is_small = (
                not path.exists() or path.stat().st_size <= QUICK_BYTES
            )  # larger ones are checked as they are copied
            if fault := _fault(path, self._backups, expected, thorough=is_small):
                raise needs_repair(f"{path} is {fault}")
            self._in_use = os.fdopen(os.open(f"{path}.open.lock", os.O_RDONLY | os.O_CREAT, 0o666))
            fcntl.flock(self._in_use, fcntl.LOCK_SH)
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
            changes = self._writer.total_changes
            try:
                yield self._writer
                if self._backups and self._writer.total_changes != changes:
                    self._backups.note_write(self._exclusive)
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

    def back_up(self, keep_older: bool = True) -> None:
        """Take a backup now. Without ``keep_older``, it replaces the others."""
        if self._backups:
            self._backups.take(self._exclusive, keep_older)

    def compact(self) -> None:
        """Give the space of deleted records back to the disk."""
        with self._exclusive():
            self._writer.execute("VACUUM")
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        """Bring the backups up to date if that is quick, and close every connection."""
        if self._backups:
            self._backups.close(self._exclusive)
        with self._exclusive():
            while self._readers:
                self._readers.pop().close()
            self._writer.close()
            self._in_use.close()

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        with self._write_lock, self._file_lock.acquire(timeout=_WAIT_SECONDS, poll_interval=0.002):
            yield

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        connection.row_factory = sqlite3.Row
        connection.execute("PRAGMA synchronous=FULL")
        return connection


def needs_repair(cause: str) -> CodedError:
    """Return the error for records that cannot be trusted."""
    remedy = (
        "Stop the servers on this workspace and run `jesse-mcp repair`, which restores a backup and says what was lost"
    )
    return CodedError("execution_failed", f"{cause}. {remedy}.", needs_repair=True)


@dataclass(frozen=True)
class Restored:
    """What ``restore`` did."""

    fault: str  # such as "empty" or "damaged"
    damaged: Path | None  # where the damaged file is kept
    backup_ms: int | None  # when the restored backup was taken; None if there was no sound one
    whole: bool  # nothing had been written since


def restore(path: Path, backups: Path, expected: bool, before: Callable[[], object] = lambda: None) -> Restored | None:
    """Set a damaged file aside, and put its newest sound backup in its place. A sound file is left alone.

    Args:
        path, backups, expected: As for ``Records``. No process may have the damaged file open.
        before: Called once the damage is certain, before anything is changed.
    """
    copies = Backups(path, backups)
    with FileLock(f"{path}.lock").acquire(timeout=_WAIT_SECONDS), open(f"{path}.open.lock", "a") as in_use:
        if not (fault := _fault(path, copies, expected, thorough=True)):
            return None
        try:
            fcntl.flock(in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = f"{path} is {fault}, and a running server has it open. Stop the servers, then repair again."
            raise CodedError("execution_failed", message) from None
        before()
        sound = next((backup for backup in copies.all() if not fault_of(backup)), None)
        damaged = path.with_name(f"damaged-{int(time.time() * 1000)}-{path.name}")
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                os.replace(f"{path}{suffix}", f"{damaged}{suffix}")
        if sound:
            shutil.copyfile(sound, draft := backups / "draft")
            with closing(sqlite3.connect(draft)) as db:
                db.execute("PRAGMA journal_mode=WAL")
            draft.replace(path)
        whole = copies.are_current and sound == copies.all()[0]
        for backup in takewhile(lambda backup: backup != sound, copies.all()):
            backup.unlink()
        if damaged.exists() and not damaged.stat().st_size:
            damaged.unlink()
        return Restored(fault, damaged if damaged.exists() else None, taken_ms(sound) if sound else None, whole)


def _fault(path: Path, backups: Backups | None, expected: bool, thorough: bool) -> str | None:
    fault = fault_of(path, thorough)
    is_new = fault in ("missing", "empty") and not (expected or (backups and backups.all()))
    return None if is_new else fault
