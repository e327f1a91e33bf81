"""Random runs of two to eight routes on one wallet."""

from dataclasses import dataclass, replace
from random import Random
from unittest.mock import patch

import numpy as np

from fastcore.engine import Simulator, prepare_routes
from fastcore.errors import CodedError
from fastcore.market import Account, Market
from fastcore.rules import Allotment, parse_rules, share_wallet
from fastcore.times import MINUTE_MS, TIMEFRAMES
from fastcore.tree import (
    PROPERTIES,
    SHARED,
    Assign,
    Candle,
    Choose,
    Const,
    If,
    Indicator,
    Liquidate,
    Load,
    OnSymbol,
    Program,
    Property,
    Return,
    State,
    Store,
    Window,
    apply,
    markets_read,
)
from jesse_bridge.execution.jobs import BacktestJob, Route
from jesse_bridge.execution.symbols import first_position
from jesse_bridge.strategies import Strategy
from jesse_bridge.strategies.portfolio_source import write_portfolio_source
from jesse_bridge.writers import rules_source
from tests.support.differential import random_account, random_rows
from tests.support.random_strategies import random_program, random_rules

_NAMES = [f"{letter * 3}-USD" for letter in "ABCDEFGHI"]
# The timeframes that routes may trade, and a higher one.
_TIMEFRAMES = {
    "minutes": [(("1m", "5m"), "15m"), (("5m",), "15m"), (("5m", "15m"), "30m"), (("15m",), "1h")],
    "hourly": [(("1h",), "4h"), (("1h", "4h"), "12h")],
    "weekdays": [(("1D",), "1D")],
}


@dataclass(frozen=True)
class RoutesCase:
    programs: tuple
    markets: tuple
    routes: tuple  # symbol and timeframe
    account: Account
    data_routes: tuple = ()
    allotment: Allotment | None = None

    def job(self, parameters=None):
        with patch.object(rules_source, "_Writer", _Writer):
            sources = [rules_source.write_program(program, "Case") for program in self.programs]
        if self.allotment:
            sources = [write_portfolio_source(Strategy("Case", source), self.allotment) for source in sources]
        routes = tuple(Route(source, *route) for source, route in zip(sources, self.routes, strict=True))
        return BacktestJob("Test", self.account, routes, self.markets, self.data_routes, parameters)

    def prepared(self):
        first = first_position(tuple(dict(self.routes))) if self.account.exchange_type == "spot" else None
        return prepare_routes(self.markets, self.routes, self.account, self.data_routes, equity_route=first)

    def simulate(self):
        programs = [share_wallet(program, self.allotment) if self.allotment else program for program in self.programs]
        try:
            return Simulator(programs).run(self.prepared())
        except CodedError as error:
            return error


