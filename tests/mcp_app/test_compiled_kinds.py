"""What validation calls compilable is searched on the compiled engine, and Jesse agrees with what it finds."""

import pytest

from tests.mcp_app.test_python_strategies import SEARCH
from tests.support.translation import strategy_with

FRAME = """
def hyperparameters(self):
    return [
        {"name": "n", "type": int, "min": 0, "max": 30, "default": 0},
        {"name": "bars", "type": "categorical", "options": ["1h", "2h"], "default": "2h"},
    ]
def go_long(self):
    self.buy = 500 / self.price / len(self.routes), self.price
def update_position(self):
    if self.index % 5 == 0:
        self.liquidate()
"""
TWO_HOURS = {"data_routes": [{"symbol": "SYN-USD", "timeframe": "2h"}]}
TWO_SYMBOLS = {"symbol": None, "symbols": ["SYNA-USD", "SYNB-USD"]}
KINDS = {
    "minutes, a chosen timeframe and a period of 0": (TWO_HOURS, """
def should_long(self):
    minutes, bars = (self.get_candles(self.exchange, self.symbol, name) for name in ("1m", self.hp["bars"]))
    return minutes[-1][2] > minutes[-20:, 2].mean() and (not self.hp["n"] or self.close > ta.wma(bars, self.hp["n"]))
"""),
    "the run's constants": ({}, """
def __init__(self):
    super().__init__()
    self.label = self.symbol or "none yet"
def should_long(self):
    own = self.get_candles("Synthetic", "SYN-USD", "1h")
    self.shared_vars[self.symbol] = own[-1, 2] > own[-2 - self.hp["n"] * self.leverage, 2]
    return self.symbol.startswith("SYN") and self.label == "none yet" and self.shared_vars[self.symbol]
"""),
    "a ranking in shared_vars": (TWO_SYMBOLS, """
def before(self):
    self.shared_vars.setdefault("gains", {})[self.symbol] = self.close / self.candles[-2 - self.hp["n"], 2]
def should_long(self):
    gains = self.shared_vars["gains"]
    return len(gains) == len(self.routes) and max(gains, key=gains.get) == self.symbol
"""),
    "a list of levels that routes share": (TWO_SYMBOLS, """
def should_long(self):
    signals = self.shared_vars.setdefault("signals", [])
    signals.append({"symbol": self.symbol, "up": self.close > self.open})
    del signals[: -3 - self.hp["n"]]
    return sum(one["up"] for one in signals if one["symbol"] != self.symbol) > len(signals) / 4
"""),
    "the spread to another route's symbol": (TWO_SYMBOLS, """
def should_long(self):
    other = next(route.symbol for route in self.routes if route.symbol != self.symbol)
    theirs, length = self.get_candles(self.exchange, other, self.timeframe)[:, 2], 10 + self.hp["n"]
    ratio = self.candles[-length:, 2] / theirs[-length:]
    return utils.z_score(ratio)[-1] < -1 and np.cumsum(theirs)[-1] > 0 and not self.all_positions[other].is_open
"""),
}  # fmt: skip


@pytest.mark.parametrize("kind", KINDS)
def test_compilable_means_that_a_search_is_compiled(demo_client, kind):
    settings, members = KINDS[kind]
    code = strategy_with(FRAME + members)
    report = demo_client.ok("strategy_validate", code=code)
    assert report["compilable"], (report["errors"], report["compile_blockers"])
    arguments = {name: value for name, value in (SEARCH | settings).items() if value is not None}
    found = demo_client.ok("optimize", strategy=code, **arguments)
    assert found["engine"] == "compiled", found["warnings"]
    assert found["verification"]["matched"] == found["verification"]["checked"] > 0
    assert [warning for warning in found["warnings"] if "trials" in warning and "fail" in warning] == []


def test_dna_may_depend_on_the_symbol(demo_client):
    members = """
def dna(self):
    return "P" if self.symbol == "SYN-USD" else "("
def should_long(self):
    return self.close > self.candles[-2 - self.hp["n"], 2]
"""
    code = strategy_with(FRAME + members)
    run = {"symbol": "SYN-USD", "timeframe": "1h", "start_date": "2024-03-01", "end_date": "2024-03-20"}
    spread = demo_client.ok("monte_carlo_candles", strategy=code, num_scenarios=20, engine="compiled", **run)
    assert spread["engine"] == "compiled"


@pytest.mark.parametrize("name", ["ta", "utils"])
def test_a_strategy_may_be_named_like_what_it_imports(demo_client, name):
    code = strategy_with("def should_long(self):\n    return utils.qty_to_size(1, self.low) > ta.sma(self.candles)")
    demo_client.ok("strategy_write", name=name, code=code.replace("0.02,", "1,"))
    run = {"symbol": "SYN-USD", "timeframe": "1h", "start_date": "2024-03-01", "end_date": "2024-03-10"}
    assert demo_client.ok("backtest", strategy=name, **run)["metrics"]["total"] > 0


@pytest.mark.parametrize(
    ("line", "field", "words"),
    [
        ("self.candles[-90_000][2] > 0", "errors", "IndexError at line 18 ("),
        ("self.get_candles(self.exchange, 'BTC-USDT', '1h')[-1][2] > 0", "warnings", '"symbol": "BTC-USDT"'),
    ],
)
def test_a_message_names_the_cause_in_the_authors_terms(client, line, field, words):
    report = client.ok("strategy_validate", code=strategy_with(f"def should_long(self):\n    return {line}"))
    assert words in " ".join(report[field]) and "_inline" not in str(report)
