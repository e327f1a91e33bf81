"""What a strategy prints and logs, kept within bounds."""

import io
from collections import deque

_KEPT_AT_EACH_END = 500
_MAX_LINE = 500


class Transcript(io.TextIOBase):
    """Stands in for stdout. Of a long run it keeps the first lines and the last."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._first: list[str] = []
        self._last: deque[str] = deque(maxlen=_KEPT_AT_EACH_END)
        self._count = 0
        self._unfinished = ""

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        *lines, unfinished = (self._unfinished + text).split("\n")
        self._unfinished = unfinished[:_MAX_LINE]
        for line in lines:
            self.add(line)
        return len(text)

    def add(self, line: str) -> None:
        (self._first if self._count < _KEPT_AT_EACH_END else self._last).append(line[:_MAX_LINE])
        self._count += 1

    def lines(self) -> list[str]:
        dropped = self._count - len(self._first) - len(self._last)
        gap = [f"... {dropped} lines left out ..."] if dropped else []
        lines = [*self._first, *gap, *self._last, *filter(None, [self._unfinished])]
        return [line.encode(errors="replace").decode() for line in lines]


TRANSCRIPT = Transcript()
