import base64
import dataclasses
import itertools
import json
import math

import numpy as np
import pytest

from fastcore.engine import Simulator
from fastcore.times import date_ms
from jesse_bridge.execution import pool
from jesse_bridge.strategies.defaults import with_defaults
from mcp_app.research.demo_market import RULES
from mcp_app.research.models import Headline
from mcp_app.research.search.walking import judged
from tests.support.clients import configure
from tests.support.strategies import TWO_EMAS, with_hook

MARKET = {"strategy": "DemoTrend", "symbol": "SYN-USD", "timeframe": "1h"}
TRAINING = {"start_date": "2024-02-01", "end_date": "2024-03-10"}
SEARCH = MARKET | {"training_start": "2024-02-01", "training_end": "2024-03-10", "top": 2}
SEARCH |= {"testing_start": "2024-03-11", "testing_end": "2024-03-31"}
WALK = MARKET | {"start_date": "2024-02-01", "end_date": "2024-04-15", "training_days": 30, "testing_days": 15}
UNCOMPILABLE = with_hook("if random.random() > 2: self.liquidate()", "update_position", "import random")


def ranking(answer):
    return [(one["parameters"], pytest.approx(one["fitness"])) for one in answer["top_candidates"]]


@pytest.mark.parametrize(("sampler", "trials", "objective"), [("tpe", 24, "sharpe"), ("grid", 9, "serenity")])
def test_both_engines_find_the_same_winners(demo_client, sampler, trials, objective):
    search = SEARCH | {"sampler": sampler, "max_trials": trials, "objective": objective, "seed": 3}
    compiled, jesse = (demo_client.ok("optimize", **search, engine=engine) for engine in ("auto", "jesse"))
    assert (compiled["engine"], compiled["verification"]) == ("compiled", {"checked": 3, "matched": 3})
    assert [one["engine"] for one in compiled["top_candidates"]] == ["jesse", "compiled"]
    assert compiled["top_candidates"][1] | {"engine": "jesse", "parameters": 0} == pytest.approx(
        jesse["top_candidates"][1] | {"parameters": 0}
    )
    assert (jesse["engine"], jesse["verification"], jesse["trials_completed"]) == ("jesse", None, trials)
    assert ranking(compiled) == [(one["parameters"], one["fitness"]) for one in jesse["top_candidates"]]
    assert compiled["testing_metrics"] == jesse["testing_metrics"]
    assert compiled["trials"]["family"] == jesse["trials"]["family"] == jesse["distinct_trials"] + SEARCH["top"]


def test_the_winner_is_jesses_run_and_testing_and_cores_do_not_move_the_ranking(demo_client):
    search = SEARCH | {"sampler": "random", "max_trials": 600, "optimal_trades": 100}
    found = demo_client.ok("optimize", **search)
    other = demo_client.ok(
        "optimize", **search | {"testing_start": "2024-05-01", "testing_end": "2024-05-20"}, cpu_cores=1
    )
    assert ranking(found) == [(one["parameters"], one["fitness"]) for one in other["top_candidates"]]
    run = demo_client.ok("backtest", **MARKET, **TRAINING, hyperparameters=found["best_parameters"])
    metrics = run["metrics"]
    assert metrics == found["training_metrics"] and run["trials"]["family"] == 600 + 2 + 2  # and both testing periods
    weight = min(1, math.log10(metrics["total"]) / 2)
    assert found["fitness_score"] == pytest.approx(weight * (metrics["sharpe_ratio"] + 0.5) / 5.5)
    assert set(found["parameter_importance"]) == {"fast", "slow"}
    table = demo_client.ok("result_get", result_id=found["result_id"], section="trials", limit=3)
    assert (table["total"], table["items"][0]["parameters"]) == (600, found["best_parameters"])


def decode_in_jesse(dna):
    import jesse.helpers

    return jesse.helpers.dna_to_hp([], dna)


