"""``candles_import`` for funding."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from fastcore.candles import FUNDING, Added, OnConflict, normalise_symbol, resolve_exchange
from fastcore.checks import Floats
from fastcore.costs import Funding
from fastcore.errors import Cancelled, CodedError, InvalidInput, NotFound
from fastcore.times import MINUTE_MS, iso_date, iso_time
from jesse_bridge.downloads.exchanges import driver_name
from jesse_bridge.downloads.funding import FundingSource, funding_sources
from jesse_bridge.downloads.pages import Span, subtract
from mcp_app.research.importing.files import import_files
from mcp_app.research.importing.importer import Importer
from mcp_app.research.importing.models import ImportArguments, ImportResult
from mcp_app.research.importing.remote import DEFAULT_DAYS, wanted_range


def import_funding(args: ImportArguments, importer: Importer) -> ImportResult:
    if args.exchange_type == "spot" or "spot" in resolve_exchange(args.exchange).lower().split():
        raise InvalidInput(
            "A spot market pays no funding: only perpetual futures do. Leave out exchange_type, and name the "
            "perpetual market as exchange, such as 'Binance Perpetual Futures'."
        )
    if args.chosen_source not in ("file", "exchange"):
        raise InvalidInput(f"{args.chosen_source} has no funding. Use a file, or Binance, Bybit or Hyperliquid.")
    return (import_files if args.chosen_source == "file" else _download)(args, importer).replace(kind=FUNDING)


def _download(args: ImportArguments, importer: Importer) -> ImportResult:
    if not args.symbol:
        raise InvalidInput("A download needs a symbol, such as BTC-USDT. To import a file, give its path.")
    exchange, symbol = driver_name(args.exchange), normalise_symbol(args.symbol)
    *archives, api = funding_sources(exchange, symbol, importer.settings.endpoints, importer.progress)
    warnings: list[str] = []
    importer.candles.check()
    start, end = wanted_range(args, DEFAULT_DAYS, warnings)
    work = _Download(importer, exchange, symbol, (max(start, 0), end), args.on_conflict == "replace")
    importer.progress.stage(f"Importing the funding of {symbol} from {exchange}")
    for archive in archives:
        try:
            work.fetch(archive)
        except Cancelled:
            raise
        except CodedError as error:
            warnings.append(f"The API was used, because {error.message.split('. ')[0]}.")
    try:
        work.fetch(api)
    except CodedError as error:
        if not (error.detail.get("blocked") and archives and len(work.shown)):
            raise
        warnings.append(f"{error.message.split('. ')[0]}, so only its archives were read.")
    return importer.summary("exchange", work.outcome(), [*warnings, *work.unknown_ends()])


@dataclass
class _Download:
    """Each page is stored as it comes, so that the same call goes on after an interruption."""

    importer: Importer
    exchange: str
    symbol: str
    wanted: Span
    replace: bool
    pages: list[Added] = field(default_factory=list)
    fetched: list[Floats] = field(default_factory=list)

    def fetch(self, source: FundingSource) -> None:
        store, on_conflict = self.importer.store, self._on_conflict
        for events in source.pages(self._missing()):
            times = np.rint(events[:, 0] / MINUTE_MS) * MINUTE_MS  # stamps come a little late
            rows = np.column_stack([times, events[:, 1]])[np.unique(times, return_index=True)[1]]
            rows = rows[(rows[:, 0] >= self.wanted[0]) & (rows[:, 0] < self.wanted[1])]
            self.fetched.append(rows)
            cutoff = self.importer.settings.cutoff_ms
            self.pages.append(store.add(self.exchange, self.symbol, FUNDING, rows, None, on_conflict, cutoff))

    @property
    def shown(self) -> Floats:
        """The stored events of the range, up to the holdout."""
        start, end = self._visible
        events = self.importer.candles.funding(self.exchange, self.symbol, start, end - 1)
        return events[events[:, 0] >= start]

    def outcome(self) -> list[Added]:
        start, end = self._visible
        if not len(events := self.shown):
            if start >= end:
                return []
            raise NotFound(
                f"{self.exchange} has no funding of {self.symbol} from {iso_date(start)} up to {iso_date(end - 1)}. "
                "Check the symbol and the dates."
            )
        added, replaced = sum(page.added for page in self.pages), sum(page.replaced for page in self.pages)
        counts = added, len(events) - added - replaced, replaced, 0
        return [Added(self.exchange, self.symbol, FUNDING, *counts, int(events[0, 0]), int(events[-1, 0]))]

    def unknown_ends(self) -> Iterator[str]:
        """Say where the range lacks events before its first or after its last. The answer lists the gaps between."""
        start, end = self._visible
        if len(events := self.shown):
            for since, until in Funding(*events.T).unknown(start, end - 1):
                if since < events[0, 0] or since > events[-1, 0]:
                    yield f"The funding of {self.symbol} is missing from {iso_time(since)} to {iso_time(until)}."

    @property
    def _on_conflict(self) -> OnConflict:
        return "replace" if self.replace else "keep"

    @property
    def _visible(self) -> Span:
        return self.wanted[0], min(self.wanted[1], self.importer.settings.cutoff_ms or self.wanted[1])

    def _missing(self) -> list[Span]:
        stored = [] if self.replace else [self.importer.store.view().funding(self.exchange, self.symbol)]
        events = np.concatenate([np.empty((0, 2)), *stored, *self.fetched])
        held = Funding(*events[np.unique(events[:, 0], return_index=True)[1]].T)
        if not len(held):
            return [self.wanted]
        gaps = [(gap.after + MINUTE_MS, gap.before) for gap in held.gaps]
        return subtract([self.wanted], subtract([(int(held.times[0]), int(held.times[-1]) + MINUTE_MS)], gaps))
