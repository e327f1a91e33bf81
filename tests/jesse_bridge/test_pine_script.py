"""What the writer does with each kind of node, run in PineTS where it can be."""

import re
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest

from fastcore.errors import CodedError
from fastcore.market import Account
from fastcore.rules import parse_rules
from fastcore.tree import (
    DAILY_BALANCES,
    Assign,
    Break,
    Candle,
    Choose,
    Const,
    If,
    Indicator,
    Lag,
    Load,
    Local,
    Param,
    Parameter,
    Program,
    Property,
    Rank,
    Return,
    State,
    Store,
    While,
    Window,
    apply,
)
from jesse_bridge.writers.pine import write_pine
from mcp_app.research.demo_market import RULES
from tests.support.indicators import ticked_bars
from tests.support.pine import run_pine

BARS = ticked_bars(200)[:70]
CLOSES = BARS[:, 2]
CLOSE, OUT, N = Candle("close"), State("out"), Local("n")
ONE = Const(1)


def program(*before, parameters=(), **state):
    return Program({"before": before}, parameters, {"out": Const(None)} | state)


def out(name, *operands):
    return Assign(OUT, apply(name, *(x if hasattr(x, "__dataclass_fields__") else Const(x) for x in operands)))


def rising_streak(i):
    return next(n for n in range(6) if n == 5 or not CLOSES[i - n] > CLOSES[i - n - 1])


