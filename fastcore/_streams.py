"""Random streams for kernels. Each depends only on (seed, index), so answers do not depend on the cores used.

The generator is SplitMix64 (Steele, Lea and Flood, 2014): a counter passed through a mixing function.
"""

import numpy as np
from numba import njit

_STEP = np.uint64(0x9E3779B97F4A7C15)
LOW_32 = np.uint64(0xFFFFFFFF)


def seed_bits(seed: int) -> np.uint64:
    """Return any integer as the 64 bits that kernels take."""
    return np.uint64(int(seed) % 2**64)


@njit(cache=True, nogil=True)
def draw_nb(state: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return the next state and 64 random bits."""
    state += _STEP
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, bits ^ (bits >> np.uint64(31))


@njit(cache=True, nogil=True)
def nth_draw_nb(state: np.uint64, number: int) -> np.uint64:
    """Return the bits of a stream's draw, counted from 1, without making those before it."""
    return draw_nb(state + np.uint64(number - 1) * _STEP)[1]


@njit(cache=True, nogil=True)
def stream_nb(seed: np.uint64, index: int) -> np.uint64:
    """Return the first state of one scenario's stream."""
    return draw_nb(draw_nb(seed)[1] + np.uint64(index) * _STEP)[1]


@njit(cache=True, nogil=True)
def below_nb(bits: np.uint64, bound: int) -> np.uint64:
    """Turn the low 32 bits into an integer in [0, bound). The bias is at most bound / 2**32."""
    return ((bits & LOW_32) * np.uint64(bound)) >> np.uint64(32)


@njit(cache=True, nogil=True)
def shuffle_nb(values: np.ndarray, state: np.uint64, out: np.ndarray) -> None:
    """Write ``values`` to ``out`` in a uniformly random order (Fisher-Yates, inside out, two places a draw)."""
    count = len(values)
    if count % 2:
        out[0] = values[0]
    for place in range(count % 2, count, 2):
        state, bits = draw_nb(state)
        first, second = np.uint64(place), np.uint64(place + 1)
        other = below_nb(bits, place + 1)
        out[first] = out[other]
        out[other] = values[first]
        other = below_nb(bits >> np.uint64(32), place + 2)
        out[second] = out[other]
        out[other] = values[second]


@njit(cache=True, nogil=True)
def blocks_nb(values: np.ndarray, block: int, state: np.uint64, out: np.ndarray) -> None:
    """Fill ``out`` with blocks of ``values``, drawn with replacement. Blocks wrap, so all values are equally likely."""
    count = np.uint64(len(values))
    left, source = 0, np.uint64(0)
    for place in range(len(out)):
        if left == 0:
            state, bits = draw_nb(state)
            left, source = block, below_nb(bits, len(values))
        out[place] = values[source]
        source = source + np.uint64(1) if source + np.uint64(1) < count else np.uint64(0)
        left -= 1
