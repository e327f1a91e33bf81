"""``jesse-mcp optimize``."""

from typing import Annotated, Any

import typer

from mcp_app.cli import backtest as shared
from mcp_app.cli.common import cell, console, open_app, print_table, print_warnings, run_tool

DayOption = Annotated[str, typer.Option(help="YYYY-MM-DD, UTC; ends are included.")]


def register(cli: typer.Typer) -> None:
    cli.command()(optimize)


def optimize(
    context: typer.Context,
    strategy: shared.StrategyArgument,
    training_start: DayOption,
    training_end: DayOption,
    testing_start: Annotated[str | None, typer.Option(help="After the training's end.")] = None,
    testing_end: Annotated[str | None, typer.Option(help="Included.")] = None,
    symbol: shared.SymbolOption = None,
    symbols: shared.SymbolsOption = None,
    max_positions: shared.MaxPositionsOption = None,
    timeframe: shared.TimeframeOption = "1h",
    exchange: shared.ExchangeOption = None,
    exchange_type: shared.ExchangeTypeOption = None,
    fee: shared.FeeOption = None,
    max_trials: Annotated[int, typer.Option("--max-trials", "--trials", help="Parameter sets to try.")] = 100,
    sampler: Annotated[str, typer.Option(help="tpe, random or grid.")] = "tpe",
    objective: Annotated[str, typer.Option(help="Such as sharpe, calmar or total_return.")] = "sharpe",
    engine: Annotated[str, typer.Option(help="auto, compiled or jesse.")] = "auto",
    seed: int = 0,
    more: shared.JsonOption = "{}",
) -> None:
    """Search a strategy's hyperparameters, with a progress bar, and print the best on both periods."""
    print_optimization(run_tool(open_app(context), "optimize", **shared.tool_arguments(**context.params)))


def spelled(parameters: dict[str, Any] | None) -> str:
    return ", ".join(f"{name}={cell(value)}" for name, value in (parameters or {}).items())


def print_optimization(data: dict[str, Any]) -> None:
    print_table(
        f"The best of {data['trials_completed']:,} trials on the {data['engine']} engine",
        ["Rank", "Parameters", "Fitness", "Training Sharpe", "Testing Sharpe"],
        [
            [one["rank"], spelled(one["parameters"]), one["fitness"], one["training_sharpe"], one["testing_sharpe"]]
            for one in data["top_candidates"]
        ],
    )
    shared.print_metrics("The winner", {"Training": data["training_metrics"], "Testing": data["testing_metrics"] or {}})
    print_warnings(data)
    if checks := data["verification"]:
        console().print(f"Jesse matched {checks['matched']} of {checks['checked']} compiled runs, trade for trade.")
    console().print(f"Saved as {data['result_id']}. DNA: {data['best_dna']}\n")
