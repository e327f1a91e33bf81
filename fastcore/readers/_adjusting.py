"""Splits and dividends, as a file's own columns state them."""

from dataclasses import dataclass

import numpy as np

from fastcore.candles import adjust_for_splits
from fastcore.checks import Floats
from fastcore.market import CLOSE, OPEN, TIME, VOLUME
from fastcore.readers._headers import Table, words
from fastcore.readers._numbers import parse_numbers

_ADJUSTED_CLOSE = {"adjclose", "adjustedclose", "closeadj", "closeadjusted", "adjcloseprice", "adjustedcloseprice"}
_SPLIT_RATIO = {"split", "splits", "splitcoefficient", "splitfactor", "splitratio", "stocksplits"}
_LARGEST_DIVIDEND = 1.15  # a larger step in the adjustment is a split


@dataclass(frozen=True)
class Adjustments:
    """One value for each row of a table, or None where it has no such column."""

    factors: Floats | None  # the adjusted close over the close
    split_ratios: Floats | None

    @classmethod
    def of(cls, table: Table, closes: Floats, commas: bool) -> "Adjustments":
        headings = ["".join(words(name)) for name in (table.header or [])[: table.width]]

        def column(names: set[str]) -> Floats | None:
            for index in (index for index, heading in enumerate(headings) if heading in names):
                cells = {"close": table.frame[str(index)]}
                numbers = parse_numbers(table.name, cells, "comma" if commas else "point")[0]["close"]
                return numbers.fill_null(np.nan).to_numpy()
            return None

        if (factors := column(_ADJUSTED_CLOSE)) is not None:
            factors = factors / np.where(closes > 0, closes, np.nan)
        return cls(factors, column(_SPLIT_RATIO))

    @property
    def stated(self) -> bool:
        return self.factors is not None or self.split_ratios is not None

    def splits(self, rows: Floats, index: np.ndarray) -> dict[int, float]:
        """Return the splits that ascending rows are not yet adjusted for. ``index`` is their place in the table."""
        if (factors := self._factors(index)) is not None:
            ratios = factors[1:] / factors[:-1]
            found = np.abs(np.log(ratios)) > np.log(_LARGEST_DIVIDEND)
        elif self.split_ratios is not None:
            ratios = np.where(self.split_ratios[index] > 0, self.split_ratios[index], 1.0)[1:]
            # Some sources list splits that their prices already allow for.
            jumps = rows[:-1, CLOSE] / rows[1:, OPEN]
            found = np.abs(np.log(jumps / ratios)) < np.abs(np.log(jumps))
        else:
            return {}
        return dict(zip(rows[1:, TIME][found].astype(np.int64).tolist(), ratios[found].tolist(), strict=True))

    def apply(self, rows: Floats, index: np.ndarray) -> None:
        """Adjust rows in place: prices by the adjusted close if there is one, and volumes by the splits alone."""
        factors, prices = self._factors(index), rows[:, OPEN:VOLUME].copy()
        adjust_for_splits(rows, self.splits(rows, index))
        if factors is not None:
            rows[:, OPEN:VOLUME] = prices * factors[:, None]

    def _factors(self, index: np.ndarray) -> Floats | None:
        if self.factors is None:
            return None
        factors = self.factors[index]
        known = np.flatnonzero(np.isfinite(factors) & (factors > 0))
        if not len(known):
            return None
        return factors[known[np.maximum(np.searchsorted(known, np.arange(len(index)), side="right") - 1, 0)]]
