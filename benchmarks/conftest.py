"""Collects each benchmark's figure beside its target, for the performance page."""

import json
from pathlib import Path

import numpy as np
import pytest

from fastcore.times import DAY_MS, MINUTE_MS, date_ms
from mcp_app.research.demo_market import RULES, STRATEGY
from tests.support.clients import stdio_client
from tests.support.real_data import real_rows

FIGURES = Path(__file__).parents[1] / ".benchmarks" / "figures"


@pytest.fixture
def compare(request):
    """Record a figure, and fail the benchmark at its end if a target was missed.

    ``compare(work, value, at_least=… | at_most=…, unit="×", method="…", cold=…, warm=…, peer=…)``: ``value`` is
    usually a ratio to the peer; ``cold``, ``warm`` and ``peer`` are seconds; ``method`` names the peer and any sample
    that its time was scaled from. A figure with no target is only reported.
    """
    figures = []

    def record(work, value, *, at_least=None, at_most=None, unit="×", method="", cold=None, warm=None, peer=None):
        met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
        figure = {"work": work, "value": float(value), "at_least": at_least, "at_most": at_most, "met": bool(met)}
        figures.append(figure | {"unit": unit, "method": method, "cold": cold, "warm": warm, "peer": peer})
        print(f"\n{work}: {value:,.2f} {unit} (cold {cold}, warm {warm}, peer {peer})")

    yield record
    if figures:
        FIGURES.mkdir(parents=True, exist_ok=True)
        topic = request.module.__name__.rpartition("bench_")[2]
        place = f"{topic}.{request.function.__code__.co_firstlineno:04}.{request.node.name}".replace("/", "_")
        for stale in FIGURES.glob(f"{topic}.*.json"):
            if stale.name.split(".", 2)[2] == f"{place.split('.', 2)[2]}.json":
                stale.unlink()
        (FIGURES / f"{place}.json").write_text(json.dumps(figures))
    missed = [f"{figure['work']}: {figure['value']:,.2f}" for figure in figures if not figure["met"]]
    assert not missed, f"short of target: {missed}"


@pytest.fixture(scope="session")
def year():
    """Bitfinex BTC-USD's minutes for 2019 with ten days before for warm-up, holes filled flat: (warmup, candles)."""
    rows = real_rows("minute/bitfinex-spot_BTC-USD")
    start, end = date_ms("2019-01-01"), date_ms("2020-01-01")
    times = np.arange(start - 10 * DAY_MS, end, MINUTE_MS, dtype=np.float64)
    dense = rows[np.searchsorted(rows[:, 0], times, side="right") - 1]
    holes = dense[:, 0] != times
    dense[holes, 1:5], dense[holes, 5], dense[:, 0] = dense[holes, 2:3], 0, times
    return dense[times < start], dense[times >= start]


@pytest.fixture
def year_server(app):
    """A fresh server over stdio, with Bitfinex BTC-USD's real minutes for 2018 and 2019, and DemoTrend."""
    app.store.add("Bitfinex Spot", "BTC-USD", "1m", real_rows("minute/bitfinex-spot_BTC-USD"))
    app.strategies.write(STRATEGY, app.strategies.from_rules(RULES))
    with stdio_client(app.workspace) as client:
        yield client
