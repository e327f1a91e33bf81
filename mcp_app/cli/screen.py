"""``jesse-mcp screen``."""

from typing import Annotated

import typer

from mcp_app.cli import backtest as shared
from mcp_app.cli.common import cell, console, open_app, print_table, print_warnings, run_tool

_COLUMNS = ("total_trades", "net_profit_percentage", "sharpe_ratio", "max_drawdown")


def register(cli: typer.Typer) -> None:
    cli.command()(screen)


def screen(
    context: typer.Context,
    strategy: shared.StrategyArgument,
    start_date: shared.StartOption,
    end_date: shared.EndOption,
    symbols: Annotated[str, typer.Option(help="Such as BTC-USDT,ETH-USDT.")] = "all",
    timeframes: Annotated[str, typer.Option("--timeframes", "--timeframe", help="Such as 1h,4h.")] = "1h",
    exchange: shared.ExchangeOption = None,
    exchange_type: shared.ExchangeTypeOption = None,
    fee: shared.FeeOption = None,
    objective: Annotated[str, typer.Option(help="Such as sharpe, calmar or total_return.")] = "sharpe",
    top: Annotated[int, typer.Option(help="Rows to print.")] = 20,
    engine: Annotated[str, typer.Option(help="auto, compiled or jesse.")] = "auto",
    more: shared.JsonOption = "{}",
) -> None:
    """Run a strategy on each of many symbols and timeframes, and print them best first."""
    data = run_tool(open_app(context), "screen", **shared.tool_arguments(**context.params))
    measure = "net " * (data["ranked_by"] == "net") + objective
    print_table(
        f"The best of {data['cells']:,} by {measure}, on the {data['engine']} engine",
        ["Symbol", "Timeframe", "Score", *(shared.METRIC_LABELS[name] for name in _COLUMNS)],
        [
            [row["symbol"], row["timeframe"], row["score"], *map(row["metrics"].get, _COLUMNS)]
            for row in data["results"]
        ],
    )
    console().print(f"Best {cell(data['best'])}, median {cell(data['median'])}; {data['share_profitable']:.0%} profit.")
    for row in data["skipped"]:
        console().print(f"Skipped {row['symbol']} {row['timeframe']}: {row['reason']}")
    print_warnings(data)
    console().print(f"Saved as {data['result_id']}, and the best as {data['best_result_id']}.\n")
