import errno
import os
import random
import signal
import subprocess
import sys
import time
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastcore.candles import Batch, CandleStore, aggregate, find_gaps, normalise_symbol, resolve_exchange
from fastcore.errors import CodedError, InvalidInput
from fastcore.records import Records
from tests.support.candles import DAY, HOUR, MINUTE, every, ms, resampled, sessions, walk
from tests.support.real_data import ROOT, real_rows

ROWS = walk(every(MINUTE, "2024-01-31 22:00", 300))  # across the end of a month


def open_store(folder):
    return CandleStore(folder / "candles", Records(folder / "records.sqlite"))


@pytest.fixture
def store(tmp_path):
    return open_store(tmp_path)


def stored(store, cutoff=None):
    view = store.view(cutoff)
    return view.read(view.find("X", "A-USD"))


def files(folder):
    return sorted(path.name for path in (folder / "candles").glob("*.parquet"))


def test_importing_twice_changes_nothing(store, tmp_path):
    first = store.add("X", "A-USD", "1m", ROWS)
    before = files(tmp_path)
    second = store.add("X", "a/usd", "1m", ROWS.astype(np.float64)[::-1])
    assert (first.added, second.added, second.unchanged) == (300, 0, 300)
    assert files(tmp_path) == before


@pytest.mark.parametrize("seed", range(5))
def test_overlaps_merge_in_any_order(store, seed):
    generator, taken = np.random.default_rng(seed), set()
    for _ in range(4):
        chosen = generator.choice(300, 60)
        assert store.add("X", "A-USD", "1m", ROWS[chosen]).added == len(set(chosen) - taken)
        taken |= set(chosen)
    expected = ROWS[sorted(taken)]
    assert_array_equal(stored(store), expected)
    series = store.view().find("X", "A-USD")
    assert series.gaps.tolist() == [[a + MINUTE, b] for a, b in pairwise(expected[:, 0]) if b - a > MINUTE]
    assert series.missing.sum() == max(taken) - min(taken) + 1 - len(taken)


def test_a_conflict_stores_nothing_until_it_is_settled(store, tmp_path):
    store.add("X", "A-USD", "1m", ROWS[100:])
    changed, before = ROWS.copy(), files(tmp_path)
    changed[200, 5] += 1
    with pytest.raises(InvalidInput, match=r"1 candle.*2024-02-01T01:20:00Z.*on_conflict"):
        store.add_all([Batch("X", "B-USD", "1m", ROWS), Batch("X", "A-USD", "1m", changed)])
    assert (files(tmp_path), len(store.view().series())) == (before, 1)
    assert store.add("X", "A-USD", "1m", changed, on_conflict="keep").kept == 1
    assert_array_equal(stored(store), ROWS)
    assert store.add("X", "A-USD", "1m", changed, on_conflict="replace").replaced == 1
    assert_array_equal(stored(store), changed)


def test_a_day_stamped_at_its_open_is_the_day_stamped_at_midnight(store):
    days = walk(sessions("2024-01-01", "2024-01-31", 1440))
    store.add("X", "A-USD", "1D", days[:15])
    added = store.add("X", "A-USD", "1D", days + np.eye(6)[0] * 14.5 * HOUR)
    assert (added.unchanged, added.added, len(stored(store))) == (15, 8, 23)


def test_the_rounding_of_jesses_database_is_no_conflict(store):
    store.add("X", "A-USD", "1m", ROWS)
    rounded = np.column_stack([ROWS[:, 0], ROWS[:, 1:].astype(np.float32)])
    assert store.add("X", "A-USD", "1m", rounded).unchanged == 300


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [(3, 1, "high"), (4, 1e9, "high|low"), (1, np.nan, "finite"), (5, -1, "volume"), (0, 5, "minute"), (4, 0, "zero")],
)
def test_an_impossible_row_is_refused_by_position(store, column, value, cause):
    rows = ROWS.copy()
    rows[7, column] = value
    with pytest.raises(InvalidInput, match=rf"rows\[7\][^(]*({cause})"):
        store.add("X", "A-USD", "1m", rows)


