import json
import subprocess
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mcp_app.tools.app import App
from mcp_app.workspace.results import Subject
from tests.support.candles import DAY, HOUR, as_text, every, ms, stamped, walk
from tests.support.clients import COMMAND, configure, environment, memory_client

ROWS = walk(every(HOUR, "2024-01-01", 24 * 60), move=0.01)
RULES = {"long": {"entry": "close > sma(5)", "exit": "close < sma(5)"}, "qty": "1"}
ZONES = {"histdata_comma": "UTC-5", "bybit_mt4_kline": "UTC+3"}
CLOSING = {"yfinance_multiheader", "yahoo_flat", "metatrader5_comma"}


def test_every_real_file_imports_to_its_right_values(client, app, real_data):
    configure(app.workspace, safety={"import_paths": [str(real_data)]})
    for label, (name, right) in enumerate(json.loads((real_data / "files/expected.json").read_text())["files"].items()):
        arguments = {"path": str(real_data / "files" / name), "timezone": ZONES.get(right["format"], "UTC")}
        unnamed = right["format"] in ("investing_com", "bitfinex_csv_ochl")
        data = client.ok(
            "candles_import", exchange=f"E{label}", symbol=right["symbol"] if unnamed else None, **arguments
        )
        assert (data["candles_imported"], data["timeframe"].lower()) == (right["rows"], right["timeframe"]), name
        series = app.candles.find(f"E{label}", right["symbol"])
        ends = [
            [right[end][key] or 0 for key in ("timestamp", "open", "close", "high", "low", "volume")]
            for end in ("first", "last")
        ]
        assert app.candles.read(series)[[0, -1]].tolist() == ends, name
        assert len(series.gaps) == right["gaps"], name
        assert series.closes == (right["format"] in CLOSING or right["symbol"] == "SPX"), name


def test_every_real_stock_file_imports_whole(client, app, real_data):
    configure(app.workspace, safety={"import_paths": [str(real_data)]})
    for label, path in enumerate(sorted(real_data.glob("stocks/*/*"))):
        client.ok("candles_import", exchange=f"E{label}", path=str(path))
        text = path.read_text()
        for document in map(json.loads, text.splitlines() if path.suffix == ".jsonl" else [text]):
            meta, bars = document.values()
            zone = "US/Eastern" if "4. Interval" in meta else "UTC"
            right = sorted(
                [
                    pd.Timestamp(time, tz=zone).timestamp() * 1000,
                    *(float(bar[sorted(bar)[i]].replace(",", "")) for i in (0, 3, 1, 2, 4)),
                ]
                for time, bar in bars.items()
                if len(bar) == 5
            )
            series = app.candles.find(f"E{label}", meta["2. Symbol"])
            assert app.candles.read(series).tolist() == right, path
            assert series.closes == ("crypto" not in path.name)


def test_import_list_read_and_query(client, workspace):
    (workspace / "ETHUSDT.csv").write_text(as_text(np.delete(ROWS, [5, 6], axis=0)))
    arguments = {"exchange": "binance", "exchange_type": "spot", "path": "ETHUSDT.csv", "end_date": "2024-01-02"}
    data = client.ok("candles_import", **arguments)
    assert (data["exchange"], data["candles_imported"], data["exchange_supported"]) == ("Binance Spot", 46, True)
    assert data["date_range"] == {"start": "2024-01-01T00:00:00Z", "end": "2024-01-02T23:00:00Z"}
    assert data["read_as"][0]["times"] == "Unix milliseconds"
    assert client.ok("candles_import", **arguments)["candles_imported"] == 0
    (series,) = client.ok("candles_available", symbol="eth/usdt")["series"]
    assert series["gaps"] == [{"start": "2024-01-01T05:00:00Z", "end": "2024-01-01T07:00:00Z", "missing": 2}]
    assert client.read("candles://Binance%20Spot/ETH-USDT")["series"][0]["latest_candles"][-1]["close"] == ROWS[47, 2]
    answer = client.ok("candles_query", sql="SELECT max(high) AS top FROM candles WHERE time >= '2024-01-02'")
    assert (answer["columns"], answer["rows"], answer["truncated"]) == (["top"], [[ROWS[24:48, 3].max()]], False)