CENTS = apply("round", apply("mul", apply("sub", CLOSE, Candle("open")), Const(10)), Const(0))
RISES = apply("gt", Lag(CLOSE, N), Lag(CLOSE, apply("add", N, ONE)))
COUNT = Assign(N, apply("add", N, ONE))
UP = apply("gt", CLOSE, Candle("open"))
CASES = {
    "loop with break": (
        program(
            Assign(N, Const(0)),
            While(apply("lt", N, Const(5)), (If(apply("not", RISES), (Break(),)), COUNT)),
            Assign(OUT, N),
        ),
        rising_streak,
    ),
    "return from a loop": (
        program(
            Assign(N, Const(0)),
            While(apply("lt", N, Const(5)), (If(apply("not", RISES), (Assign(OUT, N), Return())), COUNT)),
            Assign(OUT, Const(5)),
        ),
        rising_streak,
    ),
    "a lag given by an input": (
        program(
            Assign(OUT, Lag(CLOSE, apply("floordiv", Param("n"), Const(2)))),
            parameters=(Parameter("n", "int", 7, 2, 9),),
        ),
        lambda i: CLOSES[i - 3],
    ),
    "nested early return": (
        program(
            Assign(OUT, Const(0)),
            If(UP, (Assign(OUT, ONE), If(apply("gt", Candle("volume"), Const(20)), (Return(),)))),
            out("add", OUT, 10),
        ),
        lambda i: (1 if BARS[i, 5] > 20 else 11) if CLOSES[i] > BARS[i, 1] else 10,
    ),
    "negative modulo": (program(out("mod", CENTS, 3)), lambda i: round(10 * (CLOSES[i] - BARS[i, 1])) % 3),
    "negative floor division": (
        program(out("floordiv", CENTS, 3)),
        lambda i: round(10 * (CLOSES[i] - BARS[i, 1])) // 3,
    ),
    "halves round to even": (
        program(out("round", apply("div", CENTS, Const(2)), 0)),
        lambda i: round(round(10 * (CLOSES[i] - BARS[i, 1])) / 2),
    ),
    "subtraction groups": (program(out("sub", 5, apply("sub", CLOSE, Const(-2)))), lambda i: 3 - CLOSES[i]),
    "booleans add": (program(out("add", UP, UP)), lambda i: 2 * (CLOSES[i] > BARS[i, 1])),
    "or gives an operand": (program(out("or", CENTS, 7)), lambda i: round(10 * (CLOSES[i] - BARS[i, 1])) or 7),
    "None differs from a number": (program(out("ne", State("unset"), 3), unset=Const(None)), lambda i: 1),
    "text or None": (
        program(
            Assign(State("mood"), Choose(UP, Const("up"), Const(None))),
            out("eq", State("mood"), None),
            mood=Const(None),
        ),
        lambda i: not CLOSES[i] > BARS[i, 1],
    ),
    "slice statistics": (
        program(out("add", Window("argmin", CLOSE, Const(6)), Window("median", CLOSE, Const(4), back=ONE))),
        lambda i: np.argmin(CLOSES[i - 5 : i + 1]) + np.median(CLOSES[i - 4 : i]),
    ),
    "a higher bar that has closed": (
        program(Assign(OUT, Candle("high", "4h", ONE))),
        lambda i: BARS[i - i % 4 - 4 : i - i % 4, 3].max(),
    ),
    "a slice that ends in the forming bar": (
        program(Assign(OUT, Window("sum", Candle("volume", "anchor"), Const(2), "anchor"))),
        lambda i: BARS[i - i % 4 - 4 : i + 1, 5].sum(),
    ),
    "an array that grows": (
        program(
            Store("closes", State("n"), CLOSE),
            Assign(OUT, Load("closes", apply("floordiv", State("n"), Const(2)))),
            Assign(State("n"), apply("add", State("n"), ONE)),
            n=Const(0),
        ),
        lambda i: CLOSES[20 + (i - 20) // 2],
    ),
    "a covariance": (
        program(Assign(OUT, Window("cov", CLOSE, Const(6), other=Candle("volume")))),
        lambda i: np.cov(CLOSES[i - 5 : i + 1], BARS[i - 5 : i + 1, 5], ddof=0)[0, 1],
    ),
    "a rank among no others": (program(Assign(OUT, Rank(CLOSE))), lambda i: 1),
    "nothing equals NaN": (program(out("eq", State("unset"), np.nan), unset=Const(np.nan)), lambda i: 0),
    "options of mixed kinds": (
        program(
            Assign(OUT, Choose(apply("eq", Param("cap"), Const(None)), CLOSE, Param("cap"))),
            parameters=(Parameter("cap", "categorical", 2.5, options=(None, 2.5, 4)),),
        ),
        lambda i: 2.5,
    ),
}


@pytest.fixture(scope="module")
def runs(node_tools):
    scripts = [write_pine(case, name, Account(warm_up_candles=20)).code for name, (case, _) in CASES.items()]
    return dict(
        zip(CASES, run_pine(node_tools, [f'{code}plot(outKept, "out")\n' for code in scripts], BARS), strict=True)
    )


@pytest.mark.parametrize("name", CASES)
def test_pine_computes_what_python_would(name, runs):
    assert "error" not in runs[name], runs[name]
    assert runs[name]["plots"]["out"][20:] == pytest.approx(
        [float(CASES[name][1](i)) for i in range(20, len(BARS))], abs=1e-6
    )


def test_an_authors_text_stays_text(node_tools):
    odd = 'a"\\\nstrategy.close_all() // é'
    parameters = (Parameter(odd, "categorical", odd, options=(odd, "b")), Parameter("close", "int", 3, 1, 9))
    case = program(
        Assign(State(odd), Param("close")),
        Assign(OUT, Choose(apply("eq", Param(odd), Const(odd)), State(odd), Const(0))),
        parameters=parameters,
        **{odd: Const(0)},
    )
    code = write_pine(case, odd, Account(warm_up_candles=0)).code
    assert "close_all()" not in re.sub(r'"(\\.|[^"\\\n])*"', "", code)
    assert run_pine(node_tools, [f'{code}plot(outKept, "out")\n'], BARS)[0]["plots"]["out"][-1] == 3


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        (Assign(OUT, Indicator("fisher", output="signal")), "indicator fisher has no Pine form"),
        (Assign(OUT, Indicator("ma", (("matype", Const(20)),))), "matype=20 has no Pine form"),
        (Assign(OUT, Property("liquidation_price")), "liquidation_price has no Pine form"),
        (Assign(OUT, Load(DAILY_BALANCES, ONE)), "daily_balances or metrics has no Pine form"),
        (If(UP, tuple(Assign(OUT, Candle("low", "4h", Const(n))) for n in range(1, 42))), "41 values from higher"),
        (Assign(OUT, reduce(lambda x, _: apply("add", x, OUT), range(2000), OUT)), "nested this deeply"),
        (If(UP, (Assign(OUT, Const("up")),), (Assign(OUT, ONE),)), "sometimes text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_construct_without_a_pine_form_is_named(statement, message):
    with pytest.raises(CodedError, match=message):
        write_pine(program(statement), "x", Account())


def test_a_leverage_other_than_the_accounts_is_refused():
    with pytest.raises(CodedError, match="own leverage has no Pine form"):
        write_pine(replace(program(Assign(OUT, ONE)), leverage=Const(5)), "x", Account())


def test_funding_is_an_input_and_a_stated_difference():
    script = write_pine(program(Assign(OUT, Candle("funding_rate"))), "x", Account())
    assert "input.source(" in script.code and "no funding_rate" in " ".join(script.differences)


def differences(**long):
    return " ".join(write_pine(parse_rules({"long": long}), "x", Account()).differences)


@pytest.mark.parametrize(
    ("rules", "phrase"),
    [
        ({"stop_loss": "0.9 * entry_price"}, "path inside a bar"),
        ({"price": "low", "stop_loss": "0.9 * entry_price"}, "waiting entry"),
        ({"exit": "rank(close) > 1"}, "always 1"),
        ({"exit": "close(symbol='ETH-USD') > 1"}, "TradingView's ETHUSD"),
        ({"exit": "adx() > 30"}, "adx: TradingView starts"),
        ({"exit": "sma(250) > close"}, "can reach the 240 bars"),
        ({"exit": "sar(timeframe='4h') > close"}, "last closed bar"),
        ({"exit": "sma(3, timeframe='1W') > close"}, "Thursday"),
    ],
)
def test_a_difference_is_listed_only_where_it_applies(rules, phrase):
    assert phrase in differences(entry="close > sma(20)", **rules)
    assert phrase not in differences(entry="close > sma(20)")


CROSS = {"entry": "crossed_above(ema(9), ema(21))", "exit": "crossed_below(ema(9), ema(21))"}


@pytest.mark.parametrize("rules", [RULES, {"long": CROSS}])
def test_an_ema_cross_is_short_and_reads_all_that_it_declares(rules):
    code = write_pine(parse_rules(rules), "Cross", Account(), with_webhook=True).code
    assert len(code.splitlines()) < 60
    declared = re.findall(r"(?m)^ *(?:var )?(?:float|int|bool) (\w+) =|^(\w+)\(.*=>", code)
    assert len(declared) > 6 and all(len(re.findall(rf"\b{a or b}\b", code)) > 1 for a, b in declared)
    assert ("strategy.short" in code, "strategy.exit" in code) == ("short" in rules,) * 2


def test_a_test_for_none_is_na_and_no_comparison_names_na():
    tests = [apply(name, State("x"), Const(value)) for name in ("eq", "ne", "lt") for value in (None, np.nan)]
    code = write_pine(program(*(Assign(OUT, test) for test in tests), x=Const(1.5)), "x", Account()).code
    assert "na(xKept)" in code and not re.search(r"(==|!=|<) (float\()?na\b", code)


def test_rank_compares_the_chart_with_each_symbol():
    script = write_pine(
        parse_rules({"long": {"entry": "rank(roc(5)) < 2"}}), "x", Account(), symbols=["A-USD", "B-USD"]
    )
    assert script.code.count("request.security(") == script.code.count("> rocSeries ? 1 : 0") == 2
