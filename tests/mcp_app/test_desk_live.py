"""The live clock, against the loopback exchange."""

import threading
from types import SimpleNamespace

import pytest

from fastcore.errors import CodedError
from fastcore.progress import Progress
from fastcore.synthetic import synthetic_minutes
from fastcore.times import MINUTE_MS, date_ms, iso_time
from mcp_app.desks import live
from mcp_app.research.demo_market import RULES
from mcp_app.tools.desks import facilities_of
from mcp_app.workspace.settings import DeskSettings
from tests.support.clients import configure
from tests.support.desks import desk_client, exported, write_strategy
from tests.support.downloads import hurried  # noqa: F401
from tests.support.exchanges import LoopbackExchange

pytestmark = pytest.mark.usefixtures("hurried")

START = date_ms("2024-01-01")
BTC, ETH = (synthetic_minutes("2024-01-01", 3, seed=seed) for seed in (1, 2))
DESK = {"exchange": "Binance", "symbols": ["BTC-USDT"], "timeframe": "5m", "clock": "live", "warm_up_candles": 30}


@pytest.fixture
def exchange(workspace, monkeypatch):
    """Its ``at(minute)`` sets its clock and the desk's wall clock to five seconds into that minute."""
    with LoopbackExchange({"BTC-USDT": BTC, "ETH-USDT": ETH}) as server:
        configure(workspace, endpoints=server.endpoints)
        monkeypatch.setattr(live, "pages", SimpleNamespace(now_ms=lambda: server.now_ms))
        server.at = lambda minute: setattr(server, "now_ms", START + minute * MINUTE_MS + 5000)
        yield server


def test_it_trades_at_the_newest_price_and_steps_when_a_bar_closes(workspace, exchange):
    exchange.at(1442)
    with desk_client(workspace, **DESK) as desk:
        bought = desk.ok("buy", symbol="BTCUSDT", amount=0.01)
        assert (bought["time"], bought["price"], bought["stale"]) == ("2024-01-02T00:02:00Z", BTC[1441, 2], False)
        price = desk.ok("get_price", symbol="BTC-USDT")
        assert (price["bars"][0]["close"], price["current"]["open"]) == (BTC[1439, 2], BTC[1440, 1])

        asked = len(exchange.requests)
        assert not desk.ok("next_step", wait_seconds=0)["advanced"] and len(exchange.requests) == asked
        exchange.at(1445)
        step = desk.ok("next_step", request_id="a")
        assert (step["advanced"], step["step"], len(exchange.requests)) == (True, 1, asked + 1)
        assert step["equity"] == pytest.approx(bought["cash"] + 0.01 * BTC[1444, 2])
        assert desk.ok("next_step", request_id="a") == step
        assert desk.ok("candles_query", sql="SELECT max(time) FROM candles")["rows"] == [["2024-01-02T00:00:00Z"]]


def test_a_feed_closes_while_a_poll_is_starting(app, exchange, monkeypatch):
    exchange.at(1442)
    feed, start = live.LiveFeed(facilities_of(app), DeskSettings(**DESK), {}), threading.Thread.start

    def closed_first(thread):
        if thread.name == "poll":
            feed.close()
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", closed_first)
    with pytest.raises(CodedError, match="cannot open"):
        feed.refresh(Progress())


def test_in_an_outage_prices_are_stale_and_afterwards_it_catches_up(workspace, exchange):
    exchange.at(1440)
    with desk_client(workspace, **DESK | {"symbols": ["BTC-USDT", "ETH-USDT"]}) as desk:
        desk.ok("get_status")
        exchange.at(1500)
        exchange.faults += [503] * 100
        status = desk.ok("get_status")
        assert status["stale"] and status["time"] == "2024-01-02T00:00:00Z" and "HTTP 503" in status["warnings"][0]
        assert "stale" in desk.fails("buy", symbol="BTC-USDT", amount=0.01)["message"]

        exchange.faults.clear()
        exchange.candles["ETH-USDT"] = ETH[:1450]
        status = desk.ok("get_status")
        assert (status["time"], status["step"]) == ("2024-01-02T01:00:00Z", 12)
        assert "1 symbol(s), ETH-USDT" in status["warnings"][0]
        assert desk.fails("buy", symbol="ETH-USDT", amount=0.01)["code"] == "no_price"
        assert desk.ok("buy", symbol="BTC-USDT", amount=0.01)["price"] == BTC[1499, 2]

        exchange.candles["ETH-USDT"] = ETH
        assert not desk.ok("get_status")["stale"]
        assert desk.ok("get_price", symbol="ETH-USDT")["bars"][0]["high"] == ETH[1495:1500, 3].max()


