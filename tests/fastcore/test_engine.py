import json
import pickle
import re
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from fastcore.engine import Simulator, prepare_market
from fastcore.errors import Cancelled, CodedError, InvalidInput
from fastcore.market import Account, Market
from fastcore.metrics import OBJECTIVES, daily_returns, objective
from fastcore.montecarlo import Resampler
from fastcore.progress import Progress
from fastcore.rules import parse_rules
from fastcore.synthetic import synthetic_minutes
from fastcore.times import DAY_MS
from fastcore.tree import (
    PROPERTIES,
    Assign,
    Break,
    Candle,
    Choose,
    Const,
    Fail,
    If,
    Lag,
    Local,
    Program,
    Property,
    Return,
    SetOrders,
    State,
    While,
    Window,
    apply,
)
from jesse_bridge.execution.backtests import run_backtest
from jesse_bridge.execution.indicator_columns import WorkerColumns
from tests.support.differential import Case, difference, random_case

START = 1_704_067_200_000
RULES = {
    "parameters": {
        "fast": {"type": "int", "min": 2, "max": 20, "default": 8},
        "share": {"type": "float", "min": 0.1, "max": 5, "default": 0.5},
    },
    "long": {"entry": "ema(fast) > ema(30)", "stop_loss": "entry_price - atr(14)", "take_profit": "entry_price * 1.01"},
    "short": {"entry": "close < sma(5, timeframe='4h') * 0.99", "price": "high", "trailing_stop": "close * 1.005"},
    "qty": "size_to_qty(share * balance, close)",
}


@pytest.fixture(scope="module")
def market():
    rows = synthetic_minutes("2024-01-01", 50, seed=3)
    return Market("SYN-USD", rows[14_400:], rows[:14_400])


@pytest.fixture(scope="module")
def prepared(market):
    return prepare_market(market, "1h", Account(warm_up_candles=60), ["4h"])


@pytest.fixture(scope="module")
def simulator():
    return Simulator(parse_rules(RULES))


def run_minutes(program, *prices, **account):
    """Each minute is (open, close, high, low)."""
    rows = np.array([(START + 60_000 * i, *minute, 1) for i, minute in enumerate(prices)], dtype=float)
    return Simulator(program).run(prepare_market(Market("A-USD", rows), "1m", Account(fee=0, **account)))


def buy_once(**exits):
    orders = [SetOrders(kind, tuple((Const(q), Const(p)) for q, p in levels)) for kind, levels in exits.items()]
    first_bar = apply("eq", Property("index"), Const(0))
    return Program(
        {"should_long": (Return(first_bar),), "go_long": (SetOrders("buy", ((Const(1), Candle("close")),)), *orders)}
    )


FLAT = (100, 100, 100, 100)


def test_a_stop_that_is_jumped_fills_at_the_open():
    assert run_minutes(buy_once(stop_loss=[(1, 97)]), FLAT, (90, 91, 92, 89)).trades.exit_price.tolist() == [90]


def test_a_stop_is_live_in_the_minute_after_the_entry():
    assert run_minutes(buy_once(stop_loss=[(1, 98)]), FLAT, (100, 99, 100, 95)).trades.exit_price.tolist() == [98]


def test_a_stop_after_a_partial_exit_sells_only_what_is_left():
    program = buy_once(stop_loss=[(1, 98)], take_profit=[(0.4, 102)])
    run = run_minutes(program, FLAT, (100, 101, 103, 100), (101, 96, 101, 95), (96, 50, 96, 50))
    assert run.trades.pnl.tolist() == [pytest.approx(0.4 * 2 - 0.6 * 2)]
    assert (run.open_trades, run.equity[-1]) == (0, pytest.approx(9_999.6))


@pytest.mark.parametrize(("close", "exit_price"), [(101, 98), (99, 102)])
def test_a_rising_minute_visits_its_low_first_and_a_falling_one_its_high(close, exit_price):
    program = buy_once(stop_loss=[(1, 98)], take_profit=[(1, 102)])
    assert run_minutes(program, FLAT, (100, close, 105, 95)).trades.exit_price.tolist() == [exit_price]


