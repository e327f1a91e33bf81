"""The search over strategies. What it scores by templates and bits must be what its rules do by themselves."""

import numpy as np
import pytest

from fastcore.discovery import Grammar, Scorer, Vocabulary, discover
from fastcore.discovery._breeding import Breeder
from fastcore.discovery._natures import Nature, natures
from fastcore.discovery._scoring import evidence
from fastcore.engine import Simulator, prepare_routes
from fastcore.indicators import indicator_columns
from fastcore.market import CLOSE, HIGH, LOW, OPEN, Account, Market
from fastcore.metrics import daily_returns
from fastcore.progress import Progress
from fastcore.rules import parse_expression, parse_rules, rule_warnings
from tests.support.planted import LEADER, SYMBOL, planted

VOCABULARY = Vocabulary(["ema", "rsi", "bollinger_bands", "atr", "macd", "obv"], 60, ("4h", 4), [LEADER])
BASE = {
    "parameters": {
        "n": {"type": "int", "min": 5, "max": 50, "default": 20},
        "stop": {"type": "categorical", "options": [0.02]},
    },
    "indicators": {"line": "sma(n)"},
    "long": {"entry": "close > line and (hour < 5 or hour > 9) and balance > 0", "exit": "bars_held >= 5"},
    "short": {"entry": "close < line", "stop_loss": "entry_price * (1 + stop)", "exit": "close > line"},
}


def market_of(edge="none", days=60, traded=(SYMBOL,), change=lambda rows: rows, sharpe=3, setting=0.5):
    markets = []
    for symbol, rows in zip((SYMBOL, LEADER), planted(edge, 0, days, sharpe, setting), strict=True):
        rows = change(rows)
        rows[:, 0] += 59 * 60_000  # a coarse bar is one row, at its last minute
        markets.append(Market(symbol, rows[240:], rows[:240]))
    data_routes = [(SYMBOL, "4h"), (LEADER, "1h")]
    return prepare_routes(markets, [(symbol, "1h") for symbol in traded], Account(fee=0.0002), data_routes)


def scorer_of(market, vocabulary=VOCABULARY, base=None, **options):
    return Scorer(Grammar.of(vocabulary, market, indicator_columns, base), market, **options)


@pytest.fixture(scope="module")
def scorer():
    return scorer_of(market_of())


@pytest.mark.parametrize("case", ["atr", "percent", "base"])
def test_a_template_trades_as_the_rules_that_it_stands_for(case, scorer):
    market = market_of()
    if case != "atr":
        scorer = scorer_of(market, Vocabulary(["cci"], 60), BASE if case == "base" else None)
    breeder = Breeder(scorer.grammar, "both", 3, seed=1)
    proposals = breeder.changes(scorer.grammar.base) if case == "base" else breeder.offspring([], 2000)
    candidates = [one for one in proposals if scorer.signals.fingerprint(one, 5)][:60]
    candidates += scorer.refinements(candidates[:2])[::4]
    assert len(candidates) >= 60
    for candidate, returns in zip(candidates, scorer.returns(candidates), strict=True):
        rules = scorer.grammar.rules(candidate)
        assert returns == pytest.approx(daily_returns(Simulator(parse_rules(rules)).run(market).equity)), rules
        assert rule_warnings(rules) == []


def test_a_mirror_holds_on_the_chart_upside_down_where_its_condition_held(scorer):
    def upside_down(rows):
        rows[:, [OPEN, CLOSE, HIGH, LOW]] = 10_000 / rows[:, [OPEN, CLOSE, LOW, HIGH]]
        return rows

    plain, turned = market_of(), market_of(change=upside_down)
    for condition in scorer.grammar.conditions[::7]:
        if condition.topic in ("atr", "range"):  # volatility has no direction
            assert condition.mirror == condition.rule
        elif condition.mirror:
            [(held, first)] = plain._evaluate(parse_expression(condition.filled(condition.rule)))
            [(mirrored, _)] = turned._evaluate(parse_expression(condition.filled(condition.mirror)))
            assert np.mean(held[first:] != mirrored[first:]) < 0.1, condition


