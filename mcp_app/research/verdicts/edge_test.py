"""``edge_test``: the whole search again on markets whose moves are in random order."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcore.checks import Floats
from fastcore.costs import Costs
from fastcore.engine import PreparedMarket, Simulator
from fastcore.errors import CodedError
from fastcore.metrics import Trades
from fastcore.montecarlo import Resampler
from fastcore.progress import Progress
from fastcore.search import Scores, Searched, Space, search
from fastcore.spreading import spread_chunks
from fastcore.verdicts import SIGNIFICANCE
from jesse_bridge.execution.jobs import BacktestOutcome
from jesse_bridge.execution.scheduling import map_in_order
from mcp_app.research.backtests.running import full_metrics
from mcp_app.research.costs import deciding, net_metrics, net_of
from mcp_app.research.evaluation.evaluator import Claim, Evaluator
from mcp_app.research.evaluation.returns import permuted_market, permuted_run, resampler_of
from mcp_app.research.models import Headline
from mcp_app.research.montecarlo.figures import histograms
from mcp_app.research.planning import Planner
from mcp_app.research.portfolios import symbol_shares
from mcp_app.research.runs import Run
from mcp_app.research.search.trials import Searcher, announce, ranking_of, search_settings
from mcp_app.research.verdicts.models import EdgeArguments, EdgeResult

_CHECKED = 3  # permuted winners that Jesse runs again
_FIGURES = ("fitness", "objective", "sharpe")
Evaluate = Callable[[list[dict[str, Any]]], Scores]


class Winner(NamedTuple):
    """A search's best trial. If no trial could be ranked, the figures are NaN."""

    fitness: float = math.nan
    objective: float = math.nan
    sharpe: float = math.nan
    parameters: dict[str, Any] | None = None
    failed_share: float = 0.0  # of the search's trials

    @classmethod
    def of(cls, searched: Searched) -> "Winner":
        failed_share = float(np.mean(searched.scores.trades < 0))
        if not len(searched.ranking):
            return cls(failed_share=failed_share)
        best, scores = searched.ranking[0], searched.scores
        fitness, objective, sharpe = (float(one[best]) for one in (searched.fitness, scores.objective, scores.sharpe))
        return cls(fitness, objective, sharpe, searched.parameters(best), failed_share)


@dataclass(frozen=True)
class SearchPlan:
    """One search, as data that can be sent to another machine and repeated on any market."""

    space: Space
    rank: Callable[[Scores], Floats]
    objective: str
    sampler: str
    max_trials: int
    seed: int
    costs: Costs | None

    def winner(self, evaluate: Evaluate, batch_size: int = 10_000) -> Winner:
        options: dict[str, Any] = {"sampler": self.sampler, "max_trials": self.max_trials, "seed": self.seed}
        return Winner.of(search(self.space, evaluate, self.rank, batch_size=batch_size, **options))

    def winner_on(self, simulator: Simulator, market: PreparedMarket, progress: Progress | None = None) -> Winner:
        def evaluate(trials: list[dict[str, Any]]) -> Scores:
            if progress:
                progress.check()
            batch = simulator.run_batch(market, trials, tuple({self.objective, "sharpe"}), cores=1, costs=self.costs)
            unused, trades = np.full(len(trials), np.nan), np.where(batch.failed, -1, batch.trades)
            return Scores(batch.values[self.objective], batch.values["sharpe"], unused, trades)

        return self.winner(evaluate, 500)


