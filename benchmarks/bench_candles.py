"""The candle cache against Polars, NumPy, DuckDB and Jesse's PostgreSQL."""

import itertools
import json
import subprocess
import sys
import time
from contextlib import closing

import duckdb
import numpy as np
import polars as pl
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.support import fastest, timed
from fastcore.candles import CandleStore, find_gaps, load_markets
from fastcore.times import DAY_MS, MINUTE_MS
from mcp_app.research.importing.models import ImportArguments
from mcp_app.tools.app import App
from mcp_app.tools.call import Call
from mcp_app.tools.toolsets.candles import candles_import
from tests.support.clients import environment
from tests.support.postgres import running_postgres
from tests.support.real_data import ROOT

NAMES = ["timestamp", "open", "close", "high", "low", "volume"]


def timings(work, repeats=3):
    """Return the first call's seconds, and the least of the following ones."""
    return timed(work)[0], fastest(work, repeats)


def years_of(rows, count):
    """Repeat a year of minutes, back in time."""
    repeated = np.tile(rows, (count, 1))
    repeated[:, 0] = rows[-1, 0] - MINUTE_MS * np.arange(len(repeated))[::-1]
    return repeated


def write_csv(rows, path):
    pl.DataFrame(rows, NAMES).cast({"timestamp": pl.Int64}).write_csv(path)


def import_file(app, path, label):
    return candles_import(Call(app), ImportArguments(exchange=label, symbol="BTC-USD", path=path))


def test_gap_kernel(compare):
    steps = np.where(np.random.default_rng(0).random(10_000_000) < 0.01, 5, 1)
    times = np.cumsum(steps) * MINUTE_MS

    def with_numpy():
        at = np.flatnonzero(np.diff(times) > MINUTE_MS)
        return np.column_stack([times[at] + MINUTE_MS, times[at + 1]])

    with duckdb.connect() as database:
        database.register("given", {"time": times})
        database.execute("CREATE TABLE candles AS FROM given")
        window = """SELECT lag(time) OVER () + 60000 AS since, time FROM candles QUALIFY time > since"""
        cold, warm = timings(lambda: find_gaps(times, MINUTE_MS), 5)
        assert_array_equal(find_gaps(times, MINUTE_MS), with_numpy())
        assert_array_equal(np.column_stack(list(database.sql(window).fetchnumpy().values())), with_numpy())
        peers = {
            "NumPy's diff with flatnonzero": with_numpy,
            "a DuckDB window": lambda: database.sql(window).fetchnumpy(),
        }
        for name, work in peers.items():
            peer = timings(work)[1]
            compare(
                f"Gaps in 10 million rows, against {name}",
                peer / warm,
                at_least=1,
                method=name,
                cold=cold,
                warm=warm,
                peer=peer,
            )


def test_import_of_a_year(compare, app, year):
    write_csv(year[1], app.workspace / "year.csv")
    labels = itertools.count()
    cold, warm = timings(lambda: import_file(app, "year.csv", f"E{next(labels)}"), 5)
    assert_array_equal(app.candles.read(app.candles.find("E0", "BTC-USD")), year[1])
    peer = timings(lambda: pl.read_csv(app.workspace / "year.csv").write_parquet(app.workspace / "peer.parquet"), 5)[1]
    method = "polars.read_csv plus write_parquet"
    compare(
        "Import a year of minutes from CSV, checked and stored",
        warm / peer,
        at_most=3,
        method=method,
        cold=cold,
        warm=warm,
        peer=peer,
    )


def import_at_scale():
    """Run in a process of its own, so that the peak of memory is the import's."""
    with closing(App()) as app:
        labels = itertools.count()
        one = timings(lambda: import_file(app, "1.csv", f"E{next(labels)}"))[1]
        cold, ten = timings(lambda: import_file(app, "10.csv", f"E{next(labels)}"), 2)
        count = app.candles.find("E5", "BTC-USD").count
    with open("/proc/self/status") as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    print(json.dumps([one, cold, ten, count, peak / 2**20]))


def test_import_of_ten_years(compare, workspace, year):
    for count in (1, 10):
        write_csv(years_of(year[1], count), workspace / f"{count}.csv")
    command = [sys.executable, "-c", "from benchmarks.bench_candles import import_at_scale; import_at_scale()"]
    one, cold, ten, count, peak = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment(workspace)))
    assert count == 10 * len(year[1])
    compare(
        "Import ten times the rows",
        ten / one,
        at_most=12,
        method="the import of one year",
        cold=cold,
        warm=ten,
        peer=one,
    )
    compare("Memory to import 5.3 million rows", peak, at_most=2, unit="GB", method="the process's peak")


def jesse_get_candles(url, start, last):
    from jesse.models.Candle import Candle
    from jesse.services.candle_service import get_candles_from_db  # all that research.get_candles does in a project
    from playhouse.db_url import connect

    with connect(url) as database, Candle.bind_ctx(database):
        began = time.perf_counter()
        _, rows = get_candles_from_db("Bitfinex Spot", "BTC-USD", "1m", start, last, 0, False, True)
        return rows, time.perf_counter() - began


def test_load_of_a_year(compare, app, year, direct_jesse):
    rows = year[1]
    start, end = int(rows[0, 0]), int(rows[-1, 0]) + MINUTE_MS
    app.store.add("Bitfinex Spot", "BTC-USD", "1m", rows)

    def load():
        view = CandleStore(app.state_dir / "candles", app.records).view()  # a new store has nothing in memory
        return load_markets(view, [view.find("Bitfinex", "BTC-USD")], ["1h"], start, end, 0).markets[0].candles

    with running_postgres() as postgres:
        postgres.add_candles("Bitfinex Spot", "BTC-USD", rows)
        theirs, peer = direct_jesse.call(jesse_get_candles, postgres.url, start, end)
    cold, warm = timings(load)
    assert_allclose(load(), theirs, rtol=1e-6)
    method = "Jesse's get_candles from PostgreSQL; neither side caches"
    compare("Load a year into Jesse's array", peer / warm, at_least=10, method=method, cold=cold, warm=warm, peer=peer)


def test_daily_bars_by_sql(compare, app, client, year):
    rows = years_of(year[1], 2)
    for index in range(20):
        app.store.add("X", f"S{index:02}-USD", "1m", rows * [1, *[1 + index] * 4, 1])
    summary = (
        "SELECT symbol, count(*), sum(open), sum(high), sum(low), sum(close), sum(volume) FROM {} GROUP BY 1 ORDER BY 1"
    )
    bars = f"""(SELECT symbol, timestamp // {DAY_MS}, arg_min(open, timestamp) AS open, max(high) AS high,
        min(low) AS low, arg_max(close, timestamp) AS close, sum(volume) AS volume
        FROM '{app.state_dir}/candles/*.parquet' GROUP BY 1, 2)"""
    answers = {}

    def bare():
        with duckdb.connect() as database:
            answers["bare"] = database.sql(summary.format(bars)).fetchall()

    cold, warm = timings(lambda: answers.update(client.ok("candles_query", sql=summary.format("bars('1D')"))), 3)
    peer = min(timings(bare, 3))
    assert_allclose([row[1:] for row in answers["rows"]], [row[1:] for row in answers["bare"]], rtol=1e-9)
    method = "the whole call, its process's start included, against bare DuckDB on the same files"
    compare(
        "Daily bars of 20 symbols over 2 years by SQL",
        warm / peer,
        at_most=1.5,
        method=method,
        cold=cold,
        warm=warm,
        peer=peer,
    )
