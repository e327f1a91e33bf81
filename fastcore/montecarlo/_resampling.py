"""Other paths of a market, made of its own moves in another order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from fastcore._streams import blocks_nb, draw_nb, seed_bits, shuffle_nb, stream_nb
from fastcore.checks import Floats, Ints, candle_rows
from fastcore.errors import InvalidInput
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME, Market
from fastcore.times import MINUTE_MS

_LONG_HALT = 24  # bars


@dataclass(frozen=True, eq=False)
class Resampling:
    """A path in a few numbers a bar: piece ``i`` is the market's piece ``source[i]`` with prices times ``scale[i]``.

    A piece is ``rows_per_piece`` consecutive rows, counted from ``first_row``. Times, the warm-up and any rows before
    that one stay the market's own.
    """

    market: Market
    rows_per_piece: int
    source: Ints
    scale: Floats
    first_row: int = 0

    def build(self) -> Market:
        """Write the path out as rows."""
        rows, first = candle_rows("candles", self.market.candles), self.first_row
        built = np.empty_like(rows)
        built[:first] = rows[:first]
        _build_nb(rows[first:], self.rows_per_piece, self.source, self.scale, built[first:])
        return replace(self.market, candles=built)


@dataclass(frozen=True, eq=False)
class _Pieces:
    market: Market
    first_row: int
    rows_per_piece: int
    times: Floats  # of each whole piece
    closes: Floats  # of each piece, a last partial one included
    previous: Floats  # the close before each


class Resampler:
    """Draws paths for markets that are traded together. Every symbol takes its moves from the same times.

    A move is a piece's prices relative to the close before it, so gaps move with their bars and candles stay valid and
    positive. When all bars have the same rows, a piece is a bar. Otherwise, as in a market that closes in mid-bar, a
    piece is one row. A listing, a long halt or an early end divides the period into eras, and moves stay in their own,
    where the same symbols trade. Methods may be called from many threads.

    Args:
        markets: The markets of one run.
        bar_minutes: The shortest timeframe that is traded.

    Attributes:
        bars, eras: How many of each the period has.
        by_bars: Whether the engine can take a path as ``source`` and ``scale``, with no need to build it: pieces are
            bars, and the rows are either one to a bar, or gapless from a bar's start.

    >>> from fastcore.synthetic import synthetic_minutes
    >>> resampler = Resampler([Market("SYN-USD", synthetic_minutes("2024-01-01", 4))], 60)
    >>> (path,) = resampler.bootstrap(block_size=24, seed=0, index=0)
    >>> len(path.source), path.build().candles.shape
    (96, (5760, 6))
    """

    def __init__(self, markets: Sequence[Market], bar_minutes: int) -> None:
        if not markets or bar_minutes < 1:
            raise InvalidInput("Resampling needs at least one market, and bars of at least a minute.")
        firsts, bar_ms = first_traded_rows(markets), bar_minutes * MINUTE_MS
        traded = [market.candles[first:] for market, first in zip(markets, firsts, strict=True)]
        per_bar = [_rows_per_bar(rows, bar_minutes) for rows in traded]
        self.by_bars = all(
            count == 1 or (_is_dense(rows) and rows[0, TIME] % bar_ms == 0)
            for rows, count in zip(traded, per_bar, strict=True)
        )
        unit = bar_ms if all(per_bar) else MINUTE_MS
        per_bar = per_bar if all(per_bar) else [1] * len(markets)
        self._pieces = [_cut(*one, unit) for one in zip(markets, firsts, per_bar, strict=True)]
        times = np.unique(np.concatenate([pieces.times for pieces in self._pieces]))
        self._order = np.arange(len(times))
        self.bars = len(np.unique(times // bar_ms))
        if self.bars < 2:
            raise InvalidInput("The period holds fewer than two bars, so it has no other order. Use a longer one.")
        self._places = [times.searchsorted(pieces.times) for pieces in self._pieces]
        self._piece_at = np.full((len(markets), len(times)), -1)
        for row, places in zip(self._piece_at, self._places, strict=True):
            row[places] = np.arange(len(places))
        self._era_starts = _era_starts(self._places, len(times), _LONG_HALT * len(times) // self.bars)
        self.eras = len(self._era_starts) - 1

    def bootstrap(self, block_size: int, seed: int, index: int) -> tuple[Resampling, ...]:
        """Return path ``index`` of a moving block bootstrap, in blocks of ``block_size`` bars.

        Blocks wrap round the end (Politis and Romano, 1992), so that the first and last bars are drawn as often as any.
        """
        return self._paths(self.bootstraps(block_size, seed, index, index + 1))

    def bootstraps(self, block_size: int, seed: int, start: int, stop: int) -> list[tuple[Ints, Floats]]:
        """Return each market's ``source`` and ``scale``, with a row for each path from ``start`` to before ``stop``."""
        if not 1 <= block_size <= self.bars // 2:
            raise InvalidInput(
                f"block_size is {block_size} bars and the period has {self.bars}. "
                f"Use 1 to {self.bars // 2}, or a longer period."
            )
        return self._plans(max(1, round(block_size * len(self._order) / self.bars)), seed, start, stop)

    def permute(self, seed: int, index: int) -> tuple[Resampling, ...]:
        """Return path ``index`` with every move once, in random order: the same last price, and nothing to predict."""
        return self._paths(self._plans(0, seed, index, index + 1))

    def _plans(self, block: int, seed: int, start: int, stop: int) -> list[tuple[Ints, Floats]]:
        drawn = _draw_nb(self._order, self._era_starts, block, seed_bits(seed), start, stop)
        return [
            _chain_nb(drawn, places, piece_at, pieces.closes, pieces.previous)
            for pieces, places, piece_at in zip(self._pieces, self._places, self._piece_at, strict=True)
        ]

    def _paths(self, plans: list[tuple[Ints, Floats]]) -> tuple[Resampling, ...]:
        return tuple(
            Resampling(pieces.market, pieces.rows_per_piece, source[0], scale[0], pieces.first_row)
            for pieces, (source, scale) in zip(self._pieces, plans, strict=True)
        )


