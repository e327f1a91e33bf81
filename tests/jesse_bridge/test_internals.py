"""Holds Jesse to what ``worker/internals.py`` takes for granted."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

import jesse_bridge

WORKER = Path(jesse_bridge.__file__).parent / "worker"
STRATEGY = {
    **dict.fromkeys(("_init_objects", "_execute", "_execute_long", "_execute_short", "_execute_filters"), "self"),
    **dict.fromkeys(("_execute_cancel", "_update_position", "_terminate"), "self"),
    "_detect_and_handle_entry_and_exit_modifications": "self",
    "_simulate_market_order_execution": "",
    **dict.fromkeys(("_on_updated_position", "_on_open_position", "_on_close_position"), "self order"),
    "_get_formatted_order": "self var",
}
BACKTEST = {
    "_update_all_routes_a_partial_candle": "exchange symbol storable_temp_candle",
    "_simulate_new_candles": "candles candles_pipelines candle_index candles_step",
    "_apply_timestamp_replay_event": "event candles",
    "_prepare_timestamp_replay_warmup": "candles",
}
OTHERS = {"_provider_symbol"}
OURS = {"_listeners", "_sightings", "_observed_run", "_exit"}

PROBE = """
import inspect, json, sys
import numpy as np
from jesse import research
from jesse.modes import backtest_mode
from jesse.services.historical_data import massive_stocks
from jesse.strategies import Strategy
from jesse_bridge.worker import internals

heard = []

class Ear(internals.Listener):
    def __getattribute__(self, name):
        def hear(strategy, *more):
            heard.append(more[0] if name == "entering" else name)
            return getattr(internals.Listener, name)(self, strategy, *more)
        return hear

class Once(internals.Heard):
    _listeners = [Ear()]
    def should_long(self): return self.index == 0
    def go_long(self): self.buy = 1, self.price
    def update_position(self): self.liquidate()

rows = np.array([[1704067200000 + 60000 * n, 9, 9, 9, 9, 1] for n in range(2)], float)
config = dict(starting_balance=99, fee=0, type="futures", futures_leverage=1, futures_leverage_mode="cross",
              exchange="X", warm_up_candles=0)
market = dict(exchange="X", symbol="A-USD")
research.backtest(config, [market | dict(timeframe="1m", strategy=Once)], [], {"X-A-USD": market | dict(candles=rows)})
internals.set_indicator_window(7)
owners = [one for one in vars(massive_stocks).values() if hasattr(one, "_provider_symbol")]
found = {
    name: list(inspect.signature(member).parameters)
    for owner in (Strategy, backtest_mode, *owners)
    for name, member in inspect.getmembers(owner, inspect.isfunction)
}
print(json.dumps([found, heard, len(internals.helpers.slice_candles(np.zeros((20, 6)), False))]))
"""


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    """Jesse is imported in a process of its own, as the worker is."""
    folder = tmp_path_factory.mktemp("probe")
    done = subprocess.run([sys.executable, "-c", PROBE], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def private_names(file):
    """Private attributes that a module reads of other objects than its own."""
    nodes = (node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Attribute))
    names = {node.attr for node in nodes if ast.unparse(node.value) != "self"}
    return {name for name in names if name.startswith("_") and not name.startswith("__")} - OURS - {"_make"}


def test_no_other_module_touches_a_private_member_and_all_are_listed_here():
    touched = {file.name: names for file in WORKER.rglob("*.py") if (names := private_names(file))}
    assert touched == {"internals.py": {*STRATEGY, *BACKTEST, *OTHERS}}


def test_each_member_takes_the_arguments_that_we_give(probed):
    for name, begins in (STRATEGY | BACKTEST).items():
        assert probed[0][name][: len(begins.split())] == begins.split(), name
    assert len([name for name in probed[0]["_provider_symbol"] if name != "self"]) == 2


def test_a_listener_hears_a_round_trip_in_order(probed):
    entry = ["deciding", "go_long", "filtered", "decided", "filling", "on_open_position"]
    leaving = ["deciding", "update_position", "filling", "on_close_position", "decided"]
    assert probed[1] == ["starting", *entry, *leaving, "ending", "ended"]


def test_the_window_is_what_indicators_see(probed):
    assert probed[2] == 7
