"""An arena's configuration, its other kinds of competitor, resuming, and the command with its page."""

import json
import re
import shutil
import signal
import statistics
import subprocess
from itertools import accumulate, pairwise

import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

from fastcore.errors import CodedError
from fastcore.times import date_ms, iso_date
from mcp_app.arena.config import load_config
from mcp_app.arena.holding import equal_amounts
from tests.support.arenas import DAYS, HOLD, MARKETS, one_share
from tests.support.browser import NARROW, WIDE, visit
from tests.support.chat_endpoint import FINISH, STALL, call, error, in_turn, says
from tests.support.clients import COMMAND, environment
from tests.support.desks import add_markets, every, walk, weekdays
from tests.support.real_data import FOLDER, ROOT
from tests.support.servers import eventually
from tests.support.strategies import with_hook

pytest_plugins = ["tests.support.arenas"]

MODEL = {"name": "m", "basemodel": "m"}
HOLDER = {"name": "Holder", "agent_type": "buy_and_hold"}
CROSS = {
    "version": 1,
    "parameters": {"period": {"type": "int", "min": 2, "max": 20, "default": 5}},
    "indicators": {"mean": "sma(period)"},
    "long": {"entry": "close > mean", "exit": "close < mean"},
    "qty": "size_to_qty(0.9 * balance, close)",
}


def test_fields_may_be_flat_or_nested_and_the_environment_overrides_the_dates(empty_arena, monkeypatch):
    file, tuning = empty_arena.file, {"max_steps": 5, "max_retries": 1, "base_delay": 0.5, "initial_cash": 50.0}
    dates, models = {"init_date": "2024-01-02", "end_date": "2024-02-01"}, [MODEL, {"name": "off", "enabled": False}]

    def loaded(**fields):
        file.write_text(json.dumps({"agent_type": "BaseAgent", "models": models, **fields}))
        return load_config(file)

    nested = loaded(date_range=dates, agent_config=tuning, log_config={"log_path": "./out"})
    assert nested == loaded(**dates, **tuning, log_path="out") and nested.log_path == file.parent / "out"
    assert [one.signature for one in nested.models] == ["m", "buy-and-hold"]
    bare = loaded()
    assert (bare.max_steps, bare.max_retries, bare.base_delay, bare.initial_cash) == (30, 3, 1.0, 10_000)
    monkeypatch.setenv("INIT_DATE", "2024-01-10")
    monkeypatch.setenv("END_DATE", "2024-01-20")
    assert (loaded(date_range=dates).init_date, loaded(**dates).end_date) == ("2024-01-10", "2024-01-20")
    monkeypatch.setenv("END_DATE", "soon")
    with pytest.raises(CodedError, match="END_DATE: 'soon' is not a date"):
        loaded()


@pytest.mark.parametrize(
    ("models", "fields", "cause"),
    [
        ([MODEL], {"max_step": 3}, "Unknown field 'max_step'. Did you mean 'max_steps'"),
        ([MODEL | {"base_model": "x"}], {}, "models.0: Unknown field 'base_model'. Did you mean 'basemodel'"),
        ([MODEL], {"agent_config": {"log_path": "x"}}, "agent_config has no field 'log_path'"),
        ([MODEL], {"date_range": {"init_date": DAYS[0]}}, "duplicate init_date"),
        ([MODEL], {"date_range": "March"}, "date_range must be an object"),
        ([MODEL, MODEL], {}, "duplicate name, 'm'"),
        ([MODEL, MODEL | {"name": "n", "signature": "M"}], {}, "duplicate signature"),
        ([MODEL | {"signature": "../up"}], {}, "signature names its folder"),
        ([MODEL | {"signature": "leaderboard.html"}], {}, "signature names its folder"),
        ([MODEL | {"enabled": False}], {}, "no enabled entry"),
        ([{"name": "m"}], {}, "needs basemodel"),
        ([MODEL], {"agent_type": "BaseAgnt"}, "Did you mean 'BaseAgent'"),
        ([MODEL | {"openai_api_key": "secret"}], {}, "name that in api_key_env"),
        ([MODEL | {"options": {"stream": True}}], {}, "cannot set 'stream'"),
        ([MODEL | {"warm_up_candles": 3}], {}, "warm_up_candles has no meaning"),
        ([MODEL], {"max_steps": 0}, "max_steps: Input should be greater"),
        ([MODEL], {"end_date": "2024-01-01"}, "is before init_date"),
        ([MODEL], {"log_path": "config.json"}, "cannot be used as a folder"),
        ([MODEL], {"init_date": "2030-01-01", "end_date": None}, "no 1D bars"),
        ([MODEL], {"symbols": ["AAA", "AAB"]}, "AAB"),
        ([MODEL], {"timeframe": "1h"}, "1h"),
        ([MODEL], {"candles": "absent.csv"}, "no file or folder"),
        ([MODEL], {"news_path": "absent.jsonl"}, "news_path"),
    ],
)
def test_a_bad_configuration_is_refused_before_anything_is_traded(arena, models, fields, cause):
    with pytest.raises(CodedError, match=re.escape(cause)) as raised:
        arena.run(*models, **fields)
    assert "secret" not in raised.value.message and not list(arena.logs.glob("*/"))