@pytest.mark.parametrize(("mode", "pnl"), [("isolated", -10), ("cross", -20)])
def test_only_isolated_margin_liquidates(mode, pnl):
    run = run_minutes(buy_once(), FLAT, (100, 80, 100, 80), leverage=10, leverage_mode=mode)
    assert run.trades.pnl.tolist() == [pytest.approx(pnl)]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        (If(apply("gt", Candle("close"), Const(104)), (Fail("too dear"),)), "00:03:00Z: too dear"),
        (If(apply("gt", Candle("close"), Property("entry_price")), ()), "None was used"),
        (If(apply("int", apply("log", apply("sub", Const(104), Candle("close")))), ()), "00:03:00Z.*NaN"),
        (If(Property("trade_pnl"), ()), "before it existed"),
        (If(Lag(Candle("close"), apply("sub", Const(1), Property("index"))), ()), "00:03:00Z.*negative"),
        (While(Const(True), ()), "cannot follow Jesse here: a loop does not end"),
        (Fail("a list outgrew its room", declines=True), "cannot follow Jesse here: a list"),
    ],
)
def test_an_error_is_raised_even_on_a_bar_that_would_otherwise_be_skipped(statement, message):
    with pytest.raises(CodedError, match=message):
        run_minutes(Program({"before": (statement,)}), FLAT, FLAT, (100, 105, 105, 100), FLAT, FLAT)


@pytest.mark.parametrize("timeframe", [None, "4h"])
def test_a_loop_looks_back_as_a_window_does(prepared, timeframe):
    high, back, top = Candle("high", timeframe), Local("back"), Local("top")
    look = (
        If(apply("eq", back, Const(5)), (Break(),)),
        Assign(top, apply("max", top, Lag(high, back, timeframe))),
        Assign(back, apply("add", back, Const(1))),
    )
    newest_is_highest = apply("sub", Const(4), Window("argmax", high, Const(5), timeframe))
    ways = [
        (Assign(top, Window("max", high, Const(5), timeframe)),),
        (Assign(top, Const(0)), Assign(back, Const(0)), While(Const(True), look)),
        (Assign(top, Lag(high, newest_is_highest, timeframe)),),
    ]
    rules = parse_rules({"long": {"entry": "True", "price": "close * 0.999", "exit": "bars_held > 3"}})
    target = SetOrders("take_profit", ((Property("position_qty"), apply("mul", top, Const(1.001))),))
    programs = [
        replace(rules, hooks={**rules.hooks, "on_open_position": (*rules.hooks["on_open_position"], *way, target)})
        for way in ways
    ]
    first, *others = (Simulator(program).run(prepared).trades.pnl.tolist() for program in programs)
    assert len(first) > 50
    assert others == [first, first]


def test_every_property_reads_as_it_does_in_jesse(executor):
    """Each hook folds all that it can read into a tally, and the tally sizes the next entry."""
    tally, texts = State("tally"), ("long", "short", "close", "buy", "LIMIT", "STOP", "spot", "1h")
    worded = ("timeframe", "exchange_type", "position_type", "order_side", "order_type", "trade_type")

    def fold(names):
        for weight, name in enumerate(names, 1):
            value = read = Property(name)
            if name in worded:
                value = Const(0)
                for number, text in enumerate(texts, 1):
                    value = Choose(apply("eq", read, Const(text)), Const(number), value)
            else:
                usable = apply("and", apply("ne", read, Const(None)), apply("eq", read, read))
                value = Choose(usable, apply("div", read, apply("add", apply("abs", read), Const(50))), Const(0.3))
            yield Assign(tally, apply("add", apply("mul", tally, Const(0.999)), apply("mul", value, Const(weight))))

    always = [name for name in PROPERTIES if not name.startswith(("order_", "trade_", "average_stop", "average_take"))]
    of_order = [*always, *(name for name in PROPERTIES if name.startswith("order_"))]
    extras = {
        **dict.fromkeys(("before", "after", "should_cancel_entry", "filters", "on_cancel"), always),
        **dict.fromkeys(("on_open_position", "on_increased_position", "on_reduced_position"), of_order),
        "update_position": [*always, "average_stop_loss", "average_take_profit"],
        "on_close_position": [*of_order, *(name for name in PROPERTIES if name.startswith("trade_"))],
    }
    programs = (case for case in map(random_case, range(200)) if not case.program.parameters)
    cases = (case for case in programs if len(getattr(case.simulate(), "trades", ())) > 5)
    for _, case in zip(range(5), cases, strict=False):
        hooks = dict(case.program.hooks)
        hooks |= {hook: (*fold(names), *hooks.get(hook, ())) for hook, names in extras.items()}
        nudge = apply("add", Const(1), apply("div", tally, Const(1e6)))
        for hook in ("go_long", "go_short"):
            sized = [
                replace(one, levels=tuple((apply("mul", q, nudge), p) for q, p in one.levels)) for one in hooks[hook]
            ]
            hooks[hook] = tuple(sized)
        case = replace(case, program=Program(hooks, state={**case.program.state, "tally": Const(0)}))
        assert difference(case.simulate(), run_backtest(executor, case.job())) is None


