"""verdict, edge_test and strategy_audit, through an MCP client."""

import copy
from dataclasses import asdict

import numpy as np
import pytest
from pytest import approx

from fastcore.engine import prepare_routes
from fastcore.synthetic import synthetic_minutes
from mcp_app.research.demo_market import RULES
from tests.support.clients import configure
from tests.support.peekers import peeker, trader
from tests.support.strategies import TWO_EMAS

TREND = {"strategy": "DemoTrend", "symbol": "SYN-USD", "timeframe": "1h"}
MONTH = {"start_date": "2024-02-01", "end_date": "2024-03-02"}
HALF_YEAR = {"start_date": "2024-01-11", "end_date": "2024-06-30"}
PERIODS = {"training_start": "2024-01-11", "training_end": "2024-04-30"}
PERIODS |= {"testing_start": "2024-05-01", "testing_end": "2024-06-30", "sampler": "random", "top": 1}
BREAKOUT = {
    "parameters": {"span": {"type": "int", "min": 5, "max": 200, "default": 20}},
    "long": {"entry": "close > sma(span)", "exit": "close < sma(span)"},
    "qty": "size_to_qty(0.5 * balance, close)",
}


def checks_of(answer):
    return {check["name"]: check for check in answer["checks"]}


def test_a_planted_edge_is_supported_until_the_searches_outweigh_it(demo_client):
    backtest = demo_client.ok("backtest", **TREND, **HALF_YEAR)
    first = demo_client.ok("verdict", result_id=backtest["result_id"])
    checks = checks_of(first)
    assert (first["verdict"], first["trials_counted"]) == ("supported", 1)
    assert first["periods"]["whole"]["sharpe"] == approx(backtest["net"]["sharpe_ratio"])
    assert checks["execution"]["value"] == approx(backtest["net"]["net_profit_percentage"])
    assert (first["evidence"], first["p_value"]) == ("unseen", checks["significance"]["value"])
    assert [checks[name]["passed"] for name in ("holdout_profit", "backtest_overfitting")] == [None, None]
    assert all(check["meaning"] for check in first["checks"]) and first["next_steps"]
    assert demo_client.ok("result_get", result_id=first["result_id"])["checks"] == first["checks"]

    renamed = copy.deepcopy(RULES)
    renamed["parameters"]["fast"]["max"] = 49
    demo_client.ok("optimize", **TREND | {"strategy": renamed}, **PERIODS, max_trials=200)
    demo_client.ok("optimize", **TREND | {"strategy": BREAKOUT}, **PERIODS, max_trials=50)
    later = demo_client.ok("verdict", result_id=first["result_id"])
    assert (later["judged_result_id"], later["trials_counted"]) == (backtest["result_id"], 202)
    assert later["trials"] == {"family_on_market": 202, "family": 202, "market": 253, "regenerated": 202}
    assert 2 < later["effective_trials"] < 50
    p_values = [checks_of(one)[name]["value"] for one, name in ((first, "significance"), (later, "significance"))]
    assert p_values[1] == approx(1 - (1 - p_values[0]) ** later["effective_trials"], rel=0.02)
    assert checks_of(later)["other_strategies"]["value"] > p_values[1]
    assert checks_of(later)["superior_predictive_ability"]["status"] == "passed"


def test_a_sample_of_a_large_search_never_counts_for_less_than_all_of_it(demo_client, monkeypatch):
    search = demo_client.ok("optimize", **TREND, **PERIODS, max_trials=400)
    whole = demo_client.ok("verdict", result_id=search["result_id"])
    monkeypatch.setattr("mcp_app.research.verdicts.regenerating._MOST_TRIALS", 100)
    sampled = demo_client.ok("verdict", result_id=search["result_id"])
    assert (sampled["trials_counted"], sampled["trials"]["regenerated"]) == (401, 100)
    assert whole["effective_trials"] < sampled["effective_trials"] < 400


def test_each_further_testing_period_counts_against_a_search(demo_client):
    def counted(testing_end):
        search = demo_client.ok("optimize", **TREND, **PERIODS | {"testing_end": testing_end}, max_trials=10)
        answer = demo_client.ok("verdict", result_id=search["result_id"])
        return answer["trials_counted"], answer["effective_trials"]

    first, again, other = map(counted, ("2024-05-20", "2024-05-20", "2024-05-31"))
    assert first == again and (first[0], other[0]) == (11, 12) and other[1] > first[1]


