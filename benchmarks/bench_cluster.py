"""The overhead of a real two-node Ray cluster on this machine, and what it suggests for 100 cores."""

import statistics
import time
from contextlib import closing

import numpy as np

from fastcore.engine import Simulator, prepare_market
from fastcore.rules import parse_rules
from fastcore.spreading import using_cluster
from jesse_bridge.execution.backtests import run_backtest
from jesse_bridge.execution.cluster import RayExecutor
from jesse_bridge.execution.pool import LocalPool
from mcp_app.research.demo_market import RULES
from tests.support.ray_cluster import OneMachineCluster, only_other_nodes_work, with_loopback_only
from tests.support.strategies import TWO_EMAS
from tests.support.workers import job_of, running, small_market

CORES = 100
TRIALS = 3000
SETTING = "two nodes on one machine, a year of synthetic minutes at 1h"


def costs(action, rounds):
    """Return the last answer, and the median seconds of the wall clock and of this process's CPU."""
    walls, cpus = [], []
    for _ in range(rounds):
        wall, cpu = time.perf_counter(), time.process_time()
        answer = action()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    return answer, statistics.median(walls), statistics.median(cpus)


def measure():
    market = small_market(days=365, warm_up_days=10)
    job, nothing = job_of(TWO_EMAS, market), running("")
    machine = OneMachineCluster()
    machine.add_node()
    with closing(LocalPool(1)) as local:
        cluster = RayExecutor(machine.address, spread_after=0)
        local.warm_up()
        _, cold, _ = costs(lambda: list(cluster.map([nothing] * 2)), 1)
        figures = {"cold": cold}
        for name, executor in {"local": local, "ray": cluster}.items():
            figures[f"{name} empty"] = costs(lambda executor=executor: executor.run(nothing), 21)[1]
        expected, figures["local backtest"], _ = costs(lambda: run_backtest(local, job), 3)
        outcome, figures["ray backtest"], figures["server backtest"] = costs(lambda: run_backtest(cluster, job), 3)
        assert outcome.trades == expected.trades

        simulator, generator = Simulator(parse_rules(RULES)), np.random.default_rng(0)
        ranges = RULES["parameters"].items()
        trials = {name: generator.integers(spec["min"], spec["max"], TRIALS) for name, spec in ranges}

        def search(cores=None):
            return simulator.run_batch(prepare_market(market, "1h"), trials, cores=cores).values["sharpe"]

        expected, figures["local trials"], _ = costs(lambda: search(cores=1), 3)
        with using_cluster(cluster), only_other_nodes_work():
            sharpes, figures["ray trials"], figures["server trials"] = costs(search, 3)
        np.testing.assert_array_equal(sharpes, expected)
    return figures


def estimate(local, remote, server):
    """Speed-up over one core: bounded by the nodes' own overhead, and by the server's share, which is serial."""
    return min(CORES * local / max(remote, local), local / server)


def test_cluster_overhead(compare):
    figures = with_loopback_only(measure)
    added = (figures["ray empty"] - figures["local empty"]) * 1000
    times = {"cold": figures["cold"], "warm": figures["ray empty"], "peer": figures["local empty"]}
    compare("Ray's overhead on a task", added, unit="ms", method="an empty task, against the local pool", **times)
    for kind, work in {"backtest": "Jesse backtests", "trials": f"{TRIALS:,} compiled trials"}.items():
        local, remote, server = (figures[f"{where} {kind}"] for where in ("local", "ray", "server"))
        method = f"one core through Ray against one local core; {SETTING}"
        compare(f"{work} through Ray, time taken", remote / local, method=method, warm=remote, peer=local)
        method = f"not measured; the server spent {server * 1000:.0f} ms of CPU on {local:.2f} s of work"
        compare(f"ESTIMATE: {work} on {CORES} cores, over one", estimate(local, remote, server), method=method)
