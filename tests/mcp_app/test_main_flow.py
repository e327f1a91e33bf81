"""From a file of candles to a Monte Carlo, through the real server over stdio, against plain Jesse."""

import json
import math
import subprocess

import numpy as np
import polars as pl
import pytest

from fastcore.synthetic import synthetic_minutes
from fastcore.times import DAY_MS, date_ms
from tests.support.clients import COMMAND, configure, environment, stdio_client
from tests.support.real_data import real_folder
from tests.support.strategies import TWO_EMAS

COLUMNS = ["timestamp", "open", "close", "high", "low", "volume"]
TRADE_FIELDS = ("type", "entry_price", "exit_price", "qty", "fee", "PNL", "opened_at", "closed_at")


@pytest.fixture(scope="module")
def server(tmp_path_factory, dead_endpoint):
    """One server, whose workspace and working directory are an existing Jesse project."""
    project = tmp_path_factory.mktemp("project")
    (project / "storage" / "temp").mkdir(parents=True)
    (project / "strategies" / "Existing").mkdir(parents=True)
    (project / "strategies" / "Existing" / "__init__.py").write_text(TWO_EMAS)  # its class has another name
    (project / ".env").write_text(f"PASSWORD=x\nPOSTGRES_HOST=127.0.0.1\nPOSTGRES_PORT={dead_endpoint.split(':')[2]}\n")
    with stdio_client(project) as client:
        yield client, project


def minutes_between(path, start_ms, end_ms):
    """A slow twin of the cache: every minute of the range, with holes flat at the last close."""
    rows = pl.read_parquet(path).select(pl.col(COLUMNS).cast(pl.Float64)).filter(pl.col("timestamp") < end_ms)
    seen = {int(row[0]): row for row in rows.filter(pl.col("timestamp") >= start_ms - DAY_MS).iter_rows()}
    close = seen[max(time for time in seen if time <= start_ms)][2]
    dense = []
    for time in range(start_ms, end_ms, 60_000):
        dense.append(seen.get(time, (time, close, close, close, close, 0.0)))
        close = dense[-1][2]
    return np.array(dense)


@pytest.mark.parametrize(
    ("file", "exchange", "symbol", "first", "last", "has_holes"),
    [
        ("binance-spot_BTC-USDT", "Binance Spot", "BTC-USDT", "2025-01-12", "2025-06-29", False),
        ("bitfinex-spot_BTC-USD", "Bitfinex Spot", "BTC-USD", "2019-02-01", "2019-04-30", True),
        (None, "Synthetic", "SYN-USD", "2024-01-12", "2024-03-30", False),
    ],
)
def test_import_write_backtest_and_shuffle(server, direct_jesse, file, exchange, symbol, first, last, has_holes):
    client, project = server
    path = real_folder() / "minute" / f"{file}.parquet" if file else project / "made_up.parquet"
    if not file:
        rows = pl.DataFrame(synthetic_minutes("2024-01-01", 90, seed=5), COLUMNS, orient="row")
        rows.cast({"timestamp": pl.Int64}).write_parquet(path)
    configure(project, safety={"import_paths": [str(path.parent)]})
    imported = client.ok("candles_import", exchange=exchange, symbol=symbol, path=str(path))
    assert imported["candles_imported"] == len(pl.read_parquet(path))
    client.ok("strategy_write", name="TwoEmas", code=TWO_EMAS, overwrite=True)
    run = client.ok("backtest", strategy="TwoEmas", symbol=symbol, timeframe="1h", start_date=first, end_date=last)

    start = date_ms(first)
    rows = minutes_between(path, start - 10 * DAY_MS, date_ms(last) + DAY_MS)
    candles, warmup = {symbol: rows[rows[:, 0] >= start]}, {symbol: rows[rows[:, 0] < start]}
    expected = direct_jesse.backtest([(TWO_EMAS, symbol, "1h")], candles, warmup)
    assert expected["metrics"]["total"] > 50
    for name, value in expected["metrics"].items():
        assert run["metrics"][name] == (value if math.isfinite(value) else None), name
    trades, offset = [], 0
    while offset is not None:
        page = client.ok("result_get", result_id=run["result_id"], section="trades", offset=offset, limit=500)
        trades, offset = trades + page["items"], page["next_offset"]
    assert [[trade[key] for key in TRADE_FIELDS] for trade in trades] == [
        [trade[key] for key in TRADE_FIELDS] for trade in expected["trades"]
    ]
    assert (run["assumptions"]["filled_candles"] > 0) == has_holes

    shuffled = client.ok("monte_carlo_trades", result_id=run["result_id"], num_scenarios=100_000)
    returns = shuffled["confidence_analysis"]["metrics"]["total_return"]
    assert shuffled["num_scenarios"] == 100_000
    assert returns["original"] == pytest.approx(expected["metrics"]["net_profit_percentage"], rel=1e-5)
    assert returns["p_value"] is None

    existing = client.ok(
        "backtest", strategy="Existing", symbol=symbol, timeframe="1h", start_date=first, end_date=last
    )
    assert existing["metrics"] == run["metrics"]
    assert (project / "strategies" / "Existing" / "__init__.py").read_text() == TWO_EMAS
    assert list((project / "storage").rglob("*")) == [project / "storage" / "temp"]


def test_the_typescript_client_lists_and_calls_the_tools(node_tools, demo_workspace):
    run = {"strategy": "DemoTrend", "symbol": "SYN-USD", "timeframe": "1h"}
    run |= {"start_date": "2024-02-01", "end_date": "2024-02-20"}
    calls = [["status", {}], ["backtest", run], ["monte_carlo_trades", run], ["backtest", {"symbl": "X"}]]
    finished = subprocess.run(
        ["node", node_tools / "mcp_client.js", json.dumps(COMMAND), json.dumps(calls)],
        env=environment(demo_workspace),
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    seen = json.loads(finished.stdout)
    assert {"status", "backtest", "optimize"} < set(seen["tools"])
    assert "results://latest" in seen["resources"]
    assert [answer["ok"] for answer in seen["answers"]] == [True, True, True, False]
