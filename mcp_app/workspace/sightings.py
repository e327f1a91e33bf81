"""What was seen, beside what the ledger counts as tried. Like a trial, a sighting outlives pruning and sealing."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from fastcore.candles import symbol_key
from fastcore.records import Records

# exploration: prices were searched in a way that cannot be counted, such as by SQL.
# weekdays: a run's profits were shown by weekday, which can shape only a strategy that reads the calendar.
# pairs_scan: `count` pairs were compared. pairs_analysis: one was.
# walk_forward: one test, on its joined testing days.
Kind = Literal["exploration", "weekdays", "pairs_scan", "pairs_analysis", "walk_forward"]


@dataclass(frozen=True)
class Sighting:
    markets: frozenset[str]
    start_ms: int
    end_ms: int
    created_ms: int
    count: int
    names: list[str]  # a walk-forward's family nodes, or the pairs that a scan put forward, as "A,B"


@dataclass(frozen=True)
class Finalist:
    """One of the few strategies that a call of ``discover`` chose on its training dates, to test once."""

    discovery: str  # the same for the finalists of one call
    place: int  # in training; 1 is the best
    code: str
    trial_key: str  # of its testing run
    training_end_ms: int


class Sightings:
    def __init__(self, records: Records) -> None:
        self._records = records

    def add(
        self,
        kind: Kind,
        symbols: Iterable[str],
        start_ms: int,
        end_ms: int,
        *,
        key: str = "",
        count: int = 1,
        names: Sequence[str] = (),
    ) -> None:
        """Record a sighting. A repeat, which has the same ``key`` too, keeps the first one's time."""
        about = kind, ",".join(sorted(set(symbols))), int(start_ms), int(end_ms), key
        with self._records.write() as db:
            values = (*about, _now_ms(), count, json.dumps(list(names)))
            db.execute("INSERT OR IGNORE INTO sightings VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)

    def add_explorations(self, reads: Iterable[tuple[str, int, int]]) -> None:
        """Record each symbol and range whose prices one query read."""
        symbols = defaultdict(list)
        for symbol, start_ms, end_ms in reads:
            symbols[start_ms, end_ms].append(symbol)
        for (start_ms, end_ms), alike in symbols.items():
            self.add("exploration", alike, start_ms, end_ms)

    def of(self, kind: Kind) -> list[Sighting]:
        sql = "SELECT symbols, start_ms, end_ms, created_ms, count, names FROM sightings WHERE kind = ?"
        return [
            Sighting(frozenset(map(symbol_key, symbols.split(","))), start, end, created, count, json.loads(names))
            for symbols, start, end, created, count, names in self._records.read(sql, (kind,))
        ]

    def add_code(self, keys: Iterable[str]) -> None:
        """Record that this code exists by now, so that later sightings cannot have shaped it."""
        with self._records.write() as db:
            db.executemany("INSERT OR IGNORE INTO known_code VALUES (?, ?)", [(key, _now_ms()) for key in keys])

    def code_known_ms(self, key: str) -> int | None:
        return self._records.read("SELECT min(created_ms) FROM known_code WHERE key = ?", (key,))[0][0]

    def add_finalists(self, finalists: Iterable[Finalist]) -> None:
        with self._records.write() as db:
            rows = [tuple(vars(one).values()) for one in finalists]
            db.executemany("INSERT OR IGNORE INTO finalists VALUES (?, ?, ?, ?, ?)", rows)

    def finalists(self) -> list[Finalist]:
        """Oldest first."""
        return [Finalist(*row) for row in self._records.read("SELECT * FROM finalists ORDER BY rowid")]


def _now_ms() -> int:
    return int(time.time() * 1000)
