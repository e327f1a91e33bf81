"""Other paths of a market, made of its own moves in another order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from fastcore._streams import blocks_nb, seed_bits, shuffle_nb, stream_nb
from fastcore.checks import Floats, Ints, candle_rows
from fastcore.errors import InvalidInput
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, VOLUME, Market
from fastcore.times import MINUTE_MS


@dataclass(frozen=True, eq=False)
class Resampling:
    """A path in a few numbers a bar: piece ``i`` is the market's piece ``source[i]`` with prices times ``scale[i]``.

    A piece is ``rows_per_piece`` consecutive rows. Times and the warm-up stay the market's own.
    """

    market: Market
    rows_per_piece: int
    source: Ints
    scale: Floats

    def build(self) -> Market:
        """Write the path out as rows."""
        rows = candle_rows("candles", self.market.candles)
        built = np.empty_like(rows)
        _build_nb(rows, self.rows_per_piece, self.source, self.scale, built)
        return replace(self.market, candles=built)


@dataclass(frozen=True, eq=False)
class _Pieces:
    market: Market
    rows_per_piece: int
    starts: Floats  # the time of each whole piece
    closes: Floats  # of each piece, a last partial one included
    previous: Floats  # the close before each


class Resampler:
    """Draws paths for markets that are traded together. Every symbol takes its moves from the same times.

    A move is a piece's prices relative to the close before it, so gaps move with their bars and candles stay valid and
    positive. When all bars of ``bar_minutes`` have the same rows, a piece is a bar. Otherwise, as in a market that
    closes in mid-bar, a piece is one row. Methods may be called from many threads.

    ``by_bars`` is true when the engine can take a path as ``source`` and ``scale``, with no need to build it: pieces
    are bars, and the rows are either gapless or one to a bar.
    """

    def __init__(self, markets: Sequence[Market], bar_minutes: int) -> None:
        if not markets or bar_minutes < 1:
            raise InvalidInput("Resampling needs at least one market, and bars of at least a minute.")
        per_bar = [_rows_per_bar(market, bar_minutes) for market in markets]
        self.by_bars = all(rows == 1 or _is_dense(one.candles) for one, rows in zip(markets, per_bar, strict=True))
        if not all(per_bar):
            per_bar = [1] * len(markets)
        self._pieces = [_cut(market, rows) for market, rows in zip(markets, per_bar, strict=True)]
        self._times = np.unique(np.concatenate([pieces.starts for pieces in self._pieces]))
        self._order = np.arange(len(self._times))
        bars = np.unique(self._times // (bar_minutes * MINUTE_MS))
        self.bars = len(bars)
        if self.bars < 2:
            raise InvalidInput("The period holds fewer than two bars, so it has no other order. Use a longer one.")

    def bootstrap(self, block_size: int, seed: int, index: int) -> tuple[Resampling, ...]:
        """Return path ``index`` of a moving block bootstrap over the whole period, in blocks of ``block_size`` bars.

        Blocks wrap round the end (Politis and Romano, 1992), so that the first and last bars are drawn as often as any.
        """
        if not 1 <= block_size <= self.bars // 2:
            raise InvalidInput(
                f"block_size is {block_size} bars and the period has {self.bars}. "
                f"Use 1 to {self.bars // 2}, or a longer period."
            )
        block = max(1, round(block_size * len(self._order) / self.bars))
        return self._paths(_draw_nb(self._order, block, seed_bits(seed), index))

    def permute(self, seed: int, index: int) -> tuple[Resampling, ...]:
        """Return path ``index`` with every move once, in random order: the same last price, and nothing to predict."""
        return self._paths(_draw_nb(self._order, 0, seed_bits(seed), index))

    def _paths(self, drawn: Ints) -> tuple[Resampling, ...]:
        paths = []
        for pieces in self._pieces:
            source = drawn
            if len(pieces.starts) < len(self._times):  # where it has no piece at a drawn time, its latest one stands in
                times = self._times[drawn[np.searchsorted(self._times, pieces.starts)]]
                source = np.maximum(np.searchsorted(pieces.starts, times, "right") - 1, 0)
            if len(source) < len(pieces.closes):
                source = np.append(source, len(source))  # a partial last bar stays last
            scale = _chain_nb(source, pieces.closes, pieces.previous)
            paths.append(Resampling(pieces.market, pieces.rows_per_piece, source, scale))
        return tuple(paths)


def _is_dense(rows: Floats) -> bool:
    return rows[-1, TIME] - rows[0, TIME] == (len(rows) - 1) * MINUTE_MS


def _rows_per_bar(market: Market, bar_minutes: int) -> int:
    """Return how many rows each bar has, or 0 if bars differ in their rows' times. The last may be cut short."""
    times = candle_rows("candles", market.candles)[:, TIME]
    if not len(times):
        raise InvalidInput(f"{market.symbol} has no candles to resample.")
    if _is_dense(market.candles):
        return bar_minutes  # Jesse counts gapless bars from the first row
    bars, offsets = np.divmod(times.astype(np.int64), bar_minutes * MINUTE_MS)
    rows = int(np.searchsorted(bars, bars[0], "right"))
    alike = np.array_equal(offsets[rows:], offsets[:-rows])
    return rows if alike and np.array_equal(bars, np.repeat(bars[::rows], rows)[: len(bars)]) else 0


def _cut(market: Market, rows_per_piece: int) -> _Pieces:
    rows = market.candles
    firsts = np.arange(0, len(rows), rows_per_piece)
    closes = rows[np.minimum(firsts + rows_per_piece, len(rows)) - 1, CLOSE]
    if not rows[:, LOW].min() > 0:
        raise InvalidInput(f"{market.symbol} has a price of zero or less, so its moves are not fractions of a price.")
    before = market.warmup[-1, CLOSE] if len(market.warmup) else rows[0, OPEN]
    starts = rows[firsts[: len(rows) // rows_per_piece], TIME]
    return _Pieces(market, rows_per_piece, starts, closes, np.concatenate([[before], closes[:-1]]))


@njit(cache=True, nogil=True)
def _draw_nb(order: Ints, block: int, seed: np.uint64, index: int) -> Ints:
    drawn = np.empty_like(order)
    if block:
        blocks_nb(order, block, stream_nb(seed, index), drawn)
    else:
        shuffle_nb(order, stream_nb(seed, index), drawn)
    return drawn


@njit(cache=True, nogil=True, error_model="numpy")
def _chain_nb(source: Ints, closes: Floats, previous: Floats) -> Floats:
    scale = np.empty(len(source))
    factor, last = 1.0, previous[0]
    for piece in range(len(source)):
        own = np.uint64(source[piece])
        if previous[own] != last:  # inside a block the factor stays exactly the same
            factor *= last / previous[own]
        scale[piece] = factor
        last = closes[own]
    return scale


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
