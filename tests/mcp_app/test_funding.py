"""Funding from files and exchanges, as a client imports, lists and queries it."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastcore.candles import load_markets
from fastcore.times import DAY_MS, date_ms, iso_time
from tests.support.clients import configure
from tests.support.downloads import HOUR_MS, candles_at, hurried  # noqa: F401
from tests.support.exchanges import Answer, LoopbackExchange

START = date_ms("2024-01-01")
PERPETUAL = "Binance Perpetual Futures"
FUNDING = {"kind": "funding", "exchange": "Binance", "symbol": "BTC-USDT"}
pytestmark = pytest.mark.usefixtures("hurried")


def events_at(hours):
    rates = np.random.default_rng(0).normal(4e-5, 8e-5, len(hours)).round(8)
    return np.column_stack([START + HOUR_MS * np.asarray(hours), rates])


# Every 8 hours, then hourly, then every 4 hours.
EVENTS = events_at(np.r_[0:240:8, 240:1500, 1500:2184:4])
SHORT = events_at(np.r_[0:240:8])


def lines(header, row, events=SHORT):
    return "\n".join([*filter(None, [header]), *(row(int(ms), rate) for ms, rate in events.tolist())])


def plain(events):
    return lines("timestamp,rate", "{},{}".format, events)


def records(record):
    return [record(int(ms) + 429, rate) for ms, rate in SHORT.tolist()]


def queried(client, **arguments):
    sql = "SELECT list(timestamp ORDER BY time), list(rate ORDER BY time) FROM funding"
    return np.array(client.ok("candles_query", sql=sql, **arguments)["rows"][0], dtype=float).T


@pytest.fixture
def importing(client, workspace):
    def run(text, how="ok", **arguments):
        (workspace / "rates").write_text(text)
        return getattr(client, how)("candles_import", **FUNDING | {"path": "rates"} | arguments)

    return run


@pytest.fixture
def server(workspace):
    with LoopbackExchange({}, now_ms=START + 200 * DAY_MS) as exchange:
        exchange.funding = {"BTC-USDT": EVENTS, "kPEPE-USD": EVENTS}
        configure(workspace, endpoints=exchange.endpoints)
        yield exchange


LAYOUTS = {
    "no header": lines("", "{},{}".format),
    "archive": lines("calc_time,funding_interval_hours,last_funding_rate", lambda ms, r: f"{ms + 2},8,{r:.6E}"),
    "web page": lines(
        "Time,Contracts,Funding Interval,Funding Rate",
        lambda ms, r: f"{iso_time(ms)[:19].replace('T', ' ')},BTCUSDT Perpetual,8h,{r * 100:.6f}%",
        SHORT[::-1],
    ),
    "spreadsheet": lines("Funding\n\nDate;Rate (%)", lambda ms, r: f"{iso_time(ms)};{r * 100:.6f}".replace(".", ",")),
    "minus signs": lines("time,rate", lambda ms, r: f"{ms},{r:.10f}".replace("-", "\u2212")),
    "accounting": lines("time,rate", lambda ms, r: f"{ms},({-r:.10f})" if r < 0 else f"{ms},{r:.10f}"),
    "freqtrade": json.dumps(records(lambda ms, r: [ms, r, 0, 0, 0, 0])),
    "freqtrade's grid": lines(
        "date,open,high,low,close,volume",
        lambda ms, r: "\n".join(f"{ms + h * HOUR_MS},{0 if h else r},0,0,0,0" for h in range(8)),
    ),
    "bybit": json.dumps(
        {"result": {"list": records(lambda ms, r: {"fundingRate": str(r), "fundingRateTimestamp": str(ms)})[::-1]}}
    ),
    "okx": json.dumps(
        records(lambda ms, r: {"instId": "BTC-USDT-SWAP", "fundingRate": 1, "realizedRate": r, "fundingTime": ms})
    ),
    "ccxt": json.dumps(
        records(
            lambda ms, r: {"info": {"symbol": "BTCUSDT"}, "symbol": "BTC/USDT:USDT", "fundingRate": r, "timestamp": ms}
        )
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_gives_its_events_on_the_minute(importing, app, layout):
    data = importing(LAYOUTS[layout])
    assert (data["kind"], data["candles_imported"], data["series"][0]["gap_count"]) == ("funding", 30, 0)
    assert_allclose(app.candles.funding(PERPETUAL, "BTCUSDT"), SHORT, rtol=0, atol=1e-15)
    assert not app.candles.series()


def test_a_heading_that_names_another_unit_is_heeded(importing, app):
    yearly = plain(SHORT * [1, 100]).replace("rate", "rate (annualized %)")
    assert "by the year" in importing(yearly, "fails")["message"]
    importing(plain(SHORT * [1, 10_000]).replace("rate", "rate (bps)"))
    assert_allclose(app.candles.funding(PERPETUAL, "BTC-USDT"), SHORT, rtol=0, atol=1e-15)


def test_unmarked_percent_is_refused_until_the_caller_names_the_unit(importing, app):
    percent = plain(SHORT * [1, 100])
    assert "look like percent" in importing(percent, "fails")["message"]
    assert not app.candles.all_funding()
    importing(percent, columns={"rate_percent": "rate"})
    assert_allclose(app.candles.funding(PERPETUAL, "BTC-USDT"), SHORT, rtol=0, atol=1e-15)
    importing(percent, columns=["timestamp", "rate_fraction"], on_conflict="replace")
    assert_allclose(app.candles.funding(PERPETUAL, "BTC-USDT"), SHORT * [1, 100], rtol=0, atol=1e-15)


@pytest.mark.parametrize(
    ("text", "arguments", "words"),
    [
        (plain(SHORT), {"exchange_type": "spot"}, "spot market pays no funding"),
        (plain(SHORT), {"exchange": "Coinbase"}, "spot market pays no funding"),
        (plain(SHORT), {"kind": "candles"}, "kind='funding'"),
        (plain(SHORT) + f"\n{START - DAY_MS},0.4", {}, "line 32: its rate, 0.4"),
        (plain(SHORT) + f"\n{START - DAY_MS},high", {}, "line 32: its rate, 'high'"),
        (plain(SHORT) + f"\n{START + 5},0.0003", {}, "different funding events"),
        (plain(np.c_[START + HOUR_MS * np.arange(240), SHORT[:, 1].repeat(8)]), {}, "more often than it was paid"),
        (lines("time,open,high,low,close", lambda ms, _: f"{ms},2,4,1,3"), {}, "for candles, leave out kind"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "",
)
def test_what_cannot_be_funding_is_refused_with_the_cause(importing, app, text, arguments, words):
    assert words in importing(text, "fails", **arguments)["message"]
    assert not app.candles.all_funding()


def test_a_gap_or_a_blank_is_reported_and_never_stored_as_zero(importing, client):
    held = np.delete(SHORT, [5, 6, 7, 20], axis=0)
    data = importing(plain(held) + f"\n{SHORT[20, 0]:.0f},")
    assert "lacks about 4 funding event(s) in 2 gap(s)" in data["warnings"][0]
    [listed] = client.ok("candles_available")["funding"]
    assert listed["gaps"] == data["series"][0]["gaps"]
    assert listed["gaps"][0] == {"start": "2024-01-02T08:00:00Z", "end": "2024-01-03T16:00:00Z", "missing": 3}
    assert_array_equal(queried(client), held)
    assert importing(plain(SHORT))["candles_imported"] == 4


def test_the_holdout_and_end_date_hide_later_events(importing, client, workspace):
    configure(workspace, safety={"holdout_start": "2024-01-08"})
    assert importing(plain(SHORT) + f"\n{START + 20 * DAY_MS},faulty")["candles_imported"] == 21
    assert client.ok("candles_available")["funding"][0]["last_event"] == "2024-01-07T16:00:00Z"
    assert_array_equal(queried(client), SHORT[:21])
    assert_array_equal(queried(client, end_date="2024-01-02"), SHORT[:6])
    assert importing(plain(SHORT - [5 * DAY_MS, 0]), "fails", symbol="ETH-USDT")["code"] == "permission_denied"


def test_a_run_gets_what_was_paid_by_its_end_and_keeps_its_digest(importing, app):
    app.store.add(PERPETUAL, "BTC-USDT", "1h", candles_at(START + HOUR_MS * np.arange(240)))

    def market(view):
        return load_markets(view, view.series(), ["1h"], START + 3 * DAY_MS, START + 5 * DAY_MS, 8).markets[0]

    before = market(app.candles)
    importing(plain(SHORT))
    assert_array_equal(market(app.candles).funding, SHORT[7:16])
    assert_array_equal(market(app.store.view(START + 4 * DAY_MS)).funding, SHORT[7:13])
    assert market(app.candles).digest == before.digest
    assert market(app.candles).funding_digest != before.funding_digest


@pytest.mark.parametrize(
    ("exchange", "symbol", "archived", "requests"),
    [
        ("Binance", "BTC-USDT", True, 7),
        ("Binance", "BTC-USDT", False, 6),
        ("Bybit", "BTC-USDT", False, 8),
        ("Hyperliquid", "kPEPE-USD", False, 5),
    ],
)
def test_a_download_pages_through_every_event(client, app, server, exchange, symbol, archived, requests):
    server.months_late = 0 if archived else 900 * DAY_MS
    arguments = FUNDING | {"exchange": exchange, "symbol": symbol, "start_date": "2024-01-01", "end_date": "2024-03-31"}
    data = client.ok("candles_import", **arguments)
    assert (data["candles_imported"], data["series"][0]["gap_count"], len(server.requests)) == (
        len(EVENTS),
        0,
        requests,
    )
    assert_array_equal(app.candles.funding(data["exchange"], symbol), EVENTS)
    server.requests.clear()
    assert client.ok("candles_import", **arguments)["candles_already_stored"] == len(EVENTS)
    assert len(server.requests) <= 2
    assert client.fails("candles_import", **arguments | {"symbol": "NONE-USD"})["code"] == "not_found"


def test_an_interrupted_download_goes_on_and_a_blocked_one_says_what_is_missing(client, app, server):
    dates = {"start_date": "2024-01-01", "end_date": "2024-03-31"}
    server.faults = [None, 429, None, Answer({"retCode": 0, "result": None})]
    assert "shape" in client.fails("candles_import", **FUNDING | dates | {"exchange": "Bybit"})["message"]
    assert client.ok("candles_import", **FUNDING | dates | {"exchange": "Bybit"})["candles_already_stored"] == 400

    server.api_blocked, server.months_late = True, 120 * DAY_MS
    data = client.ok("candles_import", **FUNDING, **dates)
    assert_array_equal(app.candles.funding(PERPETUAL, "BTC-USDT"), EVENTS[EVENTS[:, 0] < date_ms("2024-03-01")])
    assert all(
        words in " ".join(data["warnings"]) for words in ("451", "missing from 2024-03-01T00:00:00Z to 2024-03-31")
    )


def test_a_year_of_real_funding_has_its_published_sums_and_gaps(client, workspace, real_data):
    shutil.copytree(real_data / "funding", workspace / "funding")
    assert client.ok("candles_import", kind="funding", exchange="Binance", path="funding")["series_count"] == 32
    sums = dict(
        client.ok("candles_query", sql="SELECT symbol, round(100 * sum(rate), 2) FROM funding GROUP BY 1")["rows"]
    )
    assert [sums[f"{coin}-USDT"] for coin in ("BTC", "XMR", "XTZ")] == [3.74, 19.75, -12.98]
    listed = client.ok("candles_available")["funding"]
    assert {one["symbol"]: one["missing_events"] for one in listed if one["gaps"]} == {
        "RENDER-USDT": 1000,
        "TON-USDT": 1000,
    }
    assert len(listed) == 32
    for path in (real_data / "funding").iterdir():  # each is refused in percent
        pl.read_parquet(path).with_columns(pl.col("rate") * 100).write_parquet(workspace / "percent.parquet")
        assert "percent" in client.fails("candles_import", **FUNDING, path="percent.parquet")["message"]


@pytest.mark.parametrize(
    ("name", "exchange", "symbol", "count"),
    [
        ("binance/BTCUSDT-fundingRate-2020-01.zip", "Binance", "BTC-USDT", 93),
        ("binance/funding_BTCUSDT.json", "Binance", "BTC-USDT", 50),
        ("bybit/v5_funding_history_BTCUSDT.json", "Bybit", "BTC-USDT", 21),
        ("hyperliquid/fundingHistory_BTC.json", "Hyperliquid", "BTC-USD", 50),
    ],
)
def test_a_recorded_reply_reads_alike_from_a_file_and_from_its_service(
    client, app, workspace, server, real_data, name, exchange, symbol, count
):
    path = shutil.copy(real_data / "responses" / name, workspace)
    data = client.ok("candles_import", kind="funding", exchange="Own", path=path)
    [events] = app.candles.all_funding().values()
    assert (len(events), data["series"][0]["gap_count"], (events[:, 0] % HOUR_MS).any()) == (count, 0, False)

    replies = [real_data / "responses" / each for each in [f"{name}.CHECKSUM"] * name.endswith("zip") + [name]]
    before = {"binance/funding_BTCUSDT.json": [404, 404], "hyperliquid/fundingHistory_BTC.json": [None]}.get(name, [])
    server.funding, server.now_ms = {symbol: np.empty((0, 2))}, None
    server.faults = [*before, *(Answer(reply.read_bytes()) for reply in replies)]
    dates = {f"{edge}_date": time[:10] for edge, time in data["date_range"].items()}
    label = client.ok("candles_import", kind="funding", exchange=exchange, symbol=symbol, **dates)["exchange"]
    assert_array_equal(app.candles.funding(label, symbol), events)
