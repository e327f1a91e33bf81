"""A real Ray cluster on one machine. Ray looks up outside addresses as it starts, so it only ever sees loopback."""

import importlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest

from jesse_bridge.execution.cluster.tickets import Tickets
from tests.support.real_data import ROOT
from tests.support.workers import eventually

_NODE = {"num_cpus": 1, "object_store_memory": 200 << 20}
# A process namespace too, so that nothing of Ray's survives the command.
_UNSHARE = ["--net", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", 'ip link set lo up && "$@"', "-"]


def with_loopback_only(function, timeout=400):
    """Call a module-level function in a namespace with no network but loopback, and return its JSON answer."""
    options = (["unshare", *user, *_UNSHARE] for user in ([], ["--map-root-user"]) if shutil.which("unshare"))
    prefix = next(
        (each for each in options if not subprocess.run([*each, "true"], capture_output=True).returncode), None
    )
    if not prefix:
        pytest.skip("Ray needs a loopback-only network namespace (unshare and ip)")
    with tempfile.TemporaryDirectory(prefix="ray") as folder:  # short, since Ray puts sockets in it
        variables = {"PYTHONPATH": str(ROOT), "RAY_TMPDIR": folder, "RAY_USAGE_STATS_ENABLED": "0", "TMPDIR": folder}
        command = [*prefix, sys.executable, "-m", __name__, function.__module__, function.__name__]
        ended = subprocess.run(
            command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=timeout
        )
        assert ended.returncode == 0, ended.stderr[-3000:]
        return json.loads(Path(folder, "answer.json").read_text())


class OneMachineCluster:
    """Starts with a head node, which is also the server's. Each node has one CPU."""

    def __init__(self):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "call this through with_loopback_only()"
        from ray.cluster_utils import Cluster

        head = {**_NODE, "include_dashboard": False}
        self._cluster = Cluster(initialize_head=True, head_node_args=head, shutdown_at_exit=False)
        self.address = self._cluster.address

    def add_node(self):
        self._newest = self._cluster.add_node(**_NODE)

    def kill_newest_node(self):
        self._newest.kill_all_processes(check_alive=False, allow_graceful=False)


def only_other_nodes_work():
    """Keep this machine's threads idle, so that every chunk is known to have been done on the other node."""

    def wait_for_the_rest(tickets):
        eventually(lambda: len(tickets.answers) == len(tickets.bounds), 150)

    return patch.object(Tickets, "take", wait_for_the_rest)


if __name__ == "__main__":
    answer = getattr(importlib.import_module(sys.argv[1]), sys.argv[2])()
    Path("answer.json").write_text(json.dumps(answer))
    os._exit(0)  # the namespace ends Ray far sooner than its own shutdown does
