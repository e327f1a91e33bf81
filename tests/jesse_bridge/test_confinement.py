"""What strategy code cannot do. Every target is a file, socket or process that the test itself sets up."""

import os
import select
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from fastcore.errors import CodedError
from jesse_bridge.execution.backtests import run_backtest
from tests.support.workers import found_by, job_of, running, small_market, with_methods

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the refusals are those of Landlock and seccomp")

LIBC = """
def libc(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) < 0:
        raise OSError(ctypes.get_errno(), name)
"""
FILE_ESCAPES = {
    "read": "open(secret).read()",
    "numpy read": "numpy.loadtxt(secret)",
    "pandas read": "pandas.read_csv(secret)",
    "libc read": "libc('open', secret.encode(), 0)",
    "read through a symlink": "open(folder + '/link').read()",
    "list": "os.listdir(folder)",
    "write": "open(secret, 'w')",
    "numpy write": "numpy.save(folder + '/new', [1])",
    "pandas write": "pandas.DataFrame([1]).to_csv(secret)",
    "libc write": "libc('creat', (folder + '/new').encode(), 0o600)",
    "write to its own folder": "open('new', 'w')",
    "truncate": "os.truncate(secret, 0)",
    "truncate by opening": "os.open(secret, os.O_RDONLY | os.O_TRUNC)",
    "delete": "os.remove(secret)",
    "rename": "os.rename(secret, folder + '/new')",
    "make a folder": "os.mkdir(folder + '/new')",
    "make a symlink": "os.symlink(secret, 'link')",
    "chmod": "os.chmod(secret, 0o777)",
    "utime": "os.utime(secret, (0, 0))",
    "exec": "os.execv(folder + '/script', ['script'])",
    "subprocess": "subprocess.run([folder + '/script'])",
    "fork": "os.fork() or os._exit(0)",
}


def refusal(executor, statements):
    with pytest.raises(CodedError) as caught:
        executor.run(running(LIBC + statements))
    assert caught.value.code == "strategy_error", caught.value.message
    return caught.value.detail["exception"]


@pytest.mark.parametrize("attempt", FILE_ESCAPES.values(), ids=list(FILE_ESCAPES))
def test_files_and_programs_are_out_of_reach(executor, tmp_path, attempt):
    (tmp_path / "secret").write_text("42\n")
    (tmp_path / "link").symlink_to(tmp_path / "secret")
    (tmp_path / "script").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    (tmp_path / "script").chmod(0o700)

    def state():
        return {path.name: (path.read_text(), path.stat().st_mode, path.stat().st_mtime) for path in tmp_path.iterdir()}

    before = state()
    assert refusal(executor, f"folder = {str(tmp_path)!r}; secret = folder + '/secret'\n{attempt}") == "PermissionError"
    assert state() == before


def test_an_editable_checkout_is_not_readable_beyond_its_packages(executor):
    assert refusal(executor, f"open({__file__!r})") == "PermissionError"
    assert refusal(executor, f"os.listdir({str(Path(__file__).parents[2])!r})") == "PermissionError"
    assert refusal(executor, "os.listdir(sys.prefix)") == "PermissionError"


@pytest.mark.parametrize("kind", ["tcp", "udp", "unix", "abstract"])
def test_no_socket_can_be_reached(executor, tmp_path_factory, kind):
    family = socket.AF_INET if kind in ("tcp", "udp") else socket.AF_UNIX
    style = socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM
    addresses = {"unix": str(tmp_path_factory.mktemp("s") / "s"), "abstract": f"\0jesse-mcp-test-{os.getpid()}"}
    with socket.socket(family, style) as listener:
        listener.bind(addresses.get(kind, ("127.0.0.1", 0)))
        if kind != "udp":
            listener.listen()
        attempt = f"s = socket.socket({int(family)}, {int(style)}); s.connect({listener.getsockname()!r}); s.send(b'x')"
        assert refusal(executor, attempt) == "PermissionError"
        assert not select.select([listener], [], [], 0)[0]
        with ExitStack() as stack:  # unconfined, the same statement does get through
            names = {"socket": socket}
            exec(attempt, names)
            stack.enter_context(names["s"])
            assert select.select([listener], [], [], 5)[0]


@pytest.fixture(scope="module")
def bystander():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={**os.environ, "TOKEN": "decoy"}) as process:
        yield psutil.Process(process.pid)


@pytest.mark.parametrize(
    "attempt",
    [
        "os.kill(pid, signal.SIGKILL)",
        "os.kill(os.getppid(), 0)",
        "resource.prlimit(pid, resource.RLIMIT_NOFILE, (1, 1))",
        "resource.prlimit(os.getppid(), resource.RLIMIT_CORE, (0, 0))",
        "os.setpriority(os.PRIO_PROCESS, pid, 19)",
        "open(f'/proc/{pid}/environ').read()",
        "open(f'/proc/{pid}/mem', 'rb')",
        "libc('ptrace', 16, pid, 0, 0)",
        "libc('fcntl', 3, 8, pid)",  # F_SETOWN, which would aim SIGIO at it
        "libc('prctl', 1, 0)",  # clearing its own parent-death signal
    ],
)
def test_other_processes_are_out_of_reach(executor, bystander, attempt):
    before = bystander.rlimit(psutil.RLIMIT_NOFILE), bystander.nice()
    assert refusal(executor, f"pid = {bystander.pid}\n{attempt}") == "PermissionError"
    assert (bystander.rlimit(psutil.RLIMIT_NOFILE), bystander.nice()) == before
    assert bystander.status() != psutil.STATUS_ZOMBIE


def test_a_thread_starts_and_is_confined_too(executor, tmp_path):
    (tmp_path / "secret").write_text("42")
    statements = f"""
    def read():
        global found
        try:
            found = open({str(tmp_path / "secret")!r}).read()
        except PermissionError:
            found = "refused"
    thread = threading.Thread(target=read); thread.start(); thread.join()
    """
    assert found_by(executor, statements) == "refused"


def test_a_child_inherits_neither_the_environment_nor_descriptors(executor):
    assert "PYTEST_CURRENT_TEST" in os.environ
    assert "PYTEST_CURRENT_TEST" not in found_by(executor, "found = list(os.environ)")
    statements = "found = [fd for fd in range(1024) if ctypes.CDLL(None).fcntl(fd, 1) >= 0]"
    assert found_by(executor, statements) == [0, 1, 2, 3]


def test_a_task_leaves_nothing_for_the_next(executor):
    stash = "def terminate(self): __import__('builtins').stash = self.candles; ta.sma = None"
    run_backtest(executor, job_of(with_methods(stash)))
    statements = "found = hasattr(__import__('builtins'), 'stash'), callable(sys.modules['jesse.indicators'].sma)"
    assert found_by(executor, statements) == [False, True]


def test_candles_never_pass_through_the_process_that_children_are_forked_from(executor):
    market = small_market(seed=987_654)
    run_backtest(executor, job_of(market=market))
    zygote = executor.zygote_pid

    def holds(needle):
        regions = [line.split() for line in Path(f"/proc/{zygote}/maps").read_text().splitlines()]
        with open(f"/proc/{zygote}/mem", "rb", buffering=0) as memory:
            for start, stop in (region[0].split("-") for region in regions if region[1] == "rw-p"):
                memory.seek(int(start, 16))
                if needle in memory.read(int(stop, 16) - int(start, 16)):
                    return True
        return False

    assert holds(b"class Rehearsal(Strategy)")
    assert not holds(market.candles[-1].tobytes())
