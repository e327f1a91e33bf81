"""Translated Python makes Jesse's own trades. TRANSLATION_CASES=1000 tries more random programs."""

import os

import pytest

from fastcore.engine import Simulator
from fastcore.errors import CodedError
from fastcore.market import Account
from jesse_bridge.compiling import compile_source
from jesse_bridge.strategies.bundles import Bundle
from tests.support.array_idioms import ARRAY_IDIOMS
from tests.support.differential import difference
from tests.support.idioms import FAILURES, IDIOMS, probe_source
from tests.support.random_python import RandomArrays, RandomBody, RandomLists
from tests.support.translation import ACCOUNTS, CORPUS, btc_market, on_both_engines, strategy_with, translated_case

ATR_EXITS = """
def go_long(self):
    self.buy = 0.02, self.price - 30
def on_open_position(self, order):
    self.stop_loss = self.position.qty, self.price - 2 * self.atr()
def update_position(self):
    self.take_profit = self.position.qty, self.price + self.atr()
"""
HOOKS = {
    "a cached value read in a fill is still there on the next bar": ATR_EXITS + """
@cached
def atr(self):
    return ta.atr(self.candles, 3)
""",
    "so is a cached array": ATR_EXITS + """
@property
@cached
def ranges(self):
    return ta.atr(self.candles, 3, sequential=True)
def atr(self):
    return self.ranges[-1] if self.is_open and self.stop_loss is None else np.mean(self.ranges[-3:])
""",
    "a cached balance outlives an exit on the same bar": """
@property
@cached
def cash(self):
    return self.balance
def update_position(self):
    if self.cash > 0 and self.close > self.open:
        self.liquidate()
def go_long(self):
    self.buy = self.cash / 2 / self.price, self.price
""",
    "an array from before() is the last bar's during a fill": ATR_EXITS + """
def before(self):
    self.ranges = ta.atr(self.candles, 3, sequential=True)
def should_long(self):
    return self.ranges[-1] > ta.sma(self.ranges, 5)
def atr(self):
    return self.ranges[-1]
""",
    "orders are read back as a tuple, and then as rows": """
def go_long(self):
    self.buy = 0.02, self.price
    self.stop_loss = self.buy[0], self.buy[1] * 0.99
def update_position(self):
    if self.take_profit is None and self.close > self.buy[0][1]:
        self.take_profit = self.position.qty, self.high * 1.004
    self.stop_loss = self.position.qty, max(self.stop_loss[0, 1], self.low * 0.995)
""",
    "levels are added under conditions": """
def go_long(self):
    self.buy = 0.04, self.price
    self.stop_loss = 0.04, self.price * 0.99
    self.take_profit = []
    if self.volume > self.candles[-2][5]:
        self.take_profit.append((0.01, self.price * 1.002))
    self.take_profit.append((0.04 - 0.01 * len(self.take_profit), self.price * 1.006))
""",
    "half a position rounds as its type does": """
def go_long(self):
    self.buy = (41 + self.index % 30) / 1000, self.price
def update_position(self):
    if self.reduced_count < 2:
        self.take_profit = round(self.position.qty / 2, 3), self.price
    else:
        self.liquidate()
""",
    "a filter that changes state, and the order that closed": """
skip = False
def filters(self):
    return [self.not_after_a_target]
def not_after_a_target(self):
    skip, self.skip = self.skip, False
    return not skip
def on_close_position(self, order, closed_trade):
    self.skip = order.is_take_profit and order.side == "sell" and closed_trade.holding_period > 0
""",
    "hooks run in Jesse's order": """
trace = 1
def note(self, digit):
    self.trace = (self.trace * 7 + digit) % 1000
def before(self): self.note(1)
def should_short(self): self.note(2)
def should_cancel_entry(self): return self.note(3) or self.index % 2
def on_cancel(self): self.note(4)
def on_close_position(self, order, closed_trade): self.note(5)
def update_position(self): self.note(6); self.liquidate()
def update_chart(self): self.note(0)
def go_long(self):
    self.buy = (10 + self.trace) / 20_000, self.price - 60
""",
    "a property with a setter, and a helper that holds the strategy": """
class Sizer:
    def __init__(self, strategy):
        self.strategy, self.calls = strategy, 0
    def qty(self):
        self.calls += 1
        return self.strategy.balance / self.strategy.price / (2 + self.calls % 3)
def __init__(self):
    super().__init__()
    self.sizer, self._since = self.Sizer(self), 0
@property
def since(self):
    return self.index - self._since
@since.setter
def since(self, bars):
    self._since = self.index - bars
def go_long(self):
    self.buy, self.since = (self.sizer.qty(), self.price), 0
def update_position(self):
    if self.since > 2:
        self.liquidate()
""",
    "old DNA, and hp set in __init__, which DNA replaces": """
def __init__(self):
    super().__init__()
    self.hp = {"period": 50, "edge": 0.01}
def hyperparameters(self):
    period = dict(name="period", type=int, min=2, max=30, default=9)
    return [period, dict(name="edge", type=float, min=0, max=0.002, default=0)]
def dna(self):
    return "=Z"
def should_long(self):
    return self.close > ta.sma(self.candles, self.hp["period"]) * (1 + self.hp["edge"])
""",
    "a running value is read while its bar forms": ATR_EXITS + """
def atr(self):
    spans = self.candles[:, 3] - self.candles[:, 4]
    level = spans[0]
    for span in spans[1:]:
        level += (span - level) / 3
    return level
""",
    "arrays and frames from before() serve the other hooks": ATR_EXITS + """
def before(self):
    self.frame = utils.numpy_candles_to_dataframe(self.candles)
    self.frame["span"] = (self.frame["high"] - self.frame["low"]).ewm(span=4).mean()
def should_long(self):
    return self.frame["span"].iloc[-1] > self.frame["span"].rolling(3).mean().iloc[-1]
def atr(self):
    return self.frame["span"].iloc[-1]
""",
    "the last zone is spent by a fill": """
def before(self):
    zones = self.vars.setdefault("zones", [])
    zones.append({"level": self.low, "uses": 0})
    self.chosen = next((zone for zone in zones[-6:] if zone["uses"] < 2 and zone["level"] < self.close), None)
def should_long(self):
    return self.chosen is not None
def on_close_position(self, order, closed_trade):
    if self.chosen:
        self.chosen["uses"] += 1 + int(closed_trade.pnl < 0)
def go_long(self):
    self.buy = 0.02, self.price
    self.stop_loss, self.take_profit = (0.02, self.chosen["level"] - 20), (0.02, self.price + 200)
""",
    "figures of daily balances are those of a trade's close": """
def go_long(self):
    figures = [self.metrics.get(name, 1) for name in ("sharpe_ratio", "sortino_ratio", "max_drawdown")]
    qty = (2 + np.sin(sum(figure for figure in figures if np.isfinite(figure)))) / 100
    self.buy, self.stop_loss, self.take_profit = ((qty, self.price * by) for by in (1, 0.995, 1.005))
""",
    "hp set in __init__": """
def __init__(self):
    super().__init__()
    self.hp = {"period": 5}
def should_long(self):
    return self.close > ta.sma(self.candles, self.hp["period"])
""",
}  # fmt: skip