def permuted_winners(
    plan: SearchPlan,
    simulator: Simulator,
    original: PreparedMarket,
    resampler: Resampler,
    count: int,
    cores: int | None = None,
    progress: Progress | None = None,
) -> list[Winner]:
    def work(start: int, stop: int) -> list[Winner]:
        markets = (permuted_market(original, resampler, plan.seed, index) for index in range(start, stop))
        return [plan.winner_on(simulator, market, progress) for market in markets]

    chunks = spread_chunks(work, count, max(1, 32 // plan.max_trials), cores, progress)
    return [winner for chunk in chunks for winner in chunk]


def p_value_of(real: Winner, permuted: Sequence[Winner]) -> float:
    """(1 + permutations at least as good) / (1 + permutations). A search with no winner is the worst of all."""
    fitness = np.nan_to_num([winner.fitness for winner in (real, *permuted)], nan=-np.inf)
    return float(np.mean(fitness >= fitness[0] - 1e-12))


def edge_test(args: EdgeArguments, planner: Planner, searcher: Searcher) -> EdgeResult:
    run = planner.plan(args, args.start_date, args.end_date)
    space = searcher.space(run, args.constraints)
    rank = ranking_of(run, args)
    plan = SearchPlan(space, rank, args.objective, args.sampler, args.max_trials, args.seed, run.ranking_costs)
    evaluator = searcher.engines.choose(run, args.engine, args.cpu_cores)
    test = _Test(args, run, plan, resampler_of(run), evaluator, searcher)
    return searcher.conclude(run, run.subject, *test.summarise(*evaluator.attempt(test.search_everywhere)))


@dataclass(frozen=True)
class _Test:
    args: EdgeArguments
    run: Run
    plan: SearchPlan
    resampler: Resampler
    evaluator: Evaluator
    searcher: Searcher

    def search_everywhere(self) -> tuple[Searched, BacktestOutcome, list[Winner]]:
        args, run, evaluator = self.args, self.run, self.evaluator
        count, compiled = args.num_permutations, evaluator.compiled
        total = self._checked_total()
        announce(evaluator, run, total // (count + 1))
        searched = self.searcher.search(evaluator, run, self.plan.space, args)
        real = Winner.of(searched)
        best = real.parameters or searched.parameters(int(searched.scores.trades.argmax()))
        [outcome] = self._confirmed([(run.with_parameters(best), real)])
        if isinstance(outcome, CodedError):
            raise outcome
        if real.parameters is None:
            why = f"had a {args.objective} to rank by." if outcome.trades else "made a trade."
            message = " ".join([f"No trial {why} There is no edge to test.", *outcome.hints])
            raise CodedError("execution_failed", message)
        if not compiled:
            return searched, outcome, self._on_jesse(total - total // (count + 1))
        evaluator.progress.stage("Searching permuted markets", count)
        permuted = permuted_winners(
            self.plan,
            compiled.simulator,
            compiled.prepare(run),
            self.resampler,
            count,
            args.cpu_cores,
            evaluator.progress,
        )
        ranked = [index for index, winner in enumerate(permuted) if winner.parameters is not None]
        ranked.sort(key=lambda index: -permuted[index].fitness)  # the best are those that set the p-value
        sample = dict.fromkeys(ranked[place * len(ranked) // _CHECKED] for place in range(_CHECKED) if ranked)
        evaluator.progress.stage("Checking permuted markets in Jesse", len(sample))
        if sample:
            self._confirmed([(self._permuted(i).with_parameters(permuted[i].parameters), permuted[i]) for i in sample])
        return searched, outcome, permuted

    def _checked_total(self) -> int:
        evaluator, searches = self.evaluator, self.args.num_permutations + 1
        try:
            total = self.searcher.check_limits(evaluator, self.run, self.plan.space, self.args, searches, 1 + _CHECKED)
        except CodedError as error:
            error.message += " Fewer num_permutations help too: each one repeats the search."
            raise
        if evaluator.compiled and evaluator.compiled.needs_workers(self.run):
            advice = "Jesse computes one of its indicators for every trial. Lower max_trials or num_permutations"
            evaluator.jesse.reserve(self.run, total, advice)
        return total

    def _permuted(self, index: int) -> Run:
        return permuted_run(self.run, self.resampler, self.args.seed, index)

    def _on_jesse(self, trials: int) -> list[Winner]:
        count = self.args.num_permutations
        announce(self.evaluator, self.run, trials)

        def work(index: int, _: Progress) -> Winner:
            return self.plan.winner(partial(self.evaluator.score, self._permuted(index), objective=self.args.objective))

        # A small search cannot keep every worker busy, so several go side by side.
        width = max(1, (self.args.cpu_cores or self.searcher.engines.executor.slots) * count // trials)
        winners = []
        for answer in map_in_order(work, range(count), width, self.evaluator.progress):
            if isinstance(answer, CodedError):
                raise answer
            winners.append(answer)
        return winners

    def _confirmed(self, claims: list[tuple[Run, Winner]]) -> list[BacktestOutcome | CodedError]:
        """Jesse must make the same trades, and give the very number that ranked the winner."""
        name = self.args.objective
        return self.evaluator.confirm(
            [Claim(run, {} if one.parameters is None else {name: one.objective}) for run, one in claims]
        )

    def summarise(
        self, searched: Searched, outcome: BacktestOutcome, permuted: list[Winner]
    ) -> tuple[EdgeResult, dict[str, Any]]:
        real, metrics = Winner.of(searched), full_metrics(self.run, outcome)
        net = net_metrics(self.run, net_of(self.run, outcome))
        p_value, count = p_value_of(real, permuted), len(permuted)
        columns = {name: np.array([getattr(winner, name) for winner in permuted]) for name in _FIGURES}
        as_good = round(p_value * (count + 1)) - 1
        summary = EdgeResult(
            **symbol_shares(self.run.portfolio, self.run.symbols, Trades.from_records(outcome.trades)),
            engine=self.evaluator.engine,
            verification=self.evaluator.verification,
            p_value=p_value,
            significant=p_value <= SIGNIFICANCE,
            conclusion=_conclusion(p_value, as_good, count, deciding(self.run, metrics, net).net_profit_percentage),
            num_permutations=count,
            at_least_as_good=as_good,
            trials_per_search=len(searched.points),
            best_parameters=real.parameters,
            metrics=Headline.of(metrics),
            net=net,
            ranked_by="net" if self.run.ranking_costs else "metrics",
            real={name: getattr(real, name) for name in _FIGURES},
            permuted={name: _spread(values) for name, values in columns.items()},
            seed=self.args.seed,
            search=search_settings(self.args, self.plan.space),
            warnings=[*self.run.warnings, *self.evaluator.warnings(), *self._doubts(searched, permuted)],
        )
        return summary, {
            "permutations": [{"permutation": index, **winner._asdict()} for index, winner in enumerate(permuted)],
            "histograms": histograms(real._asdict(), {name: columns[name] for name in ("fitness", "sharpe")}),
        }

    def _doubts(self, searched: Searched, permuted: list[Winner]) -> list[str]:
        count, idle = len(permuted), sum(winner.parameters is None for winner in permuted)
        failed = float(np.mean([winner.failed_share for winner in permuted]))
        earlier = self.searcher.ledger.counts(self.run)["family"] - len(searched.points)
        doubts = []
        if 1 / (count + 1) > SIGNIFICANCE:
            doubts.append(f"With {count} permutations, p cannot fall below {1 / (count + 1):.2f}. Use 19 or more.")
        if idle:
            doubts.append(
                f"{idle} permuted markets had no winner. They count as worse, which may flatter the real one."
            )
        if failed > Winner.of(searched).failed_share + 0.05:
            doubts.append(f"{failed:.0%} of trials failed on permuted markets, which flatters the real one's p_value.")
        if earlier > 0:
            doubts.append(f"This allows for this search only. verdict counts the family's {earlier:,} other trials.")
        return doubts


def _spread(values: Floats) -> dict[str, float] | None:
    known = values[np.isfinite(values)]
    return {f"{level}th": float(np.percentile(known, level)) for level in (5, 50, 95)} if len(known) else None


def _conclusion(p_value: float, as_good: int, count: int, profit: float) -> str:
    seen = f"The same search did at least as well on {as_good:,} of {count:,} markets with nothing to predict"
    if p_value > SIGNIFICANCE:
        return f"{seen}, so luck can explain its winner."
    if profit <= 0:
        return f"{seen}, so it found some order in the real market. But even its winner lost money after costs."
    return f"{seen}, so luck is an unlikely reason for its winner. All of this is in sample: go on to verdict."
