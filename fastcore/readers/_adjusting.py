"""Splits and dividends, as a file's own columns state them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fastcore.candles import adjust_for_splits
from fastcore.checks import Floats
from fastcore.market import CLOSE, OPEN, TIME, VOLUME
from fastcore.readers._headers import Table, words
from fastcore.readers._numbers import parse_numbers
from fastcore.times import iso_date

_ADJUSTED_CLOSE = {"adjclose", "adjustedclose", "closeadj", "closeadjusted", "adjcloseprice", "adjustedcloseprice"}
_SPLIT_RATIO = {"split", "splits", "splitcoefficient", "splitfactor", "splitratio", "stocksplits"}
_WRITTEN_RATIO = r"^\s*([\d.]+)\s*(?::|/|-?for-?)\s*([\d.]+)\s*$"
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
                if cells["close"].dtype == pl.String:  # 4:1, 4/1 or 4-for-1
                    parts = cells["close"].str.extract_groups(_WRITTEN_RATIO).struct.unnest()
                    new, old = parts.cast(pl.Float64, strict=False)
                    numbers = (new / old).fill_null(numbers)
                return numbers.fill_null(np.nan).to_numpy()
            return None

        if (factors := column(_ADJUSTED_CLOSE)) is not None:
            factors = factors / np.where(closes > 0, closes, np.nan)
        return cls(factors, column(_SPLIT_RATIO))

    def implied_splits(self, rows: Floats, index: np.ndarray) -> dict[int, float] | None:
        """Return the splits that the adjusted close shows. ``index`` is the ascending rows' place in the table."""
        if (factors := self._factors(index)) is None:
            return None
        ratios = factors[1:] / factors[:-1]
        return _by_time(rows[1:], ratios, np.abs(np.log(ratios)) > np.log(_LARGEST_DIVIDEND))

    def listed_splits(self, rows: Floats, index: np.ndarray) -> dict[int, float] | None:
        if self.split_ratios is None:
            return None
        ratios = self.split_ratios[index]
        return _by_time(rows, ratios, np.isfinite(ratios) & (ratios > 0) & (ratios != 1))

    def apply(self, rows: Floats, index: np.ndarray, splits: dict[int, float]) -> None:
        """Adjust rows in place: prices by the adjusted close, and volumes by the splits alone."""
        factors, prices = self._factors(index), rows[:, OPEN:VOLUME].copy()
        adjust_for_splits(rows, splits)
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


def unadjusted_splits(rows: Floats, listed: dict[int, float]) -> dict[int, float]:
    """Return the listed splits at which ascending rows jump. Some sources list those that their prices allow for."""
    found = {}
    for time, ratio in sorted(listed.items()):
        if 0 < (at := np.searchsorted(rows[:, TIME], time)) < len(rows):
            jump = rows[at - 1, CLOSE] / rows[at, OPEN]
            is_large = abs(np.log(ratio)) > np.log(_LARGEST_DIVIDEND)
            # Some sources count old shares per new one.
            best = min([1.0, ratio, *[1 / ratio] * bool(is_large)], key=lambda one: abs(np.log(jump / one)))
            if best != 1:
                found[time] = best
    return found


def splits_warning(name: str, splits: dict[int, float], latest: float, adjusted: bool) -> list[str]:
    shown = [f"{ratio:.3g} for 1 on {iso_date(time)}" for time, ratio in splits.items() if time <= latest]
    listed = ", ".join(shown[:3])
    if adjusted:
        return [f"The prices of {name} were adjusted{f' (splits: {listed})' if shown else ''}."]
    return [f"{name} shows a split that its prices are not adjusted for ({listed}). Pass adjust=true."] if shown else []


def _by_time(rows: Floats, ratios: Floats, chosen: np.ndarray) -> dict[int, float]:
    return dict(zip(rows[chosen, TIME].astype(np.int64).tolist(), ratios[chosen].tolist(), strict=True))