def test_folders_and_globs_import_all_or_nothing(client, app):
    folder = app.workspace / "my [1] data"
    for name, rows in {"BTCUSDT/jan.csv": ROWS[:30], "BTCUSDT/feb.csv": ROWS[20:50], "AAPL.csv": ROWS[:9]}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(as_text(rows))
    (folder / "notes.txt").write_text("Bought in spring")
    (folder / "ZZZ.csv").write_text(as_text(ROWS[:9]).replace(",2000.0,", ",x,"))
    assert "ZZZ.csv, line 2" in client.fails("candles_import", exchange="X", path="my [1] data")["message"]
    assert client.ok("candles_available")["series"] == []
    assert client.ok("candles_import", exchange="X", path="my [1] data/B*/*.csv")["candles_imported"] == 50
    data = client.ok("candles_import", exchange="x", path="my [1] data", on_bad_rows="skip")
    assert [(one["symbol"], one["candles_imported"]) for one in data["series"]] == [
        ("AAPL", 9),
        ("BTC-USDT", 0),
        ("ZZZ", 8),
    ]
    assert any("notes.txt" in warning for warning in data["warnings"])
    assert_array_equal(app.candles.read(app.candles.find("X", "BTC-USDT")), ROWS[:50])


def test_files_outside_the_allowed_folders_are_out_of_reach(client, app, tmp_path):
    outside, workspace = tmp_path / "outside", app.workspace
    outside.mkdir()
    (outside / "AAPL.csv").write_text(as_text(ROWS[:9]))
    (workspace / "links").mkdir()
    (workspace / "links/AAPL.csv").symlink_to(outside / "AAPL.csv")
    (workspace / "door").symlink_to(outside)
    app.store.add("X", "A-USD", "1h", ROWS)
    (workspace / "cache").symlink_to(app.state_dir / "candles")
    paths = [
        f"{outside}/AAPL.csv",
        f"{outside}/absent.csv",
        "../outside",
        "../*/*.csv",
        "links/AAPL.csv",
        "links",
        "door",
    ]
    for path in [*paths, "d*/*.csv", "door/../outside", ".jesse-mcp/candles", "cache/*.parquet", "c*/*"]:
        assert client.fails("candles_import", exchange="Y", symbol="AAPL", path=path)["code"] == "permission_denied", (
            path
        )
    assert client.fails("candles_import", exchange="Y", path="absent.csv")["code"] == "not_found"
    assert client.fails("candles_import", exchange="Y", path="a\0b")["code"] == "invalid_argument"
    configure(workspace, safety={"import_paths": [".", str(outside)]})
    assert client.ok("candles_import", exchange="Y", path="links")["candles_imported"] == 9


def test_workspaces_that_differ_only_in_the_holdout_answer_alike(tmp_path, executor):
    def answers(name, future, later_symbol):
        rows, workspace = np.vstack([ROWS[:240], future]), tmp_path / name
        workspace.mkdir()
        (workspace / "A-USD.csv").write_text(as_text(np.vstack([ROWS[:240], future[::2] * [1, 2, 2, 2, 2, 1]])))
        configure(workspace, safety={"holdout_start": "2024-01-11"})
        with closing(App(workspace, executor=executor)) as app, memory_client(app) as client:
            app.store.add("X", "A-USD", "1h", rows[100:])
            app.store.add("X", later_symbol, "1h", future)
            run = {"strategy": RULES, "timeframe": "1h", "start_date": "2024-01-03", "end_date": "2024-01-09"}
            envelopes = [
                client.finish("candles_import", exchange="X", path="A-USD.csv"),
                client.finish("candles_available"),
                client.finish(
                    "candles_query", sql="SELECT count(*), max(time), (SELECT count(*) FROM gaps) FROM candles"
                ),
                client.finish("backtest", symbol="B-USD", **run),
            ]
            for envelope in envelopes[:3]:
                envelope["data"].pop("execution_time_ms", None)
            return [*envelopes, client.read("candles://X/A-USD")]

    first = answers("a", ROWS[240:], "B-USD")
    assert first == answers("b", walk(every(HOUR, "2024-01-15", 50), seed=3), "C-USD")
    assert first[2]["data"]["rows"] == [[240, "2024-01-10T23:00:00Z", 0]]


