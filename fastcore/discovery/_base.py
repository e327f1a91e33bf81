"""Takes the entries of existing rules apart, so that a search can add, drop or swap a condition."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from fastcore.discovery._conditions import ALWAYS, Condition
from fastcore.rules import parse_expression
from fastcore.syntax import parse_python
from fastcore.tree import stage


@dataclass(frozen=True)
class Base:
    """A two-sided base's short conditions are the mirrors of its long ones, paired in the order written."""

    rules: Mapping[str, Any]
    side: str
    conditions: tuple[Condition, ...]
    kept: Mapping[str, list[str]]  # by side: conditions on the account or the parameters, which always stay


def read_base(rules: Mapping[str, Any]) -> Base:
    sides = [side for side in ("long", "short") if rules.get(side)]
    terms = {side: _terms(str(rules[side]["entry"])) for side in sides}
    movable = {side: [one for one in terms[side] if stage(parse_expression(one, rules)) == "market"] for side in sides}
    conditions = tuple(
        Condition("base", _escaped(pair[0]), _escaped(pair[-1]), _escaped(pair[0] if pair[0] != ALWAYS else pair[-1]))
        for pair in zip_longest(*movable.values(), fillvalue=ALWAYS)
    )
    kept = {side: [one for one in terms[side] if one not in (*movable[side], ALWAYS)] for side in sides}
    return Base(rules, sides[0] if len(sides) == 1 else "both", conditions, kept)


def _terms(entry: str) -> list[str]:
    whole = parse_python(" ".join(entry.split()), mode="eval").body
    terms = whole.values if isinstance(whole, ast.BoolOp) and isinstance(whole.op, ast.And) else [whole]
    return [f"({ast.unparse(one)})" if isinstance(one, ast.BoolOp | ast.IfExp) else ast.unparse(one) for one in terms]


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
