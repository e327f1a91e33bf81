"""What the tests of downloads share."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from fastcore.candles import CandleStore
from fastcore.errors import CodedError
from fastcore.progress import Progress
from fastcore.times import DAY_MS, MINUTE_MS, date_ms
from jesse_bridge.downloads import web
from jesse_bridge.downloads.alpha_vantage import AlphaVantage
from jesse_bridge.downloads.binance_archive import BinanceArchive
from jesse_bridge.downloads.download import Download, stored_series
from jesse_bridge.downloads.drivers import ExchangeSource
from jesse_bridge.downloads.yahoo import Yahoo
from mcp_app.workspace.downloaded_spans import DownloadedSpans
from mcp_app.workspace.schema import open_records
from tests.support.exchanges import LoopbackExchange

START = date_ms("2024-03-04")
HOUR_MS = 60 * MINUTE_MS


def candles_at(times, seed=0):
    """Return candles whose five values all differ, so that swapped columns show. Each fits a 4-byte float."""
    random = np.random.default_rng(seed)
    opens = 1000 + random.integers(0, 800, len(times)) / 8
    closes = opens + random.choice([-0.25, 0.25], len(times))
    return np.column_stack([times, opens, closes, opens + 1, opens - 2, random.integers(1, 99, len(times))])


def minutes_from(start_ms, count, seed=0):
    return candles_at(start_ms + 60_000 * np.arange(count), seed)


def local_ms(days, clocks, zone="America/New_York"):
    moments = (datetime.fromisoformat(f"{day} {clock}") for day in days for clock in clocks)
    return [moment.replace(tzinfo=ZoneInfo(zone)).timestamp() * 1000 for moment in moments]


def weekdays(first, count):
    return [str(day) for day in np.busday_offset(first, np.arange(count), roll="forward")]


@pytest.fixture
def hurried(monkeypatch):
    """Keep every retry, and shrink the waits between requests. A wait that the service asks for still holds."""
    monkeypatch.setattr(web, "BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr(web, "_next_turns", {})
    monkeypatch.setattr(web.Web, "interval", property(lambda _: 0.0, lambda *_: None), raising=False)


class Cache:
    def __init__(self, folder, server):
        self.records = open_records(folder)
        self.store, self.server, self.progress = CandleStore(folder / "candles", self.records), server, Progress()

    def fill(self, name, start, end, symbol="BTC-USD", timeframe="1m", archive=False, **options):
        """Download, and return all that is then stored."""
        arguments = symbol, timeframe, self.server.endpoints, self.progress
        own = {"Yahoo": Yahoo, "Alpha Vantage": AlphaVantage}.get(name)
        sources = [own(*arguments, options.get("adjust", False)) if own else ExchangeSource(name, *arguments)]
        sources = [BinanceArchive(name, *arguments), *sources] if archive else sources
        self.download = Download(
            self.store, DownloadedSpans(self.records), name, (start, end), self.progress, **options
        )
        self.server.requests.clear()
        self.download.run(sources)
        self.notes = " ".join(note for source in sources for note in source.notes)
        self.series = stored_series(self.store, None, name, symbol, timeframe)
        return self.store.view().read(self.series) if self.series else np.empty((0, 6))

    def fails(self, *arguments, **options):
        with pytest.raises(CodedError) as raised:
            self.fill(*arguments, **options)
        return raised.value


@pytest.fixture
def server(monkeypatch):
    with LoopbackExchange({"BTC-USD": minutes_from(START, 700)}, now_ms=START + 702 * MINUTE_MS) as exchange:
        monkeypatch.setenv("MASSIVE_API_KEY", exchange.key)
        monkeypatch.setenv("ALPHAVANTAGE_API_KEY", exchange.key)
        yield exchange


@pytest.fixture
def cache(tmp_path, server):
    made = Cache(tmp_path, server)
    yield made
    made.records.close()


def as_driver_gives(name, rows):
    return np.column_stack([rows[:, :5], rows[:, 5] * rows[:, 2]]) if name == "Gate Spot" else rows


def case_for(server, name):
    """Return what to download from any service, and the rows that should come of it."""
    if name not in ("Yahoo", "Alpha Vantage"):
        server.now_ms = START + 715 * MINUTE_MS
        return (name, START, START + 600 * MINUTE_MS), as_driver_gives(name, server.candles["BTC-USD"][:600])
    days = weekdays("2024-03-04", 10)
    expected = candles_at([date_ms(day) for day in days])
    server.candles["AAPL"] = candles_at(local_ms(days, ["09:30"]))
    server.now_ms = START + 20 * DAY_MS
    return (name, START, START + 14 * DAY_MS, "AAPL", "1D"), expected
