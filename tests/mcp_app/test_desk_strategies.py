"""A strategy bound to a desk, on the compiled engine and on Jesse."""

import json
from dataclasses import replace

import numpy as np
import pytest

from fastcore.synthetic import synthetic_minutes
from fastcore.times import MINUTE_MS, date_ms, iso_time
from mcp_app.desks import instances
from mcp_app.research.demo_market import RULES
from tests.support.clients import configure
from tests.support.desks import add_markets, desk_client, every, exported, set_desk, walk, weekdays, write_strategy

HOURS = walk(every(60, "2024-01-01", 24 * 6), 5)
DESK = {
    "exchange": "Coins",
    "symbols": ["BTC-USD"],
    "timeframe": "1h",
    "start_date": "2024-01-04",
    "warm_up_candles": 30,
}
IDLE = {
    "long": {"entry": "close < 0", "stop_loss": "entry_price * 0.5", "take_profit": "entry_price * 2"},
    "short": {"entry": "close < 0", "stop_loss": "entry_price * 2"},
    "qty": "1",
}


def run_to_the_end(desk):
    while not desk.ok("next_step")["finished"]:
        pass
    return desk.ok("get_status")


def assert_equal_trades(ours, backtest, early_minutes=0):
    assert len(ours) == len(backtest) > 1
    for mine, theirs in zip(ours, backtest, strict=True):
        for key, value in mine.items():
            if key.endswith("_at"):
                assert value in (iso_time(theirs[key]), iso_time(theirs[key] - early_minutes * MINUTE_MS))
            else:
                assert value == (pytest.approx(theirs[key], rel=1e-8) if isinstance(value, float) else theirs[key]), key


MARKETS = {
    "minutes": ("1m", "1h", "2024-01-05", "2024-01-09", lambda seed: synthetic_minutes("2024-01-01", 12, seed=seed)),
    "daily stocks": ("1D", "1D", "2024-03-02", "2024-06-28", lambda seed: walk(weekdays("2024-01-01", 140), seed)),
    "stamped at 05:00": (
        *("1D", "1D", "2024-01-10", "2024-06-28"),  # this one also starts before its warm-up is complete
        lambda seed: walk(weekdays("2024-01-01", 140) + 300 * MINUTE_MS, seed),
    ),
    "hours at half past": (
        *("1h", "1h", "2024-01-10", "2024-01-26"),
        lambda seed: walk((weekdays("2024-01-01", 30)[:, None] + (870 + 60 * np.arange(7)) * MINUTE_MS).ravel(), seed),
    ),
}


@pytest.mark.parametrize("kind", MARKETS)
def test_with_no_commands_the_trades_equal_a_backtests(client, app, workspace, executor, kind):
    stored, timeframe, start, end, make = MARKETS[kind]
    symbols = ["BTC-USD", "ETH-USD"] if kind == "minutes" else ["AAPL", "MSFT"]
    add_markets(workspace, "X", stored, {symbol: make(seed) for seed, symbol in enumerate(symbols)})
    write_strategy(app, "Trend", RULES)
    shared = {"strategy": "Trend", "timeframe": timeframe, "start_date": start, "end_date": end, "exchange": "X"}
    shared |= {"warm_up_candles": 30, "hyperparameters": {"fast": 6}}
    with desk_client(workspace, executor, symbols=symbols, **shared) as desk:
        for _ in range(40):
            desk.ok("next_step")
    with desk_client(workspace, executor) as desk:
        status = run_to_the_end(desk)
    assert (status["verification"]["checked"], status["verification"]["matched"], status["positions"]) == (2, 2, {})

    profit = 0
    for symbol in symbols:
        backtest = client.ok("backtest", symbol=symbol, starting_balance=5000, **shared)
        trades = app.results.section(app.results.get(backtest["result_id"]), "trades")
        ours = [one for one in exported(workspace, "trades.jsonl") if one["symbol"] == symbol]
        # Jesse puts such bars in the next slot, and a desk shows no time past its clock.
        assert_equal_trades(ours, trades, early_minutes=30 * (kind == "hours at half past"))
        profit += backtest["metrics"]["net_profit"]
    assert status["total_profit"] == pytest.approx(profit)


