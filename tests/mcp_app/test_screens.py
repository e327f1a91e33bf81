"""Screens, held to one Jesse backtest for each cell."""

import subprocess
from contextlib import closing
from pathlib import Path
from statistics import median

import pytest

from mcp_app.tools.app import App
from tests.support.candles import DAY, HOUR, every, walk
from tests.support.clients import COMMAND, environment, memory_client
from tests.support.strategies import TWO_EMAS, with_hook

SYMBOLS = ["AAA-USD", "BBB-USD", "CCC-EUR"]
RUN = {"exchange": "Own", "fee": 0.0005, "start_date": "2024-02-15", "end_date": "2024-03-15"}
TREND = {
    "parameters": {"fast": {"type": "int", "min": 2, "max": 20, "default": 5}},
    "constraints": ["fast < 15"],
    "long": {"entry": "sma(fast) > sma(20)", "exit": "sma(fast) < sma(20)"},
}
HEADLINE = ("total", "net_profit_percentage", "sharpe_ratio", "max_drawdown")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("screens")


@pytest.fixture(scope="module")
def lab(folder, executor):
    with closing(App(folder, executor=executor)) as app, memory_client(app) as client:
        for seed, symbol in enumerate(SYMBOLS):
            app.store.add("Own", symbol, "1h", walk(every(HOUR, "2024-01-01", 80 * 24), seed))
        app.store.add("Own", "LATE-USD", "1h", walk(every(HOUR, "2024-03-01", 20 * 24), 5))
        app.store.add("Own", "OLD-USD", "1h", walk(every(HOUR, "2023-01-01", 500), 6))
        app.store.add("Own", "DAYS-USD", "1D", walk(every(DAY, "2024-01-01", 80), 7))
        yield client


@pytest.mark.parametrize("strategy", [TREND, TWO_EMAS], ids=["rules", "python"])
def test_each_cell_is_its_own_backtest_and_the_same_trial(lab, strategy):
    run = RUN | {"strategy": strategy}
    found = lab.ok("screen", symbols=SYMBOLS, timeframes=["1h", "4h"], objective="total_return", **run)
    assert (found["engine"], found["cells"], found["trials"]["family"]) == ("compiled", 6, 6)
    assert found["verification"]["matched"] == found["verification"]["checked"] > 0
    alone = [lab.ok("backtest", symbol=row["symbol"], timeframe=row["timeframe"], **run) for row in found["results"]]
    for row, one in zip(found["results"], alone, strict=True):
        assert [row["metrics"][name] for name in HEADLINE] == pytest.approx([one["metrics"][name] for name in HEADLINE])
    scores = [row["score"] for row in found["results"]]
    assert scores == sorted(scores, reverse=True)
    assert (found["best"], found["median"]) == (scores[0], median(scores))
    assert found["share_profitable"] == pytest.approx(sum(score > 0 for score in scores) / 6)
    assert (alone[0]["result_id"], alone[-1]["trials"]["family"]) == (found["best_result_id"], 6)


def test_both_engines_agree_and_bad_symbols_spoil_nothing(lab):
    symbols = [*SYMBOLS, "aaa/usd", "LATE-USD", "OLD-USD", "DAYS-USD", "NOPE-USD", "<b>"]
    fast, slow = (
        lab.ok("screen", strategy=TREND, symbols=symbols, timeframe="1h", engine=engine, **RUN)
        for engine in ("compiled", "jesse")
    )
    scores = [{row["symbol"]: row["score"] for row in found["results"]} for found in (fast, slow)]
    assert scores[0] == pytest.approx(scores[1])
    assert set(scores[0]) == {*SYMBOLS, "LATE-USD"}
    assert [row["start_date"] for row in fast["results"] if "start_date" in row] == ["2024-03-01"]
    reasons = {row["symbol"]: row["reason"] for row in fast["skipped"]}
    assert set(reasons) == {"OLD-USD", "DAYS-USD", "NOPE-USD", "<B>"}
    assert "has no candles from" in reasons["OLD-USD"] and "cached as 1D bars" in reasons["DAYS-USD"]


def test_with_costs_cells_are_ranked_by_what_is_left(lab):
    run = RUN | {"strategy": TREND, "costs": {"slippage_bps": 40}}
    found = lab.ok("screen", symbols=SYMBOLS, timeframes=["1h", "4h"], **run)
    alone = [lab.ok("backtest", symbol=row["symbol"], timeframe=row["timeframe"], **run) for row in found["results"]]
    sharpes = [one["net"]["sharpe_ratio"] for one in alone]
    assert [row["score"] for row in found["results"]] == pytest.approx(sorted(sharpes, reverse=True))
    assert [row["net"]["sharpe_ratio"] for row in found["results"]] == pytest.approx(sharpes)
    assert (found["ranked_by"], found["engine"]) == ("net", "compiled")


def test_a_strategy_that_fails_on_one_symbol_is_skipped_there_and_still_counted(lab):
    picky = with_hook("assert self.symbol != 'BBB-USD', 'not here'")
    found = lab.ok("screen", strategy=picky, symbols=SYMBOLS, timeframe="4h", **RUN)
    assert [row["symbol"] for row in found["skipped"]] == ["BBB-USD"]
    assert (found["cells"], found["trials"]["family"]) == (2, 3)
    assert any("failed in 1 cell(s), which the median leaves out" in warning for warning in found["warnings"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"symbols": ["NOPE-USD", "NIX-USD"]}, "NOPE-USD"),
        ({"max_positions": 2}, "its own wallet"),
        ({"timeframe": None}, "`timeframe` or `timeframes`"),
        ({"hyperparameters": {"fast": 18}}, "fast < 15"),
        ({"hyperparameters": {"quick": 3}}, "quick"),
        ({"symbols": [f"S{number}-USD" for number in range(1001)]}, "at most 1,000"),
        ({"exchange_type": "spot", "leverage": 2}, "no leverage"),
    ],
)
def test_a_fault_of_the_whole_screen_is_an_error(lab, arguments, cause):
    assert cause in lab.fails("screen", **{"strategy": TREND, "timeframe": "1h"} | RUN | arguments)["message"]


def test_the_report_maps_every_cell_and_names_the_skipped(lab):
    found = lab.ok("screen", strategy=TREND, timeframes=["1h", "4h"], top=2, **RUN)
    assert len(found["results"]) == 2 < found["cells"] == 8
    page = Path(lab.ok("report", result_id=found["result_id"])["path"]).read_text()
    assert all(text in page for text in ("Heat map", "LATE-USD", "cached as 1D bars", *SYMBOLS))


def test_the_command_prints_the_best_first(lab, folder):
    lab.ok("strategy_write", name="Trend", rules=TREND)
    best = lab.ok("screen", strategy="Trend", timeframe="1h", **RUN)["results"][0]["symbol"]
    flags = ["--start", RUN["start_date"], "--end", RUN["end_date"], "--fee", "0.0005", "--top", "1"]
    printed = subprocess.check_output([*COMMAND, "screen", "Trend", *flags], env=environment(folder), text=True)
    assert [symbol for symbol in SYMBOLS if symbol in printed] == [best]
