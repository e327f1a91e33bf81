"""Changes made in place to lists, dicts and instances."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total
from jesse_bridge.translate.abstract.scalars import NONE, ZERO
from jesse_bridge.translate.abstract.values import CONSTANT, MISSING, Items, Kept, Opaque, Ref, Scalar, Table, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import containers, memory, numeric, orders, sequences, storing
from jesse_bridge.translate.lower.trace import Trace


def change(trace: Trace, target: Value, local: Callable[[Any], Value], kept: Callable[[Kept], Value]) -> Value:
    """Change a container: ``local`` gives the new content of one made in this hook, ``kept`` acts on one that lasts."""

    def of(one: Value, content: Value) -> Value:
        if isinstance(content, Opaque):
            if content.is_live:
                raise content.refusal()
            return NONE  # it can never be read
        if isinstance(content, Kept):
            return kept(content)
        if isinstance(content, Items) and content.kept_at is not None:
            trace.layout.note_changed_list(content.kept_at)
            return NONE
        if isinstance(one, Scalar) and one.kinds <= scalars.NOTHING | scalars.NUMBERS:
            trace.throw(TypeError, "a single value cannot be changed in place")
        if not isinstance(one, Ref) or not isinstance(content, Items | Table):
            raise Blocked(
                f"Changing {one.noun} in place is not translated.", "Build a new one, with np.where() for an array."
            )
        if one.number <= trace.last_constant_ref:
            if one.number <= trace.last_module_ref:
                trace.layout.mark(("changes", one))  # so from the next pass on it is kept as state
            raise Blocked("This changes a container that only a function refers to.", "Keep what changes in self.vars.")
        trace.env[one] = local(content)
        if one in trace.order_lists:
            orders.resend(trace, one)
        return NONE

    return trace.split(target, lambda one: trace.split(trace.content(one), lambda content: of(one, content)))


def set_item(trace: Trace, target: Value, key: Value, value: Value) -> None:
    def local(content: Value) -> Value:
        index = trace.scalar(key, "The position that is assigned to")
        if isinstance(content, Table):
            if index.is_const:
                entries = {**content.entries, index.const: value}
                return replace(content, entries={name: one for name, one in entries.items() if one is not MISSING})
            raise Blocked("A dict's key must be a constant when it is assigned.", "Assign each key under its own if.")
        assert isinstance(content, Items)
        containers.item(trace, content, numeric.whole(trace, index))
        new = value
        if content.kind == "array":
            old = trace.scalar(content.values[0])
            new = numeric.real(trace, value)
            new = scalars.typed(
                scalars.apply("int", new)
                if old.kinds == scalars.NP_INT
                else scalars.truth(new)
                if old.kinds == scalars.NP_BOOL
                else new,
                old.kinds,
            )
        index = scalars.choose(
            scalars.compare("lt", index, ZERO), total(containers.length(trace, content), index), index
        )
        changed = []
        for (there, old_value), place in zip(content.entries, sequences.positions(trace, content), strict=True):
            hit = scalars.equal(place, index)
            changed.append((there, trace.branch(hit, lambda: new, lambda: old_value)))  # noqa: B023
        return replace(content, entries=tuple(changed))

    def kept(table: Kept) -> Value:
        if table.kind != "table":
            return storing.set_element(trace, table, key, value)
        index = trace.scalar(key, containers.KEY) if not isinstance(key, Opaque) else None
        if index is None or (index.stage > CONSTANT and not index.options):
            return memory.abandon(
                trace, table.path, "A dict that is kept between bars has keys that are not constants."
            )
        return trace.cases(index, lambda name: storing.write_child(trace, table, name, value), containers.KEY)

    change(trace, target, local, kept)
