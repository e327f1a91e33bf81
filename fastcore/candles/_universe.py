"""Loads many symbols of which some may list late, halt or end early. Each has rows only while it traded."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastcore.candles._bars import fill_holes, flat_rows
from fastcore.candles._markets import LoadedMarkets, Loader, _between, _buckets, _ceil, _slack
from fastcore.candles._series import Series
from fastcore.candles._view import CandleView
from fastcore.checks import Floats, Ints
from fastcore.errors import CodedError
from fastcore.market import HIGH, LOW, OPEN, TIME, VOLUME, Market
from fastcore.times import MINUTE_MS, iso_date, iso_time

_MOST_NAMED = 8
_MOST_WARNINGS = 8


def load_universe(
    view: CandleView,
    series: Sequence[Series],
    timeframes: Sequence[str],
    start_ms: int,
    end_ms: int,
    warm_up_candles: int,
    traded: Sequence[str],
    needed: Mapping[str, int] | None,
    optional: Collection[str],
) -> LoadedMarkets:
    """Load markets as ``load_markets`` does, except that the symbols in ``optional`` hold no other one up.

    The run spans the dates on which any of them trades. One with nothing to trade in the range is left out, with a
    warning, and a bar in which nothing traded stays absent.

    Args:
        view, series, timeframes, start_ms, end_ms, warm_up_candles, traded, needed: As for ``load_markets``.
        optional: The symbols that may list late, halt or end early.

    >>> from fastcore.candles import CandleStore
    >>> from fastcore.records import Records
    >>> from fastcore.synthetic import synthetic_minutes
    >>> import pathlib, tempfile
    >>> folder = pathlib.Path((kept := tempfile.TemporaryDirectory()).name)
    >>> store = CandleStore(folder, Records(folder / "records.sqlite"))
    >>> _ = store.add("Synthetic", "A-USD", "1m", synthetic_minutes("1970-01-01", 3))
    >>> _ = store.add("Synthetic", "B-USD", "1m", synthetic_minutes("1970-01-03", 1))
    >>> view, days = store.view(), 86_400_000
    >>> load_universe(view, view.series(), ["1h"], 0, 3 * days, 0, ["1h", "1h"], None, {"B-USD"}).first_bars
    {'B-USD': 172800000}
    """
    loader = _UniverseLoader.of(view, series, timeframes, start_ms, end_ms, warm_up_candles, traded, needed)
    return replace(loader, optional=frozenset(optional)).remembered()


@dataclass(frozen=True, eq=False)
class _Member:
    series: Series
    rows: Floats
    step: int
    ready: int  # when it is warmed up and has a bar
    stop: int  # when its last bar closes


@dataclass
class _UniverseLoader(Loader):
    optional: frozenset[str] = frozenset()

    def _load(self) -> LoadedMarkets:
        self._stop_at_cutoff()
        members = self._members()
        start, end = self._span(members)
        idle = [one for one in members if not len(_between(one.rows, max(start, one.ready), end))]
        if required := [one.series for one in idle if one.series.symbol not in self.optional]:
            raise self._missing(required[0], "has no dates in common with the traded symbols")
        members = [one for one in members if one not in idle]
        markets = tuple(self._timed(one, start, end) for one in members)
        first_bars = {one.series.symbol: one.ready for one in members if one.ready > start}
        last_bars = {one.series.symbol: one.stop - one.step for one in members if one.stop < end}
        loaded = self._loaded([one.series for one in members], markets, start, end)
        left_out = sorted({one.symbol for one in self.series} - {market.symbol for market in markets})
        notes = {
            "Left out, with no warmed-up bar in the range": left_out,
            "Traded only once listed and warmed up": _dated("from", first_bars),
            "Closed where their candles stop, which nobody knew beforehand": _dated("on", last_bars),
        }
        warnings = [_naming(heading, symbols) for heading, symbols in notes.items() if symbols]
        warnings += _shortened(loaded.warnings)
        return replace(loaded, warnings=tuple(warnings), first_bars=first_bars, last_bars=last_bars)

    def _members(self) -> list[_Member]:
        members, failures = [], []
        for one, step in zip(self.series, self.traded, strict=True):
            try:
                members.append(self._member(one, step))
            except CodedError as error:
                if error.code != "candles_missing" or one.symbol not in self.optional:
                    raise
                failures.append(error)
        if len(failures) == len(self.series):
            raise failures[0]
        return members

    def _member(self, one: Series, step: int) -> _Member:
        rows = self._observe(one)
        if one.symbol in self.optional and rows[:, VOLUME].any():  # a feed goes on printing a delisted price
            rows = rows[(rows[:, VOLUME] > 0) | (rows[:, HIGH] > rows[:, LOW])]
        asked = _ceil(self.start, self._grid)
        ready = self._warmed_up(one, rows, asked)
        bars = _between(rows, _ceil(ready, self._grid), self.end)
        if not len(bars):
            raise self._too_few(one)
        first_bar = int(bars[0, TIME]) // step * step
        return _Member(one, rows, step, first_bar, _ceil(int(bars[-1, TIME]) + 1, step))

    def _span(self, members: list[_Member]) -> tuple[int, int]:
        """From when any symbol can trade to when the last one stops, within what the required ones cover."""
        start = _ceil(min(one.ready for one in members), self._grid)
        end = min(self.end, max(one.stop for one in members))
        if required := [(one.series, one.rows) for one in members if one.series.symbol not in self.optional]:
            start, end = max(start, self._common_start(required)), min(end, self._common_end(required))
        elif start - self.start >= max(self._grid, _slack(members[0].series) * members[0].series.closes):
            reason = f"when the first symbol has {self._warm_up_in_words}"
            self.warnings.append(f"The start moved to {iso_time(start)}, {reason}.")
        if self.end - end > _slack(members[0].series) and not required:
            self.warnings.append(f"The run ends early: no symbol has candles after {iso_date(end - 1)}.")
        return start, end // self.traded[0] * self.traded[0]

    def _timed(self, member: _Member, start: int, end: int) -> Market:
        """Jesse starts once every symbol has had a row, so one that is absent at the start gets a row before it."""
        market = self._market(member.series, member.rows, member.step, start, min(end, member.stop))
        candles, warmup = market.candles, market.warmup
        is_absent = bool(candles[0, TIME] >= start + member.step or (self.warm_up and not len(warmup)))
        if len(warmup) < bool(self.warm_up) + is_absent:
            first = (warmup if len(warmup) else candles)[0]
            times = min(first[TIME], start) - MINUTE_MS * np.arange(bool(self.warm_up) + is_absent - len(warmup), 0, -1)
            warmup = np.concatenate([flat_rows(times, np.full(len(times), first[OPEN])), warmup])
        if is_absent:
            candles, warmup = np.concatenate([warmup[-1:], candles]), warmup[:-1]
        return replace(market, candles=candles, warmup=warmup)

    def _filled(self, one: Series, rows: Floats, first: int, start: int, end: int) -> tuple[Floats, int]:
        """Fill the warm-up, and the missing parts of a traded bar. A whole bar that is missing is a halt."""
        step = one.minutes * MINUTE_MS
        if one.symbol not in self.optional:
            return super()._filled(one, rows, first, start, end)
        observed = _between(rows, first, end)
        if len(observed) == (end - first) // step:
            return observed, 0
        bars, traded = fill_holes(rows, first, end, step), self.traded[0]
        times = bars[:, TIME].astype(np.int64)
        bars = bars[(times < start) | np.isin(times // traded * traded, _buckets(observed, traded))]
        self._note_long_holes(one, np.clip(one.holes, start, end), start, end)
        return bars, len(_between(bars, start, end)) - len(_between(observed, start, end))

    def _note_long_holes(self, one: Series, holes: Ints, start: int, end: int) -> None:
        if one.symbol not in self.optional:
            super()._note_long_holes(one, holes, start, end)
        elif len(halts := holes[holes[:, 1] - holes[:, 0] >= self.traded[0]]):
            since, until = halts[np.diff(halts).argmax()]
            self.warnings.append(
                f"{one.symbol} is not traded in {len(halts)} halt(s), the longest from {iso_date(since)} to "
                f"{iso_date(until)}. A position is held through them."
            )


def _dated(word: str, times: Mapping[str, int]) -> list[str]:
    return [f"{symbol} {word} {iso_date(time)}" for symbol, time in times.items()]


def _naming(heading: str, symbols: Sequence[str]) -> str:
    more = f" and {len(symbols) - _MOST_NAMED} more" * (len(symbols) > _MOST_NAMED)
    return f"{heading}: {', '.join(symbols[:_MOST_NAMED])}{more}."


def _shortened(warnings: Sequence[str]) -> list[str]:
    """Hundreds of symbols would each add theirs. Those of look-ahead come first, since verdicts refuse on them."""
    ordered = sorted(warnings, key=lambda text: not text.startswith("LOOK-AHEAD"))
    rest = len(ordered) - _MOST_WARNINGS
    more = f"There are {rest} more warnings on the candles. A backtest of one symbol shows its own."
    return ordered[:_MOST_WARNINGS] + [more] * (rest > 0)
