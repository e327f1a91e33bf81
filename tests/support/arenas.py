"""Arenas for tests: a small stock market, and a configuration that can reach only loopback. PYTEST_DONT_REWRITE"""

import json
from dataclasses import dataclass, field

import pytest

from mcp_app.arena.contest import run_arena
from mcp_app.tools.venue import venue_of
from tests.support.chat_endpoint import FINISH, call, chat_endpoint, says
from tests.support.desks import add_markets, walk, weekdays

DAYS = ["2024-03-07", "2024-03-08", "2024-03-11"]  # with a weekend between
MARKETS = {symbol: walk(weekdays("2024-01-01", 70), seed, 40.0 * seed) for seed, symbol in enumerate(["AAA", "BBB"], 1)}
HOLD = says(f"Holding. {FINISH}")


def one_share(request):
    return says(f"Bought one. {FINISH}") if request.turn else says(None, call("buy", symbol="AAA", amount=1))


@dataclass
class Arena:
    app: object
    endpoint: object
    announced: list = field(default_factory=list)

    @property
    def file(self):
        return self.app.workspace / "config.json"

    @property
    def logs(self):
        return self.app.workspace / "arena"

    def model(self, name, behaviour, **fields):
        self.endpoint.models[name] = behaviour
        return {"name": name, "basemodel": name, "openai_base_url": self.endpoint.url, **fields}

    def write(self, *models, **fields):
        usual = {"init_date": DAYS[0], "end_date": DAYS[-1], "base_delay": 0.01, "baseline": False}
        given = {name: value for name, value in (usual | fields).items() if value is not None}
        self.file.write_text(json.dumps({"models": models, **given}))
        return self.file

    def run(self, *models, **fields):
        """Return the standings by name."""
        self.outcome = run_arena(venue_of(self.app), self.write(*models, **fields), self)
        return {standing.competitor.name: standing for standing in self.outcome.standings}

    def orders(self, signature):
        """Date, side, symbol and amount of each fill, from the desk's own export."""
        lines = map(json.loads, (self.logs / signature / "position.jsonl").read_text().splitlines())
        return [(one["date"], *one["this_action"].values()) for one in lines if one["this_action"]["symbol"]]

    def announce(self, text):
        self.announced.append(text)

    def moved(self, competitor, status):
        pass


@pytest.fixture
def empty_arena(app, monkeypatch):
    for name in ("OPENAI_API_BASE", "OPENAI_API_KEY", "INIT_DATE", "END_DATE"):
        monkeypatch.delenv(name, raising=False)
    with chat_endpoint() as endpoint:
        yield Arena(app, endpoint)


@pytest.fixture
def arena(empty_arena):
    add_markets(empty_arena.app.workspace, "Stocks", "1D", MARKETS)
    return empty_arena
