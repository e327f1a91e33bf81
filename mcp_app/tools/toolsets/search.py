"""Parameter searches."""

from typing import Any

from pydantic import Field

from mcp_app.research.arguments import (
    Arguments,
    Date,
    DateArguments,
    LongArguments,
    ResultId,
    RunArguments,
    SearchArguments,
)
from mcp_app.tools.registry import Call, tool


class OptimizeArguments(SearchArguments, RunArguments, LongArguments):
    training_start: Date = Field(description="YYYY-MM-DD, UTC")
    training_end: Date = Field(description="Included")
    testing_start: Date | None = Field(None, description="After training_end; needed by default")
    testing_end: Date | None = Field(None, description="Included")
    top: int = Field(5, ge=1, le=20, description="Candidates to confirm and show")


@tool("search", read_only=False)
def optimize(call: Call, args: OptimizeArguments) -> dict[str, Any]:
    """Search a strategy's hyperparameters on a training period, then show the best on a later testing period.

    Values given in `hyperparameters` are held; the rest are searched. A strategy that compiles (see strategy_validate)
    runs thousands of trials a second with sampler random or grid; tpe learns as it goes but proposes far more slowly.
    Jesse re-runs every candidate shown, and the metrics are Jesse's. Testing never affects the ranking, so do not pick
    by it. Every trial is counted against the family. Next: verdict, walk_forward, or apply_optimization with result_id.
    """
    from mcp_app.research.search import optimizing

    return optimizing.optimize(call, args)


class WalkForwardArguments(SearchArguments, RunArguments, DateArguments, LongArguments):
    training_days: int = Field(ge=1, le=36_500, description="Days that each fold fits on")
    testing_days: int = Field(ge=1, le=36_500, description="Days that it then trades")
    step_days: int | None = Field(None, ge=1, le=36_500, description="Default: testing_days")
    anchored: bool = Field(False, description="Always train from the start")


@tool("search", read_only=False)
def walk_forward(call: Call, args: WalkForwardArguments) -> dict[str, Any]:
    """Test the whole habit of refitting: each fold searches its training days (max_trials each), then trades the
    following days with the winner. No fold sees past its own end, and Jesse re-runs every fold.

    Trust out_of_sample_metrics, the testing periods joined. consistency_score is the share of folds that made money in
    testing; overfitting_score is the share of the training Sharpe lost in testing, from 0 to 1. recommended_parameters
    are the latest fit. Run backtest first; next, verdict, report or apply_optimization with result_id.
    """
    from mcp_app.research.search import walking

    return walking.walk_forward(call, args)


class ApplyArguments(Arguments):
    result_id: ResultId = Field(description="From optimize or walk_forward")
    name: str | None = Field(None, max_length=100, description="Default: <Name>_optimized")
    overwrite: bool = Field(False, description="Replace a strategy of that name; its old version is kept")


@tool("search", read_only=False)
def apply_optimization(call: Call, args: ApplyArguments) -> dict[str, Any]:
    """Save the code that optimize or walk_forward searched as a new strategy, with the winning values as its defaults.

    The original is untouched, and the copy shares its family and trial count. It runs in plain Jesse. Next: backtest
    it, or generate_pinescript.
    """
    from mcp_app.research.search.applying import apply_result

    return apply_result(call.app, args.result_id, args.name, args.overwrite)
