"""Whole calls on many symbols, against Jesse doing the same work, and what ranking by net adds to a search."""

import itertools
import statistics

import numpy as np
import pytest

from benchmarks.bench_search import WIDE
from benchmarks.support import timed
from fastcore.threads import available_cores
from fastcore.times import DAY_MS, MINUTE_MS, date_ms
from jesse_bridge.writers.rules_source import write_source
from mcp_app.research.demo_market import RULES
from tests.support.clients import stdio_client
from tests.support.real_data import real_folder, real_rows

EXCHANGE = "Binance Perpetual Futures"
EIGHT = [f"{coin}-USDT" for coin in ("BTC", "ETH", "SOL", "XRP", "ADA", "DOGE", "LINK", "LTC")]
FIRST_DAY, LAST_DAY = "2025-05-11", "2026-04-15"  # ten days of the data warm up, and fifteen are tested on
PERIODS = {"training_start": FIRST_DAY, "training_end": LAST_DAY}
PERIODS |= {"testing_start": "2026-04-16", "testing_end": "2026-04-30"}
TRIALS, ROUNDS = 10_000, 2


@pytest.fixture
def server(app):
    """A fresh server over stdio, with a year of hourly candles and funding for 32 perpetuals."""
    with stdio_client(app.workspace) as client:
        for kind, folder in (("candles", "hourly"), ("funding", "funding")):
            (app.workspace / folder).mkdir()
            for file in (real_folder() / folder).iterdir():
                (app.workspace / folder / file.name).write_bytes(file.read_bytes())
            client.ok("candles_import", exchange=EXCHANGE, kind=kind, path=folder)
        yield client


def in_jesse(direct_jesse, sources, **settings):
    """Run ``{symbol: source}`` in plain Jesse on the training days. Each bar is stamped with its last minute."""
    start, end = date_ms(FIRST_DAY), date_ms(LAST_DAY) + DAY_MS
    rows = {symbol: real_rows(f"hourly/{symbol}") + np.eye(6)[0] * 59 * MINUTE_MS for symbol in sources}
    candles = {symbol: own[(start <= own[:, 0]) & (own[:, 0] < end)] for symbol, own in rows.items()}
    warmup = {symbol: own[own[:, 0] < start] for symbol, own in rows.items()}
    routes = [(source, symbol, "1h") for symbol, source in sources.items()]
    return direct_jesse.backtest(routes, candles, warmup, **settings)


def search(server, seed, **run):
    seconds, answer = timed(
        lambda: server.ok("optimize", **run, **PERIODS, sampler="random", max_trials=TRIALS, seed=seed)
    )
    assert (answer["engine"], answer["trials_completed"]) == ("compiled", TRIALS)
    assert answer["verification"]["matched"] == answer["verification"]["checked"] > 0
    return seconds, answer


def against_jesse(compare, direct_jesse, work, searches, sources):
    """Jesse's time for the winner, which it must agree on, stands for each trial's."""
    (cold, _), *others = searches
    warm, answer = min(others, key=lambda one: one[0])
    runs = [in_jesse(direct_jesse, sources, hyperparameters=answer["best_parameters"]) for _ in range(2)]
    assert runs[0]["metrics"]["net_profit"] == pytest.approx(answer["training_metrics"]["net_profit"])
    peer = min(run["seconds"] for run in runs) * TRIALS / available_cores()
    method = "Jesse on the same cores, scaled from its run of the winner on 340 days of hourly candles"
    compare(work, peer / warm, at_least=1000, method=method, cold=cold, warm=warm, peer=peer)


def test_eight_routes(compare, server, direct_jesse):
    rules = WIDE | {"qty": "size_to_qty(0.1 * balance, close, 6)"}
    routes = [{"strategy": rules, "symbol": symbol, "timeframe": "1h"} for symbol in EIGHT]
    searches = [search(server, seed, routes=routes) for seed in range(ROUNDS)]
    sources = dict.fromkeys(EIGHT, write_source(rules, "Wide"))
    against_jesse(compare, direct_jesse, f"`optimize`, {TRIALS:,} trials of 8 routes", searches, sources)


def test_a_pair(compare, server, direct_jesse):
    legs = {"symbol1": "ETH-USDT", "symbol2": "SOL-USDT"}
    made = server.ok("create_pairs_strategy", exchange=EXCHANGE, strategy_name="Pair", timeframe="1h", **legs)
    searches = [search(server, seed, **made["routes_config"]) for seed in range(ROUNDS)]
    sources = dict(zip(legs.values(), (made["strategies"][leg]["code"] for leg in ("leader", "follower")), strict=True))
    against_jesse(compare, direct_jesse, f"`optimize`, {TRIALS:,} trials of a pair", searches, sources)


def test_a_screen(compare, server, direct_jesse):
    run = {"strategy": RULES, "timeframe": "1h", "start_date": FIRST_DAY, "end_date": LAST_DAY}
    ours, bare = [], []
    for balance in range(10_000, 10_004):  # a new balance keeps Jesse's confirmation out of the cache
        seconds, answer = timed(lambda balance=balance: server.ok("screen", **run, starting_balance=balance))
        best = answer["results"][0]
        peer = in_jesse(direct_jesse, {best["symbol"]: write_source(RULES, "Trend")}, starting_balance=balance)
        assert (answer["engine"], answer["cells"]) == ("compiled", 32)
        assert peer["metrics"]["net_profit_percentage"] == pytest.approx(best["metrics"]["net_profit_percentage"])
        ours.append(seconds)
        bare.append(peer["seconds"])
    warm, peer = statistics.median(ours[1:]), statistics.median(bare[1:])
    method = "one bare Jesse run of the best symbol; the target is that run and a fortieth of it for each symbol"
    times = {"cold": ours[0], "warm": warm, "peer": peer}
    compare("`screen` of 32 symbols, time taken", warm / peer, at_most=1 + 32 / 40, method=method, **times)


def test_ranking_by_net(compare, year_server):
    """On minute candles, a search without ``costs`` re-prices nothing."""
    run = {"strategy": WIDE, "symbol": "BTC-USD", "timeframe": "1h", "sampler": "random", "max_trials": 5 * TRIALS}
    run |= {"training_start": "2018-07-01", "training_end": "2019-06-30"}
    run |= {"testing_start": "2019-07-01", "testing_end": "2019-12-31"}
    costs, seeds = {"slippage_bps": 5, "funding": 0.0001, "maker_fee": 0.0002}, itertools.count()

    def seconds(ranked_by, **given):
        taken, answer = timed(lambda: year_server.ok("optimize", **run, **given, seed=next(seeds)))
        assert (answer["engine"], answer["ranked_by"]) == ("compiled", ranked_by)
        return taken

    pairs = [(seconds("metrics"), seconds("net", costs=costs)) for _ in range(1 + ROUNDS)][1:]
    gross, net = map(min, zip(*pairs, strict=True))
    work = f"`optimize` with `costs`, {run['max_trials']:,} trials, time taken"
    compare(work, net / gross, at_most=1.3, method="the same search without `costs`", warm=net, peer=gross)
