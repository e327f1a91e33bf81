"""Tells a provider of columns what many trials are about to ask, so that it can work on them together."""

import contextlib
import copy
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from fastcore.engine._columns import Columns, Values
from fastcore.errors import CodedError
from fastcore.indicators import has_kernel, indicator_columns
from fastcore.tree import Expr, Indicator, walk


class _Noted(Exception):
    """Ends a rehearsal at its first call that has no kernel."""


@lru_cache(maxsize=4096)
def _lacks_kernel(expr: Expr) -> bool:
    return any(isinstance(node, Indicator) and not has_kernel(node.name, {}) for node in walk(expr))


def prefetch(columns: Columns, route: int, expr: Expr, trials: Iterable[Values]) -> None:
    """Rehearse a column for each trial, and pass the calls that it would make to the provider's ``prefetch``."""
    if not (hasattr(columns._provider, "prefetch") and _lacks_kernel(expr)):
        return
    calls: list[tuple[Any, ...]] = []

    def note(name: str, arguments: Any, *rest: Any) -> Any:
        if has_kernel(name, arguments):
            return indicator_columns(name, arguments, *rest)
        calls.append((name, arguments, *rest))
        raise _Noted

    rehearsal = copy.copy(columns)
    rehearsal._provider = note
    for values in trials:
        with contextlib.suppress(_Noted, CodedError):
            rehearsal.column(route, expr, values)
    columns._provider.prefetch(calls)
