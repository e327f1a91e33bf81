"""``exploration_status``: what the ledger has covered, and what it has not."""

import re
from collections import defaultdict

from fastcore.candles import CandleView, symbol_key
from fastcore.times import TIMEFRAMES
from jesse_bridge.strategies.catalogue import indicators
from mcp_app.research.journal.models import ExplorationArguments, ExplorationResult, Tried
from mcp_app.workspace.ledger import Ledger

_USUAL_TIMEFRAMES = ("15m", "1h", "4h", "1D")
_FAMILY_IDEAS = {
    "trend": ("trend|follow|average", "ema, supertrend or adx"),
    "momentum": ("momentum|rever|oscillat", "rsi, macd or zscore"),
    "volatility": ("volatil|breakout|risk|drawdown|band", "bollinger_bands, donchian or atr"),
    "volume": ("volume|liquid|flow", "obv, mfi or vwap"),
}
_MOST_ROWS = 40


def explore(args: ExplorationArguments, candles: CandleView, ledger: Ledger, fewest_trades: int) -> ExplorationResult:
    series = candles.series()
    spelled = {symbol_key(one.symbol): one.symbol for one in series}
    categories = {name: indicator.category for name, indicator in indicators().items()}
    families_of: dict[tuple[str, ...], set[str]] = {}
    groups: dict[str, dict[str, list[tuple[int, float | None]]]] = defaultdict(lambda: defaultdict(list))
    contexts = ledger.contexts()
    for context in contexts:
        if (nodes := tuple(context.nodes)) not in families_of:
            code = " ".join(route.get("source", "") for route in ledger.recipe(context)["routes"])
            called = re.findall(r"(\w+)\(\s*(?:\w+=)?[\w.]*candles", code)
            families_of[nodes] = {categories[name] for name in called if name in categories} or {"price only"}
        best = ledger.best_trial(context, fewest_trades)
        labels = {
            "symbols": [spelled.get(market, market) for market in context.markets],
            "timeframes": [context.timeframe],
            "indicator_families": families_of[nodes],
        }
        for group, names in labels.items():
            # A portfolio's Sharpe ratio is that of none of its members.
            sharpe = best.sharpe if best and (group != "symbols" or len(names) == 1) else None
            for name in names:
                groups[group][name].append((context.trial_count, sharpe))

    finest = min((one.minutes for one in series), default=1)
    possible = {
        "symbols": sorted(set(spelled.values())),
        "timeframes": [name for name in _USUAL_TIMEFRAMES if TIMEFRAMES[name] >= finest],
        "indicator_families": list(_FAMILY_IDEAS),
    }
    untried = {group: [name for name in names if name not in groups[group]] for group, names in possible.items()}
    return ExplorationResult(
        goal=args.goal,
        total_trials=sum(context.trial_count for context in contexts),
        tried={group: _outcomes(groups[group]) for group in possible},
        untried={group: names[:_MOST_ROWS] for group, names in untried.items()},
        suggestions=_suggestions(untried, args.goal or "") if series else ["Get candles with candles_import."],
        note="best_sharpe is the best of those trials on the data that they were tried on, so it is flattered. A "
        "symbol's comes from runs of that symbol alone.",
    )


def _outcomes(group: dict[str, list[tuple[int, float | None]]]) -> list[Tried]:
    rows = [
        Tried(
            name=name,
            trials=sum(count for count, _ in outcomes),
            best_sharpe=max((sharpe for _, sharpe in outcomes if sharpe is not None), default=None),
        )
        for name, outcomes in sorted(group.items())
    ]
    return sorted(rows, key=lambda row: row.trials, reverse=True)[:_MOST_ROWS]


def _suggestions(untried: dict[str, list[str]], goal: str) -> list[str]:
    """What is untried, with whatever the goal's words name put first."""
    ideas = [
        (_FAMILY_IDEAS[name][0], f"No strategy has used {name} indicators, such as {_FAMILY_IDEAS[name][1]}.")
        for name in untried["indicator_families"]
    ]
    ideas += [(rf"\b{re.escape(name.split('-')[0])}", f"{name} is cached and untried.") for name in untried["symbols"]]
    ideas += [(rf"\b{name}\b", f"Nothing was tried at {name}.") for name in untried["timeframes"]]
    ideas.sort(key=lambda idea: not re.search(idea[0], goal, re.IGNORECASE))
    return [text for _, text in ideas[:6]] or ["The usual ground is covered. Judge the best results with verdict."]
