"""Evaluates a strategy's gates over whole columns, to mark the bars on which it may act."""

# ruff: noqa: E701 (one-line loops)

from fastcore.engine._arithmetic import OPERATIONS, is_true, operate_on_columns
from fastcore.engine._jit import codes, kernel
from fastcore.engine._memory import floats, ints, octets, point, span_at
from fastcore.engine._state import Route, wallet_at
from fastcore.engine._vectors import LANES, write_at_most, write_less

# Bits of a bar's entry in ``wake``: the positions in which the strategy may act on that bar.
WHEN_FLAT, WHEN_LONG, WHEN_SHORT = 1, 2, 4
GATE_BLOCK = 512
# Gates are rows of (operation, a, b), and row i fills slot i. The tree's operations and the first two of these give
# numbers. The rest give truths, a byte each, so that logic takes a thirty-second of an instruction for each bar.
FROM_COLUMN, FROM_REGISTER, FIXED, TRUTH, LESS, AT_MOST, BOTH, EITHER, NOT = codes(len(OPERATIONS) + 9)[-9:]
_ALL_TRUE = 0x0101010101010101


@kernel
def mark_waking_bars(route: Route, start: int, stop: int) -> None:
    """Work a block at a time, which keeps it in the first cache. The last row names the slots of the three gates."""
    strategy, wallet = route.strategy, wallet_at(route.wallet, 0)
    gates, slots, last = ints(strategy.gates), wallet.gate_slots, strategy.gates.size // 8 - 3
    for first in range(start, stop, GATE_BLOCK):
        size = min(GATE_BLOCK, stop - first)
        words = (size + 7) // 8
        for i in range(last // 3):
            operation, a, b, slot = gates[3 * i], gates[3 * i + 1], gates[3 * i + 2], span_at(slots, i)
            if operation == FROM_COLUMN:
                column = span_at(strategy.columns, a)
                point(slot, column.address + 8 * first, column.size - 8 * first)
                continue
            offset = 8 * GATE_BLOCK * i
            point(slot, wallet.gate_scratch.address + offset, min(8 * GATE_BLOCK, wallet.gate_scratch.size - offset))
            numbers, truths, packed = floats(slot), octets(slot), ints(slot)
            # fmt: off
            if operation == FROM_REGISTER:
                value = floats(strategy.registers)[a]
                for j in range(size if first == start else 0): numbers[j] = value
            elif operation == FIXED:
                for j in range(words if first == start else 0): packed[j] = a * _ALL_TRUE
            elif operation >= BOTH:
                left, right = ints(span_at(slots, a)), ints(span_at(slots, b))
                if operation == BOTH:
                    for j in range(words): packed[j] = left[j] & right[j]
                elif operation == EITHER:
                    for j in range(words): packed[j] = left[j] | right[j]
                else:
                    for j in range(words): packed[j] = left[j] ^ _ALL_TRUE
            else:
                one, other, whole = span_at(slots, a), span_at(slots, b), size - size % LANES
                x, y = floats(one), floats(other)
                if operation == LESS:
                    for j in range(0, whole, LANES): write_less(slot, one, other, j)
                    for j in range(whole, size): truths[j] = x[j] < y[j]
                elif operation == AT_MOST:
                    for j in range(0, whole, LANES): write_at_most(slot, one, other, j)
                    for j in range(whole, size): truths[j] = x[j] <= y[j]
                elif operation == TRUTH:
                    for j in range(size): truths[j] = is_true(x[j])
                else:
                    operate_on_columns(operation, numbers, x, y, size)
            # fmt: on
        flat, long = octets(span_at(slots, gates[last])), octets(span_at(slots, gates[last + 1]))
        short, wake = octets(span_at(slots, gates[last + 2])), octets(strategy.wake)
        for j in range(size):
            wake[first + j] = flat[j] * WHEN_FLAT + long[j] * WHEN_LONG + short[j] * WHEN_SHORT
