"""The chunks of one piece of work, shared out between this machine's threads and other nodes."""

import threading
import time
from collections import deque
from typing import Any

from fastcore.progress import Progress

_OVERDUE_SECONDS = 1.0  # on top of three times what the chunks would have taken here


class Tickets:
    """A chunk's first answer counts. One that is overdue on another node is done again here."""

    def __init__(self, count: int, chunk: int, progress: Progress) -> None:
        self.bounds = [(start, min(start + chunk, count)) for start in range(0, count, chunk)]
        self.answers: dict[int, Any] = {}
        self.over = Progress()  # cancelled once the work has ended, well or badly
        self._progress = progress
        self._waiting = deque(range(len(self.bounds)))
        self._lent: dict[int, tuple[float, int]] = {}  # when, and in a batch of how many
        self._changed = threading.Condition()
        self._local_seconds = 0.0  # of the latest chunk done here

    def take(self) -> int | None:
        """Return a chunk to do here, or ``None`` when there will be no more."""
        with self._changed:
            while not self.over.cancelled and (self._waiting or self._lent):
                self._progress.check()
                if self._waiting:
                    return self._waiting.popleft()
                for ticket, (since, batch) in self._lent.items():
                    if time.monotonic() - since > _OVERDUE_SECONDS + 3 * batch * self._local_seconds:
                        del self._lent[ticket]
                        return ticket
                self._changed.wait(0.05)
        return None

    def lend(self, most: int, borrowers: int) -> list[int]:
        """Batches shrink towards the end, so that everybody finishes together."""
        with self._changed:
            size = min(most, max(1, len(self._waiting) // (2 * borrowers)), len(self._waiting))
            batch = [self._waiting.popleft() for _ in range(size)]
            self._lent |= dict.fromkeys(batch, (time.monotonic(), size))
            return batch

    def give_back(self, batch: list[int]) -> None:
        with self._changed:
            self._waiting.extend(ticket for ticket in batch if self._lent.pop(ticket, None))
            self._changed.notify_all()

    def finish(self, ticket: int, answer: Any, local_seconds: float | None = None) -> None:
        with self._changed:
            self._local_seconds = local_seconds or self._local_seconds
            self._lent.pop(ticket, None)
            self._changed.notify_all()
            if ticket not in self.answers and not self.over.cancelled:
                self.answers[ticket] = answer
                self._progress.advance(self.bounds[ticket][1] - self.bounds[ticket][0])
