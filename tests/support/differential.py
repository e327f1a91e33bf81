"""Random strategies, markets and accounts, run on both engines and compared."""

from dataclasses import dataclass
from random import Random

import numpy as np

from fastcore.candles import aggregate
from fastcore.engine import Simulator, prepare_market
from fastcore.errors import CodedError
from fastcore.market import Account, Market
from fastcore.metrics import Trades
from fastcore.rules import parse_rules
from fastcore.synthetic import synthetic_minutes
from fastcore.times import DAY_MS, MINUTE_MS, TIMEFRAMES
from fastcore.tree import Program, other_timeframes
from jesse_bridge.execution.jobs import BacktestJob, Route
from jesse_bridge.writers.rules_source import write_program
from tests.support.random_strategies import random_program, random_rules

# The route's timeframe, a higher one, and a lower one for a data route.
TIMEFRAME_SETS = [("1m", "5m", "1m"), ("5m", "15m", "1m"), ("15m", "1h", "5m"), *[("1h", "4h", "15m")] * 2]


@dataclass(frozen=True)
class Case:
    program: Program
    market: Market
    timeframe: str
    account: Account
    data_timeframes: tuple = ()
    source: str | None = None

    def job(self, parameters=None):
        route = Route(self.source or write_program(self.program, "Case"), self.market.symbol, self.timeframe)
        data_routes = tuple((self.market.symbol, name) for name in self.data_timeframes)
        return BacktestJob("Test", self.account, (route,), (self.market,), data_routes, parameters)

    def prepared(self):
        return prepare_market(self.market, self.timeframe, self.account, self.data_timeframes)

    def simulate(self):
        try:
            return Simulator(self.program).run(self.prepared())
        except CodedError as error:
            return error


def random_account(random):
    spot = random.random() < 0.3
    return Account(
        starting_balance=random.choice([10_000.0, 123_456.78]),
        fee=random.choice([0.0, 0.0004, 0.001]),
        exchange_type="spot" if spot else "futures",
        leverage=1 if spot else random.choice([1, 2, 5, 25, 50]),
        leverage_mode=random.choice(["cross", "isolated"]),
        warm_up_candles=random.choice([60, 100, 240]),
    )


def random_case(seed, real_minutes=None):
    """Without ``real_minutes``, which must be gapless, the cases that would use them are synthetic too."""
    random = Random(seed)
    account = random_account(random)
    shape = random.choice(["real", "real", "smooth", "jumpy", "jumpy", "hourly", "weekdays"])
    timeframe, higher, lower = {"hourly": ("1h", "4h", None), "weekdays": ("1D", "1W", None)}.get(
        shape, random.choice(TIMEFRAME_SETS)
    )
    if shape == "hourly" and random.random() < 0.4:
        timeframe, higher = "4h", "12h"
    if random.random() < 0.35:
        program = random_program(random, account, higher)
    else:
        program = parse_rules(random_rules(random, account, higher))
    data_timeframes = other_timeframes(program, timeframe)
    if lower and lower != timeframe and random.random() < 0.15:
        data_timeframes += (lower,)

    longest = max(TIMEFRAMES[name] for name in (timeframe, *data_timeframes))
    warm = longest * (account.warm_up_candles + (40 if shape == "weekdays" and longest == 1440 else 0) * 3)
    traded = -(-random.randint(150, 450) * TIMEFRAMES[timeframe] // longest) * longest
    rows = random_rows(random, shape, (warm + traded) * MINUTE_MS, longest * MINUTE_MS, real_minutes)
    start = rows[0, 0] // (longest * MINUTE_MS) * longest * MINUTE_MS + warm * MINUTE_MS
    market = Market("BTC-USD", rows[rows[:, 0] >= start], rows[rows[:, 0] < start])
    return Case(program, market, timeframe, account, data_timeframes)


def random_rows(random, shape, span, boundary, real_minutes):
    row_ms = {"hourly": 3_600_000, "weekdays": DAY_MS}.get(shape, MINUTE_MS)
    count = span // row_ms
    if shape == "real" and real_minutes is not None:
        first = random.randrange(len(real_minutes) - count - boundary // MINUTE_MS)
        first += int(-real_minutes[first, 0] % boundary) // MINUTE_MS
        return real_minutes[first : first + count]
    volatility = random.choice([0.5, 2.0]) * (row_ms / MINUTE_MS) ** 0.4
    rows = synthetic_minutes("2024-01-01", count // 360 + 1, seed=random.randrange(10**6), volatility=volatility / 2)
    rows = aggregate(rows, 4)[:count]
    if shape != "smooth":
        generator = np.random.default_rng(random.randrange(10**6))
        jumps = generator.normal(0, volatility / 400, count) * (generator.random(count) < 0.3)
        rows[:, 1:5] *= np.exp(np.cumsum(jumps))[:, None]
    rows[:, 0] = 1_600_000_000_000 // boundary * boundary + (np.arange(count) + 1) * row_ms - MINUTE_MS
    return rows[(rows[:, 0] // DAY_MS + 3) % 7 < 5] if shape == "weekdays" else rows


def difference(ours, jesse):
    """Describe the first way in which a simulation and Jesse's outcome differ, or return None."""
    if isinstance(ours, CodedError) or isinstance(jesse, CodedError):
        codes = [getattr(answer, "code", "ran") for answer in (ours, jesse)]
        refused_alike = codes[0] == "strategy_error" and codes[1] in ("strategy_error", "invalid_strategy")
        return None if refused_alike else f"engine: {str(ours)[:200]}; Jesse: {str(jesse)[:300]}"
    theirs = Trades.from_records(jesse.trades)
    shared = min(len(theirs), len(ours.trades))
    tolerances = {"side": 0, "opened_at": 0, "closed_at": 0, "qty": 1e-9, "entry_price": 1e-9, "exit_price": 1e-9}
    wrong = [
        (index, name)
        for name, tolerance in (tolerances | {"fee": 1e-9}).items()
        for index in np.flatnonzero(
            ~np.isclose(getattr(ours.trades, name)[:shared], getattr(theirs, name)[:shared], tolerance, 0)
        )
    ]
    wrong += [(index, "symbol") for index in np.flatnonzero(ours.trades.symbol[:shared] != theirs.symbol[:shared])]
    if wrong:
        index, name = min(wrong)
        return f"trade {index}: {name} {getattr(ours.trades, name)[index]}, Jesse {getattr(theirs, name)[index]}"
    if len(theirs) != len(ours.trades):
        return f"{len(ours.trades)} trades, Jesse {len(theirs)}"
    if not np.array_equal(ours.equity_times, jesse.equity_times) or not np.allclose(
        ours.equity, jesse.equity, 1e-9, 1e-6
    ):
        return "the daily equity differs"
    for name, value in jesse.metrics.items():
        if name != "serenity_index" and not np.isclose(ours.metrics[name], value, 1e-6, 1e-6, equal_nan=True):
            return f"{name} {ours.metrics[name]}, Jesse {value}"
    return None
