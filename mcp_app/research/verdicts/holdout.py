"""The only code that runs a strategy on sealed candles. A few rounded numbers leave it, and nothing else."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from fastcore.candles import CandleView
from fastcore.errors import Cancelled, CodedError, InvalidInput
from fastcore.progress import Progress
from fastcore.times import DAY_MS, iso_date
from fastcore.verdicts import HoldoutLook, Performance
from jesse_bridge.execution.backtests import run_backtest
from jesse_bridge.execution.jobs import Executor
from jesse_bridge.execution.scheduling import Scope
from mcp_app.research.planning import Planner
from mcp_app.research.runs import Run
from mcp_app.research.verdicts.auditing import look_ahead_in
from mcp_app.research.verdicts.measuring import measure
from mcp_app.workspace.ledger import Ledger
from mcp_app.workspace.looks import Look

_FEWEST_DAYS = 3
_MOST_STARTS = 3  # code can stall on a sealed price, so each cancelled start could tell a little of it


@dataclass(frozen=True)
class Holdout:
    planner: Planner
    unsealed: CandleView
    executor: Executor
    progress: Progress

    def seal(self) -> int:
        if (cutoff := self.planner.settings.cutoff_ms) is None:
            raise InvalidInput(
                "No holdout is sealed, so there is none to use. Leave use_holdout out; only the operator can seal one, "
                "with `jesse-mcp holdout DATE`."
            )
        return cutoff

    def range_of(self, run: Run) -> tuple[int, int]:
        """Return the range that a look would trade. No strategy code runs, so a refusal need not spend the look."""
        start_ms, longest = self.seal(), self.planner.settings.limits.max_backtest_days * DAY_MS
        try:
            sealed = self._planned(run.recipe, start_ms, start_ms + longest)
            if sealed.end_ms - sealed.start_ms >= _FEWEST_DAYS * DAY_MS:
                return start_ms, sealed.end_ms
        except CodedError:
            pass  # its message would give the dates of sealed candles
        raise CodedError(
            "candles_missing",
            f"The holdout from {iso_date(start_ms)} has too few candles of this run's symbols, so the look was not "
            "spent. Import later dates with candles_import, which stores them unseen.",
        )

    def run(self, look: Look, start: int) -> HoldoutLook:
        """Trade the claimed code. Every failure is one and the same answer, and only a cancellation escapes."""
        quiet = Scope(self.progress)  # which stage a run reached would say something of the candles
        claim = look.claim
        failed = HoldoutLook(look.number, None, earlier_trials=claim["earlier_trials"], seen=claim.get("seen", False))
        if start > _MOST_STARTS:
            return failed
        self.progress.stage("Running in the holdout")
        try:
            run = self._planned(claim["recipe"], look.start_ms, look.end_ms)
            outcome = run_backtest(self.executor, run.job, quiet)
            measured = measure([run], [outcome])
            # Code can behave until the seal's date and peek only after it.
            state = look_ahead_in([run], self.executor, quiet).state if outcome.trades else "clean"
            return replace(
                failed,
                performance=_rounded(measured.net.performance()),
                beyond_market=_rounded(measured.net.beyond_market()),
                look_ahead="inconclusive" if state == "clean" and measured.execution.bars_show_future else state,
            )
        except Exception:
            if self.progress.cancelled:
                raise Cancelled from None
            return failed

    def _planned(self, recipe: Mapping[str, Any], start_ms: int, end_ms: int) -> Run:
        return self.planner.replay(recipe, (iso_date(start_ms), iso_date(end_ms - 1)), self.unsealed)


def earlier_trials(ledger: Ledger, run: Run, start_ms: int) -> int:
    """Count what any family tried on the sealed dates of these markets while they were open."""
    return sum(one.trial_count for one in ledger.contexts(markets=run.market_names) if one.end_ms > start_ms)


def _rounded(period: Performance) -> Performance:
    return Performance(**{name: round(value, 2) for name, value in asdict(period).items()})
