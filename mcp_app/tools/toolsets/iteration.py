"""The loop of hypothesis, edit and test."""

from typing import TYPE_CHECKING

from mcp_app.research.journal.models import StartArguments, StartResult, StepArguments, StepResult
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool

if TYPE_CHECKING:
    from mcp_app.research.journal.loop import Loop


@tool("journal", read_only=False)
def iteration_start(call: Call, args: StartArguments) -> StartResult:
    """Begin improving a saved strategy one hypothesis at a time. Runs the baseline and shows it against the targets.

    The server keeps or reverts each change on one validation slice of the training period, the same for every step.
    The testing period is always shown and every look is counted, but it never picks the winner. The loop survives a
    restart. Next: iteration_step. To change only numbers, optimize is faster.
    """
    return _loop(call).start(args)


@tool("journal", read_only=False)
def iteration_step(call: Call, args: StepArguments) -> StepResult:
    """Try one change in a loop begun by iteration_start. Answers both periods' metrics, whether it was kept, and the
    best so far. A kept change is saved as the strategy's new version; otherwise go on from the best.

    Repeat until stop_reason is targets_met, limit or no_progress. That last answer adds the best code, the list of
    changes and the verdict: report the verdict, even if the targets were met.
    """
    return _loop(call).step(args)


def _loop(call: Call) -> "Loop":
    from mcp_app.research.journal.loop import Loop

    return Loop(call.app.planner, call.backtester, call.judge, call.app.iterations)
