import math

import numpy as np
import pytest

from fastcore.synthetic import synthetic_pair
from fastcore.times import DAY_MS, date_ms
from jesse_bridge.strategies.fingerprints import behaviour_hash, shape_hash
from mcp_app.research.backtests.doubts import overfitting_warning
from mcp_app.research.demo_market import FIRST_DAY
from mcp_app.research.models import Figures
from tests.support.clients import configure
from tests.support.strategies import TWO_EMAS, with_hook

DATES = {"start_date": "2024-02-01", "end_date": "2024-03-01"}
RUN = {"strategy": TWO_EMAS, "symbol": "SYN-USD", "timeframe": "1h", **DATES}
RENAMED = TWO_EMAS.replace("TwoEmas", "Fresh").replace("trend", "bias").replace("reach", "span") + "\n# new idea\n"


def pair_rows(start, days):
    both = dict(zip(("SYNA-USD", "SYNB-USD"), synthetic_pair(FIRST_DAY, 182, seed=2), strict=True))
    return {symbol: rows[(rows[:, 0] >= start) & (rows[:, 0] < start + days * DAY_MS)] for symbol, rows in both.items()}


@pytest.mark.parametrize("market", ["spot", "futures"])
def test_several_routes_and_a_data_route_equal_plain_jesse(demo_client, direct_jesse, market):
    reader = with_hook("self.vars['x'] = self.get_candles(self.exchange, 'SYNB-USD', '2h')[-1]").replace("0.5", "0.3")
    routes = [(reader, "SYNA-USD", "1h"), (reader, "SYNB-USD", "30m")]
    run = demo_client.ok(
        "backtest",
        routes=[{"strategy": code, "symbol": symbol, "timeframe": frame} for code, symbol, frame in routes],
        data_routes='[{"symbol": "synb/usd", "timeframe": "2H"}]',
        exchange_type=market,
        fee="0.0004",
        **DATES,
    )
    start = date_ms(DATES["start_date"])
    expected = direct_jesse.backtest(
        routes,
        pair_rows(start, 30),
        pair_rows(start - 20 * DAY_MS, 20),
        data_routes=[("SYNB-USD", "2h")],
        type=market,
        fee=0.0004,
    )["metrics"]
    assert expected["total"] > 20
    defined = {name: value for name, value in expected.items() if math.isfinite(value)}
    assert {name: run["metrics"][name] for name in defined} == pytest.approx(defined, rel=0, abs=0)


def test_the_two_periods_are_cut_from_the_one_run(demo_client, app):
    run = demo_client.ok("backtest", **RUN, include_trades=True, include_equity_curve=True, include_logs=True)
    first, second, whole = run["in_sample"], run["out_of_sample"], run["metrics"]
    assert (first["end_date"], second["start_date"], second["end_date"]) == ("2024-02-21", "2024-02-22", "2024-03-01")
    assert first["total_trades"] + second["total_trades"] == whole["total_trades"]
    assert first["net_profit"] + second["net_profit"] == pytest.approx(whole["net_profit"])
    later = np.array(run["equity_curve"][21:])
    returns = later[1:] / later[:-1] - 1
    assert second["sharpe_ratio"] == pytest.approx(returns.mean() / returns.std(ddof=1) * 365**0.5, abs=0.01)
    rows = app.candles.read(app.candles.find(None, "SYN-USD"), date_ms("2024-02-01"), date_ms("2024-03-02"))
    assert run["buy_and_hold"]["total_return"] == pytest.approx(100 * (rows[-1, 2] / rows[0, 1] - 1))

    moved = demo_client.ok("backtest", **RUN, split_date="2024-02-10")
    assert moved["cached"] and moved["result_id"] != run["result_id"]
    assert moved["in_sample"]["end_date"] == "2024-02-09"


