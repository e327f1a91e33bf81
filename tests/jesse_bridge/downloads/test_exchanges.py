"""What every downloader does, and the exchanges, against loopback copies of the services."""

import json
import subprocess
import sys
import threading
import time
from email.utils import formatdate
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastcore.errors import Cancelled
from fastcore.times import DAY_MS, MINUTE_MS, date_ms
from jesse_bridge.downloads import binance_archive, coverage, driver_process, pages, web
from jesse_bridge.downloads.drivers import _TIMEFRAMES
from jesse_bridge.downloads.exchanges import EXCHANGES
from jesse_bridge.downloads.latest import latest_candles
from tests.support.downloads import (
    HOUR_MS,
    START,
    as_driver_gives,
    candles_at,
    case_for,
    minutes_from,
)
from tests.support.exchanges import Answer, LoopbackExchange, checksum_line, zipped

ONE_PER_DRIVER = [name for name in EXCHANGES if "Testnet" not in name and "USDC" not in name]
quick = pytest.mark.usefixtures("hurried")


span_lists = (
    st.lists(st.integers(0, 60), unique=True).map(sorted).map(lambda e: list(zip(e[::2], e[1::2], strict=False)))
)


@settings(derandomize=True, deadline=None)
@given(span_lists, st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60))), st.integers(1, 20))
def test_span_arithmetic_agrees_with_sets(spans, removed, size):
    def points(some):
        return [point for start, end in some for point in range(start, end)]

    assert points(pages.subtract(spans, removed)) == sorted(set(points(spans)) - set(points(removed)))
    assert np.flatnonzero(pages.inside(np.arange(61), spans)).tolist() == points(spans)
    assert pages.runs(np.array(points(spans)), 1) == spans
    windows = list(pages.windows(spans, size))
    assert set(points(windows)) >= set(points(spans))
    assert all(end - start <= size for start, end in windows)
    assert len(points(windows)) == len(set(points(windows)))


def test_every_driver_that_jesse_ships_is_offered(tmp_path):

    code = "from jesse.modes.import_candles_mode.drivers import historical_provider_names as n; print(*n, sep='|')"
    shipped = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert sorted(shipped.stdout.strip().split("|")) == EXCHANGES


@quick
@pytest.mark.parametrize("name", EXCHANGES)
def test_each_exchange_pages_from_the_listing_to_the_last_finished_candle(cache, server, name):
    count = 700 if name == "Kraken Pro Spot" else 4500
    listed = minutes_from(START + 437 * MINUTE_MS, count)
    server.candles["BTC-USD"] = np.delete(listed, np.r_[10, 200:450], axis=0)
    server.now_ms = int(listed[-1, 0]) + 30_000
    rows = cache.fill(name, START - 400 * DAY_MS, START + 30 * DAY_MS)
    delayed = 30 if name.startswith("Massive") else 0
    assert_array_equal(rows, as_driver_gives(name, server.candles["BTC-USD"][: -1 - delayed]))
    assert len(server.requests) < 45  # paging through 400 empty days would take hundreds
    assert cache.download.added == len(rows)
    assert cache.series.closes == (name in ("Massive Stocks", "Massive Indices", "Massive Futures"))


@quick
@pytest.mark.parametrize("name", [name for name in ONE_PER_DRIVER if not name.startswith("Massive")])
def test_the_driver_takes_every_timeframe_that_is_offered(cache, server, name):
    minutes = server.candles["BTC-USD"] = minutes_from(START, 1440)
    server.now_ms = START + DAY_MS + MINUTE_MS
    for timeframe in _TIMEFRAMES[name.split()[0]].split()[1:]:
        rows = cache.fill(name, START, START + DAY_MS, timeframe=timeframe)
        assert_array_equal(rows[:, 3], minutes[:, 3].reshape(-1, cache.series.minutes).max(axis=1))
    assert "Use one of 1m" in cache.fails(name, START, START + DAY_MS, timeframe="45m").message


