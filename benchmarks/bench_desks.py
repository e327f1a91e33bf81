"""A desk's step with its status, against an empty tool call, early and late in a long replay."""

import sys
from statistics import median

import pytest
from mcp import StdioServerParameters
from mcp import stdio_client as sdk_stdio_client

from benchmarks.support import timed
from fastcore.candles import Batch
from mcp_app.research.demo_market import RULES, STRATEGY
from tests.support.clients import configure, connected, session_over, stdio_client
from tests.support.desks import every, walk

EMPTY_SERVER = """\
from mcp.server.fastmcp import FastMCP
server = FastMCP("empty", log_level="ERROR")
@server.tool()
def nothing() -> dict[str, bool]:
    return {}
server.run()
"""
SYMBOLS = [f"COIN{number}-USD" for number in range(100)]
STEPS, WARM_UP = 1008, 240


@pytest.mark.parametrize("bound", [False, True], ids=["cash", "bound"])
def test_step_with_status(benchmark, compare, app, bound):
    times = every(60, "2024-01-01", WARM_UP + STEPS + 10)
    markets = {symbol: walk(times, seed) for seed, symbol in enumerate(SYMBOLS)}
    app.store.add_all([Batch("Coins", symbol, "1h", rows) for symbol, rows in markets.items()])
    app.strategies.write(STRATEGY, app.strategies.from_rules(RULES))
    desk = {"exchange": "Coins", "symbols": SYMBOLS, "timeframe": "1h", "start_date": "2024-01-11"}
    desk |= {"initial_cash": 1e6, "strategy": STRATEGY if bound else None}
    configure(app.workspace, desks={"main": desk, "twin": desk})
    server = StdioServerParameters(command=sys.executable, args=["-c", EMPTY_SERVER])
    ours, twins, peers = [], [], []

    with (
        stdio_client(app.workspace, "--desk", "main") as client,
        stdio_client(app.workspace, "--desk", "twin") as twin,
        connected(session_over(sdk_stdio_client(server, errlog=sys.__stderr__))) as empty,
    ):

        def step(desk, taken):
            def with_status():
                desk.raw("next_step", request_id=str(len(taken)))
                return desk.raw("get_status").structuredContent["data"]

            seconds, status = timed(with_status)
            taken.append(seconds)
            assert status["prices"] == {symbol: rows[WARM_UP + len(taken), 1] for symbol, rows in markets.items()}
            assert len(status["messages"]) == 100 and len(status.get("instances", ())) == 100 * bound

        def in_turn():
            peers.append(timed(lambda: empty.raw("nothing"))[0])
            step(client, ours)
            if len(ours) > 990:  # so that steps 10 and 1,000 meet the machine in the same state
                step(twin, twins)

        for symbol in () if bound else SYMBOLS:
            client.ok("buy", symbol=symbol, amount=1)
            twin.ok("buy", symbol=symbol, amount=1)
        benchmark.pedantic(in_turn, rounds=STEPS)
        if bound:
            verification = client.ok("get_status", confirm=True)["verification"]
            assert verification["matched"] == verification["checked"] == 8

    what = "a compiled strategy on each of 100 symbols" if bound else "100 symbols, all held"
    compare(
        f"Desk step with status, {what}",
        median(ours) / median(peers),
        at_most=10,
        method=f"Time of one call of an empty FastMCP tool; both over stdio, in turn, median of {STEPS:,}",
        cold=ours[0],
        warm=median(ours),
        peer=median(peers),
    )
    early, late = median(twins[1:]), median(ours[991:])
    method = "Time of step 10 of a twin desk, in turn; medians of the 17 steps around each"
    compare(f"Desk step 1,000, {what}", late / early, at_most=1.5, method=method, warm=late, peer=early)
