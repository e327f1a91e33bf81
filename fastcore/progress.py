"""How long work says how far it is, and learns that it should stop."""

import threading
import time

from fastcore._system.compilation import is_compiling
from fastcore.errors import Cancelled

__all__ = ["Progress"]


class Progress:
    """Thread-safe counters for the current stage of one piece of work. Whoever waits for the work reads them.

    >>> progress = Progress()
    >>> progress.stage("Counting", total=4)
    >>> progress.advance(3)
    >>> progress.message, progress.share
    ('Counting', 0.75)
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cancelled = threading.Event()
        self.cancel_flag = bytearray(1)  # for compiled loops, which can read memory but cannot ask
        self.message = ""
        self.stages = 0
        self.stage_started = time.monotonic()
        self.done = 0.0
        self.total = 0.0
        self._expected_seconds: float | None = None

    def stage(self, message: str, total: float = 1, expected_seconds: float | None = None) -> None:
        """Begin a stage of ``total`` steps, with a guess at its length if there is one."""
        self.check()
        with self._lock:
            self.message, self.done, self.total = message, 0.0, float(total)
            self._expected_seconds = expected_seconds
            self.stages += 1
            self.stage_started = time.monotonic()

    def advance(self, steps: float = 1) -> None:
        """Count steps of this stage as done, and ``check``."""
        with self._lock:
            self.done += steps
        self.check()

    @property
    def status(self) -> str:
        """The stage's message, and why it stands still if kernels are being compiled."""
        waiting = " (compiling kernels, which only the first use after an install does)" * is_compiling()
        return f"{self.message}{waiting}".strip()

    @property
    def share(self) -> float:
        """How much of this stage is done, from 0 to 1."""
        return min(self.done / self.total, 1.0) if self.total else 0.0

    @property
    def eta_seconds(self) -> float | None:
        """The time left in this stage. Its first steps pay for starting up, so the guess weighs in until a tenth."""
        share, elapsed = self.share, time.monotonic() - self.stage_started
        if self._expected_seconds is None:
            return elapsed * (1 - share) / share if share else None
        guessed = max(0.1 - share, 0.0)
        return (1 - share) * (elapsed + guessed * self._expected_seconds) / (share + guessed)

    def cancel(self) -> None:
        """Ask the work to stop. Any thread may."""
        self._cancelled.set()
        self.cancel_flag[0] = 1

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
