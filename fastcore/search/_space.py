"""The values that a strategy's hyperparameters may take. A point is a row with one coordinate for each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcore.checks import Floats
from fastcore.errors import InvalidInput
from fastcore.rules import parse_constraints
from fastcore.tree import Parameter

_MOST_LISTED = 1_000_000
_MOST_LEVELS = 2**52  # a level's number must be exact as a float


@dataclass(frozen=True)
class Axis:
    """A coordinate is a level's number, from 0, or the value itself where a float has no step."""

    name: str
    kind: str
    low: float = 0
    high: float = 0
    step: float | None = None
    options: tuple[Any, ...] = ()

    @classmethod
    def declared(cls, entry: Mapping[str, Any]) -> "Axis":
        name, step = entry["name"], entry.get("step")
        kind = _kind(entry)
        is_range = kind in ("int", "float") and "min" in entry and "max" in entry
        if not (is_range or (kind == "categorical" and entry.get("options"))):
            raise InvalidInput(
                f"Hyperparameter '{name}' needs type int or float with min and max, or 'categorical' with options."
            )
        if kind == "categorical":
            return cls(name, kind, options=tuple(entry["options"]))
        if step is not None and not (isinstance(step, int | float) and 0 < step < math.inf):
            raise InvalidInput(f"Hyperparameter '{name}' needs a step above 0, not {step!r}.")
        low, high = entry["min"], entry["max"]
        if kind == "int":
            low, high, step = math.ceil(low), math.floor(high), max(1, round(step or 1))
        axis = cls(name, kind, low, high, step or (1 if low == high else None))
        if not 0 < (axis.levels or high - low) <= _MOST_LEVELS or low > high:
            raise InvalidInput(f"Hyperparameter '{name}' has no value, or too many, from {low} to {high}. Change them.")
        return axis

    @property
    def levels(self) -> int | None:
        if self.kind == "categorical":
            return len(self.options)
        if self.step is None:
            return None
        # In decimals, so that 0.1 to 0.3 by 0.1 reaches 0.3.
        return int((Decimal(str(self.high)) - Decimal(str(self.low))) / Decimal(str(self.step))) + 1

    @property
    def bounds(self) -> tuple[float, float]:
        return (0, self.levels - 1) if self.levels else (self.low, self.high)

    def values(self, coordinates: Floats) -> list[Any]:
        if self.kind == "categorical":
            return [self.options[level] for level in coordinates.astype(np.int64).tolist()]
        if self.step is None:
            return coordinates.tolist()
        stepped = self.low + coordinates * self.step
        if self.kind == "int":
            return stepped.astype(np.int64).tolist()
        decimals = max(-int(Decimal(str(number)).as_tuple().exponent) for number in (self.low, self.step))
        return np.round(stepped, max(decimals, 0)).tolist()


