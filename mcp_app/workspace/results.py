"""Every tool's saved results: a summary, the inputs that reproduce it, and long sections that are read by page."""

import json
import secrets
import sqlite3
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from fastcore.errors import InvalidInput, NotFound, did_you_mean
from fastcore.records import Records
from fastcore.times import iso_date, iso_time
from mcp_app.workspace.encoding import stored_json
from mcp_app.workspace.models import Data
from mcp_app.workspace.settings import Cutoff

D = TypeVar("D", bound=Data)

EVIDENCE = ("verdict", "pairs_scan")  # kinds that later work allows for, and that are never removed
_MAIN_METRICS = ("metrics", "testing_metrics", "out_of_sample_metrics")  # a run's, or a search's out of sample
_STRICT_SUMMARY = "replace(replace(summary, 'NaN', 'null'), 'Infinity', '9e999')"  # older SQLite reads neither word


@dataclass(frozen=True)
class Subject:
    """What a result is about. Several strategies or symbols are joined by commas."""

    strategy: str | None
    exchange: str
    symbol: str
    timeframe: str
    start_ms: int
    end_ms: int  # the end of the last candle used: a holdout that starts earlier hides the result
    inputs: Mapping[str, Any] = field(default_factory=dict)  # for a run: recipe, hashes and family nodes


@dataclass(frozen=True)
class SavedResult:
    id: str
    kind: str  # the tool that made it
    created_ms: int
    subject: Subject
    summary: dict[str, Any]

    def read(self, kind: type[D]) -> D:
        """The summary as its tool's result type. A field that an earlier release lacked must have a default there."""
        return kind.of(self.summary | {"result_id": self.id})

    @property
    def main_metrics(self) -> Mapping[str, Any] | None:
        return next(filter(None, map(self.summary.get, _MAIN_METRICS)), None)

    def describe(self) -> dict[str, Any]:
        subject = self.subject
        return {
            "result_id": self.id,
            "kind": self.kind,
            "created_at": iso_time(self.created_ms),
            "strategy": subject.strategy,
            "exchange": subject.exchange,
            "symbol": _first_symbols(subject.symbol),
            "timeframe": subject.timeframe,
            "start_date": iso_date(subject.start_ms),
            "end_date": iso_date(subject.end_ms - 1),
        }


class IndexEntry(NamedTuple):
    """Enough of a result to filter and sort it by."""

    id: str
    kind: str
    symbol: str
    trades: int | None = None
    figure: float | None = None


