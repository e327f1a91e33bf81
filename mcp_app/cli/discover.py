"""``jesse-mcp discover``."""

import json
from typing import Annotated, Any

import typer

from mcp_app.cli import backtest as shared
from mcp_app.cli.common import console, open_app, print_table, print_warnings, run_tool
from mcp_app.cli.optimize import DayOption


def register(cli: typer.Typer) -> None:
    cli.command()(discover)


def discover(
    context: typer.Context,
    training_start: DayOption,
    training_end: DayOption,
    testing_start: DayOption,
    testing_end: DayOption,
    symbol: shared.SymbolOption = None,
    symbols: shared.SymbolsOption = None,
    max_positions: shared.MaxPositionsOption = None,
    timeframe: shared.TimeframeOption = "1h",
    exchange: shared.ExchangeOption = None,
    exchange_type: shared.ExchangeTypeOption = None,
    fee: shared.FeeOption = None,
    max_candidates: Annotated[int, typer.Option(help="Distinct strategies to try.")] = 20_000,
    max_seconds: Annotated[float | None, typer.Option(help="Stop searching then, and test what it has.")] = None,
    finalists: Annotated[int, typer.Option(help="How many to test.")] = 5,
    sides: Annotated[str, typer.Option(help="both, long or short.")] = "both",
    base: Annotated[str | None, typer.Option(help="Rules to improve: a saved name or a .json file.")] = None,
    seed: int = 0,
    more: shared.JsonOption = "{}",
) -> None:
    """Search for strategies on the training dates, then test and judge a few finalists."""
    arguments = shared.tool_arguments(strategy=base or "", **context.params)
    arguments["base"] = arguments.pop("strategy") or arguments.get("base")
    print_discovery(run_tool(open_app(context), "discover", **arguments))


def print_discovery(data: dict[str, Any]) -> None:
    def sharpe(figures: dict[str, Any] | None) -> float | None:
        return figures["sharpe_ratio"] if figures else None

    if finalists := data["finalists"]:
        header = ["Finalist", "Training Sharpe", "Testing Sharpe", "p", "Verdict"]
        rows = [
            [
                one["name"],
                sharpe(one["training_net"]),
                sharpe(one["testing_net"]),
                *map(one.get, ("p_value", "verdict")),
            ]
            for one in finalists
        ]
        print_table("The finalists, after costs", header, rows)
    for one in finalists:
        console().print(f"{one['name']} ({one['result_id']}): {one['description']}")
        if one["verdict"] == "supported":
            console().print(json.dumps(one["rules"]), soft_wrap=True)
    print_warnings(data)
    console().print(f"{data['conclusion']} Saved as {data['result_id']}.\n")
