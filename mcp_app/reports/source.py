"""A saved result, with all else that the workspace knows about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fastcore.candles import symbol_key
from fastcore.errors import CodedError
from mcp_app.reports.document import Block, Finding, KeyFigure
from mcp_app.reports.trading import History, Prices
from mcp_app.research.runs import Run
from mcp_app.tools.app import App
from mcp_app.workspace.results import SavedResult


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
    app: App
    result: SavedResult
    warnings: list[str] = field(default_factory=list)  # about what could not be read

    @property
    def summary(self) -> dict[str, Any]:
        return self.result.summary

    @property
    def recipe(self) -> Mapping[str, Any] | None:
        return self.result.subject.inputs.get("recipe")

    def section(self, name: str, default: Any = None) -> Any:
        results = self.app.results
        return results.section(self.result, name) if name in results.sections(self.result) else default

    def related(self, result_id: str | None) -> "Source | None":
        """Another result, unless it has been pruned or sealed."""
        try:
            return Source(self.app, self.app.results.get(result_id)) if result_id else None
        except CodedError:
            return None

    @cached_property
    def members(self) -> dict[str, "Source"]:
        """A batch's runs, by name."""
        return {row["name"]: run for row in self.section("results", ()) if (run := self.related(row["result_id"]))}

    @cached_property
    def run(self) -> Run | None:
        """The run, planned again from today's candles."""
        try:
            run = self.app.planner.replay(self.recipe) if self.recipe else None
        except CodedError as error:
            self.warnings.append(f"This run could not be repeated today. {error.message}")
            return None
        if run and self.recipe and run.hashes["data"] != self.recipe["data_hash"]:
            self.warnings.append("The candles have changed since this run. Prices and buy and hold show today's.")
        return run

    @cached_property
    def prices(self) -> dict[str, Prices]:
        """Every traded symbol's prices over the result's own dates, or nothing if one has no candles."""
        about, view, found = self.result.subject, self.app.candles, {}
        recipe = about.inputs["recipe"]
        for route in recipe["routes"]:
            symbol, dates = route["symbol"], (about.start_ms, about.end_ms)
            try:
                series = view.find(
                    about.exchange, symbol, recipe["settings"]["exchange_type"], route["timeframe"], *dates
                )
                candles = view.read(series, *dates)
            except CodedError:
                candles = None
            if candles is None or not len(candles):
                self.warnings.append(f"{symbol} has no cached candles now, so prices and buy and hold are left out.")
                return {}
            found[symbol] = Prices.of(candles, series.minutes)
        return found

    def history(self, prefix: str = "", split_ms: float | None = None) -> History:
        times, equity = (self.section(prefix + name) for name in ("equity_times", "equity_curve"))
        return History.of(times, equity, self.prices, split_ms)

    @cached_property
    def trials(self) -> dict[str, int] | None:
        """Today's counts, which include attempts made after this result."""
        runs = [self, *self.members.values()]
        if not (nodes := [node for run in runs for node in run.result.subject.inputs.get("nodes", ())]):
            return None
        return self.app.ledger.counts_of(nodes, [symbol_key(name) for name in self.result.subject.symbol.split(",")])

    @cached_property
    def verdict(self) -> SavedResult | None:
        """This result if it is a verdict, or else the newest verdict on it."""
        if self.result.kind == "verdict":
            return self.result
        verdicts = self.app.results.newest(kind="verdict")
        return next((one for one in verdicts if one.summary["judged_result_id"] == self.result.id), None)