def test_names_and_repeats_neither_reset_nor_raise_the_count(demo_client):
    def tried(**changes):
        run = demo_client.ok("backtest", **RUN | changes)
        return run["cached"], *run["trials"].values()

    assert tried() == (False, 1, 1, 1)
    assert tried() == (True, 1, 1, 1)
    assert tried(hyperparameters={"fast": 12.0}) == (False, 1, 1, 1)  # the default, spelled out
    assert tried(hyperparameters={"fast": 7}) == (False, 2, 2, 2)
    demo_client.ok("strategy_write", name="Fresh", code=RENAMED)
    assert tried(strategy="Fresh") == (False, 2, 2, 2)
    assert tried(strategy=RENAMED.replace("3 * span", "4 * span")) == (False, 3, 3, 3)
    demo_client.ok("strategy_write", name="Fresh", code=TWO_EMAS.replace("ta.ema", "ta.sma"), overwrite=True)
    assert tried(strategy="Fresh") == (False, 4, 4, 4)
    assert tried(symbol="SYNA-USD") == (False, 1, 5, 1)
    assert tried(strategy=TWO_EMAS.replace("ta.ema", "ta.wma")) == (False, 1, 1, 5)


def test_fingerprints_see_through_spelling_but_not_meaning():
    assert behaviour_hash(RENAMED) == behaviour_hash(TWO_EMAS) != behaviour_hash(TWO_EMAS.replace("14", "15"))
    assert shape_hash(RENAMED.replace('"fast"', '"quick"').replace("14", "-2.5")) == shape_hash(TWO_EMAS)
    for old, new in [("> 0", "< 0"), ("ta.atr", "ta.natr"), ("self.stop_loss", "self.note")]:
        assert shape_hash(TWO_EMAS.replace(old, new)) != shape_hash(TWO_EMAS)


def test_a_trial_can_be_regenerated_from_the_ledger(demo_client, app):
    run = demo_client.ok("backtest", **RUN, hyperparameters={"slow": 40}, leverage=3)
    [context] = app.ledger.contexts()
    [trial] = app.ledger.trials(context)
    assert trial == (
        {"fast": 12, "slow": 40},
        *(run["metrics"][k] for k in ("sharpe_ratio", "net_profit_percentage", "total")),
    )
    assert (
        app.planner.replay(app.ledger.recipe(context)).hashes
        == demo_client.ok("result_get", result_id=run["result_id"])["hashes"]
    )


def test_a_run_with_no_trades_has_every_key_and_says_why(demo_client):
    idle = demo_client.ok("backtest", **RUN, hyperparameters={"slow": 500}, warm_up_candles=100, leverage=2)
    silent = demo_client.ok(
        "backtest", **RUN | {"strategy": TWO_EMAS.replace("ta.ema", "ta.sma")}, hyperparameters={"slow": 250}
    )
    assert silent["metrics"].keys() == idle["metrics"].keys() == demo_client.ok("backtest", **RUN)["metrics"].keys()
    assert (silent["metrics"]["total_trades"], silent["metrics"]["sharpe_ratio"]) == (0, None)
    assert "NaN" in " ".join(silent["warnings"])


@pytest.mark.parametrize(
    ("before", "after", "warns"), [(2, 0.9, True), (2, 1.1, False), (-1, -5, False), (1, math.nan, True), (1, -1, True)]
)
def test_overfitting_is_a_large_fall_of_a_positive_sharpe(before, after, warns):
    periods = (Figures(net_profit_percentage=1, sharpe_ratio=value, max_drawdown=-5) for value in (before, after))
    assert bool(overfitting_warning(0.5, *periods)) == warns


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"strategy": "DemoTrnd"}, "strategy_not_found", "DemoTrend"),
        ({"symbol": "ETH-USDT"}, "candles_missing", "candles_import"),
        ({"start_date": "2024-04-01"}, "invalid_argument", "before the start"),
        ({"end_date": "2024-02-30"}, "invalid_argument", "YYYY-MM-DD"),
        ({"end_date": "2030-01-01"}, "limit_exceeded", "max_backtest_days"),
        ({"timeframe": None}, "invalid_argument", "Missing timeframe"),
        ({"split_date": "2024-06-01"}, "invalid_argument", "split_date"),
        ({"exchange_type": "spot", "leverage": 2}, "invalid_argument", "no leverage"),
        ({"hyperparameters": {"fsat": 3}}, "invalid_argument", "fast"),
        ({"fee": "NaN"}, "invalid_argument", "fee"),
        ({"timefram": "1h"}, "invalid_argument", "Did you mean 'timeframe'"),
        ({"strategy": with_hook("1 / 0")}, "strategy_error", "ZeroDivisionError"),
    ],
)
def test_a_bad_call_names_its_cause(demo_client, changes, code, words):
    error = demo_client.fails("backtest", **RUN | changes)
    assert error["code"] == code and words in error["message"]


