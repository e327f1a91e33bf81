"""What cannot be translated is refused quickly, by its line, with a rewrite that compiles."""

import ast
import time
from importlib.util import find_spec
from pathlib import Path

import pytest

from fastcore.engine import Simulator
from fastcore.tree import Assign, State, While, other_timeframes, walk
from jesse_bridge.compiling import compile_source
from jesse_bridge.translate.library import strategy_members
from tests.support.idioms import probe_source
from tests.support.random_python import damaged
from tests.support.translation import CORPUS, strategy_with

HEADER = "import random\nimport pandas as pd\nfrom datetime import datetime"
# The blocked line, a word of the reason, a phrase of the rewrite, and the line as that rewrite has it.
REWRITES = [
    ("x = np.median(self.candles[:, 2])", "whole history", "[-50:]", "x = np.median(self.candles[:, 2][-50:])"),
    ("x = pd.Series(self.candles[:, 2]).skew()", "skew", "NumPy", "x = np.std(self.candles[-20:, 2])"),
    (
        "x = ta.sma(self.candles, int(self.volume))",
        "changes",
        "10 if",
        "x = ta.sma(self.candles, 10 if self.volume > 5 else 20)",
    ),
    ("x = datetime.now().hour", "now", "self.time", "x = datetime.utcfromtimestamp(self.time / 1000).hour"),
    ("x = random.random()", "random", "market", "x = self.volume"),
    ("x = self.capital", "capital", "self.balance", "x = self.balance"),
    ("x = len(self.entry_orders)", "entry_orders", "has_long", "x = self.has_long_entry_orders"),
    ("x = self.metrics.get('omega_ratio', 0)", "omega_ratio", "win_rate", "x = self.metrics['win_rate']"),
    ("x = ta.emma(self.candles)", "'ema'", "get_indicators", "x = ta.ema(self.candles)"),
    ("x = ta.vwma(self.candles, source_type='high')", "overwrites", "source_type", "x = ta.vwma(self.candles)"),
    (
        "x = (self.balance > 0) + (self.balance > 1)",
        "1 or to 2",
        "int(a)",
        "x = int(self.balance > 0) + int(self.balance > 1)",
    ),
    ("self.index = x = 0", "Jesse's own", "another name", "self.bar = x = 0"),
    ("x = 1; unused = self.broker.cancel_all_orders()", "broker", "liquidate", "x = 1; self.liquidate()"),
]


def deciding_on(line):
    return strategy_with(f"def should_long(self):\n    {line}\n    return x > 0", HEADER)


def line_of(source, text):
    return next(number for number, line in enumerate(source.splitlines(), 1) if text in line)


@pytest.mark.parametrize(("blocked", "reason", "rewrite", "rewritten"), REWRITES)
def test_a_blocker_has_its_line_its_reason_and_a_rewrite_that_compiles(blocked, reason, rewrite, rewritten):
    source = deciding_on(blocked)
    compilation = compile_source(source)
    (blocker,) = compilation.blockers
    assert compilation.program is None and blocker.line == line_of(source, blocked)
    assert reason in blocker.reason and rewrite in blocker.rewrite
    assert compile_source(deciding_on(rewritten)).program


def test_every_blocker_is_listed_once_and_unused_code_has_none():
    members = """
        def noise(self):
            return random.random()
        def should_long(self):
            return self.noise() > 0.5
        def should_short(self):
            return self.noise() < 0.1
        def update_position(self):
            with open("log") as file:
                pass
        def never_called(self):
            return eval("1")
        def before(self):
            self.stamp = datetime.now()
            self.log(f"{self.stamp} {pd.Series([1])}")
    """
    source = strategy_with(members, HEADER)
    lines = [blocker.line for blocker in compile_source(source).blockers]
    assert lines == [line_of(source, "random.random"), line_of(source, "with open")]


@pytest.mark.parametrize(
    ("members", "reason"),
    [
        ("@property\ndef close(self):\n    return 1", "relies on"),
        ("def _check(self):\n    pass", "relies on"),
        ("def __getattr__(self, name):\n    return 1", "__getattr__"),
        ("def before(self):\n    self.before()", "calls itself"),
        ("def __init__(self):\n    super().__init__()\n    self.n = self.hp['n']", "before its first bar"),
        ("def hyperparameters(self):\n    return [{'name': 'n', 'type': int}]", "min and max"),
        ("def before(self):\n    closes = self.candles[:, 2]\n    closes[-1] = 0", "in place"),
    ],
)
def test_what_would_change_the_meaning_is_refused(members, reason):
    assert any(reason in blocker.reason for blocker in compile_source(strategy_with(members)).blockers)


