"""Conditions that a set of parameter values must meet to be worth running."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcore.errors import InvalidInput
from fastcore.rules._document import MAX_NAMES, invalid
from fastcore.rules._expressions import ExpressionReader
from fastcore.tree import Apply, Choose, Const, Expr, Param, Parameter, stage, walk

_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "floordiv": np.floor_divide,
    "mod": np.mod, "pow": np.power, "neg": np.negative, "abs": np.abs, "int": np.trunc,
    "min": np.minimum, "max": np.maximum, "and": np.logical_and, "or": np.logical_or, "not": np.logical_not,
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
    "eq": np.equal, "ne": np.not_equal,
}  # fmt: skip


@dataclass(frozen=True)
class Constraints:
    """Made by ``parse_constraints``. With no conditions, it allows everything."""

    texts: tuple[str, ...] = ()
    _conditions: tuple[Expr, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.texts)

    def allows(self, columns: Mapping[str, ArrayLike]) -> NDArray[np.bool_]:
        """Say which sets meet every condition. ``columns`` has each parameter's values, or one value for all sets."""
        allowed = np.ones(np.broadcast_shapes(*map(np.shape, columns.values())), bool)
        for condition in self._conditions:
            allowed &= _holds(condition, columns)
        return allowed

    def broken(self, values: Mapping[str, Any]) -> list[str]:
        """Return the conditions that one set breaks. Those that name a parameter left out of it are not judged."""
        return [
            text
            for text, condition in zip(self.texts, self._conditions, strict=True)
            if all(node.name in values for node in walk(condition) if isinstance(node, Param))
            and not _holds(condition, values)
        ]

    def unsatisfiable(self, columns: Mapping[str, ArrayLike]) -> InvalidInput:
        """Return the error for ``columns`` of which none is allowed. It names the conditions to blame."""
        pairs = zip(self.texts, self._conditions, strict=True)
        alone = [text for text, condition in pairs if not _holds(condition, columns).any()]
        blamed = " and ".join(map(repr, alone or self.texts))
        return InvalidInput(
            f"No parameter set that was drawn satisfies {blamed}{'' if alone else ' together'}. "
            "Loosen the constraints, or change the parameters' ranges."
        )


def parse_constraints(texts: Sequence[str], parameters: Iterable[Parameter]) -> Constraints:
    """Read conditions on parameters. A mistake raises as in ``parse_rules``.

    Args:
        texts: The conditions, in the rule language.
        parameters: Those that they may name.

    >>> periods = [Parameter("fast", "int", 10, 5, 60), Parameter("slow", "int", 40, 20, 200)]
    >>> constraints = parse_constraints(["slow >= 2 * fast"], periods)
    >>> constraints.allows({"fast": [10, 59], "slow": [40, 58]}).tolist()
    [True, False]
    >>> constraints.broken({"fast": 59, "slow": 58})
    ['slow >= 2 * fast']
    """
    if not isinstance(texts, list | tuple) or len(texts) > MAX_NAMES or not all(isinstance(t, str) for t in texts):
        raise invalid("constraints", f'must be a list of up to {MAX_NAMES} conditions, such as ["slow >= 2 * fast"].')
    reader = ExpressionReader({parameter.name: parameter for parameter in parameters}, {})
    conditions = []
    for index, text in enumerate(texts):
        place = f"constraints[{index}]"
        conditions.append(reader.read(place, text, "condition", {}))
        if stage(conditions[-1]) != "constant":
            raise invalid(place, f"{text[:200]!r} may use only parameters and numbers, not the market or the account.")
    return Constraints(tuple(texts), tuple(conditions))


def _holds(condition: Expr, columns: Mapping[str, ArrayLike]) -> NDArray[np.bool_]:
    try:
        with np.errstate(all="ignore"):
            return np.asarray(_evaluate(condition, columns), bool)
    except TypeError:
        raise InvalidInput("A constraint does arithmetic on a parameter whose values are not all numbers.") from None


def _evaluate(expr: Expr, columns: Mapping[str, ArrayLike]) -> Any:
    match expr:
        case Const(value):
            return _column(value)
        case Param(name):
            return _column(columns[name])
        case Choose(test, then, otherwise):
            return np.where(*(_evaluate(part, columns) for part in (test, then, otherwise)))
        case Apply(name, operands):
            values = [_evaluate(operand, columns) for operand in operands]
            return _UFUNCS[name](*(_column(value) for value in values))
    raise TypeError(f"A constraint cannot hold a {type(expr).__name__}.")


def _column(values: Any) -> NDArray[Any]:
    """Numbers become floats, which neither overflow nor refuse a negative power; text stays as Python's."""
    column = np.asarray(values)
    return column.astype(np.float64) if column.dtype.kind in "biuf" else np.asarray(values, object)