def test_a_batch_survives_a_failure_and_compares_the_rest(demo_client):
    runs = [
        {"name": "quick", "hyperparameters": {"fast": 5}},
        {"name": "broken", "strategy": with_hook("1 / 0")},
        {"name": "other", "symbol": "SYNB-USD"},
        {"name": "idle", "strategy": TWO_EMAS.replace("self.trend", "0")},
        {"name": "misspelt", "levrage": 2},
    ]
    batch = demo_client.ok("backtest_batch", runs=runs, **RUN, hyperparameters={"slow": 60})
    assert [row["error"] and row["error"]["code"] for row in batch["results"]] == [
        None,
        "strategy_error",
        None,
        None,
        "invalid_argument",
    ]
    alone = demo_client.ok("backtest", **RUN, hyperparameters={"slow": 60, "fast": 5})
    assert alone["cached"] and alone["metrics"] == batch["results"][0]["metrics"]
    traded = {row["name"]: row["metrics"] for row in batch["results"] if row["name"] in ("quick", "other")}
    assert batch["comparison"]["lowest_drawdown"] == min(traded, key=lambda name: abs(traded[name]["max_drawdown"]))
    assert batch["comparison"]["best_sharpe"] == max(traded, key=lambda name: traded[name]["sharpe_ratio"])


def test_results_are_listed_read_and_hidden_by_a_later_seal(demo_client, workspace):
    named = demo_client.ok("backtest", **RUN | {"strategy": "DemoTrend"})["result_id"]
    early = demo_client.ok("backtest", **RUN | {"end_date": "2024-02-10"})["result_id"]
    assert [row["result_id"] for row in demo_client.read("results://list")["results"]] == [early, named]
    assert demo_client.ok("results_list", strategy="DemoTrend")["total"] == 1
    assert demo_client.ok("results_list", limit=1)["next_offset"] == 1
    assert demo_client.read("results://latest") == demo_client.read(f"results://{early}")
    assert demo_client.ok("result_get", result_id=early, section="inputs")["value"]["routes"][0]["source"] == TWO_EMAS
    assert "'trades'" in demo_client.fails("result_get", result_id=early, section="trade")["message"]

    configure(workspace, safety={"holdout_start": "2024-02-15"})
    assert demo_client.fails("result_get", result_id=named)["code"] == "not_found"
    assert demo_client.ok("results_list")["total"] == 1
    assert demo_client.ok("backtest", **RUN)["assumptions"]["end_date"] == "2024-02-14"
    assert demo_client.fails("backtest", **RUN | {"start_date": "2024-02-15"})["code"] == "sealed"


def test_values_that_look_like_slips_are_pointed_out(demo_client):
    warnings = " ".join(demo_client.ok("backtest", **RUN, fee=0.01, hyperparameters={"fast": 51})["warnings"])
    assert "each fill pays 1%" in warnings and "'fast' is 51, outside its declared range, 5 to 50" in warnings


def test_a_batch_keeps_to_max_jesse_runs(demo_client, workspace):
    configure(workspace, limits={"max_jesse_runs": 1})
    assert demo_client.fails("backtest_batch", runs=[{}, {}])["code"] == "limit_exceeded"
