"""The scores of unfinished searches. Proposals are seeded, so scores in their order are all that a resume needs."""

from collections.abc import Iterable

import numpy as np

from fastcore.checks import Floats
from fastcore.records import Records


class Checkpoints:
    def __init__(self, records: Records) -> None:
        self._records = records

    def load(self, key: str) -> Floats:
        """One row a trial: its objective, Sharpe, return and trades."""
        table = np.empty((0, 4))
        sql = "SELECT first_trial, scores FROM search_checkpoints WHERE search_key = ? ORDER BY first_trial"
        for first, blob in self._records.read(sql, (key,)):
            if first <= len(table):  # two calls may have saved overlapping stretches
                table = np.vstack([table, np.frombuffer(blob).reshape(-1, 4)[len(table) - first :]])
        return table

    def save(self, key: str, first_trial: int, table: Floats) -> None:
        with self._records.write() as db:
            db.execute(
                "INSERT OR REPLACE INTO search_checkpoints VALUES (?, ?, ?)", (key, first_trial, table.tobytes())
            )

    def drop(self, keys: Iterable[str]) -> None:
        with self._records.write() as db:
            db.executemany("DELETE FROM search_checkpoints WHERE search_key = ?", [(key,) for key in keys])