@pytest.mark.parametrize("cutoff", ["2024-01-03 10:30", "2024-01-20", "2024-02-01", "2024-02-02 00:01"])
@pytest.mark.parametrize(("timeframe", "step"), [("5m", 5 * MINUTE), ("1h", HOUR), ("1D", DAY)])
def test_a_view_equals_a_store_that_never_held_later_bars(tmp_path, cutoff, timeframe, step):
    rows = walk(every(step, "2024-01-01", 150 * DAY // step))
    past = rows[rows[:, 0] + step <= ms(cutoff)]
    future = rows[len(past) :]
    future = future[(future[:, 0] // DAY + 3) % 7 < 5]  # later, the market closes at weekends and spikes
    future[1::50, 3] *= 3
    honest, knowing = open_store(tmp_path / "a"), open_store(tmp_path / "b")
    honest.add("X", "A-USD", timeframe, past)
    knowing.add("X", "A-USD", timeframe, np.vstack([past, future]))
    knowing.add("X", "B-USD", timeframe, future)

    def everything(store):
        view = store.view(ms(cutoff))
        (series,) = view.series()
        with pytest.raises(CodedError) as missing:
            view.find(None, "B-USD")
        whole, rest = view.files(series)
        arrays = series.gaps, series.spikes, series.flat_runs, view.read(series), view.bars(series, "1D"), rest
        return series, missing.value.message, len(whole), [array.tolist() for array in arrays]

    assert everything(knowing) == everything(honest)
    assert_array_equal(stored(knowing, ms(cutoff)), past)


def test_a_bar_shows_only_once_it_has_closed(store):
    store.add("X", "A-USD", "1m", ROWS)
    view = store.view(ms("2024-02-01 00:30"))
    series = view.find("X", "A-USD")
    assert series.last == ms("2024-02-01 00:29")
    assert view.bars(series, "1h")[:, 0].tolist() == [ms("2024-01-31 22:00"), ms("2024-01-31 23:00")]


def test_rows_past_the_cutoff_are_stored_unseen_and_replace_nothing(store):
    store.add("X", "A-USD", "1m", ROWS[200:250])
    other = ROWS.copy()
    other[200:250, 5] = 1
    added = store.add("X", "A-USD", "1m", other, on_conflict="replace", cutoff_ms=int(ROWS[100, 0]))
    assert (added.added, added.unchanged, added.replaced, added.last) == (100, 0, 0, ROWS[99, 0])
    assert_array_equal(stored(store), ROWS)


@pytest.mark.parametrize("seed", range(5))
def test_gaps_and_bars_equal_their_slow_twins(seed):
    generator = np.random.default_rng(seed)
    times = np.sort(generator.choice(every(MINUTE, "1969-12-31", 5000), 900, replace=False))
    assert find_gaps(times, MINUTE).tolist() == [[a + MINUTE, b] for a, b in pairwise(times) if b - a > MINUTE]
    for minutes in (3, 45, 1440):
        assert_allclose(aggregate(walk(times), minutes), resampled(walk(times), minutes), rtol=1e-14)


@pytest.mark.parametrize(("timeframe", "minutes"), [("1D", 1440), ("1h", 60), ("5m", 5)])
def test_closed_hours_are_not_holes(store, timeframe, minutes):
    times = sessions("2024-02-01", "2024-04-30", minutes)  # with the change to summer time
    holiday = times // DAY == ms("2024-03-29") // DAY
    lost_week = (times >= ms("2024-04-08")) & (times < ms("2024-04-13"))
    store.add("X", "SPX-USD", timeframe, walk(times[~holiday & ~lost_week]))
    (series,) = store.view().series()
    assert series.closes
    assert series.holes[:, 1].tolist() == [times[times >= ms("2024-04-13")][0]]
    assert series.missing.sum() == pytest.approx(lost_week.sum(), rel=0.5)


def test_a_thin_round_the_clock_market_does_not_close(store):
    store.add("Kraken", "BTC-USDC", "1m", real_rows("minute/kraken-spot_BTC-USDC"))
    (series,) = store.view().series()
    assert (series.closes, len(series.holes), series.missing.sum()) == (False, 26746, 72883)


def test_flat_runs_and_spikes_are_flagged(store):
    rows = walk(every(MINUTE, "2024-01-01", 500), move=0.001)
    rows[100:140, 1:5] = rows[99, 2]
    rows[300, 4] *= 0.7
    store.add("X", "A-USD", "1m", rows)
    (series,) = store.view().series()
    assert (series.flat_runs.tolist(), series.spikes.tolist()) == ([[rows[100, 0], rows[140, 0]]], [rows[300, 0]])


def test_find_understands_spellings_brands_and_coverage(store):
    store.add("Binance Spot", "BTC-USDT", "1m", ROWS)
    assert store.view().find("binance", "btcusdt", "futures").exchange == "Binance Spot"
    store.add("Binance Perpetual Futures", "BTC-USDT", "1m", ROWS)
    store.add("Binance Spot", "BTC-USDT", "1D", walk(every(DAY, "2023-01-01", 500)))
    view = store.view()
    assert view.find(None, "btc/usdt", "futures").exchange == "Binance Perpetual Futures"
    assert view.find("Binance", "BTCUSDT", "spot", "1D", ms("2023-06-01"), ms("2024-03-01")).timeframe == "1D"
    assert view.find("Binance", "BTCUSDT", "spot", "1h", ms("2023-06-01"), ms("2024-03-01")).timeframe == "1m"
    store.add("Bybit Spot", "BTC-USDT", "1m", ROWS)
    assert view.find(None, "BTC-USDT", "spot", prefer="Binance").exchange == "Binance Spot"
    with pytest.raises(InvalidInput, match="Pass one of them as exchange"):
        view.find(None, "BTC-USDT")
    with pytest.raises(CodedError) as missing:
        view.find("Bybit", "ETHUSDT", "spot", "1h", ms("2024-01-01"), ms("2024-02-01"))
    call = {"exchange": "Bybit Spot", "symbol": "ETH-USDT", "start_date": "2024-01-01", "end_date": "2024-01-31"}
    assert (missing.value.code, missing.value.detail["import_call"]) == ("candles_missing", call)


def test_names_keep_their_meaning():
    spelled = ["btc/usdt:usdt", "DOTUSD", "BNBUSD", "ethbtc", "GBTC", "brk-b", "CL=F", "USDJPY=X", "^vix"]
    meant = ["BTC-USDT", "DOT-USD", "BNB-USD", "ETH-BTC", "GBTC", "BRK-B", "CL=F", "USDJPY=X", "^VIX"]
    assert list(map(normalise_symbol, spelled)) == meant
    assert [resolve_exchange(name) for name in ("binance spot", "Bitfinex", "NYSE")] == [
        "Binance Spot",
        "Bitfinex Spot",
        "NYSE",
    ]


def test_names_never_become_paths(store, tmp_path):
    store.add("../../x'", "../../A';--", "1m", ROWS)
    assert {path.parent for path in tmp_path.parent.glob(f"{tmp_path.name}/**/*.parquet")} == {tmp_path / "candles"}
    assert store.view().series()[0].count == 300


def test_superseded_files_outlive_their_readers_and_are_then_swept(store, tmp_path):
    store.add("X", "A-USD", "1m", ROWS[:50])
    old, _ = store.view().files(store.view().series()[0])
    store.add("X", "A-USD", "1m", ROWS)
    assert store.sweep() == 0
    assert old[0].exists()
    assert store.sweep(grace_seconds=0) == 1
    assert len(files(tmp_path)) == 2
    assert_array_equal(stored(open_store(tmp_path)), ROWS)


def test_a_full_disk_gives_a_clear_error_and_harms_nothing(store, tmp_path, monkeypatch):
    store.add("X", "A-USD", "1m", ROWS[:50])
    before = files(tmp_path)

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(CodedError, match=r"No space left.*unharmed"):
        patch.setattr(os, "fsync", full)
        store.add("X", "A-USD", "1m", ROWS)
    assert files(tmp_path) == before
    assert store.add("X", "A-USD", "1m", ROWS).added == 250


def test_a_damaged_file_is_named_and_mended_by_importing(store, tmp_path):
    store.add("X", "A-USD", "1m", ROWS)
    (tmp_path / "candles" / files(tmp_path)[0]).write_bytes(b"PAR1 torn")
    with pytest.raises(CodedError, match=r"damaged.*2024-01-01 to 2024-01-31.*candles_import"):
        stored(store)
    store.add("X", "A-USD", "1m", ROWS)
    assert_array_equal(stored(store), ROWS)


WORKER = """
import sys
from pathlib import Path
import numpy as np
from fastcore.candles import CandleStore
from fastcore.records import Records
from fastcore.sql import Catalog, run_query

folder, worker = Path(sys.argv[1]), int(sys.argv[2])
store, rows = CandleStore(folder / "candles", Records(folder / "records.sqlite")), np.load(folder / "rows.npy")
for batch in range(worker, 2000, 8):
    store.add("X", "A-USD", "1m", rows[batch::2000])  # fifty rows, spread over three months
    print(batch, flush=True)
    view = store.view()
    seen = view.read(view.series()[0])
    assert len(seen) % 50 == 0 and (seen == rows[np.searchsorted(rows[:, 0], seen[:, 0])]).all()
    if batch // 8 % 10 == worker % 4:
        sql = "SELECT count(*), count(DISTINCT time) FROM candles"
        ((count, distinct),) = run_query(sql, Catalog.of_view(view)).rows
        assert count == distinct >= len(seen) and count % 50 == 0
sys.stdin.read()
"""


def test_four_processes_import_and_query_and_are_killed_at_random(tmp_path):
    rows, chance, acknowledged = walk(every(MINUTE, "2024-01-01", 100_000)), random.Random(1), set()
    np.save(tmp_path / "rows.npy", rows)
    for group in ((0, 1, 2, 3), (4, 5, 6, 7)):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
        options["env"] = os.environ | {"TMPDIR": str(tmp_path)}
        workers = [subprocess.Popen([sys.executable, "-c", WORKER, tmp_path, str(n)], **options) for n in group]
        try:
            for worker in workers:
                acknowledged |= {int(worker.stdout.readline()) for _ in range(5)}
            for worker in workers:
                time.sleep(chance.uniform(0, 0.15))
                worker.kill()
        finally:
            for worker in workers:
                worker.kill()
                acknowledged |= set(map(int, worker.stdout.read().split()))
                worker.communicate()
        assert [worker.returncode for worker in workers] == [-signal.SIGKILL] * 4
    store = open_store(tmp_path)
    store.sweep(grace_seconds=0)
    kept = stored(store)
    places = np.searchsorted(rows[:, 0], kept[:, 0])
    batches, sizes = np.unique(places % 2000, return_counts=True)
    assert_array_equal(kept, rows[np.unique(places)])
    assert set(sizes) == {50}
    assert acknowledged <= set(batches)
    assert len(files(tmp_path)) == 3