def test_a_strategy_that_does_not_compile_is_replayed_on_candles_that_stop_at_the_clock(client, app, workspace):
    add_markets(workspace, "Coins", "1h", {"BTC-USD": HOURS})
    write_strategy(app, "Trend", RULES, "jesse")
    newest = []

    class Watching:
        slots = 2

        def run(self, task, progress=None):
            newest.extend(rows[:, 0].max() for rows in task.arrays.values())
            return app.executor.run(task, progress)

    with desk_client(workspace, Watching(), **DESK, strategy="Trend", end_date="2024-01-04") as desk:
        for hour in range(1, 25):
            desk.ok("next_step")
            assert max(newest) == date_ms("2024-01-04") + (60 * hour - 1) * MINUTE_MS
        assert desk.ok("get_status", symbol="BTC-USD")["instances"][0]["engine"] == "jesse"
    run = {key: DESK[key] for key in ("timeframe", "start_date", "warm_up_candles")}
    backtest = client.ok("backtest", strategy="Trend", symbol="BTC-USD", end_date="2024-01-04", **run)
    trades = app.results.section(app.results.get(backtest["result_id"]), "trades")
    assert_equal_trades(exported(workspace, "trades.jsonl"), trades)


@pytest.mark.parametrize("engine", ["compiled", "jesse"])
def test_commands_trade_position_cost_at_the_open_and_survive_a_restart(app, workspace, executor, engine):
    add_markets(workspace, "Coins", "1h", {"BTC-USD": HOURS})
    write_strategy(app, "Idle", IDLE, engine)
    (workspace / "hooks.py").write_text(
        "".join(
            f"def on_{name}(event):\n    open({str(workspace / 'seen')!r}, 'a').write(event['note'])\n    1 / 0\n"
            for name in ("open", "average", "close")
        )
    )
    order, opens = {"symbol": "BTC-USD"}, HOURS[72:, 1]
    with desk_client(workspace, executor, **DESK, strategy="Idle", minute_estimated_time=240, hooks="hooks.py") as desk:
        for verb in ("close", "average"):
            assert desk.fails(f"{verb}_position", **order, note="x")["code"] == "not_found"
        opened = desk.ok("open_position", **order, side="short", note="a", request_id="1")
        assert (opened["price"], opened["amount"]) == (opens[0], pytest.approx(100 / opens[0]))
        assert desk.ok("open_position", **order, side="short", note="a", request_id="1") == opened
        assert desk.fails("open_position", **order, note="x")["code"] == "already_exists"
        assert desk.fails("close_position", **order, side="long", note="x")["code"] == "invalid_argument"
        assert desk.fails("sell", **order, amount=0.1)["code"] == "insufficient_position"
        desk.ok("next_step")
        desk.ok("average_position", **order, note="b")
        desk.ok("next_step")
        before = desk.ok("get_status", **order)
    qty = 100 / opens[0] + 100 / opens[1]
    assert "short" in before["messages"][0] and "120 of 240 min" in before["messages"][0]
    (instance,) = before["instances"]
    assert instance["engine"] == engine and instance["position"]["entry_price"] == pytest.approx(200 / qty)
    assert [(one["role"], one["qty"]) for one in instance["orders"]] == [("stop_loss", pytest.approx(qty))]

    with desk_client(workspace, executor) as desk:
        assert desk.ok("get_status", **order) == before
        closed = desk.ok("close_position", **order, note="c")
        assert closed["cash"] == closed["equity"] == pytest.approx(10_000 + 200 * 0.999 - qty * opens[2] * 1.001)
        if engine == "compiled":
            assert desk.ok("get_status", confirm=True)["verification"]["matched"] == 1
    assert (workspace / "seen").read_text() == "abc"


def test_an_open_at_the_first_step_is_not_forestalled_by_the_strategy(app, workspace, executor):
    add_markets(workspace, "Coins", "1h", {"BTC-USD": HOURS})
    write_strategy(app, "Eager", {"long": {"entry": "close > 0"}, "qty": "1"})
    with desk_client(workspace, executor, **DESK, strategy="Eager") as desk:
        desk.ok("open_position", symbol="BTC-USD", note="x")
        assert desk.ok("close_position", symbol="BTC-USD", note="x")["equity"] == pytest.approx(10_000 - 0.2)
        assert [(fill["amount"], fill["by"]) for fill in desk.ok("next_step")["fills"]] == [(1, "strategy")]
        assert desk.ok("get_status", confirm=True)["verification"]["matched"] == 1


