"""From a result to a desk: ``desk add``, portfolios on one wallet, costs, and moves of many bars."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from fastcore.errors import CodedError
from fastcore.times import date_ms
from mcp_app.__main__ import build_cli
from mcp_app.research.demo_market import RULES
from tests.mcp_app.test_desk_strategies import assert_equal_trades
from tests.support.clients import configure
from tests.support.desks import add_markets, desk_client, every, exported, set_desk, walk, write_strategy

HOURS = every(60, "2024-01-01", 24 * 12)
COINS = {f"{name}-USD": walk(HOURS, seed) for seed, name in enumerate(["AAA", "BBB", "CCC"])}
COINS |= {"NEW-USD": walk(HOURS[24 * 7 :], 8), "OLD-USD": walk(HOURS[: 24 * 9], 9)}
RUN = {"strategy": "Trend", "timeframe": "1h", "warm_up_candles": 30}
BEFORE = {"start_date": "2024-01-03", "end_date": "2024-01-05"}
AFTER = {"start_date": "2024-01-06", "end_date": "2024-01-12"}
LEADERS = {"long": {"entry": "rank(roc(6)) <= 2", "exit": "rank(roc(6)) > 3", "take_profit": "entry_price * 1.02"}}
DESK = {"exchange": "Coins", "symbols": ["AAA-USD"], **RUN, **AFTER}


@pytest.fixture(autouse=True)
def markets(app, workspace):
    add_markets(workspace, "Coins", "1h", COINS)
    write_strategy(app, "Trend", RULES)


def add_desk(workspace, result_id, *more, name="main"):
    arguments = ["--workspace", str(workspace), "desk", "add", name, "--from", result_id, *more]
    return CliRunner().invoke(build_cli(), arguments, catch_exceptions=False).output


def trades_of(app, backtest):
    trades = app.results.section(app.results.get(backtest["result_id"]), "trades")
    return sorted(trades, key=lambda trade: (trade["symbol"], trade["closed_at"]))


def desk_trades(workspace):
    return sorted(exported(workspace, "trades.jsonl"), key=lambda trade: (trade["symbol"], trade["closed_at"]))


RUNS = {
    "one symbol": {"symbol": "AAA-USD", "hyperparameters": {"fast": 6}, "leverage": 3, "starting_balance": 500},
    "short history": {"symbol": "CCC-USD", "warm_up_candles": 240}
    | {"strategy": json.dumps({"long": {"entry": "close > ema(9)", "exit": "close < ema(9)"}})},
    "spot": {"strategy": json.dumps({"long": {"entry": "roc(3) > 0", "exit": "roc(3) < 0"}}), "symbol": "BBB-USD"}
    | {"exchange_type": "spot"},
    "portfolio": {"strategy": json.dumps(LEADERS), "symbols": ["AAA-USD", "BBB-USD", "CCC-USD", "OLD-USD"]}
    | {"max_positions": 2},
    "portfolio in Jesse": {"strategy": "Slow", "symbols": ["BBB-USD", "AAA-USD"], "max_positions": 1},
    "routes": {"strategy": None, "timeframe": None}
    | {
        "routes": [
            {"strategy": "Trend", "symbol": s, "timeframe": t} for s, t in [("AAA-USD", "2h"), ("BBB-USD", "1h")]
        ]
    },
}


@pytest.mark.parametrize("kind", RUNS)
def test_a_desk_from_a_result_trades_the_later_days_as_a_backtest_does(client, app, workspace, executor, kind):
    small = RULES | {"qty": "10"}
    write_strategy(app, "Slow", small, "jesse")
    if kind == "routes":
        app.strategies.write("Trend", app.strategies.from_rules(small), True)
    run = RUN | RUNS[kind]
    assert "replay from 2024-01-06" in add_desk(workspace, client.ok("backtest", **run, **BEFORE)["result_id"])
    later = client.ok("backtest", **run, **AFTER)
    app.strategies.path("Trend").unlink()  # the result holds the code
    with desk_client(workspace, executor) as desk:
        assert desk.ok("next_step", bars=50)["bars_moved"] == 50
    with desk_client(workspace, executor) as desk:
        engine = desk.ok("get_status", symbol=next(iter(desk.ok("get_status")["prices"])))["instances"][0]["engine"]
        assert desk.ok("next_step", until="2030-01-01")["finished"]
        status = desk.ok("get_status")
    assert (engine == "jesse") == ("Jesse" in kind) and not status["warnings"]
    assert status["equity"] == pytest.approx(
        app.results.section(app.results.get(later["result_id"]), "equity_curve")[-1]
    )
    if kind != "spot":  # Jesse's trades count a purchase before its fee in coins
        assert_equal_trades(desk_trades(workspace), trades_of(app, later))
    if engine == "compiled":
        assert status["verification"]["checked"] == status["verification"]["matched"] > 0


def test_a_search_gives_its_winner_and_with_no_later_candles_its_own_days(client, workspace):
    periods = {"training_start": "2024-01-06", "training_end": "2024-01-08"}
    periods |= {"testing_start": "2024-01-09", "testing_end": "2024-01-12"}
    search = client.ok("optimize", **RUN | {"warm_up_candles": 100}, symbol="AAA-USD", max_trials=5, **periods)
    assert "has seen those dates" in add_desk(workspace, search["result_id"], "--cash", "777")
    written = client.ok("get_config")["desks"]["main"]
    assert (written["hyperparameters"], written["initial_cash"]) == (search["best_parameters"], 777)
    for name, more, cause in [
        ("main", [], "There is a desk"),
        ("late", ["--start", "2031-01-01"], "no 1h bars"),
        ("poor", ["--cash", "0"], "initial_cash"),
        ("live", ["--live"], "Coins"),
    ]:
        with pytest.raises(CodedError, match=cause):
            add_desk(workspace, search["result_id"], *more, name=name)
    assert list(client.ok("get_config")["desks"]) == ["main"]


def test_a_portfolio_desk_takes_no_commands_and_goes_on_when_its_range_grows(app, workspace, executor):
    write_strategy(app, "Leaders", LEADERS)
    settings = DESK | {"symbols": list(COINS), "strategy": "Leaders", "max_positions": 2, "mask": True}
    with desk_client(workspace, executor, **settings | {"end_date": "2024-01-08"}) as desk:
        assert "one wallet" in desk.fails("open_position", symbol="ASSET1", note="x")["message"]
        desk.ok("next_step", bars=1000)
        assert desk.ok("get_status")["positions"] == {}
        set_desk(workspace, end_date="2024-01-12")
        desk.ok("next_step", bars=30)
        status = desk.ok("get_status", confirm=True)
        held = desk.ok("get_status", symbol=next(iter(status["positions"])))["instances"][0]
    assert 0 < len(status["positions"]) <= 2 and status["verification"]["matched"] == 5
    assert [order["role"] for order in held["orders"]] == ["take_profit"] and "-USD" not in json.dumps(status)


@pytest.mark.parametrize("market", [{"symbol": "AAA-USD"}, {"symbols": ["AAA-USD", "BBB-USD"]}], ids=["one", "two"])
def test_costs_equal_a_backtests_net(client, app, workspace, executor, market):
    paid = every(480, "2024-01-01", 37)
    lines = [f"{time},{rate}" for time, rate in zip(paid, np.random.default_rng(1).normal(3e-4, 3e-4, 37), strict=True)]
    (workspace / "rates.csv").write_text("\n".join(["fundingTime,fundingRate", *lines]))
    for symbol in ("AAA-USD", "BBB-USD"):
        client.ok("candles_import", kind="funding", path="rates.csv", exchange="Coins", symbol=symbol)
    rules = {"long": {"entry": "roc(3) > 0", "exit": "roc(9) < 0", "take_profit": "entry_price * 1.03"}}
    run = RUN | market | {"strategy": json.dumps(rules), "costs": {"slippage_bps": 7, "maker_fee": 0.0002}}
    backtest = client.ok("backtest", **run, **AFTER)
    add_desk(workspace, backtest["result_id"])
    with desk_client(workspace, executor) as desk:
        desk.ok("next_step", bars=1000)
        status = desk.ok("get_status")
    net = backtest["net"]
    assert net["funding_paid"] > 1 and net["fees_saved"] > 1
    assert status["costs"] == pytest.approx({name: net[name] for name in ("slippage_paid", "funding_paid")})
    assert status["total_profit"] == pytest.approx(net["net_profit"] + net["ambiguity_paid"])


def test_an_agent_pays_slippage_and_only_the_funding_that_the_clock_has_passed(workspace):
    bars, start = COINS["AAA-USD"], 24 * 5
    with desk_client(workspace, **DESK | {"strategy": None, "costs": {"slippage_bps": 10, "funding": 0.001}}) as desk:
        assert desk.ok("buy", symbol="AAA-USD", amount=2)["price"] == pytest.approx(bars[start, 1] * 1.001)
        desk.ok("next_step", bars=7)
        assert desk.ok("get_status")["costs"]["funding_paid"] == 0
        desk.ok("next_step")
        assert desk.ok("get_status")["costs"]["funding_paid"] == pytest.approx(2 * bars[start + 7, 2] * 0.001)
        set_desk(workspace, costs={"slippage_bps": 1})
        assert "(costs)" in desk.fails("get_status")["message"]
    configure(workspace, desks={"main": DESK | {"costs": {"slippage_bps": -1}, "folder": "other"}})
    with desk_client(workspace) as desk:
        assert "cannot be negative" in desk.fails("get_status")["message"]


def test_next_step_stops_at_a_date_a_fill_or_a_signal(app, workspace, executor):
    closes = COINS["AAA-USD"][:, 2]
    level = float(closes[24 * 5 : 24 * 7].max())
    rules = {"long": {"entry": f"close >= {level!r}", "price": "close / 2"}, "qty": "1"}
    write_strategy(app, "Waits", rules)
    with desk_client(workspace, executor, **DESK | {"strategy": "Waits"}) as desk:
        moved = desk.ok("next_step", until="event", request_id="a")
        assert moved["bars_moved"] == closes[24 * 5 : 24 * 7].argmax() + 1
        assert moved["events"] == ["AAA-USD: an entry order was placed"]
        assert desk.ok("next_step", until="event", request_id="a") == moved
        assert desk.ok("next_step", until="2024-01-09T04:30")["time"] == "2024-01-09T05:00:00Z"
        assert desk.ok("next_step", until="2024-01-11", bars=2)["time"] == "2024-01-09T07:00:00Z"
        for bad in ({"until": "2024-01-08"}, {"until": "soon"}, {"bars": 0}, {"bars": True}):
            assert desk.fails("next_step", **bad)["code"] == "invalid_argument"
    with desk_client(workspace, executor, strategy="Trend", folder="other") as desk:
        moved = desk.ok("next_step", until="event")
        assert moved["fill_count"] and date_ms(moved["time"][:10]) >= date_ms("2024-01-06")
        assert {fill["time"] for fill in moved["fills"]} == {moved["time"]}
