"""Proposes candidates: first the simple ones, then changes to the best so far."""

import itertools
import random
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fastcore.discovery._base import Base
from fastcore.discovery._candidates import Candidate, Exit, Grammar
from fastcore.discovery._promise import HORIZONS

_FIRST_EXITS = (Exit("ends"), *(Exit(bars=bars) for bars in HORIZONS[1:]))
_CHOICES = {
    "signal": ("", "ends", "mirror"),
    "bars": (0, 1, 2, 3, 4, 6, 8, 12, 18, 24, 36, 48, 72, 120),
    "stop": (0, 0, 1, 1.5, 2, 3, 5),
    "target": (0, 0, 1, 2, 3, 5, 8),
    "trail": (0, 0, 1.5, 2, 3, 5),
}
_NEWCOMERS = 0.15  # the share of a generation that owes nothing to the last


class Breeder:
    """All its randomness comes from ``seed``, and is drawn in one thread."""

    def __init__(self, grammar: Grammar, sides: str, max_conditions: int, seed: int) -> None:
        self._grammar, self._most, self._random = grammar, max_conditions, random.Random(seed)
        self.mirrors = sides == "both"  # whether a candidate may trade a condition's mirror image too
        self._sides = ("both", "long", "short") if self.mirrors else (sides,)
        self._places = range(len(grammar.conditions))
        self._alike: dict[str, list[int]] = {}  # conditions that differ only in their numbers
        self._on_topic: dict[str, list[int]] = {}
        for place, condition in enumerate(grammar.conditions):
            self._alike.setdefault(condition.rule, []).append(place)
            self._on_topic.setdefault(condition.topic, []).append(place)
        self._topics = list(self._on_topic.values())

    def simplest(self, promise: Callable[[Candidate], float]) -> Iterator[Candidate]:
        """Yield each condition alone, the most promising first."""
        every = itertools.product(self._places, self._sides, _FIRST_EXITS)
        found = (Candidate((place,), side, leaving) for place, side, leaving in every)
        return iter(sorted(filter(self._is_valid, found), key=promise, reverse=True))

    def changes(self, base: Base) -> Iterator[Candidate]:
        """Yield the base, then each single change to it. Topics take turns, so that a short search meets them all."""
        own = tuple(range(len(base.conditions)))
        kept = [own, *(own[:place] + own[place + 1 :] for place in own)]
        yield from (Candidate(conditions, base.side, Exit()) for conditions in kept)
        turns = []
        for places in self._topics:
            found = [Candidate((*old, new), base.side, Exit()) for new in places if new not in own for old in kept]
            self._random.shuffle(found)
            turns += [(turn / len(found) ** 0.5, candidate) for turn, candidate in enumerate(found)]
        yield from filter(self._is_valid, (candidate for _, candidate in sorted(turns)))

    def offspring(self, parents: Sequence[Candidate], attempts: int) -> Iterator[Candidate]:
        """Yield changed copies of ``parents``, mostly of the first ones, and some newcomers."""
        draw = self._random
        changes = (self._nudge, self._add, self._add, self._swap, self._drop, self._other_exit, self._other_side)
        for _ in range(attempts):
            if not parents or draw.random() < _NEWCOMERS:
                conditions = tuple(self._any_condition() for _ in range(draw.randint(1, self._most)))
                child = self._other_exit(Candidate(conditions, draw.choice(self._sides), draw.choice(_FIRST_EXITS)))
            else:
                child = draw.choice(changes)(parents[int(len(parents) * draw.random() ** 2)])
                if draw.random() < 0.3:
                    child = draw.choice(changes)(child)
            if len(child.conditions) <= self._most and self._is_valid(child):
                yield child

    def _is_valid(self, candidate: Candidate) -> bool:
        conditions, leaving = [self._grammar.conditions[place] for place in candidate.conditions], candidate.exit
        if candidate.side == "both" and not all(condition.mirror for condition in conditions):
            return False
        if leaving.signal == "mirror" and conditions[0].mirror in (None, conditions[0].rule):
            return False
        can_end = leaving.signal or leaving.bars or leaving.trail or (leaving.stop and leaving.target)
        return bool(self._grammar.base or (can_end and not (leaving.stop and leaving.trail)))

    def _any_condition(self) -> int:
        return self._random.choice(self._random.choice(self._topics))

    def _nudge(self, parent: Candidate) -> Candidate:
        conditions, at = list(parent.conditions), self._random.randrange(len(parent.conditions))
        condition = self._grammar.conditions[conditions[at]]
        alike = self._alike[condition.rule]
        near = (bisect_left(alike, conditions[at]) + self._random.choice((-2, -1, 1, 2))) % len(alike)
        others = self._random.choice(([alike[near]], alike, self._on_topic[condition.topic]))
        conditions[at] = self._random.choice(others)
        return parent._replace(conditions=tuple(conditions))

    def _add(self, parent: Candidate) -> Candidate:
        return parent._replace(conditions=(*parent.conditions, self._any_condition()))

    def _drop(self, parent: Candidate) -> Candidate:
        conditions = self._random.sample(parent.conditions, max(len(parent.conditions) - 1, 1))
        return parent._replace(conditions=tuple(conditions))

    def _swap(self, parent: Candidate) -> Candidate:
        return self._add(self._drop(parent))

    def _other_exit(self, parent: Candidate) -> Candidate:
        names = self._random.sample(Exit._fields, self._random.randint(1, 2))
        changes: dict[str, Any] = {name: self._random.choice(_CHOICES[name]) for name in names}
        return parent._replace(exit=parent.exit._replace(**changes))

    def _other_side(self, parent: Candidate) -> Candidate:
        return parent._replace(side=self._random.choice(self._sides))
