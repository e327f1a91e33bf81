"""The programs of a run as assemblies, and their parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastcore.engine._assembler import Assembly
from fastcore.engine._bands import split_bands
from fastcore.engine._columns import parameter_names
from fastcore.engine._failures import ENDLESS, FAILURES, RAISED, not_compilable
from fastcore.engine._simplify import optional_values, simplify
from fastcore.engine._state import LEVERAGE_REGISTER
from fastcore.errors import CodedError, InvalidInput, did_you_mean
from fastcore.times import iso_time
from fastcore.tree import SHARED, Const, Expr, Fail, Param, Program, State, Value

_PLAIN = frozenset((int, float, str, bool, type(None)))


class CompiledStrategy:
    """A program's assembly, and what a trial must load into it."""

    def __init__(self, program: Program, assembly: Assembly) -> None:
        self.assembly, self.defaults, held = assembly, program.defaults, assembly.register_of
        self.columns = [(expr, parameter_names(expr)) for expr in assembly.columns]
        self.inputs: list[tuple[int, Expr]] = [(at, key) for key, at in held.items() if isinstance(key, Param)]
        self.inputs.append((LEVERAGE_REGISTER, program.leverage or Const(None)))
        self.inputs += [(held[State(name)], first) for name, first in program.state.items() if State(name) in held]


class Compiled:
    """One program for each route, or one for all. Equal programs are assembled once."""

    def __init__(self, programs: Sequence[Program]) -> None:
        keys = [(*one.hooks.items(), *one.state.items(), one.parameters, one.leverage) for one in programs]
        distinct = dict(zip(keys, programs, strict=True))
        self._failures: list[Fail] = []
        shared: dict[str, int] = {}
        try:
            simple = [simplify(split_bands(program)) for program in distinct.values()]
            optional = optional_values(simple)
            built = [CompiledStrategy(one, Assembly(one, optional, shared, self._failures)) for one in simple]
        except RecursionError:
            raise not_compilable("the strategy is nested too deeply") from None
        self._strategies = list(map(dict(zip(distinct, built, strict=True)).__getitem__, keys))
        firsts = {name: first for one in programs for name, first in one.state.items() if name.startswith(SHARED)}
        self.shared_count = len(shared)
        self.shared_inputs = [(at, firsts[name]) for name, at in shared.items() if name in firsts]
        defaults = {name: value for one in built for name, value in one.defaults.items()}
        self._names = defaults.keys() | set()
        # A name on which the routes differ has no default here, and each route then takes its own.
        self.defaults = {
            name: value
            for name, value in defaults.items()
            if all(one.defaults.get(name, value) in (value,) for one in built)
        }

    def for_routes(self, count: int) -> list[CompiledStrategy]:
        strategies = self._strategies * count if len(self._strategies) == 1 else self._strategies
        if len(strategies) != count:
            raise InvalidInput(f"There are {len(strategies)} programs for {count} routes. Give one, or one for each.")
        if any(not 0 <= route < count for one in self._strategies for route in one.assembly.routes_read):
            raise InvalidInput(f"A program reads a route that the run lacks: it has {count}.")
        return strategies

    def complete(self, parameters: Mapping[str, Any] | None) -> dict[str, Value]:
        values = dict(self.defaults)
        for name, value in (parameters or {}).items():
            if name not in self._names:
                raise InvalidInput(f"The strategy has no parameter {name!r}.{did_you_mean(str(name), self._names)}")
            if type(value) not in _PLAIN:
                value = value.item() if isinstance(value, np.generic) else value
                if not isinstance(value, int | float | str):
                    raise InvalidInput(f"The parameter {name!r} must be a number, a text or None.")
            values[name] = value
        return values

    def failure(self, code: int, time: float) -> CodedError:
        cause = Fail(FAILURES[code], bool(code >= ENDLESS)) if code < RAISED else self._failures[code - RAISED]
        reason = cause.message.rstrip(".")
        if cause.declines:
            return not_compilable(reason)
        return StoppedRun(reason, time)


class StoppedRun(CodedError):
    """The strategy, or Jesse's exchange, refused to go on."""

    def __init__(self, reason: str, time: float) -> None:
        super().__init__("strategy_error", f"The run stopped at {iso_time(time)}: {reason}.", time=iso_time(time))
        self.reason = f"The run stopped: {reason}."
