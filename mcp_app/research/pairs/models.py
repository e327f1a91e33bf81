"""The requests and results of the pairs tools."""

from typing import Any, Literal

from pydantic import Field

from mcp_app.research.arguments import MAX_SYMBOLS, DateArguments, Exchange, LongArguments, Symbol
from mcp_app.research.models import Saved
from mcp_app.workspace.models import Arguments, Data, Result, Timeframe


class PairArguments(Arguments):
    symbol1: Symbol = Field(description="Its log price is regressed on symbol2's; the leader trades it")
    symbol2: Symbol = Field(description="The hedge; the follower trades it")


class MarketArguments(Arguments):
    exchange: Exchange = Field(description="The exchange, as candles_available lists it")
    timeframe: Timeframe = Field("1h", description="Bar length: 1m 5m 15m 1h 4h 1D 1W…")


class StudyArguments(LongArguments, DateArguments, MarketArguments):
    exchange_type: Literal["futures", "spot"] = Field("futures", description="Which market a name like Binance means")


class AnalysisArguments(StudyArguments, PairArguments):
    lookback_period: int | None = Field(
        None, ge=10, le=10_000, description="Bars behind each z-score. Default: eight half-lives, at least 100"
    )
    cointegration_cutoff: float = Field(0.05, gt=0, lt=1, description="The p-value that counts as cointegrated")
    fee: float | None = Field(None, ge=0, le=0.1, description="Fee per fill; 0.001 is 0.1%")


class ScanArguments(StudyArguments):
    symbols: list[Symbol] | None = Field(
        None, min_length=2, max_length=MAX_SYMBOLS, description="Symbols to pair; default: all cached on the exchange"
    )
    fdr: float = Field(0.05, gt=0, lt=1, description="The share of survivors that may be luck")
    fdr_method: Literal["bh", "by"] = Field("bh", description="Benjamini-Hochberg, or the stricter -Yekutieli")
    top: int = Field(20, ge=1, le=50, description="Pairs to show; result_get pages the rest")
    cpu_cores: int | None = Field(None, ge=1, le=4096, description="Cores to use; default: all")


class StrategyArguments(MarketArguments, PairArguments):
    strategy_name: str = Field(min_length=1, max_length=56, description="Saves <name>Leader and <name>Follower")
    entry_z_score: float = Field(2.0, ge=0.1, le=10, description="Enter this many standard deviations from the mean")
    exit_z_score: float = Field(0.5, ge=0, le=10, description="Exit once back within this many standard deviations")
    stop_distance: float = Field(2.0, ge=0.1, le=20, description="Stop this many standard deviations beyond the entry")
    lookback_period: int = Field(100, ge=10, le=10_000, description="Bars that fit the hedge; also the longest hold")
    risk_per_trade: float = Field(2, gt=0, le=100, description="Percent of the balance lost at the stop")
    overwrite: bool = Field(False, description="Replace strategies of these names; earlier versions are kept")


class LaterFit(Data):
    """How a hedge fitted on the first 70% of the range fared in the rest."""

    holds: bool
    later_p_value: float
    mean_shift: float


class ScannedPair(Data):
    symbol1: str
    symbol2: str
    statistic: float
    p_value: float
    q_value: float
    survives: bool
    beta: float
    log_beta: float
    half_life: float
    bars: int
    lag: int
    stability: LaterFit | None
    symbol1_reverts_alone: bool


class ScanResult(Saved):
    exchange: str
    timeframe: str
    symbols_tested: int
    pairs_tested: int
    fdr: float
    pairs_surviving: int
    conclusion: str
    pairs: list[ScannedPair]
    skipped_count: int
    skipped: list[dict[str, str]]  # a reason, with a symbol or with symbol1 and symbol2


class EngleGranger(Data):
    is_cointegrated: bool
    statistic: float
    p_value: float
    confidence: Literal["low", "medium", "high"]
    lag: int


class Spread(Data):
    current_z_score: float
    mean: float
    std: float
    half_life: float
    lookback_period: int


class HedgeRatio(Data):
    alpha: float
    beta: float
    log_beta: float


class Correlation(Data):
    pearson: float
    rolling_30d: float


class PairCheck(Data):
    name: str
    passed: bool
    meaning: str


class Recommendation(Data):
    tradeable: bool
    entry_threshold: float
    exit_threshold: float
    position_sizing: str
    checks: list[PairCheck]


class AnalysisResult(Saved):
    exchange: str
    symbol1: str
    symbol2: str
    timeframe: str
    bars: int
    first_bar: str
    last_bar: str
    cointegration: EngleGranger
    johansen: dict[str, Any] | None  # the fields of fastcore.pairs.Johansen
    spread_analysis: Spread
    hedge_ratio: HedgeRatio
    stability: dict[str, Any] | None  # the fields of fastcore.pairs.Stability
    correlation: Correlation
    recommendation: Recommendation
    units: dict[str, str]


class Leg(Data):
    name: str
    code: str
    path: str


class Legs(Data):
    leader: Leg
    follower: Leg


class RoutesConfig(Data):
    """Arguments for any tool that takes ``routes``."""

    routes: list[dict[str, str]]
    data_routes: list[dict[str, str]]


class PairStrategyResult(Result):
    strategies: Legs
    routes_config: RoutesConfig
    instructions: str
