"""Both Monte Carlos against Jesse's, on a year of real minutes at 1h with two EMAs and an ATR stop and target.

Set JESSE_MCP_TEST_RAY_SCENARIOS=1000 to time Jesse's whole trade Monte Carlo in place of a sample of it.
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest
from pytest import approx

from benchmarks import jesse_monte_carlo as peer
from fastcore.market import Market
from fastcore.metrics import Trades
from fastcore.montecarlo import Resampler, simulate_trades, trade_returns
from fastcore.threads import available_cores
from jesse_bridge.rules_source import write_source
from mcp_app.demo_market import RULES
from tests.support.real_data import ROOT

SOURCE = write_source(RULES, "Trend")
RUN = {
    "strategy": RULES,
    "symbol": peer.SYMBOL,
    "timeframe": "1h",
    "start_date": "2019-01-01",
    "end_date": "2019-12-31",
}
CORES = min(2, available_cores())
LOOPBACK_ONLY = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
BALANCES = itertools.count(10_001)  # a new one keeps a call's backtest out of the cache


def timed(work, repeats=1):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = work()
        seconds.append(time.perf_counter() - start)
    return answer, min(seconds)


def peak_megabytes(work):
    """The most that Python, NumPy and Numba held at once beyond what they held before."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def original(direct_jesse, year):
    warmup, candles = year
    return direct_jesse.backtest([(SOURCE, peer.SYMBOL, "1h")], {peer.SYMBOL: candles}, {peer.SYMBOL: warmup})


@pytest.fixture
def year_client(app, client, year):
    app.store.add("Bitfinex Spot", peer.SYMBOL, "1m", np.concatenate(year))
    return client


def test_trade_shuffles(compare, direct_jesse, original):
    returns = trade_returns(Trades.from_records(original["trades"]), 10_000)
    jesse, total_return = direct_jesse.call(peer.shuffle_seconds, original["trades"], original["equity_curve"], 200)
    drawn, cold = timed(lambda: simulate_trades(returns, 1, 100_000, cores=1))
    assert drawn.original["total_return"] == approx(total_return)

    one = timed(lambda: simulate_trades(returns, 1, 100_000, cores=1), 5)[1]
    method = f"the body of Jesse's Ray task; {len(returns)} trades; 100,000 shuffles, Jesse's scaled from 200"
    times = {"cold": cold, "warm": one, "peer": jesse * 100_000}
    compare("Trade shuffles with all metrics, per core", times["peer"] / one, at_least=300, method=method, **times)
    if CORES > 1:
        two = timed(lambda: simulate_trades(returns, 1, 100_000, cores=2), 5)[1]
        compare("Trade shuffles, second core", one / two, at_least=1.7, method="against one core", warm=two, peer=one)


def jesses_whole_call(folder, year, scenarios):
    if not shutil.which("unshare") or subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True).returncode:
        pytest.skip("Jesse's Monte Carlo starts Ray, which needs a loopback-only network namespace (unshare -n)")
    np.savez(folder / "year.npz", warmup=year[0], candles=year[1], cores=CORES)
    (folder / "strategy.txt").write_text(SOURCE)
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHONPATH": str(ROOT)}
    command = [*LOOPBACK_ONLY, sys.executable, "-m", peer.__name__, str(scenarios)]
    ended = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr[-2000:]
    return json.loads((folder / "figures.json").read_text())


def test_monte_carlo_trades_call(compare, year_client, year, tmp_path):
    sample = int(os.environ.get("JESSE_MCP_TEST_RAY_SCENARIOS", 200))
    jesse = jesses_whole_call(tmp_path, year, sample)

    def call():
        return year_client.ok("monte_carlo_trades", **RUN, starting_balance=next(BALANCES), cpu_cores=CORES)

    data, cold = timed(call)
    assert (data["num_trades"], sample) == (jesse["trades"], jesse["scenarios"])
    warm = timed(call, 3)[1]
    seconds = jesse["seconds"] + (1000 - sample) * jesse["per_scenario"]
    method = f"jesse.research.monte_carlo_trades on {CORES} cores, Ray's start included"
    method += f"; {sample} scenarios run, and the rest added at their pace" * (sample != 1000)
    work = "monte_carlo_trades, 1,000 scenarios, whole call with its backtest"
    compare(work, seconds / warm, at_least=30, method=method, cold=cold, warm=warm, peer=seconds)


def test_a_million_trade_scenarios(compare, year_client):
    backtest = year_client.ok("monte_carlo_trades", **RUN)["backtest_id"]

    def call():
        data = year_client.ok("monte_carlo_trades", result_id=backtest, num_scenarios=1_000_000, method="bootstrap")
        assert data["confidence_analysis"]["metrics"]["max_drawdown"]["simulations"]["count"] == 1_000_000

    work, method = "monte_carlo_trades, 1,000,000 scenarios, extra memory", "peak of traced allocations"
    compare(work, peak_megabytes(call), at_most=300, unit="MB", method=method, warm=timed(call)[1])


def test_generating_a_year(compare, direct_jesse, year):
    resampler = Resampler([Market(peer.SYMBOL, year[1], year[0])], 60)
    path, cold = timed(lambda: resampler.bootstrap(24, 0, 0)[0].build())
    assert path.candles.shape == year[1].shape
    warm = timed(lambda: resampler.bootstrap(24, 0, 1)[0].build(), 20)[1]
    jesse = min(direct_jesse.call(peer.generation_seconds, year[1]) for _ in range(3))
    times = {"cold": cold, "warm": warm, "peer": jesse}
    method = "Jesse's moving block pipeline, in batches of 1,440"
    compare("Generating a bootstrapped year of minutes", jesse / warm, at_least=10, method=method, **times)
