"""``monte_carlo_trades``: one backtest's trades in other orders."""

from typing import Any

import numpy as np

from fastcore.errors import InvalidInput
from fastcore.metrics import Trades
from fastcore.montecarlo import simulate_trades, trade_returns
from fastcore.times import DAY_MS, timeframe_minutes
from mcp_app.research.backtests.running import saved_outcome
from mcp_app.research.montecarlo import figures
from mcp_app.research.montecarlo.baseline import baseline, common_warnings, hidden_dips
from mcp_app.research.montecarlo.confidence import confidence_analysis, short
from mcp_app.research.runs import Run
from mcp_app.tools.call import Call
from mcp_app.tools.toolsets.monte_carlo import TradeArguments

_METRICS = ("total_return", "max_drawdown", "sharpe_ratio", "calmar_ratio")
_SHOWN = 10
_FIXED_BY_SHUFFLE = {
    "total_return": "A shuffle cannot change total return, so it has no p-value. method='bootstrap' gives its spread.",
    "sharpe_ratio": "A shuffle cannot change the mean or the spread of the trades, so Sharpe has no p-value.",
}
_SAME_TRADES = "The scenarios reuse this run's own trades, so they cannot show an edge: use edge_test or verdict."


def run_trade_scenarios(call: Call, args: TradeArguments) -> dict[str, Any]:
    app = call.app
    source = baseline(app, args)
    if isinstance(source, Run):
        call.progress.stage("Backtesting in Jesse")
        done = call.backtester.run(source, tool="monte_carlo_trades")
        backtest_id, subject, summary, outcome = (
            done.result_id,
            source.subject,
            done.summary.model_dump(exclude_unset=True),
            done.outcome,
        )
        warnings = list(source.warnings)
    else:
        backtest_id, subject, summary, outcome = (
            source.id,
            source.subject,
            source.summary,
            saved_outcome(app.results, source),
        )
        warnings = []

    trades, balance = Trades.from_records(outcome.trades), float(outcome.equity[0])
    bar_minutes = max(timeframe_minutes(route["timeframe"]) for route in subject.inputs["recipe"]["routes"])
    returns = trade_returns(trades, balance, bar_minutes, subject.start_ms)
    if len(returns) < 2:
        cause = "The first trade ruined the account" if len(returns) and returns[0] == -1 else None
        message = f"{cause or f'The backtest made {len(returns)} trades'}, and reordering needs at least 2."
        advice = " ".join(outcome.hints) or "Use a longer range or change the strategy."
        raise InvalidInput(f"{message} {advice}", result_id=backtest_id)

    call.progress.stage("Drawing scenarios", args.num_scenarios)
    years = (subject.end_ms - subject.start_ms) / DAY_MS / 365
    drawn = simulate_trades(
        returns,
        years,
        args.num_scenarios,
        args.method,
        block_size=args.block_size,
        seed=args.seed,
        cores=args.cpu_cores,
        progress=call.progress,
    )
    scenarios = {name: drawn.scenarios[name] for name in _METRICS}
    analysis, gaps = confidence_analysis(
        drawn.original, scenarios, _FIXED_BY_SHUFFLE if args.method == "shuffle" else {}
    )
    analysis["interpretation"]["overall"] += f" {_SAME_TRADES}"

    kept = range(min(args.num_scenarios, figures.KEPT_SCENARIOS))
    columns = [scenarios[name][: len(kept)].tolist() for name in _METRICS]
    rows = [
        {"scenario_index": index, **dict(zip(_METRICS, map(short, values), strict=True))}
        for index, values in enumerate(zip(*columns, strict=True))
    ]
    equity = balance * np.cumprod([1.0, *(1 + returns)])
    data = {
        "backtest_id": backtest_id,
        "engine": "compiled",
        "method": args.method,
        "block_size": drawn.block_size if args.method == "block" else None,
        "seed": args.seed,
        "num_scenarios": args.num_scenarios,
        "num_trades": len(returns),
        "original": {"metrics": summary["metrics"], "equity_curve": figures.curve(equity, 50)},
        "measurement": "original.metrics are Jesse's, from daily equity. confidence_analysis measures the original and "
        f"every scenario alike, on equity after each trade, with {len(returns) / years:.1f} trades a year.",
        **figures.risk(scenarios, drawn.scenarios["lowest_equity"], args.ruin_threshold),
        "confidence_analysis": analysis,
        "scenarios": rows[:_SHOWN],
        "warnings": [
            *warnings,
            *common_warnings(args),
            *_doubts(len(trades), returns, app.settings.safety.min_trades_warning),
            *hidden_dips(drawn.original["max_drawdown"], summary["metrics"]["max_drawdown_intrabar"]),
            *gaps,
        ],
    }
    points = figures.spaced(len(equity), figures.FAN_POINTS)
    sections = {
        "scenarios": rows,
        "fan": figures.fan("trades", points, equity[points], balance * drawn.equity_curves(kept, points)),
        "histograms": figures.histograms(drawn.original, scenarios),
    }
    return {"result_id": app.results.save("monte_carlo_trades", subject, data, sections), **data}


def _doubts(made: int, returns: np.ndarray, fewest: int) -> list[str]:
    doubts = []
    if returns[-1] == -1:
        doubts.append(f"Trade {len(returns)} ruined the account. It counts as -100%, and later trades are left out.")
    elif len(returns) < made:
        doubts.append(
            f"{made} trades count as {len(returns)}: legs that open and close on the same bars are one trade."
        )
    if len(returns) < fewest:
        doubts.append(f"Only {len(returns)} trades: fewer than {fewest} say little, however many scenarios are drawn.")
    return doubts
