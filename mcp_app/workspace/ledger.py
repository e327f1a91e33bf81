"""The count of every distinct attempt, by family and market. Nothing ever removes a trial."""

import hashlib
import json
import math
import random
import sqlite3
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from fastcore.records import Records
from jesse_bridge.strategies import Strategy
from jesse_bridge.strategies.fingerprints import behaviour_hash
from mcp_app.workspace.families import Families
from mcp_app.workspace.recovery import Losses
from mcp_app.workspace.settings import Cutoff
from mcp_app.workspace.sightings import Finalist, Sightings

_DISCOVERY = "discovery:"
_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=lambda value: value.item())


class Tried(Protocol):
    """What the ledger needs to know of a run."""

    @property
    def strategies(self) -> Sequence[Strategy]: ...
    @property
    def trial_key(self) -> str: ...
    @property
    def nodes(self) -> list[str]: ...
    @property
    def market_names(self) -> list[str]: ...
    @property
    def timeframe(self) -> str: ...
    @property
    def start_ms(self) -> int: ...
    @property
    def end_ms(self) -> int: ...
    @property
    def recipe(self) -> dict[str, Any]: ...


class Trial(NamedTuple):
    """One full set of parameters. ``trades`` is None if the run failed; ``sharpe`` is annual, the return percent."""

    parameters: Mapping[str, Any]
    sharpe: float | None = None
    total_return: float | None = None
    trades: int | None = None


@dataclass(frozen=True)
class TrialContext:
    """Code, candles and settings. With a trial's parameters, replaying its recipe regenerates its returns."""

    id: int
    nodes: list[str]
    markets: list[str]
    timeframe: str
    start_ms: int
    end_ms: int
    trial_count: int
    key: str  # its runs' trial_key
    created_ms: int

    @property
    def is_discovery(self) -> bool:
        """Whether it stands for the candidates of ``discover``, which are counted but not kept."""
        return self.key.startswith(_DISCOVERY)


def parameters_key(parameters: Mapping[str, Any]) -> str:
    """One spelling for one set of values: 12 and 12.0 are the same trial."""
    return _ENCODER.encode(
        {
            name: int(value) if isinstance(value, float) and value.is_integer() else value
            for name, value in parameters.items()
        }
    )


def code_key(strategies: Iterable[Strategy]) -> str:
    """The same for strategies that behave alike, whatever their names and however many symbols trade them."""
    return " ".join(sorted({behaviour_hash(strategy.source) for strategy in strategies}))


