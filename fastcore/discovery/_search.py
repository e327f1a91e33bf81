"""The search: promising simple rules, then generations of changes to the best, then a few that differ."""

import math
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from fastcore.checks import Floats
from fastcore.discovery._base import Base
from fastcore.discovery._breeding import Breeder
from fastcore.discovery._candidates import Candidate
from fastcore.discovery._scoring import NOT_RUN, PARTS, SCORE, Scorer
from fastcore.errors import Cancelled

# What each choice must add to t², which is about what the best of its useless alternatives adds by chance.
_CONDITION_PRICE, _EXIT_PRICE, _NUMBER_PRICE, _ONE_SIDE_PRICE = 7, 3, 3, 5
_SIMPLEST_SHARE = 0.3  # of the budget, at most
_ROUNDS_END = (0.6, 0.85, 1.0)  # shares of the budget. A round refines the leaders' numbers, then breeds
_LEADERS = 6
_PARENTS_EACH = 40  # for each number of conditions
_MOST_CORRELATED, _MOST_CORRELATED_WITH_BASE = 0.6, 0.9
_SHORTLIST = 1024


@dataclass(frozen=True)
class Found:
    """A candidate with its training figures. ``fitness`` is its objective, shrunk for complexity and unevenness."""

    name: str
    description: str
    rules: dict[str, Any]
    objective: float
    sharpe: float
    trades: int
    fitness: float


@dataclass(frozen=True)
class Discovery:
    finalists: list[Found]  # the best first
    base: Found | None
    tried: int  # distinct, and simulated
    dropped: int  # before they ran: equivalent to another, or with too few signals
    failed: int
    stopped: str  # "max_candidates", "max_seconds", "cancelled" or "exhausted"
    generations: list[tuple[int, float]]  # after each: the number tried, and the best Sharpe ratio so far


def discover(
    scorer: Scorer,
    max_candidates: int = 20_000,
    finalists: int = 5,
    sides: str = "both",
    max_conditions: int = 3,
    fewest_trades: int = 30,
    seed: int = 0,
    deadline: float = math.inf,
) -> Discovery:
    """Search the scorer's grammar on its market. If it is cancelled, it returns what it has.

    Args:
        scorer: Holds the grammar, the training market, the objective and the costs.
        max_candidates: How many distinct strategies to simulate.
        finalists: The most to return. Each made money in three of four parts of the period, and no two have similar
            returns.
        sides: ``long``, ``short``, or ``both``, which allows either or the two as mirror images.
        max_conditions: In an entry. A base is changed by one condition whatever this is.
        fewest_trades: That a finalist makes.
        seed: With the same one, the answer is the same on any number of cores, unless the deadline cuts it short.
        deadline: A Unix time at which to stop.

    >>> from fastcore.discovery import Grammar, Vocabulary
    >>> from fastcore.engine import prepare_market
    >>> from fastcore.indicators import indicator_columns
    >>> from fastcore.market import Market
    >>> from fastcore.synthetic import synthetic_minutes
    >>> market = prepare_market(Market("SYN-USD", synthetic_minutes("2024-01-01", 60)), "1h")
    >>> grammar = Grammar.of(Vocabulary(indicators=["rsi"]), market, indicator_columns)
    >>> discover(Scorer(grammar, market), max_candidates=200).tried
    200
    """
    search = _Search(scorer, Breeder(scorer.grammar, sides, max_conditions, seed), fewest_trades, deadline)
    try:
        stopped = search.run(max_candidates)
        chosen = search.differing(finalists)
    except Cancelled:
        stopped, chosen = "cancelled", list(islice(search.shortlist(1), finalists))
    return Discovery(
        [search.found(place) for place in chosen],
        search.found(0) if search.has_base else None,
        len(search.candidates),
        search.dropped,
        int(np.count_nonzero(search.scores["trades"] < 0)),
        stopped,
        search.generations,
    )


