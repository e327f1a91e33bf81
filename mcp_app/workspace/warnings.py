"""Puts an answer's warnings in the order in which they matter, and folds those that repeat."""

import re
from collections.abc import Iterable

_MOST_ALIKE = 3
_PARTICULARS = re.compile(r"\b[A-Z][A-Z0-9]+(?:[-./][A-Z0-9]+)*\b|[-+]?\d[\d,.:%TZ-]*|'[^']*'|s\b")
# From those that void the figures down to those that say how far to trust them. All others follow.
_GRAVE = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"look-ahead|fell to zero|\bruined\b|differed from jesse|ledger .*(lost|missing)",
        r"compiled engine was not used|no trades|\bsplit\b|delisted|ambiguous",
        r"overfitting|lost money|only \d+ trades|trials failed",
    )
]
_ROUTINE = ("Null where undefined", "Shortened to fit")


def ranked(warnings: Iterable[str]) -> list[str]:
    """Warnings that differ only in symbols, dates and numbers are alike. More than three alike become one."""
    groups: dict[str, list[str]] = {}
    for warning in warnings:
        groups.setdefault(_PARTICULARS.sub("", warning), []).append(warning)
    return [
        warning
        for alike in sorted(groups.values(), key=_rank)
        for warning in (alike if len(alike) <= _MOST_ALIKE else [_folded(alike)])
    ]


def _rank(alike: list[str]) -> tuple[bool, int, bool]:
    gravity = next((place for place, pattern in enumerate(_GRAVE) if pattern.search(alike[0])), len(_GRAVE))
    return alike[0].startswith(_ROUTINE), gravity, len(alike) > _MOST_ALIKE


def _folded(alike: list[str]) -> str:
    symbols = list(dict.fromkeys(name for one in alike[1:] for name in re.findall(r"\b[A-Z0-9]+-[A-Z]+\b", one)))
    where = f", for {', '.join(symbols[:40])}{'…' * (len(symbols) > 40)}" if symbols else ""
    return f"{alike[0]} ({len(alike) - 1} more like this{where}.)"