class Ledger:
    def __init__(self, records: Records, families: Families, cutoff: Cutoff) -> None:
        self._cutoff = cutoff
        self._records = records
        self.families = families
        self.sightings = Sightings(records)
        self.losses = Losses(records)

    def transaction(self) -> AbstractContextManager[object]:
        """Whatever the block saves in the workspace is saved together with the trials that it counts, or not at all."""
        return self._records.write()

    def register(self, strategy: Strategy, *relatives: Strategy) -> None:
        """Note that a strategy exists by now, and join it to its relatives' family."""
        with self.transaction():
            self.families.link(strategy, *relatives)
            self.sightings.add_code([code_key([strategy])])

    def written_ms(self, strategies: Sequence[Strategy], parameters: Mapping[str, Any] | None = None) -> float:
        """When this code was first saved or run or, given parameters, first run with just those. Infinite if never."""
        keys = {code_key([strategy]) for strategy in strategies}
        if parameters is not None:
            keys = {code_key(strategies) + parameters_key(parameters)}
        return max(self.sightings.code_known_ms(key) or math.inf for key in keys)

    def record(self, run: Tried, trials: Iterable[Trial], *, tool: str, engine: str, seed: int | None = None) -> int:
        """Add the trials that ``run``'s code, candles and settings have not seen, and return how many were new."""
        rows = [
            (
                parameters_key(trial.parameters),
                tool,
                engine,
                seed,
                _finite(trial.sharpe),
                _finite(trial.total_return),
                trial.trades,
            )
            for trial in trials
        ]
        with self._records.write() as db:
            for strategy in run.strategies:
                self.register(strategy)
            if len(rows) == 1:  # parameters that were picked out are as much a part of the idea as its code
                self.sightings.add_code([code_key(run.strategies) + rows[0][0]])
            context = self._context_of(db, run, run.trial_key, run.nodes)
            added = db.executemany(
                f"INSERT OR IGNORE INTO trials VALUES ({context}, ?, ?, ?, ?, ?, ?, ?)", rows
            ).rowcount
            db.execute("UPDATE trial_contexts SET trial_count = trial_count + ? WHERE id = ?", (added, context))
        return added

    def record_discovery(self, training: Tried, tried: int, finalists: Sequence[Tried]) -> None:
        """Count a search over strategies on its training dates, which are seen from then on.

        ``finalists`` are the testing runs of those that it chose, the best first. They become one family, with
        the finalists of earlier searches that were tested on any of the same days.
        """
        about = [training.recipe["data_hash"], tried, *(run.trial_key for run in finalists)]
        key = _DISCOVERY + hashlib.sha256(json.dumps(about).encode()).hexdigest()[:32]
        nodes = sorted({node for run in finalists for node in run.nodes}) or [key]
        with self._records.write() as db:
            self.sightings.add("exploration", training.market_names, training.start_ms, training.end_ms)
            if finalists:
                self.families.link(*(run.strategies[0] for run in finalists), *self._rivals(finalists[0]))
            context = self._context_of(db, training, key, nodes)
            db.execute("UPDATE trial_contexts SET trial_count = ? WHERE id = ?", (tried, context))
            self.sightings.add_finalists(
                Finalist(key, place, code_key(run.strategies), run.trial_key, training.end_ms)
                for place, run in enumerate(finalists, 1)
            )

    def contexts(self, nodes: Iterable[str] | None = None, markets: Sequence[str] | None = None) -> list[TrialContext]:
        """Return where the families of ``nodes`` were tried on any of ``markets``; None stands for all."""
        overlaps = (
            "(:{0} IS NULL OR EXISTS (SELECT 1 FROM json_each({0}) WHERE value IN (SELECT value FROM json_each(:{0}))))"
        )
        rows = self._records.read(
            "SELECT id, nodes, markets, timeframe, start_ms, end_ms, trial_count, key, created_ms FROM trial_contexts"
            f" WHERE {overlaps.format('nodes')} AND {overlaps.format('markets')} ORDER BY id",
            {
                "nodes": None if nodes is None else json.dumps(list(self.families.members(nodes))),
                "markets": None if markets is None else json.dumps(list(markets)),
            },
        )
        return [TrialContext(row[0], json.loads(row[1]), json.loads(row[2]), *row[3:]) for row in rows]

    def counts(self, run: Tried) -> dict[str, int]:
        """The trials of this run's family on its market, of its family anywhere, and of anything on its market."""
        return self.counts_of(run.nodes, run.market_names)

    def counts_of(self, nodes: Sequence[str], markets: Sequence[str]) -> dict[str, int]:
        family = self.contexts(nodes)
        here = [context for context in family if set(context.markets) & set(markets)]
        groups = {"family_on_market": here, "family": family, "market": self.contexts(markets=markets)}
        return {name: sum(context.trial_count for context in group) for name, group in groups.items()}

    def recipe(self, context: TrialContext) -> dict[str, Any]:
        return json.loads(self._records.read("SELECT recipe FROM trial_contexts WHERE id = ?", (context.id,))[0][0])

    def trials(self, context: TrialContext, limit: int = -1, order: str = "parameters") -> list[Trial]:
        """Return a context's trials, in an ``order`` of SQL. Outcomes that used now-sealed candles are left out."""
        cutoff = self._cutoff()
        if cutoff is not None and context.end_ms > cutoff:
            return []
        sql = f"SELECT parameters, sharpe, total_return, trades FROM trials WHERE context = ? ORDER BY {order} LIMIT ?"
        return [Trial(json.loads(row[0]), *row[1:]) for row in self._records.read(sql, (context.id, limit))]

    def sample(self, context: TrialContext, size: int) -> list[dict[str, Any]]:
        """Return the parameters of some of a context's trials, in a random order that is always the same."""
        count = self._records.read("SELECT count(*) FROM trials WHERE context = ?", (context.id,))[0][0]
        places = random.Random(0).sample(range(1, count + 1), min(size, count))
        sql = (
            "SELECT * FROM (SELECT row_number() OVER (ORDER BY parameters) AS place, parameters FROM trials"
            " WHERE context = ?) WHERE place IN (SELECT value FROM json_each(?))"
        )
        found = dict(map(tuple, self._records.read(sql, (context.id, json.dumps(places)))))
        return [json.loads(found[place]) for place in places]

    def count_by_tool(self, context: TrialContext, tool: str) -> int:
        """How many of a context's trials this tool was the first to make."""
        sql = "SELECT count(*) FROM trials WHERE context = ? AND tool = ?"
        return self._records.read(sql, (context.id, tool))[0][0]

    def best_trial(self, context: TrialContext, fewest_trades: int) -> Trial | None:
        order = f"trades >= {fewest_trades:d} DESC, sharpe DESC"
        return next((one for one in self.trials(context, 1, order) if (one.trades or 0) >= fewest_trades), None)

    def _rivals(self, finalist: Tried) -> list[Strategy]:
        keys = {one.trial_key for one in self.sightings.finalists()}
        return [
            Strategy(None, self.recipe(one)["routes"][0]["source"], None)
            for one in self.contexts(markets=finalist.market_names)
            if one.key in keys and one.start_ms < finalist.end_ms and one.end_ms > finalist.start_ms
        ]

    def _context_of(self, db: sqlite3.Connection, run: Tried, key: str, nodes: Sequence[str]) -> int:
        if row := db.execute("SELECT id FROM trial_contexts WHERE key = ?", (key,)).fetchone():
            return row["id"]
        about = json.dumps(nodes), json.dumps(run.market_names), run.timeframe
        values = (key, *about, run.start_ms, run.end_ms, int(time.time() * 1000), json.dumps(run.recipe))
        return db.execute(
            "INSERT INTO trial_contexts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 0, ?) RETURNING id", values
        ).fetchone()[0]


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None