@pytest.mark.parametrize("strategy", ["DemoTrend", "TwoEmas"])
def test_an_applied_winner_trades_as_found_in_plain_jesse_and_keeps_its_family(
    demo_client, app, direct_jesse, strategy
):
    demo_client.ok("strategy_write", name="TwoEmas", code=TWO_EMAS)
    found = demo_client.ok("optimize", **SEARCH | {"strategy": strategy}, max_trials=20, hyperparameters={"slow": 210})
    assert found["engine"] == "compiled" and found["best_parameters"]["slow"] == 210
    assert direct_jesse.call(decode_in_jesse, found["best_dna"]) == found["best_parameters"]
    name = demo_client.ok("apply_optimization", result_id=found["result_id"])["applied_strategy"]
    assert name == f"{strategy}_optimized"
    assert demo_client.fails("apply_optimization", result_id=found["result_id"])["code"] == "already_exists"
    code = demo_client.ok("strategy_read", name=name)["code"]
    assert f"class {name}(" in code and "bundle" not in code
    series = app.candles.find(None, "SYN-USD")
    bounds = [date_ms(day) for day in ("2024-01-22", "2024-02-01", "2024-03-11")]
    warmup, candles = ({"SYN-USD": app.candles.read(series, *bounds[at : at + 2])} for at in (0, 1))
    plain = direct_jesse.backtest([(code, "SYN-USD", "1h")], candles, warmup)["metrics"]
    assert plain["net_profit"] == found["training_metrics"]["net_profit"]
    assert (
        demo_client.ok("backtest", **MARKET | {"strategy": name}, **TRAINING)["trials"]["family"]
        >= found["distinct_trials"]
    )


@pytest.mark.parametrize(
    "code",
    [
        TWO_EMAS + "\n    def dna(self):\n        return 'XY'",
        TWO_EMAS.replace('{"name": "fast", "type": int, "min": 5, "max": 50, "default": 12}', "dict(name='fast')"),
        "class Strategy: pass\nclass Base(Strategy): pass\nclass TwoEmas(Base):\n\tlabel = 'é'  # é",
    ],
)
def test_dna_carries_the_values_that_defaults_cannot(code):
    rewritten = with_defaults(code, {"fast": 7, "slow": 70}, "TwoEmas", "Tuned")
    names = {"Strategy": object}
    exec("\n".join(line for line in rewritten.split("\n") if "import" not in line), names)
    assert json.loads(base64.b64decode(names["Tuned"]().dna())) == {"fast": 7, "slow": 70}


def test_failed_trials_are_counted_and_never_win(demo_client):
    greedy = RULES | {"qty": "size_to_qty(balance * (5 if fast > 20 else 0.5), close)"}
    found = demo_client.ok("optimize", **SEARCH | {"strategy": greedy}, sampler="random", max_trials=50)
    assert 10 < found["trials_failed"] < 50 == found["trials"]["family"] - SEARCH["top"]
    assert f"{found['trials_failed']} of 50 trials failed" in " ".join(found["warnings"])
    assert found["best_parameters"]["fast"] <= 20
    error = demo_client.fails("optimize", **SEARCH | {"strategy": greedy}, hyperparameters={"fast": 30}, max_trials=5)
    assert error["code"] == "strategy_error" and "margin" in error["message"]
    idle = {key: value for key, value in RULES.items() if key != "short"} | {"long": {"entry": "f > 100 * s"}}
    assert "none made a trade" in demo_client.fails("optimize", **SEARCH | {"strategy": idle}, max_trials=5)["message"]


@pytest.mark.parametrize(("sampler", "strategy"), [("tpe", TWO_EMAS), ("random", "DemoTrend"), ("grid", "DemoTrend")])
def test_sets_that_break_a_constraint_are_neither_run_nor_counted(demo_client, app, sampler, strategy):
    search = SEARCH | {"strategy": strategy, "sampler": sampler, "constraints": ["slow >= 6 * fast"]}
    found = demo_client.ok("optimize", **search, max_trials=60)
    tried = [trial.parameters for context in app.ledger.contexts() for trial in app.ledger.trials(context)]
    assert len(tried) == found["distinct_trials"] + SEARCH["top"] > 10
    assert all(one["slow"] >= 6 * one["fast"] for one in tried)


