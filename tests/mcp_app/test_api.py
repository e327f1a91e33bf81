"""The Python API: the same answers, ledger and holdout as a client gets, with types."""

import asyncio
import inspect
from datetime import date

import polars as pl
import pytest

from mcp_app import CodedError, open_workspace
from mcp_app.tools.inventory import inventory
from mcp_app.tools.registry import DESK
from mcp_app.workspace.encoding import plain
from tests.support.clients import configure

RUN = {"strategy": "DemoTrend", "symbol": "SYN-USD", "timeframe": "1h"}
DATES = {"start_date": "2024-02-01", "end_date": "2024-03-10"}


@pytest.fixture
def lab(demo_workspace, executor):
    with open_workspace(str(demo_workspace)) as opened:
        opened._app._borrowed_executor = executor
        yield opened


def test_a_backtest_is_the_clients_own_and_counts_once(lab, demo_client):
    run = lab.backtest(**RUN, start_date=date(2024, 2, 1), end_date="2024-03-10")
    answer = demo_client.ok("backtest", **RUN, **DATES)
    assert (answer["result_id"], answer["cached"], answer["trials"]["family"]) == (run.result_id, True, 1)
    assert plain(run.metrics) == answer["metrics"] and run.metrics.sharpe_ratio == answer["metrics"]["sharpe_ratio"]
    trades, equity = lab.trades(run.result_id), lab.equity(run.result_id)
    assert (len(trades), trades["pnl"].sum()) == (run.metrics.total, pytest.approx(run.metrics.net_profit))
    assert (equity["time"][0].date(), equity["equity"][-1]) == (date(2024, 2, 1), run.metrics.finishing_balance)
    assert lab.result_get(run.result_id).result_id == run.result_id


def test_sql_gives_whole_typed_frames_up_to_the_holdout(lab, workspace):
    configure(workspace, safety={"holdout_start": "2024-01-11"})
    frame = lab.sql("SELECT time, time::DATE AS day, close FROM candles WHERE symbol = 'SYN-USD' ORDER BY time")
    assert (len(frame), frame.dtypes) == (14_400, [pl.Datetime("ms"), pl.Date, pl.Float64])
    assert lab.sql("SELECT count(*) FROM candles WHERE symbol = 'SYN-USD'", end_date="2024-01-02").item() == 2880
    assert lab.sql("SELECT time FROM candles WHERE false").is_empty()


@pytest.mark.parametrize(
    ("settings", "changes", "code"),
    [
        ({}, {"symbl": "SYN-USD"}, "invalid_argument"),
        ({}, {"strategy": "Missing"}, "strategy_not_found"),
        ({"safety": {"holdout_start": "2024-02-01"}}, {}, "sealed"),
        ({"permissions": ["candles_query"]}, {}, "permission_denied"),
    ],
)
def test_a_failure_raises_with_its_code(lab, workspace, settings, changes, code):
    configure(workspace, **settings)
    with pytest.raises(CodedError) as caught:
        lab.backtest(**RUN | changes, **DATES)
    assert caught.value.code == code


def test_it_works_inside_a_running_event_loop(lab):
    async def cell():
        return lab.walk_forward(**RUN, **DATES, training_days=20, testing_days=18, sampler="random", max_trials=20)

    walked = asyncio.run(cell())
    assert len(lab.trades(walked.result_id)) == walked.out_of_sample_metrics.total > 0


def test_every_tool_is_a_method_with_its_arguments(lab):
    for tool in inventory().tools:
        if tool.toolset != DESK:
            assert inspect.signature(getattr(lab, tool.name)).parameters.keys() == tool.schema["properties"].keys()
