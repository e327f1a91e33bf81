"""``costs`` and ``net`` through a real client, against a slow twin that works from Jesse's own orders."""

import json
import shutil
from contextlib import closing
from itertools import pairwise
from statistics import median

import numpy as np
import pytest
from pytest import approx

from mcp_app.research.track_records import track_record
from mcp_app.tools.app import App
from tests.support.clients import memory_client
from tests.support.costs import DAY, START, bars_of, bracket, charges, daily_bars, walk_ticks

RUN = {"strategy": "DemoTrend", "symbol": "SYN-USD", "timeframe": "1h"}
DATES = {"start_date": "2024-01-15", "end_date": "2024-03-10"}
PERIODS = {"training_start": "2024-01-15", "training_end": "2024-02-14"}
PERIODS |= {"testing_start": "2024-02-15", "testing_end": "2024-03-10"}
FREE = {"slippage_bps": 0, "funding": "none"}
COSTS = {"slippage_bps": 25, "funding": 0.0004, "maker_fee": 0.0001}
DAILY = {"timeframe": "1D", "warm_up_candles": 0, "fee": 0, "start_date": "2024-01-01"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory, demo_template, executor):
    folder = shutil.copytree(demo_template, tmp_path_factory.mktemp("costs") / "workspace")
    with closing(App(folder, executor=executor)) as app, memory_client(app) as client:
        yield app, client


def store(app, symbol, rows, timeframe="1D", minutes=1440):
    """``rows`` are stamped at their last minute, as the twin makes them."""
    app.store.add("Own", symbol, timeframe, rows - [(minutes - 1) * 60_000, 0, 0, 0, 0, 0])
    return symbol


def section(app, answer, name):
    return app.results.section(app.results.get(answer["result_id"]), name)


def said(answer, words):
    return any(words in warning for warning in answer["warnings"])


