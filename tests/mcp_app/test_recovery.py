"""A damaged workspace is noticed, refused and repaired, and says what was lost."""

import json
import os
import re
import shutil
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from typer.testing import CliRunner

from fastcore import _backups
from fastcore.candles import FUNDING
from fastcore.errors import CodedError
from fastcore.records import Records
from fastcore.times import DAY_MS, date_ms
from mcp_app.__main__ import build_cli
from mcp_app.tools.app import App
from mcp_app.workspace.schema import open_desk_records
from tests.support.clients import configure, memory_client
from tests.support.downloads import HOUR_MS, candles_at, hurried, minutes_from  # noqa: F401
from tests.support.exchanges import LoopbackExchange
from tests.support.servers import eventually

RUN = {"strategy": "DemoTrend", "symbol": "SYN-USD", "timeframe": "1h"}
RUN |= {"start_date": "2024-01-12", "end_date": "2024-01-25"}
HOURS = candles_at(date_ms("2024-01-01") + HOUR_MS * np.arange(500))
RATES = HOURS[::8, :2] * [1, 1e-7]
COUNTS = "SELECT symbol, count(*) FROM candles GROUP BY 1"


def overwrite(path, at, keep_time=False):
    before, data = path.stat(), bytearray(path.read_bytes())
    place = int(at * len(data))
    data[place : place + 64] = bytes(byte ^ 0x55 for byte in data[place : place + 64])
    path.write_bytes(data)
    if keep_time:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