def first_traded_rows(markets: Sequence[Market]) -> list[int]:
    """Jesse starts to trade once every market has had a row. Earlier rows only warm up."""
    for market in markets:
        if not len(candle_rows("candles", market.candles)):
            raise InvalidInput(f"{market.symbol} has no candles to make other paths of.")
    start = max(market.candles[0, TIME] for market in markets)
    return [min(int(market.candles[:, TIME].searchsorted(start)), len(market.candles) - 1) for market in markets]


def _is_dense(rows: Floats) -> bool:
    return rows[-1, TIME] - rows[0, TIME] == (len(rows) - 1) * MINUTE_MS


def _rows_per_bar(rows: Floats, bar_minutes: int) -> int:
    """Return how many rows each bar has, or 0 if bars differ in their rows' times. The last may be cut short."""
    if _is_dense(rows):
        return bar_minutes  # Jesse counts gapless bars from the first row
    bars, offsets = np.divmod(rows[:, TIME].astype(np.int64), bar_minutes * MINUTE_MS)
    count = int(np.searchsorted(bars, bars[0], "right"))
    alike = np.array_equal(offsets[count:], offsets[:-count])
    return count if alike and np.array_equal(bars, np.repeat(bars[::count], count)[: len(bars)]) else 0


def _cut(market: Market, first_row: int, rows_per_piece: int, unit_ms: int) -> _Pieces:
    """Pieces of all markets that begin within the same ``unit_ms`` get the same time."""
    rows, earlier = market.candles[first_row:], market.candles[:first_row] if first_row else market.warmup
    firsts = np.arange(0, len(rows), rows_per_piece)
    closes = rows[np.minimum(firsts + rows_per_piece, len(rows)) - 1, CLOSE]
    if not rows[:, LOW].min() > 0:
        raise InvalidInput(f"{market.symbol} has a price of zero or less, so its moves are not fractions of a price.")
    before = earlier[-1, CLOSE] if len(earlier) else rows[0, OPEN]
    times = rows[firsts[: len(rows) // rows_per_piece], TIME] // unit_ms * unit_ms
    return _Pieces(market, first_row, rows_per_piece, times, closes, np.concatenate([[before], closes[:-1]]))


def _era_starts(places: list[Ints], count: int, long_halt: int) -> Ints:
    """Return where some market begins or stops being absent for long, with 0 and ``count``."""
    edges = [np.array([0, count])]
    for own in places:
        present = np.concatenate(([-1], own, [count]))
        absences = np.flatnonzero(np.diff(present) > long_halt)
        edges += [present[absences] + 1, present[absences + 1]]
    return np.unique(np.concatenate(edges))


@njit(cache=True, nogil=True)
def _draw_nb(order: Ints, era_starts: Ints, block: int, seed: np.uint64, start: int, stop: int) -> Ints:
    drawn = np.empty((stop - start, len(order)), np.int64)
    for index in range(start, stop):
        era_seed = seed
        for era in range(len(era_starts) - 1):
            times, out = order[era_starts[era] : era_starts[era + 1]], drawn[index - start, era_starts[era] :]
            if block:
                blocks_nb(times, min(block, (len(times) + 1) // 2), stream_nb(era_seed, index), out[: len(times)])
            else:
                shuffle_nb(times, stream_nb(era_seed, index), out)
            era_seed = draw_nb(era_seed)[1]
    return drawn


@njit(cache=True, nogil=True, error_model="numpy")
def _chain_nb(drawn: Ints, places: Ints, piece_at: Ints, closes: Floats, previous: Floats) -> tuple[Ints, Floats]:
    """A partial last bar keeps its own move, and so does a piece for which the market lacks the drawn one."""
    source, scale = np.empty((len(drawn), len(closes)), np.int64), np.empty((len(drawn), len(closes)))
    for path in range(len(drawn)):
        factor, last = 1.0, previous[0]
        for piece in range(len(closes)):
            found = piece_at[np.uint64(drawn[path, np.uint64(places[piece])])] if piece < len(places) else -1
            own = np.uint64(piece if found < 0 else found)
            if previous[own] != last:  # inside a block the factor stays exactly the same
                factor *= last / previous[own]
            source[path, piece], scale[path, piece], last = own, factor, closes[own]
    return source, scale


@njit(cache=True, nogil=True)
def _build_nb(rows: Floats, rows_per_piece: int, source: Ints, scale: Floats, out: Floats) -> None:
    for piece in range(len(source)):
        first, factor = piece * rows_per_piece, scale[piece]
        for offset in range(min(rows_per_piece, len(rows) - first)):
            row, own = np.uint64(first + offset), np.uint64(source[piece] * rows_per_piece + offset)
            out[row, TIME] = rows[row, TIME]
            out[row, OPEN] = rows[own, OPEN] * factor
            out[row, CLOSE] = rows[own, CLOSE] * factor
            out[row, HIGH] = rows[own, HIGH] * factor
            out[row, LOW] = rows[own, LOW] * factor
            out[row, VOLUME] = rows[own, VOLUME]
