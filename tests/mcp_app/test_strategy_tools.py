import pytest

from jesse_bridge.strategies import Strategy
from tests.support.workers import CROSSOVER, line_of, with_methods

RULES = {
    "parameters": {"fast": {"type": "int", "min": 5, "max": 50, "default": 12}},
    "long": {"entry": "ema(fast) > ema(60)", "exit": "ema(fast) < ema(60)"},
    "qty": "size_to_qty(0.5 * balance, close)",
}


def test_write_then_list_read_and_overwrite(client, workspace):
    written = client.ok("strategy_write", name="Crossover", code=CROSSOVER)
    assert (workspace / "strategies/Crossover/__init__.py").read_text() == CROSSOVER
    assert (written["version"], written["validation"]["warnings"], written["compilable"]) == (1, [], True)
    assert written["validation"]["dry_run"]["trades"] > 0
    assert client.fails("strategy_write", name="Crossover", code=CROSSOVER)["code"] == "already_exists"
    assert client.ok("strategy_write", name="Crossover", rules=RULES, overwrite=True)["version"] == 2

    now, before = client.read("strategies://Crossover"), client.ok("strategy_read", name="Crossover", version=1)
    assert (now["rules"], now["version"], before["code"]) == (RULES, 2, CROSSOVER)
    (listed,) = client.read("strategies://list")["strategies"]
    assert listed["hyperparameters"] == [{"name": "fast", "options": None, **RULES["parameters"]["fast"]}]


def test_the_example_in_the_tools_description_is_valid(client):
    description = next(tool.description for tool in client.request("list_tools").tools if tool.name == "strategy_write")
    report = client.ok("strategy_validate", rules=description[description.index("{") : description.rindex("}") + 1])
    assert (report["valid"], report["compilable"], report["warnings"]) == (True, True, [])
    assert report["detected_indicators"] == ["atr", "ema", "rsi"]


@pytest.mark.parametrize(
    ("text", "passed"),
    [
        ({"code": "class A(:"}, []),
        ({"code": "(" * 5000}, []),
        ({"rules": {"long": {"entry": "emma(3) > 1"}}}, []),
        ({"code": f"import subprocess\nsubprocess.run([])\n{CROSSOVER}"}, ["syntax_valid"]),
        ({"code": CROSSOVER + "a" + ".b" * 900 + " = 1"}, ["syntax_valid", "imports_valid"]),
        ({"code": CROSSOVER.replace('"max": 60', '"max": 10**400')}, ["syntax_valid", "imports_valid"]),
        ({"code": ""}, ["syntax_valid", "imports_valid"]),
        ({"code": CROSSOVER.replace('"min": 3', '"min": 30')}, ["syntax_valid", "imports_valid"]),
    ],
)
def test_invalid_text_is_not_saved(client, workspace, text, passed):
    error = client.fails("strategy_write", name="Bad", **text)
    assert error["code"] == "invalid_strategy"
    assert [key for key, value in error["detail"]["validation"].items() if value is True] == passed
    assert not (workspace / "strategies").exists()
    assert not client.ok("strategy_validate", **text)["valid"]


def test_it_takes_exactly_one_text(client):
    for texts in ({}, {"code": CROSSOVER, "rules": RULES}):
        assert client.fails("strategy_write", name="A", **texts)["code"] == "invalid_argument"


UNREACHED = "def on_cancel(self): self.index < 0 and "
TRAPS = {
    "removed hook": ("def should_cancel(self): return True", {}, "warnings", "should_cancel_entry"),
    "removed exit hook": ("def on_stop_loss(self, order): pass", {}, "warnings", "order.is_stop_loss"),
    "misspelt hook": ("def update_postion(self): pass", {}, "warnings", "Did you mean update_position()"),
    "old signature": ("def on_close_position(self, order): pass", {}, "errors", "closed_trade"),
    "capital": (f"{UNREACHED}self.capital", {}, "errors", "self.balance"),
    "unknown indicator": (f"{UNREACHED}ta.supertrnd(self.candles)", {}, "errors", "Did you mean 'supertrend'"),
    "unknown parameter": (f"{UNREACHED}ta.rsi(self.candles, periods=3)", {}, "errors", "Did you mean 'period'"),
    "long period": (f"{UNREACHED}ta.sma(self.candles, 250)", {}, "warnings", "warm_up_candles of at least 251"),
    "long range": (
        f"{UNREACHED}ta.sma(self.candles, self.hp['slow'])",
        {"warm_up_candles": 50},
        "warnings",
        "reach 60",
    ),
    "ichimoku": (f"{UNREACHED}ta.ichimoku_cloud(self.candles, 20, 60, 120, 30)", {}, "warnings", "only 80 bars"),
    "timeframe": (f"{UNREACHED}self.get_candles(self.exchange, self.symbol, '1d')", {}, "errors", "no timeframe '1d'"),
    "exchange": ("def after(self): self.get_candles('Kraken', self.symbol, '1h')", {}, "warnings", "self.exchange"),
    "undeclared": (f"{UNREACHED}self.hp['fats']", {}, "warnings", "Did you mean 'fast'"),
    "prying": (f"{UNREACHED}self.frame.f_back", {}, "warnings", "from the future"),
    "spot short": ("def should_short(self): return self.index < 0", {"exchange_type": "spot"}, "warnings", "On spot"),
    "spot exit": ("def go_long(self): self.buy = self.stop_loss = 1, 1", {"exchange_type": "spot"}, "errors", "spot"),
    "crash": ("def update_position(self): undefined_name", {}, "errors", "NameError"),
    "margin": ("def go_long(self): self.buy = 10**4, self.price", {}, "warnings", "available_margin"),
    "second route": ("def after(self): self.routes[1]", {}, "warnings", "may need more"),
}


