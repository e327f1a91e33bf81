"""``candles_import`` from exchanges, data services and PostgreSQL, as a client sees it."""

import json
import subprocess
import sys
import time

import psycopg2
import pytest
from numpy.testing import assert_array_equal

from fastcore.times import DAY_MS, MINUTE_MS, date_ms
from jesse_bridge.downloads import jesse_database
from tests.support.downloads import candles_at, hurried, local_ms, minutes_from, weekdays  # noqa: F401
from tests.support.exchanges import LoopbackExchange
from tests.support.postgres import running_postgres

START = date_ms("2024-03-04")
DATES = {"start_date": "2024-03-04", "end_date": "2024-03-05"}
BTC = {"exchange": "Binance", "symbol": "BTCUSDT"}
pytestmark = pytest.mark.usefixtures("hurried")


@pytest.fixture
def server():
    with LoopbackExchange({"BTC-USDT": minutes_from(START, 3 * 1440)}) as exchange:
        yield exchange


@pytest.fixture(autouse=True)
def configured(app, server, monkeypatch):
    def write(**sections):
        app.config_file.write_text(json.dumps({"endpoints": server.endpoints, **sections}))
        assert app.settings.endpoints == server.endpoints

    monkeypatch.delenv("POSTGRES_SCHEMA", raising=False)
    write()
    return write


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as database:
        yield database


def stored(app, symbol="BTC-USDT", exchange=None):
    view = app.store.view()
    return view.read(view.find(exchange, symbol))


def test_a_download_answers_the_contract_and_is_not_repeated(client, app, server):
    data = client.ok("candles_import", **BTC, **DATES)
    assert (data["candles_imported"], data["timeframe"], data["exchange_supported"]) == (2880, "1m", True)
    assert [data["date_range"][edge][:10] for edge in ("start", "end")] == list(DATES.values())
    assert "Binance Perpetual Futures" in json.dumps(data)
    assert_array_equal(stored(app), server.candles["BTC-USDT"][:2880])
    server.requests.clear()
    again = client.ok("candles_import", **BTC, **DATES)
    assert (again["candles_imported"], again["date_range"], server.requests) == (0, data["date_range"], [])


def test_a_start_before_the_listing_moves_to_it(client):
    data = client.ok("candles_import", **BTC, exchange_type="spot", start_date="2010-01-01", end_date="2024-03-04")
    assert data["candles_imported"] == 1440
    assert "before 2024-03-04T00:00:00Z" in " ".join(data["warnings"])


def test_a_blocked_region_names_the_other_ways_and_what_the_archive_gave(client, server):
    server.faults = [451] * 9
    error = client.fails("candles_import", **BTC, **DATES)
    assert error["code"] == "exchange_error"
    assert all(words in error["message"] for words in ("blocks your region", '"file"', '"jesse_db"', '"yahoo"'))
    server.archives, server.faults = server.candles, [None, None, 451]
    data = client.ok("candles_import", **BTC, start_date="2024-03-04", end_date="2024-03-08")
    assert data["candles_imported"] == 3 * 1440
    assert "2,880 candle(s) are missing: 2024-03-07T00:00:00Z to 2024-03-09" in data["warnings"][0]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ({"exchange": "Binanse", "symbol": "BTC-USDT", "source": "exchange"}, "invalid_argument", "'Binance'"),
        ({"exchange": "Binance"}, "invalid_argument", "symbol"),
        ({"exchange": "Binance", "symbol": "AAPL", "source": "exchange"}, "invalid_argument", "BASE-QUOTE"),
        (BTC | {"start_date": "2024-03-05", "end_date": "2024-03-04"}, "invalid_argument", "end_date"),
        (BTC | {"start_date": "2099-01-01"}, "invalid_argument", "future"),
        (BTC | {"start_date": "2020-01-01", "end_date": "2020-01-02"}, "not_found", "no finished 1m candles"),
        ({"exchange": "Binance", "symbol": "NOPE-USDT", **DATES}, "not_found", "does not know NOPE-USDT"),
        ({"exchange": "Yahoo", "symbol": "AAPL", "timeframe": "4h"}, "invalid_argument", "1h"),
        (BTC | {"source": "jesse_db"}, "invalid_argument", "database_url"),
    ],
)
def test_bad_requests_name_their_cause(client, arguments, code, words):
    error = client.fails("candles_import", **arguments)
    assert (error["code"], words in error["message"]) == (code, True), error


def test_stocks_default_to_all_daily_bars(client, app, server):
    days = weekdays("2024-03-04", 10)
    server.candles["^VIX"] = candles_at(local_ms(days, ["09:30"]))
    data = client.ok("candles_import", exchange="yahoo", symbol="^vix")
    assert (data["candles_imported"], data["timeframe"]) == (10, "1D")
    assert_array_equal(stored(app, "^VIX", "Yahoo"), candles_at([date_ms(day) for day in days]))