def test_the_market_comes_from_the_cache_and_stays_as_it_began(empty_arena):
    arena, workspace = empty_arena, empty_arena.app.workspace
    with pytest.raises(CodedError, match="No candles are cached"):
        arena.run(HOLDER)
    add_markets(workspace, "Coins", "1h", {"ABC-USD": walk(every(60, DAYS[0], 24 * 6), 1)})
    standing = arena.run(HOLDER)["Holder"]
    terms = arena.outcome.terms
    assert (terms.exchange, terms.symbols, terms.timeframe) == ("Coins", ["ABC-USD"], "1D")
    assert standing.metrics["steps"] == 5 and standing.metrics["fees"] == pytest.approx(10_000 - 10_000 / 1.001)
    add_markets(workspace, "Stocks", "1D", MARKETS)
    assert arena.run(HOLDER)["Holder"].metrics == standing.metrics
    with pytest.raises(CodedError, match="Set exchange to one of Coins, Stocks"):
        arena.run(HOLDER, log_path="other")
    with pytest.raises(CodedError, match="initial_cash was 10000"):
        arena.run(HOLDER, initial_cash=5)
    assert arena.run(HOLDER, log_path="other", symbols=["abc/usd"], timeframe="4h")["Holder"].metrics["steps"] == 30


def test_buy_and_hold_and_its_metrics_follow_from_the_candles(arena):
    markets = MARKETS | {"NEW": walk(weekdays("2024-03-13", 18), 9, 7.0)}
    add_markets(arena.app.workspace, "Stocks", "1D", {"NEW": markets["NEW"]})
    metrics = arena.run(HOLDER, end_date="2024-04-05", initial_cash=9000)["Holder"].metrics
    orders = arena.orders("holder")
    assert [(day, symbol) for day, _, symbol, _ in orders] == [
        (DAYS[0], "AAA"),
        (DAYS[0], "BBB"),
        ("2024-03-13", "NEW"),
    ]
    opens = {symbol: {iso_date(row[0]): row[1] for row in rows} for symbol, rows in markets.items()}
    assert all(abs(amount * opens[symbol][day] - 3000) < 100 for day, _, symbol, amount in orders)

    def equity(today, price_of):
        held = [(day, symbol, amount) for day, _, symbol, amount in orders if day < today]
        return 9000 + sum(amount * (price_of(symbol) - opens[symbol][day] * 1.001) for day, symbol, amount in held)

    curve = [equity(day, lambda symbol, day=day: opens[symbol][day]) for day in opens["AAA"] if day >= DAYS[0]]
    curve.append(equity("2025", lambda symbol: markets[symbol][-1, 2]))
    returns = [after / before - 1 for before, after in pairwise(curve)]
    assert metrics["total_return"] == pytest.approx((curve[-1] / 9000 - 1) * 100)
    assert metrics["sharpe"] == pytest.approx(statistics.mean(returns) / statistics.stdev(returns) * 252**0.5)
    falls = [value / peak - 1 for value, peak in zip(curve, accumulate(curve, max), strict=True)]
    assert metrics["max_drawdown"] == pytest.approx(100 * min(falls))


def test_a_baseline_that_cannot_afford_its_shares_says_so(arena):
    assert "100% of its cash stayed idle" in arena.run(HOLDER, initial_cash=20)["Holder"].warnings[0]
    assert arena.run(HOLDER, log_path="richer")["Holder"].warnings == []


