"""Holds the compiled engine to Jesse: the same trades and the same daily equity, or the same refusal."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcore.engine import Simulation
from fastcore.errors import CodedError
from fastcore.metrics import Trades
from fastcore.times import iso_time
from jesse_bridge.execution.jobs import BacktestOutcome
from mcp_app.research.models import Verification

_EXACT = ("side", "opened_at", "closed_at")
_CLOSE = ("qty", "entry_price", "exit_price")
_TOLERANCE = 1e-9


class Mismatch(Exception):
    """The compiled engine's answer cannot be relied on."""


@dataclass
class Verifier:
    checked: int = 0
    matched: int = 0
    first_difference: dict[str, Any] | None = None

    def require(
        self,
        compiled: Simulation | CodedError,
        jesse: BacktestOutcome | CodedError,
        figures: Mapping[str, tuple[float, float]],
    ) -> None:
        """Count one comparison, and raise ``Mismatch`` if the runs differ, or a figure of one from the other's."""
        if isinstance(jesse, CodedError) and jesse.code != "strategy_error":
            raise jesse  # a timeout or a lost worker says nothing about the engine
        self.checked += 1
        if difference := first_difference(compiled, jesse) or _different_figure(figures):
            self.first_difference = self.first_difference or difference
            raise Mismatch(f"{difference['what']}; verification.first_difference shows it.")
        self.matched += 1

    def describe(self) -> Verification:
        counts = Verification(checked=self.checked, matched=self.matched)
        return counts.replace(first_difference=self.first_difference) if self.first_difference else counts


def first_difference(compiled: Simulation | CodedError, jesse: BacktestOutcome | CodedError) -> dict[str, Any] | None:
    if isinstance(compiled, CodedError) or isinstance(jesse, CodedError):
        refusals = [run.message if isinstance(run, CodedError) else None for run in (compiled, jesse)]
        return None if all(refusals) else _difference("only one engine refused the run", *refusals)
    ours, theirs = compiled.trades, Trades.from_records(jesse.trades)
    shared = min(len(ours.pnl), len(theirs.pnl))
    assert ours.symbol is not None and theirs.symbol is not None
    same = ours.symbol[:shared] == theirs.symbol[:shared]
    for name in (*_EXACT, *_CLOSE):
        pair = getattr(ours, name)[:shared], getattr(theirs, name)[:shared]
        same &= np.isclose(*pair, rtol=_TOLERANCE * (name in _CLOSE), atol=0, equal_nan=True)
    if not same.all() or len(ours.pnl) != len(theirs.pnl):
        index = shared if same.all() else int(np.argmin(same))
        return _difference(f"trade {index + 1} differs", _trade(ours, index), _trade(theirs, index))
    if len(compiled.equity) != len(jesse.equity):
        return _difference("the number of equity samples differs", len(compiled.equity), len(jesse.equity))
    apart = np.flatnonzero(~np.isclose(compiled.equity, jesse.equity, rtol=1e-7, atol=1e-7 * jesse.equity[0]))
    if len(apart):
        when = iso_time(jesse.equity_times[apart[0]])
        return _difference(f"equity differs at {when}", compiled.equity[apart[0]], jesse.equity[apart[0]])
    return None


def _different_figure(figures: Mapping[str, tuple[float, float]]) -> dict[str, Any] | None:
    for name, (compiled, jesse) in figures.items():
        if not np.isclose(compiled, jesse, rtol=1e-6, atol=1e-6, equal_nan=True):
            return _difference(f"the {name} differs", compiled, jesse)
    return None


def _difference(what: str, compiled: Any, jesse: Any) -> dict[str, Any]:
    return {"what": what, "compiled": compiled, "jesse": jesse}


def _trade(trades: Trades, index: int) -> dict[str, Any] | None:
    if index >= len(trades.pnl):
        return None
    return {
        "symbol": None if trades.symbol is None else str(trades.symbol[index]),
        "type": "long" if trades.side[index] > 0 else "short",
        "opened_at": iso_time(trades.opened_at[index]),
        "closed_at": iso_time(trades.closed_at[index]),
        **{name: float(getattr(trades, name)[index]) for name in _CLOSE},
    }
