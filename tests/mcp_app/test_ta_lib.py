"""Strategies that use TA-Lib: in the sandbox, compiled, and ported to it and from it."""

from contextlib import closing

import numpy as np
import pytest

from fastcore.indicators import Bars, FormingBars, indicator_columns, signature_of
from fastcore.synthetic import synthetic_minutes
from jesse_bridge.compiling import compile_source
from jesse_bridge.execution import processes
from jesse_bridge.execution.pool import LocalPool
from jesse_bridge.strategies.porting.rewriting import rewrite
from mcp_app.tools.app import App
from tests.support.clients import memory_client
from tests.support.differential import difference
from tests.support.idioms import probe_source
from tests.support.ta_lib_idioms import TA_LIB_IDIOMS
from tests.support.translation import btc_market, on_both_engines, strategy_with, translated_case

talib = pytest.importorskip("talib")

ROWS = synthetic_minutes("2025-01-01", 1, seed=2)[:300]
COLUMNS = {"open": 1, "close": 2, "high": 3, "low": 4, "volume": 5}
SIGNAL = """
def hyperparameters(self):
    return [{"name": "period", "type": int, "min": 5, "max": 20, "default": 9}]
def should_long(self):
    c = self.candles
    is_calm = talib.ATR(c[:, 3], c[:, 4], c[:, 2], timeperiod=5)[-1] < talib.ATR(c[:, 3], c[:, 4], c[:, 2], 20)[-1]
    return is_calm and talib.RSI(c[:, 2], self.hp["period"])[-1] > 50
"""


@pytest.mark.parametrize("window", [0, 120])
def test_every_function_has_the_value_that_a_strategy_is_told(window):
    forming = FormingBars.from_bars(ROWS, np.arange(len(ROWS)) // 2)
    for function in talib.get_functions():
        name = f"talib.{function}"
        inputs = {
            key: key if key in COLUMNS else "close"
            for key, one in signature_of(name).parameters.items()
            if one == "close"
        }
        for bars, back in ((Bars(ROWS), 0), (Bars(ROWS), 2), (forming, 0)):
            ours = np.array([*indicator_columns(name, inputs, bars, 240, True, back, 0, window).values()])
            for step in (20, 150, 298):
                seen = ROWS[: step + 1]
                if bars is forming:
                    seen = np.vstack((forming.closed.rows[: step // 2], forming.newest.rows[step]))
                theirs = getattr(talib, function)(*(seen[-window:, COLUMNS[one]] for one in inputs.values()))
                np.testing.assert_array_equal(ours[:, step], np.atleast_2d(theirs)[:, -1 - back], name)


@pytest.mark.parametrize("name", TA_LIB_IDIOMS)
def test_an_idiom_has_ta_libs_value_on_every_bar(executor, name):
    case = translated_case("import talib\n" + probe_source(TA_LIB_IDIOMS[name]), btc_market(6, 1), "30m")
    ours, jesse = on_both_engines(case, executor)
    assert difference(ours, jesse) is None and len(set(ours.trades.qty)) > 1


def test_changing_its_settings_is_left_to_jesse():
    code = strategy_with(SIGNAL + "def before(self):\n    talib.set_unstable_period('RSI', 9)", "import talib")
    assert "set_unstable_period" in compile_source(code).blockers[0].reason


def test_removed_indicators_become_the_calls_that_they_made(client):
    members = """
        def should_long(self):
            return ta.ht_trendmode(self.candles) and not ta.pattern_recognition(self.candles, "CDLMORNINGSTAR")
    """
    report = client.ok("strategy_validate", code=strategy_with(members))
    assert (report["valid"], report["port_errors"]) == (False, [])
    assert (
        "talib.HT_TRENDMODE(get_candle_source(slice_candles(self.candles, False), 'close'))[-1]"
        in report["ported_code"]
    )
    ported = client.ok("strategy_validate", code=report["ported_code"])
    assert ported["compilable"] and ported["dry_run"]["trades"]


def test_without_it_the_message_says_how_to_install_it_and_a_port_is_offered(tmp_path, monkeypatch, client):
    code = strategy_with(SIGNAL, "import talib")
    trades = client.ok("strategy_validate", code=code)["dry_run"]["trades"]
    monkeypatch.setattr(processes, "_BOOT", f"import sys; sys.modules['talib'] = None; {processes._BOOT}")
    with (
        closing(LocalPool(slots=1)) as pool,
        closing(App(tmp_path / "bare", executor=pool)) as app,
        memory_client(app) as bare,
    ):
        report = bare.ok("strategy_validate", code=code)
        assert "pip install TA-Lib" in report["errors"][0] and report["port_errors"] == []
        assert "talib" not in report["ported_code"] and "starts differently" in str(report["port_changes"])
        assert bare.ok("strategy_validate", code=report["ported_code"])["dry_run"]["trades"] == trades > 0


@pytest.mark.parametrize(
    "line",
    [
        "talib.HT_SINE(self.candles[:, 2])",
        "talib.EMA(talib.RSI(self.candles[:, 2], 14), 5)",
        "self.line = ta.rsi(self.candles, sequential=True); shifted = self.line - 50; talib.KAMA(shifted, 5)",
    ],
)
def test_no_call_is_ported_unless_all_can_be(line):
    code = strategy_with(SIGNAL + f"def before(self):\n    {line}", "import talib")
    assert rewrite(code, lambda name: name != "talib") == (code, [])


@pytest.mark.parametrize("own", ["import custom_indicators as indicators", "indicators = {}"])
def test_a_port_does_not_take_a_name_of_the_authors(own):
    code = strategy_with(SIGNAL, f"import talib\n{own}").replace("import jesse.indicators as ta\n", "")
    ported, changes = rewrite(code, lambda name: name != "talib")
    assert ported == code and "needs the name indicators" in str(changes)


def test_it_runs_in_the_sandbox_and_compiles_but_has_no_pine_form(client):
    code = strategy_with(SIGNAL, "import talib")
    report = client.ok("strategy_validate", code=code)
    assert report["compilable"] and report["dry_run"]["trades"]
    assert "talib." in client.fails("generate_pinescript", strategy=code)["message"]
