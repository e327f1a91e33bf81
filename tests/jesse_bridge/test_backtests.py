import base64
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastcore.errors import CodedError
from fastcore.market import Market
from fastcore.times import DAY_MS
from jesse_bridge.execution.backtests import read_outcome, run_backtest, run_backtests
from jesse_bridge.execution.jobs import Reply, Route
from jesse_bridge.execution.symbols import jesse_symbols
from tests.support.workers import CROSSOVER, job_of, line_of, small_market, with_methods

NEVER = "def should_long(self): return False"


def without_ids(value):
    if isinstance(value, list):
        return [without_ids(each) for each in value]
    if isinstance(value, dict):
        return {key: without_ids(each) for key, each in value.items() if key != "id" and not key.endswith("_id")}
    return value


@pytest.mark.parametrize("kind", ["futures", "spot"])
def test_the_outcome_is_plain_jesses(executor, direct_jesse, kind):
    market = small_market(days=20)
    ours = run_backtest(executor, job_of(market=market, hyperparameters={"fast": 5}, exchange_type=kind))
    theirs = direct_jesse.backtest(
        [(CROSSOVER, market.symbol, "1h")],
        {market.symbol: market.candles},
        {market.symbol: market.warmup},
        hyperparameters={"fast": 5, "slow": 21},
        type=kind,
    )
    assert len(ours.trades) > 20
    assert ours.trades == without_ids(theirs["trades"])
    np.testing.assert_equal(ours.metrics, theirs["metrics"])
    assert ours.equity.tolist() == [point["value"] for point in theirs["equity_curve"][0]["data"]]


def test_equity_has_its_true_times_even_with_no_trades(executor):
    market = small_market(days=3)
    outcome = run_backtest(executor, job_of(with_methods(NEVER), market))
    assert outcome.equity.tolist() == [10_000] * 4
    # Jesse samples at the first bar to close more than a day after the last sample was due.
    assert ((outcome.equity_times - market.candles[0, 0]) / DAY_MS * 24).tolist() == [0, 25, 49, 72]


def test_daily_stock_bars_keep_their_symbol_and_their_daily_equity(executor):
    minutes = small_market(days=1, warm_up_days=0).candles[:90].copy()
    minutes[:, 0] = minutes[0, 0] + DAY_MS * np.arange(1, 91) - 60_000
    reads_itself = "def before(self): assert len(self.get_candles(self.exchange, 'CL=F', '1D')) == len(self.candles)"
    market = Market("CL=F", minutes[30:], minutes[:30], 1440, closes=True)
    outcome = run_backtest(executor, job_of(with_methods(reads_itself), market, "1D", warm_up_candles=30))
    assert {record["symbol"] for trade in outcome.trades for record in (trade, *trade["orders"])} == {"CL=F"}
    assert len(outcome.equity) >= 59


@given(st.lists(st.text("AB-.=^_USD", min_size=1, max_size=7), min_size=1, max_size=6, unique=True))
def test_every_symbol_gets_a_legal_name_of_its_own(symbols):
    legal = jesse_symbols(symbols)
    assert len({legal[symbol] for symbol in symbols}) == len(symbols)
    assert all(name.count("-") == 1 and all(name.split("-")) for name in legal.values())


def test_share_classes_are_not_taken_for_pairs():
    assert jesse_symbols(["BRK-B", "AAPL"]) == {"BRK-B": "BRK.B-USD", "AAPL": "AAPL-USD"}
    assert jesse_symbols(["SPY", "BTC-USDT"]) == {"SPY": "SPY-USDT", "BTC-USDT": "BTC-USDT"}


def test_given_values_lie_over_dna_which_lies_over_defaults(executor):
    dna = base64.b64encode(json.dumps({"slow": 30}).encode()).decode()
    source = with_methods(f"def dna(self): return {dna!r}", "def terminate(self): print(self.hp)")
    jobs = [job_of(source, hyperparameters=values) for values in (None, {"fast": 4.0}, {"slow": "40"})]
    printed = [outcome.logs for outcome in run_backtests(executor, jobs)]
    assert printed == [["{'fast': 8, 'slow': 30}"], ["{'fast': 4, 'slow': 30}"], ["{'fast': 8, 'slow': 40}"]]


def test_an_option_that_json_cannot_hold_goes_by_its_name(executor):
    declared = "def hyperparameters(self): return [dict(name='f', type='categorical', options=[min, max], default=min)]"
    source = with_methods(declared, NEVER, "def terminate(self): print(self.hp['f'](1, 2))")
    outcome = run_backtest(executor, job_of(source, hyperparameters={"f": "max"}))
    assert (outcome.logs, outcome.hyperparameters) == (["2"], {"f": "max"})


def test_each_route_keeps_its_own_defaults(executor):
    first = with_methods("def terminate(self): print(self.symbol, self.hp)")
    second = first.replace('"default": 8', '"default": 9').replace('"slow"', '"lag"')
    job = replace(
        job_of(hyperparameters={"lag": 33}),
        routes=(Route(first, "AAPL", "1h"), Route(second, "BRK-B", "1h")),
        markets=(small_market("AAPL"), small_market("BRK-B", seed=1)),
    )
    outcome = run_backtest(executor, job)
    assert outcome.logs == ["AAPL-USD {'fast': 8, 'slow': 21}", "BRK.B-USD {'fast': 9, 'lag': 33}"]
    assert outcome.hyperparameters == {"slow": 21, "lag": 33}
    assert {trade["symbol"] for trade in outcome.trades} == {"AAPL", "BRK-B"}


