"""One trial of a sweep: a year of minutes traded hourly on two EMAs, with an ATR stop and target."""

import json
import os
import subprocess
import sys
import time
import tracemalloc
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from benchmarks import raptorbt_sweep
from benchmarks.strategies import BANDS, CROSS, ROOMY, STOP_ENTRY, VARIED, random_trials
from benchmarks.support import second_core, timed
from fastcore.candles import aggregate
from fastcore.engine import Simulator
from fastcore.market import Account, Market
from fastcore.rules import parse_rules
from fastcore.synthetic import synthetic_minutes
from fastcore.threads import available_cores
from jesse_bridge.execution.backtests import run_backtest
from mcp_app.research.demo_market import RULES
from tests.support.differential import Case, difference
from tests.support.translation import translated_case

VECTORBT = Path(__file__).parents[1] / ".benchmarks" / "vectorbt"
# The same trades as a person would write them, so that Jesse computes no indicator more often than it must.
BY_HAND = """
import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy

class ByHand(Strategy):
    def should_short(self):
        self.gap = ta.ema(self.candles, self.hp['fast']) - ta.ema(self.candles, self.hp['slow'])
        return self.gap < 0

    def should_long(self):
        return self.gap > 0

    def go_long(self):
        self.buy = utils.size_to_qty(0.5 * self.balance, self.price), self.price

    def go_short(self):
        self.sell = utils.size_to_qty(0.5 * self.balance, self.price), self.price

    def on_open_position(self, order):
        move = ta.atr(self.candles, 14) * (1 if self.is_long else -1)
        self.stop_loss = self.position.qty, self.position.entry_price - 2 * move
        self.take_profit = self.position.qty, self.position.entry_price + 3 * move
"""
PAIRS = np.random.default_rng(0).permutation([(f, s) for f in range(5, 51) for s in range(20, 201) if f < s])


def trials(count):
    fast, slow = PAIRS[np.arange(count) % len(PAIRS)].T
    return {"fast": fast, "slow": slow}


def sweep(case, count, cores=1):
    """Time everything from raw minutes to objectives, with no indicator cached. Return the seconds and the batch."""
    started = time.process_time()
    batch = Simulator(case.program).run_batch(case.prepared(), trials(count), cores=cores)
    return time.process_time() - started, batch


def best_sweep(*arguments, **options):
    return min(sweep(*arguments, **options)[0] for _ in range(3))


@pytest.fixture(scope="module")
def case(year):
    warmup, candles = year
    return Case(parse_rules(RULES), Market("BTC-USD", candles, warmup), "1h", Account())


def test_a_trial_against_jesse(case, direct_jesse, compare):
    cold, _ = sweep(case, 1)
    simulator, prepared, seconds = Simulator(case.program), case.prepared(), []
    rows = {"BTC-USD": case.market.candles}, {"BTC-USD": case.market.warmup}
    for fast, slow in PAIRS[:3].tolist():
        parameters = {"fast": fast, "slow": slow}
        answer = direct_jesse.backtest([(BY_HAND, "BTC-USD", "1h")], *rows, hyperparameters=parameters)
        profits = [trade["PNL"] for trade in answer["trades"]]
        assert simulator.run(prepared, parameters).trades.pnl == pytest.approx(profits, rel=1e-9)
        seconds.append(answer["seconds"])
    peer, warm = float(np.median(seconds)), best_sweep(case, 3_000) / 3_000
    method = (
        "Jesse's fast mode, the median of 3 of the 3,000 distinct trials; one core, with preparation and indicators"
    )
    compare("One trial with its objective", peer / warm, at_least=3_000, method=method, cold=cold, warm=warm, peer=peer)


def fastest_alternately(*works):
    """Return each work's least processor time and its answer. They take turns, as a shared machine drifts."""
    seconds, answers = np.empty((3, len(works))), []
    for row in seconds:
        answers.clear()
        for place, work in enumerate(works):
            started = time.process_time()
            answers.append(work())
            row[place] = time.process_time() - started
    return zip(seconds.min(axis=0).tolist(), answers, strict=True)


