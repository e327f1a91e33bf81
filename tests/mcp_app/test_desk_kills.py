"""Cash and positions reconcile with the fills, whatever runs at once and whenever a server dies."""

import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta
from random import Random
from threading import Lock

import pytest

from fastcore.times import iso_time
from mcp_app.desks.book import Book
from mcp_app.research.demo_market import RULES
from tests.support.desks import add_markets, desk_client, every, exported, logged_fills, set_desk, walk
from tests.support.servers import HttpServer

KILLS = int(os.environ.get("JESSE_MCP_TEST_KILLS", "3"))
MARKETS = {symbol: walk(every(60, "2024-01-01", 2000), seed) for seed, symbol in enumerate(["BTC-USD", "ETH-USD"])}
DESK = {"exchange": "Coins", "symbols": list(MARKETS), "timeframe": "1h", "start_date": "2024-01-03"}


def random_calls(random, count, tools):
    for number in range(count):
        tool, arguments = random.choice(tools), {"request_id": f"{random.random()}-{number}"}
        if tool != "next_step":
            arguments |= {"symbol": random.choice(list(MARKETS)), "note": arguments["request_id"]}
        if tool in ("buy", "sell"):
            arguments["amount"] = round(random.uniform(0.01, 30), 3)
        yield tool, arguments


def assert_reconciled(workspace, status, answered):
    """``answered`` holds every call with the answer that its client finally got."""
    fills, lines = logged_fills(workspace), exported(workspace)
    assert [line["id"] for line in lines] == list(range(len(lines)))
    trading = [line for line in lines if line["this_action"]["symbol"]]
    cash, held, owned = 10_000, Counter(), Counter()
    for fill, line in zip(fills, trading, strict=True):
        qty = fill["amount"] * (1 if fill["action"] == "buy" else -1)
        cash -= qty * fill["price"] + abs(qty) * fill["price"] * 0.001
        held[fill["symbol"]] += qty
        assert line["positions"] == pytest.approx({name: held[name] for name in MARKETS} | {"CASH": cash}, abs=1e-7)
        if fill["by"] == "agent":
            owned[fill["symbol"]] += qty
            opens = {iso_time(row[0]): row[1] for row in MARKETS[fill["symbol"]][:400]}
            assert owned[fill["symbol"]] > -1e-9 and (qty < 0 or cash > -1e-7)
            assert fill["price"] == opens.get(fill["time"], fill["price"])
    assert status["cash"] == pytest.approx(cash)
    assert status["positions"] == pytest.approx({name: qty for name, qty in held.items() if abs(qty) > 1e-9})

    done = [(tool, answer["data"]) for tool, answer in answered if answer["ok"]]
    assert sorted(data["step"] for tool, data in done if tool == "next_step") == list(range(1, status["step"] + 1))
    orders = Counter((data["time"], data["symbol"], data["amount"]) for tool, data in done if tool != "next_step")
    own = [fill for fill in fills if fill["by"] in ("agent", "command")]
    assert orders == Counter((fill["time"], fill["symbol"], fill["amount"]) for fill in own)
    assert not any(answer["error"]["detail"].get("unexpected") for _, answer in answered if not answer["ok"])
    assert len(own) > 10 and len(done) < len(answered)


def test_concurrent_orders_and_random_kills(workspace):
    add_markets(workspace, "Coins", "1h", MARKETS)
    set_desk(workspace, **DESK)
    random, answered, lost, lock = Random(1), [], [], Lock()

    def send(server, calls, kill_after):
        """Send until the server dies. A call whose reply was lost is sent again later."""
        with suppress(Exception), server.client() as client:
            while calls:
                with lock:
                    tool, arguments = call = calls.pop()
                    lost.append(call)
                result = client.request("call_tool", tool, arguments, timedelta(seconds=2))
                with lock:
                    lost.remove(call)
                    answered.append((tool, result.structuredContent))
                    if len(answered) == kill_after:
                        server.process.send_signal(signal.SIGKILL)

    with closing(HttpServer(workspace, "--desk", "main")) as server, desk_client(workspace) as other:
        for _ in range(KILLS):
            calls = [*random_calls(random, 60, ["buy", "buy", "sell", "sell", "next_step"])]
            beside = [*random_calls(random, 20, ["buy", "sell", "next_step"])]
            with server.client() as client:
                client.ok("get_status")
            kill_after = len(answered) + random.randint(8, 40)
            with ThreadPoolExecutor(4) as threads:
                for _ in range(4):
                    threads.submit(send, server, calls, kill_after)
                from_another_process = [(tool, other.call(tool, **arguments)) for tool, arguments in beside]
            server.process.kill()  # on a slow machine the senders may all have given up first
            assert server.process.wait(30) == -signal.SIGKILL and lost
            answered += from_another_process
            server.start()
            with server.client() as client:
                answered += [(tool, client.call(tool, **arguments)) for tool, arguments in lost]
            lost.clear()
        with server.client() as client:
            status = client.ok("get_status")
        assert other.ok("get_status") == status
    assert_reconciled(workspace, status, answered)


@pytest.mark.parametrize("seed", range(2))
def test_a_bound_desk_shared_by_two_servers_whose_writes_fail_at_random(app, workspace, executor, monkeypatch, seed):
    add_markets(workspace, "Coins", "1h", MARKETS)
    app.strategies.write("Trend", app.strategies.from_rules(RULES))
    random, remember = Random(seed), Book.remember

    def dying(*arguments):
        remember(*arguments)
        if random.random() < 0.15:
            raise OSError("No space left on device")

    monkeypatch.setattr(Book, "remember", dying)
    tools = ["buy", "sell", "open_position", "average_position", "close_position", "next_step", "next_step"]
    settings = DESK | {"strategy": "Trend", "warm_up_candles": 30}
    with desk_client(workspace, executor, **settings) as first, desk_client(workspace, executor) as second:

        def send(call):
            while "disk is full" in str(answer := random.choice([first, second]).call(call[0], **call[1])):
                pass
            return call[0], answer

        with ThreadPoolExecutor(4) as threads:
            answered = list(threads.map(send, list(random_calls(random, 150, tools))))
        status = first.ok("get_status", confirm=True)
        assert second.ok("get_status") == status
    assert status["verification"]["matched"] == 2
    assert_reconciled(workspace, status, answered)
