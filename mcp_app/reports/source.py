"""A saved result, with all else that the workspace knows about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fastcore.candles import CandleView, Series, symbol_key
from fastcore.checks import Floats
from fastcore.errors import CodedError
from mcp_app.reports.charts import finite
from mcp_app.reports.document import Block, Finding, KeyFigure
from mcp_app.reports.trading import History
from mcp_app.research.analysis.holding import held_growth, traded_series
from mcp_app.research.planning import Planner
from mcp_app.research.runs import Run
from mcp_app.research.track_records import KINDS, Period, TrackRecord, track_record
from mcp_app.workspace.ledger import Ledger
from mcp_app.workspace.looks import Looks
from mcp_app.workspace.notes import Notes
from mcp_app.workspace.results import Results, SavedResult

_NO_CANDLES = "A traded symbol has no cached candles now, so buy and hold and the regimes are left out."


@dataclass(frozen=True)
class Archive:
    """The parts of a workspace that reports read, and the folder that they are written to."""

    results: Results
    planner: Planner
    ledger: Ledger
    looks: Looks
    notes: Notes
    folder: Path

    @property
    def candles(self) -> CandleView:
        return self.planner.candles


@dataclass(frozen=True)
class Body:
    """The part of a report that depends on the kind of result."""

    finding: Finding
    figures: Sequence[KeyFigure]
    blocks: Sequence[Block]
    warnings: Sequence[str] = ()
    title: str | None = None  # in place of the strategy's name


@dataclass
class Source:
    archive: Archive
    result: SavedResult
    warnings: list[str] = field(default_factory=list)  # about what could not be read
    _held: dict[float, Floats | None] = field(default_factory=dict)  # by the first time, since each reads every candle

    @property
    def summary(self) -> dict[str, Any]:
        return self.result.summary

    @property
    def recipe(self) -> Mapping[str, Any] | None:
        return self.result.subject.inputs.get("recipe")

    def section(self, name: str, default: Any = None) -> Any:
        results = self.archive.results
        return results.section(self.result, name) if name in results.sections(self.result) else default

    def related(self, result_id: str | None) -> "Source | None":
        """Another result, unless it has been pruned or sealed."""
        try:
            return Source(self.archive, self.archive.results.get(result_id)) if result_id else None
        except CodedError:
            return None

    @cached_property
    def members(self) -> dict[str, "Source"]:
        """A batch's runs, by name."""
        rows = self.section("results") if self.result.kind == "backtest_batch" else ()
        return {row["name"]: run for row in rows if (run := self.related(row["result_id"]))}

    @cached_property
    def run(self) -> Run | None:
        """The run, planned again from today's candles."""
        try:
            run = self.archive.planner.replay(self.recipe) if self.recipe else None
        except CodedError as error:
            self.warnings.append(f"This run could not be repeated today. {error.message}")
            return None
        if run and self.recipe and run.hashes["data"] != self.recipe["data_hash"]:
            self.warnings.append("The candles have changed since this run. Prices and buy and hold show today's.")
        return run

    @property
    def traded(self) -> list[tuple[Series, str]]:
        """Each traded symbol's series and timeframe, or nothing if one is no longer cached."""
        try:
            return list(traded_series(self.archive.candles, self.result.subject))
        except CodedError:
            return []

    def record(self, period: Period | None = None) -> TrackRecord:
        return track_record(self.archive.results, self.result, period)

    def held(self, times: Floats) -> Floats | None:
        """The growth of buy and hold, from 1."""
        if times[0] not in self._held:
            self._held[times[0]] = held = held_growth(self.archive.candles, self.result.subject, times)
            self.warnings += [_NO_CANDLES] * (held is None)
        return self._held[times[0]]

    def history(self, record: TrackRecord | None = None, split_ms: float | None = None) -> History:
        """Of ``record``, or else of this result: its track record, or the one curve that it keeps."""
        if record or self.result.kind in KINDS:
            record = record or self.record()
            times, equity, net = record.times, record.equity, record.after_costs.equity if record.after_costs else None
        else:
            times, equity, net = np.array(self.section("equity_times"), float), self.section("equity_curve"), None
        held = self.held(times)
        return History(times, finite(equity), None if held is None else held * equity[0], split_ms, net)

    @cached_property
    def trials(self) -> dict[str, int] | None:
        """Today's counts, which include attempts made after this result."""
        runs = [self, *self.members.values()]
        if not (nodes := [node for run in runs for node in run.result.subject.inputs.get("nodes", ())]):
            return None
        return self.archive.ledger.counts_of(
            nodes, [symbol_key(name) for name in self.result.subject.symbol.split(",")]
        )

    @cached_property
    def verdict(self) -> SavedResult | None:
        """This result if it is a verdict, or else the newest verdict on it."""
        if self.result.kind == "verdict":
            return self.result
        verdicts = self.archive.results.newest(kind="verdict")
        return next((one for one in verdicts if one.summary["judged_result_id"] == self.result.id), None)
