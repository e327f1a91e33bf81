import itertools
import socket
import threading
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
import pytest

from fastcore.errors import Cancelled, CodedError
from fastcore.progress import Progress
from fastcore.spreading import spread_chunks, using_cluster
from jesse_bridge.execution.backtests import run_backtests
from jesse_bridge.execution.cluster import RayExecutor
from jesse_bridge.execution.cluster.tickets import Tickets
from mcp_app.research import demo_market
from mcp_app.tools.app import App
from tests.support.clients import configure, memory_client
from tests.support.ray_cluster import OneMachineCluster, only_other_nodes_work, with_loopback_only
from tests.support.workers import eventually, has_ended, job_of, running, small_market

RUN = {"strategy": demo_market.STRATEGY, "symbol": "SYN-USD", "timeframe": "1h"}
DATES = {"start_date": "2024-02-01", "end_date": "2024-03-31"}
PERIODS = {"training_start": "2024-02-01", "training_end": "2024-02-29"}
PERIODS |= {"testing_start": "2024-03-01", "testing_end": "2024-03-15"}
SEARCH = {"sampler": "random", "max_trials": 60, "seed": 3}
# Each tool's arguments, and the part of its answer that comes from the work that is spread.
CALLS = {
    "optimize": ({**RUN, **PERIODS, **SEARCH}, "top_candidates"),
    "walk_forward": ({**RUN, **DATES, **SEARCH, "training_days": 30, "testing_days": 15}, "periods"),
    "monte_carlo_trades": ({**RUN, **DATES, "num_scenarios": 100_000, "method": "block"}, "confidence_analysis"),
    "monte_carlo_candles": ({**RUN, **DATES, "num_scenarios": 2000, "seed": 3}, "confidence_analysis"),
    "edge_test": ({**RUN, **DATES, **SEARCH, "max_trials": 10, "num_permutations": 20}, "p_value"),
    "discover": (
        {"symbol": "SYN-USD", "timeframe": "1h", **PERIODS, "indicators": [], "max_candidates": 150, "finalists": 1},
        "candidates_dropped",
    ),
}


def test_a_cluster_of_two_nodes():
    """One story, since a cluster is slow to start. Its steps are below, and assert inside the namespace."""
    assert with_loopback_only(the_story) == "finished"


def the_story():
    a_dead_address_fails_quickly()
    machine = OneMachineCluster()
    with closing(demo_app("spread", ray_address=machine.address)) as app, closing(demo_app("local")) as local:
        cluster = app.executor
        assert cluster.slots == 1
        machine.add_node()
        (other,) = eventually(lambda: [node for node in cluster.nodes() if not node.is_local])
        jobs = [job_of(market=MARKET, hyperparameters={"fast": fast}) for fast in range(3, 11)]
        expected = [outcome.trades for outcome in run_backtests(local.executor, jobs)]

        assert [outcome.trades for outcome in run_backtests(cluster, jobs)] == expected
        assert [node.tasks_done > 0 for node in cluster.nodes()] == [True, True]
        assert cluster.stored_bytes == MARKET.candles.nbytes + MARKET.warmup.nbytes

        strategies_stay_confined_and_can_be_cancelled(cluster)
        tools_answer_as_they_do_locally(app, local, other)
        a_scan_equals_the_local_one(cluster, other)
        with patch.dict(other.greeting, jesse="0.1"), pytest.raises(CodedError, match="Install the same on both"):
            other.call("versions", check=Progress().check)
        losing_a_node_loses_nothing(cluster, other, machine.kill_newest_node, jobs, expected)
    return "finished"


MARKET = small_market()


def demo_app(name, **settings):
    Path(name).mkdir()
    configure(name, **settings)
    app = App(Path(name).absolute())
    app.executor.warm_up()
    demo_market.add_demo_market(app.store)
    app.strategies.write(demo_market.STRATEGY, app.strategies.resolve(demo_market.RULES))
    return app