@quick
@pytest.mark.parametrize("name", [*ONE_PER_DRIVER, "Yahoo", "Alpha Vantage"])
def test_each_service_outlasts_passing_faults_and_names_lasting_ones(cache, server, monkeypatch, name):
    arguments, expected = case_for(server, name)
    for fault, words in [(451, "blocks your region"), (503, "HTTP 503"), (429, "rate limit"), ("cut", "cut short")]:
        server.faults = [fault] * 20
        error = cache.fails(*arguments)
        assert (error.code, words in error.message) == ("exchange_error", True), error.message
        assert all(way in error.message for way in ('"file"', '"jesse_db"', '"yahoo"'))
        assert len(server.requests) == {451: 1, 429: web.RATE_LIMITED_ATTEMPTS}.get(fault, web.ATTEMPTS)
    server.faults = ["cut", "half", 502, 429]
    assert_array_equal(cache.fill(*arguments), expected)
    monkeypatch.setattr(web, "SILENCE_SECONDS", 0.3)
    server.faults = ["stall"]
    assert_array_equal(cache.fill(*arguments, replace=True), expected)
    assert server.stalled.is_set()


@quick
@pytest.mark.parametrize("name", ONE_PER_DRIVER)
def test_one_wrongly_empty_page_loses_nothing(cache, server, name):
    arguments, expected = case_for(server, name)
    cache.fill(name, START, START + 100 * MINUTE_MS)
    server.faults = ["empty"]
    assert_array_equal(cache.fill(*arguments), expected)
    assert not server.faults


@quick
@pytest.mark.parametrize("name", [name for name in ONE_PER_DRIVER if not name.startswith(("Apex", "Massive"))])
def test_an_unknown_symbol_is_named(cache, name):
    error = cache.fails(name, START, START + HOUR_MS, "BTX-USD")
    assert (error.code, "does not know BTX-USD" in error.message) == ("not_found", True), error.message


@quick
def test_hyperliquids_mixed_case_names_are_found(cache, server):
    server.candles = {"kPEPE-USD": server.candles["BTC-USD"]}
    assert len(cache.fill("Hyperliquid Perpetual", START, START + HOUR_MS, "KPEPE-USD")) == 60


@quick
@pytest.mark.parametrize(
    ("name", "kept"), [("Gate Spot", 10_000), ("Hyperliquid Perpetual", 5000), ("Kraken Pro Spot", 720)]
)
def test_an_exchange_that_forgets_old_candles_gives_the_rest_and_says_so(cache, server, name, kept):
    server.candles["BTC-USD"] = minutes_from(START, 12_000)
    server.now_ms = START + 12_000 * MINUTE_MS + 5000
    rows = cache.fill(name, START, server.now_ms)
    assert kept - 12 <= len(rows) <= kept
    assert f"newest {kept:,} candles" in cache.notes


@quick
def test_a_rate_limit_inside_a_successful_reply_is_waited_out(cache, server):
    cache.fill("Kraken Pro Spot", START, START + HOUR_MS)
    server.faults = [Answer({"error": ["EGeneral:Too many requests"]})] * 5
    assert len(cache.fill("Kraken Pro Spot", START, START + 2 * HOUR_MS)) == 120


@quick
def test_only_what_is_missing_is_asked_for(cache, server, monkeypatch):
    rows = server.candles["BTC-USD"] = np.delete(minutes_from(START, 6000), np.r_[5, 300:310], axis=0)
    server.now_ms = START + 30 * DAY_MS
    cache.store.add("Binance Spot", "BTC-USD", "1m", rows[rows[:, 0] >= START + 1000 * MINUTE_MS])
    whole = "Binance Spot", START - 9 * DAY_MS, START + 9 * DAY_MS
    assert_array_equal(cache.fill(*whole), rows)
    asked = [int(request.query["startTime"]) for request in server.requests if request.query["interval"] == "1m"]
    assert not [start for start in asked if START + 1000 * MINUTE_MS <= start < START + 6000 * MINUTE_MS]
    assert cache.download.added == 989
    cache.fill(*whole)
    assert not server.requests

    # A day later only the empty answers are doubted: an outage looks the same.
    monkeypatch.setattr(coverage, "now_ms", lambda: pages.now_ms() + DAY_MS + 1)
    cache.fill("Binance Spot", START, START + 6000 * MINUTE_MS)
    assert not server.requests
    server.candles["BTC-USD"] = np.vstack([rows, minutes_from(START + 8 * DAY_MS, 5)])
    assert_array_equal(cache.fill(*whole), server.candles["BTC-USD"])


@quick
def test_a_candle_that_was_unfinished_is_fetched_later_with_its_final_values(cache, server):
    server.now_ms = START + 10 * MINUTE_MS + 500
    assert len(cache.fill("Binance Spot", START, START + DAY_MS)) == 9  # the tenth closed only half a second ago
    server.now_ms += HOUR_MS + 5000
    assert_array_equal(cache.fill("Binance Spot", START, START + DAY_MS), server.candles["BTC-USD"][:70])


