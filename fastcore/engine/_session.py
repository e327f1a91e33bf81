"""The working memory of one thread that runs trials of some programs on some markets."""

import mmap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from fastcore.checks import Floats, Ints
from fastcore.costs import Costs
from fastcore.engine._blank import point
from fastcore.engine._columns import Column, Values
from fastcore.engine._compiled import Compiled
from fastcore.engine._entry import ERROR, ERROR_TIME, FILLS, FIRST_OBJECTIVE, link_trials_nb, run_trials_nb
from fastcore.engine._failures import STOPPED, WAITING, not_compilable
from fastcore.engine._memory import SPAN, encode, span_of
from fastcore.engine._path_prices import score_on_paths
from fastcore.engine._prefetch import prefetch
from fastcore.engine._prepared import PreparedMarket
from fastcore.engine._state import MOMENT_KEY, REQUEST_WIDTH, ROUTE, TRADE_COLUMNS, WALLET
from fastcore.engine._waking import GATE_BLOCK
from fastcore.errors import CodedError
from fastcore.fills import FILL, Fills
from fastcore.progress import Progress
from fastcore.times import DAY_MS
from fastcore.tree import ARRAY_ROOM, SHARED, Const, Expr, Param, constant_value

_STRETCH = 1024  # steps that each trial takes before the next one's turn
_REQUEST_ROOM = 4096
_MAX_PROBES = 5_000
_NO_COLUMN: Column = (bytes(SPAN.itemsize), np.empty(0))
_NEVER_CANCELLED = bytearray(1)


@dataclass(eq=False)
class Trials:
    """Each table has a row for each trial."""

    values: Sequence[Values]
    first_registers: Floats
    columns: np.ndarray  # of spans
    errors: dict[int, CodedError]
    equities: Floats
    pnls: Floats
    trades: Floats  # rows of no length unless they are recorded, like the fills
    fills: np.ndarray


