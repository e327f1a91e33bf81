"""Enters an arena in the ledger, so that later verdicts allow for what it tried and saw."""

from contextlib import suppress

from fastcore.errors import CodedError
from fastcore.times import iso_date
from jesse_bridge.strategies import declared_hyperparameters
from mcp_app.desks.desk import Desk
from mcp_app.research.arguments import DataRoute, RunArguments
from mcp_app.research.strategies.hyperparameters import checked_values
from mcp_app.workspace.ledger import Ledger, Trial


def count_strategy(desk: Desk, ledger: Ledger) -> None:
    """One trial on each symbol: the one that ``backtest`` would count for its instance there."""
    settings, account, feed, strategy = desk.settings, desk.account, desk.feed, desk.bound.strategy
    declared = declared_hyperparameters(strategy, desk.facilities.executor)
    defaults = {entry["name"]: entry.get("default") for entry in declared}
    parameters = defaults | checked_values(settings.hyperparameters, declared)
    start, end = _span(desk)
    dates = settings.start_date or iso_date(start), settings.end_date or iso_date(end - 1)
    for name, tape in feed.tapes.items():
        args = RunArguments.model_construct(
            strategy=strategy.name,
            symbol=tape.symbol,
            starting_balance=desk.bound.balance,
            data_routes=[DataRoute(symbol=tape.symbol, timeframe=other) for other in settings.data_timeframes],
            **settings.model_dump(include={"exchange", "timeframe", "fee", "warm_up_candles"}),
        )
        with suppress(CodedError):  # a symbol with too few candles was never traded
            run = desk.facilities.planner.plan(args, *dates, strategies=[strategy])
            trades = account.trades.get(name, [])
            profit = 100 * sum(trade["PNL"] for trade in trades) / desk.bound.balance
            ledger.record(run, [Trial(parameters, None, profit, len(trades))], tool="arena", engine="desk")


def count_looks(desk: Desk, ledger: Ledger) -> None:
    """What a model or an agent tries cannot be counted, so the dates that it traded are seen from then on."""
    ledger.sightings.add("exploration", desk.feed.symbols, *_span(desk))


def _span(desk: Desk) -> tuple[int, int]:
    start, feed = desk.account.start["time"], desk.feed
    return start - feed.shift, max(desk.account.time, start + feed.step) - feed.shift
