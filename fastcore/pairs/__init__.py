"""Cointegration of log prices: one pair in depth, or every pair of a universe at once."""

from fastcore.pairs._analysis import Johansen, Stability, hedge_stability, johansen, return_correlation
from fastcore.pairs._engle_granger import MIN_BARS, Cointegration, Scan, engle_granger, scan_pairs, unit_root_p_value
from fastcore.pairs._panel import align_log_prices
from fastcore.pairs._rolling import RollingHedge, rolling_hedge
from fastcore.pairs._significance import q_values

__all__ = [
    "MIN_BARS",
    "Cointegration",
    "Johansen",
    "RollingHedge",
    "Scan",
    "Stability",
    "align_log_prices",
    "engle_granger",
    "hedge_stability",
    "johansen",
    "q_values",
    "return_correlation",
    "rolling_hedge",
    "scan_pairs",
    "unit_root_p_value",
]
