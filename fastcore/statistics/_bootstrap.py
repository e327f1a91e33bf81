"""The stationary bootstrap (Politis and Romano, 1994): blocks of random length that wrap round the series."""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from fastcore._streams import below_nb, draw_nb, seed_bits, stream_nb
from fastcore.checks import Floats, Ints, finite_vector
from fastcore.errors import InvalidInput
from fastcore.progress import Progress
from fastcore.statistics._panels import finite_panel, varies
from fastcore.threads import map_chunks

_NARROW = 4  # columns up to which summing block by block beats a matrix product
_SAMPLED_COLUMNS = 32
_CELLS_PER_CHUNK = 500_000
_TABLE_BITS = 12
_COLUMNS_PER_TRANSFORM = 64

_Geometric = tuple[float, NDArray[np.int32]]


@dataclass(frozen=True)
class BlockLength:
    """The best block lengths for a bootstrap, in periods."""

    stationary: float  # the mean length for the stationary bootstrap
    circular: float  # the fixed length for the circular one


def block_length(values: ArrayLike) -> BlockLength:
    """Estimate the best block lengths, at least 1 (Politis and White, 2004, with the correction of 2009).

    Args:
        values: A series, in time order.

    >>> noise = np.random.default_rng(0).normal(size=2000)
    >>> block_length(np.convolve(noise, np.ones(10))).stationary > 5 > block_length(noise).stationary
    True
    """
    series = finite_vector("values", values, 2)
    count, centred = len(series), series - series.mean()
    run = max(5, int(math.log10(count)))
    furthest = math.ceil(math.sqrt(count)) + run
    if count <= furthest + 1 or not varies(series):
        return BlockLength(1.0, 1.0)
    covariances = np.array([centred[lag:] @ centred[: count - lag] for lag in range(furthest + 1)]) / count

    # The bandwidth is twice the first lag that begins a run of insignificant autocorrelations.
    quiet = np.abs(covariances / covariances[0]) < 2 * math.sqrt(math.log10(count) / count)
    first = next((lag for lag in range(1, furthest - run + 1) if quiet[lag : lag + run].all()), furthest)
    lags = np.arange(1, min(2 * first, furthest) + 1)
    tapered = 2 * np.minimum(1, 2 * (1 - lags / lags[-1])) * covariances[lags]
    with np.errstate(divide="ignore"):
        cube = count * (lags @ tapered / (covariances[0] + tapered.sum())) ** 2
    longest = math.ceil(min(3 * math.sqrt(count), count / 3))
    return BlockLength(*(float(np.clip(np.cbrt(factor * cube), 1, longest)) for factor in (1, 1.5)))


def chosen_block(panel: Floats, block_size: float | None) -> float:
    """Return the caller's mean block length, or the mean estimate over a spread of the columns."""
    if block_size is None:
        step = math.ceil(panel.shape[1] / _SAMPLED_COLUMNS)
        return float(np.mean([block_length(column).stationary for column in panel.T[::step]]))
    if not 1 <= block_size < math.inf:
        raise InvalidInput(f"block_size must be at least 1, not {block_size}. Leave it out to have it estimated.")
    return float(block_size)


def stationary_indices(periods: int, count: int, block_size: float, seed: int = 0) -> Ints:
    """Return a row of positions for each resample that ``bootstrap_means`` averages.

    Args:
        periods: The length of the series.
        count, block_size, seed: As for ``bootstrap_means``.

    >>> stationary_indices(periods=100, count=3, block_size=10).shape
    (3, 100)
    """
    if periods < 1 or count < 1 or not 1 <= block_size < math.inf:
        raise InvalidInput(f"periods, count and block_size must be at least 1, not {periods}, {count}, {block_size}.")
    return _indices_nb(periods, _geometric(block_size), seed_bits(seed), count)


