"""What a strategy keeps between bars, in attributes and ``self.vars``, as the tree's scalar state.

What one hook reads depends on what all the others write, so the hooks are translated again until ``changed`` stays
false. Whatever no hook writes is a constant. A slot that may hold a dict or a list holds a tag, and has child slots.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from fastcore.tree import FILL_HOOKS, Assign, Expr, Property, State
from jesse_bridge.translate import arrays, containers, histories
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked, Raised
from jesse_bridge.translate.builder import Builder, Env
from jesse_bridge.translate.values import (
    CONSTANT,
    MISSING,
    RUN,
    Class,
    Fork,
    Handle,
    Items,
    Kept,
    Method,
    Native,
    Opaque,
    Path,
    Ref,
    Scalar,
    Series,
    Table,
    Value,
)

Shape = tuple[Any, ...]
_SCALAR: Shape = ("scalar",)
_UNSET: Shape = ("constant", MISSING)
_SCALARS_ONLY = "Keep numbers, booleans, text or None under fixed names, as in self.vars['peak']."
_MAX_NESTING = 6


@dataclass
class Slot:
    name: str
    first: tuple[Shape, Scalar] | None = None  # what __init__ leaves in it
    shapes: dict[Shape, None] = field(default_factory=dict)  # of what hooks write
    kinds: frozenset[type] = frozenset()
    options: tuple[Scalar, ...] | None = ()
    writers: set[str] = field(default_factory=set)
    children: dict[Hashable, None] = field(default_factory=dict)
    is_history: bool = False  # a list that grows
    longest: int = 0  # that such a list is seen to get
    shared: bool = False  # a container that is reachable under another name too
    abandoned: Opaque | None = None

    def tag(self, shape: Shape) -> Scalar:
        return s.const(f"<{list(self.shapes).index(shape) if shape in self.shapes else 'first'}>")


class Memory:
    def __init__(self) -> None:
        self.slots: dict[Path, Slot] = {(): Slot("self")}
        self.hyperparameters: dict[Hashable, Value] = {}
        self.changed = False
        self.marks: set[Hashable] = set()  # other facts that one hook learns and another needs
        self.paths_lost = False  # after a long loop or an except clause, what has run on this path is not known
        self._replaced_at: dict[Path, int] = {}

    def restart(self, strategy: Class) -> Kept:
        self.changed = False
        self.paths_lost = False
        self._replaced_at.clear()
        for slot in self.slots.values():
            slot.first = None
        self.slots[()].first = ("table", strategy), s.NONE
        return Kept((), "table", strategy)

    def mark(self, fact: Hashable) -> None:
        self.changed |= fact not in self.marks
        self.marks.add(fact)

    def slot(self, path: Path) -> Slot:
        if path not in self.slots:
            if len(path) > _MAX_NESTING:
                raise Blocked("What is kept between bars is nested too deeply.", _SCALARS_ONLY)
            name = ".".join(map(str, path))
            taken = any(slot.name == name for slot in self.slots.values())
            self.slots[path] = Slot(f"{name}_{len(self.slots)}" if taken else name)
            self.slot(path[:-1]).children[path[-1]] = None
            self.changed = True
        return self.slots[path]

    def keys(self, path: Path) -> list[Hashable]:
        return list(self.slot(path).children)

    def update(self, slot: Slot, **facts: Any) -> None:
        self.changed |= any(getattr(slot, name) != fact for name, fact in facts.items())
        vars(slot).update(facts)

    def note_changed_list(self, path: Path) -> None:
        self.update(self.slot(path), is_history=True)

    def abandon(self, b: Builder, path: Path, reason: str) -> Value:
        """Stop following a container. That blocks the translation only if something reads it."""
        if not path:
            raise Blocked(reason, _SCALARS_ONLY)
        if not self.slot(path).abandoned:
            self.update(self.slot(path), abandoned=b.opaque(reason, _SCALARS_ONLY))
        return s.NONE

    def first_values(self) -> dict[str, Expr]:
        values = {}
        for path, slot in self.slots.items():
            shape, scalar = self._first(path) or (_SCALAR, s.NONE)
            values[slot.name] = (scalar if shape == _SCALAR else slot.tag(shape)).expr
        return values

    def _first(self, path: Path) -> tuple[Shape, Scalar] | None:
        if self.slots[path].first or not path:
            return self.slots[path].first
        parent = self.slots[path[:-1]].first
        return (_UNSET, s.NONE) if parent and parent[0][0] == "table" else None

    # Reading

    def read_child(self, b: Builder, parent: Kept, key: Hashable) -> Value:
        self._check_current(b, parent)
        return self.read(b, (*parent.path, key))

    def _check_current(self, b: Builder, container: Kept) -> None:
        """A container's children are overwritten by its successor's, so a reference to it must not outlive it."""

        def latest(moment: Value) -> int:
            if not isinstance(moment, Fork):
                return moment.number if isinstance(moment, Ref) else 0
            sides = {True: [moment.then], False: [moment.otherwise], None: [moment.then, moment.otherwise]}
            b.spend()
            return max(map(latest, sides[b.decided(moment.test)]))

        for path in (container.path[:end] for end in range(1, len(container.path) + 1)):
            on_this_path = latest(b.env.get(("replaced", path), MISSING))
            if (self._replaced_at.get(path, 0) if self.paths_lost else on_this_path) > container.seen_at:
                reason = "This container is used after another has taken its place."
                raise Blocked(reason, "Read what you need from it first.")

    def read(self, b: Builder, path: Path) -> Value:
        b.spend()
        slot, first = self.slot(path), self._first(path)
        if slot.abandoned:
            return slot.abandoned
        if not (b.hook and slot.writers):
            return self._rebuilt(b, path, *first) if first else MISSING
        b.run_reads += 1
        if ("kept", path) in b.env:
            return _seen_now(b, b.env["kept", path])
        shapes = list({**({first[0]: None} if first else {}), **slot.shapes})
        kinds, options = slot.kinds, slot.options
        if first and first[0] == _SCALAR:
            kinds, options = kinds | first[1].kinds, s.united(options, (first[1],))
        state = Scalar(State(slot.name), kinds, RUN, options or None)
        if b.hook in slot.writers:
            state = b.variable(state, "was")
            if shapes == [_SCALAR] and not (options and len(options) == 1):
                b.env["kept", path] = state
        scalar = options[0] if options and len(options) == 1 else state
        shapes.sort(key=lambda shape: shape != _SCALAR)
        value = self._rebuilt(b, path, shapes[0], scalar)
        for shape in shapes[1:]:
            value = Fork(
                s.apply("eq", state, slot.tag(shape), kinds=s.BOOL), self._rebuilt(b, path, shape, scalar), value
            )
        return value

    def _rebuilt(self, b: Builder, path: Path, shape: Shape, scalar: Scalar) -> Value:
        match shape:
            case ("scalar",):
                return scalar
            case ("constant", value):
                return value
            case ("table" | "array" | "history" as kind, cls):
                return Kept(path, kind, cls, b.number())
        _, kind, count, fields = shape
        items = containers.sequence(kind, (self.read(b, (*path, place)) for place in range(count)), fields)
        return items if kind == "tuple" else replace(items, kept_at=path)

    # Writing

    def check_changeable(self, b: Builder, container: Kept) -> None:
        self._check_current(b, container)
        if any(self.slot(container.path[:end]).shared for end in range(len(container.path) + 1)):
            raise Blocked("This changes a container that is kept under two names.", "Keep a copy: dict(original).")

    def write_child(self, b: Builder, parent: Kept, key: Hashable, value: Value) -> Value:
        self.check_changeable(b, parent)
        self.write(b, (*parent.path, key), value)
        return s.NONE

    def write(self, b: Builder, path: Path, value: Value) -> None:
        b.split(value, lambda one: self._write(b, path, one))

    def _write(self, b: Builder, path: Path, value: Value) -> Value:
        slot, content = self.slot(path), b.content(value)
        if isinstance(content, Fork):
            return b.split(content, lambda one: self._write(b, path, one))
        if isinstance(content, Opaque) and b.hook:
            if content.reason and not slot.abandoned:
                self.update(slot, abandoned=content)
            return s.NONE
        if slot.abandoned:
            if isinstance(value, Ref):
                b.env[value] = slot.abandoned
            return s.NONE
        origin = content.path if isinstance(content, Kept) else getattr(content, "kept_at", None)
        if origin == path:
            return s.NONE
        if origin == ():
            content = Method(content, "itself")  # a helper object's reference to the strategy
        elif origin is not None and getattr(content, "kind", "") != "array":
            self.update(self.slot(origin), shared=True)
            self.update(slot, shared=True)
        elif isinstance(value, Ref) and b.hook and value.number <= b.last_constant_ref:
            self.update(slot, shared=True)
        shape, read_back = self._write_parts(b, path, content)
        scalar = read_back if isinstance(read_back, Scalar) else s.NONE
        if isinstance(value, Ref) and value in b.order_lists:
            self.update(slot, shared=True)
        if isinstance(value, Ref) and origin is None:
            b.env[value] = _seen_now(b, read_back)
        if b.hook is None:
            if scalar.stage != CONSTANT:
                raise Blocked("__init__ runs before there is a market.", "Set this in before(), when self.index == 0.")
            slot.first = shape, scalar
            return s.NONE
        self.expect(b, slot, shape, scalar)
        b.run_reads += 1
        b.emit(Assign(State(slot.name), (scalar if shape == _SCALAR else slot.tag(shape)).expr))
        b.env["kept", path] = read_back
        return s.NONE

    def expect(self, b: Builder, slot: Slot, shape: Shape, scalar: Scalar) -> None:
        assert b.hook
        self.update(slot, writers=slot.writers | {b.hook})
        if shape not in slot.shapes:
            self.update(slot, shapes={**slot.shapes, shape: None})
        if shape == _SCALAR:
            options = s.united(slot.options, s.alternatives(scalar))
            if options is None or len(options) != len(slot.options or ()):
                self.update(slot, options=options)
            self.update(slot, kinds=slot.kinds | scalar.kinds)

    def _write_parts(self, b: Builder, path: Path, content: Value) -> tuple[Shape, Value]:
        """Write a value's children. Give its shape, and what reading it straight back gives."""
        slot = self.slot(path)
        if isinstance(content, Scalar):
            return _SCALAR, b.settle(content)
        if isinstance(content, Method) and content.function == "itself":
            return ("constant", content.receiver), content.receiver
        if isinstance(content, Table) or (isinstance(content, Kept) and content.kind == "table"):
            if isinstance(content, Table):
                entries = {**dict.fromkeys(slot.children, MISSING), **content.entries}
            else:
                entries = {key: self.read_child(b, content, key) for key in (*self.keys(content.path), *slot.children)}
            self._write_children(b, path, entries)
            return ("table", content.cls), Kept(path, "table", content.cls)
        if isinstance(content, Items) and containers.is_fixed(content) and not (slot.is_history or content.maxlen):
            self._write_children(b, path, dict(enumerate(content.values)))
            shape = "items", content.kind, len(content.entries), content.fields
            return shape, self._rebuilt(b, path, shape, s.NONE)
        if isinstance(content, Items | Series | Kept):
            kind: Any = "array" if arrays.is_array(content) else "history"
            self._write_children(b, path, histories.ends(b, slot, content))
            return (kind, None), content if isinstance(content, Series) else Kept(path, kind)
        if b.hook and not isinstance(content, Native | Handle | Class):
            self.abandon(b, path, f"Keeping {content.noun} between bars is not translated.")
            content = MISSING
        return ("constant", content), content

    def _write_children(self, b: Builder, path: Path, entries: dict[Any, Value]) -> None:
        for key, value in entries.items():
            self.write(b, (*path, key), value)
        self._replaced_at[path] = b.number()
        b.env["replaced", path] = Ref(self._replaced_at[path])

    # Between hooks

    def settled_by_before(self, env: Env) -> Env:
        """What ``before`` has stored that depends only on the market, so the bar's other hooks need no state."""
        return {
            key: value
            for key, value in env.items()
            if isinstance(key, tuple) and key[0] == "kept" and self.slots[key[1]].writers == {"before"} and _pure(value)
        }

    def cached(self, b: Builder, key: Path, compute: Callable[[], Value]) -> Value:
        """Jesse empties ``@cached`` after a bar's hooks, so what a fill reads is still the answer on the next bar."""
        path, stamp, index = (
            ("@".join(map(str, key)),),
            ("@".join(map(str, (*key, "at"))),),
            s.running(Property("index"), s.INT),
        )

        def fresh() -> Value:
            reads = b.run_reads
            value = compute()
            if b.run_reads != reads:
                self.mark(("moves", key))
            elif b.hook in FILL_HOOKS and getattr(value, "stage", None) != CONSTANT:
                self.mark(("filled", key))
            if ("moves", key) in self.marks or (("filled", key) in self.marks and b.hook in FILL_HOOKS):
                self.write(b, path, value)
                self.write(b, stamp, index)
            return value

        def never() -> Value:
            raise Raised  # the stamp is set only with the value

        if not self.marks & {("moves", key), ("filled", key)}:
            return fresh()
        kept_at = b.scalar(b.or_else(self.read(b, stamp), lambda: s.NONE))
        return b.branch(s.truth(s.equal(kept_at, index)), lambda: b.or_else(self.read(b, path), never), fresh)


def _seen_now(b: Builder, value: Value) -> Value:
    if isinstance(value, Fork):
        return Fork(value.test, _seen_now(b, value.then), _seen_now(b, value.otherwise))
    return replace(value, seen_at=b.number()) if isinstance(value, Kept) else value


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
