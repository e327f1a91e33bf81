import json
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastcore.engine import Simulator, prepare_market
from fastcore.errors import CodedError
from fastcore.market import Account, Market
from fastcore.rules import parse_constraints, parse_rules, rule_warnings
from fastcore.times import date_ms
from fastcore.tree import Parameter, markets_read, other_timeframes
from jesse_bridge.writers.rules_source import write_source

PERIOD = {"n": {"type": "int", "min": 2, "max": 9, "default": 3}}


def entry(text, **rules):
    return {"long": {"entry": text}, **rules}


@pytest.mark.parametrize(
    ("rules", "place", "column", "words"),
    [
        (entry("close > clse"), "long.entry", 9, "Did you mean 'close'"),
        (entry("close > emma(5)"), "long.entry", 9, "Did you mean 'ema'"),
        (entry("close > "), "long.entry", 7, "invalid syntax"),
        (entry("close > 1 && open > 1"), "long.entry", 12, "Write and, or"),
        (entry("rsi(14) - 50"), "long.entry", 1, "Compare it"),
        (entry("close > bollinger_bands(20)"), "long.entry", 9, ".upperband"),
        (entry("close > macd().histogram"), "long.entry", 9, "hist"),
        (entry("close > close[-1]"), "long.entry", 15, "bars back"),
        (entry("close > balance[1]"), "long.entry", 9, "earlier values"),
        (entry("close > entry_price"), "long.entry", 9, "before there is a position"),
        (entry("close > ema(close, 5)"), "long.entry", 13, "Leave the candles out"),
        (entry("close > ema(n / 2)", parameters=PERIOD), "long.entry", 13, "whole number"),
        (entry("close > ema(5, timeframe='7h')"), "long.entry", 9, "timeframes"),
        (entry("close > ema(perod=5)"), "long.entry", 9, "period"),
        (entry("close > ema(5, source_type='clse')"), "long.entry", 28, "hl2"),
        (entry("close > close(1)"), "long.entry", 9, "close[1]"),
        (entry("close > close(symbol=n)", parameters=PERIOD), "long.entry", 9, "in quotes"),
        (entry("close > macd(symbol='BTC-USDT')"), "long.entry", 9, "several outputs"),
        (entry("rank(balance) < 3"), "long.entry", 6, "without the account"),
        (entry("sma(3, of=rank(close), symbol='A') < 3"), "long.entry", 1, "cannot take symbol="),
        (entry("close > highest(close, 0)"), "long.entry", 24, "1 to 5,000"),
        (entry("close > highest(close)"), "long.entry", 9, "highest(x, n)"),
        (entry("close > sma(3, of=close, timeframe='4h')"), "long.entry", 9, "Put timeframe= inside"),
        (entry("close > 1", parameters=PERIOD, constraints=["n > m"]), "constraints[0]", 5, "unknown name 'm'"),
        (entry("close > 1", parameters=PERIOD, constraints=["n > close"]), "constraints[0]", None, "only parameters"),
        (entry("close > 1", constraints="n > 1"), "constraints", None, "a list"),
        (entry("close > 9 ** 9 ** 9"), "long.entry", 9, "fails"),
        (entry("close > 'a'"), "long.entry", 1, "text"),
        (entry("__import__('os').system('x')"), "long.entry", 1, "not part of the rule language"),
        (entry("close.__class__ > 1"), "long.entry", 1, "several outputs"),
        (entry("a > 1", indicators={"a": "b + 1", "b": "a"}), "indicators.b", 1, "through itself"),
        (entry("close > 1", indicators={"unused": "1 +"}), "indicators.unused", 3, "invalid syntax"),
        (entry("close > 1", qty="size_to_qty(balance)"), "qty", 1, "position_size, entry_price"),
        (entry("close > 1", indicators={"close": "ema(3)"}), "indicators.close", None, "already in use"),
        (entry("close > 1", version=2), "version", None, "version 1"),
        (entry("close > 1", parameters={"n": PERIOD["n"] | {"default": 99}}), "parameters.n", None, "min <= default"),
        ({"long": {"entry": "close > 1", "stoploss": "1"}}, "long", None, "Did you mean 'stop_loss'"),
        ({"long": {"entry": "close > 1", "stop_loss": "close < 5"}}, "long.stop_loss", 1, "a number is needed"),
        ({"long": {"exit": "close > 1"}}, "long", None, "entry"),
        ({}, "rules", None, "side"),
        ('{"long": ', "rules", 10, "not JSON"),
    ],
)
def test_a_mistake_is_reported_where_it_is(rules, place, column, words):
    with pytest.raises(CodedError) as refusal:
        parse_rules(rules)
    error = refusal.value
    assert (error.code, error.detail["place"], error.detail.get("column")) == ("invalid_strategy", place, column)
    assert words in error.message


