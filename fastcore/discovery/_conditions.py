"""A condition of an entry: its text in the rules language and in words, and the numbers that become parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

ALWAYS = "True"


class Number(NamedTuple):
    """A number in a rule, with the range over which ``optimize`` may move it later."""

    name: str
    value: float
    low: float
    high: float
    fitted: bool = True  # false of what needs no data to suggest it: the last bar, or the centre of a scale

    @property
    def declaration(self) -> dict[str, Any]:
        kind = "int" if isinstance(self.value, int) else "float"
        return {"type": kind, "min": self.low, "max": self.high, "default": self.value}

    def near(self) -> list[float]:
        """Values between this rung of the vocabulary's ladder and the next ones."""
        values: set[float]
        if isinstance(self.value, int):
            values = {round(self.value * (1 + step / 50)) for step in range(-10, 11)}
        else:
            values = {rounded(self.value + (self.high - self.low) * step / 20) for step in range(-4, 5)}
        return sorted(value for value in values - {self.value} if self.low <= value <= self.high)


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

    def near(self) -> Iterator["Condition"]:
        """Yield it with one of its numbers moved a little."""
        for at, number in enumerate(self.numbers):
            for value in number.near() if number.fitted else ():
                yield replace(self, numbers=(*self.numbers[:at], number._replace(value=value), *self.numbers[at + 1 :]))


def period(name: str, bars: int, longest: int, shortest: int = 2) -> Number:
    return Number(name, bars, min(max(bars // 3, shortest), bars), max(min(3 * bars, longest), bars), bars > 1)


def rounded(value: float) -> float:
    """Three digits say all that a quantile knows, and keep a rule readable."""
    return float(f"{value:.3g}")
