import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest

from fastcore._system.disk import replace_file
from fastcore.errors import CodedError
from jesse_bridge.execution.backtests import run_backtest
from jesse_bridge.execution.jobs import Route
from jesse_bridge.strategies import Strategy, StrategyFiles, declared_hyperparameters, literal_hyperparameters
from tests.support.workers import CROSSOVER, job_of, small_market, with_methods

RULES = {"long": {"entry": "close > sma(20)", "exit": "close < sma(20)"}, "qty": "size_to_qty(0.5 * balance, close)"}


@pytest.fixture
def files(tmp_path):
    return StrategyFiles(tmp_path / "strategies", tmp_path / ".jesse-mcp", max_size_kb=10)


def put(folder, tree):
    for path, text in tree.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def code_of(action):
    with pytest.raises(CodedError) as caught:
        action()
    return caught.value.code


def test_every_version_is_kept_including_edits_made_by_hand(files):
    first, by_hand, last = (f"{CROSSOVER}# {note}\n" for note in ("first", "by hand", "last"))
    assert files.write("Crossover", Strategy(None, first)) == 1
    assert code_of(lambda: files.write("Crossover", Strategy(None, last))) == "already_exists"
    assert files.write("Crossover", Strategy(None, first), overwrite=True) == 1
    files.path("Crossover").write_text(by_hand)
    assert files.version_of(files.read("Crossover")) is None
    assert files.write("Crossover", Strategy(None, last), overwrite=True) == 3
    assert [version.strategy.code for version in files.versions("Crossover")] == [first, by_hand, last]
    assert files.read("Crossover", 2).code == by_hand
    assert code_of(lambda: files.read("Crossover", 4)) == "not_found"


def test_racing_writers_lose_nothing_and_readers_see_whole_files(files):
    texts = [f"{CROSSOVER}# {index}\n" for index in range(12)]

    def write(text):
        version = files.write("Raced", Strategy(None, text), overwrite=True)
        assert files.read("Raced").code in texts
        return version

    with ThreadPoolExecutor(4) as threads:
        assert [files.read("Raced", version).code for version in threads.map(write, texts)] == texts
    assert [path.name for path in files.path("Raced").parent.iterdir()] == ["__init__.py"]


@pytest.mark.parametrize(
    "name", ["", "..", "../Out", "a/b", "a\\b", "1st", "class", "a b", "a\0", "A\n", "É", "A" * 101]
)
def test_an_unsafe_name_touches_no_file(files, tmp_path, name):
    assert code_of(lambda: files.write(name, Strategy(None, CROSSOVER))) == "invalid_argument"
    assert code_of(lambda: files.read(name, 1)) == "strategy_not_found"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("edited", ["__init__.py", "rules.json"])
def test_rules_count_only_while_both_files_are_as_written(files, edited):
    files.write("Ruled", files.resolve(json.dumps(RULES)))
    assert files.read("Ruled").rules == RULES
    assert "class Ruled(" in files.read("Ruled").code
    path = files.path("Ruled").with_name(edited)
    path.write_text(path.read_text().replace("20", "30"))
    assert files.read("Ruled").rules is None


def test_python_that_replaces_rules_removes_them(files):
    files.write("Ruled", files.resolve(RULES))
    files.write("Ruled", Strategy(None, CROSSOVER), overwrite=True)
    assert not files.path("Ruled").with_name("rules.json").exists()
    assert files.read("Ruled", 1).rules == RULES


@pytest.mark.parametrize("writes_before_the_kill", range(4))
@pytest.mark.parametrize("new", [{**RULES, "qty": "1"}, CROSSOVER], ids=["rules", "python"])
def test_a_write_cut_short_leaves_the_old_strategy_or_the_new_one(files, monkeypatch, new, writes_before_the_kill):
    files.write("Ruled", files.resolve(RULES))
    files.write("Ruled", files.resolve(new), overwrite=True)
    files.write("Ruled", files.resolve(RULES), overwrite=True)
    old, whole, writes = files.read("Ruled"), files.read("Ruled", 2), itertools.count()

    def write_until_killed(path, content):
        if next(writes) == writes_before_the_kill:
            raise KeyboardInterrupt
        replace_file(path, content)

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr("jesse_bridge.strategies.files.replace_file", write_until_killed)
        files.write("Ruled", files.resolve(new), overwrite=True)
    found = files.read("Ruled")
    assert found == (old if writes_before_the_kill < 2 else whole)
    assert files.path("Ruled").with_name("rules.json").exists() == (found.rules is not None)
    assert files.version_of(found) == files.version_count("Ruled")


