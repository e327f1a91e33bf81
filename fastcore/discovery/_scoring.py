"""Runs candidates in the engine, net of costs, and weighs the evidence for each."""

import dataclasses
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np

from fastcore.checks import Floats
from fastcore.costs import Costs
from fastcore.discovery._candidates import SIGNAL, Candidate, Grammar
from fastcore.discovery._signals import Signals
from fastcore.engine import Batch, PreparedMarket, Simulator
from fastcore.market import CLOSE, OPEN, TIME
from fastcore.progress import Progress
from fastcore.rules import parse_rules
from fastcore.spreading import spread_chunks
from fastcore.tree import Indicator, Param, Program, Signal, map_children

PARTS = 4  # of the training period, across which a rule should hold
SCORE = np.dtype([("objective", "f8"), ("sharpe", "f8"), ("evidence", "f8"), ("trades", "i8"), ("good_parts", "i8")])
NOT_RUN = -2  # as the number of trades; a run that failed has -1

_BARS_A_CHUNK = 2_000_000

Lowering = Callable[[Mapping[str, Any]], Sequence[Program]]


class Scorer:
    """Scores candidates on one market.

    Args:
        grammar, market: What candidates are made of, and the training market that it was fitted to.
        objective: A name from ``fastcore.metrics.OBJECTIVES``.
        costs: If given, every figure is net of them.
        lower: Turns rules into the program of each route. By default all routes run the rules as they are.
        cores: How many to use. No answer depends on it.
        progress: Gets a stage while the conditions are worked out, and can cancel.
    """

    def __init__(
        self,
        grammar: Grammar,
        market: PreparedMarket,
        objective: str = "sharpe",
        costs: Costs | None = None,
        lower: Lowering = lambda rules: [parse_rules(rules)],
        cores: int | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.grammar, self.progress = grammar, progress or Progress()
        self.progress.stage("Working out the conditions", len(grammar.conditions))
        self.signals = Signals(grammar, market, self.progress)
        self._runner = _Runner(market._afresh(self.signals), objective, costs, _held_returns(market))
        self.years = len(self._runner.held) / market.account.annualization
        self._market, self._lower, self._cores = market, lower, cores
        self._chunk = min(max(_BARS_A_CHUNK // (len(market.bars) * len(market.routes)), 2), 128)
        self._simulators: dict[tuple[Any, ...], Simulator] = {}

    def score(self, candidates: Sequence[Candidate], deadline: float = math.inf) -> np.ndarray:
        """Return a ``SCORE`` for each. Those not begun by ``deadline``, a Unix time, are ``NOT_RUN``."""
        runner, scores = self._runner, np.zeros(len(candidates), SCORE)
        scores["trades"] = NOT_RUN
        for places, found in self._each(
            candidates, lambda *job: runner.score(*job) if time.time() < deadline else None
        ):
            if found is not None:
                scores[places] = found
        return scores

    def refinements(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Return the candidates with one number of one condition moved a little, and add those conditions."""
        conditions, found = self.grammar.conditions, []
        for candidate in candidates:
            for at, place in enumerate(places := candidate.conditions):
                for near in conditions[place].near():
                    found.append(candidate._replace(conditions=(*places[:at], len(conditions), *places[at + 1 :])))
                    conditions.append(near)
        self.signals.extend(self.grammar, self._market, self.progress.check)
        return found

    def returns(self, candidates: Sequence[Candidate]) -> Floats:
        """Return each one's daily returns."""
        runner = self._runner
        table = np.empty((len(candidates), len(runner.held)))
        for places, found in self._each(candidates, lambda *job: runner.run(*job).returns):
            table[places] = found
        return table

    def _each(self, candidates: Sequence[Candidate], work: Callable[..., Any]) -> list[tuple[list[int], Any]]:
        """Spread ``work(simulator, parameters)`` over chunks of candidates that share a template."""
        shapes = [candidate.shape for candidate in candidates]
        order = sorted(range(len(candidates)), key=shapes.__getitem__)
        groups = [list(group) for _, group in groupby(order, shapes.__getitem__)]
        chunks = [group[start : start + self._chunk] for group in groups for start in range(0, len(group), self._chunk)]
        chunks.sort(key=len, reverse=True)  # so that the cores finish together
        jobs = [(self._simulator(candidates[one[0]]), [self._values(candidates[i]) for i in one]) for one in chunks]
        found = spread_chunks(lambda at, _: work(*jobs[at]), len(jobs), 1, self._cores, _Watching(self.progress))
        return list(zip(chunks, found, strict=True))

    def _values(self, candidate: Candidate) -> dict[str, Any]:
        numbers = self.grammar.exit_numbers(candidate.exit)
        return {**self.signals.keys(candidate), **{number.name: number.value for number in numbers}}

    def _simulator(self, candidate: Candidate) -> Simulator:
        if candidate.shape not in self._simulators:
            programs = self._lower(self.grammar.template(candidate))
            wired = {id(program): _with_signals(program) for program in {id(one): one for one in programs}.values()}
            self._simulators[candidate.shape] = Simulator([wired[id(program)] for program in programs])
        return self._simulators[candidate.shape]


class _Watching(Progress):
    """Stops with the call, but leaves the counting to the search."""

    def __init__(self, call: Progress) -> None:
        super().__init__()
        self.check = call.check  # type: ignore[method-assign]


@dataclass(frozen=True)
class _Runner:
    """All that a core, or another machine, needs."""

    market: PreparedMarket
    objective: str
    costs: Costs | None
    held: Floats

    def run(self, simulator: Simulator, values: Sequence[Mapping[str, Any]]) -> Batch:
        objectives = tuple(dict.fromkeys((self.objective, "sharpe")))
        return simulator.run_batch(self.market, values, objectives, returns=True, cores=1, costs=self.costs)

    def score(self, simulator: Simulator, values: Sequence[Mapping[str, Any]]) -> np.ndarray:
        batch, scores = self.run(simulator, values), np.empty(len(values), SCORE)
        assert batch.returns is not None
        scores["objective"], scores["sharpe"] = batch.values[self.objective], batch.values["sharpe"]
        scores["trades"] = np.where(batch.failed, -1, batch.trades)
        scores["evidence"], scores["good_parts"] = evidence(batch.returns, self.held)
        return scores


def evidence(returns: Floats, held: Floats) -> tuple[Floats, np.ndarray]:
    """Return each row's evidence of skill, as a t statistic, and in how many parts of the period it made money.

    Returns that holding the market explains are no evidence, and nor is a profit that is more uneven between the
    parts than chance would make it.
    """
    with np.errstate(all="ignore"):
        centred = held - held.mean()
        beta = np.nan_to_num(np.einsum("nd,d->n", returns, centred) / np.square(centred).sum())
        own, beyond = (one.mean(axis=1) / one.std(axis=1, ddof=1) for one in (returns, returns - beta[:, None] * held))
        sums = np.column_stack([part.sum(axis=1) for part in np.array_split(returns, PARTS, axis=1)])
        unevenness = sums.std(axis=1, ddof=1) / (returns.std(axis=1, ddof=1) * math.sqrt(len(held) / PARTS))
        found = np.minimum(own, beyond) * math.sqrt(len(held)) - np.maximum(unevenness - 1, 0)
    return np.where(np.isfinite(found), found, -np.inf), (sums > 0).sum(axis=1)


def _held_returns(market: PreparedMarket) -> Floats:
    """The daily returns of equal parts of the traded symbols."""
    traded, daily = dict(market.routes), []
    for rows in (one.candles for one in market.markets if one.symbol in traded):
        before = np.searchsorted(rows[:, TIME], market.equity_times) - 1
        prices = np.where(before < 0, rows[0, OPEN], rows[before, CLOSE])
        daily.append(prices[1:] / prices[:-1] - 1)
    return np.mean(daily, axis=0)


def _with_signals(program: Program) -> Program:
    @cache
    def wired(node: Any) -> Any:
        match node:
            case Indicator("sma", ((_, Param(name) as key),)) if name.startswith(SIGNAL):
                return Signal(key)
        return map_children(node, wired)

    return dataclasses.replace(program, hooks={name: wired(block) for name, block in program.hooks.items()})