def test_the_code_is_never_run(tmp_path):
    mark = tmp_path / "ran"
    assert compile_source(strategy_with("", f"open({str(mark)!r}, 'w').close()")).blockers
    assert not mark.exists()


def test_state_that_only_a_log_reads_is_dropped():
    members = "calls = 0\ndef before(self):\n    self.calls += 1\n    self.log(self.calls)"
    program = compile_source(strategy_with(members)).program
    assert not program.state and not any(isinstance(node, Assign | State) for node in walk(program))


def test_a_known_timeframe_needs_only_its_own_data_route():
    source = deciding_on(
        "x = self.get_candles(self.exchange, self.symbol, '6h' if self.timeframe == '4h' else '4h')[-1][2]"
    )
    assert other_timeframes(compile_source(source).program, "1h") == ("4h", "6h")
    assert other_timeframes(compile_source(source, "1h").program, "1h") == ("4h",)


DOUBLING = "\n".join(f"def f{n}(self):\n    return self.f{n + 1}() + self.f{n + 1}()" for n in range(20))
OVERSIZED = {
    "not Python": "class (",
    "a null byte": "x = 1\0",
    "no strategy": "x = 1",
    "a long file": "x = 1\n" * 100_000,
    "deep brackets": "x = " + "(" * 5_000 + ")" * 5_000,
    "a long sum": deciding_on("x = " + " + ".join(["self.close"] * 5_000)),
    "calls that double": strategy_with(f"{DOUBLING}\ndef f20(self):\n    return 1\ndef before(self):\n    self.f0()"),
    "nested loops": deciding_on(
        "x = len([1 for a in range(24) for b in range(24) for c in range(24) for d in range(24)])"
    ),
    "vast text": deciding_on("x = len('a' * 10**12)"),
    "a vast number": deciding_on("x = 99 ** 60"),
    "a doubling list": strategy_with(
        "", "xs = [1]\n" + "xs = xs + xs\n" * 60 + "print(*xs, sorted(xs).pop())\nassert xs"
    ),
    "no end at import": strategy_with("", "while True:\n    pass"),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_oversized_code_is_refused_quickly(name):
    started = time.process_time()
    (blocker, *_) = compile_source(OVERSIZED[name]).blockers
    assert blocker.rewrite
    assert time.process_time() - started < 10


def test_damaged_strategies_give_a_program_or_blockers():
    sources = list(CORPUS.values())
    donors = [ast.parse(source) for source in sources]
    results = [compile_source(damaged(sources[seed % len(sources)], donors, seed)) for seed in range(150)]
    programs = [Simulator(result.program) for result in results if result.program]
    blockers = [blocker for result in results for blocker in result.blockers]
    assert 15 < len(programs) < 135 and all(result.program or result.blockers for result in results)
    assert all(blocker.reason and blocker.rewrite for blocker in blockers)


def test_every_public_member_of_jesses_strategy_is_known():
    path = Path(find_spec("jesse").origin).parent / "strategies" / "Strategy.py"
    (strategy,) = (node for node in ast.parse(path.read_text()).body if isinstance(node, ast.ClassDef))
    names = {node.name for node in strategy.body if isinstance(node, ast.FunctionDef)}
    assert [
        name for name in names if not name.startswith(("_", "on_route")) and not strategy_members.defines(name)
    ] == []


@pytest.mark.parametrize(
    ("turn", "once"),
    [
        ("out[i] = c[i] - c[i - 1]", True),
        ("out[i] = out[i - 1] + c[i]", True),
        ("n = n + c[i]; out[i] = n", True),
        ("out[i] = c[i] - self.close", False),
        ("out[i] = c[i] - c[-1]", False),
        ("out[i] = c[i - 2]", False),
        ("out[i] = c[i + 1]", False),
        ("out[i] = np.mean(c[i - 1 : i + 2])", False),
    ],
)
def test_a_loop_over_all_bars_runs_once_if_each_turn_reads_only_its_own_past(turn, once):
    source = probe_source(f"out = np.zeros(len(c))\nfor i in range(1, len(c)):\n    {turn}\nreturn out[-2]")
    assert any(isinstance(node, While) for node in walk(compile_source(source).program)) != once