@pytest.mark.parametrize(
    ("values", "words"),
    [({"fats": 5}, "Did you mean 'fast'"), ({"fast": 5.5}, "whole number"), ({"fast": [1]}, "whole number")],
)
def test_bad_hyperparameters_are_refused(executor, values, words):
    with pytest.raises(CodedError, match=words) as caught:
        run_backtest(executor, job_of(hyperparameters=values))
    assert caught.value.code == "invalid_argument"


def test_logs_and_prints_come_back_in_order_and_capped(executor):
    noisy = """
    def before(self):
        self.add_line_to_candle_chart("undefined", float("nan"))  # Jesse logs this as an error, to a file
        self.log(f"bar {self.index}", "error")
        print("x" * 9000)
    """
    logs = run_backtest(executor, job_of(with_methods(noisy), timeframe="15m")).logs
    assert logs[:2] == ["2024-01-04T00:15:00Z ERROR bar 0", "x" * 500]
    assert logs[500] == f"... {2 * 8 * 96 - 1000} lines left out ..."
    assert logs[-2].endswith(f"bar {8 * 96 - 1}")


def test_a_strategy_that_draws_random_numbers_repeats(executor):
    source = "import random, numpy\n" + with_methods(
        "def should_long(self): return random.random() > numpy.random.rand()"
    )
    first, second = (run_backtest(executor, job_of(source)) for _ in range(2))
    assert first.trades == second.trades != []


FAULTS = {
    "plain": ("def after(self): self.index > 5 and 1 / 0", {}, "ZeroDivisionError"),
    "data route": ("def after(self): self.get_candles(self.exchange, self.symbol, '4h')", {}, '"4h"} to data_routes'),
    "margin": ("def go_long(self): self.buy = 10**4, self.price", {}, "self.available_margin"),
    "balance": ("def go_long(self): self.buy = 10**4, self.price", {"exchange_type": "spot"}, "balance cannot cover"),
    "capital": ("def go_long(self): self.buy = self.capital, 1", {}, "self.balance"),
    "spot short": ("def should_short(self): return True", {"exchange_type": "spot"}, 'exchange_type="futures"'),
    "spot exit": ("def go_long(self): self.buy = self.stop_loss = 1, 1", {"exchange_type": "spot"}, "on_open_position"),
    "old hook": ("def on_close_position(self, order): pass", {}, "closed_trade"),
    "indicator": ("def after(self): ta.bolinger_bands(self.candles)", {}, "Did you mean 'bollinger_bands'"),
    "attribute": ("def after(self): self.balanse", {}, "Did you mean 'balance'"),
    "undeclared": ("def after(self): self.hp['fats']", {}, "Did you mean 'fast'"),
    "nan size": ("def go_long(self): utils.size_to_qty(1, ta.sma(self.candles, 999))", {}, "probably NaN"),
    "not a series": ("def after(self): ta.sma(self.candles)[-1]", {}, "sequential=True"),
    "constructor": ("def __init__(self): len(1)", {}, "has no len"),
    "filter": ("def filters(self): return [lambda: len(1)]", {}, "has no len"),
    "both sides": ("def should_short(self): return True\ndef go_short(self): self.sell = 1, 9e9", {}, "exclude each"),
}


@pytest.mark.parametrize(("method", "account", "words"), FAULTS.values(), ids=list(FAULTS))
def test_a_fault_is_explained_with_its_line(executor, method, account, words):
    source = with_methods(method)
    with pytest.raises(CodedError) as caught:
        run_backtest(executor, job_of(source, **account))
    error, line = caught.value, line_of(source, method.splitlines()[0])
    assert (error.code, error.detail["line"]) == ("strategy_error", line)
    assert words in error.message
    assert f"line {line}" in error.message


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x = 1", "defines no strategy"),
        ("def broken(:\n", "line 1"),
        (CROSSOVER.replace("def go_long", "def go"), r"must define go_long\(\)"),
        (f"from os import system as run\nrun('')\n{CROSSOVER}", "Line 2: Using 'os.system' is not allowed"),
    ],
)
def test_text_that_is_no_strategy_is_refused(executor, source, words):
    with pytest.raises(CodedError, match=words) as caught:
        run_backtest(executor, job_of(source))
    assert caught.value.code == "invalid_strategy"


@pytest.mark.parametrize(
    ("method", "words"),
    [
        (NEVER, "false on all 192 bars"),
        ("def should_long(self): return self.close > ta.sma(self.candles, 250)", "sma(period=250) at line 23"),
        ("@property\ndef slow(self): return ta.sma(self.candles, 300)\n" + NEVER, "raise warm_up_candles"),
        ("def filters(self): return [self.should_short]", "filters() rejected"),
        ("def go_long(self): self.buy = 1, self.price / 2", "none filled"),
    ],
)
def test_a_run_without_trades_says_why(executor, method, words):
    outcome = run_backtest(executor, job_of(with_methods(method), small_market(warm_up_days=10)))
    assert not outcome.trades
    assert words in " ".join(outcome.hints)


def test_a_position_held_to_the_end_is_a_trade_and_needs_no_hint(executor):
    outcome = run_backtest(executor, job_of(with_methods("def on_open_position(self, order): pass")))
    assert (len(outcome.trades), outcome.hints) == (1, [])


@pytest.mark.parametrize("module", ["scipy.signal", "statsmodels.api", "sklearn.linear_model", "zoneinfo", "numba"])
def test_allowed_libraries_load_inside_the_sandbox(executor, module):
    uses = {"zoneinfo": "zoneinfo.ZoneInfo('America/New_York')", "numba": "assert numba.njit(lambda: 1)() == 1"}
    assert run_backtest(executor, job_of(f"import {module}\n{uses.get(module, '')}\n{CROSSOVER}")).trades


def test_a_forged_outcome_is_an_error_and_no_crash():
    with pytest.raises(CodedError, match="not a backtest's result"):
        read_outcome(Reply({"trades": 7}))
