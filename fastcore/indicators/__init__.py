"""Jesse's indicators as columns: element ``i`` is what a strategy is told when bar ``i`` is the newest."""

from fastcore.indicators._bars import Bars, FormingBars
from fastcore.indicators._columns import counts_bars, has_kernel, indicator_columns, reads_only_its_window
from fastcore.indicators._signatures import SIGNATURES, Signature, bind_arguments

__all__ = [
    "SIGNATURES",
    "Bars",
    "FormingBars",
    "Signature",
    "bind_arguments",
    "counts_bars",
    "has_kernel",
    "indicator_columns",
    "reads_only_its_window",
]