class Space:
    """The parameter sets that a search may try.

    Args:
        declarations: Jesse's hyperparameter declarations; ``type`` may be text.
        fixed: Values that are held, not searched.
        constraints: Conditions on the parameters. A set that breaks one is not in the space.

    >>> periods = [{"name": name, "type": "int", "min": 1, "max": 4} for name in ("fast", "slow")]
    >>> Space(periods, constraints=["slow >= 2 * fast"]).size
    4
    """

    def __init__(
        self,
        declarations: Sequence[Mapping[str, Any]],
        fixed: Mapping[str, Any] | None = None,
        constraints: Sequence[str] = (),
    ) -> None:
        self.fixed = dict(fixed or {})
        self._axes = tuple(Axis.declared(entry) for entry in declarations if entry["name"] not in self.fixed)
        lowest = self.parameters(np.array([[axis.bounds[0] for axis in self._axes]], dtype=np.float64))[0]
        kinds = {entry["name"]: _kind(entry) for entry in declarations}
        declared = (Parameter(name, kinds.get(name, "categorical"), value) for name, value in lowest.items())
        self._constraints = parse_constraints(constraints, declared)
        self._listed: Floats | None = None  # every allowed point, if there are constraints and few enough to list
        if self._constraints and self._whole_size <= _MOST_LISTED:
            self._listed = self._only_allowed(_unravelled(np.arange(int(self._whole_size)), self._levels))
        elif self._constraints:
            self.random(1, 0)  # refuses constraints that nothing satisfies

    @property
    def names(self) -> list[str]:
        return [axis.name for axis in self._axes]

    @property
    def size(self) -> float:
        """How many points there are; infinite if a float has no step. Above a million, constraints are left out."""
        return self._whole_size if self._listed is None else len(self._listed)

    def allows(self, points: Floats) -> NDArray[np.bool_]:
        """Tell for each point whether it keeps the constraints."""
        if not self._constraints:
            return np.ones(len(points), dtype=bool)
        return np.broadcast_to(self._constraints.allows(self._columns(points)), len(points))

    def parameters(self, points: Floats) -> list[dict[str, Any]]:
        """Return each point's full set of values."""
        columns = [axis.values(points[:, index]) for index, axis in enumerate(self._axes)]
        rows = zip(*columns, strict=True) if columns else [()] * len(points)
        names = self.names
        return [{**self.fixed, **dict(zip(names, row, strict=True))} for row in rows]

    def random(self, count: int, seed: int) -> Floats:
        """Draw up to ``count`` distinct points uniformly."""
        generator = np.random.default_rng(seed)
        if self._listed is not None:
            return self._listed[generator.choice(len(self._listed), min(count, len(self._listed)), replace=False)]
        if not self._constraints:
            return self._drawn(count, generator)
        tried = self._drawn(max(8 * count, 1000), generator)
        if np.count_nonzero(self.allows(tried)) < count:
            tried = self._drawn(max(8 * count, _MOST_LISTED), generator)
        return self._only_allowed(tried)[:count]

    def _drawn(self, count: int, generator: np.random.Generator) -> Floats:
        if self.size > 2**62:
            columns = [
                generator.integers(axis.levels, size=count) if axis.levels else generator.uniform(*axis.bounds, count)
                for axis in self._axes
            ]
            return np.column_stack(columns).astype(np.float64)
        numbers = generator.choice(int(self.size), int(min(count, self.size)), replace=False)
        return _unravelled(numbers, self._levels)

    def grid(self, count: int) -> Floats:
        """Return the finest even grid of at most ``count`` points, over each axis from end to end."""
        if self._listed is not None and len(self._listed) <= count:
            return self._listed
        taken = [len(axis.options) or 1 for axis in self._axes]
        if (options := math.prod(taken)) > count:
            raise InvalidInput(
                f"A grid over every option needs {options} trials or more. Raise max_trials, or use random."
            )
        growing = [index for index, axis in enumerate(self._axes) if not axis.options]
        while growing:
            index = min(growing, key=taken.__getitem__)
            room = min(count // (math.prod(taken) // taken[index]), self._axes[index].levels or count)
            if taken[index] >= room:
                growing.remove(index)
            else:
                taken[index] = room if len(growing) == 1 else taken[index] + 1
        points = _unravelled(np.arange(math.prod(taken)), taken)
        for index, (axis, levels) in enumerate(zip(self._axes, taken, strict=True)):
            marks = np.linspace(*axis.bounds, levels) if levels > 1 else np.array([sum(axis.bounds) / 2])
            points[:, index] = (np.rint(marks) if axis.levels else marks)[points[:, index].astype(np.int64)]
        return points[allowed] if (allowed := self.allows(points)).any() else self.random(count, 0)

    @property
    def _levels(self) -> list[int]:
        return [axis.levels or 1 for axis in self._axes]

    @property
    def _whole_size(self) -> float:
        return math.prod(self._levels) if all(axis.levels for axis in self._axes) else math.inf

    def _columns(self, points: Floats) -> dict[str, Any]:
        return self.fixed | {axis.name: axis.values(points[:, index]) for index, axis in enumerate(self._axes)}

    def _only_allowed(self, points: Floats) -> Floats:
        if not (allowed := self.allows(points)).any():
            raise self._constraints.unsatisfiable(self._columns(points))
        return points[allowed]


def _kind(entry: Mapping[str, Any]) -> Any:
    return getattr(entry.get("type"), "__name__", str(entry.get("type")))


def _unravelled(numbers: np.ndarray, levels: list[int]) -> Floats:
    points = np.empty((len(numbers), len(levels)))
    for index in reversed(range(len(levels))):
        numbers, points[:, index] = np.divmod(numbers, levels[index])
    return points
