"""The generated leader and follower, run by Jesse."""

import ast

import numpy as np
import pytest
from pytest import approx

from fastcore.engine import Simulator, prepare_routes
from fastcore.errors import CodedError, InvalidInput
from fastcore.market import Account, Market
from fastcore.times import date_ms
from jesse_bridge.compiling import compile_routes
from jesse_bridge.execution.backtests import run_backtest
from jesse_bridge.execution.jobs import BacktestJob, Route
from jesse_bridge.strategies import Strategy
from jesse_bridge.writers.pairs_source import PairSettings, write_pair_sources
from tests.support.differential import difference
from tests.support.pairs import as_candles, expected_trips, planted, round_trips

START, BAR_MS, WARM_UP_BARS = date_ms("2024-01-01"), 300_000, 120
Y, X = planted(6000, 1, half_life=60, noise=0.006)  # minutes; the legs trade five-minute bars
ROOMY = Account(leverage=20, fee=0, warm_up_candles=WARM_UP_BARS)


def pair_job(symbols=("Y-USD", "X-USD"), y=Y, account=ROOMY, follower_first=False, holes=((), ()), hp=None):
    sources = write_pair_sources("Pair", "Test", symbols, PairSettings(risk_per_trade=1)).values()
    routes = tuple(Route(source, symbol, "5m") for source, symbol in zip(sources, symbols, strict=True))
    markets = []
    for symbol, prices, missing in zip(symbols, (y, X), holes, strict=True):
        rows = np.delete(as_candles(prices, START, 1), list(missing), axis=0)
        markets.append(Market(symbol, rows[WARM_UP_BARS * 5 :], rows[: WARM_UP_BARS * 5], closes=bool(len(missing))))
    return BacktestJob("Test", account, routes[:: -1 if follower_first else 1], tuple(markets), hyperparameters=hp)


def bar_of(ms):
    return (ms - START) / BAR_MS - 1


@pytest.mark.parametrize("follower_first", [False, True])
def test_both_legs_follow_the_documented_rule_in_either_route_order(executor, follower_first):
    hp = {"lookback_period": 40, "stop_distance": 3.0}
    trips = round_trips(run_backtest(executor, pair_job(follower_first=follower_first, hp=hp)).trades, "Y-USD")
    expected = expected_trips(Y[4::5], X[4::5], WARM_UP_BARS, lookback=40, stop=3.0)
    assert {"reverted", "stop", "expired"} <= {trip[-1] for trip in expected}
    balance = 10_000
    for (leader, follower), (opened, closed, side, hedge, std, _) in zip(trips, expected, strict=True):
        assert (bar_of(leader["opened_at"]), bar_of(leader["closed_at"]), leader["type"]) == (opened, closed, side)
        assert leader["size"] * 3.0 * std == approx(balance * 0.01, rel=1e-4)
        assert follower["size"] == approx(hedge * leader["size"], rel=1e-4)
        balance += leader["PNL"] + follower["PNL"]


@pytest.mark.parametrize("symbols", [("A-USD", "B-USD"), ("B-USD", "A-USD"), ("MSFT", "CL=F")])
def test_no_leg_acts_on_a_bar_that_jesse_skips_for_the_other(executor, symbols):
    holes = [np.random.default_rng(seed).choice(np.arange(700, 5990), 900, replace=False) for seed in (1, 2)]
    assert len(round_trips(run_backtest(executor, pair_job(symbols, holes=holes)).trades, symbols[0])) >= 10


def test_both_legs_shrink_alike_to_fit_the_margin(executor):
    job = pair_job(account=Account(fee=0.004, warm_up_candles=WARM_UP_BARS), hp={"stop_distance": 0.1})
    leader, follower = round_trips(run_backtest(executor, job).trades, "Y-USD")[0]
    assert leader["size"] + follower["size"] == approx(9_500 / 1.004)
    assert follower["size"] / leader["size"] == approx(expected_trips(Y[4::5], X[4::5], WARM_UP_BARS)[0][3])


@pytest.mark.parametrize("follower_first", [False, True])
def test_a_liquidated_leg_takes_the_other_with_it(executor, follower_first):
    opened, _, side, *_ = expected_trips(Y[4::5], X[4::5], WARM_UP_BARS)[0]
    spiked = Y.copy()
    spiked[opened * 5 + 6] += 0.5 if side == "short" else -0.5  # gone again by the close of the bar
    account = Account(leverage=5, leverage_mode="isolated", warm_up_candles=WARM_UP_BARS)
    outcome = run_backtest(executor, pair_job(y=spiked, account=account, follower_first=follower_first))
    first_two = outcome.trades[:2]
    assert [trade["symbol"] for trade in first_two] == ["Y-USD", "X-USD"]
    assert [np.ceil(bar_of(trade["closed_at"])) for trade in first_two] == [opened + 1] * 2


