"""Rolling copies of a SQLite file, and telling a sound file from a damaged one."""

import shutil
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

from filelock import FileLock, Timeout

QUICK_BYTES = 32 << 20  # up to this size, a file is read whole on opening and copied on closing
_SHORTEST_PAUSE_SECONDS = 5.0
_BYTES_PER_SECOND_OF_PAUSE = 1 << 20  # so that copying takes about 1% of the time, at any size
_DAY_MS = 86_400_000


def is_damage(error: BaseException) -> bool:
    """Whether SQLite raised this because the file is corrupt."""
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def fault_of(path: Path, thorough: bool = True) -> str | None:
    """Say what is wrong with a file that should hold records, if anything."""
    if not path.exists():
        return "missing"
    if not path.stat().st_size:
        return "empty"  # told without SQLite, which would delete the log beside it
    try:
        with closing(sqlite3.connect(path, timeout=60)) as db:
            if not db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                return "empty"
            if path.stat().st_size % db.execute("PRAGMA page_size").fetchone()[0] and not _has_log(path):
                return "cut short"
            return "damaged" if thorough and db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok" else None
    except UnicodeDecodeError:
        return "damaged"
    except sqlite3.DatabaseError as error:
        if is_damage(error) or "unsupported file format" in str(error):
            return "damaged"
        raise


def _has_log(path: Path) -> bool:
    log = Path(f"{path}-wal")
    return log.exists() and log.stat().st_size > 0


def taken_ms(backup: Path) -> int:
    return int(backup.stem)


class Backups:
    """Keeps the two newest copies and one from an earlier day. A copy that fails its check replaces none.

    A marker file stands from each write until a copy holds it, so that after a loss one can tell if the copy is whole.
    """

    def __init__(self, source: Path, folder: Path) -> None:
        self._source, self._folder = source, folder
        self._behind, self._copying = folder / "behind", folder / "copying"
        self._keeper: threading.Thread | None = None  # set and read only while writes are excluded
        self._closed = threading.Event()

    def all(self) -> list[Path]:
        """Newest first."""
        return sorted((path for path in self._folder.glob("*.sqlite") if path.stem.isdecimal()), key=taken_ms)[::-1]

    @property
    def are_current(self) -> bool:
        return bool(self.all()) and not (self._behind.exists() or self._copying.exists())

    def note_write(self, no_writes: Callable[[], AbstractContextManager[object]]) -> None:
        """Call before each commit, while writes are excluded. A copy follows in the background."""
        with suppress(OSError):
            if not self._behind.exists():
                self._folder.mkdir(exist_ok=True)
                self._behind.touch()
            if self._keeper is None and not self._closed.is_set():
                self._keeper = threading.Thread(target=self._keep_up, args=[no_writes], name="backups", daemon=True)
                self._keeper.start()

    def close(self, no_writes: Callable[[], AbstractContextManager[object]]) -> None:
        with no_writes():
            self._closed.set()
            keeper = self._keeper
        if keeper:
            keeper.join()
        with suppress(OSError):
            if not self.are_current and (self._source.stat().st_size <= QUICK_BYTES or self._wait() <= 0):
                self.take(no_writes)

    def take(self, no_writes: Callable[[], AbstractContextManager[object]], keep_older: bool = True) -> None:
        """Copy the file, unless another process is doing so or the disk is nearly full."""
        draft = self._folder / "draft"
        with suppress(OSError, sqlite3.Error, Timeout):
            self._folder.mkdir(exist_ok=True)
            with FileLock(self._folder / "lock").acquire(timeout=0):
                if shutil.disk_usage(self._folder).free < 2 * self._source.stat().st_size + QUICK_BYTES:
                    return
                with no_writes():
                    self._copying.touch()
                    self._behind.unlink(missing_ok=True)
                try:
                    self._copy(draft, keep_older)
                finally:
                    draft.unlink(missing_ok=True)

    def _copy(self, draft: Path, keep_older: bool) -> None:
        older = self.all()
        now = max(int(time.time() * 1000), taken_ms(older[0]) + 1 if older else 0)
        draft.unlink(missing_ok=True)
        if fault_of(self._source, thorough=False):
            return
        with closing(sqlite3.connect(self._source, timeout=60)) as source, closing(sqlite3.connect(draft)) as copy:
            source.backup(copy)
            copy.execute("PRAGMA journal_mode=DELETE")
        if fault_of(draft):
            return
        draft.replace(self._folder / f"{now}.sqlite")
        self._copying.unlink()
        earlier = [path for path in older if taken_ms(path) // _DAY_MS < now // _DAY_MS]
        for path in set(older) - ({*older[:1], *earlier[:1]} if keep_older else set()):
            path.unlink()

    def _wait(self) -> float:
        pause = max(_SHORTEST_PAUSE_SECONDS, self._source.stat().st_size / _BYTES_PER_SECOND_OF_PAUSE)
        return next((min(taken_ms(newest) / 1000 + pause - time.time(), pause) for newest in self.all()), 0.0)

    def _keep_up(self, no_writes: Callable[[], AbstractContextManager[object]]) -> None:
        """Take each copy when it is due, until one holds the last write."""
        pause = 1.0
        while not self._closed.wait(pause):
            with suppress(OSError, Timeout):
                if not self.are_current and self._wait() <= 0:
                    self.take(no_writes)
                with no_writes():
                    if not self._behind.exists():
                        self._keeper = None
                        return
                pause = max(self._wait(), 1.0)