@given(st.dictionaries(st.text("ABC", min_size=1), st.floats(0.01, 5000), min_size=1), st.floats(1, 1e5), st.booleans())
def test_equal_parts_never_overspend_and_miss_by_at_most_a_share(costs, part, whole):
    amounts = equal_amounts(costs, part, set(costs) if whole else set())
    assert sum(amounts[name] * cost for name, cost in costs.items()) <= part * len(costs) * (1 + 1e-12)
    assert all(abs(amounts[name] * cost - part) <= (cost if whole else 0) + 1e-6 for name, cost in costs.items())


def test_a_strategy_earns_what_its_backtest_does(arena, client):
    client.ok("strategy_write", name="Cross", rules=CROSS)
    dates, tuned = {"end_date": "2024-04-05"}, {"hyperparameters": {"period": 3}, "warm_up_candles": 20}
    standings = arena.run(
        {"name": "tuned", "strategy": "Cross", **tuned},
        {"name": "cold", "strategy": "Cross"},
        {"name": "faulty", "strategy": with_hook("raise ValueError('broken')"), "warm_up_candles": 20},
        {"name": "absent", "strategy": "Crosss"},
        symbols=["AAA"],
        **dates,
    )
    market = {"exchange": "Stocks", "symbol": "AAA", "timeframe": "1D", "start_date": DAYS[0]}
    backtest = client.ok("backtest", strategy="Cross", **market, **dates, **tuned)["metrics"]
    assert standings["tuned"].metrics["fills"] == 2 * backtest["total_trades"] > 0
    assert standings["tuned"].metrics["equity"] == pytest.approx(backtest["finishing_balance"])
    assert "Lower warm_up_candles" in standings["cold"].warnings[0] and not standings["tuned"].warnings
    assert "broken" in standings["faulty"].failure and "Did you mean 'Cross'" in standings["absent"].failure


AGENTS = """
import itertools, sys, threading

class Flaky:
    def __init__(self, symbol):
        self.symbol, self.amounts, self.desks = symbol, itertools.count(1), []

    def step(self, status, desk):
        assert desk.call("next_step")["error"]["code"] == "permission_denied"
        assert desk.call("buy", symbol=self.symbol, amount=10**6)["error"]["code"] == "insufficient_cash"
        first = desk.call("buy", symbol=self.symbol, amount=next(self.amounts))["data"]
        self.desks.append(desk)
        if len(self.desks) == 1:
            raise OSError("flaked")
        desk.call("buy", symbol=self.symbol, amount=10)
        return f"held {status['positions']}, bought {first['amount']:g}"

class Late:
    async def step(self, status, desk):
        self.first = getattr(self, "first", desk)
        self.first.call("buy", symbol="AAA", amount=1)

class Quits:
    def step(self, status, desk):
        sys.exit(3)

class Stalls:
    def step(self, status, desk):
        threading.Event().wait(3)
"""


def test_a_users_class_competes_and_a_step_run_again_doubles_no_order(arena):
    (arena.app.workspace / "mine.py").write_text(AGENTS)
    (arena.app.workspace / "strategies").mkdir()
    (arena.app.workspace / "strategies/planted.py").write_text(AGENTS)
    failing = {
        "mine.py:Late": "step that has ended",
        "mine.py:Quits": "SystemExit: 3 (mine.py, line",
        "mine.py:Absent": "no class Absent",
        "absent.py:Agent": "no file",
        "json:JSONDecoder": "with a method step",
        "strategies/planted.py:Quits": "must be kept elsewhere",
    }
    flaky = {"name": "flaky", "options": {"symbol": "AAA"}}
    others = ({"name": name, "agent_type": name} for name in failing)
    standings = arena.run(flaky, *others, agent_type="mine.py:Flaky", end_date=DAYS[1])
    assert [(day, amount) for day, _, _, amount in arena.orders("flaky")] == [
        (DAYS[0], 1),
        (DAYS[0], 10),
        (DAYS[1], 3),
        (DAYS[1], 10),
    ]
    assert standings["flaky"].steps[0].reasoning == "held {}, bought 1" and standings["flaky"].rank == 1
    assert [name for name, cause in failing.items() if cause not in standings[name].failure] == []
    stalls = {"name": "stalls", "agent_type": "mine.py:Stalls"}
    assert "took more than 0.2 s" in arena.run(stalls, timeout_seconds=0.2)["stalls"].failure


