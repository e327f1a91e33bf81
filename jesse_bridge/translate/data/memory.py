"""Reading what is kept between bars."""

from collections.abc import Hashable
from dataclasses import replace

from fastcore.tree import State
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.layout import SCALAR, SCALARS_ONLY, Shape
from jesse_bridge.translate.abstract.scalars import NONE
from jesse_bridge.translate.abstract.values import MISSING, RUN, Fork, Items, Kept, Path, Ref, Scalar, Series, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import sequences
from jesse_bridge.translate.lower.trace import Env, Trace


def seen_now(trace: Trace, value: Value) -> Value:
    if isinstance(value, Fork):
        return Fork(value.test, seen_now(trace, value.then), seen_now(trace, value.otherwise))
    return replace(value, seen_at=trace.number()) if isinstance(value, Kept) else value


def _pure(value: Value) -> bool:
    match value:
        case Scalar():
            return value.stage < RUN
        case Fork():
            return all(map(_pure, (value.test, value.then, value.otherwise)))
        case Items():
            return all(_pure(there) and _pure(one) for there, one in value.entries) and value.kept_at is None
        case Series():
            return value.rolling and _pure(value.back) and _pure(value.dropped)
    return not isinstance(value, Kept) or value.seen_at == 0


def abandon(trace: Trace, path: Path, reason: str) -> Value:
    """Stop following a container. That blocks the translation only if something reads it."""
    if len(path) == 1 and isinstance(path[0], int):  # the strategy itself
        raise Blocked(reason, SCALARS_ONLY)
    if not trace.layout.slot(path).abandoned:
        trace.layout.update(trace.layout.slot(path), abandoned=trace.opaque(reason, SCALARS_ONLY))
    return NONE


def read_child(trace: Trace, parent: Kept, key: Hashable) -> Value:
    _check_current(trace, parent)
    return read(trace, (*parent.path, key))


def _check_current(trace: Trace, container: Kept) -> None:
    """A container's children are overwritten by its successor's, so a reference to it must not outlive it."""

    def latest(moment: Value) -> int:
        if not isinstance(moment, Fork):
            return moment.number if isinstance(moment, Ref) else 0
        sides = {True: [moment.then], False: [moment.otherwise], None: [moment.then, moment.otherwise]}
        trace.spend()
        return max(map(latest, sides[trace.decided(moment.test)]))

    for path in (container.path[:end] for end in range(1, len(container.path) + 1)):
        on_this_path = latest(trace.env.get(("replaced", path), MISSING))
        if (trace.replaced_at.get(path, 0) if trace.paths_lost else on_this_path) > container.seen_at:
            reason = "This container is used after another has taken its place."
            raise Blocked(reason, "Read what you need from it first.")


def read(trace: Trace, path: Path) -> Value:
    trace.spend()
    slot, first = trace.layout.slot(path), trace.layout.first(path)
    if slot.abandoned:
        return slot.abandoned
    if not (trace.hook and slot.writers):
        return rebuilt(trace, path, *first) if first else MISSING
    trace.run_reads += 1
    if ("kept", path) in trace.env:
        return seen_now(trace, trace.env["kept", path])
    shapes = list({**({first[0]: None} if first else {}), **slot.shapes})
    kinds, options = slot.kinds, slot.options
    if first and first[0] == SCALAR:
        kinds, options = kinds | first[1].kinds, scalars.united(options, (first[1],))
    state = Scalar(State(slot.name), kinds, RUN, options or None)
    if trace.writer in slot.writers:
        state = trace.variable(state, "was")
        if shapes == [SCALAR] and not (options and len(options) == 1):
            trace.env["kept", path] = state
    scalar = options[0] if options and len(options) == 1 else state
    shapes.sort(key=lambda shape: shape != SCALAR)
    value = rebuilt(trace, path, shapes[0], scalar)
    for shape in shapes[1:]:
        value = Fork(scalars.compare("eq", state, slot.tag(shape)), rebuilt(trace, path, shape, scalar), value)
    return value


def rebuilt(trace: Trace, path: Path, shape: Shape, scalar: Scalar) -> Value:
    match shape:
        case ("scalar",):
            return scalar
        case ("constant", value):
            return value
        case ("table" | "array" | "history" as kind, cls):
            return Kept(path, kind, cls, trace.number())
    _, kind, count, fields = shape
    items = sequences.sequence(kind, (read(trace, (*path, place)) for place in range(count)), fields)
    return items if kind == "tuple" else replace(items, kept_at=path)


def check_changeable(trace: Trace, container: Kept) -> None:
    _check_current(trace, container)
    if any(trace.layout.slot(container.path[:end]).shared for end in range(len(container.path) + 1)):
        raise Blocked("This changes a container that is kept under two names.", "Keep a copy: dict(original).")


def settled_by_before(trace: Trace) -> Env:
    """What ``before`` has stored that depends only on the market, so the bar's other hooks need no state."""
    return {
        key: value
        for key, value in trace.env.items()
        if isinstance(key, tuple)
        and key[0] == "kept"
        and trace.layout.slots[key[1]].writers == {trace.writer}
        and _pure(value)
    }
