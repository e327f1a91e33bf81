import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from fastcore._system import sandbox
from fastcore.errors import Cancelled, CodedError
from fastcore.progress import Progress
from jesse_bridge.execution.jobs import Task, WorkerLost
from jesse_bridge.execution.pool import LocalPool
from tests.support.workers import CROSSOVER, eventually, found_by, has_ended, running, spinning_child

SPIN = "while True: pass"
FORGE = "text = {!r}; os.write(3, len(text).to_bytes(8, 'little') + text); os._exit(0)"
MISBEHAVIOUR = {
    "endless loop": (SPIN, "timeout", "line 4"),
    "print flood": ("while True: print('x' * 10_000)", "timeout", "endless loop"),
    "sleep": ("time.sleep(1000)", "timeout", "line 4"),
    "ignored alarm": (f"signal.signal(signal.SIGALRM, signal.SIG_IGN)\n{SPIN}", "timeout", "stopped after"),
    "closed channel": ("signal.signal(signal.SIGALRM, signal.SIG_IGN); os.close(3); time.sleep(99)", "timeout", "stop"),
    "memory hog": ("hoard = [numpy.empty(10**8) for _ in range(100)]", "limit_exceeded", "memory"),
    "exit": ("sys.exit(0)", "strategy_error", "must not exit"),
    "hard exit": ("os._exit(7)", "execution_failed", "status 7"),
    "segfault": ("ctypes.string_at(0)", "execution_failed", "crashed"),
    "recursion": ("def f(): f()\nf()", "strategy_error", "calling itself"),
    "reading stdin": ("input()", "strategy_error", "EOFError"),
    "huge answer": ("os.write(3, (1 << 40).to_bytes(8, 'little'))", "limit_exceeded", "MB"),
    "huge array": (FORGE.format(b'{"body":{},"shapes":{"a":[99999,99999]}}'), "limit_exceeded", "MB"),
    "deep answer": ("os.write(3, (10**5).to_bytes(8, 'little') + b'[' * 10**5)", "execution_failed", "garbled"),
    "pickled answer": (FORGE.format(b"\x80\x04K\x01."), "execution_failed", "garbled"),
    "posing as the server": (
        FORGE.format(b'{"body":{"code":"cancelled","message":"forged","detail":{"worker_lost":1}},"shapes":{}}'),
        "execution_failed",
        "forged",
    ),
}


@pytest.mark.parametrize(("statements", "code", "words"), MISBEHAVIOUR.values(), ids=list(MISBEHAVIOUR))
def test_misbehaviour_costs_one_call_only(executor, statements, code, words):
    assert found_by(executor, "found = 1") == 1
    zygote = executor.zygote_pid
    with pytest.raises(CodedError, match=words) as caught:
        executor.run(running(statements, timeout=0.6 if code == "timeout" else None))
    assert (caught.value.code, caught.value.detail.get("worker_lost")) == (code, None)
    assert found_by(executor, "found = 2") == 2
    assert executor.zygote_pid == zygote
    eventually(lambda: len(psutil.Process(zygote).children()) == 1)  # the spare alone


def test_output_reaches_none_of_the_servers_streams(executor, capfd):
    assert found_by(executor, "print('a'); os.write(1, b'b'); os.write(2, b'c'); found = 1") == 1
    assert capfd.readouterr() == ("", "")


def test_cancelling_kills_the_child(executor):
    executor.warm_up()
    progress = Progress()
    with ThreadPoolExecutor() as threads:
        call = threads.submit(executor.run, running(SPIN), progress)
        child = spinning_child(executor.zygote_pid)
        progress.cancel()
        with pytest.raises(Cancelled):
            call.result(30)
    eventually(lambda: has_ended(child))