@pytest.mark.parametrize(
    ("work", "rules", "signals", "target"),
    [
        ("An EMA cross with ATR exits", CROSS, raptorbt_sweep.crossings, 10),
        ("A float inside an indicator", BANDS, raptorbt_sweep.band_touches, 2.5),
    ],
    ids=["cross", "bands"],
)
def test_a_trial_against_raptorbt(case, compare, work, rules, signals, target):
    count, random, case = len(PAIRS), np.random.default_rng(0), replace(case, program=parse_rules(rules))
    sets = trials(count) if rules is CROSS else {"n": random.integers(5, 201, count), "k": random.uniform(1, 3, count)}
    bars = aggregate(np.concatenate((case.market.warmup, case.market.candles)), 60)
    (warm, ours), (peer, theirs) = fastest_alternately(
        lambda: Simulator(case.program).run_batch(case.prepared(), sets, cores=1),
        lambda: raptorbt_sweep.sweep(bars, signals(bars, len(case.market.warmup) // 60, sets), rules is CROSS),
    )
    # Jesse's averages start afresh on each window of 240 bars, so slow ones cross a little more often than raptorbt's.
    assert theirs[:, 0].mean() == pytest.approx(ours.trades.mean(), rel=0.15)
    assert np.corrcoef(theirs[:, 0], ours.trades)[0, 1] > 0.95
    method = (
        f"raptorbt {version('raptorbt')} on hourly bars, the engine from raw minutes; {count:,} distinct trials on one "
        "core, with their indicators and Sharpe ratios"
    )
    times = {"warm": warm / count, "peer": peer / count}
    compare(f"{work}: one trial, against raptorbt", peer / warm, at_least=target, method=method, **times)


def test_varied_strategies_against_jesse(case, executor, compare):
    """Each runs 2,000 random trials from raw minutes, between two runs in Jesse."""
    speed_ups = {}
    for name, strategy in VARIED.items():
        if isinstance(strategy, str):
            one = translated_case(strategy, case.market, "1h", ROOMY)
        else:
            one = replace(case, program=parse_rules(strategy), account=ROOMY)
        sets, before = random_trials(one.program, 2_000), run_backtest(executor, one.job())
        assert difference(one.simulate(), before) is None, name
        seconds, batch = timed(
            lambda one=one, sets=sets: Simulator(one.program).run_batch(one.prepared(), sets, cores=1)
        )
        assert not batch.failed.any(), (name, batch.errors)
        peer, warm = (before.seconds + run_backtest(executor, one.job()).seconds) / 2, seconds / len(sets)
        speed_ups[name] = peer / warm
        print(f"{name}: {peer / warm:,.0f}×, {1e6 * warm:,.0f} µs")
        if strategy is STOP_ENTRY:
            work, method = "A trial of Python that re-places a stop entry on each bar", "Jesse's fast mode; one core"
            compare(work, peer / warm, at_least=1_000, method=method, warm=warm, peer=peer)
    method = f"{len(VARIED)} strategies in rules and Python, 2,000 random trials of each on one core"
    compare("A trial against Jesse, median", np.median(list(speed_ups.values())), at_least=1_000, method=method)
    compare("A trial against Jesse, slowest", min(speed_ups.values()), method=min(speed_ups, key=speed_ups.get))


def vectorbt_python():
    python = VECTORBT / "bin" / "python"
    if not (VECTORBT / "ready").exists():
        if not os.environ.get("INSTALL_VECTORBT"):
            pytest.skip("set INSTALL_VECTORBT=1 to install vectorbt into an environment of its own")
        subprocess.run([sys.executable, "-m", "venv", VECTORBT], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "vectorbt", "plotly<6"], check=True)
        (VECTORBT / "ready").touch()
    return python


def test_a_trial_against_vectorbt(case, compare, tmp_path):
    count, bars = 500, aggregate(np.concatenate((case.market.warmup, case.market.candles)), 60)
    np.savez(tmp_path / "sweep.npz", bars=bars, warm=len(bars) - len(case.prepared().bars), pairs=PAIRS[:count])
    command = [vectorbt_python(), "-I", Path(__file__).with_name("vectorbt_sweep.py"), tmp_path / "sweep.npz"]
    theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    # vectorbt sees only hourly bars and cannot re-enter on the bar of an exit, so it makes a fifth fewer trades.
    assert np.mean(theirs["trades"]) == pytest.approx(sweep(case, count)[1].trades.mean(), rel=0.25)
    peer, warm = theirs["seconds"] / count, best_sweep(case, count) / count
    method = f"vectorbt {theirs['version']} on hourly bars, {count} distinct trials in one call; the engine on minutes"
    compare("One trial, against vectorbt", peer / warm, at_least=8, method=method, warm=warm, peer=peer)


@pytest.mark.skipif(available_cores() < 2, reason="needs two cores")
def test_a_second_core(case, compare):
    assert np.array_equal(*(sweep(case, 300, cores)[1].values["sharpe"] for cores in (1, 2)))
    second_core(compare, "A sweep", lambda cores: sweep(case, len(PAIRS), cores))


def test_memory_and_time_as_trials_grow(case, compare):
    def peak(count):
        tracemalloc.start()
        sweep(case, count)
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest / 2**20

    few, many = peak(1_000), peak(10_000)
    compare("Extra memory for 10,000 trials", many, at_most=1024, unit="MB", method="peak of traced allocations")
    compare("Memory for ten times the trials", many / few, at_most=1.2, method="10,000 trials against 1,000")
    growth = sweep(case, 20_000)[0] / best_sweep(case, 2_000)
    compare("Time for ten times the trials", growth, at_most=12, method="20,000 trials against 2,000")


def test_time_as_candles_grow(case, compare):
    rows, warm = synthetic_minutes("2010-01-01", 3_660, seed=1), 14_400
    short, long = (
        Case(case.program, Market("SYN-USD", rows[warm : warm + days * 1440], rows[:warm]), "1h", Account(fee=0))
        for days in (365, 3_650)
    )
    growth = best_sweep(long, 500) / best_sweep(short, 500)
    compare("Time for ten times the candles", growth, at_most=15, method="500 trials on ten synthetic years and on one")
