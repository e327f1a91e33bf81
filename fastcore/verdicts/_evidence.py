"""What a verdict rests on, as plain numbers."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastcore.verdicts._performance import FEWEST_DAYS, DailyRecord, Decay, Performance
from fastcore.verdicts._permutation import Permutations
from fastcore.verdicts._selection import SIGNIFICANCE, Attempts, chance_of_best


@dataclass(frozen=True)
class Execution:
    """What stands between a backtest's fills and real ones. Every other figure of the evidence is already net."""

    gross_return: float  # percent, as Jesse reports it
    ambiguous_trades: int = 0  # whose bar hid which of two prices came first
    ruined: bool = False  # equity reached zero, if only inside a bar
    bars_show_future: bool = False
    wary_return: float | None = None  # percent, at the costs that the candles suggest, whatever the run was told


@dataclass(frozen=True)
class OtherFamilies:
    """The workspace's other ideas. Each that came to nothing raises the bar, and each discovery lowers it again.

    This is online control of false discoveries in the manner of LOND (Javanmard and Montanari, 2018): a run of ideas
    with no edge gets bars that fall with the square of their place, and so have a finite sum.

    >>> OtherFamilies(elsewhere=9, earlier=9).factor, OtherFamilies(elsewhere=9, earlier=9, supported=9).factor < 4
    (100.0, True)
    """

    elsewhere: int = 0  # not supported, and tried only on other markets
    earlier: float = 0  # not supported, and begun before this one, on any market
    supported: int = 0
    refused_versions: int = 0  # of its own idea, judged before it: asking until the answer is yes has a price too

    @property
    def factor(self) -> float:
        others = (1 + self.elsewhere / (1 + self.supported)) * (1 + self.earlier / (1 + self.supported))
        return others * (1 + self.refused_versions)


@dataclass(frozen=True)
class HoldoutLook:
    """A family's one run on the sealed dates."""

    number: int  # 1 for the first look at this market
    performance: Performance | None  # None if the run failed there
    look_ahead: str = "clean"
    earlier_trials: int = 0  # that ran on these dates while they were not sealed
    own: bool = True  # False if a relative, not this strategy, used the family's look
    beyond_market: Performance | None = None
    seen: bool = False  # a query read these dates before they were sealed

    @property
    def bar(self) -> float:
        """The p-value to reach. The bars of all looks add up to 5%, however many there are."""
        return SIGNIFICANCE / (self.number * (self.number + 1)) / (1 + self.earlier_trials)


@dataclass(frozen=True)
class Evidence:
    """All that ``decide`` weighs. What is left as None was not measured, and its check cannot pass."""

    whole: Performance  # in and out of sample together
    in_sample: Performance | None
    out_of_sample: Performance | None
    look_ahead: str = "clean"  # or found, or inconclusive
    look_ahead_reason: str = ""
    family: Attempts = field(default_factory=Attempts)  # on any market
    others: Attempts | None = None  # other families on this market
    pairs_scanned: int = 0  # by scans that held two of its symbols
    pair_choices: float = 1.0  # what those scans are worth as a choice of this pair on these dates
    other_families: OtherFamilies = field(default_factory=OtherFamilies)
    fewest_trades: int = 10  # out of sample
    unseen: Performance | None = None  # the days that nobody read before writing it, if others were read
    beyond_market: Performance | None = None  # on the tested days, as are the next two
    decay: Decay | None = None
    permutations: Permutations | None = None
    execution: Execution | None = None
    holdout: HoldoutLook | None = None
    recent: Performance | None = None  # the last 30% of the days, unless all of them are out of sample
    ledger_lost: bool = False  # with no backup, after the tested days began

    @classmethod
    def of(
        cls,
        record: DailyRecord,
        split_day: int | None,
        seen: NDArray[np.bool_] | None = None,
        later: DailyRecord | None = None,
        **known: Any,
    ) -> "Evidence":
        """Measure a track record.

        Args:
            record: The judged days, net of costs.
            split_day: The first day out of sample; None if there is none.
            seen: Which days were read before the strategy was written.
            later: Its days after the judged ones, if the family has run there. Only decay is measured on them.
            known: The other fields.

        >>> returns = np.random.default_rng(0).normal(0.002, 0.01, 400)
        >>> record = DailyRecord(np.arange(400), returns, np.ones(400, int), np.zeros((400, 1)))
        >>> evidence = Evidence.of(record, split_day=280, seen=record.days < 100)
        >>> evidence.out_of_sample.days, evidence.tested.days, evidence.kind
        (120, 300, 'unseen')
        """
        after = record.days >= (np.inf if split_day is None else split_day)
        before, since = (record.take(part).performance() if part.any() else None for part in (~after, after))
        longest = record.then(later) if later else record
        recent = longest.take(slice(round(0.7 * len(longest)), None)).performance() if before else None
        evidence = cls(record.performance(), before, since, recent=recent, **known)
        if seen is not None and seen.any():
            evidence = replace(evidence, unseen=record.take(~seen).performance())
            record = record.take(~seen) if evidence.kind == "unseen" else record
        decay = (record.then(later) if later else record).decay()
        return replace(evidence, beyond_market=record.beyond_market(), decay=decay)

    @property
    def kind(self) -> Literal["seen", "unseen"]:
        """``seen`` if too few days are left to test once those that were read are set aside."""
        return "seen" if self.unseen and self.unseen.days < FEWEST_DAYS else "unseen"

    @property
    def tested(self) -> Performance:
        """The days on which significance is tested."""
        return self.unseen if self.unseen and self.kind == "unseen" else self.whole

    @property
    def tries(self) -> float:
        """The independent tries on its markets, of which it may be the best."""
        return (self.family.independent + (self.others.independent if self.others else 0)) * self.pair_choices

    @property
    def p_value(self) -> float:
        """The chance of so good a result with no skill, once every try and every other idea is allowed for."""
        return chance_of_best(self.tested.p_value, self.tries * self.other_families.factor)
