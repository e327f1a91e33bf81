"""Seeded Monte Carlo: a run's trades in other orders, and its market along other paths."""

from fastcore.montecarlo._noise import add_noise
from fastcore.montecarlo._resampling import Resampler, Resampling
from fastcore.montecarlo._trades import TradeScenarios, simulate_trades, trade_returns

__all__ = ["Resampler", "Resampling", "TradeScenarios", "add_noise", "simulate_trades", "trade_returns"]
