"""What a verdict makes of the ways in which agents work. ``benchmarks/study.py`` gives the rates over many seeds."""

import numpy as np
import pytest
from pytest import approx

from benchmarks import study
from benchmarks.lab import open_lab
from benchmarks.workflows import CHANNEL, FOLLOW, FREE, START_MS, bars, dates, day, market, persistent, universe
from fastcore.market import CLOSE, OPEN
from fastcore.progress import Progress
from mcp_app.research.arguments import RunArguments
from mcp_app.tools.call import Call


@pytest.fixture
def lab(executor):
    with open_lab(executor, 0) as opened:
        yield opened


@pytest.fixture
def edge(lab):
    """The arguments that backtest a strong, lasting edge."""
    return market(lab, persistent(np.random.default_rng(0), 800, 6)) | {"strategy": FOLLOW, **dates(85, 800)}


def unmet(verdict):
    return {check.name for check in verdict.checks if check.required and not check.passed}


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("bracket", "execution"),
        ("ruin", "execution"),
        ("bounce_free", "execution"),
        ("sql", "unseen_dates"),
        ("sql_trades", "unseen_dates"),
        ("weekdays", "unseen_dates"),
        ("best_year", "significance"),
        ("by_symbol", "significance"),
        ("basket", "significance"),
        ("rising", "beyond_the_market"),
        ("dead", "decay"),
        ("martingales", "permutation"),
    ],
)
def test_noise_is_stopped_by_the_check_for_its_kind(executor, name, check):
    for verdict in study.verdicts_of(name, 0, executor):
        assert verdict.verdict != "supported" and check in unmet(verdict)


@pytest.mark.parametrize("name", ["walk_edge", "sql_edge", "short_holdout"])
def test_a_real_edge_is_charged_for_one_test(executor, name):
    [verdict] = study.verdicts_of(name, 0, executor)
    assert (verdict.verdict, verdict.evidence, verdict.effective_trials) == ("supported", "unseen", 1)


@pytest.mark.parametrize(("name", "least"), [("best_reworded", 15), ("year_reworded", 14), ("best_cell", 10)])
def test_a_choice_of_symbol_timeframe_or_year_counts_even_if_the_rules_are_reworded(executor, name, least):
    [verdict] = study.verdicts_of(name, 0, executor)
    assert least <= verdict.effective_trials <= 21


def test_the_study_answers_as_it_would_with_jesse(executor):
    [ours], [theirs] = (study.verdicts_of("trials_2000", 1, executor, in_jesse) for in_jesse in (False, True))
    assert (ours.verdict, ours.effective_trials) == (theirs.verdict, theirs.effective_trials)
    assert [check.value for check in ours.checks] == approx([check.value for check in theirs.checks])


def test_only_prices_that_were_read_before_the_strategy_was_written_are_seen(lab, edge):
    def judged(**changes):
        return lab.judge(lab("backtest", **edge | changes))

    lab.store({"B-USD": np.array([[0, 1, 1, 1, 1, 1]], float)}, "1D")
    lab("candles_query", sql="SELECT count(*), max(time) FROM candles")
    lab("candles_query", sql="SELECT avg(close) FROM candles WHERE symbol = 'B-USD'")
    lab("candles_query", sql="SELECT avg(close) FROM candles", end_date=day(399))
    written = lab("backtest", **edge)
    lab("candles_query", sql="SELECT avg(close) FROM candles")
    early, late = lab.judge(written), judged(strategy=FOLLOW | {"qty": "1"})
    assert (early.verdict, early.evidence, early.periods.unseen.days) == ("supported", "unseen", 400)
    assert (late.verdict, late.evidence) == ("inconclusive", "seen") and "end_date" in " ".join(late.next_steps)


def test_parameters_that_were_picked_after_a_query_are_seen(lab, edge):
    run = edge | {"strategy": CHANNEL}
    before = lab("backtest", **run, hyperparameters={"n": 7})
    lab("candles_query", sql="SELECT avg(close) FROM candles")
    after = lab("backtest", **run, hyperparameters={"n": 6})
    assert [lab.judge(one).evidence for one in (before, after, lab("backtest", **run))] == ["unseen", "seen", "unseen"]


def test_an_argument_cannot_turn_funding_into_an_edge(lab):
    run = market(lab, np.random.default_rng(1).normal(0, 0.01, 500)) | dates(85, 500) | {"fee": 0}
    rules = {"long": {"entry": "close > open", "exit": "close < open"}}
    plain, paid = (lab("backtest", strategy=rules, **run, costs={"funding": rate}) for rate in ("none", -0.002))
    assert paid.net.sharpe_ratio > 5 and lab.judge(paid).periods.whole.sharpe == approx(plain.net.sharpe_ratio)


def test_ideas_that_came_to_nothing_raise_the_bar_on_a_new_symbol(lab, edge):
    for index in range(3):
        noise = market(lab, np.random.default_rng(index).normal(0, 0.02, 300), symbol=f"N{index}-USD")
        rules = {"long": {"entry": "close > open" + " and close > 0" * index, "exit": "close < open"}}
        lab("backtest", strategy=rules, **noise, **dates(85, 300))
    checks = {check.name: check.value for check in lab.judge(lab("backtest", **edge)).checks}
    assert checks["false_discoveries"] == approx(4**2 * checks["significance"])