@pytest.mark.parametrize(
    "rules",
    [
        entry("-" * 1_500 + "close > 1"),
        entry("(" * 900 + "close" + ")" * 900),
        entry("close" + " + close" * 300 + " > 1"),
        entry(" and ".join(["close > 1"] * 100)),
        entry("crossed_above(" * 18 + "close" + ", open)" * 18),
        entry("a30 > 1", indicators={"a0": "close"} | {f"a{i + 1}": f"a{i} + a{i}" for i in range(30)}),
        "[" * 40_000,
        json.dumps(entry("close > 1")) + " " * 60_000,
    ],
    ids=range(8),
)
def test_huge_rules_are_refused_at_once(rules):
    started = time.process_time()
    with pytest.raises(CodedError) as refusal:
        parse_rules(rules)
    assert refusal.value.code == "invalid_strategy"
    assert time.process_time() - started < 3


WORDS = "close n ema rsi macd .hist ( ) [ ] , + - * / ** > == and or not if else 1 0 2.5 'a' True min abs period= int"


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=8).map(" ".join))
def test_any_text_is_either_refused_or_written_as_valid_python(text):
    rules = entry(f"close > ({text})", parameters=PERIOD)
    try:
        source = write_source(rules, "Any")
    except CodedError as error:
        assert error.code == "invalid_strategy"
    else:
        compile(source, "strategy", "exec")
        Simulator(parse_rules(rules))


def test_text_in_rules_stays_text_in_the_source():
    text = "'\")\nimport os  #"
    rules = entry("close > 1 and mode != 'x'", parameters={"mode": {"type": "categorical", "options": [text]}})
    source = write_source(rules, "Quoted")
    assert repr(text) in source
    assert "\nimport os" not in source
    with pytest.raises(CodedError, match="cannot name a class"):
        write_source(rules, "A(object): pass\nclass B")


def test_other_timeframes_are_listed_for_data_routes():
    program = parse_rules(entry("ema(5, timeframe='1d') > ema(5, timeframe='4H') > ema(5, timeframe='1h')"))
    assert other_timeframes(program, "1h") == ("4h", "1D")


def hours_traded(rules, closes):
    """Run on hourly bars from Monday 2024-01-01. Return the bars at whose close each trade opened and closed."""
    start, closes = date_ms("2024-01-01"), np.array(closes, dtype=float)
    opens = np.append(closes[0], closes[:-1])
    times = start + np.arange(1, len(closes) + 1) * 3_600_000 - 60_000
    rows = np.column_stack((times, opens, closes, np.maximum(opens, closes), np.minimum(opens, closes), closes * 0 + 1))
    market = prepare_market(Market("A-USD", rows), "1h", Account(fee=0, warm_up_candles=0))
    trades = Simulator(parse_rules(rules)).run(market).trades
    bars = [(moments - start) / 3_600_000 - 1 for moments in (trades.opened_at, trades.closed_at)]
    return list(zip(*bars, trades.exit_price.round(6), strict=True))


def test_hour_and_weekday_are_the_bars_own_and_bars_held_counts_closes():
    rules = {"long": {"entry": "weekday == 1 and hour == 2", "exit": "bars_held >= 3"}}
    assert hours_traded(rules, [100] * 60) == [(26, 29, 100)]


def test_a_crossing_fires_once_and_a_look_back_waits_for_its_bars():
    rules = {"long": {"entry": "crossed_above(close, 100) and not close[3] > 200", "exit": "close < 100"}}
    assert hours_traded(rules, [99, 101, 99, 100, 101, 102, 99, 98]) == [(4, 6, 99)]


def test_a_trailing_stop_only_tightens():
    rules = {"long": {"entry": "hour == 0", "trailing_stop": "close - 5"}}
    assert hours_traded(rules, [100, 110, 107, 106, 100, 100]) == [(0, 4, 105)]


def test_a_stop_that_the_price_has_already_passed_exits_at_once():
    assert hours_traded({"long": {"entry": "hour == 1", "stop_loss": "120"}}, [100, 100, 90, 130]) == [(1, 1, 100)]


def test_when_both_sides_signal_neither_enters():
    rules = {"long": {"entry": "hour >= 1"}, "short": {"entry": "hour <= 2 and hour > 0"}}
    assert hours_traded(rules, [100] * 6) == [(3, 5, 100)]


