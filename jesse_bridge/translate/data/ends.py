"""Series that are kept between bars as their length and as many of their last elements as anything reads."""

from collections.abc import Hashable

from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total
from jesse_bridge.translate.abstract.layout import WHOLE, Part, Slot
from jesse_bridge.translate.abstract.scalars import NAN, const
from jesse_bridge.translate.abstract.values import Items, Kept, Scalar, Series, Slice, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import lists, memory, numeric, sequences, timeseries
from jesse_bridge.translate.lower.trace import SHORT, Trace


def refusal(trace: Trace, kept: Kept) -> Blocked:
    """The last elements do not serve, so from the next round on the whole array is kept."""
    trace.layout.need(WHOLE, kept.path)
    return Blocked("This array cannot be kept between bars as a whole.", "Work it out afresh, in a plain @property.")


def of(trace: Trace, slot: Slot, array: Series | Kept) -> dict[Hashable, Value]:
    """The children to keep of an array."""
    backs = range(1, 1 + max((-key for key in slot.children if isinstance(key, int)), default=0))
    if isinstance(array, Kept):
        return {Part.LENGTH: lists.length(trace, array), **{-back: _last(trace, array, back) for back in backs}}
    last: dict[Hashable, Value] = {-back: timeseries.at(trace, array, const(back - 1)) for back in backs}
    return {Part.LENGTH: timeseries.length(array), **last}


def _last(trace: Trace, kept: Kept, back: int) -> Value:
    return trace.or_else(memory.read_child(trace, kept, -back), lambda: NAN)


def _holds(size: Scalar, count: int) -> Scalar:
    return scalars.compare("ge", size, const(count))


def item(trace: Trace, kept: Kept, key: Value) -> Value:
    if isinstance(key, Scalar) and key.is_const and key.kinds <= scalars.WHOLE and -SHORT <= key.const < 0:
        trace.guard(
            scalars.negate(_holds(lists.length(trace, kept), -key.const)), IndexError, "the index is out of range"
        )
        return _last(trace, kept, -key.const)
    if isinstance(key, Slice) and key.start and not key.step:
        count = total(minus=numeric.whole(trace, key.start))
        low, high = trace.bounds(count)
        if low > 0 and high <= SHORT and (key.stop is None or trace.bounds(key.stop)[1] < 0):
            inside = scalars.every(_holds(count, 1), scalars.negate(_holds(count, int(high) + 1)))
            trace.assume(inside, "hyperparameters within their declared ranges")
            size = scalars.apply("min", lists.length(trace, kept), count)
            entries = tuple((_holds(size, back), _last(trace, kept, back)) for back in range(int(high), 0, -1))
            return sequences.sliced(trace, Items("array", entries), Slice(None, key.stop))
    raise refusal(trace, kept)