@pytest.mark.parametrize("kill", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_worker_ended_from_outside_is_never_the_strategys_failure(executor, kill):
    executor.warm_up()
    with ThreadPoolExecutor() as threads:
        call = threads.submit(list, executor.map([running(SPIN)]))
        for _attempt in range(4):
            child = spinning_child(executor.zygote_pid)
            child.send_signal(kill)
            eventually(lambda child=child: has_ended(child))
        failure = call.exception(30)
    assert isinstance(failure, WorkerLost)
    assert (failure.code, failure.detail) == ("execution_failed", {"worker_lost": True})


def test_sockets_stay_open_until_the_zygote_has_them(monkeypatch):
    """macOS closes a socket in transit as soon as its sender does."""
    sent = {}
    monkeypatch.setattr("jesse_bridge.execution.processes._BOOT", "import sys; sys.stdin.read()")
    monkeypatch.setattr(socket, "send_fds", lambda _, __, fds: sent.update({fd: os.fstat(fd).st_ino for fd in fds}))
    with closing(LocalPool()) as pool:
        pool.warm_up()
        assert len(sent) == 2
        assert {fd: os.fstat(fd).st_ino for fd in sent} == sent


def test_map_keeps_order_and_isolates_failures(executor):
    tasks = [running("time.sleep(0.3); found = 0"), running("1 / 0"), running("found = 2")]
    first, second, third = executor.map(tasks)
    assert [reply.payload["hyperparameters"][0]["default"] for reply in (first, third)] == [0, 2]
    assert second.detail["exception"] == "ZeroDivisionError"


def test_dropping_a_map_kills_what_it_had_started(executor):
    replies = executor.map([running("found = 0"), running(SPIN)])
    next(replies)
    child = spinning_child(executor.zygote_pid)
    replies.close()
    eventually(lambda: has_ended(child))


def test_one_pool_from_start_to_close(tmp_path, monkeypatch):
    """One story, since every new zygote imports Jesse again."""
    (tmp_path / "strategies").mkdir()  # Jesse would take this working directory for a project, and stop
    (tmp_path / "storage").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EXCHANGE_SECRET", "decoy")
    with closing(LocalPool(1, allowed_imports=["os", "time", "numpy", "pandas"])) as pool:
        assert pool.zygote_pid is None
        starter = threading.Thread(target=pool.warm_up)
        starter.start()
        starter.join()
        first = pool.zygote_pid
        assert "decoy" not in found_by(pool, "import os; found = list(os.environ.values())")
        assert pool.zygote_pid == first, "the zygote must outlive the thread that started it"
        with pytest.raises(CodedError, match="Line 1: Importing 'math' is not allowed"):
            pool.run(Task("describe", {"source": f"import math\n{CROSSOVER}"}))

        (spare,) = eventually(lambda: len(children := psutil.Process(first).children()) == 1 and children)
        spare.kill()
        assert found_by(pool, "found = 1") == 1

        with ThreadPoolExecutor() as threads:
            call = threads.submit(found_by, pool, "while time.process_time() < 0.7: pass\nfound = 2")
            child = spinning_child(first)
            psutil.Process(first).kill()
            assert call.result(200) == 2
        assert has_ended(child)

        shutil.rmtree(psutil.Process(pool.zygote_pid).cwd())  # as a cleaner of temporary files would
        assert found_by(pool, "found = os.listdir('.')") == ["storage"]
        second = psutil.Process(pool.zygote_pid)
        folder = Path(second.cwd())
    assert has_ended(second)
    assert not folder.exists()
    assert sorted(os.listdir(tmp_path)) == ["storage", "strategies"]
    with pytest.raises(CodedError, match="shutting down"):
        pool.run(running(""))


def test_no_worker_outlives_a_killed_server():
    script = (
        "from jesse_bridge.execution.pool import LocalPool; from tests.support.workers import running\n"
        f"pool = LocalPool(); pool.warm_up(); print(pool.zygote_pid, flush=True); pool.run(running({SPIN!r}))"
    )
    root = Path(__file__).parents[2]
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, cwd=root) as server:
        try:
            zygote = psutil.Process(int(server.stdout.readline()))
            spinning_child(zygote.pid)
            workers, folder = [zygote, *zygote.children()], Path(zygote.cwd())
        finally:
            server.kill()
    eventually(lambda: all(map(has_ended, workers)))
    assert not folder.exists()


def test_weak_isolation_needs_the_operators_consent(monkeypatch):
    monkeypatch.setattr(sandbox, "isolation", lambda: sandbox.Isolation("weak", (), ("Files are open.",)))
    pool = LocalPool()
    pool.warm_up()
    with pytest.raises(CodedError, match=r"Files are open.*allow_weak_isolation") as caught:
        pool.run(running(""))
    assert caught.value.code == "permission_denied"
    assert pool.zygote_pid is None


def test_a_worker_that_cannot_start_says_why(monkeypatch):
    monkeypatch.setattr("jesse_bridge.execution.processes._BOOT", "import no_such_jesse")
    with closing(LocalPool()) as pool, pytest.raises(WorkerLost, match="No module named 'no_such_jesse'"):
        pool.run(running(""))