def same_trades(executor, source, market, account=None, parameters=None, timeframe="30m"):
    ours, jesse = on_both_engines(translated_case(source, market, timeframe, account), executor, parameters)
    assert not isinstance(jesse, CodedError), jesse.message
    assert difference(ours, jesse) is None
    return ours.trades


@pytest.mark.parametrize("name", CORPUS)
def test_the_corpus(executor, name):
    assert len(same_trades(executor, CORPUS[name], btc_market(40, 20), ACCOUNTS.get(name))) >= 10


@pytest.mark.parametrize("name", [name for name, source in CORPUS.items() if "def hyperparameters" in source])
def test_the_corpus_at_an_end_of_its_ranges(executor, name):
    declared = compile_source(CORPUS[name]).program.parameters
    ends = {one.name: one.options[-1] if one.options else one.min for one in declared}
    assert len(same_trades(executor, CORPUS[name], btc_market(5, 10), parameters=ends)) >= 3


@pytest.mark.parametrize("name", IDIOMS | ARRAY_IDIOMS)
def test_an_idiom_has_pythons_value_on_every_bar(executor, name):
    body = (IDIOMS | ARRAY_IDIOMS)[name]
    trades = same_trades(executor, probe_source(body), btc_market(20 if "get_candles" in body else 6, 1))
    assert len(trades) == 48 and (len(set(trades.qty)) > 1 or name == "a generator stops early")