class Results:
    def __init__(self, records: Records, cutoff: Cutoff) -> None:
        self._cutoff = cutoff
        self._records = records

    def save(
        self,
        kind: str,
        subject: Subject,
        summary: Data | Mapping[str, Any],
        sections: Mapping[str, Any] | None = None,
        cache_key: str | None = None,
    ) -> str:
        """Save a result and return its id. A section is a list (or an array), or a dict. NaN survives."""
        result_id = f"{''.join(word[0] for word in kind.split('_'))}_{secrets.token_hex(6)}"
        bodies = [
            (result_id, name, len(body), zlib.compress(stored_json(body).encode(), 1))
            for name, body in (sections or {}).items()
        ]
        about = subject.strategy, subject.exchange, subject.symbol, subject.timeframe
        times = int(subject.start_ms), int(subject.end_ms), int(time.time() * 1000)
        row = (result_id, kind, *about, *times, cache_key, stored_json(subject.inputs), stored_json(summary))
        with self._records.write() as db:
            db.execute("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            db.executemany("INSERT INTO result_sections VALUES (?, ?, ?, ?)", bodies)
        return result_id

    def get(self, result_id: str, kinds: Sequence[str] = ()) -> SavedResult:
        found = self._select("id = ?", [result_id])
        if not found:
            if self._select("id = ?", [result_id], with_deleted=True):
                raise NotFound(f"Result '{result_id}' was deleted. Call delete with restore=true to bring it back.")
            raise NotFound(f"There is no result '{result_id[:64]}'. results_list shows the saved ones.")
        if kinds and found[0].kind not in kinds:
            advice = f"Give one of {' or '.join(kinds)}."
            advice += _TO_A_BACKTEST.get(found[0].kind, "") * ("backtest" in kinds)
            raise InvalidInput(f"'{result_id}' is a result of {found[0].kind}. {advice}")
        return found[0]

    def cached(self, cache_key: str) -> list[SavedResult]:
        return self._select("cache_key = ?", [cache_key])

    def newest(self, strategy: str | None = None, kind: str | None = None, limit: int = -1) -> list[SavedResult]:
        return self._select(_FILTER, [strategy, strategy, kind, kind], limit)

    def index(
        self, strategy: str | None = None, kind: str | None = None, metric: str | None = None, limit: int = -1
    ) -> list[IndexEntry]:
        """``newest``, without decoding them. Given one of the main metrics, entries have it and their trades."""
        columns = "id, kind, symbol"
        for name in ("total_trades", metric) if metric else ():
            paths = (f"json_extract({_STRICT_SUMMARY}, '$.{part}.{name}')" for part in _MAIN_METRICS)
            columns += f", coalesce({', '.join(paths)})"
        sql = f"SELECT {columns} FROM results WHERE end_ms <= ? AND {_LISTED} AND {_FILTER} ORDER BY rowid DESC LIMIT ?"
        rows = self._records.read(sql, [self._visible_until(), strategy, strategy, kind, kind, limit])
        return [IndexEntry(*row) for row in rows]

    def of_entries(self, entries: Sequence[IndexEntry]) -> list[SavedResult]:
        """In the same order, less any that were deleted meanwhile."""
        return [result for entry in entries for result in self._select("id = ?", [entry.id])]

    def evidence(self, kind: str, limit: int = -1) -> list[SavedResult]:
        """Every result of a kind that later verdicts allow for, newest first. Deleting one only hides it elsewhere."""
        return self._select("kind = ?", [kind], limit, with_deleted=True)

    def count(self, strategy: str | None = None, kind: str | None = None) -> int:
        sql = f"SELECT count(*) FROM results WHERE end_ms <= ? AND {_LISTED} AND {_FILTER}"
        return self._records.read(sql, [self._visible_until(), strategy, strategy, kind, kind])[0][0]

    def verdicts(self) -> dict[str, str]:
        """The newest verdict on each result that was judged, and on each verdict itself, by result id."""
        rows = self._records.read(
            "SELECT id, summary FROM results WHERE kind = 'verdict' AND end_ms <= ? ORDER BY rowid",
            [self._visible_until()],
        )
        summaries = ((row["id"], json.loads(row["summary"])) for row in rows)
        return {judged: one["verdict"] for own, one in summaries for judged in (own, one["judged_result_id"])}

    def sections(self, result: SavedResult) -> dict[str, int]:
        """Each section's number of items."""
        rows = self._records.read("SELECT name, length FROM result_sections WHERE result_id = ?", (result.id,))
        return {row["name"]: row["length"] for row in rows}

    def section(self, result: SavedResult, name: str) -> Any:
        rows = self._records.read(
            "SELECT body FROM result_sections WHERE result_id = ? AND name = ?", (result.id, name)
        )
        if not rows:
            names = list(self.sections(result))
            hint = f"{did_you_mean(name, names)} It has: {', '.join(names) or 'none'}."
            raise NotFound(f"Result '{result.id}' has no section '{name[:60]}'.{hint}")
        return json.loads(zlib.decompress(rows[0]["body"]))

    def delete(self, result_id: str) -> SavedResult:
        """Hide a result until it is restored or pruned."""
        with self._records.write() as db:
            result = self.get(result_id)
            db.execute("INSERT INTO deleted_results VALUES (?)", (result.id,))
        return result

    def restore(self, result_id: str) -> SavedResult:
        with self._records.write() as db:
            found = self._select("id = ? AND id IN deleted_results", [result_id], with_deleted=True)
            if not found:
                raise NotFound(f"There is no deleted result '{result_id[:64]}'. `prune` removes them for good.")
            db.execute("DELETE FROM deleted_results WHERE id = ?", (result_id,))
        return found[0]

    def prune(self, before_ms: int) -> int:
        """Remove older results and deleted ones, except those that are evidence. The ledger is not touched."""
        old = "FROM results WHERE (created_ms < ? OR id IN deleted_results)"
        old += " AND kind NOT IN (SELECT value FROM json_each(?))"
        values = before_ms, json.dumps(EVIDENCE)
        with self._records.write() as db:
            db.execute(f"DELETE FROM result_sections WHERE result_id IN (SELECT id {old})", values)
            count = db.execute(f"DELETE {old}", values).rowcount
            db.execute("DELETE FROM deleted_results WHERE id NOT IN (SELECT id FROM results)")
        return count

    def _visible_until(self) -> int:
        cutoff = self._cutoff()
        return 2**62 if cutoff is None else cutoff

    def _select(
        self, condition: str, values: list[Any], limit: int = -1, with_deleted: bool = False
    ) -> list[SavedResult]:
        condition = condition if with_deleted else f"{condition} AND {_LISTED}"
        sql = f"SELECT * FROM results WHERE end_ms <= ? AND {condition} ORDER BY rowid DESC LIMIT ?"
        return [_result(row) for row in self._records.read(sql, [self._visible_until(), *values, limit])]


_LISTED = "id NOT IN deleted_results"
_APPLY = " To make one of its winner, call apply_optimization and then backtest."
_TO_A_BACKTEST = {
    "optimize": _APPLY,
    "walk_forward": _APPLY,
    "screen": " Its best_result_id is one.",
    "backtest_batch": " Each of its runs has a result_id.",
    "discover": " Each of its finalists has a result_id.",
}
_FILTER = "(? IS NULL OR instr(',' || strategy || ',', ',' || ? || ',')) AND (? IS NULL OR kind = ?)"


def _first_symbols(joined: str) -> str:
    """Keep a long list short, without cutting a name or hiding that there are more."""
    if len(joined) <= 200:
        return joined
    shown = joined[:185].rpartition(",")[0]
    return f"{shown} and {joined.count(',') - shown.count(',')} more"


def _result(row: sqlite3.Row) -> SavedResult:
    about = [row[name] for name in ("strategy", "exchange", "symbol", "timeframe", "start_ms", "end_ms")]
    subject = Subject(*about, json.loads(row["inputs"]))  # type: ignore[call-arg]
    return SavedResult(row["id"], row["kind"], row["created_ms"], subject, json.loads(row["summary"]))
