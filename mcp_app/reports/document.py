"""A report's content, which ``page`` and ``picture`` both lay out. Every string in it is plain text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from matplotlib.axes import Axes

Tone = Literal["good", "bad", "unsure", "plain"]


@dataclass(frozen=True)
class Finding:
    """The answer, for a reader who reads nothing else."""

    title: str
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class KeyFigure:
    label: str
    value: str
    note: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True)
class Chart:
    """``draw`` is called once for each size. Whatever it gives a ``label`` goes into the legend."""

    title: str
    draw: Callable[[Axes], None]
    caption: str = ""
    height: int = 260
    half: bool = False  # shares a row with a neighbour that is half too
    in_picture: bool = True


@dataclass(frozen=True)
class PriceChart:
    """Zoomable in a page, which holds at most one. A picture, or a page without scripts, shows the ``still``."""

    title: str
    markets: Sequence[Mapping[str, Any]]
    still: Chart
    caption: str = ""


@dataclass(frozen=True)
class Table:
    """The first column names the row, and the others are figures, except the ``prose`` ones."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    prose: Sequence[int] = ()
    folded: bool = False
    widths: Sequence[int] = ()  # of the columns, in percent; by default they fit their content


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool | None  # None: it could not be made
    meaning: str
    value: str = ""
    required: bool = True

    @property
    def status(self) -> str:
        return "skipped" if self.passed is None else "passed" if self.passed else "failed"

    @property
    def tone(self) -> Tone:
        return "plain" if self.passed is None else "good" if self.passed else "bad" if self.required else "unsure"


@dataclass(frozen=True)
class Checks:
    title: str
    checks: Sequence[Check]


@dataclass(frozen=True)
class Facts:
    title: str
    facts: Sequence[tuple[str, str]]
    caption: str = ""


@dataclass(frozen=True)
class Passages:
    """Texts, each after its own lead-in, which may be empty."""

    title: str
    passages: Sequence[tuple[str, str]]
    caption: str = ""


@dataclass(frozen=True)
class Log:
    title: str
    lines: Sequence[str]


Block = Chart | PriceChart | Table | Checks | Facts | Passages | Log


@dataclass(frozen=True)
class Document:
    kind: str
    title: str
    about: Sequence[str] = ()
    notice: str = ""  # shown above all else
    finding: Finding | None = None
    figures: Sequence[KeyFigure] = ()
    warnings: Sequence[str] = ()
    blocks: Sequence[Block] = field(default_factory=list)
    footer: str = ""


def in_rows(blocks: Sequence[Block]) -> list[list[Block]]:
    """Pair neighbouring half charts. One that finds no partner takes the whole row."""
    rows: list[list[Block]] = []
    for block in blocks:
        if _is_half(block) and rows and len(rows[-1]) == 1 and _is_half(rows[-1][0]):
            rows[-1].append(block)
        else:
            rows.append([block])
    return [[replace(one, half=len(row) == 2) if isinstance(one, Chart) else one for one in row] for row in rows]


def _is_half(block: Block) -> bool:
    return isinstance(block, Chart) and block.half
