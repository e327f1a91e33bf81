"""Reading lists that can grow. Their elements lie in cells, from a start that moves on as the oldest are dropped."""

from fastcore.tree import Local
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total
from jesse_bridge.translate.abstract.layout import Part
from jesse_bridge.translate.abstract.scalars import ZERO
from jesse_bridge.translate.abstract.values import MISSING, Cell, Indexed, Kept, Path, Scalar, Value
from jesse_bridge.translate.blockers import Raised
from jesse_bridge.translate.data import memory
from jesse_bridge.translate.lower.trace import Trace


def is_list(value: Value) -> bool:
    return isinstance(value, Kept) and value.kind in ("list", "set")


def local(kept: Kept, part: Part) -> Scalar:
    """Where a list that lasts for one call of a hook has its start or its length."""
    return scalars.running(Local(f"{part.name.lower()}_{kept.copy}"), scalars.INT)


def count(trace: Trace, kept: Kept, part: Part) -> Scalar:
    if not kept.copy:
        memory.check_current(trace, kept)
        return memory.count_at(trace, (*kept.path, part), kept.cell)
    if part is Part.START and ("drops", kept.path) not in trace.layout.marks:
        return ZERO
    return trace.counter(local(kept, part), "count")


def length(trace: Trace, kept: Kept) -> Scalar:
    return count(trace, kept, Part.LENGTH)


def cell(trace: Trace, kept: Kept, place: Scalar) -> Cell:
    return Cell(total(count(trace, kept, Part.START), place), kept.copy)


def top_path(trace: Trace, record: Kept) -> Path:
    """Where a pool of lists counts the cells that they have taken."""
    path = (f"{record.path[0]}@top",)
    trace.layout.mark(("counter", path))
    return path


def top(trace: Trace, record: Kept) -> Scalar:
    return memory.count_at(trace, top_path(trace, record))


def as_indexed(trace: Trace, kept: Kept) -> Indexed:
    def element(trace: Trace, place: Scalar) -> Value:
        value = memory.read(trace, (*kept.path, Part.ELEMENT), cell(trace, kept, place))
        if value is MISSING:
            raise Raised  # nothing is ever put in this list, so no run gets here
        return value

    return Indexed("list", length(trace, kept), element, size_now=lambda trace: length(trace, kept))