def test_symbols_that_were_screened_on_earlier_dates_cost_nothing(lab):
    symbols = universe(lab, np.random.default_rng(2).normal(0, 0.02, (8, 500)))
    run = {"strategy": {"long": FOLLOW["long"]}, "timeframe": "1D", "warm_up_candles": 20}
    lab("screen", **run, symbols=symbols, **dates(30, 250))
    later, same = (lab("backtest", **run, symbols=symbols[:3], **dates(*days)) for days in ((250, 500), (30, 250)))
    assert lab.judge(later).effective_trials == 1 and lab.judge(same).effective_trials > 25


def test_asking_about_one_version_after_another_raises_the_bar_and_more_dates_do_not(lab):
    run = market(lab, np.random.default_rng(0).normal(0, 0.02, 600)) | {"strategy": CHANNEL, **FREE}

    def further_tries(span, last):
        verdict = lab.judge(lab("backtest", **run, **dates(85, last), hyperparameters={"n": span}))
        own = next(check.value for check in verdict.checks if check.name == "significance")
        return np.log1p(-verdict.p_value) / np.log1p(-own)

    asked = [(10, 500), (10, 600), (30, 600), (50, 600), (50, 600)]
    assert [further_tries(*one) for one in asked] == approx([1, 1, 2, 3, 3])


def test_finalists_share_one_test_on_their_unseen_dates(lab, edge):
    def discovered(*sizes):
        ideas = [FOLLOW | {"qty": f"size_to_qty({size} * balance, close)"} for size in sizes]
        where = {name: edge[name] for name in ("symbol", "timeframe", "warm_up_candles")}
        training, *testing = (
            lab.app.planner.plan(RunArguments(strategy=rules, **where, **FREE), *dates(*days).values())
            for rules, days in [(ideas[0], (85, 500)), *((rules, (500, 800)) for rules in ideas)]
        )
        lab.app.ledger.record_discovery(training, 100_000, testing)
        saved = [Call(lab.app, Progress()).backtester.run(run, tool="discover") for run in testing]
        return ideas, [lab.judge(one) for one in saved]

    ideas, verdicts = discovered(0.5, 0.4, 0.3)
    first = verdicts[0]
    assert [one.effective_trials for one in verdicts] == [1.2, 9.3, 31.4]
    assert (first.verdict, first.trials_counted, first.periods.in_sample) == ("supported", 100_003, None)
    lab("strategy_write", name="Found", rules=ideas[0])
    run = edge | FREE | {"strategy": "Found"}
    again, whole, trained = (
        lab.judge(lab("backtest", **run | dates(*days))) for days in ((500, 800), (85, 800), (85, 500))
    )
    assert again.p_value == first.p_value and (whole.verdict, whole.periods.unseen.days) == ("supported", 300)
    assert whole.effective_trials == approx(1.4, abs=0.2) and (trained.verdict, trained.evidence) == (
        "inconclusive",
        "seen",
    )
    assert discovered(0.2, 0.1, 0.05)[1][0].trials_counted > 200_000


def test_a_lost_ledger_shows_and_if_all_of_it_is_gone_withholds_support(lab, edge):
    result = lab("backtest", **edge)
    for since_ms, expected in ((START_MS, set()), (None, {"whole_ledger"})):
        lab.app.losses.add(since_ms)
        verdict = lab.judge(result)
        assert unmet(verdict) == expected and "ledger was damaged" in verdict.warnings[0]


def test_bars_that_show_the_future_get_no_verdict_either_way(lab):
    rows = bars(np.random.default_rng(3).normal(0, 0.005, 400))
    rows[:, CLOSE] = rows[:, OPEN]
    lab.store({"FX-USD": rows}, "1D")
    rises = {"entry": "high - close > close - low", "exit": "high - close <= close - low"}
    run = {"symbol": "FX-USD", "timeframe": "1D", "warm_up_candles": 20, **dates(30, 400), **FREE}
    verdict = lab.judge(lab("backtest", strategy={"long": rises}, **run))
    assert verdict.periods.whole.sharpe > 5 and verdict.verdict == "inconclusive" and "look_ahead" in unmet(verdict)


def test_a_scan_counts_only_on_its_own_dates_and_even_once_they_are_sealed(lab):
    symbols = universe(lab, np.random.default_rng(4).normal(0, 0.02, (6, 500)))
    [best] = lab("pairs_scan", exchange=lab.exchange, timeframe="1D", **dates(200, 500), top=1).pairs
    legs = [best.symbol1, best.symbol2]

    def charge(legs, days):
        signal = f"close(symbol='{symbols[0]}') > open(symbol='{symbols[0]}')"
        sides = [{side: {"entry": signal, "exit": f"not ({signal})"}, "qty": "1"} for side in ("long", "short")]
        routes = [{"strategy": rules, "symbol": leg, "timeframe": "1D"} for rules, leg in zip(sides, legs, strict=True)]
        result = lab("backtest", routes=routes, warm_up_candles=20, **dates(*days))
        verdict = lab.judge(result)
        assert verdict.periods.whole.trades == result.metrics.total / 2
        return next(check for check in verdict.checks if check.name == "pair_selection").required

    others = [symbol for symbol in symbols if symbol not in legs][:2]
    lab.seal(day(400))
    assert [charge(legs, (200, 400)), charge(legs, (30, 200)), charge(others, (200, 400))] == [True, False, False]
