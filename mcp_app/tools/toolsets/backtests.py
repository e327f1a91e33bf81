"""Backtests in Jesse."""

from typing import Any

from pydantic import Field

from mcp_app.research.arguments import Date, DateArguments, LongArguments, RunArguments
from mcp_app.tools.envelope import page_of
from mcp_app.tools.registry import Call, tool


class BacktestArguments(RunArguments, DateArguments, LongArguments):
    split_date: Date | None = Field(None, description="First day out of sample; default: the last 30%")
    include_trades: bool = Field(False, description="Add the first trades; result_get pages them all")
    include_equity_curve: bool = Field(False, description="Add daily equity, from the starting balance")
    include_logs: bool = Field(False, description="Add the strategy's logs and prints")


@tool("backtests", read_only=False)
def backtest(call: Call, args: BacktestArguments) -> dict[str, Any]:
    """Backtest a strategy in Jesse, on spot or futures, with one route or several.

    Needs cached candles (candles_available, candles_import). Answers Jesse's metrics for the whole run, the same run
    cut into in_sample and out_of_sample, buy_and_hold, the assumptions and warnings. Every distinct run is counted as a
    trial of the strategy's family; an exact repeat is free and answers cached=true. Next, pass result_id to
    monte_carlo_trades, analyze_results, verdict or report. To try many parameter values, optimize is far faster.
    """
    from mcp_app.research.backtests.running import run_backtest
    from mcp_app.research.runs import plan_run

    call.progress.stage("Backtesting in Jesse")
    run = plan_run(call.app, args, args.start_date, args.end_date)
    done = run_backtest(call, run, args.split_date)
    data = {"result_id": done.result_id, "cached": done.cached, **done.summary, "trials": call.app.ledger.counts(run)}
    outcome = done.outcome
    asked: dict[str, Any] = {
        "equity_curve": args.include_equity_curve and [round(value, 2) for value in outcome.equity.tolist()],
        "logs": args.include_logs and outcome.logs,
        "trades": args.include_trades and [{k: v for k, v in one.items() if k != "orders"} for one in outcome.trades],
    }
    sections = {name: items for name, items in asked.items() if items is not False}
    for name, items in sections.items():
        data[name], page = page_of(items, 0, len(items), 19_000 // len(sections))
        if page["next_offset"]:
            rest = f"result_get with section='{name}' and offset={page['next_offset']} has the rest"
            data["warnings"] = [*data["warnings"], f"{name} shows {len(data[name])} of {len(items)}: {rest}."]
    return data


class BatchArguments(RunArguments, LongArguments):
    runs: list[dict[str, Any]] = Field(
        min_length=1,
        max_length=64,
        description="Each has a `name` and any arguments of backtest, which override the shared ones",
    )
    start_date: Date | None = Field(None, description="YYYY-MM-DD, UTC")
    end_date: Date | None = Field(None, description="YYYY-MM-DD, included")
    split_date: Date | None = Field(None, description="First day out of sample; default: the last 30%")


@tool("backtests", read_only=False)
def backtest_batch(call: Call, args: BatchArguments) -> dict[str, Any]:
    """Run up to 64 Jesse backtests in parallel, and name the best by Sharpe, return, drawdown and trade count.

    Put shared settings at the top level and what differs in `runs`, for example
    [{"name": "eth", "symbol": "ETH-USDT"}, {"name": "slow", "hyperparameters": {"slow": 100}}]. One failure spoils no
    other run. Each run is saved and counted as a trial. The best of many is often the luckiest: follow with
    compare_runs or verdict.
    """
    from mcp_app.research.backtests.batches import run_batch

    return run_batch(call, args.model_dump(exclude={"runs", "wait_seconds"}, exclude_none=True), args.runs)