def test_resolve_tells_names_from_text_and_holds_the_size_limit(files):
    files.write("Crossover", Strategy(None, CROSSOVER))
    assert files.resolve(" Crossover ") == Strategy("Crossover", CROSSOVER)
    assert files.resolve(CROSSOVER) == Strategy(None, CROSSOVER)
    with pytest.raises(CodedError, match="Did you mean 'Crossover'"):
        files.resolve("crosover")
    assert code_of(lambda: files.resolve(CROSSOVER + "#" * 10_240)) == "limit_exceeded"


def test_windows_line_ends_and_byte_order_marks_are_read_as_python_reads_them(files, tmp_path):
    put(tmp_path, {"strategies/Old/__init__.py": "\ufeff" + CROSSOVER.replace("\n", "\r\n")})
    assert files.read("Old").code == CROSSOVER


CHILD = """\
import custom_indicators as cta
from strategies.Crossover import Crossover
from . import sizing

class Child(Crossover):
    def terminate(self):
        from .deep.names import LAST
        print(cta.double(sizing.SHARE), LAST)
"""
PROJECT = {
    "strategies/__init__.py": "",
    "strategies/Crossover/__init__.py": CROSSOVER,
    "strategies/Child/__init__.py": CHILD,
    "strategies/Child/sizing.py": "SHARE = 21\n",
    "strategies/Child/deep/names.py": "LAST = 'end'\n",
    "custom_indicators/__init__.py": "from .double import double\n",
    "custom_indicators/double.py": "def double(x):\n    return 2 * x\n",
    "config.py": "KEY = 'decoy'\n",
}


def test_a_strategy_brings_the_project_modules_that_it_imports(files, tmp_path, executor):
    put(tmp_path, PROJECT)
    child = files.read("Child")
    assert (files.names(), child.code) == (["Child", "Crossover"], CHILD)
    assert run_backtest(executor, job_of(child.source)).logs == ["42 end"]
    assert [entry["name"] for entry in declared_hyperparameters(child, executor)] == ["fast", "slow"]

    files.write("Copy", child)
    assert run_backtest(executor, job_of(files.read("Copy").source)).logs == ["42 end"]

    put(tmp_path, {"custom_indicators/double.py": "def double(x):\n    return x / 0\n"})
    with pytest.raises(CodedError, match=r"line 2 of custom_indicators/double\.py"):
        run_backtest(executor, job_of(files.read("Child").source))


def test_routes_share_a_modules_state_as_they_do_in_jesse(files, tmp_path, executor):
    source = "import custom_indicators as cta\n" + with_methods("def terminate(self): cta.n += 1; print(cta.n)")
    put(tmp_path, {"custom_indicators/__init__.py": "n = 0\n"})
    markets = small_market("A-USD"), small_market("B-USD")
    routes = tuple(Route(files.resolve(f"{source}# {each.symbol}").source, each.symbol, "1h") for each in markets)
    assert run_backtest(executor, replace(job_of(), routes=routes, markets=markets)).logs == ["1", "2"]


def test_no_other_file_of_the_workspace_can_be_imported_or_written(files, tmp_path):
    put(tmp_path, PROJECT)
    assert "decoy" not in files.resolve(f"import config\nfrom ... import config\n{CROSSOVER}").source
    forged = f'{CROSSOVER}\n# jesse-mcp bundle: ["X", {{"strategies/X/../../config.py": ""}}]\n'
    assert code_of(lambda: files.write("Y", Strategy(None, forged))) == "invalid_strategy"


def test_the_folders_name_picks_among_several_classes_even_in_a_copy(files, executor):
    files.write(
        "Crossover", Strategy(None, f"{CROSSOVER}\nclass Draft(Crossover):\n    should_long = lambda _: False\n")
    )
    files.write("Copy", files.read("Crossover"))
    assert all(run_backtest(executor, job_of(files.read(name).source)).trades for name in ("Crossover", "Copy"))


def test_literal_declarations_are_read_without_a_worker_and_equal_the_workers(executor):
    literal = literal_hyperparameters(Strategy(None, CROSSOVER))
    computed = Strategy(None, CROSSOVER.replace('"max": 20', '"max": 2 * 10'))
    assert literal_hyperparameters(computed) is None
    assert literal == declared_hyperparameters(computed, executor)
    assert literal[0] == {"name": "fast", "type": "int", "min": 3, "max": 20, "default": 8}
