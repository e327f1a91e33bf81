"""What runs return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcore.checks import Floats, Ints
from fastcore.engine._compiled import StoppedRun
from fastcore.engine._entry import DRAWDOWN, ERROR, FIRST_OBJECTIVE, TRADES
from fastcore.engine._state import TRADE_COLUMNS
from fastcore.errors import CodedError
from fastcore.fills import FILL, Fills
from fastcore.metrics import Trades, compute_metrics
from fastcore.tree import Value

MAX_ERRORS = 100


@dataclass(frozen=True, eq=False)
class Simulation:
    """One run, as ``Simulator.run`` returns it."""

    trades: Trades  # of all routes, in the order in which they closed
    equity: Floats  # Jesse's daily samples, the starting balance first
    equity_times: Floats  # ms
    open_trades: int  # how many positions the end of the run closed
    open_pl: float
    parameters: dict[str, Value]  # the full set
    annualization: int
    fills: Fills = field(default_factory=lambda: np.empty(0, FILL))

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Jesse's metrics, with ``total_trades`` and ``profit_factor``."""
        return compute_metrics(
            self.trades,
            self.equity,
            self.equity_times,
            self.annualization,
            open_trades=self.open_trades,
            open_pl=self.open_pl,
        )


@dataclass(frozen=True, eq=False)
class Batch:
    """One element for each run. A run that failed has no trades and NaN elsewhere."""

    values: dict[str, Floats]  # by objective
    trades: Ints
    max_drawdown: Floats  # percent, of the daily equity, with the starting balance as a peak
    failed: NDArray[np.bool_]
    errors: dict[int, str]  # why the first hundred failures failed
    returns: Floats | None  # daily, one row for each run, if asked for
    # Of the failed runs, those that the engine could not follow. Jesse may well complete them.
    declined: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, bool))
    # Why each run failed, or None. These name no time, so they can be counted by cause.
    reasons: NDArray[np.object_] = field(default_factory=lambda: np.empty(0, object))


@dataclass(frozen=True, eq=False)
class Chunk:
    results: Floats
    errors: Mapping[int, CodedError]
    returns: Floats | None


def join_chunks(chunks: Sequence[Chunk], objectives: Sequence[str], returns: bool) -> Batch:
    results = np.concatenate([np.empty((0, FIRST_OBJECTIVE + len(objectives))), *(chunk.results for chunk in chunks)])
    declined, reasons = np.zeros(len(results), bool), np.full(len(results), None)
    errors: dict[int, str] = {}
    offset = 0
    for chunk in chunks:
        for position, error in sorted(chunk.errors.items()):
            declined[offset + position] = error.code == "not_compilable"
            reasons[offset + position] = error.reason if isinstance(error, StoppedRun) else error.message
            if len(errors) < MAX_ERRORS:
                errors[offset + position] = error.message
        offset += len(chunk.results)
    daily = [chunk.returns for chunk in chunks if chunk.returns is not None]
    return Batch(
        values={name: results[:, FIRST_OBJECTIVE + i].copy() for i, name in enumerate(objectives)},
        trades=np.nan_to_num(results[:, TRADES]).astype(np.int64),
        max_drawdown=results[:, DRAWDOWN].copy(),
        failed=results[:, ERROR] != 0,
        errors=errors,
        returns=np.concatenate(daily or [np.empty((0, 0))]) if returns else None,
        declined=declined,
        reasons=reasons,
    )


def trades_from(rows: Floats, symbols: NDArray[np.str_] | None = None) -> Trades:
    columns: dict[str, Any] = dict(zip(TRADE_COLUMNS, rows.T.copy(), strict=True))
    return Trades(**columns, symbol=symbols)
