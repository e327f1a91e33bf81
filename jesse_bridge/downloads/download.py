"""Filling the cache from sources: only what is missing, only finished candles, and in steps that survive a kill."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fastcore.candles import (
    CandleStore,
    Series,
    closed_by,
    describe_fault,
    impossible_rows,
    normalise_symbol,
    repair_stale_closes,
    rows_differ,
)
from fastcore.checks import Floats
from fastcore.errors import CodedError
from fastcore.market import CLOSE, OPEN, TIME, VOLUME
from fastcore.progress import Progress
from fastcore.times import MINUTE_MS, iso_date, iso_time
from jesse_bridge.downloads.coverage import Coverage, SpanLog
from jesse_bridge.downloads.pages import Page, Source, Span, as_rows, clip, inside, length, runs, subtract

STORE_EVERY_SECONDS = 3.0
STORE_EVERY_ROWS = 500_000
_REBASED = 0.02  # far more than a corrected print, and less than the smallest usual split
_REBASED_BY_DIVIDEND = 1e-4


def without_look_ahead(page: Page, step: int) -> Page:
    """Repair bars that close at their own open. The newest one waits for the open that will be its close."""
    if step < 60 * MINUTE_MS:
        return page
    rows = page.rows[(page.rows[:, OPEN:VOLUME] > 0).all(axis=1)]
    rows = rows[np.argsort(rows[:, TIME], kind="stable")]
    repaired, marks = repair_stale_closes(rows)
    if not marks.any():
        return page
    how = "closed at their own open, while their high and low showed what followed. Each now closes at the next open"
    pending = [*page.pending, *runs(rows[len(repaired) :, TIME], step)]
    return replace(page, rows=repaired, pending=pending, mended={**page.mended, how: repaired[marks, TIME]})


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
    adjust: bool = False  # the sources were asked for adjusted prices
    added: int = field(default=0, init=False)
    replaced: int = field(default=0, init=False)
    refused: dict[int, str] = field(default_factory=dict, init=False)
    mended: Counter[str] = field(default_factory=Counter, init=False)
    shortfall: str | None = field(default=None, init=False)

    def run(self, sources: Sequence[Source]) -> None:
        """Ask each source in turn for what the ones before it left. They share a symbol and a timeframe."""
        main = sources[-1]
        coverage = Coverage(self.spans, main.name, self.exchange, main.symbol, main.timeframe)
        missing = [self.wanted] if self.wanted[0] < self.wanted[1] else []
        stored = stored_series(self.store, None, self.exchange, main.symbol, main.timeframe)
        if not self.replace:
            held = subtract([(stored.first, stored.end)], map(tuple, stored.gaps.tolist())) if stored else []
            missing = subtract(missing, [*held, *coverage.spans()])
            if stored and self.adjust and main.adjusts_history:
                self._refuse_if_rebased(main, stored)  # even with nothing missing: the cached prices may be raw
        self.progress.stage(f"Importing {main.symbol} from {main.name}", length(missing) / main.step)
        for source in sources:
            try:
                missing = subtract(missing, self._fetch(source, missing, coverage, stored)) if missing else []
            except CodedError as error:
                if len(sources) == 1 or not error.detail.get("blocked"):
                    raise
                self._settle_for_less(error, missing, source.step)

    def _settle_for_less(self, error: CodedError, missing: list[Span], step: int) -> None:
        """Asking again will not lift a block, so keep what the other sources had and say what is missing."""
        start, end = self.wanted[0], min(self.wanted[1], self.cutoff_ms or self.wanted[1])
        shown = clip(missing, start, end)
        if shown == [(start, end)]:
            raise error
        self.shortfall = f"{error.message.split('. ')[0]}, so only its archives were read."
        if shown:
            listed = ", ".join(f"{iso_time(first)} to {iso_time(last)}" for first, last in shown[:3])
            count = sum(len(range(first + -first % step, last, step)) for first, last in shown)
            self.shortfall += f" {count:,} candle(s) are missing: {listed}{' and more' * (len(shown) > 3)}."

    def _fetch(self, source: Source, missing: list[Span], coverage: Coverage, stored: Series | None) -> list[Span]:
        """Return the spans that the source had candles for."""
        delivered: list[Span] = []
        waiting: list[Floats] = []
        must_compare = source.adjusts_history
        stored_at = time.monotonic()
        latest = closed_by(self.cutoff_ms, source.timeframe)
        try:
            for page in (without_look_ahead(page, source.step) for page in source.pages(missing)):
                rows, refused = usable_rows(page, source, missing)
                if len(rows) and must_compare and stored:
                    self._refuse_if_rebased(source, stored)
                    must_compare = False
                self.refused |= {ms: why for ms, why in refused.items() if ms <= latest}
                for how, times in page.mended.items():
                    self.mended += Counter({how: int(np.isin(times[times <= latest], rows[:, TIME]).sum())})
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
        old, tolerance = (rows[0], _REBASED_BY_DIVIDEND) if self.adjust else (rows[-1], _REBASED)
        span = [(int(old[TIME]), int(old[TIME]) + source.step)]
        pages = (without_look_ahead(page, source.step) for page in source.pages(span))
        again = np.concatenate([as_rows([]), *(usable_rows(page, source, span)[0] for page in pages)])
        if not len(again):
            source.note(f"{source.name} no longer has the cached candles, so a split since then would go unnoticed.")
        elif abs(again[0, CLOSE] / old[CLOSE] - 1) > tolerance:
            remedy = "Import it under another exchange name"
            if self.cutoff_ms is None:  # candles in a holdout are never replaced
                remedy += f", or import all dates from {iso_date(stored.first)} on again with on_conflict='replace'"
            event = "a split or a dividend" if self.adjust else "a split"
            cause = f"{source.name}'s past prices of {source.symbol} no longer match the cached ones, as after {event}"
            raise CodedError("exchange_error", f"{cause}. {remedy}.")


def stored_series(
    store: CandleStore, cutoff_ms: int | None, exchange: str, symbol: str, timeframe: str
) -> Series | None:
    found = store.view(cutoff_ms).series(symbol=symbol)
    key = exchange, normalise_symbol(symbol), timeframe
    return next((one for one in found if one.key == key), None)
