"""``candles_import`` for every source but files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from dotenv import dotenv_values

from fastcore.candles import Added, closed_by, describe_anomalies, normalise_symbol, resolve_exchange, symbol_key
from fastcore.errors import Cancelled, CodedError, InvalidInput, NotFound, did_you_mean
from fastcore.market import TIME
from fastcore.times import DAY_MS, date_ms, iso_date, iso_time, timeframe_name
from jesse_bridge.downloads.alpha_vantage import AlphaVantage
from jesse_bridge.downloads.binance_archive import ARCHIVED_MARKETS, BinanceArchive
from jesse_bridge.downloads.download import Download, stored_series
from jesse_bridge.downloads.drivers import ExchangeSource
from jesse_bridge.downloads.exchanges import driver_name, squeeze
from jesse_bridge.downloads.jesse_database import DatabaseSource, JesseDatabase, open_database
from jesse_bridge.downloads.pages import Source, Span, now_ms
from jesse_bridge.downloads.yahoo import Yahoo
from mcp_app.research.importing.importer import Importer
from mcp_app.research.importing.models import ImportArguments, ImportResult

DEFAULT_DAYS = 365
_DEFAULT_INTRADAY_STOCK_DAYS = 29
_EARLIEST = date_ms("1900-01-01")


def import_remote(args: ImportArguments, importer: Importer) -> ImportResult:
    work = _Import(importer, args)
    try:
        if args.chosen_source == "jesse_db":
            work.from_database()
        else:
            work.from_service()
    except CodedError as error:
        stored = sum(download.added for download in work.downloads)
        if not stored or isinstance(error, Cancelled):
            raise
        kept = f" The {stored:,} candles that had arrived are stored, and the same call goes on from there."
        raise CodedError(error.code, error.message + kept, **error.detail, candles_imported=stored) from None
    return work.answer()


def wanted_range(args: ImportArguments, default_days: int | None, warnings: list[str]) -> Span:
    end = min(date_ms(args.end_date) + DAY_MS, now_ms()) if args.end_date else now_ms()
    if args.start_date:
        start = date_ms(args.start_date)
    elif default_days:
        start = (end - 1) // DAY_MS * DAY_MS - (default_days - 1) * DAY_MS
        warnings.append(f"With no start_date, the import began on {iso_date(start)}.")
    else:
        start = _EARLIEST
    if start >= end:
        limit = "in the future" if start >= now_ms() else f"after end_date {args.end_date}"
        raise InvalidInput(f"start_date {iso_date(start)} is {limit}. Give an earlier one.")
    return max(start, _EARLIEST), end


@dataclass
class _Import:
    importer: Importer
    args: ImportArguments
    downloads: list[Download] = field(default_factory=list)
    series: list[Added] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def from_service(self) -> None:
        args = self.args
        if not args.symbol:
            raise InvalidInput("A download needs a symbol, such as BTC-USDT or AAPL. To import a file, give its path.")
        timeframe = timeframe_name(args.timeframe or ("1m" if args.chosen_source == "exchange" else "1D"))
        options = normalise_symbol(args.symbol), timeframe, self.importer.settings.endpoints, self.importer.progress
        sources: list[Source]
        days: int | None
        if args.chosen_source == "exchange":
            exchange, days = driver_name(args.exchange, args.exchange_type), DEFAULT_DAYS
            sources = [ExchangeSource(exchange, *options)]
            if exchange in ARCHIVED_MARKETS:
                sources.insert(0, BinanceArchive(exchange, *options))
        else:
            sources = [(Yahoo if args.chosen_source == "yahoo" else AlphaVantage)(*options, args.adjust)]
            is_own_name = squeeze(args.exchange).removesuffix("finance") == squeeze(sources[0].name)
            exchange = sources[0].name if is_own_name else resolve_exchange(args.exchange, args.exchange_type)
            days = None if timeframe == "1D" else _DEFAULT_INTRADAY_STOCK_DAYS
        wanted = wanted_range(args, days, self.warnings)
        self._download(exchange, sources, wanted)
        self._require_candles(f"{sources[-1].name} has no finished {timeframe} candles of {options[0]}", wanted)

    def from_database(self) -> None:
        settings, args = self.importer.settings, self.args
        url = settings.jesse.database_url
        if url is None:
            raise InvalidInput(
                "Reading Jesse's database needs the setting jesse.database_url, or JESSE_DATABASE_URL in the "
                "server's environment, such as postgresql://jesse_user:password@localhost:5432/jesse_db."
            )
        project = dotenv_values(settings.jesse.project_path / ".env", interpolate=False)
        schema = os.environ.get("POSTGRES_SCHEMA") or project.get("POSTGRES_SCHEMA")
        timeframe, wanted = timeframe_name(args.timeframe or "1m"), wanted_range(args, None, self.warnings)
        with open_database(url.get_secret_value(), schema) as database:
            markets = database.markets()
            for exchange, symbol in self._chosen_markets(markets):
                self._download(exchange, [DatabaseSource(database, exchange, symbol, timeframe)], wanted)
            advice = "" if self.series else self._what_it_holds(database, markets, timeframe)
        subject = f"{args.symbol or 'any symbol'} on {args.exchange}"
        self._require_candles(f"Jesse's database has no {timeframe} candles of {subject}", wanted, advice)

    def answer(self) -> ImportResult:
        summary = self.importer.summary(self.args.chosen_source, self.series, self.warnings)
        return summary.replace(candles_refused=sum(len(download.refused) for download in self.downloads))

    def _download(self, exchange: str, sources: Sequence[Source], wanted: Span) -> None:
        importer, main = self.importer, sources[-1]
        cutoff = importer.settings.cutoff_ms
        wanted = wanted[0], min(wanted[1], now_ms() - main.step + 1)  # no later candle can have finished
        replace = self.args.on_conflict == "replace"
        everything = importer.store.view()
        everything.check()
        if everything.damage(main.symbol):
            importer.spans.clear(main.symbol)
        download = Download(
            importer.store,
            importer.spans,
            exchange,
            wanted,
            self.importer.progress,
            cutoff,
            replace,
            self.args.market_closes,
            self.args.adjust,
        )
        self.downloads.append(download)
        download.run(sources)
        self.warnings += [note for source in sources for note in source.notes]
        self.warnings += [f"{count:,} row(s) of {main.symbol} {how}." for how, count in download.mended.items()]
        if download.shortfall:
            self.warnings.append(download.shortfall)
        if self.args.adjust and not main.adjusts_history:
            self.warnings.append(f"Nothing was adjusted: {main.name} states no splits of {main.symbol}.")
        if refused := download.refused:
            self.warnings.append(
                f"{len(refused):,} row(s) of {main.symbol} from {main.name} were not stored. "
                f"The first is at {iso_time(min(refused))}: {refused[min(refused)]}."
            )
        stored = stored_series(importer.store, cutoff, exchange, main.symbol, main.timeframe)
        if not stored or not len(rows := importer.candles.read(stored, *wanted)):
            return
        self.warnings += describe_anomalies(main.symbol, rows, stored.minutes)
        times = rows[:, TIME]
        first, last = int(times[0]), int(times[-1])
        counts = download.added, len(times) - download.added - download.replaced, download.replaced, 0
        self.series.append(Added(exchange, main.symbol, main.timeframe, *counts, first, last))
        if download.shortfall:
            return
        slack = 5 * DAY_MS if stored.closes else DAY_MS
        if self.args.start_date and first - wanted[0] >= slack:
            self.warnings.append(f"{main.name} has no candles of {main.symbol} in the range before {iso_time(first)}.")
        if min(wanted[1], closed_by(cutoff, main.timeframe)) - last > slack + main.step:
            self.warnings.append(f"{main.name} has no candles of {main.symbol} in the range after {iso_time(last)}.")

    def _require_candles(self, nothing: str, wanted: Span, advice: str = "") -> None:
        """Answer in the same way whether or not there are candles in the holdout."""
        cutoff = self.importer.settings.cutoff_ms
        start, end = wanted
        if self.series or (cutoff is not None and start >= cutoff):
            return
        shown_end = end if cutoff is None else min(end, cutoff)
        dates = f"{f'from {iso_date(start)} ' if start > _EARLIEST else ''}up to {iso_date(shown_end - 1)}"
        sealed = " Any in the holdout were stored." if shown_end < end else ""
        notes = "".join(f" {warning}" for warning in dict.fromkeys(self.warnings))
        raise NotFound(f"{nothing} {dates}.{sealed}{notes} {advice or 'Check the symbol and the dates.'}")

    def _chosen_markets(self, markets: list[tuple[str, str]]) -> list[tuple[str, str]]:
        """Take the exchange as written, then its market of that type, then the brand's other market."""
        args = self.args
        if args.symbol:
            markets = [market for market in markets if symbol_key(market[1]) == symbol_key(args.symbol)]
        kinds = args.exchange_type, "spot", "futures"
        for name in (args.exchange, *(resolve_exchange(args.exchange, kind) for kind in kinds)):
            if chosen := [market for market in markets if squeeze(market[0]) == squeeze(name)]:
                return chosen
        return []

    def _what_it_holds(self, database: JesseDatabase, markets: list[tuple[str, str]], timeframe: str) -> str:
        latest = closed_by(self.importer.settings.cutoff_ms, timeframe)
        extents = ((market, database.extent(*market, timeframe)) for market in markets[:200])
        shown = [market for market, extent in extents if extent and extent[0] <= latest]
        if not shown:
            return "Check the timeframe and POSTGRES_SCHEMA."
        nearest = did_you_mean(self.args.symbol or "", {symbol for _, symbol in shown} - {self.args.symbol or ""})
        listed = ", ".join(f"{symbol} on {exchange}" for exchange, symbol in shown[:10])
        return f"It holds {listed}{' and more' if len(shown) > 10 else ''}.{nearest}"
