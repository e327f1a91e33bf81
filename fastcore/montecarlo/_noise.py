"""The same markets with Gaussian noise on their prices."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from fastcore._noise import Counts, Noise
from fastcore._streams import seed_bits, stream_nb
from fastcore.checks import Floats, candle_rows
from fastcore.errors import InvalidInput
from fastcore.market import CLOSE, HIGH, LOW, OPEN, VOLUME, Market
from fastcore.montecarlo._resampling import first_traded_rows

_MAX_SIGMA = 0.2  # the furthest draw is 4.3 deviations out, which still leaves a positive price


class NoiseSource:
    """Draws noisy paths for markets that are traded together, each with noise of its own. Threads may share it.

    The noise does not accumulate, and the warm-up has none. A candle's open moves with the close before it.

    Args:
        markets: The markets of one run.
        close_sigma: The fraction of price by which a candle's close, high and low move together.
        high_sigma, low_sigma: The fractions by which its high and its low then move alone.

    >>> from fastcore.synthetic import synthetic_minutes
    >>> (path,) = NoiseSource([Market("SYN-USD", synthetic_minutes("2024-01-01", 1))], 0.001).draw(seed=0, index=0)
    >>> path.build().candles.shape
    (1440, 6)
    """

    def __init__(
        self, markets: Sequence[Market], close_sigma: float, high_sigma: float = 0.0, low_sigma: float = 0.0
    ) -> None:
        for name, sigma in (("close_sigma", close_sigma), ("high_sigma", high_sigma), ("low_sigma", low_sigma)):
            if not 0 <= sigma <= _MAX_SIGMA:
                scale = f"from 0 to {_MAX_SIGMA}: 0.001 is 0.1%"
                raise InvalidInput(f"{name} is {sigma}. It is a fraction of price, {scale}.")
        self._sigmas = float(close_sigma), float(high_sigma), float(low_sigma)
        self._draws = [
            (market, _count_draws_nb(candle_rows("candles", market.candles), first))
            for market, first in zip(markets, first_traded_rows(markets), strict=True)
        ]

    def draw(self, seed: int, index: int) -> tuple[Noise, ...]:
        """Return path ``index`` of each market."""
        return tuple(
            Noise(market, draws, self._sigmas, np.uint64(stream_nb(seed_bits(seed), stream)))
            for stream, (market, draws) in enumerate(self._draws, index * len(self._draws))
        )


def add_noise(
    market: Market,
    close_sigma: float,
    high_sigma: float = 0.0,
    low_sigma: float = 0.0,
    *,
    seed: int = 0,
    index: int = 0,
    out: Floats | None = None,
) -> Market:
    """Return path ``index`` of one market's ``NoiseSource``.

    Args:
        market, close_sigma, high_sigma, low_sigma: As for ``NoiseSource``.
        seed, index: Together they fix the path.
        out: An array like the candles, which takes the rows.

    >>> from fastcore.synthetic import synthetic_minutes
    >>> market = Market("SYN-USD", synthetic_minutes("2024-01-01", 1))
    >>> round(float(np.std(add_noise(market, 0.01).candles[:, 2] / market.candles[:, 2])), 2)
    0.01
    """
    rows = candle_rows("candles", market.candles)
    if out is not None and (out.shape != rows.shape or out.dtype != rows.dtype or np.may_share_memory(out, rows)):
        raise InvalidInput(f"out must be a float64 array of its own, of shape {rows.shape}.")
    return NoiseSource([market], close_sigma, high_sigma, low_sigma).draw(seed, index)[0].build(out)


@njit(cache=True, nogil=True)
def _count_draws_nb(rows: Floats, first: int) -> Counts:
    """A row without volume that only repeats a neighbour's price takes no draw. Nothing traded, so it stays flat."""
    draws = np.zeros(len(rows) + 1, np.int32)
    for row in range(first, len(rows)):
        price = rows[row, LOW]
        before = row > 0 and rows[row - 1, CLOSE] == price
        after = row + 1 < len(rows) and rows[row + 1, OPEN] == price
        draws[row + 1] = draws[row] + (rows[row, VOLUME] > 0 or rows[row, HIGH] != price or not (before or after))
    return draws