@pytest.mark.parametrize(
    ("side", "key", "text", "words"),
    [
        ("long", "stop_loss", 0.02, "a distance"),
        ("long", "take_profit", "0.04 * entry_price", "a distance"),
        ("long", "stop_loss", "entry_price * (1 - n)", "a distance"),
        ("short", "trailing_stop", "2 * atr(14)", "a distance"),
        ("short", "stop_loss", "entry_price - n * atr(14)", "lies below"),
        ("short", "take_profit", "entry_price * 1.04", "lies above"),
        ("long", "trailing_stop", "close + 5", "lies above"),
        ("long", "entry", "rsi(14) > 50 and close > donchian(20).upperband", "same bar"),
        ("short", "entry", "crossed_below(low, donchian(n).lowerband)", "same bar"),
        ("long", "entry", "close > donchian(20).upperband[1]", None),
        ("long", "entry", "high >= donchian(20).upperband or close < donchian(20).upperband", None),
        ("long", "stop_loss", "entry_price * (1 - n / 100)", None),
        ("short", "trailing_stop", "close + 2 * atr(14)", None),
        ("long", "stop_loss", "low[1] + 0.1 * atr(14)", None),
        ("long", "take_profit", "bollinger_bands(20).middleband", None),
        ("long", "trailing_stop", "entry_price if close > 1.02 * entry_price else 0.01", None),
    ],
)
def test_rules_that_cannot_mean_what_they_say_are_warned_of(side, key, text, words):
    warnings = rule_warnings({"parameters": PERIOD, side: {"entry": "close > open", key: text}})
    assert [f"{side}.{key}" in warning and words in warning for warning in warnings] == ([True] if words else [])


CONSTRAINED = [
    Parameter("fast", "int", 5, 1, 60),
    Parameter("slow", "int", 20, 1, 60),
    Parameter("width", "float", 1.0, -3, 3),
    Parameter("mode", "categorical", "a", options=("a", "b", 3)),
    Parameter("strict", "categorical", True, options=(True, False)),
]


@pytest.mark.parametrize(
    "text",
    [
        "slow >= 2 * fast",
        "3 < slow - fast <= 20 or not strict",
        "mode == 'a' or abs(width) ** 2 > fast / slow",
        "(fast if mode != 'b' else slow) % 3 == max(int(width), 0)",
        "(fast > 30) + (slow // 7 > 3) + strict >= 2 and -width < min(fast, 2)",
    ],
)
def test_constraints_over_columns_equal_python_on_each_set(text):
    random = np.random.default_rng(0)
    columns = {name: random.integers(1, 61, 300).tolist() for name in ("fast", "slow")}
    columns |= {"width": random.uniform(-3, 3, 300).tolist(), "strict": (random.random(300) < 0.5).tolist()}
    columns["mode"] = [("a", "b", 3)[place] for place in random.integers(3, size=300)]
    sets = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    expected = [bool(eval(text, {}, values)) for values in sets]
    constraints = parse_constraints([text], CONSTRAINED)
    assert 0 < sum(expected) < 300
    assert constraints.allows(columns).tolist() == expected
    assert [not constraints.broken(values) for values in sets] == expected


def test_the_constraint_that_nothing_satisfies_is_named():
    columns = {"fast": [1, 30, 60], "slow": 20}
    error = parse_constraints(["fast < slow", "fast > 100"], CONSTRAINED).unsatisfiable(columns)
    assert "'fast > 100'" in error.message
    assert "fast < slow" not in error.message
    assert "together" in parse_constraints(["fast < 9", "fast > 9"], CONSTRAINED).unsatisfiable(columns).message


def test_defaults_that_break_a_constraint_and_breakouts_of_ones_own_extreme_are_warned_of():
    assert "'n > 5'" in rule_warnings(entry("close > 1", parameters=PERIOD, constraints=["n > 5"]))[0]
    assert "highest(high, 20)[1]" in rule_warnings(entry("close > highest(high, 9)"))[0]
    assert rule_warnings(entry("close > highest(high, 9)[1] and close > highest(open, 9)")) == []


def test_the_markets_that_rules_read_are_found():
    program = parse_rules(entry("rank(ema(3, timeframe='4h')) < 2 and close(symbol='btc/usdt', timeframe='1d') > 1"))
    assert markets_read(program, "A", "1h", ["A", "B"]) == (
        ("A", "4h"), ("B", "1h"), ("B", "4h"), ("BTC-USDT", "1h"), ("BTC-USDT", "1D"),
    )  # fmt: skip
    assert other_timeframes(program, "1h") == ("4h",)
