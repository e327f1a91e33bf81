"""From a run's fills to its net trades and its net equity."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from fastcore.checks import Floats, Ints, candle_rows, finite_vector
from fastcore.costs._funding import Funding
from fastcore.costs._kernels import TOTALS, Terms, reprice_nb, score_nb, score_unread_nb, survey_nb
from fastcore.errors import InvalidInput
from fastcore.fills import FILL, Fills
from fastcore.market import CLOSE, OPEN, TIME, Account, Market


@dataclass(frozen=True, eq=False)
class Costs:
    """What is charged beyond Jesse's fee. ``Costs()`` charges nothing, but still doubts bars and ends at ruin.

    Args:
        slippage_bps: By symbol: basis points of the value of each market or stop fill.
        maker_fee: The fraction that a resting limit order pays in place of the account's fee. Negative is a rebate.
        funding: By symbol. A position pays quantity × price × rate at each event after it opens, up to and at its
            close.

    >>> Costs(slippage_bps={"BTC-USDT": 2.0}, maker_fee=0.0002).funding
    {}
    """

    slippage_bps: Mapping[str, float] = field(default_factory=dict)
    maker_fee: float | None = None
    funding: Mapping[str, Funding] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for symbol, bps in self.slippage_bps.items():
            if not 0 <= bps < math.inf:
                raise InvalidInput(f"Slippage is a cost, so slippage_bps for {symbol} must be 0 or more, not {bps}.")


@dataclass(frozen=True, eq=False)
class Net:
    """A run after costs. Amounts are in the account's currency, and a cost is positive."""

    equity: Floats  # at ``equity_times``; 0 from ruin on
    equity_times: Floats
    pnl: Floats  # of each of the run's trades, in their order; 0 for those that came after ruin
    slippage_paid: float
    funding_paid: float
    fees_saved: float  # by resting orders that paid the maker fee
    ambiguity_paid: float  # for taking the worse outcome in bars that hide their order
    ambiguous_trades: int
    slipped_value: float  # of the fills that slippage is charged on
    ruined_at: int | None  # ms

    @property
    def ruined(self) -> bool:
        return self.ruined_at is not None


class Repricer:
    """Charges costs to runs on the same markets. It changes no fill's size or time. Threads may share it.

    Args:
        costs: What to charge.
        markets: The traded markets, in the order of the routes.
        account: The account that the runs used.
        equity_times: When their equity is sampled, in ms, the start first.

    >>> rows = np.array([[0, 100, 100, 100, 100, 1], [60_000, 100, 110, 110, 100, 1]], float)
    >>> fills = np.zeros(2, FILL)
    >>> fills[["time", "qty", "price", "held", "pnl"]] = [(60_000, 1, 100, 1, 0), (120_000, -1, 110, 0, 10)]
    >>> repricer = Repricer(Costs({"A-USD": 100}), [Market("A-USD", rows)], Account(1000, fee=0), [0, 120_000])
    >>> repricer.reprice(fills, [1000, 1010]).equity.tolist()
    [1000.0, 1007.9]
    """

    def __init__(self, costs: Costs, markets: Sequence[Market], account: Account, equity_times: ArrayLike) -> None:
        self._costs, self._account = costs, account
        self._symbols = [market.symbol for market in markets]
        self._times = finite_vector("equity_times", equity_times, 1)
        self._survey([market.candles for market in markets])

    def on_rows(self, rows: Sequence[Floats]) -> "Repricer":
        """Return one for other prices over the same dates: for each route, its candles."""
        other = copy.copy(self)
        other._survey(rows)
        return other

    def reprice(self, fills: Fills, equity: ArrayLike) -> Net:
        """Return one run after costs, from its fills and its equity as Jesse has it."""
        balances = finite_vector("equity", equity).copy()
        if len(balances) != len(self._times):
            raise InvalidInput(f"equity has {len(balances)} values and equity_times has {len(self._times)}.")
        if fills.dtype != FILL or not np.isin(fills["route"], range(len(self._rows))).all():
            raise InvalidInput("fills must be an array of FILL, in which each route is the position of a market.")
        finite_vector("the fills' time", fills["time"])
        totals = np.zeros(1, TOTALS)[0]
        pnl = reprice_nb(self._terms, np.ascontiguousarray(fills), balances, totals)
        slippage, funding, saved, ambiguity, ambiguous, slipped, ruined_at = totals.item()
        ruin = None if math.isnan(ruined_at) else int(ruined_at)
        return Net(balances, self._times, pnl, slippage, funding, saved, ambiguity, int(ambiguous), slipped, ruin)

    def score(self, fills: Fills, ends: Ints, equities: Floats, objectives: Ints) -> Floats:
        """Make each row of ``equities`` net in place, and return a row of net objectives for it. Nothing is checked.

        ``fills`` holds the runs back to back and ``ends`` says where each stops. ``objectives`` are positions in
        ``fastcore.metrics.OBJECTIVES``.
        """
        return score_nb(self._terms, fills, ends, equities, objectives, float(self._account.annualization))

    def score_unread(
        self, extremes: Floats, prices: Floats, fills: Fills, ends: Ints, equities: Floats, objectives: Ints
    ) -> Floats:
        """``score`` for runs on other prices, whose rows are not at hand. One that could have been ruined is.

        ``extremes[run, sample, route]`` are the lowest and the highest price since the sample before, and
        ``prices[run]`` the last closes before the ``funding_events``.
        """
        paid, year = prices * self.funding_events[:, 2], float(self._account.annualization)
        return score_unread_nb(self._terms, extremes, paid, fills, ends, equities, objectives, year)

    def _survey(self, candles: Sequence[Floats]) -> None:
        costs, account, times = self._costs, self._account, self._times
        self._rows = [candle_rows("candles", rows) for rows in candles]  # kept, since the kernel has their addresses
        extremes, events = np.zeros((len(times), len(candles), 2)), [np.empty((0, 4))]
        for route, (symbol, rows) in enumerate(zip(self._symbols, self._rows, strict=True)):
            if not len(rows):
                raise InvalidInput(f"{symbol} has no candles.")
            survey_nb(rows, times, extremes[:, route])
            if funding := costs.funding.get(symbol):
                events.append(_payments(funding, route, rows, times[0], times[-1]))
        payments = np.concatenate(events)
        payments = payments[np.argsort(payments[:, 0], kind="stable")]
        self.funding_events = payments[:, :3].copy()  # rows of time, route and rate
        isolated = account.exchange_type == "futures" and account.leverage_mode == "isolated"
        self._terms = Terms(
            float(account.fee),
            float(account.fee if costs.maker_fee is None else costs.maker_fee),
            1 / account.leverage if isolated else math.inf,
            np.array([costs.slippage_bps.get(symbol, 0) / 1e4 for symbol in self._symbols]),
            times,
            extremes,
            np.column_stack((payments[:, :2], payments[:, 2] * payments[:, 3])),
            np.array([(rows.ctypes.data, len(rows)) for rows in self._rows], np.int64),
        )


def _payments(funding: Funding, route: int, rows: Floats, start_ms: float, end_ms: float) -> Floats:
    """Return rows of time, route, rate and the last close before each event."""
    due = slice(*np.searchsorted(funding.times, [start_ms, end_ms], "right"))
    times = funding.times[due]
    closed = np.searchsorted(rows[:, TIME], times)
    prices = np.where(closed > 0, rows[closed - 1, CLOSE], rows[0, OPEN])
    return np.column_stack([times, np.full(len(times), route), funding.rates[due], prices])
