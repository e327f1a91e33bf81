"""Each indicator's Pine form, run in PineTS, against Jesse's own value."""

import re

import numpy as np
import pytest

from fastcore.indicators import SIGNATURES
from fastcore.market import Account
from fastcore.synthetic import synthetic_minutes
from fastcore.tree import Assign, Const, Indicator, Program, State
from jesse_bridge.writers.pine import write_pine
from jesse_bridge.writers.pine.indicators import PINE_INDICATORS
from tests.support.indicators import growing, growing_higher, jesse_columns
from tests.support.pine import hourly, run_pine

CHECKED = 24  # the newest bars, which have the most history
CASES = [
    *((name, {}, None, 240) for name in sorted(PINE_INDICATORS)),
    # Periods so long that where Jesse's window starts decides the value.
    *((name, {"period": 150}, None, 240) for name in ("ema", "rsi", "atr", "wilders", "keltner")),
    ("bollinger_bands", {"matype": 1, "devup": 1.5, "source_type": "hl2"}, None, 240),
    *((name, {"period": 30}, "2h", 60) for name in ("ema", "rsi", "atr", "wma", "donchian", "hma", "bollinger_bands")),
    *(
        (name, {}, "2h", 240)
        for name in ("sma", "macd", "adx", "stoch", "mfi", "roc", "ichimoku_cloud", "tema", "vwma")
    ),
    ("supertrend", {"factor": 1}, "2h", 240),
]


def plotted(name, arguments, timeframe, window):
    bound = tuple((key, Const(value)) for key, value in arguments.items())
    outputs = [None if output == "value" else output for output in SIGNATURES[name].outputs]
    keep = tuple(Assign(State(f"o{n}"), Indicator(name, bound, output, timeframe)) for n, output in enumerate(outputs))
    program = Program({"before": keep}, state={step.target.name: Const(0) for step in keep})
    code = write_pine(program, name, Account(warm_up_candles=window)).code
    values = re.findall(r"o\dKept := (.*)", code)
    return code[: code.index("// ---- Orders")] + "".join(f'plot({v}, "{n}")\n' for n, v in enumerate(values))


@pytest.fixture(scope="module")
def hours():
    return hourly(synthetic_minutes("2024-01-01", 24, seed=5))


@pytest.fixture(scope="module")
def runs(node_tools, hours):
    return run_pine(node_tools, [plotted(*case) for case in CASES], hours)


@pytest.mark.parametrize("place", range(len(CASES)), ids=["-".join(map(str, case)) for case in CASES])
def test_the_pine_form_gives_jesses_value(place, runs, hours):
    name, arguments, timeframe, window = CASES[place]
    histories = (growing_higher(hours, 2) if timeframe else growing(hours))[-CHECKED:]
    assert "error" not in runs[place], runs[place]
    for output, expected in enumerate(jesse_columns(name, arguments, histories, window)):
        actual = np.array(runs[place]["plots"][str(output)][-CHECKED:], dtype=float)
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-3 * np.ptp(expected) + 1e-9)
