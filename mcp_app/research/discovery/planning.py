"""From the arguments of ``discover`` to what it searches. Whatever cannot work is refused here, before any work."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastcore.discovery import DEFAULT_INDICATORS, Vocabulary
from fastcore.errors import InvalidInput, LimitExceeded
from fastcore.market import TIME
from fastcore.times import DAY_MS, MINUTE_MS, date_ms, iso_date, timeframe_minutes
from mcp_app.research.arguments import MarketArguments, RunArguments
from mcp_app.research.discovery.models import DiscoverArguments
from mcp_app.research.planning import Planner, checked_range
from mcp_app.research.runs import Run

FEWEST_BARS = {"training": 300, "testing": 60}
FEWEST_DAYS = {"training": 20, "testing": 5}
_HIGHER_TIMEFRAMES = ("15m", "1h", "4h", "1D", "1W")
_MOST_LEADERS = 8
_TESTING_TRADES = 36  # a verdict needs 30


@dataclass(frozen=True)
class Plan:
    """``training`` runs a probe that reads all the vocabulary, on candles that end with the training dates."""

    args: DiscoverArguments
    planner: Planner
    vocabulary: Vocabulary
    base: Mapping[str, Any] | None
    sides: str
    training: Run
    testing_end_ms: int

    def on_training(self, rules: Mapping[str, Any]) -> Run:
        dates = iso_date(self.training.start_ms), self.args.training_end
        return _run(self.args, _blind(self.planner, self.args), rules, *dates)

    def on_testing(self, rules: Mapping[str, Any]) -> Run:
        return _run(self.args, self.planner, rules, self.args.testing_start, self.args.testing_end)

    @property
    def fewest_trades(self) -> int:
        """Enough that the testing dates can be expected to hold those that a verdict needs."""
        periods = (self.training.end_ms - self.training.start_ms) / (
            self.testing_end_ms - date_ms(self.args.testing_start)
        )
        bars = _bars(self.training) * len(self.training.job.routes)
        return max(min(round(_TESTING_TRADES * periods), bars // 40), 20)


def plan(args: DiscoverArguments, planner: Planner) -> Plan:
    _require_sound(args, planner)
    base = _base(args, planner)
    sides = "long" if args.exchange_type == "spot" else args.sides
    vocabulary, blind = _vocabulary(args), _blind(planner, args)
    if args.symbols or args.data_routes:  # the symbols as they are cached
        plain = _run(args, blind, {"long": {"entry": "close > 0"}}, args.training_start, args.training_end, True)
        vocabulary = replace(vocabulary, leaders=_leaders(plain))
    probe = vocabulary.probe(base)
    training = _run(args, blind, probe, args.training_start, args.training_end)
    if training.start_ms % DAY_MS:  # moved for the warm-up; finalists are planned by dates, so start with a day
        moved = _run(args, blind, probe, iso_date(training.start_ms + DAY_MS), args.training_end)
        training = replace(moved, warnings=training.warnings)
    testing = _run(args, planner, {"long": {"entry": "close > 0"}}, args.testing_start, args.testing_end)
    for period, run in (("training", training), ("testing", testing)):
        _require_enough(period, _bars(run), (run.end_ms - run.start_ms) // DAY_MS, args)
    return Plan(args, planner, vocabulary, base, sides, training, testing.end_ms)


def _require_sound(args: DiscoverArguments, planner: Planner) -> None:
    if not (args.timeframe and (args.symbol or args.symbols)):
        raise InvalidInput("Give timeframe, and symbol or symbols: the market to search.")
    if args.testing_start <= args.training_end:
        raise InvalidInput(
            f"Testing must start after training ends on {args.training_end}: the periods may not overlap."
            f" Use testing_start={iso_date(date_ms(args.training_end) + DAY_MS)} or later."
        )
    if args.max_candidates > (most := planner.settings.limits.max_compiled_trials):
        raise LimitExceeded(f"max_candidates is above max_compiled_trials, which is {most:,}. Lower it.", limit=most)
    if args.exchange_type == "spot" and args.sides == "short":
        raise InvalidInput("Spot markets cannot short. Use sides='long', or exchange_type='futures'.")
    if args.hyperparameters and not args.base:
        raise InvalidInput("hyperparameters set those of `base`. Give it too, or leave them out.")
    if args.warm_up_candles < 30:
        raise InvalidInput("Indicators see only warm_up_candles bars, and a search needs at least 30. Raise it.")
    for period, dates in (
        ("training", (args.training_start, args.training_end)),
        ("testing", (args.testing_start, args.testing_end)),
    ):
        start_ms, end_ms, _ = checked_range(*dates, planner.settings.cutoff_ms)
        bars = (end_ms - start_ms) // (timeframe_minutes(args.timeframe) * MINUTE_MS)
        _require_enough(period, bars, (end_ms - start_ms) // DAY_MS, args)


def _require_enough(period: str, bars: int, days: int, args: DiscoverArguments) -> None:
    if bars < FEWEST_BARS[period] or days < FEWEST_DAYS[period]:
        raise InvalidInput(
            f"Too few bars: the {period} period has {bars:,} of {args.timeframe} over {days:,} days, after the warm-up."
            f" discover needs {FEWEST_BARS[period]} bars and {FEWEST_DAYS[period]} days there. Lengthen it."
        )


def _base(args: DiscoverArguments, planner: Planner) -> dict[str, Any] | None:
    """The base's rules, with ``hyperparameters`` as their defaults."""
    if args.base is None:
        return None
    if (rules := planner.strategies.resolve(args.base).rules) is None:
        raise InvalidInput("base must be a rules strategy: the conditions of Python cannot be taken apart.")
    if unwanted := [side for side in ("long", "short") if rules.get(side) and args.sides not in ("both", side)]:
        raise InvalidInput(f"The base has a {unwanted[0]} side, which sides='{args.sides}' rules out. Leave sides out.")
    parameters = dict(rules.get("parameters") or {})
    for name, value in (args.hyperparameters or {}).items():
        if name not in parameters:
            raise InvalidInput(f"The base has no parameter '{name[:60]}'. It has: {', '.join(parameters) or 'none'}.")
        parameters[name] = parameters[name] | {"default": value}
    return planner.strategies.from_rules({**rules, "parameters": parameters}).rules