def test_net_equals_the_twin_and_leaves_jesse_and_the_ledger_alone(lab):
    app, client = lab
    run = RUN | DATES | {"strategy": bracket(0.998, 0.97, 1.02)}
    free, costly = (client.ok("backtest", **run, costs=costs) for costs in (FREE, COSTS))
    assert (costly["metrics"], costly["trials"], costly["cached"]) == (free["metrics"], free["trials"], True)
    assert costly["result_id"] != free["result_id"] == client.ok("backtest", **run, costs=FREE)["result_id"]
    for name in ("net_profit", "net_profit_percentage", "sharpe_ratio", "max_drawdown"):
        assert free["net"][name] == approx(free["metrics"][name])

    rows = app.candles.read(app.candles.find("Synthetic", "SYN-USD"))
    events = [(time, 0.0004) for time in range(START, START + 100 * DAY, DAY // 3)]
    paid = [charges(trade, rows, 0.001, 25, 0.0001, events) for trade in section(app, costly, "trades")]
    total = {
        kind: sum(one[2] for own in paid for one in own if one[1] == kind) for kind in ("slippage", "funding", "fee")
    }
    net = costly["net"]
    assert min(map(abs, total.values())) > 1
    assert (net["slippage_paid"], net["funding_paid"], -net["fees_saved"]) == approx(tuple(total.values()))
    assert net["net_profit"] == approx(costly["metrics"]["net_profit"] - sum(total.values()))

    record = track_record(app.results, app.results.get(costly["result_id"]))
    assert record.trades.pnl - record.after_costs.trades.pnl == approx([sum(one[2] for one in own) for own in paid])
    to_date = [sum(one[2] for own in paid for one in own if one[0] <= time) for time in record.times]
    assert record.equity - record.after_costs.equity == approx(to_date)
    assert record.after_costs.metrics.sharpe_ratio == approx(net["sharpe_ratio"])


def test_auto_slippage_is_half_the_spread_on_minutes_and_a_stated_default_on_longer_bars(lab):
    app, client = lab
    random = np.random.default_rng(0)
    ticks = walk_ticks(0, 5 * 1440, steps=20, move=0.0005)[:, 1:] * (1 + 0.001 * random.choice([-1, 1], (7200, 20)))
    dates = DAILY | {"timeframe": "1h", "end_date": "2024-01-05", "strategy": bracket(once=True)}
    fine = client.ok("backtest", symbol=store(app, "WIDE-USD", bars_of(ticks, 1), "1m", 1), **dates)["net"]
    assert fine["assumptions"]["slippage_bps"] == approx(10, rel=0.15) and "EDGE" in fine["assumptions"]["slippage"]
    assert fine["slippage_paid"] == approx(2000 * fine["assumptions"]["slippage_bps"] / 1e4, rel=0.05)
    hours = store(app, "HOURS-USD", bars_of(ticks.reshape(120, -1), 60), "1h", 60)
    coarse = client.ok("backtest", symbol=hours, **dates)["net"]["assumptions"]
    assert coarse["slippage_bps"] == 2 and "default" in coarse["slippage"]


def test_a_bar_that_holds_both_exits_is_counted_and_takes_the_stop(lab):
    app, client = lab
    symbol = store(app, "BOTH-USD", daily_bars((100, 100, 100, 100), (100, 106, 96, 99), (99, 99, 99, 99)))
    strategy = bracket(stop=0.98, target=1.05, once=True)
    answer = client.ok("backtest", strategy=strategy, symbol=symbol, **DAILY, end_date="2024-01-03", costs=FREE)
    assert (answer["metrics"]["net_profit"], answer["net"]["net_profit"]) == approx((50, -20))
    assert answer["net"]["ambiguous_trades"] == 1 and said(answer, "1 of 1 trades are ambiguous")


def test_ruin_inside_a_bar_ends_the_account_whatever_the_close(lab):
    app, client = lab
    bars = (100, 100, 100, 100), (100, 101, 100, 101), (101, 111, 75, 110), (110, 120, 110, 120)
    run = DAILY | {"strategy": bracket(qty="500", once=True), "end_date": "2024-01-04", "leverage": 10}
    answer = client.ok("backtest", symbol=store(app, "WICK-USD", daily_bars(*bars)), **run)
    net = answer["net"]
    assert answer["metrics"]["net_profit"] == approx(10_000) and said(answer, "ruined by 2024-01-04")
    assert (net["ruined"], net["net_profit"], net["max_drawdown"], net["sharpe_ratio"]) == (True, -10_000, -100, None)
    assert client.ok("analyze_results", result_id=answer["result_id"])["cost_analysis"]["profit_by_slippage"] == []


@pytest.mark.parametrize(("volume", "warned"), [(40, True), (4000, False), (0, False)])
def test_orders_that_are_a_large_share_of_their_bar_are_warned_of(lab, volume, warned):
    app, client = lab
    rows = daily_bars(*[(100, 101, 99, 100)] * 3)
    rows[:, 5] = volume
    run = DAILY | {"strategy": bracket(once=True), "end_date": "2024-01-03"}
    answer = client.ok("backtest", symbol=store(app, f"V{volume}-USD", rows), **run)
    assert said(answer, "volume, and the largest is 25%") == said(answer, "bar's volume") == warned


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"costs": {"slippage_bps": -1}}, "cannot be negative"),
        ({"costs": {"slippage_bps": "lots"}}, "basis points, or 'auto'"),
        ({"costs": {"slippage_bps": [1]}}, "basis points, or 'auto'"),
        ({"costs": {"funding": 5}}, "not a percent"),
        ({"costs": {"funding": True}}, "a rate per 8 hours"),
        ({"costs": {"slipage_bps": 1}}, "slippage_bps"),
        ({"costs": {"maker_fee": 2}}, "costs.maker_fee"),
        ({"costs": {"funding": "stored"}, "exchange_type": "spot"}, "Spot markets pay no funding"),
        ({"costs": {"funding": 0.0001}, "exchange_type": "spot"}, "Spot markets pay no funding"),
    ],
)
def test_a_bad_cost_is_refused_by_name(lab, changes, message):
    error = lab[1].fails("backtest", **RUN, **DATES, **changes)
    assert error["code"] == "invalid_argument" and message in error["message"]


def test_costs_that_look_like_percent_or_are_not_stored_are_warned_of(lab):
    costs = {"slippage_bps": "0.0005", "funding": 0.01, "maker_fee": 0.02}
    answer = lab[1].ok("backtest", **RUN, **DATES, costs=json.dumps(costs))
    assert all(said(answer, words) for words in ("give 5.", "For 0.01%, give 0.0001", "For 0.02%, give 0.0002"))
    assert said(lab[1].ok("backtest", **RUN, **DATES, costs={"funding": "stored"}), "Funding is missing, not zero")


def test_a_batch_is_compared_by_net_when_costs_are_given(lab):
    runs = [{"name": "dear", "fee": 0, "costs": {"slippage_bps": 40}}, {"name": "cheap", "costs": FREE}]
    answer = lab[1].ok("backtest_batch", **RUN, **DATES, runs=runs)
    dear, cheap = answer["results"]
    assert dear["metrics"]["net_profit"] > cheap["metrics"]["net_profit"]
    assert (answer["ranked_by"], answer["comparison"]["best_return"]) == ("net", "cheap")
    compared = lab[1].ok("compare_runs", result_ids=[cheap["result_id"], dear["result_id"]])
    gap = dear["net"]["sharpe_ratio"] - cheap["net"]["sharpe_ratio"]
    assert compared["compared_by"] == "net" and compared["noise"][0]["sharpe_difference"] == approx(gap, rel=0.02)


