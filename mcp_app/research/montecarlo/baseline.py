"""What both tools start from: a saved backtest, or the arguments to run one."""

from fastcore.errors import InvalidInput, LimitExceeded
from mcp_app.research.arguments import RunArguments
from mcp_app.research.backtests.doubts import hides_dips
from mcp_app.research.montecarlo.models import ScenarioArguments
from mcp_app.research.planning import Planner
from mcp_app.research.runs import Run
from mcp_app.workspace.results import Results, SavedResult

AFTER_COSTS = " All figures but original.metrics are net of the costs."
_RUN_AND_DATES = {*RunArguments.model_fields, "start_date", "end_date"}


def baseline(args: ScenarioArguments, planner: Planner, results: Results) -> SavedResult | Run:
    """Check the shared arguments, and return the saved backtest or the planned run that they name."""
    if args.num_scenarios > (most := planner.settings.limits.max_scenarios):
        message = f"num_scenarios is {args.num_scenarios:,}, and max_scenarios is {most:,}. Ask for fewer."
        raise LimitExceeded(message, limit=most)
    if args.result_id:
        fields = type(args).model_fields
        if extra := sorted(name for name in _RUN_AND_DATES if getattr(args, name) != fields[name].default):
            raise InvalidInput(
                f"result_id already fixes the run, so {', '.join(extra)} would be ignored. "
                "Give result_id alone, or the whole run without it."
            )
        return results.get(args.result_id, kinds=["backtest"])
    if not (args.start_date and args.end_date):
        raise InvalidInput("Give the result_id of a backtest, or strategy, symbol, timeframe, start_date and end_date.")
    return planner.plan(args, args.start_date, args.end_date)


def common_warnings(args: ScenarioArguments) -> list[str]:
    warnings = []
    if not args.fast_mode:
        warnings.append("fast_mode=false changed nothing: Jesse's two modes make the same trades.")
    if args.num_scenarios < 100:
        warnings.append(f"{args.num_scenarios} scenarios give only a rough idea of the tails. Use 1,000 or more.")
    return warnings


def hidden_dips(sampled: float, intrabar: float) -> list[str]:
    """Warn if the original fell much further between the samples that scenarios are measured on."""
    if not hides_dips(sampled, intrabar):
        return []
    return [
        f"The original's drawdown is {sampled:.1f}% as measured here, but {intrabar:.1f}% minute by minute. "
        "The scenarios miss such dips too, so their drawdowns and risk of ruin are too low."
    ]