def test_a_silent_exchange_does_not_hold_up_a_call(workspace, exchange, monkeypatch):
    monkeypatch.setattr(live, "_WAIT_SECONDS", 0.05)
    exchange.at(1440)
    with desk_client(workspace, **DESK) as desk:
        desk.ok("get_status")
        exchange.at(1450)
        exchange.faults += ["stall"] * 9
        assert "slow" in desk.ok("get_status")["warnings"][0]


def test_it_does_not_open_without_the_exchange(workspace, exchange):
    exchange.at(1440)
    exchange.faults += [451]
    with desk_client(workspace, **DESK) as desk:
        assert "region" in desk.fails("get_status")["message"]
        assert desk.ok("get_status")["cash"] == 10_000


def test_a_cache_that_lacks_part_of_the_history_is_filled(app, workspace, exchange):
    app.store.add("Binance Perpetual Futures", "BTC-USDT", "1m", BTC[1400:1430])
    exchange.at(1440)
    with desk_client(workspace, **DESK) as desk:
        bars = desk.ok("get_price", symbol="BTC-USDT", bars=30)["bars"]
    assert [bar["close"] for bar in bars] == BTC[1294:1440:5, 2].tolist()


@pytest.mark.parametrize("engine", ["compiled", "jesse"])
def test_a_bound_strategy_misses_nothing_while_the_server_is_down(client, app, workspace, executor, exchange, engine):
    write_strategy(app, "Trend", RULES, engine)
    for minutes in ([1441, 1447, 1463, 1700], [2500, 2507, 2890]):
        exchange.at(minutes[0])
        with desk_client(workspace, executor, **DESK, strategy="Trend", end_date="2024-01-02") as desk:
            for minute in minutes:
                exchange.at(minute)
                status = desk.ok("get_status")
    assert (status["finished"], status["step"]) == (True, 288)
    assert status["verification"]["matched"] == 1 if engine == "compiled" else status["verification"] is None

    run = {"symbol": "BTC-USDT", "timeframe": "5m", "start_date": "2024-01-02", "end_date": "2024-01-02"}
    backtest = client.ok("backtest", strategy="Trend", warm_up_candles=30, **run)
    trades = app.results.section(app.results.get(backtest["result_id"]), "trades")
    ours = exported(workspace, "trades.jsonl")
    assert [trade["closed_at"] for trade in ours] == [iso_time(trade["closed_at"]) for trade in trades]
    assert len(ours) > 5 and status["total_profit"] == pytest.approx(backtest["metrics"]["net_profit"])


def test_a_sealed_holdout_closes_a_live_desk(workspace, exchange):
    exchange.at(1430)
    configure(workspace, safety={"holdout_start": "2024-01-01"})
    with desk_client(workspace, **DESK) as desk:
        assert desk.fails("get_price", symbol="BTC-USDT")["code"] == "sealed" and not exchange.requests
        configure(workspace, safety={"holdout_start": "2024-01-02"})
        desk.ok("get_status")
        exchange.at(1600)
        status = desk.ok("get_status")
        assert (status["finished"], status["time"]) == (True, "2024-01-02T00:00:00Z")
        assert status["prices"] == {"BTC-USDT": BTC[1439, 2]}
        configure(workspace, safety={"holdout_start": "2024-01-01"})
        assert desk.fails("candles_query", sql="SELECT 1")["code"] == "sealed"


def test_a_live_portfolio_holds_through_a_late_symbol(app, workspace, executor, exchange):
    write_strategy(app, "Holds", {"long": {"entry": "close > 0"}})
    exchange.at(1502)
    settings = DESK | {"symbols": ["BTC-USDT", "ETH-USDT"], "strategy": "Holds", "max_positions": 2}
    with desk_client(workspace, executor, **settings) as desk:
        assert desk.ok("get_status")["positions"] == {}
        exchange.at(1506)
        moved = desk.ok("next_step", until="event")
        assert [fill["price"] for fill in moved["fills"]] == [BTC[1504, 2], ETH[1504, 2]]
        for minute, known in ((1530, 1510), (1540, 1540)):
            exchange.at(minute)
            exchange.candles["ETH-USDT"] = ETH[:known]
            status = desk.ok("get_status", confirm=True)
            assert list(status["positions"].values()) == [fill["amount"] for fill in moved["fills"]]
    assert status["verification"]["matched"] == 2 and not status["warnings"]