def test_a_trial_whose_worker_is_lost_is_run_again_and_is_not_the_strategys_failure(demo_client, app, monkeypatch):
    honest, losses = pool.LocalPool._attempt, iter([False, True, True, False, True])

    def losing(*given):
        if next(losses, False):
            raise pool._Killed
        return honest(*given)

    monkeypatch.setattr(pool.LocalPool, "_attempt", losing)
    assert demo_client.ok("optimize", **SEARCH, engine="jesse", max_trials=4)["trials_failed"] == 0
    losses = itertools.repeat(True)
    assert demo_client.fails("optimize", **SEARCH, engine="jesse", max_trials=4, seed=1)["detail"]["worker_lost"]
    assert all(trial.trades for context in app.ledger.contexts() for trial in app.ledger.trials(context))


def test_a_planted_engine_fault_is_shown_and_jesse_takes_over(demo_client, monkeypatch, workspace):
    honest = Simulator.run

    def with_a_wrong_exit(self, *arguments):
        simulation = honest(self, *arguments)
        exits = simulation.trades.exit_price * np.where(np.arange(len(simulation.trades.pnl)) == 2, 1.000001, 1)
        return dataclasses.replace(simulation, trades=dataclasses.replace(simulation.trades, exit_price=exits))

    monkeypatch.setattr(Simulator, "run", with_a_wrong_exit)
    found = demo_client.ok("optimize", **SEARCH, max_trials=4)
    difference = found["verification"]["first_difference"]
    assert (found["engine"], found["verification"]["matched"], difference["what"]) == ("jesse", 0, "trade 3 differs")
    assert difference["compiled"]["exit_price"] != difference["jesse"]["exit_price"]
    assert "differed from Jesse" in found["warnings"][0]
    configure(workspace, limits={"max_jesse_runs": 20})
    error = demo_client.fails("optimize", **SEARCH, max_trials=40)
    assert error["code"] == "limit_exceeded" and "differed from Jesse" in error["message"]


def test_auto_says_why_it_used_jesse_and_limits_come_with_an_estimate(demo_client):
    search = SEARCH | {"strategy": UNCOMPILABLE}
    found = demo_client.ok("optimize", **search, max_trials=3)
    assert found["engine"] == "jesse" and "Line " in found["warnings"][0] and "Jesse takes" in found["warnings"][0]
    assert demo_client.fails("optimize", **search, engine="compiled")["detail"]["compile_blockers"]
    error = demo_client.fails("optimize", **search, max_trials=501)
    assert error["code"] == "limit_exceeded" and error["detail"]["estimated_seconds"] > 0


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"testing_start": "2024-03-10"}, "testing_start=2024-03-11"),
        ({"testing_start": None, "testing_end": None}, "Give testing_start"),
        ({"hyperparameters": {"fast": 5, "slow": 30}}, "nothing to search"),
        ({"hyperparameters": {"fsat": 5}}, "Did you mean 'fast'"),
        ({"hyperparameters": {"fast": 5.5}}, "type int"),
        ({"constraints": ["fast > 1000"]}, "fast > 1000"),
        ({"constraints": ["fsat > 10"]}, "fsat"),
        ({"hyperparameters": {"fast": [5, 10]}}, "Ranges are declared in the strategy"),
    ],
)
def test_a_bad_search_names_its_cause(demo_client, changes, words):
    assert words in demo_client.fails("optimize", **SEARCH | changes)["message"]


