import ast
import gc
import pickle
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from statsmodels.tsa.stattools import coint

from fastcore.checks import finite_vector
from fastcore.errors import Cancelled, CodedError, InvalidInput
from fastcore.progress import Progress
from fastcore.records import FORMAT_VERSION, Records
from fastcore.syntax import parse_python
from fastcore.synthetic import synthetic_minutes, synthetic_pair
from fastcore.threads import map_chunks
from fastcore.times import date_ms, iso_time, timeframe_name


@pytest.mark.parametrize(
    ("given", "name"),
    [("1d", "1D"), ("60m", "1h"), ("4H", "4h"), (240, "4h"), ("1M", "1M"), ("1m", "1m"), ("1w", "1W")],
)
def test_timeframes_are_understood(given, name):
    assert timeframe_name(given) == name


@pytest.mark.parametrize("bad", ["7m", "", "hourly", "0", "9" * 5000])
def test_other_timeframes_are_refused_with_the_choices(bad):
    with pytest.raises(InvalidInput, match="Use 1m, 3m"):
        timeframe_name(bad)


def test_dates_are_utc():
    assert date_ms("2024-03-01") == np.datetime64("2024-03-01", "ms").astype(int)
    assert iso_time(date_ms("1962-01-02")) == "1962-01-02T00:00:00Z"


def test_a_non_finite_value_is_refused_by_position():
    with pytest.raises(InvalidInput, match=r"returns\[1\] must be finite"):
        finite_vector("returns", [0.1, np.inf])


def test_errors_cross_processes_whole():
    error = pickle.loads(pickle.dumps(InvalidInput("why", line=3)))
    assert (type(error), error.code, str(error), error.detail) == (InvalidInput, "invalid_argument", "why", {"line": 3})


@pytest.mark.parametrize("cores", [1, 2, None])
def test_chunks_come_in_order_even_when_nested(cores):
    def inner(start, stop):
        return map_chunks(lambda a, b: (start + a, start + b), stop - start, 2, cores)

    assert map_chunks(inner, 7, 4, cores) == [[(0, 2), (2, 4)], [(4, 6), (6, 7)]]


def test_cancelling_stops_the_remaining_chunks():
    progress, begun = Progress(), []

    def work(start, _):
        begun.append(start)
        progress.cancel()

    with pytest.raises(Cancelled):
        map_chunks(work, 1000, 1, 2, progress)
    assert len(begun) <= 2


def test_records_roll_back_a_failed_block_and_lose_no_concurrent_write(tmp_path):
    first, second = Records(tmp_path / "r.sqlite"), Records(tmp_path / "r.sqlite")
    first.ensure("CREATE TABLE IF NOT EXISTS t (n INTEGER)")
    with pytest.raises(KeyError), first.write() as db:
        db.execute("INSERT INTO t VALUES (1)")
        raise KeyError

    def count_up(records):
        for _ in range(25):
            with records.write() as db:
                db.execute("INSERT INTO t VALUES (?)", tuple(records.read("SELECT count(*) FROM t")[0]))

    threads = [threading.Thread(target=count_up, args=(records,)) for records in (first, first, second, second)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert [row[0] for row in second.read("SELECT n FROM t ORDER BY n")] == list(range(100))


def test_a_newer_format_is_refused_untouched(tmp_path):
    sqlite3.connect(tmp_path / "r.sqlite").execute(f"PRAGMA user_version={FORMAT_VERSION + 1}").connection.close()
    before = (tmp_path / "r.sqlite").read_bytes()
    with pytest.raises(CodedError, match="Upgrade jesse-mcp"):
        Records(tmp_path / "r.sqlite")
    assert (tmp_path / "r.sqlite").read_bytes() == before


def test_synthetic_markets_are_valid_and_have_what_was_planted():
    rows = synthetic_minutes("2024-01-01", 60, seed=4, volatility=0.5)
    assert np.all(np.diff(rows[:, 0]) == 60_000)
    assert np.all((rows[:, 3] >= rows[:, 1:3].max(axis=1)) & (rows[:, 4] <= rows[:, 1:3].min(axis=1)))
    assert np.diff(np.log(rows[:, 2])).std() * np.sqrt(525_600) == pytest.approx(0.5, rel=0.02)
    first, second = (np.log(side[::60, 2]) for side in synthetic_pair("2024-01-01", 90, seed=4))
    assert coint(first, second, maxlag=2)[1] < 0.001


def test_threads_may_parse_at_once():
    text = "x = [f(a) + 1 for a in b]\n" * 300

    def parse_from(depth):
        return parse_from(depth - 1) if depth else ast.dump(parse_python(text))

    def switch_threads(*_):
        time.sleep(1e-4)

    gc.callbacks.append(switch_threads)
    try:
        with ThreadPoolExecutor(4) as threads:
            trees = set(threads.map(parse_from, range(16)))
    finally:
        gc.callbacks.remove(switch_threads)
    assert trees == {ast.dump(ast.parse(text))}
