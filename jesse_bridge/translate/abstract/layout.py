"""What a strategy keeps between bars, in attributes and ``self.vars``, as slots of the tree's state.

What one hook reads depends on what all the others write, so the hooks are evaluated again until ``changed`` stays
false. Whatever no hook writes is a constant. A slot that may hold a dict or a list holds a tag, and has child slots.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from fastcore.tree import SHARED, Expr
from jesse_bridge.translate.abstract.scalars import NONE, const
from jesse_bridge.translate.abstract.values import MISSING, Class, Kept, Opaque, Path, Scalar, Value
from jesse_bridge.translate.blockers import Blocked, Replan

SCALARS_ONLY = "Keep numbers, booleans, text or None under fixed names, as in self.vars['peak']."
CROSSES = "crosses"  # marks that a strategy touches what its route has in common with others
_MAX_NESTING = 8

Shape = tuple[Any, ...]
SCALAR: Shape = ("scalar",)
_UNSET: Shape = ("constant", MISSING)


class Part(Enum):
    """The children of a slot that no key or attribute of a strategy's can be."""

    ELEMENT, ADDRESS, LENGTH, START, BARS, NEWEST = range(6)


# A slot holds a container in the cheapest way that serves. These are the needs that rule some out.
WHOLE = "whole"  # an array of which more than the last elements are read
CHANGED = "changed"  # a list or an array that is changed in place
KEYED = "keyed"  # a dict whose keys are made during the run
BY_REFERENCE = "by reference"  # a dict or a list that is reached in more than one way


@dataclass
class Slot:
    name: str
    first: tuple[Shape, Scalar] | None = None  # what __init__ leaves in it
    shapes: dict[Shape, None] = field(default_factory=dict)  # of what hooks write
    kinds: frozenset[type] = frozenset()
    options: tuple[Scalar, ...] | None = ()
    writers: set[tuple[int, str | None]] = field(default_factory=set)  # routes and their hooks
    children: dict[Hashable, None] = field(default_factory=dict)
    shared: Path | None = None  # for a container that is reachable under two names, where it was first
    abandoned: Opaque | None = None

    def tag(self, shape: Shape) -> Scalar:
        return const(f"<{list(self.shapes).index(shape) if shape in self.shapes else 'first'}>")


class Layout:
    """The slots of a run's strategies, and other facts that one hook reveals and another needs."""

    def __init__(self) -> None:
        self.classes: Sequence[Class] = ()  # of each route
        self.prefix = ""  # of the names in the tree
        self.slots: dict[Path, Slot] = {(): Slot("run")}
        self.hyperparameters: dict[int, dict[Hashable, Value]] = {}  # by route
        self.leverages: dict[int, Expr] = {}  # of the routes whose strategies define their own
        self.exchanges: set[str] = set()  # names that are taken for the run's exchange
        self.changed = False
        self.marks: set[Hashable] = set()
        self._names: set[str] = set()
        self.is_stale = False  # the next round starts with no slots

    def restart(self) -> None:
        if self.is_stale:
            self.slots, self._names, self.is_stale = {(): Slot("run")}, set(), False
        for slot in self.slots.values():
            slot.first = None
        self.slots[()].first = ("table", None), NONE
        for route, cls in enumerate(self.classes):
            self.slot((route,)).first = ("table", cls), NONE
        self.changed = False

    def strategy(self, route: int) -> Kept:
        return Kept((route,), "table", self.classes[route])

    def mark(self, fact: Hashable) -> None:
        self.changed |= fact not in self.marks
        self.marks.add(fact)

    def slot(self, path: Path) -> Slot:
        if path not in self.slots:
            if len(path) > _MAX_NESTING:
                raise Blocked("What is kept between bars is nested too deeply.", SCALARS_ONLY)
            name = self.prefix + ".".join(map(str, path)).removeprefix("0.")
            if name in self._names or (not self.prefix and name.startswith(SHARED)):
                name = f"{self.prefix}{len(self.slots)}_{name}"
            self._names.add(name)
            self.slots[path] = Slot(name)
            self.slot(path[:-1]).children[path[-1]] = None
            self.changed = True
        return self.slots[path]

    def keys(self, path: Path) -> list[Hashable]:
        return [key for key in self.slot(path).children if not isinstance(key, Part)]

    def update(self, slot: Slot, **facts: Any) -> None:
        self.changed |= any(getattr(slot, name) != fact for name, fact in facts.items())
        vars(slot).update(facts)

    def need(self, need: str, path: Path) -> None:
        """Note how a slot's container is used. What was learnt of the slots under another plan is then dropped."""
        self.is_stale |= not self.needs(need, path)
        self.mark((need, path))

    def need_keys(self, place: Path) -> None:
        """Note that the dict in a slot, or the one made at a site, has keys that only the run knows."""
        if not self.needs(KEYED, place):
            self.need(KEYED, place)
            raise Replan

    def needs(self, need: str, path: Path) -> bool:
        return (need, path) in self.marks

    def first_values(self) -> dict[str, Expr]:
        values = {}
        for path, slot in self.slots.items():
            shape, scalar = self.first(path) or (SCALAR, NONE)
            values[slot.name] = (scalar if shape == SCALAR else slot.tag(shape)).expr
        return values

    def first(self, path: Path) -> tuple[Shape, Scalar] | None:
        if self.slots[path].first or not path:
            return self.slots[path].first
        parent = self.slots[path[:-1]].first
        return (_UNSET, NONE) if parent and parent[0][0] == "table" else None
