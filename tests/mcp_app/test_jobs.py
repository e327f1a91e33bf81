"""Long calls, and what a cancellation, a crash or a full disk does to them."""

import contextlib
import sqlite3
import subprocess
import sys
import threading
import time
import traceback
from contextlib import closing

import psutil
import pytest
from mcp import McpError, types

from fastcore.errors import CodedError
from mcp_app.tools import envelope
from mcp_app.tools.app import App
from tests.support.clients import COMMAND, configure, environment, memory_client, stdio_client
from tests.support.servers import HttpServer, eventually, webhook
from tests.support.strategies import ENDLESS, TWO_EMAS

MARKET = {"symbol": "SYN-USD", "timeframe": "1h"}
RUN = {"strategy": "DemoTrend", **MARKET, "start_date": "2024-02-01", "end_date": "2024-02-20"}
SEARCH = {"strategy": "DemoTrend", **MARKET, "training_start": "2024-02-01", "training_end": "2024-02-20"}
SEARCH |= {"testing_start": "2024-02-21", "testing_end": "2024-02-28", "engine": "jesse", "top": 1}


def busy_descendants(process):
    found = []
    for child in process.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [child] * (child.status() == psutil.STATUS_RUNNING and child.ppid() != process.pid)
    return found


def running_functions():
    return {frame.f_code.co_name for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top)}


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_job_is_joined_seen_and_cancelled_from_another_server(demo_client, workspace, executor):
    endless = RUN | {"strategy": ENDLESS, "wait_seconds": 0}
    job = demo_client.ok("backtest", **endless)
    assert job["status"] == "running" and {"progress", "eta_seconds"} <= job.keys()
    assert demo_client.ok("backtest", **endless)["job_id"] == job["job_id"]
    with closing(App(workspace, executor=executor)) as app, memory_client(app) as other:
        assert other.ok("backtest", **endless)["job_id"] == job["job_id"]
        assert other.ok("status")["jobs"][0]["status"] == "running"
        assert other.ok("job_cancel", job_id=job["job_id"])["status"] == "cancelled"
    assert demo_client.fails("job_get", job_id="job_none")["code"] == "not_found"


def test_a_cancelled_search_stops_the_workers_that_compute_its_indicator(demo_client, app):
    length = {"type": "int", "min": 5, "max": 200, "default": 20}
    slow = {"parameters": {"n": length}, "long": {"entry": "squeeze_momentum(n).momentum > 0", "exit": "bars_held > 3"}}
    search = SEARCH | {"strategy": slow, "engine": "compiled", "sampler": "random", "max_trials": 150}
    job_id = demo_client.ok("optimize", **search, wait_seconds=0)["job_id"]
    eventually(lambda: "prefetch" in running_functions(), 120)
    assert demo_client.ok("job_cancel", job_id=job_id)["status"] == "cancelled"
    assert "prefetch" not in running_functions() and len(app.worker_columns._answers) < 150


def test_a_finished_job_holds_its_envelope_and_posts_to_the_operator(demo_client, workspace):
    with webhook() as (url, posts):
        configure(workspace, notify_url=url)
        job_id = demo_client.ok("backtest", **RUN, wait_seconds=0)["job_id"]
        job = demo_client.ok("job_get", job_id=job_id, wait_seconds=300)
        [post] = eventually(lambda: posts)
    assert job["status"] == post["status"] == "done"
    assert post["content"] == post["text"]  # Discord reads the one, and Slack the other
    assert post["result_id"] == job["result"]["data"]["result_id"] == demo_client.ok("backtest", **RUN)["result_id"]

    failing = RUN | {"strategy": TWO_EMAS.replace("self.trend > 0", "1 / 0"), "wait_seconds": 0}
    job = demo_client.ok("job_get", job_id=demo_client.ok("backtest", **failing)["job_id"])
    assert (job["status"], job["result"]["error"]["code"]) == ("failed", "strategy_error")


def test_the_number_of_running_jobs_is_limited(demo_client, workspace):
    configure(workspace, limits={"max_running_jobs": 1})
    job = demo_client.ok("backtest", **RUN | {"strategy": ENDLESS}, wait_seconds=0)
    assert demo_client.fails("backtest", **RUN)["code"] == "limit_exceeded"
    demo_client.ok("job_cancel", job_id=job["job_id"])


def test_many_waiting_calls_do_not_block_a_cancellation(demo_client):
    job = {"job_id": demo_client.ok("backtest", **RUN | {"strategy": ENDLESS}, wait_seconds=0)["job_id"]}
    waits = [demo_client.portal.start_task_soon(demo_client.session.call_tool, "job_get", job) for _ in range(45)]
    time.sleep(0.5)
    demo_client.ok("job_cancel", **job)
    assert {wait.result(60).structuredContent["data"]["status"] for wait in waits} == {"cancelled"}


def test_a_call_does_not_join_a_job_of_code_that_has_been_edited(demo_client, workspace):
    file = workspace / "strategies" / "by-hand" / "__init__.py"
    file.parent.mkdir()
    file.write_text(ENDLESS)
    run = RUN | {"strategy": "by-hand", "wait_seconds": 0}
    first = demo_client.ok("backtest", **run)["job_id"]
    file.write_text(f"{ENDLESS}\n# edited")
    assert demo_client.ok("backtest", **run)["job_id"] != first


