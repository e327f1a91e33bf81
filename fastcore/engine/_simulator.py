"""Whole runs: one with its trades, or many with their objectives."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcore.checks import Floats, Ints
from fastcore.costs import Costs
from fastcore.engine._columns import Values
from fastcore.engine._compiled import Compiled
from fastcore.engine._entry import DRAWDOWN, FILLS, FIRST_OBJECTIVE, TRADES
from fastcore.engine._prepared import PreparedMarket
from fastcore.engine._results import Batch, Chunk, Simulation, join_chunks, trades_from
from fastcore.engine._session import Session, Trials
from fastcore.engine._stacks import Plans, Stack, stack_size
from fastcore.engine._state import MARKET, TRADE_COLUMNS
from fastcore.errors import InvalidInput, did_you_mean
from fastcore.metrics import OBJECTIVES, daily_returns, max_drawdown
from fastcore.progress import Progress
from fastcore.spreading import spread_chunks
from fastcore.tree import Program

_TRIALS_AT_ONCE = 256
_HELD_BYTES = 128 * 2**20  # of columns that one thread keeps alive, whatever the cache has dropped
_MARKETS_AT_ONCE = 8
_STACKS_AT_ONCE = 8
_NO_OBJECTIVES = np.empty(0, np.int64)


class Simulator:
    """Runs strategies as Jesse would. Making one compiles nothing to machine code, and threads may share it.

    Args:
        program: The strategy of every route, or one for each route. Routes share the parameters that have the same
            name.

    >>> from fastcore.engine import prepare_market
    >>> from fastcore.market import Market
    >>> from fastcore.rules import parse_rules
    >>> from fastcore.synthetic import synthetic_minutes
    >>> bars = {"bars": {"type": "int", "min": 1, "max": 24, "default": 12}}
    >>> rules = {"parameters": bars, "long": {"entry": "True", "exit": "bars_held >= bars"}, "qty": "0.01"}
    >>> simulator = Simulator(parse_rules(rules))
    >>> market = prepare_market(Market("SYN-USD", synthetic_minutes("2024-01-01", 4)), "1h")
    >>> len(simulator.run(market).trades), simulator.run_batch(market, {"bars": [6, 24]}).trades.tolist()
    (8, [16, 4])
    """

    def __init__(self, program: Program | Sequence[Program]) -> None:
        programs = [program] if isinstance(program, Program) else list(program)
        if not programs:
            raise InvalidInput("Give a program, or one for each route.")
        self.program = programs[0]
        self._compiled = Compiled(programs)
        self._fill_room = 1024  # for each trial; it grows to what the strategy turns out to need

    def run(
        self, market: PreparedMarket, parameters: Mapping[str, Any] | None = None, progress: Progress | None = None
    ) -> Simulation:
        """Run once. ``parameters`` may be partial. Where Jesse would raise, the error is ``strategy_error``."""
        values, session = self._compiled.complete(parameters), Session(self._compiled, market, progress)
        trade_room = market._blank_run.decisions + 1  # at most one entry on each bar
        trials, results = self._run_recording(session, [values], _NO_OBJECTIVES, trade_room)
        if trials.errors:
            raise trials.errors[0]
        fills = trials.fills[0, : int(results[0, FILLS])].copy()
        for name in ("stop", "target", "next_stop", "open", "high", "low", "close"):
            fills[name][fills["kind"] == MARKET] = np.nan
        symbols = np.array([symbol for symbol, _ in market.routes])[fills["route"][fills["held"] == 0].astype(np.int64)]
        return Simulation(
            trades=trades_from(trials.trades.reshape(-1, len(TRADE_COLUMNS))[: int(results[0, TRADES])], symbols),
            equity=trials.equities[0],
            equity_times=market.equity_times,
            open_trades=int(session.ended["open_trades"]),
            open_pl=float(session.ended["open_pl"]),
            parameters=values,
            annualization=market.account.annualization,
            fills=fills,
        )

    def run_batch(
        self,
        market: PreparedMarket,
        parameters: Sequence[Mapping[str, Any]] | Mapping[str, ArrayLike],
        objectives: Sequence[str] = ("sharpe",),
        returns: bool = False,
        cores: int | None = None,
        progress: Progress | None = None,
        costs: Costs | None = None,
    ) -> Batch:
        """Run each set of parameters. A failed trial spoils no other.

        Args:
            market: What to run them on.
            parameters: Dicts, which may be partial, or one column for each name.
            objectives: Names from ``fastcore.metrics.OBJECTIVES``.
            returns: Whether to keep each trial's daily returns.
            cores: How many to use; all by default. The answer does not depend on it.
            progress: Advanced by one for each trial. Cancelling it stops the runs where they stand.
            costs: If given, the objectives, the drawdown and the returns are net of them.
        """
        codes = _codes(objectives)
        count, sets_between = _as_sets(parameters)
        strategies = self._compiled.for_routes(len(market.routes))
        bars = market._timed_run.bar_counts
        trial_bytes = sum(8 * length * (len(one.columns) + 1) for one, length in zip(strategies, bars, strict=True))

        def work(start: int, stop: int) -> Chunk:
            trials = [self._compiled.complete(one) for one in sets_between(start, stop)]
            return self._chunk(Session(self._compiled, market, progress), trials, codes, returns, costs)

        size = max(1, min(_TRIALS_AT_ONCE, _HELD_BYTES // trial_bytes, -(-count // 8)))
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
        costs: Costs | None = None,
    ) -> Batch:
        """Run one set of parameters on ``make_market(0)`` to ``make_market(count - 1)``, made as they are needed.

        The other arguments are those of ``run_batch``.
        """
        work = self._one_by_one(make_market, self._compiled.complete(parameters), objectives, returns, costs, progress)
        groups = spread_chunks(work, count, _MARKETS_AT_ONCE, cores, progress)
        return join_chunks(list(chain(*groups)), objectives, returns)

    def run_resamplings(
        self,
        market: PreparedMarket,
        draw: Callable[[int, int], Plans],
        count: int,
        parameters: Mapping[str, Any] | None = None,
        objectives: Sequence[str] = ("sharpe",),
        returns: bool = False,
        cores: int | None = None,
        progress: Progress | None = None,
        costs: Costs | None = None,
    ) -> Batch:
        """``run_markets`` for resamplings of ``market``, several at a time where the strategy allows it.

        ``draw(start, stop)`` gives each market's arguments for ``market.resampled``, with a row for each path.
        """
        codes, values = _codes(objectives), self._compiled.complete(parameters)

        def one(index: int) -> PreparedMarket:
            return market.resampled(*([rows[0] for rows in part] for part in zip(*draw(index, index + 1), strict=True)))

        def stacked(stack: Stack, start: int, stop: int) -> Chunk | None:
            stack.take(draw(start, stop))
            chunk = self._chunk(stack, [values] * (stop - start), codes, returns, costs)
            return None if any(error.code == "not_compilable" for error in chunk.errors.values()) else chunk

        def in_stacks(start: int, stop: int) -> list[Chunk]:
            stack, chunks = Stack(self._compiled, market, size, progress), []
            for first in range(start, stop, size):
                end = min(first + size, stop)
                chunks += [chunk] if (chunk := stacked(stack, first, end)) else one_by_one(first, end)
            return chunks

        one_by_one = self._one_by_one(one, values, objectives, returns, costs, progress)
        size = stack_size(self._compiled, market, values)
        stacks = size > 1 and count and stacked(Stack(self._compiled, market, size, progress), 0, 1)
        work, at_once = (in_stacks, size * _STACKS_AT_ONCE) if stacks else (one_by_one, _MARKETS_AT_ONCE)
        return join_chunks(list(chain(*spread_chunks(work, count, at_once, cores, progress))), objectives, returns)

    def _one_by_one(
        self,
        make_market: Callable[[int], PreparedMarket],
        values: Values,
        objectives: Sequence[str],
        returns: bool,
        costs: Costs | None,
        progress: Progress | None,
    ) -> Callable[[int, int], list[Chunk]]:
        """Return the work of running the markets from ``start`` to before ``stop``, each in a session of its own."""
        codes = _codes(objectives)
        return lambda start, stop: [
            self._chunk(Session(self._compiled, make_market(index), progress), [values], codes, returns, costs)
            for index in range(start, stop)
        ]

    def _run_recording(
        self, session: Session, values: Sequence[Values], objectives: Ints, trade_room: int = 0
    ) -> tuple[Trials, Floats]:
        """Run with room for every fill: once, or again if there was too little."""
        while True:
            trials = session.load(values, self._fill_room, trade_room)
            results = session.run(trials, objectives)
            if (most := int(results[:, FILLS].max())) <= trials.fills.shape[1]:
                return trials, results
            self._fill_room = max(self._fill_room, 2 * most)

    def _chunk(
        self, session: Session, values: Sequence[Values], objectives: Ints, returns: bool, costs: Costs | None
    ) -> Chunk:
        if costs is None:
            trials = session.load(values)
            results = session.run(trials, objectives)
        else:
            trials, results = self._run_recording(session, values, _NO_OBJECTIVES)
            results = _net(session, costs, trials, results, objectives)
        daily: Any = None
        if returns:
            with np.errstate(all="ignore"):
                daily = trials.equities[:, 1:] / trials.equities[:, :-1] - 1  # NaN for a trial that failed
            for ruined in np.flatnonzero(trials.equities.min(axis=1) <= 0):
                daily[ruined] = daily_returns(trials.equities[ruined])
        return Chunk(results, trials.errors, daily)


def _net(session: Session, costs: Costs, trials: Trials, gross: Floats, objectives: Ints) -> Floats:
    """Return the results after costs, and make the trials' equity net."""
    results = np.hstack((gross, np.full((len(gross), len(objectives)), np.nan)))
    if ran := [trial for trial in range(len(gross)) if trial not in trials.errors]:
        counts, equities = gross[ran, FILLS].astype(np.int64), trials.equities[ran]
        numbers = trials.fills.view(np.float64).reshape(*trials.fills.shape, -1)  # NumPy copies these faster
        fills = np.concatenate([numbers[trial, :count] for trial, count in zip(ran, counts.tolist(), strict=True)])
        fills = fills.reshape(-1).view(trials.fills.dtype)
        scores = session.net_scores(costs, trials, np.array(ran), fills, counts.cumsum(), equities, objectives)
        results[ran, FIRST_OBJECTIVE:] = scores
        results[ran, DRAWDOWN], trials.equities[ran] = max_drawdown(equities), equities
    return results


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
