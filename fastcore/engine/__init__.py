"""A compiled simulator that trades as Jesse does."""

from fastcore.engine._prepared import MAX_ROUTES, PreparedMarket, prepare_market, prepare_routes
from fastcore.engine._results import Batch, Simulation
from fastcore.engine._simulator import Simulator
from fastcore.engine._stepper import Activity, RestingOrder, Status, Stepper

__all__ = [
    "MAX_ROUTES",
    "Activity",
    "Batch",
    "PreparedMarket",
    "RestingOrder",
    "Simulation",
    "Simulator",
    "Status",
    "Stepper",
    "prepare_market",
    "prepare_routes",
]