def test_a_shutdown_interrupts_a_job_before_it_closes_what_the_job_uses(app, workspace):
    class Workers:
        def __init__(self, _):
            self.closed = threading.Event()

        def close(self):
            self.closed.set()
            job.finished.wait(5)

    def work(progress):
        while not (progress.cancelled or workers.closed.wait(0.01)):
            pass
        return envelope.failure(CodedError("execution_failed", "Stopped."))

    with closing(App(workspace)) as stopping:
        jobs, workers = stopping.jobs, stopping.service(Workers)
        jobs.detach(job := jobs.start("backtest", "key", work, lambda: None))
    assert app.jobs.describe(job.id)["status"] == "interrupted"


def test_a_job_that_ends_on_a_full_disk_is_saved_once_there_is_room(app, monkeypatch):
    def full(job):
        raise sqlite3.OperationalError("database or disk is full")

    jobs, may_end = app.jobs, threading.Event()
    jobs.detach(job := jobs.start("backtest", "key", lambda _: may_end.wait() and envelope.success({}), lambda: None))
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "_save", full)
        may_end.set()
        job.finished.wait()
    assert eventually(lambda: jobs.describe(job.id)["status"] == "done")


def test_over_stdio_a_first_search_reports_progress_and_a_cancelled_call_kills_its_worker(demo_workspace):
    before = set(psutil.Process().children())
    with stdio_client(demo_workspace) as client:
        [server] = set(psutil.Process().children()) - before
        reports = []

        async def note(progress, total, message):
            reports.append(progress)

        arguments = SEARCH | {"max_trials": 24, "cpu_cores": 2, "wait_seconds": 500}
        answer = client.request("call_tool", "optimize", arguments, None, note)
        assert answer.structuredContent["data"]["trials_completed"] == 24
        assert reports and reports == sorted(set(reports))

        request_id = client.session._request_id
        waiting = client.portal.start_task_soon(client.session.call_tool, "backtest", RUN | {"strategy": ENDLESS})
        [worker] = eventually(lambda: [one for one in busy_descendants(server) if one.cpu_times().user > 0.5])
        assert client.request("send_ping")
        cancel = types.CancelledNotification(params=types.CancelledNotificationParams(requestId=request_id))
        client.request("send_notification", types.ClientNotification(cancel))
        with pytest.raises(McpError, match="cancelled"):
            waiting.result(60)
        assert eventually(lambda: is_gone(worker))
        assert client.ok("backtest", **RUN)["metrics"]["total_trades"] > 0


def test_after_a_crash_the_job_reads_interrupted_no_worker_lives_and_the_search_resumes(demo_client, app, workspace):
    search = SEARCH | {"max_trials": 96, "sampler": "tpe", "seed": 4}
    with closing(HttpServer(workspace)) as server:
        with server.client() as doomed:
            job_id = doomed.ok("optimize", **search, wait_seconds=0)["job_id"]
        eventually(app.ledger.contexts, 120)
        workers = psutil.Process(server.process.pid).children(recursive=True)
        server.process.kill()
    assert workers and eventually(lambda: all(map(is_gone, workers)))
    assert demo_client.ok("job_get", job_id=job_id)["status"] == "interrupted"

    resumed = demo_client.ok("optimize", **search)
    assert "Resumed" in " ".join(resumed["warnings"])
    unbroken = demo_client.ok("optimize", **search | {"engine": "compiled"})
    assert resumed["top_candidates"][0]["parameters"] == unbroken["top_candidates"][0]["parameters"]
    assert resumed["trials"]["family"] == unbroken["trials"]["family"] == unbroken["distinct_trials"] + 1


def test_a_job_is_cancelled_only_when_its_last_caller_leaves(app):
    release, first, second = threading.Event(), lambda: None, lambda: None
    job = app.jobs.start("optimize", "key", lambda _: release.wait(60), first)
    assert app.jobs.start("optimize", "key", None, second) is job
    app.jobs.leave(job, first)
    assert not job.progress.cancelled
    app.jobs.leave(job, second)
    assert job.progress.cancelled
    release.set()


def test_a_full_disk_gives_a_clear_error_and_harms_nothing(demo_client, app):
    first = demo_client.ok("backtest", **RUN)
    with app.records.write() as db:
        db.execute("PRAGMA max_page_count = 1")  # SQLite raises this to the present size, then reports a full disk
    longer = RUN | {"end_date": "2024-06-01"}
    assert "disk is full" in demo_client.fails("backtest", **longer)["message"]
    assert [row["result_id"] for row in demo_client.ok("results_list")["results"]] == [first["result_id"]]
    with app.records.write() as db:
        db.execute("PRAGMA max_page_count = 1000000")
    assert demo_client.ok("backtest", **longer)["trials"]["family"] == 2
    assert app.records.read("PRAGMA integrity_check")[0][0] == "ok"


def test_pruning_keeps_the_trial_count(demo_client, workspace):
    demo_client.ok("backtest", **RUN)
    time.sleep(0.01)
    subprocess.run([*COMMAND, "prune", "--older-than-days", "0"], env=environment(workspace), check=True)
    assert demo_client.ok("results_list")["total"] == 0
    again = demo_client.ok("backtest", **RUN, hyperparameters={"fast": 6})
    assert again["trials"]["family"] == 2
