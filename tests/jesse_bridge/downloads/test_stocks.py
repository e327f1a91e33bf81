"""Yahoo and Alpha Vantage against loopback copies of them."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastcore.times import DAY_MS, MINUTE_MS, date_ms
from jesse_bridge.downloads import pages
from tests.support.candles import sessions, stale, walk
from tests.support.downloads import (
    HOUR_MS,
    START,
    candles_at,
    case_for,
    local_ms,
    weekdays,
)
from tests.support.exchanges import Answer

pytestmark = pytest.mark.usefixtures("hurried")


@pytest.mark.parametrize(
    ("symbol", "zone", "clock"),
    [
        ("AAPL", "America/New_York", "09:30"),
        ("^AXJO", "Australia/Sydney", "10:00"),
        ("USDJPY=X", "Europe/London", "00:00"),
    ],
)
def test_yahoos_daily_bars_keep_their_markets_date_and_todays_is_left_out(cache, server, symbol, zone, clock):
    days = weekdays("2024-03-04", 30)  # clocks change in all three zones
    server.zone, served = zone, candles_at(local_ms(days, [clock], zone))
    served[3, 1:] = np.nan
    server.candles[symbol], server.now_ms = served, int(local_ms(days[-1:], ["15:00"], zone)[0])
    expected = np.delete(candles_at([date_ms(day) for day in days]), [3, -1], axis=0)
    assert_array_equal(cache.fill("Yahoo", START - 900 * DAY_MS, START + 99 * DAY_MS, symbol, "1D"), expected)
    assert cache.series.closes
    assert not cache.download.refused


def test_a_midnight_that_yahoo_puts_an_hour_early_keeps_its_date(cache, server):
    days = weekdays("2024-03-04", 10)
    server.zone, server.now_ms = "America/Sao_Paulo", date_ms("2024-04-01")
    server.candles["ACME.SA"] = candles_at(np.array(local_ms(days, ["00:00"], server.zone)) - HOUR_MS)
    stored = cache.fill("Yahoo", date_ms("2024-03-01"), date_ms("2024-04-01"), "ACME.SA", "1D")
    assert stored[:, 0].tolist() == [date_ms(day) for day in days]


def test_yahoos_minutes_keep_to_its_limits_and_leave_out_the_live_quote(cache, server):
    server.now_ms = now = pages.now_ms()
    rows = candles_at(now // HOUR_MS * HOUR_MS - HOUR_MS * np.arange(40 * 24, 0, -1))
    server.candles["CL=F"] = np.vstack([rows, candles_at([now // MINUTE_MS * MINUTE_MS - 45 * MINUTE_MS + 7000])])
    stored = cache.fill("Yahoo", now - 50 * DAY_MS, now, "CL=F")
    assert_array_equal(stored, rows[-len(stored) :])
    assert len(stored) >= 30 * 24 - 3
    assert "for 30 days" in cache.notes
    assert not cache.download.refused


def test_yahoo_has_nothing_before_the_listing_and_names_an_unknown_symbol(cache, server):
    case_for(server, "Yahoo")
    assert not len(cache.fill("Yahoo", START - 90 * DAY_MS, START - 60 * DAY_MS, "AAPL", "1D"))
    assert cache.fails("Yahoo", START, START + DAY_MS, "A/../B?x", "1D").code == "not_found"
    assert server.requests[0].query.keys() == {"period1", "period2", "interval", "includePrePost"}


def test_prices_from_after_a_split_are_not_joined_to_those_from_before(cache, server):
    arguments, expected = case_for(server, "Yahoo")
    cache.fill("Yahoo", START, START + 3 * DAY_MS, "AAPL", "1D")
    assert len(cache.fill("Yahoo", START, START + 5 * DAY_MS, "AAPL", "1D")) == 5
    server.candles["AAPL"][:, 1:5] /= 4
    assert "split" in cache.fails(*arguments).message
    assert "split" in cache.fails("Yahoo", START + 2 * DAY_MS, *arguments[2:], replace=True).message
    assert_array_equal(cache.fill(*arguments, replace=True)[:, 1:5], expected[:, 1:5] / 4)


def test_alpha_vantage_pages_by_month_in_new_york_time(cache, server):
    rows = server.candles["IBM"] = candles_at(local_ms(weekdays("2024-02-26", 30), ["10:00", "11:00", "15:00"]))
    server.now_ms = date_ms("2024-06-01")
    assert_array_equal(cache.fill("Alpha Vantage", date_ms("2024-02-20"), date_ms("2024-04-20"), "IBM", "1h"), rows)
    assert [request.query["month"] for request in server.requests] == ["2024-02", "2024-03", "2024-04"]


def test_a_free_alpha_vantage_key_gives_what_it_can_and_a_paid_one_the_rest(cache, server):
    rows = server.candles["IBM"] = server.candles["USDJPY=X"] = candles_at([*map(date_ms, weekdays("2023-01-02", 150))])
    arguments = "Alpha Vantage", date_ms("2023-01-01"), date_ms("2024-01-01")
    server.paid_plan = False
    assert_array_equal(cache.fill(*arguments, "IBM", "1D"), rows[-100:])
    assert "newest 100 days" in cache.notes
    assert "paid plan" in cache.fails(*arguments, "IBM", "1h").message
    assert_array_equal(cache.fill(*arguments, "USDJPY=X", "1D")[:, :5], rows[:, :5])
    server.paid_plan = True
    assert_array_equal(cache.fill(*arguments, "IBM", "1D"), rows)
    assert cache.fails(*arguments, "NONE", "1D").code == "not_found"


@pytest.mark.parametrize(
    ("folder", "timeframe", "expected"),
    [
        ("daily", "1D", [date_ms("2025-10-30"), 271.99, 271.4, 274.14, 268.48, 56447186]),
        ("hourly", "1h", [date_ms("2025-10-30") + 19 * HOUR_MS, 271.0884, 271.1184, 271.5979, 270.7337, 11077995]),
    ],
)
def test_alpha_vantages_real_replies_are_read(cache, server, real_data, folder, timeframe, expected):
    server.now_ms = date_ms("2025-12-01")
    server.faults = [Answer((real_data / "stocks" / folder / "daily_prices_AAPL.json").read_bytes())]
    assert cache.fill("Alpha Vantage", expected[0], expected[0] + 1, "AAPL", timeframe).tolist() == [expected]


def test_keys_reach_no_log_and_no_error(cache, server, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    echoes = [
        ("Alpha Vantage", Answer({"Information": f"Your API key {server.key} has a limit of 25 requests per day."})),
        ("Alpha Vantage", Answer({"Information": f"{'.' * 230}{server.key} is suspended."})),
        ("Massive Stocks", Answer({"error": f"Unknown API Key {server.key}"}, 401)),
    ]
    for name, echo in echoes:
        server.faults = [echo]
        error = cache.fails(name, START, START + DAY_MS, "AAPL")
        assert server.key[:8] not in f"{error.message}{error.detail}{caplog.text}"
        assert server.key in str(server.requests)
    monkeypatch.delenv("ALPHAVANTAGE_API_KEY")
    monkeypatch.delenv("ALPHA_VANTAGE_API_KEY", raising=False)
    assert "ALPHAVANTAGE_API_KEY" in cache.fails("Alpha Vantage", START, START + DAY_MS, "AAPL").message


def test_a_bar_that_yahoo_gave_as_null_is_asked_for_again(cache, server):
    arguments, expected = case_for(server, "Yahoo")
    whole = server.candles["AAPL"].copy()
    server.candles["AAPL"][[2, 9], 1:], server.candles["AAPL"][6, 2] = np.nan, np.nan
    assert len(cache.fill(*arguments)) == 7
    server.candles["AAPL"] = whole
    assert_array_equal(cache.fill(*arguments), expected)
    cache.fill(*arguments)
    assert not server.requests


def test_all_of_yahoos_history_comes_in_requests_of_under_a_century(cache, server):
    arguments, expected = case_for(server, "Yahoo")
    assert_array_equal(cache.fill("Yahoo", date_ms("1900-01-01"), *arguments[2:]), expected)


def test_a_range_that_misses_the_open_or_close_is_widened_and_counted(cache, server):
    arguments, expected = case_for(server, "Yahoo")
    served = server.candles["AAPL"]
    served[1, 2] = expected[1, 2] = expected[1, 3] = served[1, 3] + 0.5
    served[4, 1] = expected[4, 1] = expected[4, 4] = served[4, 4] - 0.5
    served[7, 2] *= 100
    assert_array_equal(cache.fill(*arguments), np.delete(expected, 7, axis=0))
    assert (list(cache.download.mended.values()), len(cache.download.refused)) == ([2], 1)


def test_yahoos_stale_currency_closes_are_repaired_even_one_day_at_a_time(cache, server):
    true = walk(sessions("2024-01-01", "2024-04-30", 1440))
    server.zone, server.instrument, server.candles["EURUSD=X"] = "UTC", "CURRENCY", stale(true)
    for now, last_known in (("2024-03-30", "2024-03-28"), ("2024-04-01", "2024-03-29"), ("2024-04-02", "2024-04-01")):
        server.now_ms = date_ms(now) + 12 * HOUR_MS
        stored = cache.fill("Yahoo", date_ms("2024-01-01"), server.now_ms, "EURUSD=X", "1D")
        assert_array_equal(stored, true[true[:, 0] <= date_ms(last_known)])


def test_adjusted_prices_come_on_request_and_never_join_raw_ones(cache, server):
    arguments, expected = case_for(server, "Yahoo")
    server.dividend_factor = 0.995
    assert_array_equal(cache.fill(*arguments), expected)
    assert "on_conflict='replace'" in cache.fails(*arguments, adjust=True).message
    assert_allclose(cache.fill(*arguments, adjust=True, replace=True), expected * [1, *[0.995] * 4, 1], rtol=1e-12)

    server.splits = {"2024-03-08": 4, "2031-01-01": 2}
    server.candles["AAPL"][:4] *= [1, 4, 4, 4, 4, 0.25]
    assert_array_equal(cache.fill("Alpha Vantage", *arguments[1:], adjust=True), expected)
