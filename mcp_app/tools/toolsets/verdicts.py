"""Telling an edge from luck."""

from typing import Any, Literal

from pydantic import Field

from mcp_app.research.arguments import DateArguments, LongArguments, ResultId, RunArguments, SearchArguments
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool


class EdgeArguments(SearchArguments, RunArguments, DateArguments, LongArguments):
    # Proposing a trial by TPE costs many times as much as running it, and here that is paid on every permutation.
    sampler: Literal["tpe", "random", "grid"] = Field("random", description="tpe is many times slower")
    num_permutations: int = Field(200, ge=1, le=100_000, description="Markets to repeat the search on")


@tool("search", read_only=False)
def edge_test(call: Call, args: EdgeArguments) -> dict[str, Any]:
    """Ask whether a search found more than luck: repeat the whole search on markets made of the same bars in random
    order, where there is nothing to predict.

    p_value is (1 + permuted searches whose winner was at least as fit) / (1 + permutations); 0.05 or less is
    significant. Values in `hyperparameters` are held, and a strategy with nothing to search is tested as it is. It
    costs max_trials × num_permutations runs, so use a strategy that compiles. Only the real market's trials are counted
    against the family. It is all in sample: next, optimize or walk_forward, then verdict.
    """
    from mcp_app.research.verdicts import permuting

    return permuting.edge_test(call, args)


class AuditArguments(RunArguments, DateArguments, LongArguments):
    pass


@tool("search", read_only=False)
def strategy_audit(call: Call, args: AuditArguments) -> dict[str, Any]:
    """Check in Jesse whether a backtest can be believed.

    look_ahead changes candles that have not closed and compares the earlier orders: `clean`, `found` (with the first
    order that changed), or `inconclusive` (random numbers, no orders, or code that reaches into Jesse's internals).
    warm_up repeats the run with half and double the warm-up. break_even is the extra cost that would take the whole
    profit, since Jesse charges no slippage or funding. Give it a backtest's arguments; next, verdict.
    """
    from mcp_app.research.verdicts import auditing

    return auditing.audit(call, args)


class VerdictArguments(LongArguments):
    result_id: ResultId = Field(description="From backtest, optimize, walk_forward or any tool that ran a strategy")
    use_holdout: bool = Field(False, description="Spend the family's one look at the sealed dates")


@tool("search", read_only=False)
def verdict(call: Call, args: VerdictArguments) -> dict[str, Any]:
    """Judge a result: `supported`, `inconclusive` or `rejected`, with each check's meaning and what to do next.

    `supported` needs enough trades, no look-ahead, a profit out of sample after fees, and significance at 5% once every
    counted trial is allowed for: the family's earlier searches, and other strategies on this market. Renaming resets
    nothing. A skipped check has passed=null. Call it before you report or trade any result.

    use_holdout also runs on the dates that the operator sealed. A family gets ONE look, even if the run fails: a repeat
    returns the first answer, and each look raises the bar for the next on that market. Use it last, on final code.
    """
    from mcp_app.research.verdicts import judge

    return judge(call, args.result_id, args.use_holdout)
