"""``self.buy`` and its like. Jesse turns what is assigned into rows of (qty, price) once the hook has returned."""

from typing import Any

from fastcore.tree import MAX_LEVELS, OrderValue, SetOrders
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.scalars import NAN, NONE, TRUE
from jesse_bridge.translate.abstract.values import Fork, Handle, Items, Ref, Scalar, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import containers, sequences
from jesse_bridge.translate.lower.trace import Trace

KINDS: tuple[Any, ...] = ("buy", "sell", "stop_loss", "take_profit")
WHILE_OPEN = ("update_position", "on_open_position", "on_increased_position", "on_reduced_position")


def unread() -> dict[Any, Value]:
    return {("orders", kind): Handle(f"self.{kind}") for kind in KINDS}


def level_count(trace: Trace, kind: Any) -> Scalar:
    trace.run_reads += 1
    return trace.variable(scalars.running(OrderValue(kind, "count"), scalars.INT | scalars.NOTHING), "levels")


def read(trace: Trace, kind: str) -> Value:
    def of(value: Value) -> Value:
        if value != Handle(f"self.{kind}"):
            return value
        return Fork(scalars.same(level_count(trace, kind), NONE), NONE, value)

    return trace.split(trace.env["orders", kind], of) if trace.hook else NONE


def rows_of(trace: Trace, handle: Handle) -> Items:
    kind: Any = handle.name.removeprefix("self.")
    current = trace.env["orders", kind]
    while isinstance(current, Fork) and (answer := trace.decided(current.test)) is not None:
        current = current.then if answer else current.otherwise
    if current != handle or ("raw orders", kind) in trace.layout.marks:
        raise Blocked(
            f"{handle.name} is read back where it may be a tuple or an array.", "Keep the price in self.vars too."
        )
    count = scalars.without_none(level_count(trace, kind))
    levels = max((mark[2] for mark in trace.layout.marks if mark[:2] == ("levels", kind)), default=1)  # type: ignore[index]
    rows = [
        [trace.variable(scalars.running(OrderValue(kind, name, level), scalars.NP_FLOAT)) for name in ("qty", "price")]
        for level in range(levels)
    ]
    tests = sequences.below(trace, count, levels)
    return Items(
        "array", tuple((test, sequences.sequence("array", row)) for test, row in zip(tests, rows, strict=True))
    )


def assign(trace: Trace, kind: Any, value: Value) -> None:
    def of(one: Value) -> Value:
        if one == Handle(f"self.{kind}"):
            return NONE
        if isinstance(one, Scalar):
            trace.assume(scalars.same(one, NONE), f"self.{kind} to be (qty, price) or a list of them, as Jesse does")
            trace.emit(SetOrders(kind, None))
            return NONE
        if not (isinstance(one, Items) and one.kind in ("tuple", "list")):
            raise Blocked(
                f"self.{kind} is set to {one.noun}.", f"Write self.{kind} = qty, price, or a list of such pairs."
            )
        single = one.entries and not isinstance(trace.content(one.values[0]), Items)
        rows = [(TRUE, one)] if single else list(one.entries)
        if len(rows) > MAX_LEVELS:
            raise Blocked(f"self.{kind} may have more than {MAX_LEVELS} levels.", f"Use {MAX_LEVELS} or fewer.")
        trace.layout.mark(("levels", kind, len(rows)))
        if all(there.is_const for there, _ in rows):
            trace.emit(SetOrders(kind, tuple(_level(trace, kind, row) for _, row in rows)))
            return NONE
        trace.emit(SetOrders(kind, ()))
        for there, row in rows:
            trace.branch(there, lambda: _append_level(trace, kind, row))  # noqa: B023
        return NONE

    if trace.hook is None:
        if not value.equals(None):
            raise Blocked(f"self.{kind} is an order, which Jesse clears before the first bar.", "Use another name.")
        return
    if trace.hook not in (*WHILE_OPEN, "go_long", "go_short") and not value.equals(None):
        trace.layout.mark(("raw orders", kind))
    trace.run_reads += 1
    trace.view(value, of)
    trace.env["orders", kind] = value
    if isinstance(value, Ref):
        trace.order_lists[value] = kind
    elif isinstance(value, Fork):
        trace.order_lists.update({one: kind for one in (value.then, value.otherwise) if isinstance(one, Ref)})


def resend(trace: Trace, changed: Value) -> None:
    """After ``self.take_profit.append(level)``, set the orders to the list again."""
    kind = trace.order_lists[changed]

    def of(current: Value) -> Value:
        if current == changed:
            assign(trace, kind, current)
        return NONE

    trace.split(trace.env["orders", kind], of)


def _append_level(trace: Trace, kind: Any, row: Value) -> Value:
    trace.emit(SetOrders(kind, (_level(trace, kind, row),), append=True))
    return NONE


def _level(trace: Trace, kind: str, row: Value) -> tuple[Any, Any]:
    parts = containers.fixed_values(trace, row)
    if len(parts) != 2:
        raise Blocked(f"A level of self.{kind} has {len(parts)} parts.", "Give each level as (qty, price).")
    qty, price = (trace.scalar(part, "A quantity or a price") for part in parts)
    if not qty.kinds | price.kinds <= scalars.NUMBERS | scalars.NOTHING:
        raise Blocked(f"self.{kind} may be given text.", "Give numbers.")
    # NumPy turns None into NaN here.
    qty, price = (scalars.choose(scalars.same(part, NONE), NAN, part) for part in (qty, price))
    return qty.expr, price.expr