def test_an_indicator_without_a_kernel_needs_a_worker(executor, market):
    rules = {"long": {"entry": "lrsi() > 0.6", "exit": "bars_held >= 3"}}
    case = Case(parse_rules(rules), replace(market, candles=market.candles[:7_200]), "1h", Account())
    assert case.simulate().code == "not_compilable"
    simulation = Simulator(case.program).run(prepare_market(case.market, "1h", columns=WorkerColumns(executor)))
    assert len(simulation.trades) > 3
    assert difference(simulation, run_backtest(executor, case.job())) is None


def test_both_engines_run_on_a_short_warm_up_as_it_is(executor):
    case = next(case for case in map(random_case, range(99)) if case.timeframe == "1D" and not case.data_timeframes)
    case = replace(case, program=parse_rules({"long": {"entry": "close > ema(9)", "exit": "close < open"}}))
    case = replace(case, market=replace(case.market, warmup=case.market.warmup[-case.account.warm_up_candles + 7 :]))
    assert case.simulate().equity_times[0] == case.market.candles[0, 0]
    assert difference(case.simulate(), run_backtest(executor, case.job())) is None


def test_a_batch_equals_single_runs_on_any_number_of_cores_and_survives_failures(simulator, prepared):
    sets = [{"fast": fast, "share": share} for fast in (0, *range(2, 20)) for share in (0.3, 0.9, 5.0)]
    batch = simulator.run_batch(prepared, sets, OBJECTIVES, returns=True)
    columns = {name: np.array([one[name] for one in sets]) for name in sets[0]}
    alone = simulator.run_batch(prepared, columns, OBJECTIVES, cores=1)
    assert batch.failed.tolist() == [one["fast"] == 0 or one["share"] == 5 for one in sets]
    assert batch.errors.keys() == set(np.flatnonzero(batch.failed))
    assert "margin" in batch.errors[5]
    assert np.isnan(batch.returns[batch.failed]).all()
    for position in np.flatnonzero(~batch.failed):
        run = simulator.run(prepared, sets[position])
        assert batch.trades[position] == len(run.trades) > 0
        assert np.array_equal(batch.returns[position], daily_returns(run.equity))
        for name in OBJECTIVES:
            expected = objective(name, run.equity, run.trades.pnl, 40)
            assert batch.values[name][position] == alone.values[name][position] == expected


def test_an_empty_batch_is_empty_and_a_cancelled_one_stops(simulator, prepared):
    assert simulator.run_batch(prepared, []).values["sharpe"].shape == (0,)
    progress = Progress()
    progress.cancel()
    with pytest.raises(Cancelled):
        simulator.run_batch(prepared, [{}] * 1_000, progress=progress)


def test_cancelling_stops_a_loop_in_the_middle_of_a_run(prepared):
    turn = Local("turn")
    spin = While(apply("lt", turn, Const(1e7)), (Assign(turn, apply("add", turn, Const(1))),))
    simulator, progress = Simulator(Program({"before": (Assign(turn, Const(0)), spin)})), Progress()
    Simulator(Program({})).run(prepared)  # the kernels are ready
    threading.Timer(0.1, progress.cancel).start()
    started = time.process_time()
    with pytest.raises(Cancelled):
        simulator.run(prepared, progress=progress)
    assert time.process_time() - started < 1


@pytest.mark.parametrize(
    "series",
    [
        "bollinger_bands(n, k, k).lowerband",
        "bollinger_bands(n, k / 2, 1, matype=1).upperband[2]",
        "bollinger_bands(n, k, k, timeframe='4h').middleband",
        "keltner(n, k).lowerband",
        "close[1] + stddev(n, k)",
    ],
)
def test_a_searched_multiplier_shares_columns_and_changes_no_bit(market, series):
    rules = {"long": {"entry": "True", "price": f"0.99 * {series}", "exit": "bars_held >= 2"}, "qty": "1 / close"}
    n = {"n": {"type": "int", "min": 5, "max": 40, "default": 12}}
    searched = Simulator(
        parse_rules(rules | {"parameters": n | {"k": {"type": "float", "min": 0, "max": 3, "default": 1}}})
    )
    prepared, sizes = prepare_market(market, "1h", Account(warm_up_candles=60), ["4h"]), []
    for k in (0.3, 1 / 3, 0.77):
        ours = searched.run(prepared, {"k": k}).trades
        sizes.append(len(prepared._columns._cache))
        fixed = json.loads(re.sub(r"\bk\b", repr(k), json.dumps(rules))) | {"parameters": n}
        expected = Simulator(parse_rules(fixed)).run(prepared.with_market(market)).trades
        assert len(ours) > 3 and np.array_equal(ours.entry_price, expected.entry_price)
    assert len(set(sizes)) == 1


