"""The parts that many tools' results share. Returns and drawdowns are percent, rates fractions and periods seconds."""

import math
from typing import Any

from mcp_app.workspace.models import Data, Result


class Saved(Result):
    """A result that the workspace keeps. It has its id once it is saved."""

    result_id: str = ""


class Paged(Result):
    total: int
    offset: int
    next_offset: int | None


class Figures(Data):
    """What runs are compared by, before costs or after."""

    net_profit_percentage: float
    sharpe_ratio: float
    max_drawdown: float


class Headline(Figures):
    """The few metrics that stand for a run where the whole set would not fit."""

    win_rate: float
    profit_factor: float
    total_trades: int


class Metrics(Headline):
    """Jesse's metrics by Jesse's names, with ``total_trades``, ``profit_factor`` and ``max_drawdown_intrabar``."""

    total: int
    total_winning_trades: int
    total_losing_trades: int
    win_rate_longs: float
    win_rate_shorts: float
    ratio_avg_win_loss: float
    longs_count: int
    longs_percentage: float
    shorts_percentage: float
    shorts_count: int
    fee: float
    net_profit: float
    average_win: float
    average_loss: float
    expectancy: float
    expectancy_percentage: float
    expected_net_profit_every_100_trades: float
    average_holding_period: float
    average_winning_holding_period: float
    average_losing_holding_period: float
    gross_profit: float
    gross_loss: float
    largest_losing_trade: float
    largest_winning_trade: float
    winning_streak: int
    losing_streak: int
    current_streak: int
    starting_balance: float
    finishing_balance: float
    max_underwater_period: float
    annual_return: float
    calmar_ratio: float
    sortino_ratio: float
    smart_sharpe: float
    smart_sortino: float
    omega_ratio: float
    serenity_index: float
    annualization: int
    total_open_trades: int
    open_pl: float
    avg_trades_per_day: float
    avg_trades_per_week: float
    avg_trades_per_month: float
    max_drawdown_intrabar: float = math.nan


class PeriodMetrics(Metrics):
    start_date: str
    end_date: str


class NetFigures(Figures):
    """A run after slippage, funding and maker fees, at the worse outcome of each bar that hides its order.

    Amounts are in the account's currency, and a cost is positive.
    """

    net_profit: float
    slippage_paid: float
    funding_paid: float
    ambiguous_trades: int
    ruined: bool


class CostAssumptions(Data):
    slippage_bps: float  # the median, if symbols differ
    slippage: str  # where that came from
    funding: str
    maker_fee: float


class NetMetrics(NetFigures):
    """Short of ruin, ``net_profit`` is Jesse's, plus ``fees_saved``, less the three amounts paid."""

    fees_saved: float  # by resting orders that paid the maker fee
    ambiguity_paid: float
    slipped_value: float  # of the fills that slippage is charged on
    ruined_at: str | None = None
    assumptions: CostAssumptions


class Trade(Data):
    """A closed trade by Jesse's names. Times are ms and ``PNL`` is net of ``fee``. Many at once are ``Trades``."""

    strategy_name: str
    symbol: str
    exchange: str
    type: str
    entry_price: float
    exit_price: float
    qty: float
    opened_at: float
    closed_at: float
    fee: float
    size: float
    PNL: float
    PNL_percentage: float
    holding_period: float


class SymbolShare(Data):
    """What one symbol added to a run of several. ``net_profit`` is after ``fee``."""

    symbol: str
    trades: int
    net_profit: float
    win_rate: float
    fee: float


class TrialCounts(Data):
    """The trials of a strategy's family on this market, of its family anywhere, and of anything on this market."""

    family_on_market: int
    family: int
    market: int


class Verification(Data):
    """How many of the compiled engine's runs were repeated in Jesse, and how many agreed."""

    checked: int
    matched: int
    first_difference: dict[str, Any] | None = None


class Assumptions(Data):
    exchange: str
    start_date: str
    end_date: str
    starting_balance: float
    fee: float
    exchange_type: str
    leverage: int
    leverage_mode: str
    warm_up_candles: int
    annualization: int
    filled_candles: int
    notes: list[str]
