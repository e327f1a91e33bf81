"""A strategy's journal: its notes, joined with the versions, runs and trials that other stores keep."""

import difflib
import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

from jesse_bridge.strategies import Strategy, StrategyFiles
from mcp_app.research.journal.models import (
    JournalArguments,
    JournalCounts,
    JournalResult,
    JournalVerdict,
    NoteArguments,
    NoteResult,
    VersionChange,
)
from mcp_app.research.results.reading import listing
from mcp_app.workspace.encoding import page_of
from mcp_app.workspace.families import nodes_of
from mcp_app.workspace.iterations import Iterations
from mcp_app.workspace.ledger import Ledger
from mcp_app.workspace.notes import Notes
from mcp_app.workspace.results import Results

_PART_BYTES = 5000


def diff_of(before: Strategy, after: Strategy, most: int = 1200) -> str:
    """The changed lines, in the form that the author wrote."""
    as_rules = before.rules is not None and after.rules is not None
    old, new = ((json.dumps(one.rules, indent=1) if as_rules else one.code).splitlines() for one in (before, after))
    text = "\n".join(list(difflib.unified_diff(old, new, lineterm="", n=1))[2:])
    return text if len(text) <= most else f"{text[:most]}\n… ({len(text) - most} more characters)"


@dataclass(frozen=True)
class Notebook:
    strategies: StrategyFiles
    notes: Notes
    results: Results
    ledger: Ledger
    iterations: Iterations

    def add(self, args: NoteArguments) -> NoteResult:
        if args.strategy:
            self.strategies.read(args.strategy)
        return NoteResult.of(self.notes.add(args.strategy, args.text, args.tags).given() | {"strategy": args.strategy})

    def read(self, args: JournalArguments) -> JournalResult:
        """Every list pages by the same offset."""
        if args.strategy:
            return self._of_strategy(args.strategy, args.offset, args.limit)
        counts = self.notes.counts()
        names = sorted({*self.strategies.names(), *counts})
        shown = _paged({"journals": names, "notes": self.notes.of(None)}, args.offset, min(args.limit, 150))
        shown["journals"] = [self._counts(name, counts.get(name, 0)) for name in shown["journals"]]
        return JournalResult(**shown, total=len(names), offset=args.offset)

    def _counts(self, name: str, notes: int) -> JournalCounts:
        counts = JournalCounts(
            strategy=name,
            versions=self.strategies.version_count(name),
            runs=self.results.count(name),
            notes=notes,
            trials=sum(context.trial_count for context in self.ledger.contexts([f"name:{name}"])),
        )
        judged = self.results.newest(name, "verdict", limit=1)
        return counts.replace(verdict=judged[0].summary["verdict"]) if judged else counts

    def _of_strategy(self, name: str, offset: int, limit: int) -> JournalResult:
        notes = self.notes.of(name)
        # A journal outlives its strategy's folder.
        current = self.strategies.read(name) if self.strategies.exists(name) or not notes else None
        nodes = nodes_of(current) if current else [f"name:{name}"]
        by_market: Counter[str] = Counter()
        for context in self.ledger.contexts(nodes):
            by_market["+".join(context.markets)] += context.trial_count
        verdicts = self.results.verdicts()
        parts: dict[str, list[Any]] = {
            "versions": self._versions(name),
            "runs": [listing(one, verdicts) for one in self.results.newest(name, limit=offset + limit + 1)],
            "verdicts": self._verdicts(name),
            "notes": notes,
            "iterations": self.iterations.of_strategy(name),
        }
        return JournalResult(
            strategy=name,
            family=self.ledger.families.names(nodes)[:50],
            trial_count=by_market.total(),
            trials_by_market=by_market,
            totals={part: len(items) for part, items in parts.items()} | {"runs": self.results.count(name)},
            **_paged(parts, offset, limit),
        )

    def _verdicts(self, name: str) -> list[JournalVerdict]:
        return [
            JournalVerdict.of(one.describe() | one.summary | {"result_id": one.id})
            for one in self.results.newest(name, "verdict")
        ]

    def _versions(self, name: str) -> list[VersionChange]:
        versions = self.strategies.versions(name)
        return [
            VersionChange(version=new.number, saved_at=new.saved_at, diff=old and diff_of(old.strategy, new.strategy))
            for old, new in zip([None, *versions], versions, strict=False)
        ][::-1]


def _paged(parts: dict[str, list[Any]], offset: int, limit: int) -> dict[str, Any]:
    """The same page of each list, as long as the one that fits least allows, and its ``next_offset``."""
    pages = [page_of(items, offset, limit, _PART_BYTES)[1] for items in parts.values()]
    stop = min((page["next_offset"] for page in pages if page["next_offset"]), default=None)
    return {part: items[offset:stop] for part, items in parts.items()} | {"next_offset": stop}