def bootstrap_means(
    values: ArrayLike,
    count: int = 1_000,
    block_size: float | None = None,
    *,
    seed: int = 0,
    cores: int | None = None,
    progress: Progress | None = None,
) -> Floats:
    """Return the mean of each of ``count`` resamples: a vector for a vector, else a row of column means for each.

    All columns share the resampled periods. To bootstrap a Sharpe ratio, pass returns and their squares.

    Args:
        values: A series, or a column for each.
        count, block_size: How many resamples, and their blocks' mean length, which by default is estimated.
        seed, cores: The same seed gives the same answer on any number of cores.
        progress: Advanced by one for each resample.

    >>> round(float(bootstrap_means(np.arange(101.0), 2000, block_size=1).mean()))
    50
    """
    panel = finite_panel("values", values, 2)
    if count < 1:
        raise InvalidInput(f"count must be at least 1, not {count}.")
    block = chosen_block(panel, block_size)
    periods, law, bits = len(panel), _geometric(block), seed_bits(seed)
    means = np.empty((count, panel.shape[1]))
    if panel.shape[1] <= _NARROW:
        centre = panel.mean(axis=0)  # running sums of centred values lose no precision
        sums = np.cumsum(np.concatenate([np.zeros_like(panel[:1]), panel - centre, panel - centre]), axis=0).T.copy()
        chunk = max(1, _CELLS_PER_CHUNK // periods)
        map_chunks(lambda start, stop: _means_nb(sums, law, bits, start, stop, means), count, chunk, cores, progress)
        means += centre
    else:
        for start, stop in chunks(count, panel):
            means[start:stop] = resample_weights(periods, block, seed, start, stop) @ panel
            if progress:
                progress.advance(stop - start)
    return means[:, 0] if np.ndim(values) == 1 else means


def mean_errors(centred: np.ndarray, block_size: float) -> Floats:
    """Return the exact bootstrap deviation of each column's mean: its periodogram under the bootstrap's window."""
    from scipy.fft import rfft

    periods = len(centred)
    lags = np.arange(periods)
    window = 2 * (1 - lags / periods) * (1 - 1 / block_size) ** lags
    window[0] = 1
    weights = rfft(window).real
    weights[1 : (periods + 1) // 2] *= 2  # these frequencies stand for their mirror images too
    variances = []
    for first in range(0, centred.shape[1], _COLUMNS_PER_TRANSFORM):
        spectrum = rfft(centred[:, first : first + _COLUMNS_PER_TRANSFORM], axis=0)
        variances.append(np.einsum("f,fc->c", weights, np.square(np.abs(spectrum), dtype=np.float64)))
    return np.sqrt(np.concatenate(variances) / periods**3)


def chunks(count: int, panel: Floats) -> list[tuple[int, int]]:
    """Split the resamples so that their weights and their means both stay small."""
    size = max(16, _CELLS_PER_CHUNK // max(panel.shape))
    return [(start, min(start + size, count)) for start in range(0, count, size)]


def resample_weights(periods: int, block_size: float, seed: int, start: int, stop: int) -> Floats:
    """Return each period's share of some resamples, which makes their means one matrix product."""
    return _weights_nb(periods, _geometric(block_size), seed_bits(seed), start, stop)


def _geometric(block_size: float) -> _Geometric:
    """Return the factor that turns the log of a uniform draw into a length with this mean, and a table.

    The table spares the log: it has the length for each value of the draw's first bits, or 0 where they leave it open.
    """
    scale = 1 / math.log1p(-1 / block_size) if block_size > 1 else 0.0
    edges = np.maximum(np.linspace(0, 1, 2**_TABLE_BITS + 1), 1e-300)
    lengths = 1 + np.minimum(np.log(edges) * scale, 2**30).astype(np.int32)
    return scale, np.where(lengths[1:] == lengths[:-1], lengths[1:], np.int32(0))


@njit(cache=True, nogil=True)
def _blocks_nb(periods: int, law: _Geometric, seed: np.uint64, index: int, starts: Ints, stops: Ints) -> int:
    """Draw one resample's blocks and return their number. A stop past ``periods`` wraps."""
    scale, table = law
    state, left, blocks = stream_nb(seed, index), periods, 0
    while left:
        state, bits = draw_nb(state)
        length = int(table[bits >> np.uint64(64 - _TABLE_BITS)])
        if length == 0:
            uniform = (np.int64(bits >> np.uint64(32)) + 0.5) / 2**32
            length = 1 + int(min(math.log(uniform) * scale, periods))
        length = min(length, left)
        first = np.int64(below_nb(bits, periods))
        starts[np.uint64(blocks)], stops[np.uint64(blocks)] = first, first + length
        left -= length
        blocks += 1
    return blocks


@njit(cache=True, nogil=True)
def _indices_nb(periods: int, law: _Geometric, seed: np.uint64, count: int) -> Ints:
    starts, stops = np.empty(periods, np.int64), np.empty(periods, np.int64)
    indices = np.empty((count, periods), np.int64)
    for index in range(count):
        place = 0
        for block in range(_blocks_nb(periods, law, seed, index, starts, stops)):
            for source in range(starts[block], stops[block]):
                indices[index, place] = source if source < periods else source - periods
                place += 1
    return indices


@njit(cache=True, nogil=True)
def _means_nb(sums: Floats, law: _Geometric, seed: np.uint64, start: int, stop: int, means: Floats) -> None:
    periods = sums.shape[1] // 2
    starts, stops = np.empty(periods, np.int64), np.empty(periods, np.int64)
    for index in range(start, stop):
        blocks = _blocks_nb(periods, law, seed, index, starts, stops)
        for column in range(len(sums)):
            total = 0.0
            for block in range(blocks):
                total += sums[column, np.uint64(stops[block])] - sums[column, np.uint64(starts[block])]
            means[index, column] = total / periods


@njit(cache=True, nogil=True)
def _weights_nb(periods: int, law: _Geometric, seed: np.uint64, start: int, stop: int) -> Floats:
    starts, stops = np.empty(periods, np.int64), np.empty(periods, np.int64)
    weights, share = np.empty((stop - start, periods)), 1.0 / periods
    for row in range(stop - start):
        steps = np.zeros(periods + 1, np.int64)
        for block in range(_blocks_nb(periods, law, seed, start + row, starts, stops)):
            wraps = stops[block] > periods
            steps[starts[block]] += 1
            steps[stops[block] - periods * wraps] -= 1
            if wraps:
                steps[0] += 1
        covering = 0
        for period in range(periods):
            covering += steps[period]
            weights[row, period] = covering * share
    return weights
