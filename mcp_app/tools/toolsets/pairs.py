"""Find pairs, study one, and write the strategies that trade it."""

from typing import Any, Literal

from pydantic import Field

from mcp_app.research.arguments import DateArguments, Exchange, LongArguments, Symbol
from mcp_app.tools.call import Call
from mcp_app.tools.registry import tool
from mcp_app.workspace.models import Arguments, Timeframe


class PairArguments(Arguments):
    symbol1: Symbol = Field(description="Its log price is regressed on symbol2's; the leader trades it")
    symbol2: Symbol = Field(description="The hedge; the follower trades it")


class MarketArguments(Arguments):
    exchange: Exchange = Field(description="As candles_available lists it")
    timeframe: Timeframe = Field("1h", description="1m 5m 15m 1h 4h 1D 1W…")


class StudyArguments(LongArguments, DateArguments, MarketArguments):
    exchange_type: Literal["futures", "spot"] = Field("futures", description="Which market a name like Binance means")


class AnalysisArguments(StudyArguments, PairArguments):
    lookback_period: int | None = Field(
        None, ge=10, le=10_000, description="Bars behind each z-score. Default: eight half-lives, at least 100"
    )
    cointegration_cutoff: float = Field(0.05, gt=0, lt=1, description="The p-value that counts as cointegrated")
    fee: float | None = Field(None, ge=0, le=0.1, description="Per fill; 0.001 is 0.1%")


class ScanArguments(StudyArguments):
    symbols: list[Symbol] | None = Field(None, min_length=2, max_length=1000, description="Default: all cached")
    fdr: float = Field(0.05, gt=0, lt=1, description="The share of survivors that may be luck")
    fdr_method: Literal["bh", "by"] = Field("bh", description="Benjamini-Hochberg, or the stricter -Yekutieli")
    top: int = Field(20, ge=1, le=50, description="Pairs to show; result_get pages the rest")
    cpu_cores: int | None = Field(None, ge=1, le=4096, description="Default: all")


class StrategyArguments(MarketArguments, PairArguments):
    strategy_name: str = Field(min_length=1, max_length=56, description="Saves <name>Leader and <name>Follower")
    entry_z_score: float = Field(2.0, ge=0.1, le=10, description="Enter this many standard deviations from the mean")
    exit_z_score: float = Field(0.5, ge=0, le=10, description="Exit once back within this many")
    stop_distance: float = Field(2.0, ge=0.1, le=20, description="Stop this many beyond the entry")
    lookback_period: int = Field(100, ge=10, le=10_000, description="Bars that fit the hedge; also the longest hold")
    risk_per_trade: float = Field(2, gt=0, le=100, description="Percent of the balance lost at the stop")
    overwrite: bool = Field(False, description="Replace strategies of these names; earlier versions are kept")


@tool("pairs", read_only=False)
def pairs_scan(call: Call, args: ScanArguments) -> dict[str, Any]:
    """Test every pair of an exchange's cached symbols for cointegration (Engle-Granger on log prices), and rank them.

    Import candles first. One unrelated pair in twenty passes p < 0.05, so trust only those with survives=true, which
    allows for the number tested. stability says whether a hedge from the first 70% of the range held in the rest; it is
    descriptive, as the ranking saw both parts. Keep later dates out of the scan for the backtest. result_get pages
    the whole table (section "pairs"). Next: pairs_analysis on a survivor.
    """
    from mcp_app.research.pairs.scan import scan

    return scan(call, args)


@tool("pairs", read_only=False)
def pairs_analysis(call: Call, args: AnalysisArguments) -> dict[str, Any]:
    """Study one pair: cointegration (Engle-Granger, then Johansen), hedge ratio and its stability, half-life, the
    current z-score from past bars only, and whether the spread is quick and wide enough to trade after fees.

    Import candles first. The p-value is for a pair chosen in advance: for one found by pairs_scan, go by its q_value.
    report draws the spread. Next: create_pairs_strategy, with this answer's lookback_period.
    """
    from mcp_app.research.pairs.analysis import analyse

    return analyse(call, args)


@tool("pairs", read_only=False)
def create_pairs_strategy(call: Call, args: StrategyArguments) -> dict[str, Any]:
    """Save a leader and a follower that trade a pair in plain Jesse, with a rolling hedge, sizes from
    risk_per_trade and a stop on the spread. Both legs open and close on the same bar.

    Call pairs_analysis first. Then pass routes_config's routes and data_routes, in place of strategy and symbol, to
    backtest, optimize, walk_forward, monte_carlo_trades or monte_carlo_candles. One leg is always short, so keep
    exchange_type futures.
    """
    from mcp_app.research.pairs.strategy import create

    return create(call.app, args)