def test_a_walk_forward_is_judged_on_its_joined_testing_periods(demo_client):
    run = TREND | {"strategy": TWO_EMAS, "start_date": "2024-02-01", "end_date": "2024-03-21"}
    walk = demo_client.ok("walk_forward", **run, training_days=20, testing_days=15, max_trials=10, sampler="random")
    answer = demo_client.ok("verdict", result_id=walk["result_id"])
    assert (answer["trials_counted"], checks_of(answer)["look_ahead"]["value"]) == (22, "clean")
    assert answer["periods"]["out_of_sample"]["sharpe"] == approx(walk["net"]["sharpe_ratio"])
    assert answer["effective_trials"] == 1
    configure(demo_client.ok("status")["workspace"], limits={"max_jesse_runs": 2})
    assert demo_client.fails("verdict", result_id=walk["result_id"])["code"] == "limit_exceeded"


def test_a_search_with_no_testing_period_cannot_be_supported(demo_client, workspace):
    configure(workspace, safety={"require_oos_testing": False})
    search = demo_client.ok("optimize", **TREND, **PERIODS | {"testing_start": None, "testing_end": None}, max_trials=3)
    answer = demo_client.ok("verdict", result_id=search["result_id"])
    assert (answer["verdict"], checks_of(answer)["out_of_sample_profit"]["status"]) == ("inconclusive", "skipped")


def test_a_strategy_that_reads_the_future_is_found_and_rejected(demo_client):
    run = TREND | {"strategy": peeker("store"), "start_date": "2024-02-01", "end_date": "2024-02-05", "fee": 0}
    audit = demo_client.ok("strategy_audit", **run)
    assert (audit["look_ahead"], audit["metrics"]["win_rate"]) == ("found", 1)
    answer = demo_client.ok("verdict", result_id=audit["result_id"])
    assert (answer["verdict"], answer["judged_result_id"]) == ("rejected", audit["backtest_id"])
    assert "could not be regenerated" in " ".join(answer["warnings"])


def test_a_strategy_with_no_trades_passes_nothing(demo_client):
    idle = demo_client.ok("backtest", **TREND | {"strategy": trader("False")}, **MONTH)
    answer = demo_client.ok("verdict", result_id=idle["result_id"])
    assert answer["verdict"] == "inconclusive" and not any(check["passed"] for check in answer["checks"])


def test_a_pair_answers_for_the_scan_that_could_have_chosen_it(demo_client):
    dates = {"start_date": "2024-02-01", "end_date": "2024-02-14"}
    scan = demo_client.ok("pairs_scan", exchange="Synthetic", **dates)
    assert demo_client.fails("verdict", result_id=scan["result_id"])["code"] == "invalid_argument"
    pair = {"symbol1": "SYNA-USD", "symbol2": "SYNB-USD", "exchange": "Synthetic", "lookback_period": 24}
    routes = demo_client.ok("create_pairs_strategy", **pair, strategy_name="Pair", entry_z_score=1.5)["routes_config"]
    backtest = demo_client.ok("backtest", **routes, **dates)
    checks = checks_of(demo_client.ok("verdict", result_id=backtest["result_id"]))
    assert checks["look_ahead"]["value"] == "clean"
    assert checks["pair_selection"]["value"] == approx(1 - (1 - checks["significance"]["value"]) ** 3)


def test_break_even_cost_takes_the_whole_profit_when_jesse_charges_it(demo_client):
    run = TREND | {"strategy": RULES | {"qty": "20"}} | MONTH
    audit = demo_client.ok("strategy_audit", **run)
    costs, metrics = audit["break_even"], audit["metrics"]
    assert (audit["look_ahead"], audit["warm_up"]["sensitive"]) == ("clean", False)
    assert costs["cost_per_trade"] * metrics["total_trades"] == approx(100 * metrics["net_profit_percentage"])
    charged = demo_client.ok("backtest", **run, fee=costs["fee"] + costs["extra_cost_per_fill"])["metrics"]
    assert metrics["net_profit_percentage"] > 1 and charged["net_profit"] == approx(0, abs=1e-6)


def test_an_indicator_longer_than_half_the_warm_up_is_sensitive_to_it(demo_client):
    run = TREND | {"strategy": BREAKOUT, "hyperparameters": {"span": 200}}
    warm_up = demo_client.ok("strategy_audit", **run, start_date="2024-01-11", end_date="2024-02-20")["warm_up"]
    assert (warm_up["sensitive"], warm_up["start_date"]) == (True, "2024-01-11")
    assert [(row["warm_up_candles"], row["trades_shared"]) for row in warm_up["runs"]] == [(120, 0), (240, 1), (480, 1)]


