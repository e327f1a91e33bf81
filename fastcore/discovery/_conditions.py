"""A condition of an entry: its text in the rules language and in words, and the numbers that become parameters."""

from dataclasses import dataclass
from typing import Any, NamedTuple

ALWAYS = "True"


class Number(NamedTuple):
    """A number in a rule, with the range over which ``optimize`` may move it later."""

    name: str
    value: float
    low: float
    high: float

    @property
    def declaration(self) -> dict[str, Any]:
        kind = "int" if isinstance(self.value, int) else "float"
        return {"type": kind, "min": self.low, "max": self.high, "default": self.value}


@dataclass(frozen=True)
class Condition:
    """``rule``, ``mirror`` and ``words`` hold each of the numbers as ``{name}``.

    The mirror is the same condition on a chart that is upside down. One that has none serves a single side.
    """

    topic: str
    rule: str
    mirror: str | None
    words: str
    numbers: tuple[Number, ...] = ()

    def filled(self, text: str) -> str:
        return text.format_map({number.name: number.value for number in self.numbers})


def period(name: str, bars: int, longest: int, shortest: int = 2) -> Number:
    return Number(name, bars, min(max(bars // 3, shortest), bars), max(min(3 * bars, longest), bars))


def rounded(value: float) -> float:
    """Three digits say all that a quantile knows, and keep a rule readable."""
    return float(f"{value:.3g}")
