"""How kernels reach memory: through spans, each the address and size of an array that Python keeps alive.

Passing arrays between Numba functions costs an atomic reference count each, which would outweigh a bar's work. With
``NUMBA_BOUNDSCHECK=1``, every read and write through a span is checked against its size.
"""

import operator
import zlib
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model

from fastcore.engine._jit import inlined
from fastcore.tree import Value

BOUNDS_CHECKED = bool(numba.config.BOUNDSCHECK)
SPAN = np.dtype([("address", "i8"), ("size", "i8")])  # in bytes
Span = Any  # one SPAN, passed by reference like every record


def span_of(array: np.ndarray) -> tuple[int, int]:
    return array.ctypes.data, array.nbytes


class _CheckedPointer(types.CPointer):
    """A pointer that knows how many elements follow it."""


@register_model(_CheckedPointer)
class _CheckedPointerModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, [("start", types.CPointer(kind.dtype)), ("count", types.int64)])


def _checked_element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    start, count = cgutils.unpack_tuple(builder, arguments[0], 2)
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    cgutils.do_boundscheck(context, builder, index, count)
    return builder.gep(start, [index])


@lower_builtin(operator.getitem, _CheckedPointer, types.Integer)
def _checked_read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_checked_element(context, builder, signature, arguments))


@lower_builtin(operator.setitem, _CheckedPointer, types.Integer, types.Any)
def _checked_write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    builder.store(arguments[2], _checked_element(context, builder, signature, arguments))


def address_and_count(builder: Any, span: Any, item_bytes: int) -> tuple[Any, Any]:
    words = builder.bitcast(span, cgutils.intp_t.as_pointer())
    size = builder.load(builder.gep(words, [cgutils.intp_t(1)]))
    return builder.load(words), builder.sdiv(size, cgutils.intp_t(item_bytes))


def _pointer_to(element: Any) -> Any:
    @intrinsic
    def pointer(_context: Any, span: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address, count = address_and_count(builder, arguments[0], element.bitwidth // 8)
            start = builder.inttoptr(address, context.get_value_type(types.CPointer(element)))
            return cgutils.make_anonymous_struct(builder, [start, count]) if BOUNDS_CHECKED else start

        return (_CheckedPointer if BOUNDS_CHECKED else types.CPointer)(element)(span), generate

    return pointer


floats, singles = _pointer_to(types.float64), _pointer_to(types.float32)
ints, counts, octets = _pointer_to(types.int64), _pointer_to(types.int32), _pointer_to(types.uint8)


def record_reader(dtype: np.dtype) -> Any:
    """Return a function for kernels that gives, from a span and a position, that record by reference."""

    @intrinsic
    def record_at(_context: Any, span: Any, _position: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address, count = address_and_count(builder, arguments[0], dtype.itemsize)
            if BOUNDS_CHECKED:
                cgutils.do_boundscheck(context, builder, arguments[1], count)
            address = builder.add(address, builder.mul(arguments[1], cgutils.intp_t(dtype.itemsize)))
            return builder.inttoptr(address, context.get_value_type(signature.return_type))

        return numba.from_dtype(dtype)(span, types.int64), generate

    return record_at


span_at = record_reader(SPAN)


@inlined
def point(span: Span, address: int, size: int) -> None:
    span.address, span.size = address, size


# Every value of a strategy is a float. None and texts are numbers that no calculation arrives at.
NONE = -1.2345678987654321e308


def encode(value: Value) -> float:
    if isinstance(value, str):
        return 1e300 * (1 + zlib.crc32(value.encode(errors="replace")) / 2**32) if value else 0.0
    return NONE if value is None else float(value)
