"""Prompts that lead an agent through a whole task."""

import re

from pydantic import Field

from mcp_app.research.arguments import StrategyText, Symbol
from mcp_app.research.journal.models import LoopArguments
from mcp_app.research.results.models import ResultPart
from mcp_app.tools.call import Call
from mcp_app.tools.envelope import success
from mcp_app.tools.registry import prompt
from mcp_app.workspace.encoding import to_json
from mcp_app.workspace.models import Arguments, Timeframe


def _quoted(text: str, language: str = "") -> str:
    """Fence text so that nothing in it can close the fence."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


@prompt("journal", like="iteration_start")
def iterate_strategy(call: Call, args: LoopArguments) -> str:
    """Improve a strategy by hypothesis and test, until the server says to stop."""
    return f"""\
Improve a Jesse strategy, one hypothesis at a time.

1. Read it with strategy_read, and its history with journal_get.
2. Run the baseline by calling iteration_start with:
{_quoted(to_json(args.model_dump(exclude_none=True)), "json")}
3. Find its main weakness: analyze_results on the training result_id shows it. Do not reason from the testing period.
4. Form one hypothesis, make the smallest edit that tests it, and send the whole strategy to iteration_step. If the
   step is not kept, go on from the best so far.
5. Repeat 3 and 4 until an answer has a stop_reason. Every step is counted and raises the bar, so prefer few, reasoned
   changes.

End with:
- the best code;
- its metrics in the training and testing periods, side by side;
- the changes, kept and reverted, and what each taught;
- a risk assessment, from monte_carlo_trades and the verdict's checks;
- advice on deployment that follows the verdict. If it is not `supported`, say plainly not to trade it yet."""


class DiscoveryArguments(Arguments):
    symbol: Symbol = Field(description="The market to search, such as BTC-USDT")
    timeframe: Timeframe = Field("1h", description="The bars to trade on")


@prompt("search", like="discover")
def discover_strategy(call: Call, args: DiscoveryArguments) -> str:
    """Go from a market to a judged strategy, or to an honest "nothing found"."""
    return f"""\
Find out whether simple rules have an edge on this market:
{_quoted(to_json(args.model_dump()), "json")}

1. See which dates are cached with candles_available, and import more if you can: three years to train on and one to
   test are good. See with status whether earlier work has used them.
2. Split them now, the last quarter or more for testing. Do not query, backtest or plot the testing dates.
3. Call discover once, with the fee that the user really pays. Name a leading market in data_routes if there is one.
4. Read `conclusion` first. If nothing is supported, say so and stop: another seed on the same testing dates is
   counted, and only raises the bar.
5. For a supported finalist: save its `rules` with strategy_write, then call strategy_audit, monte_carlo_candles and
   report on its result_id. Do not tune it on the testing dates.
6. Record the dates used and the outcome with journal_note.

End with each finalist's sentence, its net figures in training and testing, its verdict and the number of strategies
tried. For one that is supported, give the command that paper-trades it: jesse-mcp desk add NAME --from RESULT_ID."""


class PerformanceArguments(Arguments):
    backtest_result: StrategyText = Field(max_length=100_000, description="A result_id, or a result as JSON")


@prompt("backtests", like="result_get")
def analyze_performance(call: Call, args: PerformanceArguments) -> str:
    """Review one backtest as a sceptical quant would."""
    given = args.backtest_result.strip()
    if re.fullmatch(r"\w{1,64}", given):
        result = call.app.results.get(given)
        given = to_json(success(ResultPart(**result.summary | result.describe()), 12_000).envelope["data"])
        first_step = "Call analyze_results and verdict with its result_id."
    else:
        first_step = "Call analyze_results with its result_id if it has one, or else with its metrics and trades."
    return f"""\
Review this backtest.

{_quoted(given, "json")}

{first_step} Then write, quoting its numbers:
1. A summary: what it earned, and how in sample and out of sample differ.
2. Risks: drawdown, tail losses, losing streaks, and how much of the profit `net` keeps after costs.
3. Trade patterns: longs against shorts, holding times, dependence on a few trades.
4. Specific improvements, each as a hypothesis that one run can test.
5. The comparison with buy-and-hold, in return and in drawdown."""


class DebugArguments(Arguments):
    strategy_name: str = Field(max_length=200, description="A saved strategy")
    error_message: str | None = Field(None, max_length=20_000, description="The error that it gave")
    unexpected_behavior: str | None = Field(None, max_length=20_000, description="What it does that it should not")


@prompt("strategies", like="strategy_read")
def debug_strategy(call: Call, args: DebugArguments) -> str:
    """Find why a strategy fails or misbehaves, mend it, and confirm the mend."""
    from mcp_app.research.strategies.models import ValidateArguments
    from mcp_app.tools.toolsets.strategies import strategy_validate

    strategy = call.app.strategies.read(args.strategy_name)
    named = ValidateArguments.model_validate({"name": args.strategy_name})
    validation = call.app.permits("strategy_validate") and strategy_validate(call, named)  # it runs the code
    evidence = {
        "Its code": _quoted(strategy.code, "python"),
        "The rules that the code was written from; edit these": strategy.rules
        and _quoted(to_json(strategy.rules), "json"),
        "Its validation": validation and _quoted(to_json(success(validation).envelope["data"]), "json"),
        "The error": args.error_message and _quoted(args.error_message),
        "The unexpected behaviour": args.unexpected_behavior and _quoted(args.unexpected_behavior),
    }
    shown = "\n\n".join(f"{title}:\n{text}" for title, text in evidence.items() if text)
    return f"""\
Debug the Jesse strategy {args.strategy_name}.

{shown}

1. Reproduce it with a short backtest, with include_logs and include_trades. Its warnings name common causes.
2. State the root cause and its line, not only the symptom.
3. Make the smallest fix, check it with strategy_validate, and save it with strategy_write (overwrite=true).
4. Repeat the backtest to confirm that the fault is gone, and use compare_runs to show what else changed.
5. Record the cause with journal_note."""
