"""What every kind of import is handed, and the answer that they all give."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastcore.candles import FUNDING, Added, CandleStore, CandleView, noun
from fastcore.progress import Progress
from fastcore.times import iso_date, iso_time
from jesse_bridge.downloads.exchanges import is_supported
from mcp_app.research.candles.coverage import describe_funding
from mcp_app.research.candles.models import CachedFunding
from mcp_app.research.importing.models import DateRange, ImportedSeries, ImportResult
from mcp_app.workspace.downloaded_spans import DownloadedSpans
from mcp_app.workspace.settings import Settings

_LISTED = 20


@dataclass(frozen=True)
class Importer:
    settings: Settings
    config_file: Path
    store: CandleStore
    spans: DownloadedSpans
    progress: Progress

    @property
    def candles(self) -> CandleView:
        return self.store.view(self.settings.cutoff_ms)

    def summary(self, source: str, added: Sequence[Added], warnings: Sequence[str]) -> ImportResult:
        """Sum up what was stored. Nothing here depends on candles in the holdout."""
        shown = [batch for batch in added if batch.first is not None]
        exchanges = sorted({batch.exchange for batch in shown})
        symbols = {batch.symbol for batch in shown}
        return ImportResult(
            exchange=", ".join(exchanges) or None,
            symbol=symbols.pop() if len(symbols) == 1 else None,
            timeframe=", ".join(sorted({batch.timeframe for batch in shown})) or None,
            **_counts(shown),
            exchange_supported=bool(exchanges) and all(map(is_supported, exchanges)),
            series_count=len(shown),
            series=[self._entry(batch) for batch in shown[:_LISTED]],
            source=source,
            warnings=list(dict.fromkeys([*self._warnings(shown), *self._funding_warnings(shown), *warnings]))[:24],
        )

    def label(self, exchange: str) -> str:
        """Return an exchange's label in the case in which the cache already has it."""
        view = self.candles
        labels = [*(one.exchange for one in view.series(exchange)), *(key[0] for key in view.all_funding(exchange))]
        return next((label for label in labels if label.lower() == exchange.lower()), exchange)

    def stored_funding(self, batch: Added) -> CachedFunding:
        contract = batch.exchange, batch.symbol
        return describe_funding(*contract, self.candles.all_funding(*contract)[contract])

    def _entry(self, batch: Added) -> ImportedSeries:
        key = batch.exchange, batch.symbol, batch.timeframe
        entry = {"exchange": batch.exchange, "symbol": batch.symbol, "timeframe": batch.timeframe, **_counts([batch])}
        if batch.timeframe == FUNDING:
            funding = self.stored_funding(batch)
            return ImportedSeries.of(
                funding.given() | entry | {"total_candles": funding.total_events, "market_closes": False}
            )
        series = next(one for one in self.candles.series(symbol=batch.symbol) if one.key == key)
        return ImportedSeries(
            **entry, total_candles=series.count, gap_count=len(series.holes), market_closes=series.closes
        )

    def _warnings(self, batches: Sequence[Added]) -> list[str]:
        warnings = []
        if replaced := sum(batch.replaced for batch in batches):
            warnings.append(
                f"{replaced:,} stored {noun(batches[0].timeframe)}(s) differed from the new ones and were replaced."
            )
        if kept := sum(batch.kept for batch in batches):
            warnings.append(
                f"{kept:,} new {noun(batches[0].timeframe)}(s) differed from the stored ones, which were kept."
            )
        if len(batches) > _LISTED:
            warnings.append(
                f"Only {_LISTED} of the {len(batches)} series are listed; candles_available pages through all."
            )
        if (cutoff := self.settings.cutoff_ms) is not None:
            warnings.append(
                f"The holdout is sealed from {iso_date(cutoff)}. Any later candles were stored unseen: they "
                "are in no count here, replace nothing, and are left out if faulty."
            )
        return warnings

    def _funding_warnings(self, batches: Sequence[Added]) -> list[str]:
        contracts = [self.stored_funding(batch) for batch in batches if batch.timeframe == FUNDING]
        warnings = [
            f"{one.symbol} lacks about {one.missing_events:,} funding event(s) in {one.gap_count} gap(s), such as from "
            f"{one.gaps[0].start} to {one.gaps[0].end}. Runs report those dates as unknown, not as free."
            for one in contracts
            if one.gaps
        ][:8]
        cached = {(one.exchange, one.symbol) for one in self.candles.series()} if contracts else set()
        if alone := [one for one in contracts if (one.exchange, one.symbol) not in cached]:
            others = sorted({exchange for exchange, symbol in cached if symbol == alone[0].symbol})
            warnings.append(
                f"A run uses the funding stored under its own exchange and symbol, and {alone[0].exchange} has no "
                f"candles of {', '.join(one.symbol for one in alone[:5])} yet."
                + (f" {alone[0].symbol} has candles on {', '.join(others[:5])}." if others else "")
            )
        return warnings


def _counts(batches: Sequence[Added]) -> dict[str, Any]:
    times = [time for batch in batches for time in (batch.first, batch.last) if time is not None]
    return {
        "candles_imported": sum(batch.added + batch.replaced for batch in batches),
        "candles_already_stored": sum(batch.unchanged + batch.kept for batch in batches),
        "date_range": DateRange(start=iso_time(min(times)), end=iso_time(max(times))) if times else None,
    }
