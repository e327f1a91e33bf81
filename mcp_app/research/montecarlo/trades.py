"""``monte_carlo_trades``: one backtest's trades in other orders."""

import numpy as np

from fastcore.checks import Floats
from fastcore.errors import InvalidInput
from fastcore.montecarlo import simulate_trades, trade_returns
from fastcore.times import DAY_MS, timeframe_minutes
from mcp_app.research.backtests.running import Backtester, saved_outcome
from mcp_app.research.montecarlo import figures
from mcp_app.research.montecarlo.baseline import AFTER_COSTS, baseline, common_warnings, hidden_dips
from mcp_app.research.montecarlo.confidence import confidence_analysis, short
from mcp_app.research.montecarlo.models import Original, TradeArguments, TradeScenarios
from mcp_app.research.planning import Planner
from mcp_app.research.runs import Run
from mcp_app.research.track_records import track_record

_METRICS = ("total_return", "max_drawdown", "sharpe_ratio", "calmar_ratio")
_SHOWN = 10
_FIXED_BY_SHUFFLE = {
    "total_return": "A shuffle cannot change total return, so it has no p-value. method='bootstrap' gives its spread.",
    "sharpe_ratio": "A shuffle cannot change the mean or the spread of the trades, so Sharpe has no p-value.",
}
_GUESSED = "The scenarios keep Jesse's guess at each ambiguous trade. Give the run `costs` to take the worse outcomes."
_SAME_TRADES = "The scenarios reuse this run's own trades, so they cannot show an edge: use edge_test or verdict."


def run_trade_scenarios(args: TradeArguments, planner: Planner, backtester: Backtester) -> TradeScenarios:
    results, progress = backtester.results, backtester.progress
    backtest = baseline(args, planner, results)
    if isinstance(run := backtest, Run):
        progress.stage("Backtesting in Jesse")
        backtest = results.get(backtester.run(run, tool="monte_carlo_trades").result_id)
    assert not isinstance(backtest, Run)
    record, subject = track_record(results, backtest), backtest.subject
    net = record.after_costs if "costs" in subject.inputs["recipe"]["settings"] else None
    trades, balance = (net or record).trades, float(record.equity[0])
    bar_minutes = max(timeframe_minutes(route["timeframe"]) for route in subject.inputs["recipe"]["routes"])
    returns = trade_returns(trades, balance, bar_minutes, subject.start_ms)
    if len(returns) < 2:
        cause = "The first trade ruined the account" if len(returns) and returns[0] == -1 else None
        message = f"{cause or f'The backtest made {len(returns)} trades'}, and reordering needs at least 2."
        advice = " ".join(saved_outcome(results, backtest).hints) or "Use a longer range or change the strategy."
        raise InvalidInput(f"{message} {advice}", result_id=backtest.id)

    progress.stage("Drawing scenarios", args.num_scenarios)
    years = (subject.end_ms - subject.start_ms) / DAY_MS / 365
    drawn = simulate_trades(
        returns,
        years,
        args.num_scenarios,
        args.method,
        block_size=args.block_size,
        seed=args.seed,
        cores=args.cpu_cores,
        progress=progress,
    )
    scenarios = {name: drawn.scenarios[name] for name in _METRICS}
    fixed = _FIXED_BY_SHUFFLE if args.method == "shuffle" else {}
    analysis, gaps = confidence_analysis(drawn.original, scenarios, fixed, _SAME_TRADES)

    kept = range(min(args.num_scenarios, figures.KEPT_SCENARIOS))
    columns = [scenarios[name][: len(kept)].tolist() for name in _METRICS]
    rows = [
        {"scenario_index": index, **dict(zip(_METRICS, map(short, values), strict=True))}
        for index, values in enumerate(zip(*columns, strict=True))
    ]
    equity = balance * np.cumprod([1.0, *(1 + returns)])
    answer = TradeScenarios(
        backtest_id=backtest.id,
        engine="compiled",
        method=args.method,
        block_size=drawn.block_size if args.method == "block" else None,
        seed=args.seed,
        num_scenarios=args.num_scenarios,
        num_trades=len(returns),
        original=Original(metrics=record.metrics, net=record.net, equity_curve=figures.curve(equity, 50)),
        measurement="original.metrics are Jesse's, from daily equity. confidence_analysis measures the original and "
        f"every scenario alike, on equity after each trade, with {len(returns) / years:.1f} trades a year."
        + (AFTER_COSTS if net else ""),
        **figures.risk(scenarios, drawn.scenarios["lowest_equity"], args.ruin_threshold, args.num_scenarios).given(),
        confidence_analysis=analysis,
        scenarios=rows[:_SHOWN],
        warnings=[
            *backtest.summary["warnings"],  # every scenario is made of that run's trades
            *[_GUESSED] * bool(record.net and record.net.ambiguous_trades and not net),
            *common_warnings(args),
            *_doubts(len(trades), returns, backtester.safety.min_trades_warning),
            *hidden_dips(drawn.original["max_drawdown"], record.metrics.max_drawdown_intrabar),
            *gaps,
        ],
    )
    points = figures.spaced(len(equity), figures.FAN_POINTS)
    sections = {
        "scenarios": rows,
        "fan": figures.fan("trades", points, equity[points], balance * drawn.equity_curves(kept, points)),
        "histograms": figures.histograms(drawn.original, scenarios),
    }
    return answer.replace(result_id=results.save("monte_carlo_trades", subject, answer, sections))


def _doubts(made: int, returns: Floats, fewest: int) -> list[str]:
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
