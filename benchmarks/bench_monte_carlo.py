"""Both Monte Carlos against Jesse's, on a year of real minutes at 1h with two EMAs and an ATR stop and target.

Set JESSE_MCP_TEST_RAY_SCENARIOS=1000 to time Jesse's whole trade Monte Carlo in place of a sample of it.
"""

import itertools
import os
import re
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from pytest import approx

from benchmarks import jesse_monte_carlo as peer
from benchmarks.strategies import CROSS, ROOMY, VARIED
from benchmarks.support import YEAR_RUN, fastest, second_core, timed
from fastcore.engine import Simulator, prepare_market
from fastcore.market import Account, Market
from fastcore.metrics import Trades
from fastcore.montecarlo import Resampler, simulate_trades, trade_returns
from fastcore.rules import parse_rules
from fastcore.synthetic import synthetic_minutes
from fastcore.threads import available_cores
from jesse_bridge.compiling import compile_source
from jesse_bridge.execution.jobs import BacktestJob, Route
from jesse_bridge.writers.rules_source import write_source
from mcp_app.research.demo_market import RULES
from mcp_app.research.montecarlo.models import CandleArguments
from mcp_app.research.montecarlo.paths import paths_of
from mcp_app.research.montecarlo.tally import OBJECTIVES
from tests.support.clients import configure, stdio_client
from tests.support.ray_cluster import with_loopback_only

SOURCE = write_source(RULES, "Trend")
PROGRAM = parse_rules(RULES)
CORES = min(2, available_cores())
SCENARIOS = 10_000
BALANCES = itertools.count(10_001)  # a new one keeps a call's backtest out of the cache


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


def test_trade_shuffles(compare, direct_jesse, original):
    returns = trade_returns(Trades.from_records(original["trades"]), 10_000)
    jesse, total_return = direct_jesse.call(peer.shuffle_seconds, original["trades"], original["equity_curve"], 200)
    cold, drawn = timed(lambda: simulate_trades(returns, 1, 100_000, cores=1))
    assert drawn.original["total_return"] == approx(total_return)

    one = fastest(lambda: simulate_trades(returns, 1, 100_000, cores=1), 5)
    method = f"the body of Jesse's Ray task; {len(returns)} trades; 100,000 shuffles, Jesse's scaled from 200"
    times = {"cold": cold, "warm": one, "peer": jesse * 100_000}
    compare("Trade shuffles with all metrics, per core", times["peer"] / one, at_least=300, method=method, **times)
    if CORES > 1:
        second_core(compare, "Trade shuffles", lambda cores: simulate_trades(returns, 1, 100_000, cores=cores))


def test_monte_carlo_trades_call(compare, year_server, year, tmp_path, monkeypatch):
    sample = int(os.environ.get("JESSE_MCP_TEST_RAY_SCENARIOS", 100))
    np.savez(tmp_path / "inputs.npz", warmup=year[0], candles=year[1], source=SOURCE, cores=CORES, scenarios=sample)
    monkeypatch.setenv(peer.INPUTS, str(tmp_path / "inputs.npz"))
    jesse = with_loopback_only(peer.whole_call)

    def call():
        return year_server.ok("monte_carlo_trades", **YEAR_RUN, starting_balance=next(BALANCES), cpu_cores=CORES)

    cold, data = timed(call)
    assert (data["num_trades"], sample) == (jesse["trades"], jesse["scenarios"])
    warm = fastest(call, 3)
    seconds = jesse["seconds"] + (1000 - sample) * jesse["per_scenario"]
    method = f"jesse.research.monte_carlo_trades on {CORES} cores, Ray's start included"
    method += f"; {sample} scenarios run, and the rest added at their pace" * (sample != 1000)
    work = "monte_carlo_trades, 1,000 scenarios, whole call with its backtest"
    compare(work, seconds / warm, at_least=30, method=method, cold=cold, warm=warm, peer=seconds)


def test_a_million_trade_scenarios(compare, year_server, client):
    backtest = client.ok("monte_carlo_trades", **YEAR_RUN)["backtest_id"]

    def call():
        data = client.ok("monte_carlo_trades", result_id=backtest, num_scenarios=1_000_000, method="bootstrap")
        assert data["confidence_analysis"]["metrics"]["max_drawdown"]["simulations"]["count"] == 1_000_000

    work, method = "monte_carlo_trades, 1,000,000 scenarios, extra memory", "peak of traced allocations"
    compare(work, peak_megabytes(call), at_most=300, unit="MB", method=method, warm=timed(call)[0])