def a_dead_address_fails_quickly():
    with socket.socket() as held, pytest.raises(CodedError, match=r"No Ray cluster answers.*ray start"):
        held.bind(("127.0.0.1", 0))
        RayExecutor(f"127.0.0.1:{held.getsockname()[1]}").run(running(""))


def strategies_stay_confined_and_can_be_cancelled(cluster):
    secret = Path("secret").absolute()
    secret.write_text("42")
    before = [node.tasks_done for node in cluster.nodes()]
    errors = list(cluster.map([running(f"time.sleep(0.3); open({str(secret)!r})")] * 2))
    assert [error.detail["exception"] for error in errors] == ["PermissionError"] * 2
    assert [node.tasks_done - 1 for node in cluster.nodes()] == before

    def sleepers():
        return [each for each in psutil.process_iter(["num_threads", "cmdline"]) if is_the_sleeper(each.info)]

    def is_the_sleeper(facts):
        return facts["num_threads"] == 2 and "worker.zygote" in " ".join(facts["cmdline"] or ())

    progress, found = Progress(), []
    threading.Thread(target=lambda: (found.extend(eventually(sleepers)), progress.cancel())).start()
    with pytest.raises(Cancelled):
        cluster.run(running("threading.Thread(target=time.sleep, args=[99]).start(); time.sleep(99)"), progress)
    eventually(lambda: has_ended(found[0]))


def tools_answer_as_they_do_locally(app, local, other):
    with memory_client(app) as spread_client, memory_client(local) as local_client:
        for tool, (arguments, key) in CALLS.items():
            expected, before = local_client.ok(tool, **arguments), other.chunks_done
            with only_other_nodes_work():
                assert spread_client.ok(tool, **arguments)[key] == expected[key], tool
            assert other.chunks_done > before, tool


def a_scan_equals_the_local_one(cluster, other):
    from fastcore.pairs import scan_pairs

    prices = np.cumsum(np.random.default_rng(0).normal(0, 0.01, (30, 5000)), axis=1)
    expected, before = scan_pairs(prices), other.chunks_done
    with using_cluster(cluster), only_other_nodes_work():
        assert scan_pairs(prices).statistic.tolist() == expected.statistic.tolist()
    assert other.chunks_done > before


def losing_a_node_loses_nothing(cluster, other, kill_other_node, jobs, expected):
    def slow_squares(start, stop):
        time.sleep(0.05)
        return [index * index for index in range(start, stop)]

    def kill_it_in_mid_job():
        before = other.chunks_done
        eventually(lambda: other.chunks_done > before and other.busy)
        kill_other_node()
        killed.set()

    killed, outcomes, progress = threading.Event(), [], Progress()
    supply = itertools.chain.from_iterable(iter(lambda: None if killed.is_set() else jobs, None))
    backtests = threading.Thread(target=lambda: outcomes.extend(run_backtests(cluster, supply)))
    backtests.start()
    threading.Thread(target=kill_it_in_mid_job).start()
    with using_cluster(cluster):
        squares = spread_chunks(slow_squares, 300, 3, progress=progress)
    assert killed.is_set()
    assert (list(itertools.chain(*squares)), progress.done) == ([index * index for index in range(300)], 300)
    backtests.join()
    assert [outcome.trades for outcome in outcomes] == expected * (len(outcomes) // len(jobs)) != []
    assert other not in cluster.nodes()


def test_a_chunk_that_is_overdue_or_given_back_is_done_here_and_counted_once(monkeypatch):
    monkeypatch.setattr("jesse_bridge.execution.cluster.tickets._OVERDUE_SECONDS", 0.01)
    progress = Progress()
    tickets = Tickets(5, 2, progress)
    stuck, failed = tickets.lend(1, 1), tickets.lend(1, 1)
    tickets.give_back(failed)
    order = []
    while (ticket := tickets.take()) is not None:
        order.append(ticket)
        tickets.finish(ticket, "here")
    tickets.finish(stuck[0], "late")
    assert (order, set(tickets.answers.values()), progress.done) == ([2, 1, 0], {"here"}, 5)