class _Search:
    def __init__(self, scorer: Scorer, breeder: Breeder, fewest_trades: int, deadline: float) -> None:
        self._scorer, self._breeder, self._fewest, self._deadline = scorer, breeder, fewest_trades, deadline
        self._seen: set[bytes | None] = {None}
        self._parents: list[int] = []
        self.candidates: list[Candidate] = []
        self.scores: np.ndarray = np.empty(0, SCORE)
        self.fitness: Floats = np.empty(0)
        self.dropped = 0
        self.generations: list[tuple[int, float]] = []

    @property
    def has_base(self) -> bool:
        return bool(self._scorer.grammar.base and self.candidates)

    def run(self, budget: int) -> str:
        """Return why it stopped."""
        self._scorer.progress.stage(f"Searching {budget:,} strategies", budget)
        size, base = min(max(budget // 20, 50), 2000), self._scorer.grammar.base
        for generation in self._around(base, budget, size) if base else self._from_scratch(budget, size):
            self._try(generation, self._deadline if self.candidates else math.inf)
            if len(self.candidates) >= budget:
                return "max_candidates"
            if time.time() >= self._deadline:
                return "max_seconds"
        return "exhausted"

    def _around(self, base: Base, budget: int, size: int) -> Iterator[list[Candidate]]:
        changes = self._breeder.changes(base)
        yield [next(changes)]
        self._fewest = min(self._fewest, max(int(self.scores["trades"][0]) // 2, 1))
        yield from self._up_to(budget, size, lambda: changes)

    def _from_scratch(self, budget: int, size: int) -> Iterator[list[Candidate]]:
        simplest = self._breeder.simplest(self._scorer.signals.promise)
        yield from self._up_to(_SIMPLEST_SHARE * budget, size, lambda: simplest)
        for share in _ROUNDS_END:
            leaders = islice(self._at_most(1, self._topics, self._parents), _LEADERS)
            near = iter(self._scorer.refinements([self.candidates[place] for place in leaders]))
            if refined := self._distinct(near, budget - len(self.candidates)):
                yield refined
            yield from self._up_to(share * budget, size, lambda: self._offspring(40 * size))

    def _offspring(self, attempts: int) -> Iterator[Candidate]:
        return self._breeder.offspring([self.candidates[place] for place in self._parents], attempts)

    def _up_to(self, total: float, size: int, propose: Callable[[], Iterator[Candidate]]) -> Iterator[list[Candidate]]:
        """Yield generations until ``total`` have been tried in all, or nothing new is proposed."""
        while generation := self._distinct(propose(), min(size, math.ceil(total) - len(self.candidates))):
            yield generation

    def _distinct(self, proposals: Iterator[Candidate], count: int) -> list[Candidate]:
        fresh: list[Candidate] = []
        while len(fresh) < count and (candidate := next(proposals, None)):
            if (fingerprint := self._scorer.signals.fingerprint(candidate, self._fewest)) in self._seen:
                self.dropped += 1
            else:
                self._seen.add(fingerprint)
                fresh.append(candidate)
            self._scorer.progress.check()
        return fresh

    def _try(self, generation: list[Candidate], deadline: float) -> None:
        scores = self._scorer.score(generation, deadline)
        ran = scores["trades"] != NOT_RUN
        generation, scores = [one for one, did in zip(generation, ran, strict=True) if did], scores[ran]
        places = range(len(self.candidates), len(self.candidates) + len(generation))
        self.fitness = np.append(self.fitness, self._fitness(generation, scores))
        self.scores = np.append(self.scores, scores)
        self.candidates += generation
        # Each size of rule keeps parents of its own, or the price of a condition would starve the larger ones.
        varied = self._at_most(3, self._topics, self._ranked([*self._parents, *places]))
        self._parents = list(self._at_most(_PARENTS_EACH, lambda one: len(one.conditions), varied))
        self.generations.append((len(self.candidates), float(np.fmax.reduce(self.scores["sharpe"]))))
        self._scorer.progress.advance(len(generation))

    def _fitness(self, generation: list[Candidate], scores: np.ndarray) -> Floats:
        """The objective, times the share of its t statistic that is left as evidence once its choices are paid for."""
        with np.errstate(all="ignore"):
            evidence = scores["evidence"] * np.sqrt(np.clip(scores["trades"] / self._fewest, 0, 1))
            squared = evidence * np.abs(evidence) - np.array([self._price(one) for one in generation])
            left = np.sign(squared) * np.sqrt(np.abs(squared))
            share = np.clip(left / (scores["sharpe"] * math.sqrt(self._scorer.years)), 0, 1)
            shrunk = np.nan_to_num(scores["objective"], posinf=1e6) * share
        return np.nan_to_num(np.where(left > 0, shrunk, left), nan=-np.inf, neginf=-np.inf)

    def _price(self, candidate: Candidate) -> float:
        grammar, leaving = self._scorer.grammar, candidate.exit
        own = len(grammar.base.conditions) if grammar.base else 0  # a base's conditions were not chosen here
        chosen = [grammar.conditions[place] for place in candidate.conditions if place >= own]
        numbers = sum(number.fitted for condition in chosen for number in condition.numbers)
        if grammar.base:
            return _CONDITION_PRICE * len(chosen) + _NUMBER_PRICE * numbers
        numbers += (leaving.bars > 1) + sum(map(bool, leaving[2:]))
        has_other_side = self._breeder.mirrors and any(one.mirror not in (None, one.rule) for one in chosen)
        return (
            _CONDITION_PRICE * (len(chosen) - 1)
            + _EXIT_PRICE * (sum(map(bool, leaving)) - 1)
            + _NUMBER_PRICE * max(numbers - 1, 0)
            + _ONE_SIDE_PRICE * (has_other_side and candidate.side != "both")
        )

    def _ranked(self, places: Iterable[int]) -> list[int]:
        among = np.fromiter(places, np.int64)
        return among[np.argsort(-self.fitness[among], kind="stable")].tolist()

    def _topics(self, candidate: Candidate) -> Hashable:
        conditions = self._scorer.grammar.conditions
        return candidate.side, *sorted(conditions[place].topic for place in candidate.conditions)

    def _at_most(self, count: int, group: Callable[[Candidate], Hashable], places: Iterable[int]) -> Iterator[int]:
        taken: Counter[Hashable] = Counter()
        for place in places:
            taken[key := group(self.candidates[place])] += 1
            if taken[key] <= count:
                yield place

    def shortlist(self, each: int) -> Iterator[int]:
        """Yield those that may be finalists, the best first, and at most ``each`` on the same topics."""
        scores = self.scores
        is_fit = (scores["evidence"] > 0) & (scores["good_parts"] >= PARTS - 1) & (scores["trades"] >= self._fewest)
        is_fit &= scores["sharpe"] > 0
        if self.has_base:
            is_fit &= ~(scores["objective"] <= scores["objective"][0])
        return self._at_most(each, self._topics, self._ranked(np.flatnonzero(is_fit)))

    def differing(self, count: int) -> list[int]:
        """Go down the shortlist, and take each one whose daily returns are unlike those already taken."""
        self._scorer.progress.stage("Choosing finalists")
        limit = _MOST_CORRELATED_WITH_BASE if self.has_base else _MOST_CORRELATED
        shortlist, chosen = islice(self.shortlist(4), _SHORTLIST), dict[int, Floats]()
        while len(chosen) < count and (block := list(islice(shortlist, 32))):
            for place, returns in zip(
                block, self._scorer.returns([self.candidates[one] for one in block]), strict=True
            ):
                if all(abs(np.corrcoef(returns, other)[0, 1]) < limit for other in chosen.values()):
                    chosen[place] = returns
        return list(chosen)[:count]

    def found(self, place: int) -> Found:
        grammar, candidate, score = self._scorer.grammar, self.candidates[place], self.scores[place]
        written = grammar.name(candidate), grammar.describe(candidate), grammar.rules(candidate)
        objective, sharpe, fitness = float(score["objective"]), float(score["sharpe"]), float(self.fitness[place])
        return Found(*written, objective, sharpe, int(score["trades"]), fitness)