def test_generating_a_year(compare, direct_jesse, year):
    resampler = Resampler([Market(peer.SYMBOL, year[1], year[0])], 60)
    cold, path = timed(lambda: resampler.bootstrap(24, 0, 0)[0].build())
    assert path.candles.shape == year[1].shape
    warm = fastest(lambda: resampler.bootstrap(24, 0, 1)[0].build(), 20)
    jesse = min(direct_jesse.call(peer.generation_seconds, year[1]) for _ in range(3))
    times = {"cold": cold, "warm": warm, "peer": jesse}
    method = "Jesse's moving block pipeline, in batches of 1,440"
    compare("Generating a bootstrapped year of minutes", jesse / warm, at_least=10, method=method, **times)


@pytest.fixture(scope="module")
def jesse_scenario(direct_jesse, year):
    """The seconds that Jesse takes for one scenario through each of its pipelines: the faster of two."""
    return {
        name: min(direct_jesse.call(peer.scenario_seconds, SOURCE, *year, name) for _ in range(2))
        for name in ("moving_block_bootstrap", "gaussian_noise")
    }


def scenario_runner(warmup, candles, pipeline="moving_block_bootstrap", program=PROGRAM, account=None):
    """Return a function of (count, cores) that generates and simulates scenarios as the tool does."""
    market = Market(peer.SYMBOL, candles, warmup)
    job = BacktestJob("", Account(), (Route(SOURCE, peer.SYMBOL, "1h"),), (market,))
    run = partial(
        paths_of(job, CandleArguments(pipeline=pipeline)).run, Simulator(program), prepare_market(market, "1h", account)
    )
    return lambda count, cores=1: run(range(count), objectives=tuple(OBJECTIVES.values()), returns=True, cores=cores)


@pytest.mark.parametrize(
    ("pipeline", "count", "target"), [("moving_block_bootstrap", 1024, 1000), ("gaussian_noise", 128, 400)]
)
def test_one_candle_scenario(compare, jesse_scenario, original, year, pipeline, count, target):
    simulate = partial(scenario_runner(*year, pipeline), count)
    cold, batch = timed(simulate)
    real = Simulator(PROGRAM).run(prepare_market(Market(peer.SYMBOL, year[1], year[0]), "1h"))
    assert real.metrics["net_profit"] == approx(original["metrics"]["net_profit"])
    assert not batch.failed.any() and batch.trades.mean() > 0.8 * len(original["trades"])
    one, jesse = fastest(simulate, 3), jesse_scenario[pipeline] * count
    method = f"a Jesse backtest through its own pipeline; {count:,} scenarios, Jesse's scaled from the faster of 2"
    work = f"One {pipeline} scenario, generated and simulated, per core"
    compare(work, jesse / one, at_least=target, method=method, cold=cold, warm=one, peer=jesse)
    if CORES > 1:
        second_core(compare, pipeline, simulate)


def test_varied_strategies(compare, direct_jesse, year):
    speed_ups = {}
    for name, strategy in VARIED.items():
        source = strategy if isinstance(strategy, str) else write_source(strategy, "Varied")
        program = compile_source(source).program if source is strategy else parse_rules(strategy)
        simulate = partial(scenario_runner(*year, program=program, account=ROOMY), 128)
        assert not simulate().declined.any(), name
        jesse = direct_jesse.call(peer.scenario_seconds, source, *year, "moving_block_bootstrap", ROOMY.leverage)
        speed_ups[name] = 128 * jesse / timed(simulate)[0]
        print(f"{name}: {speed_ups[name]:,.0f}×")
    method = f"{len(VARIED)} strategies in rules and Python; 128 scenarios of each against one in Jesse, per core"
    compare("One bootstrap scenario, median", np.median(list(speed_ups.values())), at_least=1_000, method=method)
    compare("One bootstrap scenario, slowest", min(speed_ups.values()), method=min(speed_ups, key=speed_ups.get))


