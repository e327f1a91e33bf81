"""What could have shaped a strategy without being a trial of it: queries of prices, and scans for pairs."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastcore.candles import symbol_key
from fastcore.checks import Ints
from fastcore.times import DAY_MS
from mcp_app.research.runs import Run
from mcp_app.research.verdicts.cases import Case
from mcp_app.workspace.ledger import Ledger, TrialContext
from mcp_app.workspace.sightings import Sighting

Span = Sighting | TrialContext | Run

_READS_WEEKDAYS = re.compile(r"week_?day|day_?of_?week|%[aAuw]\b|% *7\b", re.IGNORECASE)


def covered(days: Ints, spans: Sequence[Span]) -> NDArray[np.bool_]:
    """Mark the days that any of these touches."""
    marked = np.zeros(len(days), dtype=bool)
    for span in spans:
        marked |= (days >= span.start_ms // DAY_MS) & (days * DAY_MS < span.end_ms)
    return marked


@dataclass(frozen=True)
class Exposure:
    """What had been read of a case's markets by the time that it was written."""

    ledger: Ledger
    case: Case

    def seen(self, days: Ints) -> NDArray[np.bool_]:
        """Mark the days whose prices were explored, in any of its markets, before it was written."""
        return covered(days, self._shaping)

    def markets_explored(self, days: Ints) -> frozenset[str]:
        """The markets among which a query could have picked this run's, even for code that was written before it."""
        earlier = [one for one in self._explorations if one.created_ms <= self._first_run_ms]
        markets = frozenset().union(*(one.markets for one in earlier if covered(days, [one]).any()))
        return markets if markets.intersection(self.case.run.market_names) else frozenset()

    def pair_scans(self, pairs: Sequence[frozenset[str]], days: Ints) -> tuple[int, float]:
        """Return the pairs in the scans that held two of its symbols, and what they are worth as a choice of its own.

        A scan counts if it came first and put forward a pair that is traded as one, and as far as its dates are the
        judged ones. Pairs that were analysed one by one on those dates are one more scan.
        """
        run = self.case.run
        markets = {symbol_key(market.symbol) for market in run.job.markets}
        if len(run.job.routes) == 1:  # one leg is traded, on a signal from the other
            pairs = [frozenset({*run.market_names, other}) for other in markets - {*run.market_names}]
        scans = [one for one in self.ledger.sightings.of("pairs_scan") if len(one.markets & markets) > 1]
        choices = {}  # by what was scanned, so that a repeat adds nothing
        for scan in scans:
            if scan.created_ms <= self._first_run_ms and (chosen := sum(_put_forward(scan, pair) for pair in pairs)):
                ways, share = math.comb(max(scan.count, chosen), chosen), float(covered(days, [scan]).mean())
                choices[scan.markets, scan.start_ms, scan.end_ms] = ways**share - 1
        analysed = {
            one.markets
            for one in self.ledger.sightings.of("pairs_analysis")
            if one.created_ms <= self._first_run_ms and covered(days, [one]).mean() > 0.5
        }
        by_hand = math.comb(len(analysed), len(analysed.intersection(pairs)))
        return max(sum(scan.count for scan in scans), by_hand), sum(choices.values()) + by_hand

    @cached_property
    def _explorations(self) -> list[Sighting]:
        return self.ledger.sightings.of("exploration")

    @cached_property
    def _shaping(self) -> list[Sighting]:
        case = self.case
        parameters = (case.run.job.hyperparameters or {}) if case.held else None
        written_ms = min(self.ledger.written_ms(case.run.strategies, parameters), case.result.created_ms)
        markets, looks = set(case.run.market_names), self._explorations
        if any(_READS_WEEKDAYS.search(one.code) for one in case.run.distinct_strategies):
            looks = looks + self.ledger.sightings.of("weekdays")
        return [one for one in looks if one.markets & markets and one.created_ms <= written_ms]

    @cached_property
    def _first_run_ms(self) -> float:
        run = self.case.run
        here = [one.created_ms for one in self.ledger.contexts(run.nodes) if one.markets == run.market_names]
        return min(here, default=math.inf)


def _put_forward(scan: Sighting, pair: frozenset[str]) -> bool:
    """A scan of an earlier release did not record which pairs those were, so any of them counts."""
    named = {frozenset(map(symbol_key, name.split(","))) for name in scan.names}
    return pair in named if named else pair <= scan.markets
