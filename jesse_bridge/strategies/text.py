"""A strategy as text, and safe parsing of that text in the server."""

import ast
import json
from dataclasses import dataclass
from typing import Any

from fastcore.errors import CodedError
from fastcore.syntax import parse_python
from jesse_bridge.strategies.bundles import unpack


@dataclass(frozen=True)
class Strategy:
    name: str | None  # None for inline text
    source: str  # what is run and hashed: the code, with any project modules that it imports (see ``bundles``)
    rules: dict[str, Any] | None = None  # what the code was generated from, for as long as it is unedited

    @property
    def code(self) -> str:
        """The text of the strategy's own file."""
        return unpack(self.source).code


def strategy_from_rules(rules: dict[str, Any] | str, name: str | None = None) -> Strategy:
    from fastcore.rules import parse_rules
    from jesse_bridge.writers.rules_source import write_source

    parse_rules(rules)
    document = json.loads(rules) if isinstance(rules, str) else rules
    return Strategy(name, write_source(document, name or "InlineRules"), document)


def parse_code(code: str) -> ast.Module:
    """Parse without running. Anything that Python refuses is an ``invalid_strategy`` with its line."""
    try:
        return parse_python(code)
    except SyntaxError as error:
        line = error.lineno or 1
        raise CodedError("invalid_strategy", f"Line {line}: syntax error: {error.msg}.", line=line) from None
    except (RecursionError, MemoryError):
        raise CodedError("invalid_strategy", "The code is nested too deeply. Split its longest expression.") from None
    except ValueError:
        raise CodedError("invalid_strategy", "The code holds characters that are not text. Remove them.") from None
