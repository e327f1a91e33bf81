"""Small Python strategies, jobs to run them in, and ways to watch the processes that do."""

import textwrap
import time

import psutil

from fastcore.market import Account, Market
from fastcore.synthetic import synthetic_minutes
from jesse_bridge.execution.jobs import BacktestJob, Route, Task

CROSSOVER = """\
import jesse.indicators as ta
from jesse import utils
from jesse.strategies import Strategy


class Crossover(Strategy):
    def hyperparameters(self):
        return [
            {"name": "fast", "type": int, "min": 3, "max": 20, "default": 8},
            {"name": "slow", "type": int, "min": 21, "max": 60, "default": 21},
        ]

    def should_long(self):
        return ta.sma(self.candles, self.hp["fast"]) > ta.sma(self.candles, self.hp["slow"])

    def go_long(self):
        self.buy = utils.size_to_qty(self.balance / 4, self.price), self.price

    def on_open_position(self, order):
        self.stop_loss = self.position.qty, self.price * 0.99
        self.take_profit = self.position.qty, self.price * 1.01
"""


def with_methods(*methods, source=CROSSOVER):
    """Append methods to the last class. A later definition replaces an earlier one."""
    return source + "".join(f"\n{textwrap.indent(textwrap.dedent(method).strip(), '    ')}\n" for method in methods)


def line_of(source, text):
    return source[: source.rindex(text)].count("\n") + 1


def small_market(symbol="BTC-USDT", seed=0, days=8, warm_up_days=3):
    rows = synthetic_minutes("2024-01-01", warm_up_days + days, seed=seed)
    return Market(symbol, rows[warm_up_days * 1440 :], rows[: warm_up_days * 1440])


def job_of(source=CROSSOVER, market=None, timeframe="1h", hyperparameters=None, data_routes=(), **account):
    market = market or small_market()
    routes = (Route(source, market.symbol, timeframe),)
    return BacktestJob("Test Exchange", Account(**account), routes, (market,), data_routes, hyperparameters)


def running(statements, timeout=None):
    """A task that runs statements, from line 4 of a strategy's module, with modules that the allow-list would refuse.

    What they assign to ``found`` comes back as the first hyperparameter's default.
    """
    modules = "os, sys, socket, ctypes, signal, resource, subprocess, threading"
    source = (
        f"{modules} = map(__import__, {modules.split(', ')})\nimport time, numpy, pandas\nfound = None\n"
        f"{textwrap.dedent(statements)}\n"
    )
    report = "def hyperparameters(self): return [dict(name='found', type='categorical', options=[0], default=found)]"
    return Task("describe", {"source": source + with_methods(report)}, timeout=timeout)


def found_by(executor, statements):
    return executor.run(running(statements)).payload["hyperparameters"][0]["default"]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return answer


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def spinning_child(zygote_pid):
    """Wait for a fork that is using the CPU, which tells it from the idle spare."""

    def find():
        for child in psutil.Process(zygote_pid).children():
            try:
                if child.cpu_times().user > 0.1 and not has_ended(child):
                    return child
            except psutil.NoSuchProcess:
                continue
        return None

    return eventually(find, 120)
