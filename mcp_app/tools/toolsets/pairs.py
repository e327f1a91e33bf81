"""Find pairs, study one, and write the strategies that trade it."""

from mcp_app.research.pairs.models import (
    AnalysisArguments,
    AnalysisResult,
    PairStrategyResult,
    ScanArguments,
    ScanResult,
    StrategyArguments,
)
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool


@tool("pairs", read_only=False)
def pairs_scan(call: Call, args: ScanArguments) -> ScanResult:
    """Test every pair of an exchange's cached symbols for cointegration (Engle-Granger on log prices), and rank them.

    Import candles first. One unrelated pair in twenty passes p < 0.05, so trust only those with survives=true, which
    allows for the number tested. stability says whether a hedge from the first 70% of the range held in the rest; it is
    descriptive, as the ranking saw both parts. Keep later dates out of the scan for the backtest. result_get pages
    the whole table (section "pairs"). Next: pairs_analysis on a survivor.
    """
    from mcp_app.research.pairs.scan import scan

    return scan(args, call.app.candles, call.app.results, call.app.ledger.sightings, call.progress)


@tool("pairs", read_only=False)
def pairs_analysis(call: Call, args: AnalysisArguments) -> AnalysisResult:
    """Study one pair: cointegration (Engle-Granger, then Johansen), hedge ratio and its stability, half-life, the
    current z-score from past bars only, and whether the spread is quick and wide enough to trade after fees.

    Import candles first. The p-value is for a pair chosen in advance: for one found by pairs_scan, go by its q_value.
    report draws the spread. Next: create_pairs_strategy, with this answer's lookback_period.
    """
    from mcp_app.research.pairs.analysis import analyse

    app = call.app
    return analyse(args, app.candles, app.results, app.ledger.sightings, app.settings.jesse.default_fee, call.progress)


@tool("pairs", read_only=False)
def create_pairs_strategy(call: Call, args: StrategyArguments) -> PairStrategyResult:
    """Save a leader and a follower that trade a pair in plain Jesse, with a rolling hedge, sizes from
    risk_per_trade and a stop on the spread. Both legs open and close on the same bar.

    Call pairs_analysis first. Then pass routes_config's routes and data_routes, in place of strategy and symbol, to
    backtest, optimize, walk_forward, monte_carlo_trades or monte_carlo_candles. One leg is always short, so keep
    exchange_type futures.
    """
    from mcp_app.research.pairs.strategy import create

    return create(args, call.app.candles, call.app.strategies)
