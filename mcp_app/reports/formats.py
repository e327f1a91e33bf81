"""Numbers and names as a reader sees them. What is undefined is a dash, never a zero."""

import math
from collections.abc import Mapping
from typing import Any

from mcp_app.reports.document import Tone

DASH = "–"
_LONGEST = 1e12


def known(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def number(value: Any, digits: int = 2, sign: str = "") -> str:
    if not known(value):
        return DASH
    text = f"{value:{sign}.2e}" if abs(value) >= _LONGEST else f"{value:{sign}z,.{digits}f}"
    return text.replace("-", "−")


def count(value: Any) -> str:
    return number(value, 0)


def counted(value: int, noun: str) -> str:
    return f"{value:,} {noun}{'s' * (value != 1)}"


def some_of(which: str, shown: int, total: int) -> str:
    """What a title adds when something is left out, such as " (the best 8 of 32)"."""
    return f" ({which} {shown:,} of {total:,})" if shown < total else ""


def some_names(joined: str, most: int = 4) -> str:
    """The first few of the names that commas join."""
    names = joined.split(",")
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def amount(value: Any, digits: int = 2, sign: str = "") -> str:
    """Short enough for a phone's column, however large."""
    if not known(value) or abs(value) < 1000:
        return number(value, digits, sign)
    if abs(value) < 1e5:
        return number(value, 0, sign)
    return sign * (value > 0) + compact(float(f"{value:.3g}"))


def percent(value: Any, sign: str = "") -> str:
    return f"{amount(value, 1, sign)}%" if known(value) else DASH


def change(value: Any) -> str:
    return percent(value, "+" if value else "")


def share(fraction: Any) -> str:
    """A share that is small but real, such as a risk of ruin, does not round to nothing."""
    if not known(fraction):
        return DASH
    return "<0.1%" if 0 < fraction < 0.001 else ">99.9%" if 0.999 < fraction < 1 else percent(100 * fraction)


def probability(value: Any) -> str:
    return "<0.001" if known(value) and value < 0.001 else number(value, 3)


def precise(value: Any, digits: int = 5) -> str:
    """Any value, with numbers to a few significant digits whatever their size."""
    if value is None or isinstance(value, bool) or not isinstance(value, int | float):
        return DASH if value is None else str(value)
    if known(value) and abs(value) < 10**digits:
        return f"{value:z,.{digits}g}".replace("-", "−")
    return count(value)


def compact(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < _LONGEST:
            return precise(value / size) + suffix
    return precise(value) if abs(value) < _LONGEST else f"{value:.0e}".replace("-", "−")


def parameters(values: Mapping[str, Any] | None) -> str:
    return ", ".join(f"{name} = {precise(value, 6)}" for name, value in (values or {}).items()) or DASH


def words(name: str) -> str:
    return name.replace("_", " ").capitalize().replace("sharpe", "Sharpe")


def label(text: Any, most: int = 24) -> str:
    """Users' text on one short line, without the control characters that SVG cannot hold."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text)[: most + 1])
    return line if len(line) <= most else f"{line[: most - 1]}…"


def tone_of(value: Any) -> Tone:
    return "plain" if not (known(value) and value) else "good" if value > 0 else "bad"