def simulator_of(job):
    routes = [(route.symbol, route.timeframe) for route in job.routes]
    strategies = [Strategy(None, route.source, None) for route in job.routes]
    return Simulator(compile_routes(strategies, routes, job.exchange, (), job.account).programs), routes


def compiled(job):
    simulator, routes = simulator_of(job)
    return simulator.run(prepare_routes(job.markets, routes, job.account), job.hyperparameters)


def test_the_fit_is_read_from_columns_that_trials_share():
    """Worked out on each bar instead, it takes 550 instructions, and three times as long."""
    for leg in simulator_of(pair_job())[0]._compiled.for_routes(2):
        assert len(leg.assembly.code) < 450


@pytest.mark.parametrize("follower_first", [False, True])
@pytest.mark.parametrize(
    ("account", "hp"),
    [
        (ROOMY, {"lookback_period": 40, "stop_distance": 3.0}),
        (Account(fee=0.004, warm_up_candles=WARM_UP_BARS), {"stop_distance": 0.1}),
        (Account(leverage=100, leverage_mode="isolated", warm_up_candles=WARM_UP_BARS), {"lookback_period": 200}),
    ],
)
def test_the_compiled_engine_makes_jesses_trades(executor, follower_first, account, hp):
    job = pair_job(account=account, follower_first=follower_first, hp=hp)
    outcome = run_backtest(executor, job)
    assert outcome.trades and difference(compiled(job), outcome) is None


def test_bars_that_do_not_pair_off_are_left_to_jesse():
    with pytest.raises(CodedError, match="pair off") as declined:
        compiled(pair_job(holes=(range(3000, 3100), ())))
    assert declined.value.code == "not_compilable"


def test_a_spot_account_is_refused_with_the_remedy(executor):
    with pytest.raises(CodedError, match="exchange_type futures"):
        run_backtest(executor, pair_job(account=Account(exchange_type="spot")))


@pytest.mark.parametrize(("leg", "missing"), [(0, "PairFollower"), (1, "PairLeader")])
def test_one_leg_alone_names_the_missing_route(executor, leg, missing):
    job = pair_job()
    with pytest.raises(CodedError, match=f"Add a route for {missing}"):
        run_backtest(executor, BacktestJob("Test", ROOMY, (job.routes[leg],), (job.markets[leg],)))


def class_constants(source):
    body = next(node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)).body
    return {node.targets[0].id: ast.literal_eval(node.value) for node in body if isinstance(node, ast.Assign)}


def test_the_users_text_stays_text():
    awkward = ('Bob\'s """desk"""\n$leader \\', "A\u2028{b}-USD", "#B\x00")
    leader = write_pair_sources("Pair", awkward[0], awkward[1:], PairSettings())["PairLeader"]
    assert class_constants(leader)["WRITTEN_FOR"] == awkward


@pytest.mark.parametrize("name", ["", "two words", "1st", "Pair\n", "../Pair", "A(object):#"])
def test_a_name_that_is_no_class_name_is_refused(name):
    with pytest.raises(InvalidInput, match="cannot name a class"):
        write_pair_sources(name, "Test", ("A-USD", "B-USD"), PairSettings())


@pytest.mark.parametrize(("entry", "leave"), [(2, 0.5), (1, 0), (0.30001, 0.3), (5.123456, 4.654321)])
def test_every_declared_combination_exits_inside_its_entry(entry, leave):
    leader = write_pair_sources("Pair", "Test", ("A", "B"), PairSettings(entry, leave))["PairLeader"]
    rows = [node.values for node in ast.walk(ast.parse(leader)) if isinstance(node, ast.Dict) and len(node.keys) == 5]
    ranges = {row[0].value: [node.value for node in row[2:]] for row in rows if isinstance(row[0], ast.Constant)}
    assert all(low <= default <= high for low, high, default in ranges.values())
    assert ranges["exit_z_score"][1] <= ranges["entry_z_score"][0]
    assert (ranges["entry_z_score"][2], ranges["exit_z_score"][2]) == (entry, leave)