def test_the_manuals_agent_trades(arena):
    source = re.search(r"```python\n(.*?)```", (ROOT / "docs/desks.md").read_text(), re.DOTALL)[1]
    (arena.app.workspace / "momentum.py").write_text(source)
    entry = {"name": "mine", "agent_type": "momentum.py:Momentum", "options": {"bars": 5}}
    standing = arena.run(entry, end_date="2024-04-05")["mine"]
    assert standing.finished and {side for _, side, _, _ in arena.orders("mine")} == {"buy", "sell"}


def test_a_later_end_continues_to_the_same_standings_as_one_run(arena):
    model = arena.model("m", one_share)
    whole = arena.run(model, HOLDER, log_path="whole", end_date="2024-03-12")
    arena.run(model, HOLDER, end_date=DAYS[1])
    continued = arena.run(model, HOLDER, end_date="2024-03-12")
    assert {name: one.metrics for name, one in continued.items()} == {name: one.metrics for name, one in whole.items()}
    asked = len(arena.endpoint.requests)
    assert arena.run(model | {"api_key_env": "UNSET_KEY"}, end_date="2024-03-12")["m"].finished
    assert len(arena.endpoint.requests) == asked == 16
    assert "after end_date" in arena.run(model, end_date=DAYS[1])["m"].failure
    assert "holds the trades of m" in arena.run(model | {"basemodel": "n"}, end_date="2024-03-12")["m"].failure


def test_two_arenas_cannot_share_a_folder(arena):
    arena.logs.mkdir()
    with FileLock(arena.logs / "arena.lock"), pytest.raises(CodedError, match="is running"):
        arena.run(HOLDER)


