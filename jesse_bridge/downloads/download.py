"""Filling the cache from sources: only what is missing, only finished candles, and in steps that survive a kill."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fastcore.candles import (
    CandleStore,
    Series,
    closed_by,
    describe_fault,
    impossible_rows,
    normalise_symbol,
    rows_differ,
)
from fastcore.checks import Floats
from fastcore.errors import CodedError
from fastcore.market import CLOSE, TIME
from fastcore.progress import Progress
from fastcore.times import iso_date
from jesse_bridge.downloads.coverage import Coverage, SpanLog
from jesse_bridge.downloads.pages import Page, Source, Span, as_rows, clip, inside, length, runs, subtract

STORE_EVERY_SECONDS = 3.0
STORE_EVERY_ROWS = 500_000
_REBASED = 0.02  # far more than a corrected print, and less than the smallest usual split


def usable_rows(page: Page, source: Source, spans: Sequence[Span]) -> tuple[Floats, dict[int, str]]:
    """Return the finished, possible candles in the spans, sorted, and why each other finished row was refused."""
    times = page.rows[:, TIME]
    rows = page.rows[inside(times, spans) & (times + source.step <= page.finished_by)]
    rows = rows[np.argsort(rows[:, TIME], kind="stable")]
    impossible = impossible_rows(rows)
    refused = {int(row[TIME]): describe_fault(row) for row in rows[impossible]}
    rows = rows[~impossible]
    if source.on_grid:
        off_grid = rows[:, TIME] % source.step != 0
        refused |= {int(ms): f"it does not start on a whole {source.timeframe}" for ms in rows[off_grid, TIME]}
        rows = rows[~off_grid]
    repeats = np.flatnonzero(np.diff(rows[:, TIME]) == 0) + 1
    for ms in rows[repeats[rows_differ(rows[repeats], rows[repeats - 1])], TIME]:
        refused[int(ms)] = "it differs from an earlier row for the same time, which was kept"
    return np.delete(rows, repeats, axis=0), refused


@dataclass
class Download:
    """One series on its way into the cache. The counts leave out candles past the cut-off, and hold after a failure."""

    store: CandleStore
    spans: SpanLog
    exchange: str
    wanted: Span
    progress: Progress
    cutoff_ms: int | None = None
    replace: bool = False
    closes: bool | None = None
    added: int = field(default=0, init=False)
    replaced: int = field(default=0, init=False)
    refused: dict[int, str] = field(default_factory=dict, init=False)

    def run(self, sources: Sequence[Source]) -> None:
        """Ask each source in turn for what the ones before it left. They share a symbol and a timeframe."""
        main = sources[-1]
        coverage = Coverage(self.spans, main.name, self.exchange, main.symbol, main.timeframe)
        missing = [self.wanted] if self.wanted[0] < self.wanted[1] else []
        stored = stored_series(self.store, None, self.exchange, main.symbol, main.timeframe)
        if not self.replace:
            held = subtract([(stored.first, stored.end)], map(tuple, stored.gaps.tolist())) if stored else []
            missing = subtract(missing, [*held, *coverage.spans()])
        self.progress.stage(f"Importing {main.symbol} from {main.name}", length(missing) / main.step)
        for source in sources:
            if missing:
                missing = subtract(missing, self._fetch(source, missing, coverage, stored))

    def _fetch(self, source: Source, missing: list[Span], coverage: Coverage, stored: Series | None) -> list[Span]:
        """Return the spans that the source had candles for."""
        delivered: list[Span] = []
        waiting: list[Floats] = []
        must_compare = source.adjusts_history
        stored_at = time.monotonic()
        latest = closed_by(self.cutoff_ms, source.timeframe)
        try:
            for page in source.pages(missing):
                rows, refused = usable_rows(page, source, missing)
                if len(rows) and must_compare and stored:
                    self._refuse_if_rebased(source, stored)
                    must_compare = False
                self.refused |= {ms: why for ms, why in refused.items() if ms <= latest}
                waiting.append(rows)
                coverage.note(page, self.wanted, source.step)
                delivered += runs(rows[:, TIME], source.step)
                if time.monotonic() - stored_at > STORE_EVERY_SECONDS or sum(map(len, waiting)) > STORE_EVERY_ROWS:
                    batch, waiting = waiting, []
                    self._store(source, batch, coverage)
                    stored_at = time.monotonic()
                steps = length(clip(missing, page.start, page.end)) / source.step
                self.progress.advance(min(steps, self.progress.total - self.progress.done))
        finally:
            if waiting:
                self._store(source, waiting, coverage)
        return delivered

    def _store(self, source: Source, batch: list[Floats], coverage: Coverage) -> None:
        rows = np.concatenate(batch)
        rows = rows[np.unique(rows[:, TIME], return_index=True)[1]]  # pages may overlap
        if len(rows):
            closes = source.closes if self.closes is None else self.closes
            added = self.store.add(
                self.exchange,
                source.symbol,
                source.timeframe,
                rows,
                closes,
                "replace" if self.replace else "keep",
                self.cutoff_ms,
            )
            self.added += added.added
            self.replaced += added.replaced
        coverage.save()

    def _refuse_if_rebased(self, source: Source, stored: Series) -> None:
        """After a split the service rescales all earlier prices, and new candles beside the old would show a crash."""
        rows = self.store.view().read(stored)
        if self.replace:
            sealed = rows[:, TIME] > closed_by(self.cutoff_ms, stored.timeframe)
            rows = rows[sealed | ~inside(rows[:, TIME], [self.wanted])]
        if not len(rows):
            return
        old = rows[-1]
        span = [(int(old[TIME]), int(old[TIME]) + source.step)]
        again = np.concatenate([as_rows([]), *(usable_rows(page, source, span)[0] for page in source.pages(span))])
        if not len(again):
            source.note(f"{source.name} no longer has the cached candles, so a split since then would go unnoticed.")
        elif abs(again[0, CLOSE] / old[CLOSE] - 1) > _REBASED:
            remedy = "Import it under another exchange name"
            if self.cutoff_ms is None:  # candles in a holdout are never replaced
                remedy += f", or import all dates from {iso_date(stored.first)} on again with on_conflict='replace'"
            cause = f"{source.name}'s past prices of {source.symbol} no longer match the cached ones, as after a split"
            raise CodedError("exchange_error", f"{cause}. {remedy}.")


def stored_series(
    store: CandleStore, cutoff_ms: int | None, exchange: str, symbol: str, timeframe: str
) -> Series | None:
    found = store.view(cutoff_ms).series(symbol=symbol)
    key = exchange, normalise_symbol(symbol), timeframe
    return next((one for one in found if one.key == key), None)