def test_the_holdout_is_stored_but_changes_no_answer(client, app, server, configured):
    configured(safety={"holdout_start": "2024-03-05"})
    rows = server.candles["BTC-USDT"]
    server.candles |= {"ETH-USDT": rows[:1440].copy(), "SOL-USDT": rows[1440:].copy(), "XRP-USDT": rows[:0]}
    rows[2000, 3] = 1.0

    def answer(ask, symbol, **dates):
        reply = ask("candles_import", exchange="Bybit", symbol=f"{symbol}-USDT", **(DATES | dates))
        reply.pop("execution_time_ms", None)
        return json.dumps(reply).replace(symbol, "")

    assert answer(client.ok, "BTC") == answer(client.ok, "ETH")
    assert answer(client.fails, "SOL") == answer(client.fails, "XRP")
    assert answer(client.ok, "SOL", start_date="2024-03-05") == answer(client.ok, "XRP", start_date="2024-03-05")
    assert (len(stored(app)), len(stored(app, "SOL-USDT"))) == (2879, 1440)


def test_a_killed_import_resumes_where_it_stopped(client, app, server):
    arguments = {"exchange": "Bybit", "symbol": "BTC-USDT", **DATES}
    server.faults = [None] * 5 + ["stall"]
    script = (
        "import sys; from jesse_bridge.downloads import download; download.STORE_EVERY_SECONDS = 0\n"
        "from mcp_app.__main__ import main; main()"
    )
    command = [sys.executable, "-c", script, "call", "candles_import", "--json", json.dumps(arguments)]
    with subprocess.Popen(command, env={"JESSE_PROJECT_PATH": str(app.workspace)}, stdout=subprocess.DEVNULL) as child:
        deadline = time.monotonic() + 200
        while not server.stalled.wait(0.1) and child.poll() is None and time.monotonic() < deadline:
            pass
        child.kill()
    assert len(stored(app)) == 1000
    server.requests.clear()
    assert client.ok("candles_import", **arguments)["candles_imported"] == 1880
    assert int(server.requests[0].query["start"]) == START + 1000 * MINUTE_MS
    assert_array_equal(stored(app), server.candles["BTC-USDT"][:2880])


def test_jesses_database_is_read_in_batches_with_null_timeframes(client, app, configured, postgres, monkeypatch):
    monkeypatch.setattr(jesse_database, "BATCH_ROWS", 700)
    rows = minutes_from(START, 3000)
    rows[0, 1:] = 9033.34, 9033.15, 9039.99, 9032.75, 31.193
    postgres.add_candles("Binance Spot", "BTC-USDT", rows[:1000], timeframe=None)
    postgres.add_candles("Binance Spot", "BTC-USDT", rows[990:])
    postgres.add_candles("Binance Spot", "BTC-USDT", minutes_from(START + 1500 * MINUTE_MS, 1, seed=9), timeframe=None)
    postgres.add_candles("Binance Spot", "BTC-USDT", candles_at([START], seed=5), timeframe="1h")
    postgres.add_candles("Binance Spot", "ETH-USDT", rows[:50])
    postgres.add_candles("Bybit Spot", "SOL-USDT", rows[:50])
    configured(jesse={"database_url": postgres.url})

    data = client.ok("candles_import", **BTC, source="jesse_db", end_date="2024-03-05")
    assert (data["candles_imported"], data["candles_refused"]) == (2880, 1)
    assert "differs" in " ".join(data["warnings"])
    assert client.ok("candles_import", exchange="Binance", source="jesse_db")["candles_imported"] == 120 + 50
    assert_array_equal(stored(app), rows)
    assert {series.symbol for series in app.candles.series()} == {"BTC-USDT", "ETH-USDT"}
    error = client.fails("candles_import", exchange="Binance", symbol="x'; DROP TABLE candle; --", source="jesse_db")
    assert (error["code"], "SOL-USDT on Bybit Spot" in error["message"]) == ("not_found", True)


def test_the_schema_comes_from_the_environment_or_the_projects_env_file(client, app, configured, postgres, monkeypatch):
    configured(jesse={"database_url": postgres.url})
    for count, schema in enumerate(["from_file", 'From "Environment"'], 1):
        postgres.add_candles("Gate Spot", "BTC-USDT", minutes_from(START + count * DAY_MS, count), schema=schema)
    (app.workspace / ".env").write_text("POSTGRES_SCHEMA=from_file\n")
    arguments = {"exchange": "Gate", "source": "jesse_db"}
    assert client.ok("candles_import", **arguments)["candles_imported"] == 1
    monkeypatch.setenv("POSTGRES_SCHEMA", 'From "Environment"')
    assert client.ok("candles_import", **arguments)["candles_imported"] == 2
    monkeypatch.setenv("POSTGRES_SCHEMA", "absent")
    assert "POSTGRES_SCHEMA" in client.fails("candles_import", **arguments)["message"]


def test_the_database_session_cannot_write(postgres):
    with jesse_database.open_database(postgres.url, None) as database, pytest.raises(psycopg2.Error, match="read-only"):
        database._cursor.execute("CREATE TABLE written (x int)")


def test_no_error_shows_the_password(client, configured, postgres, caplog):
    urls = {
        postgres.url.replace(postgres.password, "wrong-secret"): "refused the user or the password",
        postgres.url + "x": "no database of that name",
        postgres.url.replace(postgres.password, "wrong%zz-secret"): "percent-encoded",
        postgres.url.replace("postgresql://", "secret "): "must look like",
    }
    for url, words in urls.items():
        configured(jesse={"database_url": url})
        error = client.fails("candles_import", **BTC, source="jesse_db")
        assert words in error["message"]
        assert not any(secret in json.dumps(error) + caplog.text for secret in ("secret", postgres.password))
