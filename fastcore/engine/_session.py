"""The working memory of one thread that runs one program on one market."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fastcore.checks import Floats, Ints
from fastcore.engine._assembler import Assembly
from fastcore.engine._columns import parameter_names
from fastcore.engine._memory import ENDLESS, FAILURES, MOMENT_KEY, RAISED, REQUEST_WIDTH, RUN, address, encode
from fastcore.engine._prepared import PreparedMarket
from fastcore.engine._steps import not_compilable
from fastcore.errors import CodedError, InvalidInput, did_you_mean
from fastcore.progress import Progress
from fastcore.times import iso_time
from fastcore.tree import Fail, Param, Program, State, Value, constant_value

Values = Mapping[str, Value]

_REQUEST_ROOM = 4096
_MAX_PROBES = 5_000


class Compiled:
    """A program's assembly, and what is needed to load a trial into it."""

    def __init__(self, program: Program) -> None:
        self.assembly = assembly = Assembly(program)
        self.defaults = program.defaults
        self.columns = [(expr, parameter_names(expr)) for expr in assembly.columns]
        held = assembly.register_of
        self.parameters = [(at, key.name) for key, at in held.items() if isinstance(key, Param)]
        self.state = [(held[State(name)], first) for name, first in program.state.items() if State(name) in held]

    def complete(self, parameters: Mapping[str, Any] | None) -> dict[str, Value]:
        values = dict(self.defaults)
        for name, value in (parameters or {}).items():
            if name not in values:
                raise InvalidInput(f"The strategy has no parameter {name!r}.{did_you_mean(str(name), values)}")
            values[name] = value = value.item() if isinstance(value, np.generic) else value
            if not (value is None or isinstance(value, int | float | str)):
                raise InvalidInput(f"The parameter {name!r} must be a number, a text or None.")
        return values

    def failure(self, code: int, time: float) -> CodedError:
        cause = Fail(FAILURES[code], bool(code >= ENDLESS)) if code < RAISED else self.assembly.failures[code - RAISED]
        reason = cause.message.rstrip(".")
        if cause.declines:
            return not_compilable(reason)
        return CodedError("strategy_error", f"The run stopped at {iso_time(time)}: {reason}.", time=iso_time(time))


class Session:
    """``first`` holds the record that runs start from. Everything that it points to lives as long as this does."""

    def __init__(self, compiled: Compiled, market: PreparedMarket) -> None:
        self.compiled, self.market = compiled, market
        blank, self._arrays = market._blank_run
        self._bytes = blank.copy()
        self.runs = self.first = self._bytes.view(RUN)
        self.first["code"], self.first["hooks"] = address(compiled.assembly.code), compiled.assembly.hooks
        self._held: list[Any] = []
        self._requests = np.empty((_REQUEST_ROOM if compiled.assembly.live_columns else 0, REQUEST_WIDTH))
        self.first["requests"] = address(self._requests)

    def start_runs(self, count: int) -> np.ndarray:
        """Return fresh records, and keep them as ``runs``. They are copied as bytes, which NumPy does far faster."""
        self.runs = np.repeat(self._bytes[None], count, axis=0).reshape(-1).view(RUN)
        return self.runs

    def point(self, **arrays: np.ndarray) -> None:
        self._held.append(arrays)
        for name, array in arrays.items():
            self.first[name] = address(array)

    def load(self, trials: Sequence[Values]) -> tuple[Floats, Ints, dict[int, CodedError]]:
        """Return a row of registers and one of column addresses for each trial, and the trials that cannot start."""
        compiled, column_of = self.compiled, self.market._columns.column
        scalars, addresses, errors = [], [], {}
        for position, values in enumerate(trials):
            try:
                columns = [column_of(expr, names, values) for expr, names in compiled.columns]
                row = [encode(values[name]) for _, name in compiled.parameters]
                row += [encode(constant_value(first, values)) for _, first in compiled.state]
            except CodedError as error:
                if error.code not in ("invalid_argument", "strategy_error"):
                    raise
                errors[position] = CodedError("strategy_error", error.message)
                continue
            self._held.append(columns)
            scalars.append(row)
            addresses.append([at for _, at in columns])
        registers = np.empty((len(scalars), len(compiled.assembly.registers)))
        registers[:] = compiled.assembly.registers
        if scalars:
            registers[:, [at for at, _ in (*compiled.parameters, *compiled.state)]] = scalars
        return registers, np.array(addresses, np.int64).reshape(len(scalars), len(compiled.columns)), errors

    def converge(self, attempt: Callable[[], int], values: Values, progress: Progress | None = None) -> None:
        """Repeat ``attempt``, which returns how many requests it left, until it needs no more market values.

        A hook that runs inside a bar sees indicators on the forming candle, which no column holds. Each attempt goes
        on with stand-ins and lists such moments, and the next has their true values. Trades soon fall back into step
        after a difference, so a few attempts settle them all.
        """
        live = list(self.compiled.assembly.live_columns)
        answers = np.empty((0, MOMENT_KEY + len(live)))
        try:
            self.first["request_room"], self.first["answer_width"] = len(self._requests), answers.shape[1]
            for _ in range(_MAX_PROBES):
                if not (count := attempt()):
                    return
                if progress:
                    progress.check()
                requests = self._requests[:count]
                found = np.column_stack(
                    (requests[:, :MOMENT_KEY], *self.market._columns.inside_bars(live, requests, values))
                )
                answers = np.concatenate((answers, found))
                answers = answers[np.argsort(answers[:, 0], kind="stable")]
                self.first["answers"], self.first["answer_count"] = address(answers), len(answers)
            raise not_compilable("the indicators that its hooks read inside bars do not settle")
        finally:
            self.first["answer_count"] = self.first["request_room"] = 0
