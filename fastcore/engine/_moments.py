"""Moments inside a bar. A hook that runs there sees the forming candle, whose indicators no column holds."""

from typing import Any

from fastcore._noise import factors_nb, moved_nb
from fastcore.engine._failures import WAITING, fail
from fastcore.engine._jit import inlined, kernel
from fastcore.engine._memory import counts, floats, ints, singles
from fastcore.engine._state import BETWEEN_STEPS, IN_MINUTE, MOMENT_KEY, REQUEST_WIDTH, Route, wallet_at
from fastcore.market import CLOSE, HIGH, LOW, OPEN, VOLUME

NOT_LOOKED_UP, NO_ANSWER = -2, -1


@kernel
def _with_noise(noise: Any, row: int, opening: float, close: float, high: float, low: float) -> tuple[float, ...]:
    sigmas, normal = (noise.close_sigma, noise.high_sigma, noise.low_sigma), singles(noise.normal)
    earlier, draw = counts(noise.draws)[row], counts(noise.draws)[row + 1]
    before, factors = factors_nb(sigmas, normal, noise.state, earlier)[0], factors_nb(sigmas, normal, noise.state, draw)
    return moved_nb(opening, close, high, low, before, factors, draw > earlier)


@inlined
def minute_prices(route: Route, step: int, row: int) -> tuple[float, float, float, float, float]:
    """Return the open, close, high, low and volume of one of a step's minutes."""
    rows, scale, at = floats(route.feed.rows), floats(route.feed.scales)[step], 6 * row
    opening, close, high, low = rows[at + OPEN], rows[at + CLOSE], rows[at + HIGH], rows[at + LOW]
    if route.feed.noise.draws.size:
        opening, close, high, low = _with_noise(route.feed.noise, row, opening, close, high, low)
    return opening * scale, close * scale, high * scale, low * scale, rows[at + VOLUME]


@inlined
def stand_in_minute(route: Route, close: float, high: float, low: float, volume: float) -> None:
    """Show the strategy the current minute as far as it has got."""
    cursor = route.cursor
    cursor.moment[1], cursor.moment[2], cursor.moment[3], cursor.moment[4] = close, high, low, volume
    cursor.price, cursor.stands, cursor.answer = close, IN_MINUTE, NOT_LOOKED_UP


@kernel
def find_answer(route: Route) -> int:
    """Return the row of ``answers`` with the market values for this moment. If there is none yet, ask for one."""
    wallet, feed, cursor = wallet_at(route.wallet, 0), route.feed, route.cursor
    moment, step = cursor.moment, wallet.step
    if cursor.stands == BETWEEN_STEPS:
        cursor.row = ints(feed.first_rows)[step] + ints(feed.row_counts)[step] - 1
        _, moment[1], moment[2], moment[3], moment[4] = minute_prices(route, step, cursor.row)
    moment[0], moment[5] = wallet.time, cursor.stands

    answers, width = floats(route.strategy.answers), route.strategy.answer_width
    count = route.strategy.answers.size // (8 * width)
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if answers[middle * width] < moment[0] else (low, middle)
    while low < count and answers[low * width] == moment[0]:
        equal = 0
        for i in range(MOMENT_KEY):
            equal += answers[low * width + i] == moment[i]
        if equal == MOMENT_KEY:
            return low
        low += 1

    requests, at = floats(wallet.requests), REQUEST_WIDTH * wallet.request_count
    if 8 * at >= wallet.requests.size:
        fail(wallet, WAITING)
        return NO_ANSWER
    wallet.request_count += 1
    for i in range(MOMENT_KEY):
        requests[at + i] = moment[i]
    top, bottom, volume = moment[2], moment[3], moment[4]
    for row in range(ints(feed.first_rows)[step], cursor.row):
        _, _, its_high, its_low, its_volume = minute_prices(route, step, row)
        top, bottom, volume = max(top, its_high), min(bottom, its_low), volume + its_volume
    at += MOMENT_KEY
    requests[at], requests[at + 1], requests[at + 2] = route.number, step, floats(feed.opens)[step]
    requests[at + 3], requests[at + 4], requests[at + 5] = top, bottom, volume
    return NO_ANSWER