def test_edge_test_tells_a_planted_edge_from_noise_and_counts_only_real_trials(app, demo_client):
    app.store.add("Synthetic", "NOISE-USD", "1m", synthetic_minutes("2024-01-01", 182, seed=4))
    run = TREND | HALF_YEAR | {"num_permutations": 39, "max_trials": 20}
    planted, noise = (demo_client.ok("edge_test", **run | {"symbol": symbol}) for symbol in ("SYN-USD", "NOISE-USD"))
    assert (planted["p_value"], planted["verification"]) == (1 / 40, {"checked": 4, "matched": 4})
    assert (planted["trials"]["family"], noise["trials"]["family"]) == (20, 40)
    rows = demo_client.ok("result_get", result_id=noise["result_id"], section="permutations")["items"]
    assert noise["p_value"] == (1 + sum(row["fitness"] >= noise["real"]["fitness"] for row in rows)) / 40 > 0.05
    assert len({str(row["parameters"]) for row in rows}) > 5  # each has its own winner: the search was repeated
    assert demo_client.ok("verdict", result_id=planted["result_id"])["parameters"] == planted["best_parameters"]


@pytest.mark.parametrize(
    "search",
    [{"max_trials": 2}, {"max_trials": 2, "costs": {"slippage_bps": 5}}, {"hyperparameters": {"fast": 5, "slow": 20}}],
)
def test_edge_test_gives_the_same_on_both_engines_and_any_cores(demo_client, search):
    run = TREND | search | {"start_date": "2024-02-01", "end_date": "2024-02-10", "num_permutations": 4, "seed": 3}
    answers = [demo_client.ok("edge_test", **run, **how) for how in ({"cpu_cores": 1}, {}, {"engine": "jesse"})]
    assert [answer["engine"] for answer in answers] == ["compiled", "compiled", "jesse"]
    tables = [demo_client.ok("result_get", result_id=one["result_id"], section="permutations") for one in answers]
    fitness = np.array([[row["fitness"] for row in table["items"]] for table in tables])
    assert fitness == approx(np.tile(fitness[0], (3, 1))) and len(set(fitness[0])) == 4


@pytest.mark.parametrize("timeframe", ["30m", "1h", "4h", "12h"])
def test_no_training_day_counts_as_out_of_sample(demo_client, timeframe):
    run = TREND | {"timeframe": timeframe, "warm_up_candles": 60, "start_date": "2024-02-01", "end_date": "2024-02-20"}
    result_id = demo_client.ok("backtest", **run, split_date="2024-02-15")["result_id"]
    periods = demo_client.ok("verdict", result_id=result_id)["periods"]
    assert (periods["in_sample"]["days"], periods["out_of_sample"]["days"]) == (14, 6)


def test_edge_test_gives_its_winners_net_and_symbols_as_a_backtest_does(demo_client):
    run = TREND | MONTH | {"symbol": None, "symbols": ["SYN-USD", "SYNA-USD"], "costs": {"slippage_bps": 5}}
    answer = demo_client.ok("edge_test", **run, max_trials=2, num_permutations=1)
    alone = demo_client.ok("backtest", **run, hyperparameters=answer["best_parameters"])
    assert (answer["engine"], answer["net"], answer["by_symbol"]) == ("compiled", alone["net"], alone["by_symbol"])


def test_edge_test_repeats_an_adaptive_search_too(demo_client):
    answer = demo_client.ok("edge_test", **TREND, **MONTH, sampler="tpe", max_trials=24, num_permutations=3)
    assert (answer["search"]["sampler"], answer["verification"]["matched"]) == ("tpe", 4)


def test_edge_test_refuses_what_jesse_would_take_hours_over(demo_client, monkeypatch):
    error = demo_client.fails("edge_test", **TREND, **MONTH, engine="jesse")
    assert (error["code"], error["detail"]["jesse_runs"]) == ("limit_exceeded", 201 * 100 + 4)

    def faulty(markets, routes, account, *more, **named):
        return prepare_routes(markets, routes, type(account)(**asdict(account) | {"fee": 0.002}), *more, **named)

    monkeypatch.setattr("mcp_app.research.evaluation.compiled.prepare_routes", faulty)
    error = demo_client.fails("edge_test", **TREND, **MONTH)
    assert (error["code"], error["detail"]["verification"]["matched"]) == ("limit_exceeded", 0)