def test_monte_carlo_candles_call(compare, direct_jesse, year, year_server):
    def call(count=SCENARIOS, cores=CORES, **more):
        options = {"num_scenarios": count, "starting_balance": next(BALANCES), "cpu_cores": cores} | more
        seconds, data = timed(lambda: year_server.ok("monte_carlo_candles", **YEAR_RUN, **options))
        assert (data["engine"], data["verification"]) == ("compiled", {"checked": 4, "matched": 4})
        return seconds

    def jesse():
        return direct_jesse.call(peer.scenario_seconds, SOURCE, *year, "moving_block_bootstrap") * SCENARIOS / CORES

    costs = {"slippage_bps": 2, "funding": 0.0001, "maker_fee": 0.0002}
    cold, _ = call(100), call(100, costs=costs)
    rounds = [(jesse(), call(), call(costs=costs), call(cores=1), jesse()) for _ in range(2)]
    before, warm, net, one_core, after = np.min(rounds, axis=0).tolist()
    work, seconds = f"monte_carlo_candles, {SCENARIOS:,} bootstrap scenarios", min(before, after)
    method = (
        f"Jesse with its pipeline, scaled from the fastest of 4 runs around the calls and spread perfectly over "
        f"{CORES} cores; cold is a first call of 100"
    )
    times = {"cold": cold, "warm": warm, "peer": seconds}
    compare(f"{work}, whole call with its backtest and checks", seconds / warm, at_least=800, method=method, **times)
    method = "the same call without slippage, funding and a maker fee"
    compare(f"{work}, time net of costs", net / warm, at_most=1.3, method=method, warm=net, peer=warm)
    if CORES > 1:
        method = "the whole call on one core; the faster of 2 each"
        compare(f"{work}, second core", one_core / warm, at_least=1.8, method=method, warm=warm, peer=one_core)


@pytest.mark.parametrize("pipeline", ["moving_block_bootstrap", "gaussian_noise"])
def test_memory_on_ten_years(compare, app, pipeline):
    app.store.add("Synthetic", "SYN-USD", "1m", synthetic_minutes("2010-01-01", 3_670, seed=1))
    run = {
        "strategy": CROSS,
        "symbol": "SYN-USD",
        "timeframe": "1h",
        "start_date": "2010-01-15",
        "end_date": "2020-01-14",
    }
    configure(app.workspace, limits={"max_backtest_days": 4_000})
    earlier = set(psutil.Process().children())
    with stdio_client(app.workspace) as client:
        (server,) = set(psutil.Process().children()) - earlier
        data = client.ok("monte_carlo_candles", **run, pipeline=pipeline, num_scenarios=200)
        status = Path(f"/proc/{server.pid}/status").read_text()
    assert (data["engine"], data["verification"]) == ("compiled", {"checked": 4, "matched": 4})
    peak, method = (
        int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024,
        "the server's peak resident size, without workers",
    )
    compare(f"monte_carlo_candles, {pipeline}, ten years of minutes", peak, at_most=1500, unit="MB", method=method)


def test_candle_scenarios_memory(compare, year_server, client):
    def peak(count, **more):
        return peak_megabytes(lambda: client.ok("monte_carlo_candles", **YEAR_RUN | more, num_scenarios=count))

    method, month = "peak of traced allocations", {"end_date": "2019-01-31"}
    client.ok("monte_carlo_candles", **YEAR_RUN | month, num_scenarios=1)
    compare("monte_carlo_candles, 2,000 scenarios, extra memory", peak(2000), at_most=1000, unit="MB", method=method)
    growth = peak(6000, **month) / peak(2000, **month)
    method += ", 6,000 scenarios of a month against 2,000"
    compare("monte_carlo_candles, memory at three times the scenarios", growth, at_most=1.5, method=method)


def test_candle_scenarios_scale_linearly(compare, year):
    whole, tenth = scenario_runner(*year), scenario_runner(year[0], year[1][: 876 * 60])
    few = fastest(lambda: whole(50), 3)
    for work, ratio in (
        ("ten times the scenarios", fastest(lambda: whole(500), 2) / few),
        ("ten times the candles", few / fastest(lambda: tenth(50), 3)),
    ):
        compare(f"Time of bootstrap scenarios at {work}", ratio, at_most=12, method="one core")
