"""Jesse's indicators as columns: element ``i`` is what a strategy is told when bar ``i`` is the newest."""

from fastcore.indicators._bars import Bars, FormingBars
from fastcore.indicators._columns import counts_bars as counts_bars
from fastcore.indicators._columns import has_kernel, indicator_columns
from fastcore.indicators._columns import reads_only_its_window as reads_only_its_window
from fastcore.indicators._signatures import SIGNATURES, Signature, bind_arguments
from fastcore.indicators._signatures import signature_of as signature_of
from fastcore.indicators._ta_lib import is_ta_lib as is_ta_lib

__all__ = [
    "SIGNATURES",
    "Bars",
    "FormingBars",
    "Signature",
    "bind_arguments",
    "has_kernel",
    "indicator_columns",
]
