"""Pair scans against a ``statsmodels.coint`` loop, on a year of hourly bars."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from statsmodels.tsa.stattools import coint
from threadpoolctl import threadpool_limits

from benchmarks.support import timed
from fastcore.pairs import scan_pairs
from fastcore.threads import available_cores
from fastcore.times import date_ms
from mcp_app.tools.app import App
from tests.support.clients import memory_client
from tests.support.pairs import as_candles, walks
from tests.support.real_data import real_folder, real_rows

BARS, PAIRS, SAMPLE = 8760, 4950, 8
YEAR = {"exchange": "Test", "start_date": "2023-01-01", "end_date": "2023-12-31"}
PEER = f"a statsmodels.coint loop with one BLAS thread, scaled from {SAMPLE} of the {PAIRS:,} pairs"

# Run apart, so that the peak memory is the scan's own.
WHOLE_CALL = """
import json, resource, sys, time
from pathlib import Path
from mcp_app.tools.app import App
from tests.support.clients import memory_client

with memory_client(App(Path(sys.argv[1]))) as client:
    calls = []
    for arguments in json.loads(sys.argv[2]):
        start = time.process_time()
        calls.append((client.ok("pairs_scan", **arguments)["pairs_tested"], time.process_time() - start))
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([peak, calls]))
"""


def symbols(count):
    return [f"S{number:03}-USD" for number in range(count)]


def cache(workspace, prices):
    app = App(workspace)
    for symbol, row in zip(symbols(len(prices)), prices, strict=True):
        app.store.add("Test", symbol, "1h", as_candles(row, date_ms(YEAR["start_date"]), 60))
    app.close()


@pytest.fixture(scope="module")
def prices():
    return walks(100, BARS, seed=0)


@pytest.fixture(scope="module")
def peer(prices):
    """Seconds for the whole loop on one core, and the statistic of each sampled pair by its place in the scan."""
    first, second = np.triu_indices(len(prices), 1)
    sample = np.random.default_rng(0).choice(PAIRS, SAMPLE, replace=False)
    with threadpool_limits(1):
        coint(prices[0, :500], prices[1, :500])
        seconds, found = timed(lambda: {pair: coint(prices[first[pair]], prices[second[pair]])[0] for pair in sample})
    return seconds / SAMPLE * PAIRS, found


def test_kernel(prices, peer, compare):
    cold, scan = timed(lambda: scan_pairs(prices, cores=1))
    assert {pair: scan.statistic[pair] for pair in peer[1]} == pytest.approx(peer[1], abs=1e-6)
    warm = min(timed(lambda: scan_pairs(prices, cores=1))[0] for _ in range(3))
    work = "Cointegration of 100 symbols × 8,760 bars, one core"
    compare(work, peer[0] / warm, at_least=1500, method=PEER, cold=cold, warm=warm, peer=peer[0])


def test_whole_call(prices, peer, compare, tmp_path):
    cache(tmp_path, prices)
    app, seconds = App(tmp_path), []
    with memory_client(app) as client:
        for _ in range(4):
            elapsed, scan = timed(lambda: client.ok("pairs_scan", **YEAR))
            seconds.append(elapsed)
    table = app.results.section(app.results.get(scan["result_id"]), "pairs")
    app.close()
    in_order = sorted(table, key=lambda row: (row["symbol1"], row["symbol2"]))
    assert {pair: in_order[pair]["statistic"] for pair in peer[1]} == pytest.approx(peer[1], abs=1e-6)
    loop, warm = peer[0] / available_cores(), min(seconds[1:])
    method = f"{PEER}, and divided by {available_cores()} cores; cold reads the Parquet files"
    work = "The same as a whole pairs_scan call"
    compare(work, loop / warm, at_least=700, method=method, cold=seconds[0], warm=warm, peer=loop)


def test_real_hourly_candles(app, client, compare):
    markets = {path.stem: real_rows(f"hourly/{path.stem}") for path in sorted(real_folder().glob("hourly/*.parquet"))}
    for symbol, rows in markets.items():
        app.store.add("Binance", symbol, "1h", rows)
    dates = {"exchange": "Binance", "start_date": "2025-05-01", "end_date": "2026-04-30"}
    seconds, scans = zip(*(timed(lambda: client.ok("pairs_scan", **dates)) for _ in range(4)), strict=True)
    table = app.results.section(app.results.get(scans[-1]["result_id"]), "pairs")
    assert len(table) == len(markets) * (len(markets) - 1) // 2
    sample = table[:: len(table) // SAMPLE][:SAMPLE]
    closes = [[np.log(markets[row[key]][:, 2]) for key in ("symbol1", "symbol2")] for row in sample]
    with threadpool_limits(1):
        coint(closes[0][0][:500], closes[0][1][:500])
        elapsed, theirs = timed(lambda: [coint(*pair)[0] for pair in closes])
    assert [row["statistic"] for row in sample] == pytest.approx(theirs, abs=1e-6)
    loop, warm = elapsed / SAMPLE * len(table) / available_cores(), min(seconds[1:])
    method = f"a statsmodels.coint loop, scaled from {SAMPLE} of the {len(table)} pairs and divided by the cores"
    work = f"A whole pairs_scan call on a year of {len(markets)} real hourly symbols"
    compare(work, loop / warm, method=method, cold=seconds[0], warm=warm, peer=loop)


def test_five_hundred_symbols(compare, tmp_path):
    cache(tmp_path, walks(500, BARS, seed=1))
    calls = [YEAR | {"symbols": symbols(count)} for count in (500, 250, 500)]  # the first reads the files
    command = [sys.executable, "-c", WHOLE_CALL, str(tmp_path), json.dumps(calls)]
    output = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, check=True).stdout
    peak, (_, (few, few_cpu), (many, many_cpu)) = json.loads(output)
    assert (few, many) == (31_125, 124_750)
    work = "pairs_scan of 500 symbols (124,750 pairs)"
    compare(f"{work}: peak memory", peak / 1e9, at_most=2, unit="GB", method="the whole process")
    method = "against the CPU time a pair at 250 symbols; 1 is linear"
    compare(f"{work}: CPU time a pair", (many_cpu / many) / (few_cpu / few), at_most=1.3, method=method)
