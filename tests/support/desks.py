"""Small markets for desks, and clients that trade on them."""

import json
from contextlib import closing, contextmanager

import numpy as np

from fastcore.times import DAY_MS, MINUTE_MS, date_ms
from jesse_bridge.writers.rules_source import write_source
from mcp_app.tools.app import App
from tests.support.clients import configure, memory_client


def walk(times, seed, level=100.0):
    """Bars in Jesse's order whose opens gap from the close before."""
    random = np.random.default_rng(seed)
    opens, closes = (level * np.exp(np.cumsum(random.normal(0, 0.008, 2 * len(times))))).reshape(-1, 2).T
    reach = 1 + random.uniform(0, 0.004, (2, len(times)))
    highs, lows = np.maximum(opens, closes) * reach[0], np.minimum(opens, closes) / reach[1]
    return np.column_stack((times, opens, closes, highs, lows, random.uniform(10, 90, len(times))))


def weekdays(first, count):
    return np.busday_offset(first, np.arange(count), roll="forward").astype(np.int64) * DAY_MS


def every(minutes, first, count):
    return date_ms(first) + np.arange(count) * minutes * MINUTE_MS


def add_markets(workspace, exchange, timeframe, markets):
    with closing(App(workspace)) as app:
        for symbol, rows in markets.items():
            app.store.add(exchange, symbol, timeframe, rows)


def set_desk(workspace, **settings):
    """Make or change the desk called "main"."""
    file = workspace / "jesse-mcp.json"
    before = json.loads(file.read_text()).get("desks", {}).get("main", {}) if file.exists() else {}
    configure(workspace, desks={"main": before | settings})


@contextmanager
def desk_client(workspace, executor=None, **settings):
    set_desk(workspace, **settings)
    with closing(App(workspace, desk="main", executor=executor)) as app, memory_client(app) as client:
        client.app = app
        yield client


def write_strategy(app, name, rules, engine="compiled", extra=""):
    """Save rules, or for Jesse their Python with a hook that cannot be compiled."""
    if engine == "jesse":
        extra += "\n    def before(self):\n        import random\n        assert random.random() < 2\n"
    files = app.strategies
    files.write(name, files.from_code(write_source(rules, name) + extra, name) if extra else files.from_rules(rules))


def exported(workspace, name="position.jsonl"):
    return [json.loads(line) for line in (workspace / ".jesse-mcp/desks/main" / name).read_text().splitlines()]


def logged_fills(workspace):
    days = sorted((workspace / ".jesse-mcp/desks/main/log").iterdir())
    return [fill for day in days for event in exported(workspace, f"log/{day.name}") for fill in event["fills"]]