DAMAGE = {
    "cut in half": lambda path: os.truncate(path, path.stat().st_size // 2),
    "cut by a byte": lambda path: os.truncate(path, path.stat().st_size - 1),
    "emptied": lambda path: path.write_bytes(b""),
    "removed": lambda path: path.unlink(),
    "overwritten": lambda path: overwrite(path, 0),
}


def repair(workspace):
    answer = CliRunner().invoke(build_cli(), ["--workspace", str(workspace), "repair"], catch_exceptions=False)
    assert answer.exit_code == 0
    return answer.output


@pytest.fixture
def session(workspace, executor):
    @contextmanager
    def opened():
        with closing(App(workspace, executor=executor)) as app, memory_client(app) as client:
            yield app, client

    return opened


def trials(app):
    return sum(context.trial_count for context in app.ledger.contexts())


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_records_are_refused_and_then_restored_whole(demo_workspace, session, damage):
    with session() as (app, client):
        result_id = client.ok("backtest", **RUN)["result_id"]
        listed = client.ok("candles_available")["series"]
    DAMAGE[damage](app.state_dir / "records.sqlite")
    with session() as (app, client):
        for error in (client.fails("results_list"), client.fails("backtest", **RUN)):
            assert "jesse-mcp repair" in error["message"]
            assert not error["detail"].get("unexpected")
        assert sum("jesse-mcp repair" in warning for warning in client.ok("status")["warnings"]) == 1
        assert "nothing was lost" in repair(demo_workspace)
        assert client.ok("result_get", result_id=result_id)["kind"] == "backtest"
        assert (client.ok("candles_available")["series"], trials(app), app.losses.all()) == (listed, 1, [])
        assert repair(demo_workspace) == "Nothing is damaged.\n"


@pytest.mark.parametrize("backups", ["none", "old"])
def test_lost_records_leave_the_newest_candles_indexed_and_a_lasting_warning(
    demo_workspace, session, tmp_path, backups
):
    with session() as (app, client):
        client.ok("backtest", **RUN)
        app.store.add("X", "A-USD", "1h", HOURS[:100], closes=True)
        app.store.add("X", "GONE-USD", "1h", HOURS)
    folder = app.state_dir / "backups"
    shutil.copytree(folder, tmp_path / "old")
    with session() as (app, client):
        client.ok("backtest", **RUN, hyperparameters={"fast": 7})
        app.store.add("X", "A-USD", "1h", HOURS[:100] * [1, 2, 2, 2, 2, 1], on_conflict="replace")
        app.store.add("X", "A-USD", FUNDING, RATES)
        client.ok("delete", kind="candles", name="GONE-USD")
        listed = client.ok("candles_available")
    for backup in folder.glob("*.sqlite"):
        overwrite(backup, 0)
    if backups == "old":
        shutil.copytree(tmp_path / "old", folder, dirs_exist_ok=True)
    DAMAGE["emptied"](app.state_dir / "records.sqlite")

    assert "may be lost" in repair(demo_workspace)
    with session() as (app, client):
        assert client.ok("candles_available") == listed
        assert_array_equal(app.candles.read(app.candles.find("X", "A-USD"))[:, 1], 2 * HOURS[:100, 1])
        assert trials(app) == (backups == "old")
        assert [loss.since_ms is None for loss in app.losses.all()] == [backups == "none"]
        assert app.losses.warning() in client.ok("status")["warnings"]
        client.ok("delete", kind="candles", name="GONE-USD", restore=True)
        assert_array_equal(app.candles.read(app.candles.find("X", "GONE-USD")), HOURS)


def test_trials_are_salvaged_from_a_damaged_file_that_has_no_backup(demo_workspace, session):
    with session() as (app, client):
        client.ok("backtest", **RUN)
    shutil.rmtree(app.state_dir / "backups")
    path = app.state_dir / "records.sqlite"
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("INSERT INTO result_sections VALUES ('x', 'y', 1, zeroblob(900000))")
    os.truncate(path, path.stat().st_size - 4096 * 50)
    assert "hold 1 trial(s) and 0 result(s)" in repair(demo_workspace)


def test_repair_waits_for_the_servers_that_have_the_damaged_file_open(demo_workspace, app):
    app.records.compact()
    DAMAGE["emptied"](app.records.path)
    with pytest.raises(CodedError, match="Stop the servers"):
        repair(demo_workspace)


def test_a_desks_records_are_restored_too(workspace):
    folder = workspace / ".jesse-mcp" / "desks" / "paper"
    with closing(open_desk_records(folder)) as records, records.write() as db:
        db.execute("INSERT INTO events VALUES (1, NULL, '{}')")
    DAMAGE["emptied"](folder / "desk.sqlite")
    with pytest.raises(CodedError, match="repair"):
        open_desk_records(folder)
    assert "Desk paper's desk.sqlite was empty" in repair(workspace)
    with closing(open_desk_records(folder)) as records:
        assert len(records.read("SELECT * FROM events")) == 1


def test_backups_roll_by_themselves_and_keep_one_from_an_earlier_day(tmp_path, monkeypatch):
    monkeypatch.setattr(_backups, "_SHORTEST_PAUSE_SECONDS", 0)
    folder = tmp_path / "backups"
    copies = _backups.Backups(tmp_path / "records.sqlite", folder)
    with closing(Records(tmp_path / "records.sqlite", {1: "CREATE TABLE t (x)"}, folder)) as records:
        with records.write() as db:
            db.execute("INSERT INTO t VALUES (1)")
        assert not copies.are_current
        assert eventually(lambda: copies.are_current)
        [first] = copies.all()
        yesterday = first.rename(folder / f"{_backups.taken_ms(first) - DAY_MS}.sqlite")
        for _ in range(4):
            records.back_up()
    assert (len(copies.all()), copies.all()[-1]) == (3, yesterday)


def test_records_close_while_a_write_is_starting_the_backups(tmp_path, monkeypatch):
    start, starting = threading.Thread.start, threading.Event()

    def slow_start(thread):
        starting.set()
        time.sleep(0.2)
        start(thread)

    def write():
        with records.write() as db:
            monkeypatch.setattr(threading.Thread, "start", slow_start)
            db.execute("INSERT INTO t VALUES (1)")

    path, folder = tmp_path / "records.sqlite", tmp_path / "backups"
    records = Records(path, backups=folder)
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE t (x)")
    with ThreadPoolExecutor() as pool:
        pool.submit(write)
        assert starting.wait(30)
        records.close()
    with closing(sqlite3.connect(_backups.Backups(path, folder).all()[0])) as db:
        assert db.execute("SELECT x FROM t").fetchall() == [(1,)]


@pytest.mark.parametrize("damage", [*DAMAGE.values(), lambda path: overwrite(path, 0.5)], ids=[*DAMAGE, "flipped"])
def test_a_damaged_candle_file_spoils_no_other_and_its_import_is_named(app, client, workspace, damage):
    for symbol in ("A-USD", "B-USD"):
        app.store.add("X", symbol, "1h", HOURS)
    pl.DataFrame(HOURS, ["timestamp", "open", "close", "high", "low", "volume"]).write_csv(workspace / "a.csv")
    damage(next(app.state_dir.glob("candles/A-USD*")))
    answer = client.ok("candles_query", sql=COUNTS)
    assert answer["rows"] == [["B-USD", 500]]
    [warning] = answer["warnings"]
    assert warning in client.ok("status")["warnings"]
    call = json.loads(re.search(r"{.*}", warning)[0])
    assert (call["symbol"], call["start_date"], call["end_date"]) == ("A-USD", "2024-01-01", "2024-01-21")
    assert client.ok("candles_import", **call | {"path": "a.csv"})["candles_imported"] == 500
    assert warning not in client.ok("status")["warnings"]


@pytest.mark.usefixtures("hurried")
def test_silent_rot_is_found_by_repair_and_downloaded_again(app, client, workspace):
    with LoopbackExchange({"BTC-USDT": minutes_from(date_ms("2024-03-04"), 1440)}) as server:
        configure(workspace, endpoints=server.endpoints)
        client.ok(
            "candles_import", exchange="Binance", symbol="BTC-USDT", start_date="2024-03-04", end_date="2024-03-04"
        )
        for path in app.state_dir.glob("candles/*.parquet"):
            overwrite(path, 0.5, keep_time=True)
        call = json.loads(re.search(r"{.*}", repair(workspace))[0])
        assert client.ok("candles_import", **call)["candles_imported"] == 1440


def test_damage_in_the_holdout_is_not_told(app, client, workspace):
    app.store.add("X", "A-USD", "1h", HOURS)
    configure(workspace, safety={"holdout_start": "2023-12-01"})
    DAMAGE["emptied"](next(app.state_dir.glob("candles/A-USD*")))
    assert "A-USD" not in json.dumps(client.ok("status"))
