"""Changes made in place to lists, dicts and instances."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jesse_bridge.translate import arrays, containers, histories, operators, orders
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.builder import Builder
from jesse_bridge.translate.counting import total
from jesse_bridge.translate.values import (
    CONSTANT,
    MISSING,
    Items,
    Kept,
    Opaque,
    Ref,
    Scalar,
    Table,
    Value,
)


def change(b: Builder, target: Value, local: Callable[[Any], Value], kept: Callable[[Kept], Value]) -> Value:
    """Change a container: ``local`` gives the new content of one made in this hook, ``kept`` acts on one that lasts."""

    def of(one: Value, content: Value) -> Value:
        if isinstance(content, Opaque):
            if content.is_live:
                raise content.refusal()
            return s.NONE  # it can never be read
        if isinstance(content, Kept):
            return kept(content)
        if isinstance(content, Items) and content.kept_at is not None:
            b.memory.note_changed_list(content.kept_at)
            return s.NONE
        if isinstance(one, Scalar) and one.kinds <= s.NOTHING | s.NUMBERS:
            b.throw(TypeError, "a single value cannot be changed in place")
        if not isinstance(one, Ref) or not isinstance(content, Items | Table):
            raise Blocked(
                f"Changing {one.noun} in place is not translated.", "Build a new one, with np.where() for an array."
            )
        if one.number <= b.last_constant_ref:
            if one.number <= b.last_module_ref:
                b.memory.mark(("changes", one))  # so from the next pass on it is kept as state
            raise Blocked("This changes a container that only a function refers to.", "Keep what changes in self.vars.")
        b.env[one] = local(content)
        if one in b.order_lists:
            orders.resend(b, one)
        return s.NONE

    return b.split(target, lambda one: b.split(b.content(one), lambda content: of(one, content)))


def set_item(b: Builder, target: Value, key: Value, value: Value) -> None:
    def local(content: Value) -> Value:
        index = b.scalar(key, "The position that is assigned to")
        if isinstance(content, Table):
            if s.is_const(index):
                entries = {**content.entries, s.value_of(index): value}
                return replace(content, entries={name: one for name, one in entries.items() if one is not MISSING})
            raise Blocked("A dict's key must be a constant when it is assigned.", "Assign each key under its own if.")
        assert isinstance(content, Items)
        containers.item(b, content, arrays.whole(b, index))
        new = value
        if content.kind == "array":
            old = b.scalar(content.values[0])
            new = operators.real(b, value)
            new = s.typed(
                s.apply("int", new) if old.kinds == s.NP_INT else s.truth(new) if old.kinds == s.NP_BOOL else new,
                old.kinds,
            )
        index = s.choose(s.apply("lt", index, s.ZERO, kinds=s.BOOL), total(containers.length(b, content), index), index)
        changed = []
        for (there, old_value), place in zip(content.entries, containers.positions(b, content), strict=True):
            hit = s.equal(place, index)
            changed.append((there, b.branch(hit, lambda: new, lambda: old_value)))  # noqa: B023
        return replace(content, entries=tuple(changed))

    def kept(table: Kept) -> Value:
        if table.kind != "table":
            return histories.set_element(b, table, key, value)
        index = b.scalar(key, containers.KEY) if not isinstance(key, Opaque) else None
        if index is None or (index.stage > CONSTANT and not index.options):
            return b.memory.abandon(b, table.path, "A dict that is kept between bars has keys that are not constants.")
        return b.cases(index, lambda name: b.memory.write_child(b, table, name, value), containers.KEY)

    change(b, target, local, kept)