def test_each_fold_is_its_own_optimize_and_the_tests_compound(demo_client):
    walked = demo_client.ok("walk_forward", **WALK, sampler="random", max_trials=40)
    assert walked["verification"] == {"checked": 6, "matched": 6} and walked["trials"]["family"] == 3 * (40 + 1)
    assert [fold["testing_start"] for fold in walked["periods"]] == ["2024-03-02", "2024-03-17", "2024-04-01"]
    fold = walked["periods"][1]
    dates = {name: fold[name] for name in ("training_start", "training_end", "testing_start", "testing_end")}
    alone = demo_client.ok("optimize", **MARKET, **dates, sampler="random", max_trials=40, top=1)
    assert fold["best_parameters"] == alone["best_parameters"]
    assert fold["testing_metrics"].items() <= alone["testing_metrics"].items()
    tests = [fold["testing_metrics"] for fold in walked["periods"]]
    growth = math.prod(1 + test["net_profit_percentage"] / 100 for test in tests)
    assert walked["out_of_sample_metrics"]["net_profit_percentage"] == pytest.approx(100 * (growth - 1), rel=1e-5)
    assert walked["aggregate_metrics"]["avg_testing_sharpe"] == pytest.approx(
        np.mean([t["sharpe_ratio"] for t in tests])
    )
    folds = demo_client.ok("result_get", result_id=walked["result_id"], section="periods")["items"]
    dips = [1 + fold["testing_metrics"]["max_drawdown_intrabar"] / 100 for fold in folds]
    assert math.prod(dips) <= 1 + walked["out_of_sample_metrics"]["max_drawdown_intrabar"] / 100 <= min(dips) + 1e-9
    assert walked["recommended_parameters"] == walked["periods"][-1]["best_parameters"]
    applied = demo_client.ok("apply_optimization", result_id=walked["result_id"], name="Walked")
    assert applied["parameters"] == walked["recommended_parameters"]


def test_a_fold_sees_nothing_after_its_end_and_overlaps_count_once(demo_client, app):
    walk = WALK | {"step_days": 10, "anchored": True, "sampler": "random", "max_trials": 4}
    before = demo_client.ok("walk_forward", **walk, engine="jesse")
    later = app.candles.read(app.candles.find(None, "SYN-USD"), date_ms("2024-03-17"))
    later[:, 1:5] = later[::-1, [2, 1, 3, 4]]
    app.store.add("Synthetic", "SYN-USD", "1m", later, on_conflict="replace")
    after = demo_client.ok("walk_forward", **walk)
    assert before["periods"][0] == after["periods"][0] and before["periods"][1] != after["periods"][1]
    assert {fold["training_start"] for fold in after["periods"]} == {"2024-02-01"}
    times = demo_client.ok("result_get", result_id=after["result_id"], section="equity_times", limit=500)["items"]
    assert len(times) == len(set(times)) == 10 + 10 + 10 + 15 + 1


def test_a_search_warns_of_ruin_that_daily_figures_hide(demo_client):
    held = {"parameters": {"size": {"type": "int", "min": 60, "max": 61, "default": 60}}}
    held |= {"long": {"entry": "close > 0"}, "qty": "size_to_qty(size * balance, close)"}
    reckless = {"strategy": held, "leverage": 100, "objective": "total_return", "fee": 0}
    for tool, arguments in (("optimize", SEARCH), ("walk_forward", WALK)):
        warnings = demo_client.ok(tool, **arguments | reckless)["warnings"]
        assert any(one.startswith("Equity fell to zero or below in t") for one in warnings), warnings


def test_two_losses_make_a_failed_fold_not_an_efficient_one():
    fold = judged(
        Headline.model_construct(net_profit_percentage=-10, sharpe_ratio=-1),
        Headline.model_construct(net_profit_percentage=-50, sharpe_ratio=-5),
    )
    assert (fold["passed"], fold["efficiency"]) == (False, None)


def test_a_bool_hyperparameter_is_searched_as_two_options(demo_client):
    code = TWO_EMAS.replace("return [", 'return [{"name": "shorts", "type": bool, "default": True},')
    code = code.replace('self.exchange_type == "futures"', 'self.hp["shorts"]')
    found = demo_client.ok("optimize", **SEARCH | {"strategy": code}, hyperparameters={"fast": 12, "slow": 26})
    assert (found["engine"], found["verification"]) == ("compiled", {"checked": 3, "matched": 3})
    assert {one["parameters"]["shorts"] for one in found["top_candidates"]} == {False, True}