def test_results_and_trades_are_views_until_the_holdout_hides_them(client, app):
    app.store.add("X", "A-USD", "1h", ROWS)
    run = {
        "strategy": RULES,
        "symbol": "A-USD",
        "timeframe": "1h",
        "start_date": "2024-01-15",
        "end_date": "2024-02-15",
    }
    result = client.ok("backtest", **run)
    sql = """SELECT result_id, total_trades, count(*), sum(pnl), min(opened_at) >= start_time
             FROM results JOIN trades USING (result_id) GROUP BY result_id, total_trades, start_time"""
    total, profit = result["metrics"]["total"], pytest.approx(result["metrics"]["net_profit"])
    assert client.ok("candles_query", sql=sql)["rows"] == [[result["result_id"], total, total, profit, True]]
    configure(app.workspace, safety={"holdout_start": "2024-02-01"})
    assert client.ok("candles_query", sql="SELECT count(*) FROM results UNION ALL SELECT count(*) FROM trades")[
        "rows"
    ] == [[0], [0]]


def test_the_commands_import_query_and_hand_the_views_to_a_shell(workspace):
    def run(*arguments):
        done = subprocess.run(
            [*COMMAND, *arguments], env=environment(workspace), cwd=workspace, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    (workspace / "prices.csv").write_text(as_text(ROWS, None, order="chlov"))
    configure(workspace, safety={"holdout_start": "2024-02-01"})
    assert "744 candles" in run(
        "import", "X", "A-USD", "--path", "prices.csv", "--columns", "time,close,high,low,open,volume"
    )
    assert run("sql", "--csv", "SELECT count(*) AS days FROM bars('1D')") == "days\n31\n"
    with duckdb.connect() as shell:
        shell.execute(run("sql", "--views"))
        assert shell.execute("SELECT max(timestamp) FROM bars('1D')").fetchone() == (ms("2024-02-01") - DAY,)


def test_a_near_miss_names_what_is_cached(client, app):
    app.store.add("Binance Spot", "ETH-USDT", "1h", walk(every(HOUR, "2024-01-01", 744)))
    app.store.add("Binance Perpetual Futures", "ETH-USDT", "1h", walk(every(HOUR, "2024-03-01", 96)))
    app.store.add("Yahoo", "META", "1h", walk(every(HOUR, "2024-03-01", 96)))
    rules = {"long": {"entry": "close > open"}}
    run = {"strategy": rules, "timeframe": "1h", "start_date": "2024-01-20", "end_date": "2024-01-25"}
    assert "Did you mean 'ETH-USDT'?" in client.fails("backtest", symbol="ETH", **run)["message"]
    assert "exchange='Binance Spot' has those dates" in client.fails("backtest", symbol="ETHUSDT", **run)["message"]
    counted = client.ok("candles_query", sql="SELECT count(*) FROM candles WHERE symbol = 'ETHUSDT'")
    assert counted["rows"] == [[0]]
    assert "Write 'ETH-USDT' for 'ETHUSDT'" in counted["warnings"][0]


def test_a_query_with_an_end_date_sees_no_later_candle_or_result(client, workspace):
    (workspace / "a.csv").write_text(as_text(ROWS))
    client.ok("candles_import", exchange="X", symbol="A-USD", path="a.csv")
    dates = {"start_date": "2024-01-15", "end_date": "2024-02-10"}
    client.ok("backtest", strategy=RULES, symbol="A-USD", timeframe="1h", **dates)
    sql = "SELECT max(timestamp), (SELECT count(*) FROM results), (SELECT count(*) > 0 FROM trades) FROM candles"
    assert client.ok("candles_query", sql=sql, end_date="2024-02-09")["rows"] == [[ms("2024-02-09 23:00"), 0, False]]
    assert client.ok("candles_query", sql=sql, end_date="2024-02-10")["rows"] == [[ms("2024-02-10 23:00"), 1, True]]
    configure(workspace, safety={"holdout_start": "2024-02-01"})
    assert client.ok("candles_query", sql=sql, end_date="2024-02-10")["rows"][0][0] == ms("2024-01-31 23:00")


def test_views_of_results_follow_the_permissions_of_their_tools(client, workspace):
    configure(workspace, permissions=["candles_query", "results_list"])
    assert client.ok("candles_query", sql="SELECT count(*) AS trades FROM results")["rows"] == [[0]]
    for sql in ("FROM Trades", "FROM query_table('tra' || 'des')"):
        assert client.fails("candles_query", sql=sql)["detail"] == {"permission": "result_get"}
    configure(workspace, permissions=["candles_query"])
    assert client.fails("candles_query", sql="FROM results")["code"] == "permission_denied"


@pytest.mark.parametrize(
    "trick",
    [
        {"timezone": "UTC+12"},
        {"timezone": "UTC+3", "start_date": "2024-01-31"},
        {"date_order": "month_first", "on_bad_rows": "skip", "end_date": "2024-01-02"},
        {"timezone": "UTC+12", "columns": ["timestamp", "close", "high", "low", "open"]},
    ],
)
def test_sealed_candles_cannot_be_imported_again_under_a_false_clock(client, workspace, trick):
    configure(workspace, safety={"holdout_start": "2024-02-01"})
    (workspace / "a.csv").write_text(as_text(ROWS, time=stamped("%d/%m/%Y %H:%M")))
    (workspace / "b.csv").write_text(as_text(walk(ROWS[:, 0], seed=1)))
    for exchange, path in (("X", "a.csv"), ("Y", "a.csv"), ("Z", "b.csv")):
        client.ok("candles_import", exchange=exchange, symbol="A-USD", path=path)
    error = client.fails("candles_import", exchange="Other", symbol="B-USD", path="a.csv", **trick)
    assert error["code"] == "permission_denied"
    assert client.ok("candles_available", symbol="B-USD")["series"] == []


def test_a_split_is_flagged_on_import_and_in_the_listing_until_it_is_adjusted(client, workspace):
    frame = pd.DataFrame(walk(every(DAY, "2024-01-01", 60)), columns=["timestamp", "open", "close", "high", "low", "v"])
    frame["adj_close"] = frame.close
    frame.loc[:29, ["open", "close", "high", "low"]] *= 3
    frame.to_csv(workspace / "ACME.csv", index=False)
    assert "adjust=true" in client.ok("candles_import", exchange="X", path="ACME.csv")["warnings"][0]
    assert client.ok("candles_available")["series"][0]["splits"] == {"count": 1, "first": ["2024-01-31T00:00:00Z"]}
    client.ok("candles_import", exchange="X", path="ACME.csv", adjust=True, on_conflict="replace")
    assert "splits" not in client.ok("candles_available")["series"][0]
    frame[40:].to_csv(workspace / "ACME.csv", index=False)
    later = client.ok("candles_import", exchange="X", path="ACME.csv", adjust=True)
    assert "before 2024-02-10 were not adjusted with these" in str(later["warnings"])


def test_a_large_portfolios_symbols_are_all_in_sql_and_whole_in_a_listing(client, app):
    symbols = [f"COIN{number}-USDT" for number in range(32)]
    app.results.save("screen", Subject("Trend", "X", ",".join(symbols), "1h", 0, DAY), {})
    assert client.ok("candles_query", sql="SELECT symbol FROM results")["rows"] == [[",".join(symbols)]]
    assert client.ok("results_list")["results"][0]["symbol"] == f"{','.join(symbols[:16])} and 16 more"


@pytest.mark.parametrize(("exchange", "timeframe"), [("Binance.US", "1h"), ("Börse 'Ü'/1", "4h"), ("..", "1D")])
def test_a_short_warm_up_and_an_unusual_exchange_change_no_trade(client, app, exchange, timeframe):
    for label in (exchange, "Plain"):
        app.store.add(label, "SOL-USDT", "1h", ROWS)
    exits = {"stop_loss": "entry_price * 0.99", "take_profit": "entry_price * 1.01"}
    run = {"strategy": {"long": {"entry": "close > open", **exits}}, "symbol": "SOL-USDT", "timeframe": timeframe}
    run |= {"start_date": "2024-02-01", "end_date": "2024-02-20", "include_trades": True}
    long = client.ok("backtest", **run, exchange="Plain", warm_up_candles=30)
    for bars in (1, 10):
        short = client.ok("backtest", **run, exchange=exchange, warm_up_candles=bars)
        assert short["metrics"] == long["metrics"] and short["metrics"]["total"] > 3
    assert app.results.section(app.results.get(short["result_id"]), "trades")[0]["exchange"] == exchange
