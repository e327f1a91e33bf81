"""The connection to Ray, and an agent on each of its live nodes."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fastcore.progress import Progress
from jesse_bridge.execution.cluster.agent import Agent, versions
from jesse_bridge.execution.jobs import WorkerLost

_REFRESH_SECONDS = 5
_POLL_SECONDS = 0.05
_REMEDY = "Start it with `ray start`, with this machine as one of its nodes, or remove ray_address from the settings."


@dataclass(eq=False)
class Node:
    id: str
    address: str
    slots: int
    agent: Any
    is_local: bool  # the server's own
    greeting: Any  # the agent's versions, or the reference that will give them
    busy: int = 0
    tasks_done: int = 0
    chunks_done: int = 0

    def call(self, method: str, *arguments: Any, check: Callable[[], None]) -> Any:
        if not isinstance(self.greeting, dict):
            self.greeting = _wait(self.greeting, check)
        if self.greeting != _VERSIONS:
            message = f"Node {self.address} has {self.greeting}, and this server {_VERSIONS}. Install the same on both."
            raise WorkerLost(message)
        return _wait(getattr(self.agent, method).remote(*arguments), check)

    def end(self, call: str) -> None:
        with suppress(RayError):
            self.agent.end.remote(call)


_VERSIONS = versions()


class Nodes:
    def __init__(self, address: str, pool_options: dict[str, Any]) -> None:
        self._owns_connection = not ray.is_initialized()
        if self._owns_connection:
            _connect(address)
        self._pool_options = pool_options
        self._changed = threading.Condition()
        self._nodes: dict[str, Node] = {}
        self._refreshed = -float("inf")
        self._closed = False

    def live(self) -> list[Node]:
        """Nodes that join are put to work within a few seconds, and one whose agent died gets another."""
        with self._changed:
            if not self._closed and (not self._nodes or time.monotonic() > self._refreshed + _REFRESH_SECONDS):
                found = [each for each in ray.nodes() if each["Alive"] and each["Resources"].get("CPU", 0) >= 1]
                self._nodes = {each["NodeID"]: self._nodes.get(each["NodeID"]) or self._start(each) for each in found}
                self._refreshed = time.monotonic()
            if not self._nodes:
                raise WorkerLost(f"The Ray cluster has no live node with a CPU. {_REMEDY}")
            return list(self._nodes.values())

    def acquire(self, progress: Progress, avoid: set[str]) -> Node:
        """Wait for a free slot on the least loaded node, outside ``avoid`` if there is any other."""
        with self._changed:
            while True:
                progress.check()
                nodes = self.live()
                nodes = [node for node in nodes if node.id not in avoid] or nodes
                node = min(nodes, key=lambda each: each.busy / each.slots)
                if node.busy < node.slots:
                    node.busy += 1
                    return node
                self._changed.wait(_POLL_SECONDS)

    def release(self, node: Node) -> None:
        with self._changed:
            node.busy -= 1
            self._changed.notify()

    def drop(self, node: Node) -> None:
        with self._changed:
            if self._nodes.get(node.id) is node:
                del self._nodes[node.id]
                ray.kill(node.agent)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for node in list(self._nodes.values()):
                self.drop(node)
        if self._owns_connection:
            ray.shutdown()

    def _start(self, facts: dict[str, Any]) -> Node:
        identity, slots = facts["NodeID"], int(facts["Resources"]["CPU"])
        # It reserves no CPU, since it is idle for most of a server's life.
        placed = {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(identity, soft=False)}
        actor: Any = ray.remote(Agent)
        agent = actor.options(max_concurrency=4 * slots + 8, **placed).remote({**self._pool_options, "slots": slots})
        is_local = identity == ray.get_runtime_context().get_node_id()
        return Node(identity, facts["NodeManagerAddress"], slots, agent, is_local, agent.versions.remote())


def _connect(address: str) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        if address != "auto":  # Ray itself would retry a dead address for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=3).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, OverflowError, RuntimeError, RayError) as error:
        message = f"No Ray cluster answers at ray_address, which is host:port or auto ({error}). {_REMEDY}"
        raise WorkerLost(message) from None


def _wait(reference: Any, check: Callable[[], None]) -> Any:
    while True:
        check()
        with suppress(GetTimeoutError):
            return ray.get(reference, timeout=_POLL_SECONDS)
