"""Why a strategy does not compile."""

from dataclasses import dataclass
from typing import Any

SIMPLIFY = "Compute the value from ta.* indicators, recent slices of self.candles and plain arithmetic."


@dataclass(frozen=True)
class Blocker:
    line: int | None
    reason: str
    rewrite: str  # what to write in its place

    def as_dict(self) -> dict[str, Any]:
        return {"line": self.line, "reason": self.reason, "rewrite": self.rewrite}


class Blocked(Exception):
    """The construct at hand has no exact translation. Without a reason, it follows from one already reported."""

    def __init__(self, reason: str = "", rewrite: str = SIMPLIFY, line: int | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.rewrite = rewrite
        self.line = line


class UnknownEffect(Blocked):
    """May change something, so it blocks the translation even if its value is never used."""


class TooLarge(Exception):
    """The translation has outgrown its limits, and stops altogether."""

    def __init__(self, line: int | None) -> None:
        self.line = line


class Raised(Exception):
    """The strategy's own code raises on this path, so nothing after it runs."""


class Replan(Exception):
    """A container must be made in another way, so this round of evaluation ends at once."""