class Session:
    """``wallet`` and ``routes`` are what each trial starts from. All that they point to lives as long as this does."""

    def __init__(self, compiled: Compiled, market: PreparedMarket, progress: Progress | None = None) -> None:
        self.compiled, self.market, self._progress = compiled, market, progress
        self.original = market._original  # if the trials run on other paths of it
        self.strategies = strategies = compiled.for_routes(len(market.routes))
        blank = market._blank_run
        self._wallet_bytes, self._route_bytes = blank.wallet.copy(), blank.routes.copy()
        self.wallet, self.routes = self._wallet_bytes.view(WALLET)[0], self._route_bytes.view(ROUTE)
        slots = max(len(strategy.assembly.gates) for strategy in strategies)
        cancelled = np.frombuffer(progress.cancel_flag if progress else _NEVER_CANCELLED, np.uint8)
        scratch = {"gate_slots": np.empty(slots, SPAN), "gate_scratch": np.empty((slots, GATE_BLOCK))}
        self._held: list[Any] = [point(self.wallet, cancelled=cancelled, **scratch)]
        self.wallet["shared"] = 0, 8 * compiled.shared_count
        self.wakes = [np.zeros(bars + 1, np.uint8) for bars in blank.bar_counts]
        self._arrays: dict[tuple[int | None, str], np.ndarray] = {}
        register, column = compiled.shared_count, 0
        for number, (record, strategy) in enumerate(zip(self.routes["strategy"], strategies, strict=True)):
            assembly = strategy.assembly
            point(record, code=assembly.code, gates=assembly.gates, wake=self.wakes[number])
            record["hooks"], record["answer_width"] = assembly.hooks, MOMENT_KEY + len(assembly.live_columns)
            record["registers"] = 8 * register, assembly.registers.nbytes
            record["columns"] = SPAN.itemsize * column, SPAN.itemsize * len(strategy.columns)
            register, column = register + len(assembly.registers), column + len(strategy.columns)
            if assembly.arrays:
                spans = [span_of(self._array(number, name)) for name in assembly.arrays]
                self._held.append(point(record, arrays=np.array(spans, SPAN)))

    def load(self, trials: Sequence[Values], fill_room: int = 0, trade_room: int = 0) -> Trials:
        """Lay out the trials' registers and columns. One that cannot start gets its error."""
        count, compiled = len(trials), self.compiled
        errors: dict[int, CodedError] = {}
        first = np.concatenate([np.zeros(compiled.shared_count), *(one.assembly.registers for one in self.strategies)])
        registers, offset = np.repeat(first[None], count, axis=0), compiled.shared_count
        inputs: dict[Any, list[float]] = {}
        columns: list[Column] = []
        for number, strategy in enumerate(self.strategies):
            own = trials
            if not strategy.defaults.keys() <= compiled.defaults.keys():
                own = [{**strategy.defaults, **values} for values in trials]
            for at, expr in strategy.inputs:
                if (strategy, expr) not in inputs:
                    inputs[strategy, expr] = _scalars(expr, own, errors)
                registers[:, offset + at] = inputs[strategy, expr]
            offset += len(strategy.assembly.registers)
            for column, names in strategy.columns:
                columns += self._columns(number, column, names, own, errors)
        for at, expr in compiled.shared_inputs:
            registers[:, at] = _scalars(expr, [{**self.strategies[-1].defaults, **values} for values in trials], errors)
        self._held.append(columns)
        spans = np.frombuffer(b"".join(map(itemgetter(0), columns)), SPAN).reshape(-1, count).T.copy()
        return Trials(
            trials,
            registers,
            spans,
            errors,
            equities=np.empty((count, len(self.market.equity_times))),
            pnls=np.empty((count, self.market._blank_run.decisions + 1)),
            trades=np.empty((count, trade_room * len(TRADE_COLUMNS))),
            fills=np.empty((count, fill_room), FILL),
        )

    def start(self, trials: Trials, rows: slice) -> tuple[np.ndarray, np.ndarray, Floats]:
        """Return fresh wallets for some trials, with their routes and registers, which must be kept while they run."""
        registers = trials.first_registers[rows].copy()
        wallets = np.repeat(self._wallet_bytes[None], len(registers), axis=0).reshape(-1).view(WALLET)
        routes = np.repeat(self._route_bytes[None], len(registers), axis=0).view(ROUTE)
        tables = trials.columns, trials.equities, trials.pnls, trials.trades, trials.fills
        link_trials_nb(wallets, routes, registers, *(table[rows] for table in tables))
        return wallets, routes, registers

    def run(self, trials: Trials, objectives: Ints) -> Floats:
        """Return a row of results for each trial, and add the failures to ``trials.errors``.

        ``self.ended`` is then the wallet of the first trial in the last attempt.
        """
        times, errors = self.market.equity_times, trials.errors
        period = (float(times[-1] - times[0]) / DAY_MS, float(self.market.account.annualization))
        results = np.full((len(trials.values), FIRST_OBJECTIVE + len(objectives)), np.nan)
        # Trials share the cells of arrays, so with those each must end before the next begins.
        stretch = len(self.market._schedule.ends) if self._arrays else _STRETCH

        def attempt(rows: slice, unloaded: Sequence[int] = ()) -> int:
            wallets, *_alive = self.start(trials, rows)
            for trial in unloaded:
                wallets["error"][trial] = STOPPED
            run_trials_nb(wallets, stretch, trials.equities[rows], trials.pnls[rows], objectives, period, results[rows])
            if self._progress:
                self._progress.check()
            self.ended = wallets[0]
            return int(self.ended["request_count"])

        attempt(slice(None), list(errors))
        for trial in np.flatnonzero(results[:, ERROR] == WAITING).tolist():
            try:
                rows = slice(trial, trial + 1)
                self.converge(lambda rows=rows: attempt(rows), trials.values[trial], self.wallet, self.routes)  # type: ignore[misc]
            except CodedError as error:
                errors[trial] = _as_failure(error)
        for trial in np.flatnonzero(results[:, ERROR]).tolist():
            if trial not in errors:
                errors[trial] = self.compiled.failure(int(results[trial, ERROR]), results[trial, ERROR_TIME])
            trials.equities[trial], results[trial, FILLS] = np.nan, 0
        return results

    def converge(self, attempt: Callable[[], int], values: Values, wallet: Any, routes: np.ndarray) -> None:
        """Repeat ``attempt``, which returns how many requests it left, until it needs no more market values.

        A hook that runs inside a bar sees indicators on the forming candle, which no column holds. Each attempt goes
        on with stand-ins and lists such moments, and the next has their true values. Trades soon fall back into step
        after a difference, so a few attempts settle them all. ``wallet`` and ``routes`` are what it runs from.
        """
        room, answers = np.empty((_REQUEST_ROOM, REQUEST_WIDTH)), dict[int, Floats]()
        try:
            point(wallet, requests=room)
            for _ in range(_MAX_PROBES):
                if not (count := attempt()):
                    return
                asking = room[:count, MOMENT_KEY].astype(np.int64)
                for number in np.unique(asking).tolist():
                    requests, strategy = room[:count][asking == number], self.strategies[number]
                    live, own = list(strategy.assembly.live_columns), {**strategy.defaults, **values}
                    found = self.market._columns.inside_bars(number, live, requests, own)
                    table = np.column_stack((requests[:, :MOMENT_KEY], *found))
                    table = np.concatenate((answers.get(number, table[:0]), table))
                    answers[number] = table[np.argsort(table[:, 0], kind="stable")]
                    point(routes["strategy"][number], answers=answers[number])
            raise not_compilable("the indicators that its hooks read inside bars do not settle")
        finally:
            wallet["requests"] = routes["strategy"]["answers"] = 0, 0

    def net_scores(
        self, costs: Costs, trials: Trials, ran: Ints, fills: Fills, ends: Ints, equities: Floats, objectives: Ints
    ) -> Floats:
        """``Repricer.score`` for the trials that ``ran``."""
        if not self.original:
            return self.market._repricer(costs).score(fills, ends, equities, objectives)
        wallets, *_alive = self.start(trials, slice(None))
        return score_on_paths(self.original._repricer(costs), wallets, ran, fills, ends, equities, objectives)

    def _array(self, route: int, name: str) -> np.ndarray:
        key = None if name.startswith(SHARED) else route, name
        if key not in self._arrays:  # mapped, so that only the cells that are used take memory
            self._arrays[key] = np.frombuffer(mmap.mmap(-1, 8 * ARRAY_ROOM, mmap.MAP_PRIVATE))
        return self._arrays[key]

    def _columns(
        self, route: int, expr: Any, names: tuple[str, ...], trials: Sequence[Values], errors: dict[int, CodedError]
    ) -> list[Column]:
        """Return one column of a route for each trial. Most are ready, and are found without a Python loop."""
        ready = self.market._columns.ready(route, expr)
        keys = list(map(itemgetter(*names), trials)) if names else [()] * len(trials)
        columns: list[Any] = list(map(ready.get, keys))
        missing = [trial for trial, column in enumerate(columns) if column is None]
        if len(missing) > 1:
            prefetch(self.market._columns, route, expr, {keys[trial]: trials[trial] for trial in missing}.values())
        for trial in missing:
            if self._progress:
                self._progress.check()
            try:
                if keys[trial] not in ready and trial not in errors:
                    ready[keys[trial]] = self.market._columns.column(route, expr, trials[trial])
            except CodedError as error:
                errors[trial] = _as_failure(error)
            columns[trial] = ready.get(keys[trial], _NO_COLUMN)
        return columns


def _scalars(expr: Expr, trials: Sequence[Values], errors: dict[int, CodedError]) -> list[float]:
    """Return a parameter, or the first value of a variable, for each trial."""
    if isinstance(expr, Param):
        return [encode(values[expr.name]) for values in trials]
    if isinstance(expr, Const):
        return [encode(expr.value)] * len(trials)
    found: list[float] = []
    for trial, values in enumerate(trials):
        try:
            found.append(encode(constant_value(expr, values)))
        except CodedError as error:
            errors.setdefault(trial, _as_failure(error))
            found.append(0.0)
    return found


def _as_failure(error: CodedError) -> CodedError:
    """Return an error that ends one trial, and raise one that concerns them all."""
    if error.code not in ("invalid_argument", "strategy_error", "not_compilable"):
        raise error
    return error if error.code == "not_compilable" else CodedError("strategy_error", error.message)
