"""The state of one export: its global variables, its names, and what the reader must be told."""

import math
import re
from collections.abc import Iterable

from fastcore.errors import CodedError
from fastcore.tree import Value

IDENTIFIER = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
TEXT = r'"(?:\\.|[^"\\])*"|//.*'  # a string or a comment
_ATOM = re.compile(r"[\w.]+")
MAX_EXPRESSION = 12_000


def no_pine_form(what: str, remedy: str) -> CodedError:
    return CodedError("invalid_strategy", f"{what} has no Pine form. {remedy}")


def literal(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        printable = "".join(letter if letter.isprintable() else " " for letter in value)
        return '"' + printable.replace("\\", "\\\\").replace('"', '\\"') + '"'
    if value is None or math.isnan(value):
        return "na"
    if math.isinf(value):
        return "1e300" if value > 0 else "-1e300"
    return repr(value if abs(value) < 2**53 else float(value)).replace("e+", "e")


def grouped(text: str) -> str:
    """Parenthesise ``text`` unless it is one name, number, call or subscript."""
    head = _ATOM.match(text)
    depth = 0
    for letter in re.sub(r'"(\\.|[^"\\])*"', "", text[head.end() if head else 0 :]):
        if not depth and letter not in "([":
            return f"({text})"
        depth += (letter in "([") - (letter in ")]")
    return text


def _stem(wanted: str, suffix: str) -> str:
    first, *rest = re.findall("[A-Za-z0-9]+", wanted[:40]) or ["x"]
    return ("x" if first[0].isdigit() else "") + first + "".join(word.capitalize() for word in rest) + suffix


class Sheet:
    def __init__(self) -> None:
        self.differences: dict[str, None] = {}
        self._taken: set[str] = set()
        self._names: dict[str, str] = {}
        self._lines: dict[str, str] = {}
        self._renamed: dict[str, str] = {}

    def note(self, difference: str) -> None:
        self.differences[difference] = None

    def name(self, wanted: str, suffix: str) -> str:
        """A fresh identifier. The suffix keeps it clear of Pine's words and of the script's own."""
        stem = _stem(wanted, suffix)
        name = next(
            name for n in range(1, len(self._taken) + 2) if (name := f"{stem}{n if n > 1 else ''}") not in self._taken
        )
        self._taken.add(name)
        return name

    def keep(self, text: str, hint: str, kind: str = "float") -> str:
        """Compute ``text`` in the global scope on every bar, as Pine's history needs, and return its name."""
        if IDENTIFIER.fullmatch(text) and text != "na":
            return text
        if text not in self._names:
            name = self._names[text] = self.name(hint, "Series")
            self._lines[name] = f"{kind} {name} = {text}"
        return self._names[text]

    def keep_tuple(self, text: str, hints: Iterable[str]) -> list[str]:
        if text not in self._names:
            names = [self.name(hint, "Series") for hint in hints]
            self._names[text] = ", ".join(names)
            self._lines.update(dict.fromkeys(names, f"[{self._names[text]}] = {text}"))
        return self._names[text].split(", ")

    def rename(self, name: str, wanted: str) -> None:
        """Have ``finished`` give a series its author's name, which is known only once it has been written."""
        if name in self._lines and name not in self._renamed and not name.startswith(_stem(wanted, "Series")):
            self._renamed[name] = self.name(wanted, "Series")

    def finished(self, code: str) -> str:
        return re.sub(f"{TEXT}|{IDENTIFIER.pattern}", lambda found: self._renamed.get(found[0], found[0]), code)

    def lines_for(self, code: str) -> list[str]:
        """The global lines that ``code`` needs, in order."""
        needed, lines = set(IDENTIFIER.findall(code)), []
        for name, line in reversed(self._lines.items()):
            if name in needed and line not in lines:
                lines.append(line)
                needed.update(IDENTIFIER.findall(line))
        return lines[::-1]