def _vocabulary(args: DiscoverArguments) -> Vocabulary:
    minutes = timeframe_minutes(args.timeframe or "")
    bars = (date_ms(args.training_end) + DAY_MS - date_ms(args.training_start)) // (minutes * MINUTE_MS)
    longest = min(200, args.warm_up_candles - 2, bars // 10)
    asked = [route.timeframe for route in args.data_routes or ()]
    ratios = ((name, timeframe_minutes(name) / minutes) for name in (*asked, *_HIGHER_TIMEFRAMES))
    higher = next(((name, int(n)) for name, n in ratios if 4 <= n <= longest / 5 and n.is_integer()), None)
    names = DEFAULT_INDICATORS if args.indicators is None else [name.strip().lower() for name in args.indicators]
    return Vocabulary(names, longest, higher)


def _leaders(run: Run) -> list[str]:
    """The data routes' symbols, then a portfolio's own that have candles all along."""
    traded = [route.symbol for route in run.job.routes]
    allotments = run.portfolio.allotments if run.portfolio and len(traded) > 1 else ()
    whole = [name for name, one in zip(traded, allotments, strict=False) if one.first_bar is one.last_bar is None]
    return list(dict.fromkeys([*(name for name, _ in run.job.data_routes if name not in traded), *whole]))[
        :_MOST_LEADERS
    ]


def _blind(planner: Planner, args: DiscoverArguments) -> Planner:
    """A planner for which nothing after the training dates exists."""
    return replace(planner, candles=planner.candles.until(date_ms(args.training_end) + DAY_MS))


def _run(
    args: DiscoverArguments, planner: Planner, rules: Mapping[str, Any], start: str, end: str, as_asked: bool = False
) -> Run:
    """Rules add the data routes that they read, so a finalist runs as it would from its rules alone."""
    given = {name: getattr(args, name) for name in MarketArguments.model_fields}
    given |= {"hyperparameters": None, "costs": args.costs or {}, "data_routes": args.data_routes if as_asked else None}
    return planner.plan(RunArguments(strategy=json.dumps(rules), **given), start, end)


def _bars(run: Run) -> int:
    """The most that any symbol has."""
    bar_ms = timeframe_minutes(run.timeframe) * MINUTE_MS
    return max(1 + np.count_nonzero(np.diff(market.candles[:, TIME] // bar_ms)) for market in run.traded_markets)