@pytest.mark.parametrize("step_days", [15, 10])
def test_a_walk_forward_compounds_its_folds_after_costs(lab, step_days):
    app, client = lab
    folds = {"training_days": 20, "testing_days": 15, "step_days": step_days}
    answer = client.ok("walk_forward", **RUN, **DATES, **folds, max_trials=2, costs=COSTS)
    growth = []
    for fold in answer["periods"]:
        dates = {"start_date": fold["testing_start"], "end_date": fold["testing_end"]}
        alone = client.ok("backtest", **RUN, **dates, hyperparameters=fold["best_parameters"], costs=COSTS)
        assert fold["testing_net"]["net_profit"] == approx(alone["net"]["net_profit"])
        assert fold["passed"] == (alone["net"]["net_profit"] > 0)
        growth.append(section(app, alone, "net_equity_curve")[-1 if fold == answer["periods"][-1] else step_days] / 1e4)
    after = track_record(app.results, app.results.get(answer["result_id"])).after_costs
    assert after.equity[-1] == approx(1e4 * np.prod(growth))
    assert step_days < 15 or answer["net"]["net_profit"] == approx(after.equity[-1] - 1e4)  # else a trade is cut
    assert len(after.trades.pnl) == answer["out_of_sample_metrics"]["total_trades"]


def test_break_even_slippage_leaves_nothing(lab):
    app, client = lab
    symbol = store(app, "UP-USD", daily_bars(*[(price, price + 1, price, price + 1) for price in range(100, 105)]))
    run = DAILY | {"strategy": bracket(once=True), "symbol": symbol, "end_date": "2024-01-05"}
    costs = client.ok("analyze_results", result_id=client.ok("backtest", **run)["result_id"])["cost_analysis"]
    assert costs["break_even_slippage_bps"] == approx(1e4 * (105 - 101) / (105 + 101))
    for point in costs["profit_by_slippage"][::5]:
        again = client.ok("backtest", **run, costs={"slippage_bps": point["slippage_bps"]})
        assert again["net"]["net_profit"] == approx(point["net_profit"], abs=1e-6)


@pytest.mark.parametrize("tool", ["optimize", "walk_forward"])
def test_a_search_with_costs_prefers_fewer_trades_and_both_engines_agree(lab, tool):
    _, client = lab
    rules = {
        "parameters": {"bars": {"type": "categorical", "options": [1, 48]}},
        "long": {"entry": "True", "exit": "bars_held >= bars"},
    }
    dates = PERIODS if tool == "optimize" else DATES | {"training_days": 40, "testing_days": 15}
    run = RUN | dates | {"strategy": rules, "fee": 0, "sampler": "grid", "objective": "total_return"}
    run |= {"optimal_trades": 2, "costs": {"slippage_bps": 2}}
    fast, slow = (client.ok(tool, **run, engine=engine) for engine in ("compiled", "jesse"))
    for found in (fast, slow):
        best = found.get("best_parameters") or found["recommended_parameters"]
        assert (found["ranked_by"], best) == ("net", {"bars": 48})
    assert fast["net"] == slow["net"] and fast["net"]["slippage_paid"] > 0


def test_a_search_of_daily_bars_earns_nothing_from_their_hidden_order(lab):
    app, client = lab
    moves = np.random.default_rng(1).normal(0, 0.002, (600, 240))
    prices = 100 * np.exp(np.cumsum(moves - 0.002**2 / 2)).reshape(moves.shape)
    opens = np.r_[100, prices[:-1, -1]]
    highs, lows = np.maximum(opens, prices.max(axis=1)), np.minimum(opens, prices.min(axis=1))
    times = START + DAY * np.arange(len(prices))
    app.store.add("Own", "WALK-USD", "1D", np.column_stack([times, opens, prices[:, -1], highs, lows, 1e9 + 0 * opens]))
    rules = {
        "parameters": {name: {"type": "float", "min": 0.002, "max": 0.03, "default": 0.01} for name in ("risk", "aim")},
        "long": {
            "entry": "True",
            "price": "close * 0.995",
            "stop_loss": "entry_price * (1 - risk)",
            "take_profit": "entry_price * (1 + aim)",
        },
    }
    run = {"strategy": rules, "symbol": "WALK-USD", "timeframe": "1D", "warm_up_candles": 0, "fee": 0}
    periods = {"training_start": "2024-01-01", "training_end": "2024-10-31"}
    periods |= {"testing_start": "2024-11-01", "testing_end": "2025-08-15"}
    found = client.ok("optimize", **run, **periods, max_trials=200, sampler="random")
    trials = section(app, found, "trials")
    assert found["ranked_by"] == "net" and np.mean([trial["total_return"] for trial in trials]) < 0
    assert found["training_net"]["ambiguous_trades"] and said(found, "are ambiguous")


