"""Closed forms for linear recursions on a sliding window: one pass instead of one for each window.

They agree with a replay to about twelve digits. Where rounding decides a comparison, as when averages have settled on a
flat price, they leave NaN and the window is replayed bit for bit.
"""

import numpy as np
from numba import njit, uint64

from fastcore.checks import Floats
from fastcore.indicators._recursion import Inputs, Settings

_TIE = 1e-10  # a relative gap below which rounding may decide a comparison


@njit(cache=True, nogil=True)
def _decay_nb(values: Floats, decay: float) -> None:
    """Replace each value by itself plus ``decay`` times its predecessor, four at a time to shorten the chain."""
    squared = decay * decay
    cubed, fourth = squared * decay, squared * squared
    carried = 0.0
    whole = len(values) // 4 * 4
    for i in range(0, whole, 4):
        a = values[uint64(i)]
        b = values[uint64(i + 1)] + decay * a
        c = values[uint64(i + 2)] + decay * b
        d = values[uint64(i + 3)] + decay * c
        values[uint64(i)] = a + decay * carried
        values[uint64(i + 1)] = b + squared * carried
        values[uint64(i + 2)] = c + cubed * carried
        carried = d + fourth * carried
        values[uint64(i + 3)] = carried
    for i in range(whole, len(values)):
        carried = values[i] + decay * carried
        values[i] = carried


@njit(cache=True, nogil=True)
def _mark_settled_nb(average: Floats, source: Floats) -> bool:
    marked = 0
    for i in range(len(average)):
        settled = (abs(average[i] - source[i]) <= _TIE * abs(source[i])) | (source[i] == 0)
        average[i] = np.nan if settled else average[i]
        marked += settled
    return marked > 0


@njit(cache=True, nogil=True)
def _exponential_nb(source: Floats, price: Floats, alpha: float, window: int, skipped: int, states: Floats) -> bool:
    # Sliding the window swaps the seed for its successor, at the weight that the seed has decayed to.
    average, newest, oldest = states[0, window:], source[window:], source[skipped:]
    faded = (1 - alpha) ** (window - skipped)
    for i in range(len(average)):
        average[i] = alpha * newest[i] + faded * (oldest[i + 1] - oldest[i])
    _decay_nb(states[0, window - 1 :], 1 - alpha)
    return _mark_settled_nb(average, price[window:])


@njit(cache=True, nogil=True)
def _wilder_nb(
    values: Floats, period: float, seed: tuple[int, float], opening: Floats, window: int, out: Floats
) -> bool:
    """Wilder's smoothing, seeded with a share of ``opening`` at a window's first bar plus its next few values."""
    summed, share = seed
    alpha = 1 / period
    faded = (1 - alpha) ** (window - 1 - summed)
    full = np.empty(len(values))
    for i in range(len(values)):
        full[i] = alpha * values[i]
    full[0] = 0.0
    _decay_nb(full, 1 - alpha)
    total = peak = 0.0
    for i in range(2, summed + 1):
        total += values[i]
    marked = 0
    for start in range(1, len(values) - window + 1):
        total += values[uint64(start + summed)] - (values[uint64(start)] if start > 1 or not summed else 0.0)
        start_value = (total + (opening[uint64(start)] if len(opening) else 0.0)) * share
        replaced = full[uint64(start + summed)]
        peak = max(peak, start_value + replaced)
        value = full[uint64(start + window - 1)] + faded * (start_value - replaced)
        cancelled = value < 1e-4 * faded * peak
        out[uint64(start + window - 1)] = np.nan if cancelled else value
        marked += cancelled
    return marked > 0


def _replay_all(window: int, states: Floats) -> bool:
    states[0, window:] = np.nan
    return True


def exponential(inputs: Inputs, settings: Settings, window: int, states: Floats) -> bool:
    alpha, skipped, _ = settings
    if window <= skipped:
        return _replay_all(window, states)
    return bool(_exponential_nb(inputs[0], inputs[1], alpha, window, int(skipped), states))


def _linear(source: Floats, gain: Floats, carry: Floats, seed: Floats, window: int, states: Floats) -> bool:
    """Slide ``state = carry @ state + gain * source``, which starts at ``seed * source``; ``carry`` is triangular."""
    faded = np.linalg.matrix_power(carry, window - 1)
    entering, leaving = faded @ (seed - gain), faded @ carry @ seed
    for part, state in enumerate(states):
        state[window:] = gain[part] * source[window:]
        state[window:] += entering[part] * source[1 : 1 - window or None] - leaving[part] * source[:-window]
        for earlier in np.flatnonzero(carry[part, :part]):
            state[window:] += carry[part, earlier] * states[earlier, window - 1 : -1]
        _decay_nb(state[window - 1 :], carry[part, part])
    return bool(_mark_settled_nb(states[0, window:], source[window:]))


def cascade(inputs: Inputs, settings: Settings, window: int, states: Floats) -> bool:
    a = settings[0]
    carry = (1 - a) * np.array([[1, 0, 0], [a, 1, 0], [a * a, a, 1]])
    return _linear(inputs[0], np.array([a, a * a, a**3]), carry, np.ones(3), window, states)


def macd(inputs: Inputs, settings: Settings, window: int, states: Floats) -> bool:
    fast, slow, signal = settings
    gain = np.array([fast, slow, signal * (fast - slow)])
    carry = np.array([[1 - fast, 0, 0], [0, 1 - slow, 0], [signal * (1 - fast), -signal * (1 - slow), 1 - signal]])
    return _linear(inputs[0], gain, carry, np.array([1.0, 1.0, 0.0]), window, states)


def average_range(inputs: Inputs, settings: Settings, window: int, states: Floats) -> bool:
    period = settings[0]
    if window <= period:
        return _replay_all(window, states)
    return bool(_wilder_nb(inputs[0], period, (int(period) - 1, 1 / period), inputs[1], window, states[0]))


def smoothed_moves(inputs: Inputs, settings: Settings, window: int, states: Floats) -> bool:
    """Gains and losses, or directional moves. Flat bars tie their ratios, so ``reach`` bars around them are exact."""
    period, divisor, reach = settings
    if window <= period + 1:
        return _replay_all(window, states)
    marked = False
    for part, state in enumerate(states):
        if _wilder_nb(inputs[part], period, (int(period), 1 / divisor), inputs[0][:0], window, state):
            states[0, np.isnan(state)] = np.nan
            marked = True
    # While the seed still counts, sliding it parts equal ratios by more than rounding does.
    if reach or (1 - 1 / period) ** (window - period) < 10 * _TIE:
        flat = np.flatnonzero((inputs[0] == 0) & (inputs[1] == 0))
        for lag in range(-int(reach) - 1, int(reach) + 1 if len(flat) else -int(reach) - 1):
            near = flat + lag
            states[0, near[(near >= window) & (near < states.shape[1])]] = np.nan
            marked = True
    return marked