@quick
def test_impossible_candles_are_reported_and_the_rest_of_their_page_is_kept(cache, server):
    rows = server.candles["BTC-USD"]
    rows[7, 3] = 1.0
    assert_array_equal(cache.fill("Bybit Spot", START, START + DAY_MS), np.delete(rows, 7, axis=0))
    assert list(cache.download.refused) == [rows[7, 0]]
    assert "high is below" in cache.download.refused[rows[7, 0]]


@quick
def test_what_arrived_before_a_failure_is_kept(cache, server):
    server.faults = [None, None, 451]
    cache.fails("Bybit Spot", START, START + DAY_MS)
    assert cache.download.added == 400
    assert_array_equal(cache.fill("Bybit Spot", START, START + DAY_MS), server.candles["BTC-USD"])
    assert int(server.requests[0].query["start"]) == START + 400 * MINUTE_MS


def test_requests_keep_to_the_drivers_pace(cache, server):
    cache.fill("Coinbase Spot", START, START + 700 * MINUTE_MS)
    assert len(server.requests) == 3
    assert server.requests[-1].at - server.requests[0].at > 1.0  # 1.5 requests a second


@quick
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed(cache, server, as_date):
    wait = formatdate(server.now / 1000 + 1, usegmt=True) if as_date else "1"
    server.faults = [Answer({"code": -1003}, 429, {"Retry-After": wait})]
    cache.fill("Binance Spot", START, START + HOUR_MS)
    assert [later.at - earlier.at >= 1 for earlier, later in pairwise(server.requests)] == [True]


@quick
def test_a_ban_is_reported_at_once_and_not_tested_by_the_next_call(cache, server):
    server.faults = [Answer({"code": -1003}, 418, {"Retry-After": "3600"})]
    assert cache.fails("Binance Spot", START, START + HOUR_MS).detail["retry_after_seconds"] > 3500
    assert "no more requests" in cache.fails("Binance Spot", START, START + HOUR_MS).message
    assert not server.requests


@quick
def test_cancelling_interrupts_a_stalled_request_and_keeps_what_had_arrived(cache, server):
    server.faults = [None, "stall"]
    threading.Thread(target=lambda: server.stalled.wait(60) and cache.progress.cancel(), daemon=True).start()
    with pytest.raises(Cancelled):
        cache.fill("Bybit Spot", START, START + 700 * MINUTE_MS)
    assert time.monotonic() - server.requests[-1].at < web.SILENCE_SECONDS
    assert (cache.download.added, cache.progress.done, cache.progress.total) == (200, 200, 700)


@quick
def test_a_service_that_is_unreachable_too_slow_or_too_wordy_is_named(cache, server, monkeypatch, dead_endpoint):
    arguments = "Bybit Spot", START, START + HOUR_MS
    monkeypatch.setattr(web, "MAX_REPLY_BYTES", 1000)
    assert "in one reply" in cache.fails(*arguments).message
    server.endpoints, live = {"*": dead_endpoint}, server.endpoints
    assert "cannot be reached" in cache.fails(*arguments).message
    monkeypatch.setattr(web, "REPLY_SECONDS", 0.1)
    server.endpoints, server.faults = live, ["stall"] * web.ATTEMPTS
    assert "to send one reply" in cache.fails(*arguments).message


@quick
def test_a_long_leap_is_doubted_a_day_later(cache, server, monkeypatch):
    arguments = "Bybit Spot", START - 5 * DAY_MS, START + HOUR_MS
    cache.fill(*arguments)
    cache.fill(*arguments)
    assert not server.requests
    server.candles["BTC-USD"] = np.vstack([minutes_from(START - 4 * DAY_MS, 5), server.candles["BTC-USD"]])
    monkeypatch.setattr(coverage, "now_ms", lambda: pages.now_ms() + DAY_MS + 1)
    assert len(cache.fill(*arguments)) == 65


@quick
def test_a_dead_driver_process_is_replaced(cache):
    cache.fill("Bybit Spot", START, START + HOUR_MS)
    for idle in driver_process._idle:
        idle.close()
        idle._process.wait(60)
    assert len(cache.fill("Bybit Spot", START, START + 2 * HOUR_MS)) == 120


