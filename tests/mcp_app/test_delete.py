"""``delete`` hides and restores, ``prune`` empties, and neither lowers what a verdict allows for."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from typer.testing import CliRunner

from fastcore.candles import FUNDING
from fastcore.times import date_ms
from mcp_app.__main__ import build_cli
from tests.support.clients import configure
from tests.support.downloads import HOUR_MS, candles_at

DATES = {"start_date": "2024-01-12", "end_date": "2024-01-25"}
RUN = {"strategy": "DemoTrend", "symbol": "SYN-USD", "timeframe": "1h", **DATES}
HOURS = candles_at(date_ms("2024-01-01") + HOUR_MS * np.arange(480))
DOUBLED = HOURS * [1, 2, 2, 2, 2, 1]


def prune(workspace):
    return CliRunner().invoke(build_cli(), ["--workspace", str(workspace), "prune"], catch_exceptions=False).output


def test_each_kind_goes_and_comes_back_and_no_trial_is_forgotten(demo_client, app, workspace):
    client = demo_client
    assert next(one for one in client.request("list_tools").tools if one.name == "delete").annotations.destructiveHint
    first = client.ok("backtest", **RUN)
    strategy = client.ok("strategy_read", name="DemoTrend")
    things = {"strategy": "DemoTrend", "result": first["result_id"], "candles": "synusd"}
    for kind, name in things.items():
        assert not client.ok("delete", kind=kind, name=name)["restored"]
        assert "not_found" in client.fails("delete", kind=kind, name=name)["code"]
    assert client.ok("results_list")["total"] == 0
    assert "restore=true" in client.fails("result_get", result_id=first["result_id"])["message"]
    sql = "SELECT count(*), (SELECT count(*) FROM trades) FROM candles WHERE symbol = 'SYN-USD'"
    assert (client.ok("candles_query", sql=sql)["rows"], app.strategies.names()) == ([[0, 0]], [])
    assert [context.trial_count for context in app.ledger.contexts()] == [1]

    for kind, name in things.items():
        assert client.ok("delete", kind=kind, name=name, restore=True)["restored"]
        assert client.fails("delete", kind=kind, name=name, restore=True)["code"] == "not_found"
    assert client.ok("strategy_read", name="DemoTrend") == strategy
    assert client.ok("backtest", **RUN)["result_id"] == first["result_id"]

    for kind, name in things.items():
        client.ok("delete", kind=kind, name=name)
    assert "Deleted 1 results, and 1 strategies and 6 candle files" in prune(workspace)
    assert not [*app.state_dir.glob("**/SYN-USD*"), *app.state_dir.glob("deleted-strategies/*")]
    for kind, name in things.items():
        assert client.fails("delete", kind=kind, name=name, restore=True)["code"] == "not_found"
    assert [context.trial_count for context in app.ledger.contexts()] == [1]


def test_a_deleted_scan_stays_as_evidence(demo_client, app, workspace):
    scan = demo_client.ok("pairs_scan", exchange="Synthetic", **DATES)["result_id"]
    seen = app.ledger.sightings.of("pairs_scan")
    demo_client.ok("delete", kind="result", name=scan)
    prune(workspace)
    assert demo_client.ok("results_list", kind="pairs_scan")["results"] == []
    assert ([one.id for one in app.results.evidence("pairs_scan")], app.ledger.sightings.of("pairs_scan")) == (
        [scan],
        seen,
    )


def test_restoring_never_overwrites_what_came_since(demo_client, app):
    rules = app.strategies.read("DemoTrend").rules
    demo_client.ok("delete", kind="strategy", name="DemoTrend")
    demo_client.ok("strategy_write", name="DemoTrend", rules=rules)
    assert demo_client.fails("delete", kind="strategy", name="DemoTrend", restore=True)["code"] == "already_exists"

    app.store.add("X", "A-USD", "1h", HOURS)
    demo_client.ok("delete", kind="candles", name="A-USD")
    app.store.add("X", "A-USD", "1h", DOUBLED[:10])
    assert "10 candle(s)" in demo_client.ok("delete", kind="candles", name="A-USD", restore=True)["warnings"][0]
    assert_array_equal(app.candles.read(app.candles.find("X", "A-USD")), np.r_[DOUBLED[:10], HOURS[10:]])


def test_candles_go_from_one_exchange_and_the_holdout_stays_sealed(client, app, workspace):
    for exchange in ("Binance Spot", "Binance Perpetual Futures"):
        app.store.add(exchange, "A-USD", "1h", HOURS)
    app.store.add(exchange, "A-USD", FUNDING, HOURS[::8, :2] * [1, 1e-7])
    configure(workspace, safety={"holdout_start": "2024-01-11"})
    assert "Pass one of them" in client.fails("delete", kind="candles", name="A-USD", exchange="Binance")["message"]
    deleted = client.ok("delete", kind="candles", name="A-USD", exchange=exchange)
    assert deleted["items"] == [f"{exchange} A-USD 1h", f"{exchange} A-USD funding"]
    assert ([one.exchange for one in app.candles.series()], app.candles.all_funding()) == (["Binance Spot"], {})
    app.store.add(exchange, "A-USD", "1h", DOUBLED, on_conflict="replace", cutoff_ms=app.cutoff_ms)
    everything = app.store.view()
    assert_array_equal(everything.read(everything.find(exchange, "A-USD")), np.r_[DOUBLED[:240], HOURS[240:]])


@pytest.mark.parametrize("restore", [False, True])
@pytest.mark.parametrize("name", ["..", "../strategies", "*", "%", "DemoTrend/"])
def test_a_name_is_never_a_path_or_a_pattern(demo_client, app, name, restore):
    for kind in ("strategy", "result", "candles"):
        assert "not_found" in demo_client.fails("delete", kind=kind, name=name, restore=restore)["code"]
    assert (app.strategies.names(), len(app.candles.series())) == (["DemoTrend"], 3)
