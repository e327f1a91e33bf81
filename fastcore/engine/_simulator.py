"""Whole runs: one with its trades, or many with their objectives."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcore.checks import Floats, Ints
from fastcore.engine._entry import ERROR, ERROR_TIME, FIRST_OBJECTIVE, TRADES, run_trials_nb
from fastcore.engine._memory import TRADE_COLUMNS, WAITING
from fastcore.engine._prepared import PreparedMarket
from fastcore.engine._results import Batch, Chunk, Simulation, join_chunks
from fastcore.engine._session import Compiled, Session, Values
from fastcore.errors import CodedError, InvalidInput, did_you_mean
from fastcore.metrics import OBJECTIVES, Trades, daily_returns
from fastcore.progress import Progress
from fastcore.spreading import spread_chunks
from fastcore.times import DAY_MS
from fastcore.tree import Program

_TRIALS_AT_ONCE = 64
_HELD_BYTES = 64 * 2**20  # of columns that one thread keeps alive, whatever the cache has dropped
_MARKETS_AT_ONCE = 8


class Simulator:
    """Runs one program as Jesse would. Making one compiles nothing to machine code, and threads may share it."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._compiled = Compiled(program)

    def run(self, market: PreparedMarket, parameters: Mapping[str, Any] | None = None) -> Simulation:
        """Run once. ``parameters`` may be partial. Where Jesse would raise, the error is ``strategy_error``."""
        values = self._compiled.complete(parameters)
        session = Session(self._compiled, market)
        rows = np.empty((market._schedule.decided[-1] + 1, len(TRADE_COLUMNS)))  # at most one entry on each bar
        session.point(trades=rows)
        results, equities, errors = _run(session, [values], _codes(()))
        if errors:
            raise errors[0]
        ended = session.runs[0]
        return Simulation(
            trades=trades_from(rows[: int(results[0, TRADES])]),
            equity=equities[0],
            equity_times=market.equity_times,
            open_trades=int(ended["open_trades"]),
            open_pl=float(ended["open_pl"]),
            parameters=values,
            annualization=market.account.annualization,
        )

    def run_batch(
        self,
        market: PreparedMarket,
        parameters: Sequence[Mapping[str, Any]] | Mapping[str, ArrayLike],
        objectives: Sequence[str] = ("sharpe",),
        returns: bool = False,
        cores: int | None = None,
        progress: Progress | None = None,
    ) -> Batch:
        """Run each set of parameters, given as dicts or as one column for each name. A failed trial spoils no other."""
        codes = _codes(objectives)
        count, sets_between = _as_sets(parameters)
        column_bytes = 8 * len(market._schedule.times) * (len(self._compiled.columns) + 1)

        def work(start: int, stop: int) -> Chunk:
            trials = [self._compiled.complete(one) for one in sets_between(start, stop)]
            return _chunk(*_run(Session(self._compiled, market), trials, codes, progress), returns)

        size = max(1, min(_TRIALS_AT_ONCE, _HELD_BYTES // column_bytes, -(-count // 8)))
        return join_chunks(spread_chunks(work, count, size, cores, progress), objectives, returns)

    def run_markets(
        self,
        make_market: Callable[[int], PreparedMarket],
        count: int,
        parameters: Mapping[str, Any] | None = None,
        objectives: Sequence[str] = ("sharpe",),
        returns: bool = False,
        cores: int | None = None,
        progress: Progress | None = None,
    ) -> Batch:
        """Run one set of parameters on ``make_market(0)`` to ``make_market(count - 1)``, made as they are needed."""
        codes, values = _codes(objectives), self._compiled.complete(parameters)

        def work(start: int, stop: int) -> list[Chunk]:
            sessions = (Session(self._compiled, make_market(index)) for index in range(start, stop))
            return [_chunk(*_run(session, [values], codes, progress), returns) for session in sessions]

        groups = spread_chunks(work, count, _MARKETS_AT_ONCE, cores, progress)
        return join_chunks([chunk for group in groups for chunk in group], objectives, returns)


def trades_from(rows: Floats) -> Trades:
    columns: dict[str, Any] = dict(zip(TRADE_COLUMNS, rows.T.copy(), strict=True))
    return Trades(**columns)


def _codes(objectives: Sequence[str]) -> Ints:
    for name in objectives:
        if name not in OBJECTIVES:
            raise InvalidInput(
                f"{name!r} is no objective.{did_you_mean(name, OBJECTIVES)} Use {', '.join(OBJECTIVES)}."
            )
    return np.array([OBJECTIVES.index(name) for name in objectives], np.int64)


def _as_sets(
    parameters: Sequence[Mapping[str, Any]] | Mapping[str, Any],
) -> tuple[int, Callable[[int, int], Sequence[Mapping[str, Any]]]]:
    """Return the number of trials and a way to get some of them, so that a million are never dicts at once."""
    if not isinstance(parameters, Mapping):
        return len(parameters), lambda start, stop: parameters[start:stop]
    lengths = {len(column) if isinstance(column, Sequence | np.ndarray) else -1 for column in parameters.values()}
    if len(lengths) != 1 or -1 in lengths:
        raise InvalidInput("Give a list of parameter sets, or for each name a column, all of one length.")

    def between(start: int, stop: int) -> list[dict[str, Any]]:
        parts = [column[start:stop] for column in parameters.values()]
        plain = [part.tolist() if isinstance(part, np.ndarray) else part for part in parts]
        return [dict(zip(parameters, row, strict=True)) for row in zip(*plain, strict=True)]

    return lengths.pop(), between


def _run(
    session: Session, trials: Sequence[Values], objectives: Ints, progress: Progress | None = None
) -> tuple[Floats, Floats, dict[int, CodedError]]:
    """Return a row of results and one of equity for each trial, and the failures."""
    market, times = session.market, session.market.equity_times
    registers, columns, errors = session.load(trials)
    started = [position for position in range(len(trials)) if position not in errors]
    results = np.full((len(started), FIRST_OBJECTIVE + len(objectives)), np.nan)
    equities, gates = np.empty((len(started), len(times))), session.compiled.assembly.gates
    period = (float(times[-1] - times[0]) / DAY_MS, float(market.account.annualization))

    def attempt(rows: slice) -> int:
        runs = session.start_runs(len(results[rows]))
        run_trials_nb(runs, registers[rows], columns[rows], gates, objectives, period, equities[rows], results[rows])
        return int(runs["request_count"][0])

    if started:
        attempt(slice(None))
    for row in np.flatnonzero(results[:, ERROR]).tolist():
        if results[row, ERROR] == WAITING:
            session.converge(lambda row=row: attempt(slice(row, row + 1)), trials[started[row]], progress)  # type: ignore[misc]
        if results[row, ERROR]:
            errors[started[row]] = session.compiled.failure(int(results[row, ERROR]), results[row, ERROR_TIME])
            equities[row] = np.nan
    if len(started) == len(trials):
        return results, equities, errors
    all_results, all_equities = (np.full((len(trials), part.shape[1]), np.nan) for part in (results, equities))
    all_results[started], all_equities[started] = results, equities
    return all_results, all_equities, errors


def _chunk(results: Floats, equities: Floats, errors: Mapping[int, CodedError], returns: bool) -> Chunk:
    daily = None
    if returns:
        daily = np.full((len(equities), equities.shape[1] - 1), np.nan)
        for row in set(range(len(equities))) - errors.keys():
            daily[row] = daily_returns(equities[row])
    return Chunk(results, {position: error.message for position, error in errors.items()}, daily)
