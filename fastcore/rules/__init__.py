"""JSON rules: a strategy as data. The text is parsed, never executed."""

from fastcore.rules._constraints import Constraints, parse_constraints
from fastcore.rules._doubts import rule_warnings
from fastcore.rules._lowering import parse_rules

__all__ = ["Constraints", "parse_constraints", "parse_rules", "rule_warnings"]