@pytest.mark.parametrize(("method", "settings", "kind", "words"), TRAPS.values(), ids=list(TRAPS))
def test_a_trap_is_named_with_its_line(client, method, settings, kind, words):
    code = with_methods(method)
    report = client.ok("strategy_validate", code=code, timeframe="15m", **settings)
    assert report["valid"] == (kind == "warnings"), report
    assert any(words in text and f"line {line_of(code, method)}" in text.lower() for text in report[kind]), report


def test_the_dry_run_finds_the_data_routes_and_goes_on(client):
    reads = """
    def after(self):
        self.get_candles(self.exchange, self.symbol, "1D")
        self.get_candles(self.exchange, "ETH-USDT", "4h")
    """
    report = client.ok("strategy_validate", code=with_methods(reads), warm_up_candles=61)
    assert report["dry_run"]["completed"]
    (warning,) = report["warnings"]
    assert '"timeframe": "1D"}, {"symbol": "ETH-USDT", "timeframe": "4h"}]' in warning


def test_a_strategy_that_never_trades_is_valid_with_the_reason(client):
    report = client.ok("strategy_validate", code=with_methods("def should_long(self): return False"))
    assert report["valid"]
    assert "false on all" in report["warnings"][0]


def test_code_that_cannot_compile_is_valid_and_says_why(client):
    code = "import random\n" + with_methods("def should_long(self): return random.random() > 0.5")
    report = client.ok("strategy_validate", code=code)
    assert (report["valid"], report["compilable"]) == (True, False)
    assert report["compile_blockers"][0]["line"] in (1, line_of(code, "random.random"))


def test_listing_runs_no_code_in_the_server_and_survives_broken_files(client, app, tmp_path):
    marker = tmp_path / "ran"
    computed = CROSSOVER.replace('"max": 20', '"max": 2 * 10')
    sources = {"Broken": "def (", "Sly": f"open({str(marker)!r}, 'w')\n{computed}", "Test01": CROSSOVER}
    for name, source in {**sources, "Testudo": computed}.items():
        app.strategies.write(name, Strategy(None, source))
    listed = {entry["name"]: entry for entry in client.ok("strategy_list")["strategies"]}
    assert {name: "error" in entry for name, entry in listed.items()} == {"Broken": True, "Sly": True, "Testudo": False}
    assert listed["Testudo"]["hyperparameters"][0]["max"] == 20
    assert not marker.exists()
    page = client.ok("strategy_list", include_test_strategies=True, offset=2, limit=1)
    assert ([entry["name"] for entry in page["strategies"]], page["next_offset"]) == (["Test01"], 3)
    assert client.ok("strategy_read", name="Broken")["code"] == "def ("
    assert client.ok("strategy_validate", name="Testudo")["valid"]


def test_a_long_file_is_read_whole_in_pieces(client, app):
    code = CROSSOVER + '# "é"\n' * 12_000
    app.strategies.write("Long", Strategy(None, code))
    pieces, offset = [], 0
    while offset is not None:
        data = client.ok("strategy_read", name="Long", offset=offset)
        pieces.append(data["code"])
        offset = data["next_offset"]
    assert len(pieces) > 2
    assert "".join(pieces) == code


def test_a_parent_joins_the_family(client, app):
    client.ok("strategy_write", name="Crossover", code=CROSSOVER)
    client.ok("strategy_write", name="Variation", rules=RULES, parent="Crossover")
    assert app.families.names(["name:Variation"]) == ["Crossover", "Variation"]
    assert client.fails("strategy_write", name="Orphan", rules=RULES, parent="Nobody")["code"] == "strategy_not_found"


def test_a_stop_given_as_a_fraction_is_warned_of_when_saved_and_when_run(demo_client):
    rules = {"long": {"entry": "rsi(14) < 40", "exit": "bars_held > 5", "stop_loss": 0.02}}
    saved = demo_client.ok("strategy_write", name="Loose", rules=rules)["validation"]
    market = {"symbol": "SYN-USD", "timeframe": "1h", "start_date": "2024-02-01", "end_date": "2024-02-03"}
    for answer in (saved, demo_client.ok("backtest", strategy=rules, **market)):
        assert any("long.stop_loss is a price level" in warning for warning in answer["warnings"])


def test_text_is_taken_as_models_send_it(client):
    client.ok("strategy_write", name="Fenced", code=f"```python\n{CROSSOVER.strip()}\n```")
    assert client.ok("strategy_read", name="Fenced")["code"].strip() == CROSSOVER.strip()
    assert "`rules`" in client.fails("strategy_write", name="Json", code='{"long": {"entry": "True"}}')["message"]
    client.ok("journal_note", strategy="Fenced", text="No edge.", tags="dead-end, trend")
    assert client.ok("journal_get", strategy="Fenced")["notes"][0]["tags"] == ["dead-end", "trend"]
