"""From the ``costs`` argument to what each symbol is charged, with its defaults filled in and put into words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from fastcore.costs import Costs, Funding, edge_spread
from fastcore.errors import InvalidInput
from fastcore.market import TIME, Account, Market
from fastcore.times import DAY_MS
from mcp_app.research.arguments import CostArguments

DEFAULT_SLIPPAGE_BPS = 2.0  # about half the spread of a liquid market
_FEWEST_MINUTES = 1000  # for a spread to be estimated from

_half_spreads: WeakKeyDictionary[Market, float] = WeakKeyDictionary()  # loaded markets are cached, so these are reused


@dataclass(frozen=True, eq=False)
class CostTerms:
    """What a run is charged, and where each figure came from."""

    costs: Costs = field(default_factory=Costs)
    asked: CostArguments | None = None  # None if the caller gave no ``costs``
    slippage_source: str = "as given"
    funding_source: str = "none"
    warnings: tuple[str, ...] = ()


def resolve_costs(asked: CostArguments | None, markets: Sequence[Market], account: Account) -> CostTerms:
    """Work out what the traded ``markets`` are charged."""
    wanted = asked or CostArguments()
    slippage, slippage_source = _slippage(wanted.slippage_bps, markets)
    funding, funding_source = _funding(wanted.funding, markets, account)
    costs = Costs(slippage, wanted.maker_fee, funding)
    return CostTerms(costs, asked, slippage_source, funding_source, tuple(_doubts_about_units(wanted)))


def _slippage(wanted: float | str | None, markets: Sequence[Market]) -> tuple[dict[str, float], str]:
    if isinstance(wanted, float):
        return {market.symbol: wanted for market in markets}, "as given"
    estimates = {market.symbol: _half_spread_bps(market) for market in markets}
    unknown = sum(map(math.isnan, estimates.values()))
    estimated = "half the spread that EDGE estimates from the minute candles"
    default = f"a default of {DEFAULT_SLIPPAGE_BPS:g} bps, since estimating the spread needs a day of minute candles"
    source = f"{estimated}; for {unknown} symbol(s), {default}" if unknown else estimated
    slippage = {symbol: DEFAULT_SLIPPAGE_BPS if math.isnan(bps) else bps for symbol, bps in estimates.items()}
    return slippage, default if unknown == len(markets) else source


def _half_spread_bps(market: Market) -> float:
    """NaN for coarser candles, in which the estimate would mostly be volatility."""
    if market.base_minutes > 1 or len(market.candles) - market.filled < _FEWEST_MINUTES:
        return math.nan
    if market not in _half_spreads:
        _half_spreads[market] = 1e4 * edge_spread(market.candles) / 2
    return _half_spreads[market]


def _funding(wanted: float | str | None, markets: Sequence[Market], account: Account) -> tuple[dict[str, Funding], str]:
    if wanted in ("none", 0):
        return {}, "none"
    if account.exchange_type == "spot":
        if wanted is None:
            return {}, "none on spot"
        raise InvalidInput("Spot markets pay no funding. Leave costs.funding out, or use exchange_type='futures'.")
    if isinstance(wanted, float):
        spans = np.array([market.candles[[0, -1], TIME] for market in markets])
        constant = Funding.constant(wanted, spans.min(), spans.max() + DAY_MS)
        return {market.symbol: constant for market in markets}, f"{wanted:g} at 00:00, 08:00 and 16:00 UTC"
    stored = {market.symbol: Funding(*market.funding.T) for market in markets}
    return (stored, "stored") if wanted or any(stored.values()) else ({}, "none is stored for these dates")


def _doubts_about_units(wanted: CostArguments) -> list[str]:
    rate, maker_fee, bps = wanted.funding, wanted.maker_fee, wanted.slippage_bps
    doubts = []
    if isinstance(rate, float) and abs(rate) >= 0.003:
        paid = f"{100 * rate:g}% every 8 hours, or {1095 * 100 * rate:,.0f}% a year"
        doubts.append(f"costs.funding is a fraction, so longs pay {paid}. For {rate:g}%, give {rate / 100:g}.")
    if maker_fee is not None and maker_fee >= 0.01:
        paid = f"each resting fill pays {100 * maker_fee:g}%"
        doubts.append(f"costs.maker_fee is a fraction, so {paid}. For {maker_fee:g}%, give {maker_fee / 100:g}.")
    if isinstance(bps, float) and 0 < bps < 0.01:
        doubts.append(f"costs.slippage_bps is in basis points. For the fraction {bps:g}, give {1e4 * bps:g}.")
    return doubts
