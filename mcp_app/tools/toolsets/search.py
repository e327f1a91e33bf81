"""Parameter searches."""

from mcp_app.research.search.models import (
    AppliedResult,
    ApplyArguments,
    OptimizeArguments,
    OptimizeResult,
    WalkForwardArguments,
    WalkForwardResult,
)
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool


@tool("search", read_only=False)
def optimize(call: Call, args: OptimizeArguments) -> OptimizeResult:
    """Search a strategy's hyperparameters on a training period, then show the best on a later testing period.

    Values given in `hyperparameters` are held; the rest are searched. A strategy that compiles (see strategy_validate)
    runs thousands of trials a second with sampler random or grid, and about a thousand with tpe, which learns.
    Jesse re-runs the winner, and its metrics are Jesse's. Testing never affects the ranking, so do not pick
    by it. Every trial is counted against the family. Next: verdict, walk_forward, or apply_optimization with result_id.
    """
    from mcp_app.research.search import optimizing

    return optimizing.optimize(args, call.app.planner, call.searcher("optimize"))


@tool("search", read_only=False)
def walk_forward(call: Call, args: WalkForwardArguments) -> WalkForwardResult:
    """Test the whole habit of refitting: each fold searches its training days (max_trials each), then trades the
    following days with the winner. No fold sees past its own end, and Jesse re-runs every fold.

    Trust out_of_sample_metrics, the testing periods joined. consistency_score is the share of folds that made money in
    testing; overfitting_score is the share of the training Sharpe lost in testing, from 0 to 1. recommended_parameters
    are the latest fit. Run backtest first; next, verdict, report or apply_optimization with result_id.
    """
    from mcp_app.research.search import walking

    return walking.walk_forward(args, call.app.planner, call.searcher("walk_forward"))


@tool("search", read_only=False)
def apply_optimization(call: Call, args: ApplyArguments) -> AppliedResult:
    """Save the code that optimize or walk_forward searched as a new strategy, with the winning values as its defaults.

    The original is untouched, and the copy shares its family and trial count. It runs in plain Jesse. Next: backtest
    it, or generate_pinescript.
    """
    from mcp_app.research.search import applying

    app = call.app
    return applying.apply_optimization(args, app.results, app.strategies, app.families, app.executor)