def test_indicators_are_told_apart_by_their_units():
    found = {
        name: natures(name, indicator_columns) for name in ("rsi", "willr", "adx", "atr", "donchian", "macd", "obv")
    }
    assert found["rsi"]["value"] == Nature("ratio", "value", 100)
    assert found["willr"]["value"] == Nature("ratio", "value", -100)
    assert found["adx"]["value"] == Nature("ratio", "value")
    assert found["atr"]["value"] == Nature("distance", "value")
    assert found["macd"]["hist"] == Nature("distance", "hist", 0)
    assert found["donchian"]["upperband"] == Nature("price", "lowerband", 0)
    assert found["obv"]["value"].unit == "other"


def test_holding_the_market_and_one_lucky_spell_are_little_evidence():
    generator = np.random.default_rng(0)
    held, noise = generator.normal(0.003, 0.01, 1000), generator.normal(0, 0.01, 1000)
    noise -= np.repeat(noise.reshape(4, -1).mean(axis=1), 250)
    steady, spell = noise + 0.002, noise + np.repeat([0.0083, -0.0001, -0.0001, -0.0001], 250)
    found, good_parts = evidence(np.array([steady, spell, held + noise / 10]), held)
    assert found[0] == pytest.approx(0.002 / noise.std() * np.sqrt(1000), rel=0.15)
    assert found[1] < 1 and found[2] < 1 and good_parts.tolist() == [4, 1, 4]


def test_the_same_seed_finds_the_same_on_any_number_of_cores():
    market, vocabulary = market_of(), Vocabulary(["rsi"], 30)
    one, two = (discover(scorer_of(market, vocabulary, cores=cores), 600, fewest_trades=10) for cores in (1, 2))
    assert one == two and (one.tried, len(one.finalists)) == (600, 5) and one.dropped > 0
    runs = [Simulator(parse_rules(found.rules)).run(market) for found in one.finalists]
    assert np.abs(np.corrcoef([daily_returns(run.equity) for run in runs]) - np.eye(5)).max() < 0.6


@pytest.mark.parametrize(("edge", "words"), [("hour", "hour 13 UTC"), ("lead", f"{LEADER}'s return over 1 bar ")])
def test_a_planted_edge_comes_first_as_one_condition(edge, words):
    found = discover(scorer_of(market_of(edge, 200, sharpe=12), Vocabulary([], 10, None, [LEADER])), 2500)
    assert words in found.finalists[0].description and " and " not in found.finalists[0].rules["long"]["entry"]


def test_the_length_of_a_trend_is_found():
    found = discover(scorer_of(market_of("trend", 300, sharpe=10, setting=0.27), Vocabulary([], 60)), 1000)
    assert found.finalists[0].description.startswith("Buys when the close is above that of 41 bars ago, and sells")


def test_a_threshold_between_the_vocabularys_own_is_found():
    scorer = scorer_of(market_of("reversal", 300, sharpe=15, setting=0.6), Vocabulary([], 10))
    ladder = {number.value for condition in scorer.grammar.conditions for number in condition.numbers}
    level = discover(scorer, 1000).finalists[0].rules["parameters"]["move_level"]["default"]
    assert level == pytest.approx(-2.1 * 0.006, rel=0.03) and level not in ladder


def test_a_cancelled_or_late_search_returns_what_it_has(scorer):
    assert discover(scorer, 2000, deadline=0).stopped == "max_seconds"

    class Impatient(Progress):
        def advance(self, steps=1):
            if self.message.startswith("Searching") and self.done >= 200:
                self.cancel()
            super().advance(steps)

    found = discover(scorer_of(market_of(), Vocabulary([], 30), progress=Impatient()), 2000, fewest_trades=10)
    assert (found.stopped, found.tried, len(found.finalists)) == ("cancelled", 300, 5)
