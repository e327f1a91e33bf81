"""A candidate strategy, and how it is written: as rules for people, and as a template that runs many at once."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from fastcore.checks import Floats
from fastcore.discovery._base import Base, read_base
from fastcore.discovery._conditions import ALWAYS, Condition, Number, period, rounded
from fastcore.discovery._vocabulary import Vocabulary, traded_values
from fastcore.engine import PreparedMarket

SIGNAL = "signal_"  # begins the names of a template's parameters that stand for conditions
_LEVELS = {"stop": ("stop_loss", "-"), "target": ("take_profit", "+"), "trail": ("trailing_stop", "-")}
_LONGEST_HOLD = 500


class Exit(NamedTuple):
    """What is 0 or empty is not used. Distances are in bar ranges."""

    signal: str = ""  # "ends": the first condition stops holding. "mirror": its mirror holds
    bars: int = 0
    stop: float = 0
    target: float = 0
    trail: float = 0


class Candidate(NamedTuple):
    conditions: tuple[int, ...]  # places in the grammar
    side: str  # "long" or "short" on the conditions; "both" is long on them and short on their mirrors
    exit: Exit

    @property
    def shape(self) -> tuple[Any, ...]:
        """Candidates of one shape share a template."""
        return self.side, *map(bool, self.exit)

    @property
    def sides(self) -> dict[str, bool]:
        """Whether each side reads the mirrors."""
        return {"long": False, "short": True} if self.side == "both" else {self.side: False}


@dataclass(frozen=True)
class Grammar:
    """All that candidates are made of. With a base, its own conditions come first."""

    conditions: list[Condition]  # a search adds to them as it refines its leaders
    base: Base | None
    bar_range: float | None  # the usual one, as a share of the price; None where distances are in ATR

    @classmethod
    def of(
        cls,
        vocabulary: Vocabulary,
        market: PreparedMarket,
        columns: Callable[..., Mapping[str, Floats]],
        base: Mapping[str, Any] | None = None,
    ) -> "Grammar":
        """Fit a vocabulary to a training market. ``base`` is the rules to improve, if any."""
        parts = read_base(base) if base else None
        has_atr = "atr" in vocabulary.indicators and vocabulary.longest > 14
        bar_range = None if has_atr else float(np.mean(traded_values(market, "(high - low) / close")))
        return cls([*(parts.conditions if parts else ()), *vocabulary.conditions(market, columns)], parts, bar_range)

    def rules(self, candidate: Candidate) -> dict[str, Any]:
        """Return a candidate as rules that stand alone."""
        parameters = dict(self.base.rules.get("parameters") or {}) if self.base else {}
        taken = {*parameters, *((self.base.rules.get("indicators") or ()) if self.base else ())}

        def declare(number: Number) -> str:
            names = (number.name[:36] + f"_{copy}" * (copy > 1) for copy in count(1))
            taken.add(name := next(name for name in names if name not in taken))
            parameters[name] = number.declaration
            return name

        texts = []
        for condition in map(self.conditions.__getitem__, candidate.conditions):
            names = {number.name: declare(number) for number in condition.numbers}
            texts.append([text.format_map(names) for text in (condition.rule, condition.mirror or ALWAYS)])
        entries = {side: [pair[mirrored] for pair in texts] for side, mirrored in candidate.sides.items()}
        leaves = {
            side: f"not ({texts[0][mirrored]})" if candidate.exit.signal == "ends" else texts[0][not mirrored]
            for side, mirrored in candidate.sides.items()
            if candidate.exit.signal
        }
        names = {number.name: declare(number) for number in self.exit_numbers(candidate.exit)}
        return self._document(parameters, entries, leaves, names)

    def template(self, candidate: Candidate) -> dict[str, Any]:
        """Return rules for all candidates of this shape. ``sma(signal_…)`` marks where each signal goes."""
        numbers, sides = self.exit_numbers(candidate.exit), candidate.sides
        signals = [f"{SIGNAL}{side}{use}" for side in sides for use in ("", "_exit")]
        parameters = dict(self.base.rules.get("parameters") or {}) if self.base else {}
        parameters |= {one.name: one.declaration for one in (*numbers, *(Number(name, 1, 1, 1) for name in signals))}
        entries = {side: [f"sma({SIGNAL}{side}) > 0"] for side in sides}
        leaves = {side: f"sma({SIGNAL}{side}_exit) > 0" for side in sides if candidate.exit.signal}
        return self._document(parameters, entries, leaves, {number.name: number.name for number in numbers})

    def exit_numbers(self, leaving: Exit) -> list[Number]:
        numbers = [period("hold_bars", leaving.bars, _LONGEST_HOLD, 1)] if leaving.bars else []
        for name in _LEVELS:
            if ranges := getattr(leaving, name):
                distance = min(rounded(ranges * self.bar_range), 0.45) if self.bar_range else float(ranges)
                numbers.append(Number(name, distance, distance / 2, distance * 2))
        return numbers

    def _document(
        self,
        parameters: Mapping[str, Any],
        entries: Mapping[str, list[str]],
        leaves: Mapping[str, str],
        names: Mapping[str, str],
    ) -> dict[str, Any]:
        document = {**(self.base.rules if self.base else {}), "parameters": parameters}
        for side, terms in entries.items():
            terms = [term for term in (*terms, *(self.base.kept[side] if self.base else ())) if term != ALWAYS]
            rules = document[side] = {**document.get(side, {}), "entry": " and ".join(terms) or ALWAYS}
            reasons = [leaves.get(side), "hold_bars" in names and f"bars_held >= {names['hold_bars']}"]
            if any(reasons):
                rules["exit"] = " or ".join(filter(None, reasons))  # type: ignore[arg-type]
            for name, (key, sign) in _LEVELS.items():
                if name in names:
                    start = "close" if name == "trail" else "entry_price"
                    sign = sign if side == "long" else "+-"[sign == "+"]
                    rules[key] = f"{start} {sign} {names[name]} * {start if self.bar_range else 'atr(14)'}"
        return document

    def describe(self, candidate: Candidate) -> str:
        """Say in a sentence what a candidate does."""
        words = [self._words(place) for place in candidate.conditions]
        if self.base:
            own = range(len(self.base.conditions))
            dropped = [f"without its condition {self._words(one)}" for one in own if one not in candidate.conditions]
            added = [f"entering only when {self._words(one)}" for one in candidate.conditions if one not in own]
            mirrored = " (for a short, the mirror image)" * (candidate.side == "both")
            return f"The base strategy, {' and '.join(dropped + added) or 'as it is'}{mirrored}."
        opening = f"{'Sells short' if candidate.side == 'short' else 'Buys'} when {' and '.join(words)}"
        signals = {"": "", "ends": "when the first condition ends", "mirror": "on the first condition's mirror image"}
        ways = [signals[candidate.exit.signal]]
        for name, value, *_ in self.exit_numbers(candidate.exit):
            distance = f"{value:.2%}" if self.bar_range else f"{value:g} ATR"
            ways.append(f"after {value} bars" if name == "hold_bars" else f"at a {name} of {distance}")
        mirrored = ", and sells short on the mirror image" * (candidate.side == "both")
        return f"{opening}{mirrored}; leaves {' or '.join(filter(None, ways))}.".replace(" 1 bars", " 1 bar")

    def name(self, candidate: Candidate) -> str:
        """A class name: its topics, and four characters that tell it from others of the same."""
        topics = dict.fromkeys(self.conditions[place].topic for place in candidate.conditions)
        mark = hashlib.sha256(json.dumps(self.rules(candidate)).encode()).hexdigest()[:4]
        return f"{''.join(topic.title().replace('_', '') for topic in topics) or 'Base'}_{mark}"

    def _words(self, place: int) -> str:
        return self.conditions[place].filled(self.conditions[place].words)
