"""How long work says how far it is, and learns that it should stop."""

import threading
import time

from fastcore.errors import Cancelled

__all__ = ["Progress"]


class Progress:
    """Thread-safe counters for the current stage of one piece of work. Whoever waits for the work reads them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cancelled = threading.Event()
        self.message = ""
        self.stages = 0
        self.stage_started = time.monotonic()
        self.done = 0.0
        self.total = 0.0

    def stage(self, message: str, total: float = 1) -> None:
        """Begin a stage of ``total`` steps."""
        self.check()
        with self._lock:
            self.message, self.done, self.total = message, 0.0, float(total)
            self.stages += 1
            self.stage_started = time.monotonic()

    def advance(self, steps: float = 1) -> None:
        with self._lock:
            self.done += steps
        self.check()

    def cancel(self) -> None:
        self._cancelled.set()

    @property
    def cancelled(self) -> bool:
        return self._cancelled.is_set()

    def check(self) -> None:
        """Raise ``Cancelled`` if the work is no longer wanted."""
        if self.cancelled:
            raise Cancelled

    def sleep(self, seconds: float) -> None:
        """Wait, but stop at once on cancellation."""
        self._cancelled.wait(seconds)
        self.check()
