"""Seeded Monte Carlo: a run's trades in other orders, and its market along other paths."""

from fastcore._noise import Noise
from fastcore.montecarlo._noise import NoiseSource, add_noise
from fastcore.montecarlo._resampling import Resampler, Resampling
from fastcore.montecarlo._trades import TradeScenarios, simulate_trades, trade_returns

__all__ = [
    "Noise",
    "NoiseSource",
    "Resampler",
    "Resampling",
    "TradeScenarios",
    "add_noise",
    "simulate_trades",
    "trade_returns",
]