@quick
def test_the_closest_endpoint_wins_and_takes_hard_coded_urls_too(cache, server):
    with LoopbackExchange({}) as other:
        server.endpoints = {"*": other.url, "bitfinex": server.url + "/"}
        assert len(cache.fill("Bitfinex Spot", START, START + HOUR_MS)) == 60
    assert not other.requests
    assert server.requests[0].path == "/v2/conf/pub:list:pair:exchange"


@quick
def test_a_desk_polls_finished_candles_with_one_request(server):
    rows = server.candles["BTC-USD"]
    server.now_ms = START + 5 * MINUTE_MS + 30_000
    assert_array_equal(latest_candles("Binance", "btc/usd", START + 2 * MINUTE_MS, server.endpoints), rows[2:5])
    assert not len(latest_candles("Binance", "btc/usd", START + 5 * MINUTE_MS, server.endpoints))
    server.now_ms += MINUTE_MS
    assert_array_equal(latest_candles("Binance", "btc/usd", START + 5 * MINUTE_MS, server.endpoints), rows[5:6])
    assert len(server.requests) == 3


RECORDED = [
    (
        "binance/spot_BTCUSDT_1m.json",
        "Binance Spot",
        "1m",
        [1588740120000, 9033.34, 9033.15, 9039.99, 9032.75, 31.192968],
    ),
    (
        "binance/futures_BTCUSDT_1d.json",
        "Binance Perpetual Futures",
        "1D",
        [1567900800000, 10000, 10391.63, 10412.65, 10000, 3096.291],
    ),
    (
        "bitfinex/tETHUSD_1m_sparse.json",
        "Bitfinex Spot",
        "1m",
        [1577239260000, 126.34, 126.33868315, 126.34, 126.33868315, 13.0799035],
    ),
    (
        "bitfinex/tBTCUSD_1m_outage.json",
        "Bitfinex Spot",
        "1m",
        [1546855200000, 4102.6, 4106.7, 4107.7, 4102.6, 5.54790366],
    ),
    (
        "bybit/v5_linear_BTCUSDT_1d_TESTNET.json",
        "Bybit USDT Perpetual",
        "1D",
        [1694649600000, 26210, 26268.2, 26527.2, 26125.8, 11185.573],
    ),
    (
        "coinbase/advanced_BTC-USD_1h.json",
        "Coinbase Spot",
        "1h",
        [1712192400000, 66312.4, 66181.6, 66331.99, 66055.14, 355.82896243],
    ),
    (
        "gate/futures_BTC_USDT_1m.json",
        "Gate USDT Perpetual",
        "1m",
        [1774795440000, 66510.4, 66539.3, 66539.3, 66510.3, 243070],
    ),
    (
        "gate/spot_BTC_USDT_1d.json",
        "Gate Spot",
        "1D",
        [1766361600000, 88655.4, 88622.1, 90586.3, 87899.6, 901846017.1706855],
    ),
    (
        "hyperliquid/candleSnapshot_kPEPE_1h.json",
        "Hyperliquid Perpetual",
        "1h",
        [1684699200000, 0.001601, 0.001604, 0.001616, 0.001601, 520665683],
    ),
]


@quick
@pytest.mark.parametrize(("file", "name", "timeframe", "expected"), RECORDED)
def test_recorded_replies_are_read_to_their_values(cache, server, real_data, file, name, timeframe, expected):
    server.now_ms = expected[0] + 2 * DAY_MS
    listing = [None] if name.startswith(("Bitfinex", "Hyperliquid")) else []
    server.faults = [*listing, Answer((real_data / "responses" / file).read_bytes())]
    assert_allclose(cache.fill(name, expected[0], expected[0] + 1, timeframe=timeframe), [expected], rtol=1e-15)


@quick
def test_recorded_errors_are_told_apart(cache, server, real_data):
    for file, code in [("error_contract_not_found", "not_found"), ("error_range_too_broad", "exchange_error")]:
        server.faults = [Answer((real_data / f"responses/gate/{file}.json").read_bytes(), 400)]
        assert cache.fails("Gate USDT Perpetual", START, START + HOUR_MS).code == code


def api_requests(server):
    return [request for request in server.requests if not request.path.startswith("/data/")]