def test_with_no_strategy_named_the_only_one_is_used(app, workspace, executor):
    add_markets(workspace, "Coins", "1h", {"BTC-USD": HOURS})
    order = {"symbol": "BTC-USD", "note": "x"}
    with desk_client(workspace, executor, **DESK) as desk:
        assert desk.fails("open_position", **order)["code"] == "strategy_not_found"
        write_strategy(app, "Idle", IDLE)
        write_strategy(app, "Trend", RULES)
        assert "several strategies (Idle, Trend)" in desk.fails("open_position", **order)["message"]
        app.strategies.path("Trend").unlink()
        for _ in range(3):
            desk.ok("next_step")
        assert desk.ok("open_position", **order)["price"] == HOURS[75, 1]
        app.strategies.path("Idle").unlink()
        assert desk.ok("next_step") and desk.ok("get_status")["strategy"] == "Idle"
        set_desk(workspace, strategy="Other")
        assert "(strategy)" in desk.fails("get_status")["message"]


def test_an_order_that_the_instance_cannot_take_changes_nothing(app, workspace, executor):
    add_markets(workspace, "Coins", "1h", {"BTC-USD": HOURS, "NEW-USD": HOURS[60:]})
    write_strategy(app, "Idle", IDLE)
    settings = DESK | {"symbols": ["BTC-USD", "NEW-USD"], "strategy": "Idle", "position_cost": 6000}
    with desk_client(workspace, executor, **settings) as desk:
        desk.ok("next_step")
        before = desk.ok("get_status")
        assert "lacks its warm-up" in before["messages"][1]
        assert "Nothing was traded" in desk.fails("open_position", symbol="BTC-USD", note="x")["message"]
        assert "warm_up_candles" in desk.fails("open_position", symbol="NEW-USD", note="x")["message"]
        assert desk.ok("get_status") == before
        set_desk(workspace, position_cost=50)
        assert desk.ok("open_position", symbol="BTC-USD", note="x")["amount"] == pytest.approx(50 / HOURS[73, 1])


@pytest.mark.parametrize("engine", ["compiled", "jesse"])
def test_a_strategy_that_fails_is_closed_out_and_a_mask_hides_when(app, workspace, executor, engine):
    add_markets(workspace, "Coins", "1h", {"BTC-USD": HOURS})
    failing = "\n    def after(self):\n        if self.index == 2:\n            raise ValueError('BTC')\n"
    write_strategy(app, "Fails", {"long": {"entry": "close > 0"}, "qty": "1"}, engine, failing)
    with desk_client(workspace, executor, **DESK, strategy="Fails", mask=True) as desk:
        steps = [desk.ok("next_step") for _ in range(4)]
        status = desk.ok("get_status")
        assert desk.fails("open_position", symbol="ASSET1", note="x")["code"] == "strategy_error"
    assert [[fill["by"] for fill in step["fills"]] for step in steps] == [["strategy"], [], ["desk"], []]
    assert status["instances"][0]["side"] == "stopped" and "stopped on ASSET1" in status["warnings"][0]
    assert status["total_profit"] == pytest.approx(HOURS[75, 1] * 0.999 - HOURS[72, 2] * 1.001, abs=1e-3)
    assert "2024" not in json.dumps([status["warnings"], status["messages"]]) and "BTC" not in json.dumps(status)


def test_jesse_catches_a_fault_in_the_compiled_engine(app, workspace, executor, monkeypatch):
    add_markets(workspace, "Coins", "1h", {"BTC-USD": HOURS})
    write_strategy(app, "Trend", RULES)
    prepare = instances.prepare_market

    def faulty(market, timeframe, account, timeframes):
        return prepare(market, timeframe, replace(account, starting_balance=9000), timeframes)

    monkeypatch.setattr(instances, "prepare_market", faulty)
    with desk_client(workspace, executor, **DESK, strategy="Trend", end_date="2024-01-04") as desk:
        status = run_to_the_end(desk)
    assert status["verification"]["differing"] == ["BTC-USD"] and "did not confirm" in status["warnings"][0]


def test_a_bad_binding_is_explained_and_can_be_mended(app, workspace, executor):
    add_markets(workspace, "Coins", "1h", {"BTC-USD": HOURS})
    write_strategy(app, "Trend", RULES)
    with desk_client(workspace, executor, **DESK, strategy="Trnd") as desk:
        assert desk.fails("get_status")["code"] == "strategy_not_found"
        set_desk(workspace, strategy="Trend", hyperparameters={"fats": 5})
        assert "Did you mean 'fast'" in desk.fails("get_status")["message"]
        set_desk(workspace, hyperparameters={}, data_timeframes=["5m"])
        assert desk.fails("get_status")["code"] == "candles_missing"
        set_desk(workspace, data_timeframes=["2h"])
        configure(workspace, safety={"holdout_start": "2024-01-05"})
        status = run_to_the_end(desk)
    assert (status["time"], status["verification"]["matched"]) == ("2024-01-05T00:00:00Z", 1)
