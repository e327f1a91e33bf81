"""The conditions that a search may use. Like is compared with like, and thresholds are the training data's own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from fastcore.checks import Floats
from fastcore.discovery._conditions import ALWAYS, Condition, Number, period, rounded
from fastcore.discovery._natures import Nature, natures
from fastcore.engine import PreparedMarket
from fastcore.errors import InvalidInput, did_you_mean
from fastcore.indicators import SIGNATURES
from fastcore.rules import parse_expression

DEFAULT_INDICATORS = ("sma", "ema", "rsi", "cci", "willr", "mfi", "zscore", "bollinger_bands", "adx", "atr")

_LEVEL_PERIODS = (5, 10, 20, 50, 100, 200)
_RATIO_PERIODS = (4, 7, 14, 28, 56)
_RETURN_PERIODS = (1, 2, 3, 6, 12, 18, 24, 36, 48, 60, 72, 96, 144, 192)
_MOMENTUM_PERIODS = sorted({round(4 * 1.03**step) for step in range(133)})
_TAILS = (0.5, 0.7, 0.8, 0.86, 0.91, 0.95, 0.98)  # quantiles of the distance from a series' centre
_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)  # of a series that has no centre
_RELATIONS = {
    "is above": ("{} > {}", "{} < {}"),
    "is below": ("{} < {}", "{} > {}"),
    "crosses above": ("crossed_above({}, {})", "crossed_below({}, {})"),
    "crosses below": ("crossed_below({}, {})", "crossed_above({}, {})"),
}
_STATES = ("is above", "is below")
_CLOSE = Condition("close", "close", "close", "the close")


@dataclass(frozen=True)
class _Measure:
    """A pure number, written like a condition. Upside down it is its mirror, or ``total`` less its mirror."""

    term: Condition
    total: float | None
    crosses: bool = False


@dataclass(frozen=True)
class Vocabulary:
    """What conditions may read.

    Args:
        indicators: Names of Jesse's indicators. Returns, breakouts, volume and the clock need none, and are always
            there.
        longest: The most bars that anything looks back.
        higher: A higher timeframe, and how many of the route's bars make one of its.
        leaders: Other symbols, whose returns may lead.
    """

    indicators: Sequence[str] = DEFAULT_INDICATORS
    longest: int = 200
    higher: tuple[str, int] | None = None
    leaders: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in self.indicators:
            if name not in SIGNATURES:
                hint = did_you_mean(name, SIGNATURES) or " get_indicators lists them."
                raise InvalidInput(f"Jesse has no indicator '{name[:60]}'.{hint}")
            if (signature := SIGNATURES[name]).series != 1 or signature.text_outputs == signature.outputs:
                raise InvalidInput(f"Rules cannot use {name}: it takes two series, or answers in words. Leave it out.")

    def probe(self, base: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Rules that read as widely and as far back as any condition or ``base``, to plan the market to search."""
        reads = [f"close[{self.longest + 1}]", *(f'close(symbol="{symbol}")' for symbol in self.leaders)]
        if self.higher:
            reads.append(f'sma({self.longest // self.higher[1]}, timeframe="{self.higher[0]}")')
        rules = dict(base or {"long": {"entry": ALWAYS}})
        side = "long" if rules.get("long") else "short"
        entry = " and ".join([f"({rules[side]['entry']})", *(f"{read} > 0" for read in reads)])
        return rules | {side: rules[side] | {"entry": entry}}

    def conditions(self, market: PreparedMarket, columns: Callable[..., Mapping[str, Floats]]) -> list[Condition]:
        """Return every condition. ``columns`` computes indicators, like ``indicator_columns``."""
        found = [*self._momentum(), *self._breakouts(), *_clock(market), *self._ranks(len(market.routes))]
        measures = list(self._plain_measures(any(len(one.funding) for one in market.markets)))
        for name in dict.fromkeys(self.indicators):
            for output, nature in natures(name, columns).items():
                if nature.unit == "price":
                    found += self._against_price(name, output, nature)
                elif nature.unit == "other":
                    found += self._against_itself(name, output, nature)
                else:
                    measures += self._measures(name, output, nature)
        return found + [condition for measure in measures for condition in _thresholds(measure, market)]

    def _periods(self, ladder: Sequence[int], bars_each: int = 1) -> list[int]:
        return [bars for bars in ladder if bars * bars_each <= self.longest]

    def _calls(self, name: str, output: str, nature: Nature, is_higher: bool = False) -> Iterator[Condition]:
        """Yield an indicator with its longest period on each rung of a ladder, and the others in proportion."""
        timeframe, bars_each = self.higher if is_higher and self.higher else ("", 1)
        parameters = SIGNATURES[name].parameters
        lengths = {key: bars for key, bars in parameters.items() if key.endswith(("period", "length")) and bars}
        ladder = _LEVEL_PERIODS if nature.unit == "price" else _RATIO_PERIODS
        for rung in self._periods(ladder, bars_each) if lengths else [0]:
            numbers = tuple(
                period(f"{name}_{key}", max(round(bars * rung / max(lengths.values())), 2), self.longest // bars_each)
                for key, bars in lengths.items()
            )
            fields = [f"{{{number.name}}}" for number in numbers]
            in_order = list(lengths) == list(parameters)[: len(lengths)]
            arguments = fields if in_order else [f"{key}={field}" for key, field in zip(lengths, fields, strict=True)]
            call = f"{name}({', '.join(arguments + [f'timeframe={timeframe!r}'] * is_higher)})"
            words = f"{name}({', '.join(fields)}){_member(output)}" + f" on {timeframe} bars" * is_higher
            mirror = nature.twin and call + _member(nature.twin)
            yield Condition(name, call + _member(output), mirror, words, numbers)

    def _against_price(self, name: str, output: str, nature: Nature) -> Iterator[Condition]:
        lines = list(self._calls(name, output, nature))
        for line in lines:
            yield from _compared(_CLOSE, line, tuple(_RELATIONS))
        if output == "value":
            for fast, slow in combinations(lines, 2):
                yield from _compared(_renamed(fast, "fast"), _renamed(slow, "slow"), tuple(_RELATIONS))
            for line in self._calls(name, output, nature, is_higher=True) if self.higher else ():
                yield from _compared(_CLOSE, line, _STATES)

    def _against_itself(self, name: str, output: str, nature: Nature) -> Iterator[Condition]:
        """What has units of its own, such as a running sum of volume, can only be said to rise or fall."""
        for now in self._calls(name, output, nature if nature.total is not None else Nature("other")):
            for bars in self._periods((1, 6, 24)):
                lag, back = period(f"{name}_lag", bars, self.longest, 1), f"[{{{name}_lag}}]"
                words = f"its value {{{lag.name}}} bars ago"
                earlier = Condition(name, now.rule + back, now.mirror and now.mirror + back, words, (lag,))
                yield from _compared(now, earlier, _STATES)

    def _measures(self, name: str, output: str, nature: Nature) -> Iterator[_Measure]:
        has_direction = nature.total is not None
        for is_higher in (False, True) if self.higher and has_direction else (False,):
            for call in self._calls(name, output, nature, is_higher):
                if nature.unit == "distance":
                    rule, mirror = (text and f"{text} / close" for text in (call.rule, call.mirror))
                    call = Condition(name, str(rule), mirror, f"{call.words} over the close", call.numbers)
                yield _Measure(call, nature.total, crosses=has_direction and not is_higher)

    def _plain_measures(self, has_funding: bool) -> Iterator[_Measure]:
        def measure(topic: str, rule: str, words: str, bars: int, total: float | None) -> _Measure:
            field, number = f"{{{topic}_bars}}", period(f"{topic}_bars", bars, self.longest, 1)
            rule, words = rule.replace("{}", field), words.replace("{}", field)
            return _Measure(Condition(topic, rule, rule, words, (number,)), total)

        for bars in self._periods(_RETURN_PERIODS):
            yield measure("move", "close / close[{}] - 1", "the return over {} bars", bars, 0)
        for bars in self._periods((1, 6, 24, 96)):
            yield measure("range", "highest(high, {}) / lowest(low, {}) - 1", "the range of {} bars", bars, None)
        for bars in self._periods((6, 24, 96)):
            yield measure("volume", "volume / highest(volume, {})[1]", "volume over its {}-bar high", bars, None)
        for symbol in self.leaders:
            close = f'close(symbol="{symbol}")'
            for bars in self._periods((1, 2, 6, 24, 96)):
                yield measure("lead", f"{close} / {close}[{{}}] - 1", f"{symbol}'s return over {{}} bars", bars, 0)
        if has_funding:
            yield _Measure(Condition("funding", "funding_rate", "funding_rate", "the funding rate"), 0)

    def _momentum(self) -> Iterator[Condition]:
        """Lengths a tenth apart disagree on one bar in seven, so this ladder is much finer than the others."""
        for bars in self._periods(_MOMENTUM_PERIODS):
            rule, number = "close[{momentum_bars}]", period("momentum_bars", bars, self.longest)
            earlier = Condition("momentum", rule, rule, "that of {momentum_bars} bars ago", (number,))
            yield from _compared(_CLOSE, earlier, _STATES)

    def _breakouts(self) -> Iterator[Condition]:
        up, down = "close > highest(high, {breakout_bars})[1]", "close < lowest(low, {breakout_bars})[1]"
        for bars in self._periods(_LEVEL_PERIODS):
            numbers = (period("breakout_bars", bars, self.longest),)
            yield Condition("breakout", up, down, "the close is above the high of {breakout_bars} bars", numbers)
            yield Condition("breakout", down, up, "the close is below the low of {breakout_bars} bars", numbers)

    def _ranks(self, symbols: int) -> Iterator[Condition]:
        best, worst = (
            f"rank({ratio}) <= {{places}}" for ratio in ("close / close[{rank_bars}]", "close[{rank_bars}] / close")
        )
        for places in sorted({max(symbols // share, 1) for share in (8, 4, 2)}) if symbols > 1 else ():
            for bars in self._periods((1, 6, 24, 72, 168)):
                numbers = period("rank_bars", bars, self.longest, 1), Number("places", places, 1, symbols)
                for rule, mirror, end in ((best, worst, "best"), (worst, best, "worst")):
                    words = f"its return over {{rank_bars}} bars is among the {{places}} {end}"
                    yield Condition("rank", rule, mirror, words, numbers)


def traded_values(market: PreparedMarket, rule: str) -> Floats:
    """Return an expression's finite values on the traded bars of all routes."""
    values = np.concatenate([column[first:] for column, first in market._afresh()._evaluate(parse_expression(rule))])
    return values[np.isfinite(values)]


def _clock(market: PreparedMarket) -> Iterator[Condition]:
    def neutral(topic: str, rule: str, words: str, *numbers: Number) -> Condition:
        return Condition(topic, rule, rule, words, numbers)

    hours, days = (np.unique(traded_values(market, name)).astype(int).tolist() for name in ("hour", "weekday"))
    for hour in hours if len(hours) > 1 else ():
        yield neutral(
            "hour", "hour == {at_hour}", "the bar opened in hour {at_hour} UTC", Number("at_hour", hour, 0, 23)
        )
    for first in range(0, 24, 3) if len(hours) > 6 else ():
        rule, words = "(hour - {from_hour}) % 24 < 6", "the bar opened in the six hours from {from_hour}:00 UTC"
        yield neutral("session", rule, words, Number("from_hour", first, 0, 23))
    for day in days if len(days) > 1 else ():
        yield neutral(
            "weekday", "weekday == {day}", "it is day {day} of the week (Monday is 0)", Number("day", day, 0, 6)
        )
    if 6 in days:
        yield from (
            neutral("weekday", "weekday < 5", "it is a weekday"),
            neutral("weekday", "weekday >= 5", "it is the weekend"),
        )


def _thresholds(measure: _Measure, market: PreparedMarket) -> Iterator[Condition]:
    term, total = measure.term, measure.total
    if not len(values := traded_values(market, term.filled(term.rule))):
        return
    if total is None:
        levels = np.quantile(values, _QUANTILES)
    else:
        distances = np.quantile(np.abs(values - total / 2), _TAILS)
        levels = total / 2 + np.concatenate((-distances[::-1], [0], distances))
    distinct = sorted(set(map(rounded, levels)))
    for place, level in enumerate(distinct):
        low, high = distinct[max(place - 2, 0)], distinct[: place + 3][-1]
        number = Number(f"{term.topic}_level", level, low, high, fitted=2 * level != total)
        field = f"{{{number.name}}}"
        mirror = field if total is None else f"{total:g} - {field}" if total else f"-{field}"
        relations = tuple(_RELATIONS) if measure.crosses and place % 4 == 3 else _STATES
        yield from _compared(term, Condition(term.topic, field, mirror, field, (number,)), relations, total is not None)


def _compared(left: Condition, right: Condition, relations: Sequence[str], turns: bool = True) -> Iterator[Condition]:
    """``turns`` is whether above becomes below on a chart that is upside down."""
    for words in relations:
        form, turned = _RELATIONS[words]
        yield Condition(
            right.topic,
            form.format(left.rule, right.rule),
            (turned if turns else form).format(left.mirror, right.mirror) if left.mirror and right.mirror else None,
            f"{left.words} {words} {right.words}",
            left.numbers + right.numbers,
        )


def _renamed(term: Condition, prefix: str) -> Condition:
    rule, mirror, words = (text and text.replace("{", f"{{{prefix}_") for text in (term.rule, term.mirror, term.words))
    numbers = tuple(number._replace(name=f"{prefix}_{number.name}") for number in term.numbers)
    return replace(term, rule=str(rule), mirror=mirror, words=str(words), numbers=numbers)


def _member(output: str) -> str:
    return "" if output == "value" else f".{output}"