@pytest.mark.parametrize(
    "body",
    [
        "rows = self.candles[-40:].copy()\nrows[-1], rows[-2] = rows[-2], rows[-1]\nreturn rows[-2, 2]",
        "a = np.array(c[-40:])\na[:2], a[2:4] = a[2:4], a[:2]\nreturn a[2]",
        "a = np.array(c[-40:])\npart = a[:-1]\nfor i, x in enumerate(part):\n    a[i + 1] = x\nreturn a[-1]",
    ],
)
def test_a_view_of_an_array_that_has_changed_is_left_to_jesse(body):
    assert "part of an" in compile_source(probe_source(body), "30m").blockers[0].reason


@pytest.mark.parametrize("name", FAILURES)
def test_what_raises_in_python_ends_the_compiled_run(executor, name):
    answers = on_both_engines(translated_case(probe_source(FAILURES[name]), btc_market(1, 1), "30m"), executor)
    assert [getattr(answer, "code", "ran") for answer in answers] == ["strategy_error"] * 2


@pytest.mark.parametrize("name", HOOKS)
def test_hooks(executor, name):
    assert len(same_trades(executor, strategy_with(HOOKS[name]), btc_market(5, 4))) >= 8


def test_the_cached_case_would_differ_without_the_cache():
    source = strategy_with(HOOKS["a cached value read in a fill is still there on the next bar"])
    cases = (translated_case(text, btc_market(5, 4), "30m") for text in (source, source.replace("@cached", "")))
    with_cache, without = (case.simulate().trades.exit_price.tolist() for case in cases)
    assert with_cache != without


def test_modules_of_the_project_are_inlined_too(executor):
    modules = {
        "custom_indicators/__init__.py": "from .spread import spread",
        "custom_indicators/spread.py": "def spread(bars, n=3):\n    return (bars[:, 3] - bars[:, 4])[-n:].mean()",
        "strategies/Sample/levels.py": "WIDE = 250",
    }
    header = "import custom_indicators as cta\nfrom .levels import *"
    code = strategy_with("def should_long(self):\n    return cta.spread(self.candles) > WIDE", header)
    assert len(same_trades(executor, Bundle(code, "Sample", modules).pack(), btc_market(5, 4))) >= 8


@pytest.mark.parametrize("account", [Account(leverage=3), Account(leverage=5, leverage_mode="isolated"), Account()])
def test_a_strategys_own_leverage_values_its_position(executor, account):
    members = """
        def hyperparameters(self):
            return [{"name": "gearing", "type": int, "min": 1, "max": 4, "default": 2}]
        @property
        def leverage(self):
            return self.hp["gearing"]
        def go_long(self):
            self.buy = self.leveraged_available_margin / 9 / self.price, self.price
        def update_position(self):
            if abs(self.position.pnl_percentage) > 1:
                self.liquidate()
    """
    assert len(same_trades(executor, strategy_with(members), btc_market(5, 3), account, {"gearing": 3})) >= 3


def test_a_run_that_breaks_an_assumption_is_left_to_jesse():
    hoarder = strategy_with(
        "def before(self):\n    self.vars.setdefault('all', []).extend(self.close for _ in range(50_000))\n"
        "def should_long(self):\n    return self.vars['all'][0] < self.close"
    )
    for source, parameters, reason in (
        (CORPUS["streak_loop"], {"needed": 9}, r"Line \d+ needs"),
        (hoarder, {}, "outgrew its room"),
    ):
        case = translated_case(source, btc_market(5, 2), "30m")
        with pytest.raises(CodedError, match=reason) as refusal:
            Simulator(case.program).run(case.prepared(), parameters)
        assert refusal.value.code == "not_compilable"


@pytest.mark.parametrize("writer", [RandomBody, RandomLists, RandomArrays])
def test_random_programs(executor, writer):
    cases, compared = int(os.environ.get("TRANSLATION_CASES", "15")), 0
    for seed in range(1_000, 1_000 + cases):
        source = probe_source(writer(seed).write())
        if compile_source(source, "30m").program:
            ours, jesse = on_both_engines(translated_case(source, btc_market(3, 1), "30m"), executor)
            if getattr(ours, "code", "") != "not_compilable":
                assert difference(ours, jesse) is None, seed
                compared += 1
    assert compared >= 0.7 * cases
