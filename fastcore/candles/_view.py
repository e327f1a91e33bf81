"""The one door through which candles are read."""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from fastcore.candles._bars import aggregate, session_dates
from fastcore.candles._names import (
    candles_missing,
    exchange_key,
    exchange_matches,
    import_call,
    normalise_symbol,
    resolve_exchange,
    symbol_key,
)
from fastcore.candles._parts import DamagedFile, Part, Parts, mending
from fastcore.candles._series import FUNDING, Series, Summary, closed_by, join_summaries
from fastcore.checks import Floats
from fastcore.errors import CodedError, InvalidInput, did_you_mean
from fastcore.market import TIME
from fastcore.threads import map_chunks
from fastcore.times import DAY_MS, MINUTE_MS, timeframe_minutes, timeframe_name

T = TypeVar("T")


class CandleView:
    """Shows only bars that had closed by the cut-off. Later bars affect no answer and no error.

    Args:
        parts, cutoff_ms: Given by ``CandleStore.view``, which makes one.

    >>> from fastcore.candles import CandleStore
    >>> from fastcore.records import Records
    >>> import pathlib, tempfile
    >>> folder = pathlib.Path((kept := tempfile.TemporaryDirectory()).name)
    >>> store = CandleStore(folder, Records(folder / "records.sqlite"))
    >>> _ = store.add("X", "A-USD", "1m", [[0, 100, 104, 105, 99, 10], [60_000, 104, 103, 105, 99, 10]])
    >>> view = store.view(cutoff_ms=60_000)
    >>> view.read(view.find("X", "A-USD"))[:, 2].tolist()
    [104.0]
    """

    def __init__(self, parts: Parts, cutoff_ms: int | None) -> None:
        self._parts = parts
        self.cutoff_ms = cutoff_ms

    def until(self, cutoff_ms: int) -> "CandleView":
        """Return a view that also hides what closed after ``cutoff_ms``."""
        return CandleView(self._parts, cutoff_ms if self.cutoff_ms is None else min(cutoff_ms, self.cutoff_ms))

    def series(self, exchange: str | None = None, symbol: str | None = None) -> list[Series]:
        """List the cached series. A brand, such as ``Binance``, stands for all of its markets."""
        found = (
            self._describe(parts)
            for key, parts in self._parts.current(symbol).items()
            if key[2] != FUNDING and (exchange is None or exchange_matches(exchange, key[0]))
        )
        try:
            return sorted(filter(None, found), key=lambda series: (series.exchange, series.symbol, series.minutes))
        except DamagedFile:  # it has been set aside, and must not hide the other series
            return self.series(exchange, symbol)

    def check(self, thorough: bool = False) -> bool:
        """Set aside damaged files, and return whether there were any.

        Only files whose size or time has changed are read, unless ``thorough``.
        """
        return self._parts.check(thorough)

    def damage(self, symbol: str | None = None) -> list[str]:
        """Name each damaged file whose dates are not yet back in the cache, and the import that mends it."""
        notices = []
        for lost in self._parts.aside("damaged"):
            key = lost.part.key
            last = int(min(lost.last, closed_by(self.cutoff_ms, key[2])))
            if lost.first > last or (symbol is not None and symbol_key(symbol) != symbol_key(key[1])):
                continue
            now = [
                self._parts.summary(part)
                for part in self._parts.current(key[1]).get(key, ())
                if part.start == lost.part.start
            ]
            if not (now and now[0].first <= lost.first and now[0].last >= last):
                notices.append(mending(key, lost.first, last))
        return list(dict.fromkeys(notices))

    def find(
        self,
        exchange: str | None,
        symbol: str,
        exchange_type: str = "futures",
        timeframe: str | None = None,
        start_ms: int | None = None,
        end_ms: int | None = None,
        prefer: str | None = None,
    ) -> Series:
        """Return the series to build ``timeframe`` from: the one that covers most of the range, then the finest.

        ``prefer`` names the exchange to take when none is asked for and several have the symbol.
        """
        found = self.series(exchange, symbol)
        if not found:
            raise self._not_cached(exchange, symbol, exchange_type, start_ms, end_ms, prefer)
        label = _choose_exchange(
            sorted({series.exchange for series in found}), exchange or prefer, exchange_type, symbol
        )
        found = [series for series in found if series.exchange == label]
        usable = [series for series in found if timeframe is None or timeframe_minutes(timeframe) % series.minutes == 0]
        if not usable:
            raise too_coarse(found[0], timeframe or "", start_ms, end_ms)
        if len(usable) == 1 or start_ms is None or end_ms is None:
            return usable[0]
        covered = [_covered(series, start_ms, end_ms) for series in usable]
        return next(series for series, ms in zip(usable, covered, strict=True) if ms >= 0.98 * max(covered))

    def read(self, series: Series, start_ms: int | None = None, end_ms: int | None = None) -> Floats:
        """Return a copy of the observed rows that open in the half-open range, in Jesse's order."""
        start = -np.inf if start_ms is None else start_ms
        end = min(np.inf if end_ms is None else end_ms, closed_by(self.cutoff_ms, series.timeframe) + 1)
        parts = [part for part in self._current(series) if part.start < end and part.end > start]

        def piece(index: int, _: int) -> Floats:
            rows = self._parts.rows(parts[index])
            if start <= parts[index].start and parts[index].end <= end:
                return rows
            return rows[slice(*np.searchsorted(rows[:, TIME], [start, end]))]

        return np.concatenate([np.empty((0, 6)), *map_chunks(piece, len(parts), 1)])

    def bars(self, series: Series, timeframe: str, start_ms: int | None = None, end_ms: int | None = None) -> Floats:
        """Return the bars of a timeframe that open in the range and have closed by the cut-off. None is filled."""
        minutes = timeframe_minutes(timeframe)
        if minutes % series.minutes:
            raise too_coarse(series, timeframe, start_ms, end_ms)
        if minutes == series.minutes:
            return self.read(series, start_ms, end_ms)
        step = minutes * MINUTE_MS
        start, end = (None if ms is None else -(-ms // step) * step for ms in (start_ms, end_ms))
        if series.timeframe == "1D":  # a day may be stamped on the evening before
            rows = self.read(series, None if start is None else start - DAY_MS, end)
            days = rows[:, TIME] = session_dates(rows[:, TIME])
            rows = rows[(days >= (-np.inf if start is None else start)) & (days < (np.inf if end is None else end))]
        else:
            rows = self.read(series, start, end)
        bars = aggregate(rows, minutes)
        return bars if self.cutoff_ms is None else bars[bars[:, TIME] + step <= self.cutoff_ms]

    def funding(self, exchange: str, symbol: str, start_ms: int | None = None, end_ms: int | None = None) -> Floats:
        """Return the funding events that had been paid by the cut-off, as rows of time and rate.

        Args:
            exchange, symbol: The contract, by the exchange's label as a series has it. With no funding stored, there
                are no rows.
            start_ms, end_ms: Both included. Two events on the early side come too: they show the last rate paid, and
                its interval.
        """
        events = np.concatenate([np.empty((0, 2)), *map(self._parts.rows, self._funding_parts(exchange, symbol))])
        end = min(ms for ms in (end_ms, self.cutoff_ms, np.inf) if ms is not None)
        first = 0 if start_ms is None else max(int(np.searchsorted(events[:, TIME], start_ms)) - 2, 0)
        return events[first : np.searchsorted(events[:, TIME], end, side="right")]

    def all_funding(self, exchange: str | None = None, symbol: str | None = None) -> dict[tuple[str, str], Floats]:
        """Return the events before the cut-off of every contract that has some, by exchange and symbol."""
        end = None if self.cutoff_ms is None else self.cutoff_ms - 1
        found = {
            key[:2]: self.funding(*key[:2], end_ms=end)
            for key in self._parts.current(symbol)
            if key[2] == FUNDING and (exchange is None or exchange_matches(exchange, key[0]))
        }
        return {contract: events for contract, events in found.items() if len(events)}

    def files(self, series: Series) -> tuple[list[Path], Floats]:
        """Return the Parquet files whose whole period lies before the cut-off, and the visible rows of the others."""
        whole, straddling = self._split(self._current(series))
        rest = self.read(series, straddling[0].start) if straddling else np.empty((0, 6))
        return [self._parts.folder / part.name for part in whole], rest

    def _remember(self, series: Sequence[Series], key: Hashable, make: Callable[[], T], size: Callable[[T], int]) -> T:
        """Keep something made from these series until one of them changes."""
        names = tuple(
            part.name
            for one in series
            for stored, parts in self._parts.current(one.symbol).items()
            if stored == one.key or stored[2] == FUNDING
            for part in parts
        )
        return self._parts.memory.get((names, self.cutoff_ms, key), make, size)

    def _current(self, series: Series) -> tuple[Part, ...]:
        return self._parts.current(series.symbol).get((series.exchange, series.symbol, series.timeframe), ())

    def _funding_parts(self, exchange: str, symbol: str) -> tuple[Part, ...]:
        stored = self._parts.current(symbol).items()
        same = (parts for key, parts in stored if key[2] == FUNDING and key[0].lower() == exchange.lower())
        return next(same, ())

    def _split(self, parts: Sequence[Part]) -> tuple[list[Part], list[Part]]:
        # By period, not by last row: otherwise the split would tell whether later rows exist.
        latest = closed_by(self.cutoff_ms, parts[0].key[2]) if parts else 0
        begun = [part for part in parts if part.start <= latest]
        whole = [part for part in begun if part.end - MINUTE_MS <= latest]
        return whole, begun[len(whole) :]

    def _describe(self, parts: tuple[Part, ...]) -> Series | None:
        def make() -> Series | None:
            exchange, symbol, timeframe = parts[0].key
            shown, straddling = self._split(parts)
            summaries = [self._parts.summary(part) for part in shown]
            for part in straddling:
                rows = self._parts.rows(part)
                if count := np.searchsorted(rows[:, TIME], closed_by(self.cutoff_ms, timeframe), side="right"):
                    shown.append(part)
                    summaries.append(Summary.of(rows[:count], timeframe))
            declared = next((part.closes for part in reversed(shown) if part.closes is not None), None)
            return join_summaries(exchange, symbol, timeframe, summaries, declared) if summaries else None

        key = tuple(part.name for part in parts), self.cutoff_ms
        return self._parts.memory.get(key, make, lambda series: 3 * series.gaps.nbytes if series else 0)

    def _not_cached(
        self, exchange: str | None, symbol: str, kind: str, start_ms: int | None, end_ms: int | None, prefer: str | None
    ) -> CodedError:
        symbol = normalise_symbol(symbol)
        cached = self.series()
        if elsewhere := sorted({series.exchange for series in self.series(symbol=symbol)}):
            hint = f" It is cached on {', '.join(elsewhere[:5])}."
        else:
            symbols = {series.symbol for series in cached}
            pairs = {name for name in symbols if name.startswith(f"{symbol}-")}
            hint = f" Did you mean '{min(pairs)}'?" if pairs else did_you_mean(symbol, symbols)
        hint = "".join(f" {notice}" for notice in self.damage(symbol)[:1]) or hint
        label = resolve_exchange(exchange or ((prefer or "Binance") if "-" in symbol else "Yahoo"), kind)
        cause = f"No candles of {symbol}{f' on {exchange}' if exchange else ''} are cached.{hint}"
        return candles_missing(cause, import_call(label, symbol, start_ms, end_ms))


def too_coarse(series: Series, timeframe: str, start_ms: int | None, end_ms: int | None) -> CodedError:
    return candles_missing(
        f"{series.symbol} on {series.exchange} is cached as {series.timeframe} bars, and {timeframe_name(timeframe)} "
        f"bars cannot be built from those. Use {series.timeframe} or a multiple of it, or import finer candles.",
        import_call(series.exchange, series.symbol, start_ms, end_ms) | {"timeframe": "1m"},
    )


def _choose_exchange(labels: list[str], wanted: str | None, exchange_type: str, symbol: str) -> str:
    if wanted and len(labels) > 1:
        for name in (resolve_exchange(wanted, exchange_type), wanted):
            if exact := [label for label in labels if exchange_key(label) == exchange_key(name)]:
                return name if name in exact else exact[0]
        labels = [label for label in labels if exchange_matches(wanted, label)] or labels
    if len({label.split()[0] for label in labels}) == 1:
        labels = [label for label in labels if ("spot" in label.lower()) == (exchange_type == "spot")] or labels
    if len(labels) > 1:
        raise InvalidInput(
            f"{normalise_symbol(symbol)} is cached on {', '.join(labels)}. Pass one of them as exchange."
        )
    return labels[0]


def _covered(series: Series, start: int, end: int) -> int:
    """Return how much of a range the series spans, less its long holes."""
    holes = np.diff(np.clip(series.holes, start, end))
    return max(0, min(series.end, end) - max(series.first, start) - int(holes[holes > 1440 * MINUTE_MS].sum()))
