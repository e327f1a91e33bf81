"""What a run makes after slippage, funding and maker fees, and when its bars hide the order of their prices."""

from fastcore.costs._funding import Funding, FundingGap
from fastcore.costs._repricer import Costs, Net, Repricer
from fastcore.costs._spread import edge_spread
from fastcore.fills import FILL, Fills

__all__ = ["FILL", "Costs", "Fills", "Funding", "FundingGap", "Net", "Repricer", "edge_spread"]