def test_a_small_cache_changes_no_answer(simulator, prepared, market, monkeypatch):
    sets = {"fast": list(range(2, 21)) * 3}
    expected = simulator.run_batch(prepared, sets).values["sharpe"]
    monkeypatch.setattr("fastcore.engine._columns.CACHE_BYTES", 20_000)
    fresh = prepared.with_market(market)
    assert np.array_equal(simulator.run_batch(fresh, sets).values["sharpe"], expected)
    assert fresh._columns._cache.currsize <= 20_000


@pytest.mark.parametrize("data_timeframes", [["4h"], ["4h", "15m"]])
def test_a_resampled_market_trades_as_its_built_minutes_do(simulator, market, data_timeframes):
    prepared = prepare_market(market, "1h", Account(warm_up_candles=60), data_timeframes)
    plans = [Resampler([market], 60).bootstrap(5, 7, index)[0] for index in range(3)]
    batch = simulator.run_markets(
        lambda i: prepared.resampled(plans[i].source, plans[i].scale), 3, None, ["total_return"]
    )
    for plan, total_return in zip(plans, batch.values["total_return"], strict=True):
        virtual = simulator.run(prepared.resampled(plan.source, plan.scale))
        built = simulator.run(prepared.with_market(plan.build()))
        assert np.array_equal(virtual.trades.closed_at, built.trades.closed_at)
        assert np.array_equal(virtual.equity, built.equity)
        assert total_return == pytest.approx(built.metrics["net_profit_percentage"])


def test_a_part_of_the_range_warms_up_on_what_came_just_before(prepared, market):
    rows = np.concatenate((market.warmup, market.candles))
    for day in (10, 13, 30):
        part = prepared.between(START + day * DAY_MS, START + 40 * DAY_MS)
        assert np.array_equal(part.market.warmup, rows[(day - 10) * 1440 : day * 1440])
        assert np.array_equal(part.market.candles[part.first_rows[:-1], :2], part.bars[:, :2])


def test_later_candles_change_no_earlier_trade(simulator, prepared):
    whole, part = simulator.run(prepared).trades, simulator.run(prepared.between(0, START + 30 * DAY_MS)).trades
    assert len(part) > 20
    assert np.array_equal(part.pnl[:-1], whole.pnl[: len(part) - 1])


def test_a_used_simulator_and_market_can_be_sent_to_another_process(simulator, prepared):
    expected = simulator.run(prepared).equity
    copied_simulator, copied_market = pickle.loads(pickle.dumps((simulator, prepared)))
    assert "_blank_run" not in vars(copied_market)
    assert np.array_equal(copied_simulator.run(copied_market).equity, expected)


def test_what_cannot_equal_jesse_is_declined(market):
    impossible = market.candles.copy()
    impossible[5, 3] = np.nan
    for candles in (market.candles[7:], impossible):
        with pytest.raises(CodedError) as refusal:
            prepare_market(replace(market, candles=candles), "1h")
        assert refusal.value.code == "not_compilable"


def test_mistakes_are_named(simulator, prepared, market):
    with pytest.raises(InvalidInput, match="Did you mean 'fast'"):
        simulator.run(prepared, {"fsat": 3})
    with pytest.raises(InvalidInput, match="Did you mean 'sharpe'"):
        simulator.run_batch(prepared, [{}], ["sharp"])
    with pytest.raises(InvalidInput, match="one length"):
        simulator.run_batch(prepared, {"fast": [3, 4], "share": [0.5]})
    with pytest.raises(InvalidInput, match="positions of bars"):
        prepared.resampled(np.arange(960) + 1, np.ones(960))
    with pytest.raises(CodedError, match="data route"):
        simulator.run(prepare_market(market, "1h"))
