"""Strategies written for an older Jesse. Each port must trade as the same strategy written for today's does."""

import pytest

from fastcore.errors import CodedError
from jesse_bridge.execution.backtests import run_backtest
from jesse_bridge.strategies import Strategy
from jesse_bridge.strategies.porting import port
from jesse_bridge.strategies.porting.rewriting import rewrite
from tests.support.workers import CROSSOVER, job_of, line_of, with_methods

OLD = """\
import numpy as np
import jesse.indicators as ta
import jesse.services.selectors as selectors  # for the position
from jesse import utils
from jesse.strategies import Strategy


class Old(Strategy):
    def hyper_parameters(self):
        return [{"name": "fast", "type": int, "min": 3, "max": 20, "default": 8}]

    def prepare(self):
        self.vars.setdefault("stops", 0)

    def should_long(self):
        macd = ta.macd(self.candles, fastperiod=self.hp["fast"],   slowperiod=21)  # odd   layout
        return macd.hist > 0 and self.vars["stops"] < 3

    def go_long(self):
        self.buy = utils.size_to_qty(np.float(self.capital) / 4, self.price), self.price * 0.998

    def should_cancel(self):
        return False

    def on_open_position(self):
        qty = selectors.get_position(self.exchange, self.symbol).qty
        self.stop_loss = qty, self.price * 0.99
        self.take_profit = qty, self.price * 1.01

    def on_stop_loss(self, order):
        self.vars["stops"] += 1
"""
TODAY = with_methods(
    "def before(self): self.vars.setdefault('stops', 0)",
    "def should_long(self): return ta.macd(self.candles, 8, 21).hist > 0 and self.vars['stops'] < 3",
    "def go_long(self): self.buy = utils.size_to_qty(self.balance / 4, self.price), self.price * 0.998",
    "def should_cancel_entry(self): return False",
    "def on_close_position(self, order, closed_trade): self.vars['stops'] += order.is_stop_loss",
)


def profits(executor, source):
    return [(trade["opened_at"], trade["PNL"]) for trade in run_backtest(executor, job_of(source)).trades]


def test_a_port_is_shown_saved_and_trades_as_todays_code_does(client, executor):
    report = client.ok("strategy_validate", code=OLD)
    assert (report["valid"], report["port_errors"]) == (False, [])
    changes = {change["line"]: change["change"] for change in report["port_changes"]}
    assert "self.balance" in changes[line_of(OLD, "self.capital")]
    assert "should_cancel_entry" in changes[line_of(OLD, "def should_cancel")]
    assert (
        "# for the position" in report["ported_code"] and ",   slow_period=21)  # odd   layout" in report["ported_code"]
    )
    expected = profits(executor, TODAY)
    assert profits(executor, report["ported_code"]) == expected
    assert sum(pnl < 0 for _, pnl in expected) == 3  # so the old exit hook was called

    assert "port=true" in client.fails("strategy_write", name="Old", code=OLD)["message"]
    assert client.ok("strategy_write", name="Old", code=OLD, port=True)["version"] == 2
    assert client.ok("strategy_read", name="Old", version=1)["code"] == OLD
    assert client.ok("strategy_read", name="Old")["code"] == report["ported_code"]


def test_a_saved_strategy_is_ported_with_the_modules_in_its_folder(client, app, workspace):
    folder = workspace / "strategies/Child"
    folder.mkdir(parents=True)
    (folder / "base.py").write_text(OLD)
    (folder / "__init__.py").write_text("from .base import Old\n\n\nclass Child(Old):\n    pass\n")
    original = app.strategies.read("Child")
    written = client.ok("strategy_write", name="Child", port=True)
    assert {change["file"] for change in written["port_changes"]} == {"strategies/Child/base.py"}
    assert "self.balance" in (folder / "base.py").read_text()
    assert (written["version"], app.strategies.read("Child", 1)) == (2, original)


def test_what_has_no_safe_port_is_named_and_nothing_is_saved(client, workspace):
    code = with_methods("def before(self): self.capital, ta.ht_sine(self.candles)")
    error = client.fails("strategy_write", name="Crossover", code=code, port=True)
    (left,) = (change for change in error["detail"]["port_changes"] if change["change"].startswith("Not ported"))
    assert left["line"] == line_of(code, "ht_sine") and "talib.HT_SINE" in left["change"]
    assert not (workspace / "strategies").exists()


def test_todays_code_is_left_alone(executor):
    for code in (CROSSOVER, TODAY, with_methods("def prepare(self): pass", "def before(self): self.prepare()")):
        assert port(Strategy(None, code), executor).changes == ()


@pytest.mark.parametrize(
    ("old", "new", "is_safe"),
    [
        ("ta.bollinger_bands(c, 20, 2, 2, 0, 'high')", "ta.bollinger_bands(c, 20, 2, 2, 0, source_type='high')", True),
        ("ta.srsi(c, 14, 'close', True)", "ta.srsi(c, 14, source_type='close', sequential=True)", True),
        ("ta.aroon(c).aroonup", "ta.aroon(c).up", True),
        ("utils.risk_to_qty(1, 2, 3, 4, self.fee_rate)", "utils.risk_to_qty(1, 2, 3, 4, fee_rate=self.fee_rate)", True),
        ("self.get_candles('Binance', 'BTCUSDT', '1h')", "self.get_candles(self.exchange, 'BTC-USDT', '1h')", True),
        ("not self.is_reduced", "not (self.reduced_count > 0)", False),
        ("ta.bollinger_bands_width(c, 20, 2, 3)", "ta.bollinger_bands_width(c, 20, 2, 3)", False),
    ],
)
def test_an_old_expression_becomes_todays(old, new, is_safe):
    ported, changes = rewrite(with_methods(f"def after(self): {old}"), lambda name: True)
    assert ported == with_methods(f"def after(self): {new}")
    assert changes and all(change.is_safe for change in changes) == is_safe


@pytest.mark.parametrize(
    "members",
    [
        ["def before(self): self.ratio = self.metrics['sharpe_ratio'] if self.metrics else 0"],
        ["def before(self): self.metrics is None or self.metrics['expectancy']"],
        ["def before(self): found = self.metrics; found and found['expectancy']"],
        ["def before(self): self.é = self.read(self.metrics)", "def read(self, metrics): metrics and metrics['fee']"],
    ],
)
def test_metrics_were_none_before_the_first_trade(executor, members):
    code = with_methods(*members)
    with pytest.raises(CodedError, match="KeyError"):
        profits(executor, code)
    ported, (change,) = rewrite(code, lambda name: True)
    assert not change.is_safe and profits(executor, ported) == profits(executor, CROSSOVER)
    assert rewrite(ported, lambda name: True) == (ported, [])
