"""``jesse-mcp backtest``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fastcore.errors import InvalidInput
from mcp_app.cli.common import console, open_app, parse_json, print_table, print_warnings, run_tool

StrategyArgument = Annotated[str, typer.Argument(help="A saved strategy's name, or a .py or .json file.")]
SymbolOption = Annotated[str | None, typer.Option(help="Such as BTC-USDT.")]
SymbolsOption = Annotated[str | None, typer.Option(help="A portfolio on one wallet: BTC-USDT,ETH-USDT or all.")]
MaxPositionsOption = Annotated[int | None, typer.Option(help="Most of the symbols to hold at once.")]
StartOption = Annotated[str, typer.Option("--start-date", "--start", help="YYYY-MM-DD, UTC.")]
EndOption = Annotated[str, typer.Option("--end-date", "--end", help="YYYY-MM-DD, included.")]
TimeframeOption = Annotated[str, typer.Option(help="Such as 15m, 1h or 1D.")]
ExchangeOption = Annotated[str | None, typer.Option(help="Default: the one cached.")]
ExchangeTypeOption = Annotated[str | None, typer.Option(help="futures (the default) or spot.")]
FeeOption = Annotated[float | None, typer.Option(help="Per fill; 0.001 is 0.1%.")]
JsonOption = Annotated[str, typer.Option("--json", help="Any other arguments of the tool, as a JSON object.")]

METRIC_LABELS = {
    "total_trades": "Trades",
    "net_profit_percentage": "Return %",
    "annual_return": "Annual return %",
    "sharpe_ratio": "Sharpe",
    "max_drawdown": "Drawdown %, daily",
    "max_drawdown_intrabar": "Drawdown %, by the minute",
    "win_rate": "Win rate",
    "profit_factor": "Profit factor",
    "fee": "Fees paid",
}


def register(cli: typer.Typer) -> None:
    cli.command()(backtest)


def backtest(
    context: typer.Context,
    strategy: StrategyArgument,
    start_date: StartOption,
    end_date: EndOption,
    symbol: SymbolOption = None,
    symbols: SymbolsOption = None,
    max_positions: MaxPositionsOption = None,
    timeframe: TimeframeOption = "1h",
    exchange: ExchangeOption = None,
    exchange_type: ExchangeTypeOption = None,
    fee: FeeOption = None,
    more: JsonOption = "{}",
) -> None:
    """Backtest a strategy in Jesse and print both periods."""
    print_backtest(run_tool(open_app(context), "backtest", **tool_arguments(**context.params)))


def tool_arguments(strategy: str, more: str, **flags: Any) -> dict[str, Any]:
    """Join a command's strategy, its ``--json`` and its flags."""
    others = parse_json(more, "--json")
    if not isinstance(others, dict):
        raise InvalidInput("--json must be a JSON object.")
    if strategy.endswith((".py", ".json")):
        try:
            strategy = Path(strategy).read_text(encoding="utf-8-sig")
        except (OSError, ValueError) as error:
            raise InvalidInput(f"Cannot read {strategy}: {error}.") from None
    return {"strategy": strategy, **{name: value for name, value in flags.items() if value is not None}, **others}


def print_metrics(title: str, columns: dict[str, dict[str, Any]], *extra_rows: list[Any]) -> None:
    rows = [[label, *(metrics.get(key) for metrics in columns.values())] for key, label in METRIC_LABELS.items()]
    print_table(title, ["", *columns], [*rows, *extra_rows])


def print_backtest(data: dict[str, Any]) -> None:
    about, held = data["assumptions"], data["buy_and_hold"]
    print_metrics(
        f"Jesse backtest on {about['exchange']}, {about['start_date']} to {about['end_date']}",
        {"Whole run": data["metrics"], "In sample": data["in_sample"], "Out of sample": data["out_of_sample"]},
        ["Buy and hold %", held["total_return"], held["in_sample_return"], held["out_of_sample_return"]],
    )
    if shares := data.get("by_symbol"):
        print_table(
            "By symbol", ["Symbol", "Trades", "Profit", "Win rate", "Fees"], ([*row.values()] for row in shares)
        )
    print_warnings(data)
    console().print(f"Saved as {data['result_id']}. Out of sample starts on {data['split_date']}.\n")
