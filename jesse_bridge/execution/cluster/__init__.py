"""Jesse tasks and compiled work on a Ray cluster. Ray is imported only when the first of them needs it."""

from jesse_bridge.execution.cluster.executor import RayExecutor

__all__ = ["RayExecutor"]
