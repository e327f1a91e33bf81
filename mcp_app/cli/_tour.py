"""The demo: the tools that an agent would call, in order, with tables for a person."""

import multiprocessing
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from fastcore.errors import InvalidInput
from fastcore.precompile import compile_kernels
from fastcore.times import DAY_MS, date_ms
from mcp_app.cli.backtest import print_backtest
from mcp_app.cli.common import console, print_table, run_tool
from mcp_app.cli.discover import print_discovery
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
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other_core:
        engine = other_core.submit(compile_kernels, all_uses=False)
        backtest_id = _without_the_engine(app)
        engine.result()
    _step("Monte Carlo on candles")
    _print_scenarios(app, "monte_carlo_candles", backtest_id, 2000, "bootstrapped markets")
    _step("Optimise")
    found = _optimize(app, backtest_id)
    _step("Walk forward")
    folds = {"training_days": 120, "testing_days": 116, "sampler": "random", "max_trials": 500}
    _print_folds(run_tool(app, "walk_forward", **_RUN, **_DATES, **folds))
    _step("Edge or luck?")
    verdict = run_tool(app, "verdict", result_id=found["result_id"])
    rows = [[check["name"], check["status"], check["value"]] for check in verdict["checks"] if check["required"]]
    title = f"Verdict: {verdict['verdict']}, after {verdict['trials_counted']:,} counted trials"
    print_table(title, ["Check", "Status", "Value"], rows)
    _say(verdict["reason"])
    _step("Search for rules on a market with no trend")
    market = {"exchange": EXCHANGE, "symbol": "SYNA-USD", "timeframe": "1h"}
    budget = {"max_candidates": 1000, "finalists": 1, "indicators": ["ema"]}
    print_discovery(run_tool(app, "discover", **market, **_PERIODS, **budget))
    _step("Report")
    shutil.copyfile(run_tool(app, "report", result_id=found["result_id"], format="html")["path"], output)
    _say(f"Open {output.resolve()} in a browser. The demo took {time.perf_counter() - started:.0f} s.")
    _say("docs/walkthrough.md goes on to screens, portfolios and paper trading, on real candles.")


def _without_the_engine(app: App) -> str:
    """The steps that can run while it compiles. Return the backtest's id."""
    app.executor.warm_up()
    _step("A synthetic market")
    _say("These candles are made up, with a planted trend and a planted pair. They say nothing about real markets.")
    _say("The first run also compiles the kernels.")
    add_demo_market(app.store, days=366)
    if not (app.strategies.exists(STRATEGY) and app.strategies.read(STRATEGY).rules == RULES):
        run_tool(app, "strategy_write", name=STRATEGY, rules=RULES)

    _step("Backtest two EMAs with an ATR stop and target")
    backtest = run_tool(app, "backtest", **_RUN, **_DATES)
    print_backtest(backtest)
    _step("Monte Carlo on trades")
    _print_scenarios(app, "monte_carlo_trades", backtest["result_id"], 100_000, "shuffles of the trades")
    _step("Scan for pairs")
    _print_pairs(run_tool(app, "pairs_scan", exchange=EXCHANGE, **_DATES))
    return backtest["result_id"]


def _optimize(app: App, backtest_id: str) -> dict[str, Any]:
    found = run_tool(app, "optimize", **_RUN, **_PERIODS, sampler="random", max_trials=_TRIALS, top=3)
    print_optimization(found)
    seconds = run_tool(app, "result_get", result_id=backtest_id, section="jesse")["value"]["seconds"]
    each = seconds * _days(_PERIODS["training_start"], _PERIODS["training_end"]) / _days(*_DATES.values())
    ours, jesse = found["execution_time_ms"] / 1000, each * found["trials_completed"] / app.executor.slots
    _say(f"The whole call took {ours:.1f} s. At the backtest's pace, Jesse would need {jesse:,.0f} s")
    _say(f"on {app.executor.slots} workers. Speed-up: {jesse / ours:,.0f}×.", style="bold")
    return found


def _days(first: str, last: str) -> float:
    return (date_ms(last) - date_ms(first)) / DAY_MS + 1


def _print_scenarios(app: App, tool: str, result_id: str, count: int, what: str) -> None:
    data = run_tool(app, tool, result_id=result_id, num_scenarios=count)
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
