"""The only code that runs a strategy on sealed candles. A few rounded numbers leave it, and nothing else."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from fastcore.errors import Cancelled, CodedError, InvalidInput
from fastcore.metrics import daily_returns
from fastcore.times import DAY_MS, iso_date
from fastcore.verdicts import HoldoutLook, Performance, performance
from jesse_bridge.execution.backtests import run_backtest
from jesse_bridge.execution.scheduling import Scope
from mcp_app.research.runs import Run
from mcp_app.research.verdicts.auditing import look_ahead_in
from mcp_app.tools.app import App
from mcp_app.tools.call import Call
from mcp_app.workspace.looks import Look

_FEWEST_DAYS = 3
_MOST_STARTS = 3  # code can stall on a sealed price, so each cancelled start could tell a little of it


def seal_of(app: App) -> int:
    if app.cutoff_ms is None:
        raise InvalidInput(
            "No holdout is sealed, so there is none to use. Leave use_holdout out; only the operator can seal one, "
            "with `jesse-mcp holdout DATE`."
        )
    return app.cutoff_ms


def sealed_range(app: App, run: Run) -> tuple[int, int]:
    """Return the range that a look would trade. No strategy code runs, so a refusal need not spend the look."""
    start_ms = seal_of(app)
    try:
        sealed = _planned(app, run.recipe, start_ms, start_ms + app.settings.limits.max_backtest_days * DAY_MS)
        if sealed.end_ms - sealed.start_ms >= _FEWEST_DAYS * DAY_MS:
            return start_ms, sealed.end_ms
    except CodedError:
        pass  # its message would give the dates of sealed candles
    raise CodedError(
        "candles_missing",
        f"The holdout from {iso_date(start_ms)} has too few candles of this run's symbols, so the look was not spent. "
        "Import later dates with candles_import, which stores them unseen.",
    )


def earlier_trials(app: App, run: Run, start_ms: int) -> int:
    """Count the trials, of any family, that ran on these markets' sealed dates while those were open."""
    return sum(one.trial_count for one in app.ledger.contexts(markets=run.market_names) if one.end_ms > start_ms)


def run_sealed(call: Call, look: Look, start: int) -> HoldoutLook:
    """Trade the claimed code. Every failure is one and the same answer, and only a cancellation escapes."""
    app = call.app
    quiet = Call(app, Scope(call.progress))  # which stage a run reached would say something of the candles
    failed = HoldoutLook(look.number, None, earlier_trials=look.claim["earlier_trials"])
    if start > _MOST_STARTS:
        return failed
    call.progress.stage("Running in the holdout")
    try:
        run = _planned(app, look.claim["recipe"], look.start_ms, look.end_ms)
        outcome = run_backtest(app.executor, run.job, quiet.progress)
        measured = performance(daily_returns(outcome.equity), len(outcome.trades), run.job.account.annualization)
        # Code can behave until the seal's date and peek only after it.
        state = look_ahead_in(quiet, [run]).state if outcome.trades else "clean"
    except Exception:
        if call.progress.cancelled:
            raise Cancelled from None
        return failed
    rounded = Performance(**{name: round(value, 2) for name, value in asdict(measured).items()})
    return replace(failed, performance=rounded, look_ahead=state)


def read_look(outcome: Mapping[str, Any], own: bool = True) -> HoldoutLook:
    measured = outcome["performance"] and Performance(**outcome["performance"])
    return HoldoutLook(**{**outcome, "performance": measured, "own": own})


def _planned(app: App, recipe: Mapping[str, Any], start_ms: int, end_ms: int) -> Run:
    return app.planner.replay(recipe, (iso_date(start_ms), iso_date(end_ms - 1)), app.store.view(None))
