"""``self.buy`` and its like. Jesse turns what is assigned into rows of (qty, price) once the hook has returned."""

from typing import Any

from fastcore.tree import (
    MAX_LEVELS,
    OrderValue,
    SetOrders,
)
from jesse_bridge.translate import containers
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.builder import Builder
from jesse_bridge.translate.values import Fork, Handle, Items, Ref, Scalar, Value

KINDS: tuple[Any, ...] = ("buy", "sell", "stop_loss", "take_profit")
WHILE_OPEN = ("update_position", "on_open_position", "on_increased_position", "on_reduced_position")


def unread() -> dict[Any, Value]:
    return {("orders", kind): Handle(f"self.{kind}") for kind in KINDS}


def level_count(b: Builder, kind: Any) -> Scalar:
    b.run_reads += 1
    return b.variable(s.running(OrderValue(kind, "count"), s.INT | s.NOTHING), "levels")


def read(b: Builder, kind: str) -> Value:
    def of(value: Value) -> Value:
        if value != Handle(f"self.{kind}"):
            return value
        return Fork(s.truth(s.equal(level_count(b, kind), s.NONE)), s.NONE, value)

    return b.split(b.env["orders", kind], of) if b.hook else s.NONE


def rows_of(b: Builder, handle: Handle) -> Items:
    kind: Any = handle.name.removeprefix("self.")
    current = b.env["orders", kind]
    while isinstance(current, Fork) and (answer := b.decided(current.test)) is not None:
        current = current.then if answer else current.otherwise
    if current != handle or ("raw orders", kind) in b.memory.marks:
        raise Blocked(
            f"{handle.name} is read back where it may be a tuple or an array.", "Keep the price in self.vars too."
        )
    count = s.without_none(level_count(b, kind))
    levels = max((mark[2] for mark in b.memory.marks if mark[:2] == ("levels", kind)), default=1)  # type: ignore[index]
    rows = [
        [b.variable(s.running(OrderValue(kind, name, level), s.NP_FLOAT)) for name in ("qty", "price")]
        for level in range(levels)
    ]
    tests = containers.below(b, count, levels)
    return Items(
        "array", tuple((test, containers.sequence("array", row)) for test, row in zip(tests, rows, strict=True))
    )


def assign(b: Builder, kind: Any, value: Value) -> None:
    def of(one: Value) -> Value:
        if one == Handle(f"self.{kind}"):
            return s.NONE
        if isinstance(one, Scalar):
            b.assume(s.truth(s.equal(one, s.NONE)), f"self.{kind} to be (qty, price) or a list of them, as Jesse does")
            b.emit(SetOrders(kind, None))
            return s.NONE
        if not (isinstance(one, Items) and one.kind in ("tuple", "list")):
            raise Blocked(
                f"self.{kind} is set to {one.noun}.", f"Write self.{kind} = qty, price, or a list of such pairs."
            )
        single = one.entries and not isinstance(b.content(one.values[0]), Items)
        rows = [(s.TRUE, one)] if single else list(one.entries)
        if len(rows) > MAX_LEVELS:
            raise Blocked(f"self.{kind} may have more than {MAX_LEVELS} levels.", f"Use {MAX_LEVELS} or fewer.")
        b.memory.mark(("levels", kind, len(rows)))
        if all(s.is_const(there) for there, _ in rows):
            b.emit(SetOrders(kind, tuple(_level(b, kind, row) for _, row in rows)))
            return s.NONE
        b.emit(SetOrders(kind, ()))
        for there, row in rows:
            b.branch(there, lambda: _append_level(b, kind, row), lambda: s.NONE)  # noqa: B023
        return s.NONE

    if b.hook is None:
        if getattr(value, "expr", None) is not s.NONE.expr:
            raise Blocked(f"self.{kind} is an order, which Jesse clears before the first bar.", "Use another name.")
        return
    if b.hook not in (*WHILE_OPEN, "go_long", "go_short") and getattr(value, "expr", None) is not s.NONE.expr:
        b.memory.mark(("raw orders", kind))
    b.run_reads += 1
    b.view(value, of)
    b.env["orders", kind] = value
    if isinstance(value, Ref):
        b.order_lists[value] = kind
    elif isinstance(value, Fork):
        b.order_lists.update({one: kind for one in (value.then, value.otherwise) if isinstance(one, Ref)})


def resend(b: Builder, changed: Value) -> None:
    """After ``self.take_profit.append(level)``, set the orders to the list again."""
    kind = b.order_lists[changed]

    def of(current: Value) -> Value:
        if current == changed:
            assign(b, kind, current)
        return s.NONE

    b.split(b.env["orders", kind], of)


def _append_level(b: Builder, kind: Any, row: Value) -> Value:
    b.emit(SetOrders(kind, (_level(b, kind, row),), append=True))
    return s.NONE


def _level(b: Builder, kind: str, row: Value) -> tuple[Any, Any]:
    parts = containers.fixed_values(b, row)
    if len(parts) != 2:
        raise Blocked(f"A level of self.{kind} has {len(parts)} parts.", "Give each level as (qty, price).")
    qty, price = (b.scalar(part, "A quantity or a price") for part in parts)
    if not qty.kinds | price.kinds <= s.NUMBERS | s.NOTHING:
        raise Blocked(f"self.{kind} may be given text.", "Give numbers.")
    # NumPy turns None into NaN here.
    qty, price = (s.choose(s.truth(s.equal(part, s.NONE)), s.NAN, part) for part in (qty, price))
    return qty.expr, price.expr
