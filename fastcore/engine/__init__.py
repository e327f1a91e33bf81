"""A compiled simulator that trades as Jesse does."""

from fastcore.engine._prepared import PreparedMarket, prepare_market
from fastcore.engine._results import Batch, Simulation
from fastcore.engine._simulator import Simulator

__all__ = ["Batch", "PreparedMarket", "Simulation", "Simulator", "prepare_market"]
