"""How often ``verdict`` is right, on made-up markets whose truth is known: ``python -m benchmarks.study``.

Each market gets what ``optimize`` and then ``verdict`` would do, through the same search, engine, statistics and rule.
Left out for speed: Jesse's confirmation of the winner, the ledger (the search's own returns stand in for regenerated
ones), and the checks that never decide. A test holds this shortcut to the tools' own answer.
"""

import argparse
import multiprocessing
import os
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy.stats import kstest

from fastcore.engine import Simulator, prepare_market
from fastcore.market import Account, Market
from fastcore.montecarlo import Resampler
from fastcore.rules import parse_rules
from fastcore.search import Scores, Space, fitness, search
from fastcore.synthetic import synthetic_minutes
from fastcore.threads import available_cores
from fastcore.verdicts import Attempts, Evidence, decide, independent_trials
from mcp_app.research.demo_market import RULES
from mcp_app.research.verdicts.cases import Period
from mcp_app.research.verdicts.permuting import SearchPlan, p_value_of, permuted_winners

FIRST_DAY, WARM_UP_DAYS = "2020-12-22", 10
ACCOUNT = Account(fee=0.0)  # a fee would make every trial lose on noise, and the first target easy
# The strength of trend at which the best parameters have each true Sharpe ratio, set on seeds below FIRST_SEED.
TRENDS = {0: 0.0, 1: 0.26, 2: 0.38, 3: 0.49}
FIRST_SEED = 1_000_000
RANK = partial(fitness, objective="sharpe")


@dataclass(frozen=True)
class Judged:
    verdict: str
    verdict_if_peeking: str | None  # with the winner picked on both periods
    best_sharpe: float
    evidence: Evidence
    sharpes: np.ndarray  # every trial's, in training


@cache
def strategy():
    program = parse_rules(RULES)
    return Simulator(program), Space([parameter.as_dict() for parameter in program.parameters])


def minutes(seed, trend, days):
    return synthetic_minutes(FIRST_DAY, WARM_UP_DAYS + days, seed=seed, trend=trend)


def prepared(rows, first_day, days):
    warm, first, last = (1440 * day for day in (first_day, first_day + WARM_UP_DAYS, first_day + WARM_UP_DAYS + days))
    return prepare_market(Market("SYN-USD", rows[first:last], rows[warm:first]), "1h", ACCOUNT)


def judge_market(seed, trend, days=1095, trials=1000):
    (simulator, space), rows, split = strategy(), minutes(seed, trend, days), round(0.7 * days)
    training, testing, panel = prepared(rows, 0, split), prepared(rows, split, days - split), []

    def evaluate(sets):
        batch = simulator.run_batch(training, sets, ("sharpe", "total_return"), returns=True, cores=1)
        panel.append(np.nan_to_num(batch.returns))
        sharpe = batch.values["sharpe"]
        return Scores(sharpe, sharpe, batch.values["total_return"], np.where(batch.failed, -1, batch.trades))

    searched = search(space, evaluate, RANK, sampler="random", max_trials=trials)
    attempts = Attempts(trials, independent_trials(np.vstack(panel).T))

    def evidence_for(trial):
        runs = (simulator.run(market, searched.parameters(trial)) for market in (training, testing))
        before, after = (Period(run.trades, run.equity, run.equity_times) for run in runs)
        measured = (period.measured(ACCOUNT.annualization) for period in (before.then(after), before, after))
        return Evidence(*measured, "clean", "Rules.", attempts)

    peeking = None
    if not trend:
        later = simulator.run_batch(testing, space.parameters(searched.points), returns=True, cores=1).returns
        both = np.hstack([np.vstack(panel), np.nan_to_num(later)])
        peeking = decide(evidence_for(int(np.argmax(both.mean(axis=1) / (both.std(axis=1) + 1e-12))))).verdict
    evidence = evidence_for(searched.ranking[0])
    return Judged(decide(evidence).verdict, peeking, evidence.in_sample.sharpe, evidence, searched.scores.sharpe)


def edge_p_value(seed, days=90, trials=20, permutations=99):
    (simulator, space), market = strategy(), prepared(minutes(seed, 0.0, days), 0, days)
    plan = SearchPlan(space, RANK, "sharpe", "random", trials, seed)
    permuted = permuted_winners(plan, simulator, market, Resampler([market.market], 60), permutations, cores=1)
    return p_value_of(plan.winner_on(simulator, market), permuted)


def percent(flags):
    return f"{100 * np.mean(flags):.1f}%"


def verdict_table(pool, markets):
    print("| True Sharpe | Measured | Best trial's Sharpe above 1 | `supported` | `inconclusive` | `rejected` |")
    print("|---|---|---|---|---|---|")
    rates, notes = {}, []
    for sharpe, trend in TRENDS.items():
        seeds = range(FIRST_SEED * (1 + sharpe), FIRST_SEED * (1 + sharpe) + markets)
        judged = list(pool.map(partial(judge_market, trend=trend), seeds))
        true = np.nan_to_num([one.sharpes for one in judged]).mean(axis=0).max()  # every market has the same trials
        counts = Counter(one.verdict for one in judged)
        shares = [f"{100 * counts[name] / markets:.1f}%" for name in ("supported", "inconclusive", "rejected")]
        lucky = percent([one.best_sharpe > 1 for one in judged])
        print(f"| {sharpe} | {true:.2f} | {lucky} | {' | '.join(shares)} |", flush=True)
        rates[sharpe] = counts["supported"] / markets
        if not trend:
            peeking = percent([one.verdict_if_peeking == "supported" for one in judged])
            worth = np.median([one.evidence.family.independent for one in judged])
            notes.append(f"With no edge and the winner picked on both periods, {peeking} are `supported`.")
            notes.append(f"The 1,000 trials are worth {worth:.0f} independent ones at the median.")
    print("", *notes, sep="\n")
    return rates


def edge_table(pool, markets):
    p_values = np.array(list(pool.map(edge_p_value, range(5 * FIRST_SEED, 5 * FIRST_SEED + markets))))
    levels = (0.05, 0.1, 0.25, 0.5, 0.75)
    print(
        f"\n| `edge_test` p-value on noise, at most | {' | '.join(map(str, levels))} |\n|{'---|' * (1 + len(levels))}"
    )
    print(f"| Share of markets | {' | '.join(percent(p_values <= level + 1e-9) for level in levels)} |")
    uniform = kstest(p_values - 0.005, "uniform").pvalue  # they are multiples of 0.01
    print(f"\nMean {p_values.mean():.3f}; Kolmogorov-Smirnov against uniform, p = {uniform:.2f}.")
    return uniform


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--markets", type=int, default=200, help="for each row")
    markets, started = parser.parse_args().markets, time.perf_counter()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the processes already fill the cores
    judge_market(0, 0.0, 60, 10)  # so that the kernels are compiled once, not by each process
    with ProcessPoolExecutor(available_cores(), multiprocessing.get_context("spawn")) as pool:
        rates, uniform = verdict_table(pool, markets), edge_table(pool, markets)
    seconds, cpu = time.perf_counter() - started, sum(os.times()[:4])
    print(f"{seconds:.0f} s on {available_cores()} cores, {cpu:.0f} CPU-seconds.")
    if rates[0] > 0.05 or rates[3] < 0.8 or uniform < 0.01:
        raise SystemExit("A target was missed: 5% at most with no edge, 80% at least at Sharpe 3, uniform p-values.")


if __name__ == "__main__":
    main()
