"""A strategy's journal: its notes, joined with the versions, runs and trials that other stores keep."""

import difflib
import json
import time
from collections.abc import Sequence
from typing import Any

from fastcore.times import iso_time
from jesse_bridge.strategies import Strategy
from mcp_app.tools.app import App
from mcp_app.workspace.encoding import page_of
from mcp_app.workspace.families import nodes_of

_PART_BYTES = 6000


def diff_of(before: Strategy, after: Strategy, most: int = 1200) -> str:
    """The changed lines, in the form that the author wrote."""
    as_rules = before.rules is not None and after.rules is not None
    old, new = ((json.dumps(one.rules, indent=1) if as_rules else one.code).splitlines() for one in (before, after))
    text = "\n".join(list(difflib.unified_diff(old, new, lineterm="", n=1))[2:])
    return text if len(text) <= most else f"{text[:most]}\n… ({len(text) - most} more characters)"


class Notebook:
    def __init__(self, app: App) -> None:
        self._app = app

    def add(self, name: str, text: str, tags: Sequence[str]) -> dict[str, Any]:
        self._app.strategies.read(name)
        now_ms = int(time.time() * 1000)
        with self._app.records.write() as db:
            note_id = db.execute(
                "INSERT INTO journal_notes VALUES (NULL, ?, ?, ?, ?)", (name, now_ms, text, json.dumps(tags))
            ).lastrowid
        return {"note_id": note_id, "strategy": name, "created_at": iso_time(now_ms), "tags": tags}

    def notes(self, name: str) -> list[dict[str, Any]]:
        """Newest first."""
        rows = self._app.records.read("SELECT * FROM journal_notes WHERE strategy = ? ORDER BY id DESC", (name,))
        return [
            {"note_id": row["id"], "created_at": iso_time(row["created_ms"])}
            | {"text": row["text"], "tags": json.loads(row["tags"])}
            for row in rows
        ]

    def index(self, offset: int, limit: int) -> dict[str, Any]:
        app = self._app
        notes = dict(map(tuple, app.records.read("SELECT strategy, count(*) FROM journal_notes GROUP BY 1")))
        names, page = page_of(sorted({*app.strategies.names(), *notes}), offset, min(limit, 150))
        journals = [
            {"strategy": name, "versions": app.strategies.version_count(name), "runs": app.results.count(name)}
            | {
                "notes": notes.get(name, 0),
                "trials": sum(one.trial_count for one in app.ledger.contexts([f"name:{name}"])),
            }
            for name in names
        ]
        return {"journals": journals, **page}

    def journal(self, name: str, offset: int, limit: int) -> dict[str, Any]:
        """Every list is newest first, and pages by the same offset."""
        app = self._app
        notes = self.notes(name)
        # A journal outlives its strategy's folder.
        current = app.strategies.read(name) if app.strategies.exists(name) or not notes else None
        nodes = nodes_of(current) if current else [f"name:{name}"]
        by_market: dict[str, int] = {}
        for context in app.ledger.contexts(nodes):
            market = "+".join(context.markets)
            by_market[market] = by_market.get(market, 0) + context.trial_count
        parts = {
            "versions": self._versions(name),
            "runs": [result.listing() for result in app.results.newest(name, limit=offset + limit + 1)],
            "notes": notes,
            "iterations": app.iterations.of_strategy(name),
        }
        pages = {part: page_of(items, offset, limit, _PART_BYTES) for part, items in parts.items()}
        next_offset = min((page["next_offset"] for _, page in pages.values() if page["next_offset"]), default=None)
        family = sorted(node.removeprefix("name:") for node in app.families.members(nodes) if node.startswith("name:"))
        return {
            "strategy": name,
            "family": family[:50],
            "trial_count": sum(by_market.values()),
            "trials_by_market": by_market,
            **{part: items[: next_offset - offset] if next_offset else items for part, (items, _) in pages.items()},
            "totals": {part: len(items) for part, items in parts.items()} | {"runs": app.results.count(name)},
            "next_offset": next_offset,
        }

    def _versions(self, name: str) -> list[dict[str, Any]]:
        versions = self._app.strategies.versions(name)
        return [
            {"version": new.number, "saved_at": new.saved_at, "diff": old and diff_of(old.strategy, new.strategy)}
            for old, new in zip([None, *versions], versions, strict=False)
        ][::-1]
