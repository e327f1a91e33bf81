import threading
import time

import duckdb
import numpy as np
import polars as pl
import psutil
import pytest
from numpy.testing import assert_allclose

from fastcore.candles import CandleStore
from fastcore.errors import Cancelled, CodedError
from fastcore.progress import Progress
from fastcore.records import Records
from fastcore.sql import Catalog, run_query
from tests.support.candles import DAY, MINUTE, every, ms, resampled, walk

ROWS = np.delete(walk(every(5 * MINUTE, "2024-01-30", 40 * 288)), np.s_[10:13], axis=0)
CUTOFF = ms("2024-02-03 10:32")
PAST = ROWS[ROWS[:, 0] + 5 * MINUTE <= CUTOFF]
ENDLESS = "SELECT sum(a.range * b.range) FROM range(1000000000) a, range(1000000000) b"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("it's [a=1] cache")


@pytest.fixture(scope="module")
def catalog(folder):
    store = CandleStore(folder / "candles", Records(folder / "records.sqlite"))
    store.add("X", "A-USD", "5m", ROWS)
    store.add("X", "A-USD", "1D", walk(every(DAY, "2024-01-30", 40)))
    store.add("O'Hare", "B-USD", "5m", ROWS[:5])
    return Catalog.of_view(store.view(CUTOFF))


def test_the_views_stop_at_the_cutoff(catalog):
    sql = """SELECT count(*), max(time), max(timestamp), (SELECT list(missing_candles) FROM gaps), NULL::INT
             FROM candles WHERE symbol = 'A-USD' AND timeframe = '5m'"""
    assert run_query(sql, catalog).rows == [[len(PAST), "2024-02-03T10:25:00Z", PAST[-1, 0], [3], None]]


def test_the_macro_builds_larger_bars(catalog):
    sql = "SELECT timestamp, open, close, high, low, volume FROM bars('4H') WHERE symbol = 'A-USD' ORDER BY time"
    assert_allclose(run_query(sql, catalog).rows, resampled(PAST, 240), rtol=1e-13)


A, B = ("A-USD", ms("2024-01-30"), ms("2024-02-03 10:30")), ("B-USD", ms("2024-01-30"), ms("2024-01-30 00:25"))
JANUARY = "A-USD", ms("2024-01-30"), ms("2024-02-01")


@pytest.mark.parametrize(
    ("sql", "read"),
    [
        ("SELECT symbol, count(*), max(time) FROM (FROM candles) JOIN gaps USING (symbol) GROUP BY 1", []),
        ("DESCRIBE candles", []),
        ("SELECT count(*), max(candles) FROM bars('1h')", []),
        ("SUMMARIZE candles", [A, B]),
        ("SELECT max(time) FROM query_table('can' || 'dles') WHERE close > 1e9 AND exchange = 'O''Hare'", [B]),
        ("SELECT hour(time), avg(close / open) FROM candles WHERE symbol IN ('A-USD', 'C') GROUP BY 1", [A]),
        ("SELECT max(c) FROM candles c WHERE symbol LIKE 'A%' AND time < '2024-02-01'", [JANUARY]),
        ("WITH b AS (FROM bars('4h') WHERE month(time) = 1) SELECT sum(low) FROM b WHERE symbol = 'A-USD'", [JANUARY]),
        ("FROM (SELECT time, lead(close, 999) OVER (ORDER BY time) FROM candles) WHERE time < '2024-01-31'", [A, B]),
        ("FROM candles WHERE timeframe = '5m' ORDER BY time DESC LIMIT 2", [("A-USD", PAST[-2, 0], PAST[-1, 0] + 1)]),
        ("FROM candles ORDER BY close LIMIT 1", [A, B]),
        ("SELECT time - INTERVAL 1 YEAR AS time, close FROM candles LIMIT 1", [A, B]),
    ],
)
def test_an_answer_says_whose_prices_it_read(catalog, sql, read):
    assert run_query(sql, catalog).prices_read == read


