"""Telling an edge from luck."""

from mcp_app.research.verdicts.models import (
    AuditArguments,
    AuditResult,
    EdgeArguments,
    EdgeResult,
    VerdictArguments,
    VerdictResult,
)
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool


@tool("search", read_only=False)
def edge_test(call: Call, args: EdgeArguments) -> EdgeResult:
    """Ask whether a search found more than luck: repeat the whole search on markets made of the same bars in random
    order, where there is nothing to predict.

    p_value is (1 + permuted searches whose winner was at least as fit) / (1 + permutations); 0.05 or less is
    significant. Values in `hyperparameters` are held, and a strategy with nothing to search is tested as it is. It
    costs max_trials × num_permutations runs, so use a strategy that compiles. Only the real market's trials are counted
    against the family. It is all in sample: next, optimize or walk_forward, then verdict.
    """
    from mcp_app.research.verdicts.edge_test import edge_test

    return edge_test(args, call.app.planner, call.searcher("edge_test"))


@tool("search", read_only=False)
def strategy_audit(call: Call, args: AuditArguments) -> AuditResult:
    """Check in Jesse whether a backtest can be believed.

    look_ahead changes candles that have not closed and compares the earlier orders: `clean`, `found` (with the first
    order that changed), or `inconclusive` (random numbers, no orders, or code that reaches into Jesse's internals).
    warm_up repeats the run with half and double the warm-up. break_even is the extra cost that would take the whole
    profit, since Jesse charges no slippage or funding. Give it a result_id, or a backtest's arguments.
    Next: verdict.
    """
    from mcp_app.research.verdicts import auditing

    return auditing.audit(args, call.app.planner, call.backtester, call.engines)


@tool("search", read_only=False)
def verdict(call: Call, args: VerdictArguments) -> VerdictResult:
    """Judge a result: `supported`, `inconclusive` or `rejected`, with each check's meaning and what to do next.

    `supported` needs enough trades, no look-ahead or ruin, a profit out of sample net of costs, no decay, and a return
    beyond holding the market that luck does not explain, on permuted markets either. All is allowed for: the family's
    searches, screened symbols, other ideas. Renaming resets nothing. Dates whose prices you queried before writing the
    strategy cannot support it (evidence=seen): explore with candles_query(end_date=…) and test after that date. A
    skipped check has passed=null. Call it before you report or trade any result.

    use_holdout also runs on the dates that the operator sealed. A family gets ONE look, even if the run fails: a repeat
    returns the first answer, and each look raises the bar for the next on that market. Use it last, on final code.
    """
    return call.judge.judge(args.result_id, args.use_holdout)
