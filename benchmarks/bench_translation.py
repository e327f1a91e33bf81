"""Python strategies, translated: against the same strategy as rules, and against Jesse over the whole corpus."""

import time

import numpy as np

from benchmarks.bench_engine import RULES, sweep
from benchmarks.strategies import random_trials
from fastcore.engine import Simulator
from fastcore.market import Account, Market
from fastcore.rules import parse_rules
from jesse_bridge.compiling import compile_source
from jesse_bridge.execution.backtests import run_backtest
from jesse_bridge.translate import Route, Routing, translate
from tests.support.differential import Case, difference
from tests.support.translation import ACCOUNTS, CORPUS, prepared_with_workers, translated_case

DAYS = 90
TRIALS = 200


def test_a_translated_strategy_against_rules(year, compare):
    market = Market("BTC-USD", year[1], year[0])
    rules, python = (
        Case(program, market, "1h", Account())
        for program in (parse_rules(RULES), compile_source(CORPUS["ema_bracket"]).program)
    )
    assert np.array_equal(*(sweep(case, 200)[1].values["sharpe"] for case in (rules, python)))
    peer, warm = np.min([[sweep(case, 2_000)[0] / 2_000 for case in (rules, python)] for _ in range(3)], axis=0)
    method = "the same strategy as rules: 2,000 distinct trials on a year of minutes at 1h"
    compare("A translated trial's time, against rules", warm / peer, at_most=1.5, method=method, warm=warm, peer=peer)


def test_the_corpus_against_jesse(year, executor, compare):
    rows = np.concatenate(year)
    start = 40 * 1440  # 240 bars of four hours
    market = Market("BTC-USD", rows[start : start + DAYS * 1440], rows[:start])
    speed_ups, translating = {}, []
    for name, source in CORPUS.items():
        started = time.process_time()
        translate(Routing((Route(source),)))
        translating.append(time.process_time() - started)
        case = translated_case(source, market, "1h", ACCOUNTS.get(name))
        simulator, outcome = Simulator(case.program), run_backtest(executor, case.job())
        assert difference(simulator.run(prepared_with_workers(case, executor)), outcome) is None, name
        prepared, trials = prepared_with_workers(case, executor), random_trials(case.program, TRIALS)
        started = time.perf_counter()
        batch = simulator.run_batch(prepared, trials, cores=1)
        speed_ups[name] = outcome.seconds * TRIALS / (time.perf_counter() - started)
        assert not batch.failed.any(), (name, batch.errors)
        print(f"{name}: {speed_ups[name]:,.0f}×, Jesse {outcome.seconds:.2f} s")
    method = (
        f"one run of Jesse's fast mode against {TRIALS} trials with their indicators, for each of {len(CORPUS)} Python "
        f"strategies, on {DAYS} days of minutes at 1h; one core. Trials repeat where a strategy has no hyperparameters"
    )
    compare("A translated trial, median", np.median(list(speed_ups.values())), at_least=1_000, method=method)
    swept = [ratio for name, ratio in speed_ups.items() if compile_source(CORPUS[name]).program.parameters]
    method = f"the {len(swept)} of those strategies that have hyperparameters, drawn at random for each trial"
    compare("A translated trial, median with distinct trials", np.median(swept), at_least=1_000, method=method)
    compare("A translated trial, slowest", min(speed_ups.values()), method=f"{min(speed_ups, key=speed_ups.get)}.py")
    compare("Translating a strategy, median", 1e3 * np.median(translating), unit="ms")