def test_prices_count_as_read_from_a_views_own_file_or_in_an_error(catalog):
    path = str(catalog.files[0]).replace("'", "''")
    assert run_query(f"SELECT max(close) FROM read_parquet('{path}')", catalog).prices_read == [A, B]
    with pytest.raises(CodedError) as raised:
        run_query("SELECT error(max(close)::TEXT) FROM candles WHERE symbol = 'B-USD'", catalog)
    assert raised.value.detail["prices_read"] == [B]


def test_rows_and_bytes_are_capped(catalog):
    exact, more = (run_query(f"FROM range({count})", catalog, max_rows=3) for count in (3, 10**12))
    assert (exact.truncated, more.truncated, more.rows) == (False, True, [[0], [1], [2]])
    wide = run_query("SELECT repeat('x', 400) FROM range(9)", catalog, max_bytes=1000)
    assert (wide.truncated, len(wide.rows)) == (True, 2)


def test_given_rows_stand_alone():
    catalog = Catalog.of_rows({("Desk", "ASSET-1", "5m"): ROWS[:7]}).with_tables(notes=pl.DataFrame({"n": [1.5]}))
    assert run_query("SELECT any_value(symbol), count(*), max(n) FROM candles, notes", catalog).rows == [
        ["ASSET-1", 7, 1.5]
    ]


@pytest.mark.parametrize(
    ("sql", "code"),
    [
        ("FROM read_parquet('{february}')", "permission_denied"),
        ("FROM parquet_metadata('{february}')", "permission_denied"),
        ("FROM read_blob('{folder}/records.sqlite')", "permission_denied"),
        ("FROM glob('{folder}/candles/*')", "permission_denied"),
        ("FROM query('FROM read_text(''request.json'')')", "permission_denied"),
        ("COPY (SELECT 1) TO '{january}'", "invalid_argument"),
        ("SELECT 1; SET enable_external_access = true", "invalid_argument"),
        ("ATTACH '{folder}/new.db'", "invalid_argument"),
        ("SELECT nothing FROM candles", "invalid_argument"),
        ("SELECT repeat('x', 100000)", "limit_exceeded"),
        ("SELECT len(range(2000000000))", "limit_exceeded"),
    ],
)
def test_sql_cannot_write_read_other_files_or_take_the_memory(catalog, folder, sql, code):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "sqlite" not in path.name}

    (january,), (february,) = (folder.glob(f"candles/A-USD-5m-2024-0{month}-*") for month in (1, 2))
    paths, before = {"january": january, "february": february, "folder": folder}, contents()
    with pytest.raises(CodedError) as refusal:
        run_query(sql.format(**{name: str(path).replace("'", "''") for name, path in paths.items()}), catalog)
    assert refusal.value.code == code, refusal.value.message
    assert contents() == before


def test_a_query_ends_at_its_time_limit_or_when_cancelled(catalog):
    with pytest.raises(CodedError) as refusal:
        run_query(ENDLESS, catalog, timeout=0.2)
    assert refusal.value.code == "timeout"
    progress, began = Progress(), time.monotonic()
    threading.Timer(0.3, progress.cancel).start()
    with pytest.raises(Cancelled):
        run_query(ENDLESS, catalog, timeout=100, progress=progress)
    assert time.monotonic() - began < 50
    assert not [
        child
        for child in psutil.Process().children()
        if child.status() != "zombie" and "sql/_child" in str(child.cmdline())
    ]


def test_the_script_gives_a_plain_duckdb_the_same_views(catalog, tmp_path):
    script, _ = catalog.export(tmp_path)
    with duckdb.connect() as shell:
        counts = shell.execute(f"{script} SELECT exchange, count(*) FROM candles GROUP BY 1 ORDER BY 1").fetchall()
    assert counts == [("O'Hare", 5), ("X", len(PAST) + 4)]
