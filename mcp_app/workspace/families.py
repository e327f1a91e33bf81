"""Which strategies are attempts at one idea, so that a new name or a changed number does not reset a count."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING

from fastcore.records import Records
from jesse_bridge.strategies.fingerprints import shape_hash

if TYPE_CHECKING:
    from jesse_bridge.strategies import Strategy


def nodes_of(strategy: Strategy) -> list[str]:
    """A strategy is known by the shape of its code, and by its name if it has one."""
    shape = f"shape:{shape_hash(strategy.source)}"
    return [shape, f"name:{strategy.name}"] if strategy.name else [shape]


class Families:
    """A family is a connected set of nodes. Links are only ever added."""

    def __init__(self, records: Records) -> None:
        self._records = records

    def link(self, *strategies: Strategy) -> None:
        """Join these strategies' families. Given one, it joins that strategy's name and code."""
        first, *others = [node for strategy in strategies for node in nodes_of(strategy)]
        known = self.members([first])
        if new := [node for node in others if node not in known]:
            with self._records.write() as db:
                links = [pair for node in new for pair in ((first, node), (node, first))]
                db.executemany("INSERT OR IGNORE INTO family_links VALUES (?, ?)", links)

    def members(self, nodes: Iterable[str]) -> frozenset[str]:
        """Return every node in the families of ``nodes``."""
        rows = self._records.read(
            "WITH RECURSIVE family(node) AS"
            " (SELECT value FROM json_each(?) UNION SELECT b FROM family_links JOIN family ON a = node)"
            " SELECT node FROM family",
            (json.dumps(list(nodes)),),
        )
        return frozenset(row["node"] for row in rows)

    def names(self, nodes: Iterable[str]) -> list[str]:
        """Return the strategies' names in the families of ``nodes``."""
        return sorted(node.removeprefix("name:") for node in self.members(nodes) if node.startswith("name:"))
