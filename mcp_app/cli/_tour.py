"""The demo: the tools that an agent would call, in order, with tables for a person."""

import shutil
import time
from pathlib import Path
from typing import Any

from fastcore.errors import InvalidInput
from mcp_app.cli.backtest import print_backtest
from mcp_app.cli.common import console, print_table, run_tool
from mcp_app.cli.optimize import print_optimization, spelled
from mcp_app.research.demo_market import EXCHANGE, RULES, STRATEGY, add_demo_market
from mcp_app.tools.app import App

_RUN = {"strategy": STRATEGY, "exchange": EXCHANGE, "symbol": "SYN-USD", "timeframe": "1h"}
_DATES = {"start_date": "2024-01-11", "end_date": "2024-12-31"}
_PERIODS = {"training_start": "2024-01-11", "training_end": "2024-08-31"}
_PERIODS |= {"testing_start": "2024-09-01", "testing_end": "2024-12-31"}
_TRIALS = 8000
_SPREADS = {"total_return": "Return %", "max_drawdown": "Drawdown %", "sharpe_ratio": "Sharpe"}


def run_demo(app: App, output: Path) -> None:
    if not output.resolve().parent.is_dir() or output.is_dir():
        raise InvalidInput(f"Cannot write the report to {output}. Give --output a file in a folder that exists.")
    started = time.perf_counter()
    app.executor.warm_up()
    _step("A synthetic market")
    _say("These candles are made up, with a planted trend and a planted pair. They say nothing about real markets.")
    _say("The first run also compiles the kernels, which takes up to a minute.")
    add_demo_market(app.store, days=366)
    if not (app.strategies.exists(STRATEGY) and app.strategies.read(STRATEGY).rules == RULES):
        run_tool(app, "strategy_write", name=STRATEGY, rules=RULES)

    _step("Backtest two EMAs with an ATR stop and target")
    backtest = run_tool(app, "backtest", **_RUN, **_DATES)
    print_backtest(backtest)
    _step("Monte Carlo")
    for tool, count, what in (
        ("monte_carlo_trades", 100_000, "shuffles of the trades"),
        ("monte_carlo_candles", 2000, "bootstrapped markets"),
    ):
        _print_scenarios(run_tool(app, tool, result_id=backtest["result_id"], num_scenarios=count), what)
    _step("Optimise")
    found = _optimize(app)
    _step("Walk forward")
    _print_folds(
        run_tool(
            app, "walk_forward", **_RUN, **_DATES, training_days=120, testing_days=58, sampler="random", max_trials=500
        )
    )
    _step("Scan for pairs")
    _print_pairs(run_tool(app, "pairs_scan", exchange=EXCHANGE, **_DATES))
    _step("Edge or luck?")
    verdict = run_tool(app, "verdict", result_id=found["result_id"])
    rows = [[check["name"], check["status"], check["value"]] for check in verdict["checks"]]
    print_table(
        f"Verdict: {verdict['verdict']}, after {verdict['trials_counted']:,} counted trials",
        ["Check", "Status", "Value"],
        rows,
    )
    _say(verdict["reason"])
    _step("Report")
    shutil.copyfile(run_tool(app, "report", result_id=found["result_id"], format="html")["path"], output)
    _say(f"Open {output.resolve()} in a browser. The demo took {time.perf_counter() - started:.0f} s.")


def _optimize(app: App) -> dict[str, Any]:
    run_tool(app, "optimize", **_RUN, **_PERIODS, sampler="random", max_trials=10, top=1)  # compiles what is timed next
    found = run_tool(app, "optimize", **_RUN, **_PERIODS, sampler="random", max_trials=_TRIALS, top=3)
    print_optimization(found)
    training = {"start_date": _PERIODS["training_start"], "end_date": _PERIODS["training_end"]}
    sample = run_tool(app, "backtest", **_RUN, **training, hyperparameters=found["best_parameters"])
    each = run_tool(app, "result_get", result_id=sample["result_id"], section="jesse")["value"]["seconds"]
    ours, jesse = found["execution_time_ms"] / 1000, each * found["trials_completed"] / app.executor.slots
    _say(
        f"The whole call took {ours:.1f} s. Jesse took {each:.2f} s for one of its trials, so would need {jesse:,.0f} s"
    )
    _say(f"on {app.executor.slots} workers. Measured speed-up: {jesse / ours:,.0f}×.", style="bold")
    return found


def _print_scenarios(data: dict[str, Any], what: str) -> None:
    analysis = data["confidence_analysis"]
    rows = [
        [label, metric["original"], *(metric["percentiles"][key] for key in ("5th", "50th", "95th")), metric["p_value"]]
        for name, label in _SPREADS.items()
        for metric in [analysis["metrics"][name]]
    ]
    print_table(f"{data['num_scenarios']:,} {what}", ["", "Original", "5th", "Median", "95th", "p-value"], rows)
    _say(analysis["interpretation"]["overall"] + "\n")


def _print_folds(data: dict[str, Any]) -> None:
    rows = [
        [f"{fold['testing_start']} to {fold['testing_end']}", spelled(fold["best_parameters"])]
        + [(fold[period] or {}).get("sharpe_ratio") for period in ("training_metrics", "testing_metrics")]
        for fold in data["periods"]
    ]
    print_table(
        "Each fold refits, then trades what follows",
        ["Testing", "Parameters", "Training Sharpe", "Testing Sharpe"],
        rows,
    )
    joined = data["out_of_sample_metrics"]
    _say(f"Joined out of sample: {joined['net_profit_percentage']:.1f}% over {joined['total_trades']} trades.")


def _print_pairs(data: dict[str, Any]) -> None:
    rows = [
        [
            f"{pair['symbol1']} / {pair['symbol2']}",
            pair["q_value"],
            pair["log_beta"],
            pair["half_life"],
            pair["survives"],
        ]
        for pair in data["pairs"][:5]
    ]
    print_table(
        "Planted: SYNA / SYNB, log beta 1.2, half-life 12 bars",
        ["Pair", "q-value", "Log beta", "Half-life", "Survives"],
        rows,
    )


def _step(title: str) -> None:
    console().print()
    console().rule(title, align="left")


def _say(text: str, style: str | None = None) -> None:
    console().print(text, style=style)