def closes_as_bars(closes):
    return daily_bars(*[(was, max(was, now), min(was, now), now) for was, now in pairwise([closes[0], *closes])])


@pytest.mark.parametrize("objective", ["sharpe", "win_rate"])
def test_a_screens_median_counts_ruined_cells_as_the_worst(lab, objective):
    app, client = lab
    paths = {"FALLS": [90, 85, 70, 65], "SAGS": [99, 101, 97, 98], "CREEPS": [104, 103, 109, 108]}
    paths |= {"SOARS": [99, 98, 97, 400], "FLIES": [95, 90, 85, 500]}
    symbols = [
        store(app, f"{name}-{objective[:3].upper()}", closes_as_bars([100, *path])) for name, path in paths.items()
    ]
    rules = {"short": {"entry": "close < 200", "exit": "True"}}
    run = DAILY | {"strategy": rules, "end_date": "2024-01-05", "costs": FREE}
    found = client.ok("screen", symbols=symbols, objective=objective, **run)
    alone = [client.ok("backtest", symbol=symbol, **run) for symbol in symbols]
    assert [one["net"]["ruined"] for one in alone] == [False, False, False, True, True]
    scores = [one["metrics"]["sharpe_ratio" if objective == "sharpe" else objective] for one in alone[:3]]
    assert found["median"] == approx(median([*scores, -np.inf, -np.inf]))
    assert {cell["symbol"] for cell in found["results"][3:]} == set(symbols[3:])
    assert said(found, "2 cell(s) ruined the account") and not said(found, "as with no trades")


def test_a_screen_names_the_symbols_whose_funding_is_missing(lab):
    app, client = lab
    events = np.column_stack([START + DAY // 3 * np.arange(20), np.full(20, 1e-4)])
    symbols = [store(app, f"{name}-USD", closes_as_bars([100, 101, 103, 102, 105])) for name in ("PAID", "GAP", "NONE")]
    app.store.add("Own", "PAID-USD", "funding", events * [1, -1])  # so that it is the best, which has its own warnings
    app.store.add("Own", "GAP-USD", "funding", np.delete(events, slice(5, 9), axis=0))
    run = DAILY | {"strategy": {"long": {"entry": "True"}}, "end_date": "2024-01-05", "symbols": symbols}
    assert said(client.ok("screen", **run, costs={}), "time that GAP-USD, NONE-USD was held")
    assert not said(client.ok("screen", **run, costs={"funding": 0.0001}), "Funding is missing")


def test_a_ruined_fold_is_not_averaged_away(lab):
    app, client = lab
    closes = 100 * np.cumprod(np.resize([0.97, 0.99, 0.98], 40))
    closes[-3:] *= 4
    rules = {"parameters": {"n": {"type": "int", "min": 1, "max": 2, "default": 1}}, "short": {"entry": "close > n"}}
    run = DAILY | {"strategy": rules, "symbol": store(app, "SQUEEZE-USD", closes_as_bars(closes)), "costs": FREE}
    found = client.ok("walk_forward", **run, end_date="2024-02-09", training_days=10, testing_days=10)
    assert [fold["testing_net"]["ruined"] for fold in found["periods"]] == [False, False, True]
    averages = found["aggregate_metrics"]
    assert (averages["avg_testing_sharpe"], averages["overfitting_score"]) == (None, 1)
    assert found["overfitting_warning"] and said(found, "to ruin in testing")


def test_scenarios_and_folds_keep_the_doubts_about_their_runs_costs(lab):
    app, client = lab
    rows = bars_of(walk_ticks(3, 60), 1440)
    rows[:, 5] = 100
    rules = {
        "parameters": {"aim": {"type": "float", "min": 1.005, "max": 1.01, "default": 1.005}},
        "long": {"entry": "True", "stop_loss": "entry_price * 0.995", "take_profit": "entry_price * aim"},
    }
    run = DAILY | {"strategy": rules, "symbol": store(app, "THIN-USD", rows), "end_date": "2024-02-29"}
    plain, costly = client.ok("backtest", **run), client.ok("backtest", **run, costs={"funding": "stored"})
    answers = [
        client.ok(tool, result_id=costly["result_id"], num_scenarios=3)
        for tool in ("monte_carlo_trades", "monte_carlo_candles")
    ]
    assert all(said(one, f"{costly['net']['ambiguous_trades']} of {costly['metrics']['total']} ") for one in answers)
    folds = {"training_days": 30, "testing_days": 30, "max_trials": 2}
    answers.append(client.ok("walk_forward", **run, **folds, costs={"funding": "stored"}))
    assert all(said(one, "Funding is missing") and said(one, "of their bar's volume") for one in answers)
    guessed = client.ok("monte_carlo_trades", result_id=plain["result_id"])
    assert said(guessed, "keep Jesse's guess") and not said(answers[0], "keep Jesse's guess")
