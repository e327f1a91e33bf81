"""Lists and arrays that are kept between bars: a length, and as many of the last elements as anything reads."""

from typing import Any

from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total
from jesse_bridge.translate.abstract.layout import Slot
from jesse_bridge.translate.abstract.scalars import NAN, ZERO, const
from jesse_bridge.translate.abstract.values import Items, Kept, Scalar, Slice, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import memory, numeric, sequences
from jesse_bridge.translate.lower.trace import Trace

MAX_KEPT = 128
_BOUND_IT = f"Read only its last elements, as in values[-1] or values[-20:], or trim it to at most {MAX_KEPT}."


def depth(slot: Slot) -> int:
    return max((-key for key in slot.children if isinstance(key, int)), default=0)


def _last(trace: Trace, kept: Kept, count: int) -> list[Value]:
    if count > MAX_KEPT:
        raise Blocked(f"This reads more than {MAX_KEPT} elements of a list that is kept between bars.", _BOUND_IT)
    return [child(trace, kept, back) for back in range(count, 0, -1)]


def holds(size: Scalar, count: int) -> Scalar:
    return scalars.compare("ge", size, const(count))


def child(trace: Trace, kept: Kept, back: int) -> Value:
    return trace.or_else(memory.read_child(trace, kept, -back), lambda: NAN)


def items(trace: Trace, kept: Kept) -> Items:
    size = length(trace, kept)
    longest = size.const if size.is_const else trace.layout.slot(kept.path).longest
    if not (longest or size.is_const):
        raise Blocked("This reads the whole of a list that grows from bar to bar.", _BOUND_IT)
    trace.assume(scalars.negate(holds(size, longest + 1)), f"this list to be trimmed to {longest} elements")
    return _tail(trace, "list", size, _last(trace, kept, longest))


def item(trace: Trace, kept: Kept, key: Value) -> Value | None:
    if isinstance(key, Scalar) and key.is_const and key.kinds <= scalars.WHOLE and -MAX_KEPT <= key.const < 0:
        trace.guard(scalars.negate(holds(length(trace, kept), -key.const)), IndexError, "the index is out of range")
        return child(trace, kept, -key.const)
    kind: Any = "array" if kept.kind == "array" else "list"
    if isinstance(key, Slice) and key.start and not key.step:
        count = total(minus=numeric.whole(trace, key.start))
        low, high = trace.bounds(count)
        if low > 0 and high <= MAX_KEPT:
            inside = scalars.every(holds(count, 1), scalars.negate(holds(count, int(high) + 1)))
            trace.assume(inside, "hyperparameters within their declared ranges")
            size = scalars.apply("min", length(trace, kept), count)
            tail = _tail(trace, kind, size, _last(trace, kept, int(high)))
            part = sequences.sliced(trace, tail, Slice(None, key.stop))
            return trace.allocate(part) if kind == "list" else part
    return None


def _tail(trace: Trace, kind: Any, size: Scalar, values: list[Value]) -> Items:
    """The last ``size`` of some values, or all of them."""
    tests = [holds(size, back) for back in range(len(values), 0, -1)]
    trace.counts["tail", *(test.expr for test in tests)] = scalars.apply("min", size, const(len(values)))
    return Items(kind, tuple(zip(tests, values, strict=True)))


def tail_length(trace: Trace, content: Value) -> Scalar | None:
    return (
        trace.counts.get(("tail", *(there.expr for there, _ in content.entries)))
        if isinstance(content, Items)
        else None
    )


def length(trace: Trace, kept: Kept) -> Scalar:
    return trace.scalar(trace.or_else(memory.read_child(trace, kept, "length"), lambda: ZERO))