def start_command(arena, **variables):
    return subprocess.Popen(
        [*COMMAND, "arena", str(arena.file)],
        env=environment(arena.app.workspace, COLUMNS="120", **variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell passes it on ignored
    )


def test_the_command_resumes_after_a_kill_and_after_ctrl_c(arena):
    model = in_turn(one_share, STALL, one_share, one_share, STALL, then=one_share)
    arena.write(arena.model("m", model), baseline=True)
    for requests, stop in ((2, signal.SIGKILL), (5, signal.SIGINT)):
        with start_command(arena) as process:
            eventually(lambda requests=requests: len(arena.endpoint.requests) == requests)
            process.send_signal(stop)
            printed = process.communicate(timeout=60)[0]
    assert process.returncode == 1 and "m: Stopped. It was interrupted." in printed and "Traceback" not in printed
    assert "m (unfinished)" in (arena.logs / "leaderboard.html").read_text()
    standings = arena.run(arena.model("m", model), baseline=True)
    assert all(standing.finished for standing in standings.values())
    assert arena.orders("m") == [(day, "buy", "AAA", 1) for day in DAYS]
    assert len(arena.orders("buy-and-hold")) == 2 and len(arena.endpoint.requests) == 8


def stock_file(path):
    """Real daily bars where they are present, else made-up ones in the same form. Return them by symbol and day."""
    if (real := FOLDER / "stocks/daily/merged.jsonl").exists():
        shutil.copy(real, path)
    else:
        names = "1. buy price", "4. sell price", "2. high", "3. low", "5. volume"
        with path.open("w") as file:
            for seed, symbol in enumerate(["AAPL", "MSFT", "NVDA"]):
                rows = walk(weekdays("2025-08-01", 64), seed)
                bars = {iso_date(row[0]): dict(zip(names, map(str, row[1:]), strict=True)) for row in rows[::-1]}
                print(json.dumps({"Meta Data": {"2. Symbol": symbol}, "Time Series (Daily)": bars}), file=file)
    lines = map(json.loads, path.read_text().splitlines())
    return {line["Meta Data"]["2. Symbol"]: line["Time Series (Daily)"] for line in lines}


MARKUP = '<script>alert(1)</script><img src=x onerror="alert(2)"> {{ 7 * 7 }} [bold]$x$'


def test_an_arena_on_real_stocks_gives_a_table_and_a_page(empty_arena, client, chromium, node_tools):
    arena = empty_arena
    bars = stock_file(arena.app.workspace / "merged.jsonl")
    client.ok("strategy_write", name="Cross", rules=CROSS)

    def steady(request):
        if request.turn == 0:
            return says(None, call("get_price", symbol="NVDA", bars=5), call("calculate", expression="10000 / 21"))
        if request.turn == 1:
            return says(None, call("buy", symbol="NVDA", amount=2, note="The daily instalment."))
        return says(f"I add to NVDA on {request.date}.\n\nIt has cost {request.results[-1]['data']['price']}. {FINISH}")

    def wild(request):
        broken = call("buy", '{"symbol": "AAPL", '), call("sell_everything"), call("next_step")
        if request.turn:
            return says(f"{MARKUP} {'W' * 300} {FINISH}")
        return says(None, *broken, call("buy", symbol="AAPL", amount=1), reasoning_content=MARKUP)

    troubled = in_turn(wild, error(429, "Rate limit reached.", retry_after=0), STALL, then=wild)
    arena.write(
        arena.model("Steady", steady),
        arena.model("<b>Wild</b>", troubled, signature="wild"),
        arena.model("Quitter", in_turn(*[HOLD] * 4, then=error(401, "The key was revoked."))),
        {"name": "Crossing", "strategy": "Cross", "warm_up_candles": 10},
        candles="merged.jsonl",
        init_date=None,
        end_date=None,
        baseline=True,
        timeout_seconds=4,
    )
    with start_command(arena, INIT_DATE="2025-10-01", END_DATE="2025-10-21") as process:
        printed = process.communicate(timeout=400)[0]
    assert process.returncode == 1, printed

    days = sorted(day for day in bars["NVDA"] if date_ms("2025-10-01") <= date_ms(day) <= date_ms("2025-10-21"))
    expected = {}
    for name, signature, symbol, amount in (("Steady", "steady", "NVDA", 2), ("<b>Wild</b>", "wild", "AAPL", 1)):
        assert arena.orders(signature) == [(day, "buy", symbol, amount) for day in days]
        close = float(bars[symbol][days[-1]]["4. sell price"])
        gains = (amount * (close - float(bars[symbol][day]["1. buy price"]) * 1.001) for day in days)
        expected[name] = f"{10_000 + sum(gains):,.2f}"
        assert re.search(rf"\d +{name} +{expected[name]} ", printed), printed
    assert arena.orders("crossing") and len(arena.orders("buy-and-hold")) == len(bars)

    for width in (WIDE, NARROW):
        (seen,) = visit(chromium, node_tools, [arena.logs / "leaderboard.html"], width, arena.logs)
        assert seen.faults == [] and seen.images == 2
        assert all(re.search(rf"\d\. {name}\s[^.]*\.\d\d%\s+{equity}", seen.text) for name, equity in expected.items())
        assert all(f"I add to NVDA on {day}." in seen.text for day in days)
        for text in (MARKUP, "Quitter (unfinished)", "The key was revoked.", "Rate limit reached.", "no reply in 4 s"):
            assert text in seen.text
        assert all(name in " ".join(seen.chart_texts) for name in (*expected, "Crossing", "Buy and hold"))


def test_strategies_are_counted_once_as_their_backtests_are_and_models_leave_their_dates_seen(arena, app, client):
    rules = {
        "parameters": {"n": {"type": "int", "min": 2, "max": 9, "default": 3}},
        "long": {"entry": "close > sma(n)"},
    }
    client.ok("strategy_write", name="Above", rules=rules)
    entry = {"strategy": "Above", "warm_up_candles": 10}
    entries = [{"name": "Three", **entry}, {"name": "Four", "hyperparameters": {"n": 4}, **entry}]
    arena.run(*entries)
    assert not app.ledger.sightings.of("exploration")
    arena.run(*entries, arena.model("M", lambda _: HOLD))
    run = {"symbol": "AAA", "timeframe": "1D", "start_date": DAYS[0], "end_date": DAYS[-1], "starting_balance": 5000}
    assert client.ok("backtest", **entry, **run)["trials"] == {"family_on_market": 2, "family": 4, "market": 2}
    assert [one.markets for one in app.ledger.sightings.of("exploration")] == [{"AAA", "BBB"}]
