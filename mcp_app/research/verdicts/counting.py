"""How many tries lie behind a result: the ledger's count, and what they are worth once likeness is allowed for."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastcore.checks import Floats, Ints
from fastcore.times import DAY_MS
from fastcore.verdicts import (
    Attempts,
    DailyRecord,
    OtherFamilies,
    TrialSample,
    basket_trials,
    beyond_market,
    count_trials,
    finalist_tries,
    window_tries,
)
from mcp_app.research.verdicts.cases import Case
from mcp_app.research.verdicts.exposure import Exposure, Span, covered
from mcp_app.research.verdicts.regenerating import Regenerated, Regenerator
from mcp_app.workspace.ledger import Ledger, TrialContext, parameters_key
from mcp_app.workspace.results import Results, SavedResult, Subject

_RELATED = 0.3  # the correlation from which another family's results could have picked this one's symbols


@dataclass(frozen=True)
class Count:
    family: Attempts
    others: Attempts | None
    other_families: OtherFamilies
    regenerated: list[Regenerated]  # of the family
    counted_in_full: int  # of the family's trials, which could not be regenerated


@dataclass(frozen=True)
class TrialCounter:
    """Counts the tries at one case's tested days. A trial on other days is charged for nothing but being a test."""

    ledger: Ledger
    results: Results
    regenerator: Regenerator
    exposure: Exposure
    case: Case
    tested: DailyRecord

    def count(self) -> Count:
        run, finalists = self.case.run, self.case.finalists
        members, markets = self.ledger.families.members(run.nodes), set(run.market_names)
        everything = [context for context in self.ledger.contexts() if context.trial_count]
        family = [context for context in everything if members.intersection(context.nodes)]
        strangers = [one for one in everything if not (members.intersection(one.nodes) or one.is_discovery)]
        neighbours = [one for one in strangers if markets.intersection(one.markets) and self._overlaps(one)]

        # A walk-forward's training chose nothing but its own folds' parameters, so it is one test.
        walks = self.ledger.sightings.of("walk_forward")
        own_walks = [walk for walk in walks if members.intersection(walk.names)]
        other_walks = [walk for walk in walks if walk not in own_walks and walk.markets & markets]
        charged = self._charged(family)
        here = [context for context in charged if self._overlaps(context)]
        worth = self._worth(here) + _other_periods(self._unwalked([one for one in charged if one not in here]))
        kin = self._kin(strangers, neighbours)
        if self.case.result.kind == "walk_forward":
            worth += max(len(own_walks), 1)
        else:
            worth += sum(not self._overlaps(walk) for walk in own_walks) + self._choice_of_dates(family + kin)
        worth += self._choice_of_markets([*family, *strangers], family, here)
        if len(markets) == 1:
            worth += self._worth([one for one in self._unwalked(kin) if one not in neighbours and self._overlaps(one)])

        share = finalist_tries(finalists[0].place, len(finalists)) if finalists else 1.0
        others = None
        if neighbours:
            nearby = self._worth(self._unwalked(neighbours)) + sum(map(self._overlaps, other_walks))
            others = Attempts(_raw(neighbours), share * nearby)
        regenerated = self.regenerator.regenerate(here)
        return Count(
            Attempts(max(_raw(family), 1), share * max(worth, 1.0)),
            others,
            self._other_families(family, strangers, neighbours, others),
            regenerated,
            _raw(here) - _raw([one.context for one in regenerated]),
        )

    def _overlaps(self, span: Span) -> bool:
        return bool(covered(self.tested.days, [span]).any())

    def _kin(self, strangers: list[TrialContext], neighbours: list[TrialContext]) -> list[TrialContext]:
        """Other families' trials that could have picked its markets or dates, as it is much the same idea reworded."""
        days, kin = len(self.tested), []
        for nodes in dict.fromkeys(tuple(one.nodes) for one in neighbours):
            theirs = [one for one in strangers if tuple(one.nodes) == nodes]
            nearby = [one for one in theirs if one in neighbours]
            saw_more = theirs != nearby or any(one.end_ms - one.start_ms > days * DAY_MS for one in nearby)
            if saw_more and self._related(nearby, []):
                kin += theirs
        return kin

    def _unwalked(self, contexts: list[TrialContext]) -> list[TrialContext]:
        return _less(contexts, {one.key: self.ledger.count_by_tool(one, "walk_forward") for one in contexts})

    def _charged(self, family: list[TrialContext]) -> list[TrialContext]:
        """The family's trials, less those that the judged call made and that were no further tries at its result."""
        case = self.case
        if case.result.kind == "walk_forward":
            return self._unwalked(family)
        if case.finalists:  # they share one 5% among them
            return _less(family, {one.trial_key: 1 for one in case.finalists[1:]})
        if case.result.kind == "optimize" and len(case.runs) == 2:  # its testing runs chose nothing
            training, testing = case.runs
            shown = len(case.result.summary["top_candidates"]) - (not self._overlaps(training))
            return _less(family, {testing.trial_key: shown})
        return family

    def _worth(self, contexts: list[TrialContext]) -> float:
        """A trial that cannot be regenerated counts as independent of all others, which is the worst case."""
        if (raw := _raw(contexts)) <= 1:
            return raw
        regenerated = self.regenerator.regenerate(contexts)
        rest = raw - _raw([one.context for one in regenerated])
        return min(raw, count_trials([self._unseen(one.sample) for one in regenerated]) + rest)

    def _unseen(self, sample: TrialSample) -> TrialSample:
        """Days that are set aside as seen are not tested, so trials that differ only there are one try."""
        kept = ~self.exposure.seen(sample.days) | np.isin(sample.days, self.tested.days)
        return replace(sample, days=sample.days[kept], returns=sample.returns[kept]) if kept.any() else sample

    def _choice_of_dates(self, family: list[TrialContext]) -> float:
        """The further tries in having cut its range out of a longer run, whose best stretch could be read off."""
        first, last = self.case.runs[0], self.case.runs[-1]
        begun = min((one.id for one in family if one.key == first.trial_key), default=math.inf)
        seal = self.regenerator.planner.settings.cutoff_ms or math.inf  # where sealed candles end must not show
        longer = [
            min(one.end_ms, seal) - one.start_ms
            for one in family
            if one.id < begun and one.markets == first.market_names and not one.is_discovery
            if one.start_ms <= first.start_ms and one.end_ms >= last.end_ms
        ]
        return window_tries(last.end_ms - first.start_ms, int(max(longer, default=0))) - 1

    def _choice_of_markets(
        self, everything: list[TrialContext], family: list[TrialContext], charged: list[TrialContext]
    ) -> float:
        """The further tries in having picked its markets from more: by screening them, from a portfolio, or by SQL."""
        markets = set(self.case.run.market_names)
        overlapping = [context for context in everything if self._overlaps(context)]
        wider = [one for one in overlapping if markets & {*one.markets} and len(one.markets) > len(markets)]
        wider = [one for one in wider if self._related([one], family)]
        candidates = self.exposure.markets_explored(self.tested.days).union(*(one.markets for one in wider))
        if len(markets) == 1:  # the trials on each other market are counted already
            return max(len(candidates) - 1, 0)
        singles = [context for context in overlapping if len(context.markets) == 1]
        own = [context for context in singles if context.markets[0] in markets]
        if len({context.markets[0] for context in own}) < 2 or not self._related(own, family):
            singles = []
        samples = [one.sample for one in self.regenerator.regenerate(singles)]
        unmeasured = candidates.union(*(one.markets for one in singles)) - {sample.market for sample in samples}
        if (tries := basket_trials(samples, len(markets), self.tested.days, len(unmeasured))) == 1:
            return 0
        return max(self._worth([context for context in charged if len(context.markets) > 1]), 1) * (tries - 1)

    def _related(self, contexts: list[TrialContext], family: list[TrialContext]) -> bool:
        """Whether these tried this idea, or one whose returns go with its own."""
        if any(context in family for context in contexts):
            return True
        regenerated = self.regenerator.regenerate(contexts)
        rest = beyond_market(self.tested.returns, self.tested.markets)
        by_idea: dict[tuple[str, ...], Floats] = {}
        for one in regenerated:
            for idea in ((), tuple(one.context.nodes)):  # all together, and each family's
                by_idea[idea] = by_idea.get(idea, 0) + _on_days(self.tested.days, one.sample)
        alike = (abs(np.corrcoef(own, rest)[0, 1]) for own in by_idea.values() if np.ptp(own) and np.ptp(rest))
        return len(regenerated) < len(contexts) or any(value > _RELATED for value in alike)

    def _other_families(
        self,
        family: list[TrialContext],
        strangers: list[TrialContext],
        neighbours: list[TrialContext],
        others: Attempts | None,
    ) -> OtherFamilies:
        known: dict[str, frozenset[str]] = {}

        def family_of(nodes: Sequence[str]) -> frozenset[str]:
            if nodes[0] not in known:
                members = self.ledger.families.members(nodes)
                known.update(dict.fromkeys(members, members))
            return known[nodes[0]]

        latest = {one.summary["judged_result_id"]: one for one in reversed(self.results.evidence("verdict"))}
        supported = [one for one in latest.values() if one.summary["verdict"] == "supported"]
        discoveries = {family_of(one.subject.inputs["nodes"]) for one in supported}
        everyone = {family_of(context.nodes) for context in strangers}
        nearby, begun = {family_of(one.nodes) for one in neighbours}, min((one.id for one in family), default=math.inf)
        earlier = {family_of(context.nodes) for context in strangers if context.id < begun} - discoveries
        # Ideas on its own markets are as many as their trials are worth: twenty rewrites of one are not twenty.
        earlier_nearby = min(len(earlier & nearby), others.independent if others else 0)
        own = family_of(self.case.run.nodes)
        refused = [one for one in latest.values() if own.intersection(one.subject.inputs["nodes"])]
        return OtherFamilies(
            len(everyone - nearby - discoveries),
            len(earlier - nearby) + earlier_nearby,
            len(everyone & discoveries),
            0 if own in discoveries or self.case.finalists else self._other_versions(refused),
        )

    def _other_versions(self, verdicts: list[SavedResult]) -> int:
        """The same code, parameters and market on more dates is the remedy that a verdict asks for, and is free."""

        def version(subject: Subject, parameters: Mapping[str, Any]) -> tuple[str, ...]:
            code = subject.inputs["hashes"]["code"]
            return code, parameters_key(parameters), subject.symbol, subject.timeframe

        judged = {version(one.subject, one.summary["parameters"]) for one in verdicts}
        return len(judged - {version(self.case.run.subject, self.case.run.job.hyperparameters or {})})


def _raw(contexts: Sequence[TrialContext]) -> int:
    return sum(context.trial_count for context in contexts)


def _less(contexts: list[TrialContext], exempt: Mapping[str, int]) -> list[TrialContext]:
    rest = (replace(one, trial_count=one.trial_count - exempt.get(one.key, 0)) for one in contexts)
    return [context for context in rest if context.trial_count > 0]


def _other_periods(contexts: list[TrialContext]) -> int:
    """Each other period was a test that might have passed, but for one on which trials were compared: its training."""
    periods: Counter[tuple[int, int]] = Counter()
    for context in contexts:
        periods[context.start_ms, context.end_ms] += context.trial_count
    return len(periods) - any(count > 1 for count in periods.values())


def _on_days(days: Ints, sample: TrialSample) -> Floats:
    """The mean return of a sample's trials on each of these days, or zero where it has none."""
    places = np.searchsorted(sample.days, days).clip(max=len(sample.days) - 1)
    return sample.returns.mean(axis=1)[places] * (sample.days[places] == days)