def random_routes_case(seed):
    random = Random(f"routes {seed}")
    account, count = replace(random_account(random), warm_up_candles=60), random.choice([2, 2, 3, 3, 4, 5, 6, 8])
    shape = random.choice(["smooth", "jumpy", "jumpy", "hourly", "hourly", "weekdays"])
    traded, higher = random.choice(_TIMEFRAMES.get(shape, _TIMEFRAMES["minutes"]))
    *symbols, watched = random.sample(_NAMES, count + 1)
    routes = tuple((symbol, random.choice(traded)) for symbol in symbols)
    # Strategies size entries by the leverage, so each is told of a part of it. Some runs still ask for too much.
    part = replace(account, leverage=account.leverage / (count * random.choice([0.5, 1.1, 1.1, 1.5])))
    is_uneven = shape in ("hourly", "weekdays") and random.random() < 0.6
    others = [watched, *symbols] if len({timeframe for _, timeframe in routes}) == 1 else []
    programs = [_program(random, part, higher, others, count, is_uneven) for _ in range(random.choice([1, count]))]
    allotment = Allotment(random.randint(1, count)) if random.random() < 0.4 else None
    programs = tuple(programs * (count // len(programs)))

    read = [markets_read(program, *route, symbols) for program, route in zip(programs, routes, strict=True)]
    data_routes = tuple(dict.fromkeys(market for each in read for market in each if market not in routes))
    longest = TIMEFRAMES[higher] * MINUTE_MS
    warm, span = 90 * longest, -(-random.randint(300, 600) * TIMEFRAMES[traded[0]] * MINUTE_MS // count // longest)
    markets = []
    for symbol in dict.fromkeys(symbol for symbol, _ in (*routes, *data_routes)):
        rows = random_rows(random, shape, warm + (span + 8) * longest, longest, None)
        start = 1_600_000_000_000 // longest * longest + warm
        warmup, rows = rows[rows[:, 0] < start], rows[rows[:, 0] >= start]
        markets.append(Market(symbol, _with_holes(random, rows) if is_uneven else rows, warmup))
    random.shuffle(markets)
    return RoutesCase(programs, tuple(markets), routes, account, data_routes, allotment)


def _with_holes(random, rows):
    """A symbol that lists late has one early row, as the loader gives it. Others halt, or end early."""
    first, stop = sorted(random.sample(range(1, len(rows)), 2))
    return np.delete(rows, random.choice([slice(0), slice(1, first), slice(first, stop), slice(stop, None)]), axis=0)


def _program(random, account, higher, others, count, is_uneven):
    if random.random() < 0.45:
        program = random_program(random, account, higher)
        return _with_other_routes(random, program, count, [] if is_uneven else others)
    rules = random_rules(random, account, higher)
    rules["qty"] = f"min({rules['qty']}, {account.leverage} * balance / close)"
    for side in [rules[name] for name in ("long", "short") if name in rules and others]:
        other, period = random.choice(others), random.randint(2, 9)
        condition = random.choice([
            "True",
            f"rank(close / close[{period}]) <= {count // 2}",
            f"rank(rsi({period})) > 1",
            f"close(symbol='{other}') > ema({period}, symbol='{other}')",
            f"rsi(7, symbol='{other}', timeframe='{higher}') > 40.5",
            f"close / close(symbol='{other}') < highest(close / close(symbol='{other}'), {period})",
        ])  # fmt: skip
        side["entry"] = f"({side['entry']}) and {condition}"
    return parse_rules(rules)


def _with_other_routes(random, program, count, others):
    """Share a counter and a list of profits, watch another route's position, and read another market in a fill."""
    closed, signal = State(f"{SHARED}closed"), State(f"{SHARED}signal")
    profits, other = f"{SHARED}profits", random.randrange(count)
    last_profit = Choose(closed, Load(profits, apply("sub", closed, Const(1))), Const(1))
    is_worse = apply("lt", Property("position_pnl", other), apply("sub", Property("position_pnl"), Const(3)))
    rising = apply("gt", Candle("close"), Candle("open"))
    if others:
        theirs = OnSymbol(Candle("close"), symbol := random.choice(others))
        rising = random.choice([
            apply("gt", Window("cov", Candle("close"), Const(12), other=theirs), Const(0)),
            OnSymbol(apply("gt", Candle("close"), Indicator("sma", (("period", Const(4)),))), symbol),
        ])  # fmt: skip
    extras = {
        "before": [Assign(signal, rising)],
        "should_long": [If(apply("and", signal, apply("lt", last_profit, Const(0))), (Return(Const(False)),))],
        "should_short": [If(Property("is_short", other), (Return(Const(False)),))],
        "update_position": [If(is_worse, (Liquidate(), Return()))],
        "on_open_position": [Assign(signal, rising)],
    }
    extras = {hook: block for hook, block in extras.items() if random.random() < 0.6}
    record = Store(profits, closed, Property("trade_pnl")), Assign(closed, apply("add", closed, Const(1)))
    hooks = dict(program.hooks)
    for hook, block in (extras | {"on_close_position": record}).items():
        hooks[hook] = (*block, *hooks.get(hook, ()))
    return Program(hooks, state={**program.state, closed.name: Const(0), signal.name: Const(0)})


class _Writer(rules_source._Writer):
    """Also spells, in the most obvious way, the nodes that only translated Python has."""

    def __init__(self, program):
        own = {name: first for name, first in program.state.items() if not name.startswith(SHARED)}
        super().__init__(replace(program, state=own))

    def _block(self, block):
        lines = []
        for statement in block:
            match statement:
                case Store(array, index, value):
                    lines.append(f"    self.shared_vars[{array!r}, {self._code(index)}] = {self._code(value)}")
                case Assign(State(name), value) if name.startswith(SHARED):
                    lines.append(f"    self.shared_vars[{name!r}] = {self._code(value)}")
                case _:
                    lines += super()._block((statement,))
        return lines or ["    pass"]

    def _spell(self, expr, ago):
        def candles(symbol):
            return f"self.get_candles(self.exchange, {symbol!r}, self.timeframe)"

        match expr:
            case State(name) if name.startswith(SHARED):
                return f"self.shared_vars.get({name!r}, 0)"
            case Load(array, index):
                return f"self.shared_vars[{array!r}, {self._code(index)}]"
            case Property(name, int(route)):
                return PROPERTIES[name].replace("self.", f"self.routes[{route}].strategy.")
            case Window("cov", other=OnSymbol(_, symbol)):
                return f"np.cov(self.candles[-12:, 2], {candles(symbol)}[-12:, 2])[0, 1]"
            case OnSymbol(inner, symbol) if not self._program.parameters:  # rules have their own spelling
                code = self._spell(inner, ago).replace("self.close", "self.candles[-1][2]")
                return code.replace("self.candles", candles(symbol))
        return super()._spell(expr, ago)
