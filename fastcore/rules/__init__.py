"""JSON rules: a strategy as data. The text is parsed, never executed."""

from fastcore.rules._constraints import Constraints, parse_constraints
from fastcore.rules._doubts import rule_warnings
from fastcore.rules._lowering import parse_expression, parse_rules
from fastcore.rules._portfolio import NEAR_PRICE as NEAR_PRICE
from fastcore.rules._portfolio import Allotment, share_wallet

__all__ = [
    "Allotment",
    "Constraints",
    "parse_constraints",
    "parse_expression",
    "parse_rules",
    "rule_warnings",
    "share_wallet",
]