@quick
@pytest.mark.parametrize("name", ["Binance Spot", "Binance Perpetual Futures"])
def test_binance_takes_finished_months_from_archives_and_the_rest_from_the_api(cache, server, name):
    start = date_ms("2024-12-29")  # spot files change to microseconds with the new year
    rows = server.candles["BTC-USD"] = minutes_from(start, 34 * 1440 + 500)
    server.archives["BTC-USD"] = np.delete(rows, np.r_[9000:9900], axis=0)
    server.now_ms = int(rows[-1, 0]) + 2 * MINUTE_MS
    assert_array_equal(cache.fill(name, start + DAY_MS, server.now_ms - MINUTE_MS * 2 + 1, archive=True), rows[1440:])
    assert [int(request.query["startTime"]) for request in api_requests(server)] == [
        rows[9000, 0],
        date_ms("2025-02-01"),
    ]
    assert server.requests[0].path.startswith("/data/spot/" if name == "Binance Spot" else "/data/futures/um/")


@quick
def test_a_bad_archive_is_never_stored(cache, server, monkeypatch):
    rows = server.archives["BTC-USD"] = server.candles["BTC-USD"] = minutes_from(START, 1440)
    server.now_ms = START + 60 * DAY_MS
    monkeypatch.setattr(binance_archive, "MAX_UNPACKED_BYTES", 2**20)
    wrong, huge, junk = zipped("a.csv", f"{START},1,1,1,1,1\n"), zipped("a.csv", "1" * 2**21), b"not a zip"
    cases = {
        "checksum": [Answer(checksum_line(b"other")), Answer(wrong)] * web.ATTEMPTS,
        "unpacks to over": [Answer(checksum_line(huge)), Answer(huge)],
        "no table": [Answer(checksum_line(junk)), Answer(junk)],
        "region": [451],
        "HTTP 503": [503] * web.ATTEMPTS,
    }
    for words, server.faults in cases.items():
        assert_array_equal(cache.fill("Binance Spot", START, START + DAY_MS, archive=True, replace=True), rows)
        assert words in cache.notes
        assert api_requests(server)
    server.faults = ["cut", None, "half"]
    assert_array_equal(cache.fill("Binance Spot", START, START + DAY_MS, archive=True, replace=True), rows)
    assert not api_requests(server)


@pytest.mark.parametrize("folder", ["binance_spot_ms", "binance_spot_us", "binance_futures_header"])
def test_binances_real_files_are_parsed(real_data, folder):
    file = next((real_data / "files" / folder).iterdir())
    expected = json.loads((real_data / "files/expected.json").read_text())
    expected = expected.get("files", expected)[f"{folder}/{file.name}"]
    rows = binance_archive._parse(file.read_bytes())
    assert len(rows) == expected["rows"]
    assert rows[0].tolist() == [
        expected["first"][key] for key in ("timestamp", "open", "close", "high", "low", "volume")
    ]


@quick
def test_binance_takes_days_from_archives_until_their_month_is_published(cache, server):
    rows = candles_at(date_ms("2025-01-30") + HOUR_MS * np.arange(4 * 24 + 5))
    server.candles["BTC-USD"] = server.archives["BTC-USD"] = rows
    server.now_ms, server.months_late = int(rows[-1, 0]) + HOUR_MS + MINUTE_MS, 5 * DAY_MS
    stored = cache.fill("Binance Spot", int(rows[0, 0]), int(rows[-1, 0]) + 1, timeframe="1h", archive=True)
    assert_array_equal(stored, rows)
    assert [int(request.query["startTime"]) for request in api_requests(server)] == [date_ms("2025-02-03")]


@quick
def test_a_blocked_api_leaves_what_the_archives_had_and_names_the_rest(cache, server):
    rows = server.candles["BTC-USD"] = candles_at(START + HOUR_MS * np.arange(72))
    server.archives["BTC-USD"] = np.delete(rows, 30, axis=0)
    server.now_ms, server.api_blocked = START + 90 * DAY_MS, True
    for _ in range(2):
        assert len(cache.fill("Binance Spot", START, START + 3 * DAY_MS, timeframe="1h", archive=True)) == 71
        assert "451" in cache.download.shortfall
        assert "1 candle(s) are missing: 2024-03-05T06:00:00Z to 2024-03-05T07" in cache.download.shortfall
    later = START + 40 * DAY_MS
    assert "region" in cache.fails("Binance Spot", later, later + DAY_MS, timeframe="1h", archive=True).message
    server.api_blocked = False
    assert_array_equal(cache.fill("Binance Spot", START, START + 3 * DAY_MS, timeframe="1h", archive=True), rows)


@quick
def test_a_volume_that_lighter_leaves_out_is_zero(cache, server):
    server.candles["BTC-USD"][::3, 5] = 0
    arguments, expected = case_for(server, "Lighter Perpetual")
    assert_array_equal(cache.fill(*arguments), expected)
