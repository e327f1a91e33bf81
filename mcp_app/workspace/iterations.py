"""The saved state of iteration loops. It is all that a loop has, so any server can take its next step."""

import json
import secrets
from dataclasses import asdict, dataclass, field
from typing import Any

from filelock import FileLock

from fastcore.errors import NotFound
from fastcore.records import Records
from jesse_bridge.strategies import Strategy
from mcp_app.workspace.settings import Cutoff


@dataclass
class Step:
    """Step 0 is the baseline. ``periods`` holds the metrics of training, its validation slice and testing."""

    number: int
    hypothesis: str
    source: str
    rules: dict[str, Any] | None
    periods: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    result_ids: dict[str, str] = field(default_factory=dict)
    kept: bool = False
    progressed: bool = False
    reason: str = ""
    error: dict[str, Any] | None = None

    def strategy(self, name: str) -> Strategy:
        return Strategy(name, self.source, self.rules)


@dataclass
class Iteration:
    strategy: str
    run: dict[str, Any]  # RUN arguments
    training: list[str]
    testing: list[str]
    end_ms: int
    targets: dict[str, float]
    max_iterations: int
    patience: int
    id: str = field(default_factory=lambda: f"it_{secrets.token_hex(6)}")
    steps: list[Step] = field(default_factory=list)
    stop_reason: str | None = None
    verdict: dict[str, Any] | None = None

    @property
    def best(self) -> Step:
        return next(step for step in reversed(self.steps) if step.kept)


class Iterations:
    def __init__(self, records: Records, cutoff: Cutoff) -> None:
        self._records = records
        self._cutoff = cutoff

    def save(self, iteration: Iteration) -> None:
        row = iteration.id, iteration.strategy, iteration.end_ms, json.dumps(asdict(iteration))
        with self._records.write() as db:
            db.execute(
                "INSERT INTO iterations VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET state = excluded.state", row
            )

    def get(self, iteration_id: str) -> Iteration:
        for iteration in self._select("id", iteration_id):
            return iteration
        raise NotFound(
            f"There is no iteration '{iteration_id}'. journal_get lists a strategy's; iteration_start begins one."
        )

    def lock(self, iteration: Iteration) -> FileLock:
        return FileLock(self._records.path.parent / "locks" / f"{iteration.id}.lock")

    def of_strategy(self, name: str) -> list[dict[str, Any]]:
        return [
            {
                "iteration_id": one.id,
                "steps": len(one.steps) - 1,
                "best_step": one.best.number,
                "stop_reason": one.stop_reason,
            }
            | {"hypotheses": [{"text": step.hypothesis[:80], "kept": step.kept} for step in one.steps[1:]]}
            for one in self._select("strategy", name)
        ]

    def _select(self, column: str, value: str) -> list[Iteration]:
        cutoff = self._cutoff()
        sql = f"SELECT state FROM iterations WHERE {column} = ? AND (? IS NULL OR end_ms <= ?) ORDER BY rowid DESC"
        states = [json.loads(row[0]) for row in self._records.read(sql, (value, cutoff, cutoff))]
        return [Iteration(**state | {"steps": [Step(**step) for step in state["steps"]]}) for state in states]
