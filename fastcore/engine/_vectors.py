"""Tests of many neighbouring values at once, for searches that the compiler would leave at one value a turn."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastcore.engine._memory import BOUNDS_CHECKED, address_and_count

LANES = 16
_EVERY_LANE = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)


def _lanes_at(context: Any, builder: Any, span: Any, first: Any, element: Any) -> Any:
    """Return a pointer to ``LANES`` elements of a span."""
    size = element.bitwidth // 8
    address, count = address_and_count(builder, span, size)
    for end in (0, LANES - 1) if BOUNDS_CHECKED else ():
        cgutils.do_boundscheck(context, builder, builder.add(first, cgutils.intp_t(end)), count)
    address = builder.add(address, builder.mul(first, cgutils.intp_t(size)))
    return builder.inttoptr(address, ir.VectorType(context.get_value_type(element), LANES).as_pointer())


def _test(element: Any, comparison: str) -> Any:
    """Return a function of a span, a position and a value. Bit ``i`` of its answer is for element ``position + i``."""

    @intrinsic
    def test(_context: Any, span: Any, _first: Any, given: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            lanes = builder.load(_lanes_at(context, builder, arguments[0], arguments[1], element), align=1)
            nothing, value = ir.Constant(lanes.type, None), context.cast(builder, arguments[2], given, element)
            values = builder.shuffle_vector(
                builder.insert_element(nothing, value, cgutils.int32_t(0)), nothing, _EVERY_LANE
            )
            if comparison == "&":
                truths = builder.icmp_unsigned("!=", builder.and_(lanes, values), nothing)
            else:
                truths = builder.fcmp_ordered(comparison, lanes, values)
            return builder.zext(builder.bitcast(truths, ir.IntType(LANES)), cgutils.intp_t)

        return types.int64(span, types.int64, given), generate

    return test


def _comparer(comparison: str) -> Any:
    """Return a function of three spans and a position, which writes to the first a byte for each pair of the others."""

    @intrinsic
    def compare(_context: Any, out: Any, left: Any, right: Any, _first: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            target, *spans, first = arguments
            x, y = (builder.load(_lanes_at(context, builder, span, first, types.float64), align=1) for span in spans)
            pointer = _lanes_at(context, builder, target, first, types.uint8)
            builder.store(builder.zext(builder.fcmp_ordered(comparison, x, y), pointer.type.pointee), pointer, align=1)

        return types.none(out, left, right, types.int64), generate

    return compare


floats_at_most, floats_at_least = _test(types.float64, "<="), _test(types.float64, ">=")
singles_at_most, singles_at_least = _test(types.float32, "<="), _test(types.float32, ">=")
octets_with = _test(types.uint8, "&")
write_less, write_at_most = _comparer("<"), _comparer("<=")
