"""Mending a damaged workspace, and remembering what could not be brought back."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from fastcore.records import Records, Restored, restore
from fastcore.times import iso_time
from mcp_app.workspace.schema import DESK_FILE, RECORDS_FILE, REPAIR_MARKER, is_in_use, open_desk_records, open_records

# Half of a result is of no use, and the manifest is made again from the files. Other tables are salvaged.
_NOT_SALVAGED = ("result", "candle_file", "jobs", "search_checkpoints", "downloaded_spans")


@dataclass(frozen=True)
class Loss:
    """What was recorded from ``since_ms`` (or from the start) until ``found_ms`` may be missing."""

    since_ms: int | None
    found_ms: int


class Losses:
    def __init__(self, records: Records) -> None:
        self._records = records

    def all(self) -> list[Loss]:
        return [Loss(*row) for row in self._records.read("SELECT since_ms, found_ms FROM losses ORDER BY found_ms")]

    def add(self, since_ms: int | None) -> None:
        with self._records.write() as db:
            db.execute("INSERT INTO losses VALUES (?, ?)", (since_ms, int(time.time() * 1000)))

    def warning(self) -> str | None:
        """What a verdict must say for as long as the workspace lasts."""
        if not (losses := self.all()):
            return None
        spans = (f"{_since(loss.since_ms)}up to {iso_time(loss.found_ms)}" for loss in losses[-3:])
        return (
            f"The ledger was damaged and repaired: trials and looks at the holdout made {' and '.join(spans)} may be "
            "lost. Trial counts are then too low, so a verdict can be too kind."
        )


def mend_records(state_dir: Path) -> Iterator[str]:
    """Restore the workspace's records and each desk's, where they are damaged, and say what came of it."""
    marker = state_dir / REPAIR_MARKER
    was_cut_short = marker.exists()
    restored = restore(state_dir / RECORDS_FILE, state_dir / "backups", is_in_use(state_dir), marker.touch)
    if was_cut_short and not restored:
        with closing(open_records(state_dir, repairing=True)) as records:
            Losses(records).add(None)
        yield "An earlier repair was cut short, so what it lost is unknown. Later verdicts will say so."
    if restored:
        with closing(open_records(state_dir, repairing=True)) as records:
            with records.write():
                salvaged = _salvage(restored.damaged, records) if restored.damaged and not restored.whole else 0
                if not restored.whole:
                    Losses(records).add(restored.backup_ms)
            trials, results = records.read(
                "SELECT (SELECT total(trial_count) FROM trial_contexts), count(*) FROM results"
            )[0]
        yield f"{_outcome(RECORDS_FILE, restored)} The records hold {trials:,.0f} trial(s) and {results:,} result(s)."
        if not restored.whole:
            yield (
                f"Results, trials, notes and looks at the holdout {_since(restored.backup_ms)}until now may be lost, "
                f"apart from {salvaged:,} row(s) read from the damaged file. Later verdicts will say so."
            )
    for folder in sorted(path for path in (state_dir / "desks").glob("*") if path.is_dir()):
        if restored := restore(folder / DESK_FILE, folder / "backups", False):
            open_desk_records(folder).close()
            lost = f" Its orders and steps {_since(restored.backup_ms)}until now are lost." * (not restored.whole)
            yield _outcome(f"Desk {folder.name}'s {DESK_FILE}", restored) + lost


def _since(ms: int | None) -> str:
    return "from the start " if ms is None else f"from {iso_time(ms)} "


def _outcome(name: str, restored: Restored) -> str:
    kept = f" It is kept as {restored.damaged}." if restored.damaged else ""
    if restored.backup_ms is None:
        return f"{name} was {restored.fault}, and had no sound backup, so it starts anew.{kept}"
    whole = ", and nothing was lost" * restored.whole
    return f"{name} was {restored.fault}. The backup of {iso_time(restored.backup_ms)} is restored{whole}.{kept}"


def _salvage(damaged: Path, records: Records) -> int:
    """Copy the ledger's rows as far as they can be read, and count the new ones."""
    tables = [name for (name,) in records.read("SELECT name FROM sqlite_master WHERE type = 'table'")]
    added = 0
    with suppress(sqlite3.Error), closing(sqlite3.connect(damaged)) as source, records.write() as db:
        source.execute("PRAGMA writable_schema=ON")  # lets SQLite read a file that is shorter than its header says
        for table in (name for name in tables if not any(part in name for part in _NOT_SALVAGED)):
            held = set(map(tuple, db.execute(f"SELECT * FROM {table}")))
            with suppress(sqlite3.Error):
                for row in source.execute(f"SELECT * FROM {table}"):
                    if row not in held:
                        db.execute(f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
                        added += 1
    return added
