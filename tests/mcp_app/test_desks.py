"""The replay clock, the cash account, masks, permissions and hooks."""

import json
import logging
import math
import re
import shutil

import numpy as np
import pytest

from fastcore.candles import Batch
from fastcore.synthetic import synthetic_minutes
from fastcore.times import DAY_MS, MINUTE_MS, date_ms, iso_time
from mcp_app.research.demo_market import RULES
from tests.support.clients import configure, stdio_client
from tests.support.desks import add_markets, desk_client, every, exported, set_desk, walk, weekdays
from tests.support.servers import webhook

AAPL, MSFT = (walk(weekdays("2024-01-01", 30), seed) for seed in (1, 2))
FRIDAY = 4  # the row of 2024-01-05
STOCKS = {
    "exchange": "Stocks",
    "symbols": ["AAPL", "MSFT"],
    "timeframe": "1d",
    "start_date": "2024-01-05",
    "end_date": "2024-01-10",
}
PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture
def stocks(workspace):
    add_markets(workspace, "Stocks", "1D", {"AAPL": AAPL, "MSFT": np.delete(MSFT, FRIDAY + 1, axis=0)})
    set_desk(workspace, **STOCKS)
    return workspace


@pytest.fixture
def desk(stocks):
    with desk_client(stocks) as client:
        yield client


def test_a_desk_over_stdio_offers_its_tools_and_no_others(stocks):
    with stdio_client(stocks, "--desk", "main") as client:
        assert {tool.name for tool in client.request("list_tools").tools} == {
            *("get_status", "get_price", "candles_query", "search_news", "calculate", "buy", "sell"),
            *("open_position", "average_position", "close_position", "notify_user", "next_step"),
        }
        assert not client.request("list_resources").resources and not client.request("list_prompts").prompts
        assert client.fails("candles_available")["code"] == "not_found"
        assert client.ok("buy", symbol="aapl", amount="2")["position"] == 2


def test_trades_fill_at_the_open_and_the_weekend_is_skipped(desk, stocks):
    bought = desk.ok("buy", symbol="AAPL", amount=10, note="cheap")
    cash = 10_000 - 10 * AAPL[FRIDAY, 1] * 1.001
    assert (bought["price"], bought["cash"]) == (AAPL[FRIDAY, 1], pytest.approx(cash))

    assert desk.ok("next_step")["time"] == "2024-01-08T00:00:00Z"
    status = desk.ok("get_status")
    assert status["positions"] == {"AAPL": 10}
    assert status["last_step_profit"] == pytest.approx(cash + 10 * AAPL[FRIDAY + 1, 1] - 10_000)
    assert [message.split()[0] for message in status["messages"]] == ["AAPL", "MSFT"]

    cash += 4 * AAPL[FRIDAY + 1, 1] * 0.999
    assert desk.ok("sell", symbol="AAPL", amount=4)["cash"] == pytest.approx(cash)
    steps = [desk.ok("next_step") for _ in range(4)]
    assert [(step["finished"], step["advanced"]) for step in steps] == [(0, 1), (0, 1), (1, 1), (1, 0)]
    assert steps[-1]["equity"] == pytest.approx(cash + 6 * AAPL[FRIDAY + 3, 2])
    assert desk.fails("sell", symbol="AAPL", amount=1)["code"] == "desk_finished"

    lines = exported(stocks)
    assert [(line["id"], line["date"][-2:], *line["this_action"].values()) for line in lines] == [
        (0, "05", "start", "", 0),
        (1, "05", "buy", "AAPL", 10),
        (2, "08", "sell", "AAPL", 4),
        (3, "09", "no_trade", "", 0),
        (4, "10", "no_trade", "", 0),
    ]
    assert lines[-1]["positions"] == {"AAPL": 6, "MSFT": 0, "CASH": pytest.approx(cash)}
    assert exported(stocks, "log/2024-01-05.jsonl")[1]["note"] == "cheap"


def test_refusals_name_their_cause_and_change_nothing(desk):
    desk.ok("buy", symbol="AAPL", amount=1)
    desk.ok("next_step")
    before = desk.ok("get_status")
    for tool, symbol, amount, code, words in [
        ("buy", "AAPL", 500, "insufficient_cash", "The most you can buy"),
        ("sell", "AAPL", 2, "insufficient_position", "you hold 1"),
        ("buy", "APPL", 1, "not_found", "Did you mean 'AAPL'"),
        ("buy", "MSFT", 1, "no_price", "no bar"),
        ("buy", "AAPL", 1.5, "invalid_argument", "whole shares"),
        *(("buy", "AAPL", bad, "invalid_argument", "amount") for bad in (0, -1, "nan", "inf", "many", True)),
    ]:
        error = desk.fails(tool, symbol=symbol, amount=amount)
        assert (error["code"], words in error["message"]) == (code, True), error
    assert desk.ok("get_status") == before
    most = desk.fails("buy", symbol="AAPL", amount=500)["detail"]["max_amount"]
    assert desk.fails("buy", symbol="AAPL", amount=most + 1) and desk.ok("buy", symbol="AAPL", amount=most)


def test_fractions_of_a_coin_add_up(workspace):
    add_markets(workspace, "Coins", "1h", {"BTC-USDT": walk(every(60, "2024-01-01", 5), 1)})
    with desk_client(workspace, exchange="Coins", symbols=["btcusdt"], timeframe="1h") as desk:
        desk.ok("buy", symbol="btc/usdt", amount=0.1)
        assert desk.ok("buy", symbol="BTCUSDT", amount=0.2)["position"] == 0.3
        assert desk.ok("sell", symbol="BTC-USDT", amount=0.3)["position"] == 0
        most = desk.fails("buy", symbol="BTC-USDT", amount=1e6)["detail"]["max_amount"]
        assert 0 <= desk.ok("buy", symbol="BTC-USDT", amount=most)["cash"] < 1e-5
    assert exported(workspace)[1]["date"] == "2024-01-01T00:00:00Z"


def test_a_request_sent_again_is_done_once_even_after_a_restart(stocks):
    with desk_client(stocks) as desk:
        order, step = desk.ok("buy", symbol="AAPL", amount=1, request_id=7), desk.ok("next_step", request_id="s")
    with desk_client(stocks) as desk:
        assert desk.ok("next_step", request_id="s") == step
        again = desk.ok("buy", symbol="AAPL", amount=1, request_id="7")
        assert "earlier step" in again.pop("warnings")[0] and again == order
        assert desk.fails("buy", symbol="AAPL", amount=2, request_id="7")["code"] == "already_exists"
        assert (desk.ok("get_status")["step"], desk.ok("get_status")["positions"]) == (1, {"AAPL": 1})


def test_exports_that_were_cut_short_or_deleted_are_mended(stocks):
    file = stocks / ".jesse-mcp/desks/main/position.jsonl"
    with desk_client(stocks) as desk:
        desk.ok("buy", symbol="AAPL", amount=1)
        file.unlink()
        desk.ok("buy", symbol="AAPL", amount=2)
    whole = file.read_bytes()
    assert [line["this_action"]["amount"] for line in exported(stocks)] == [0, 1, 2]
    file.write_bytes(whole[:-30])
    with desk_client(stocks) as desk:
        desk.ok("get_status")
    assert file.read_bytes() == whole


def test_a_later_end_continues_a_finished_desk_and_other_terms_are_fixed(desk, stocks):
    set_desk(stocks, end_date="2024-01-05")
    assert desk.ok("next_step")["finished"]
    set_desk(stocks, end_date="2024-01-09")
    assert desk.ok("buy", symbol="AAPL", amount=1)["price"] == AAPL[FRIDAY + 1, 1]
    set_desk(stocks, initial_cash=5)
    assert "(initial_cash)" in desk.fails("get_status")["message"]


def test_at_half_past_ten_nothing_later_shows(workspace):
    minutes = synthetic_minutes("2024-01-01", 3, seed=1)
    add_markets(workspace, "Coins", "1m", {"BTC-USD": minutes})
    now = 1440 + 630
    with desk_client(
        workspace, exchange="Coins", symbols=["BTC-USD"], timeframe="30m", start_date="2024-01-02"
    ) as desk:
        for _ in range(21):
            desk.ok("next_step")
        price = desk.ok("get_price", symbol="BTC-USD", bars=2)
        assert price["current"] == {"time": "2024-01-02T10:30:00Z", "open": minutes[now, 1]}
        assert price["bars"][-1]["close"] == minutes[now - 1, 2]
        assert price["bars"][-1]["high"] == minutes[now - 30 : now, 3].max()

        hourly = desk.ok("get_price", symbol="BTC-USD", date="2024-01-02 10:00", timeframe="1h")
        assert [bar["time"] for bar in hourly["bars"]] == ["2024-01-02T09:00:00Z"]
        assert desk.ok("get_price", symbol="BTC-USD", date="2024-01-01")["bars"][0]["close"] == minutes[1439, 2]
        tomorrow, never = (desk.fails("get_price", symbol="BTC-USD", date=day) for day in ("2024-01-03", "2031-01-01"))
        assert tomorrow == never and re.findall(r"\d{4}-\S+Z", never["message"]) == ["2024-01-02T10:30:00Z"]
        assert desk.ok("candles_query", sql="SELECT max(time) FROM candles")["rows"] == [["2024-01-02T10:00:00Z"]]


def test_intraday_stocks_skip_the_night(workspace):
    hours = (weekdays("2024-01-04", 3)[:, None] + (870 + 60 * np.arange(7)) * MINUTE_MS).ravel()
    add_markets(workspace, "Stocks", "1h", {"AAPL": walk(hours, 1)})
    with desk_client(workspace, exchange="Stocks", symbols=["AAPL"], timeframe="1h") as desk:
        times = [desk.ok("get_status")["time"], *(desk.ok("next_step")["time"] for _ in hours[1:])]
    assert times == [iso_time(hour) for hour in hours]


def test_the_holdout_ends_a_desk_and_seals_one_that_is_past_it(desk, stocks):
    configure(stocks, safety={"holdout_start": "2024-01-09"})
    assert [desk.ok("next_step")["finished"] for _ in range(2)] == [False, True]
    assert desk.ok("get_price", symbol="AAPL")["price"] == AAPL[FRIDAY + 1, 2]
    for sealed_from in ("2024-01-08", "2024-01-02"):
        configure(stocks, safety={"holdout_start": sealed_from})
        assert desk.fails("get_price", symbol="AAPL")["code"] == "sealed"


def test_a_desk_without_candles_says_how_to_import_them(workspace):
    with desk_client(workspace, **STOCKS) as desk:
        assert "candles_import" in desk.fails("get_status")["message"]
        add_markets(workspace, "Stocks", "1D", {"AAPL": AAPL})
        assert desk.ok("get_status")["messages"][1] == "MSFT has no candles so far"


def test_a_mask_keeps_returns_and_hides_names_dates_and_levels(stocks):
    with desk_client(stocks, mask=True, news_path="news.csv") as desk:
        names = list(desk.ok("get_status")["prices"])
        answers = [desk.call("get_price", symbol=name, bars=4) for name in names]
        answers += [desk.call("buy", symbol=names[0], amount=2), desk.call("next_step"), desk.call("get_status")]
        answers += [desk.call("candles_query", sql="FROM candles"), desk.call("buy", symbol="ASSET9", amount=1)]
        answers += [desk.call("get_price", symbol=names[0], date="2500-01-01")]
        assert desk.fails("search_news", query="apple")["code"] == "permission_denied"
        assert desk.fails("get_price", symbol="AAPL")["code"] == "not_found"
        configure(stocks, safety={"holdout_start": "2024-01-03"})
        answers.append(desk.call("get_status"))
    assert not re.search(r"AAPL|MSFT|Stocks|2024-", json.dumps([answers, exported(stocks)]))

    shown = [np.array([[bar["close"], bar["volume"]] for bar in answer["data"]["bars"]]) for answer in answers[:2]]
    for real in (AAPL, MSFT):
        ratios = [bars / real[:FRIDAY, [2, 5]] for bars in shown]
        (ratio,) = [each[0] for each in ratios if np.allclose(each, each[0], rtol=1e-5)]
        assert not np.isclose(ratio, 1, rtol=1e-3).any()
    assert (date_ms(answers[0]["data"]["time"][:10]) - date_ms("2024-01-05")) % (7 * DAY_MS) == 0


@pytest.mark.parametrize(
    "more", [{"mask": True}, {"strategy": "Trend", "warm_up_candles": 30}], ids=["masked", "bound"]
)
def test_workspaces_that_differ_only_after_the_clock_answer_alike(tmp_path, workspace, executor, more):
    times, now = every(60, "2024-01-01", 24 * 40), 24 * 3 + 12
    past = {"BTC-USD": walk(times, 1), "ETH-USD": np.delete(walk(times, 2), slice(now - 2, now + 5), axis=0)}
    other = {"BTC-USD": past["BTC-USD"].copy(), "ETH-USD": past["ETH-USD"][: now - 2]}  # this one never comes back
    other["BTC-USD"][now, 2:] = other["BTC-USD"][now, 1] * np.array([1.5, 2, 0.5, 9])
    other["BTC-USD"][now + 1 :, 1:] *= 3
    other["BTC-USD"] = np.delete(other["BTC-USD"], slice(now + 3, -5), axis=0)  # too holed for a backtest
    other["NEW-USD"] = walk(times[now + 1 :], 3)
    news = [{"time": f"2024-01-0{day}T01:00Z", "title": title} for day, title in ((2, "alpha beta"), (3, "gamma x"))]
    later = [{"time": "2024-01-04T12:00Z", "title": f"gamma {n}"} for n in range(9)]

    def transcript(folder, markets, items):
        shutil.copytree(workspace, folder)
        add_markets(folder, "Coins", "1h", markets)
        (folder / "news.jsonl").write_text("\n".join(map(json.dumps, items)))
        settings = {"exchange": "Coins", "symbols": [*past, "NEW-USD"], "timeframe": "1h", "news_path": "news.jsonl"}
        with desk_client(folder, executor, **settings, start_date="2024-01-04", end_date="2024-02-05", **more) as desk:
            desk.app.strategies.write("Trend", desk.app.strategies.from_rules(RULES))
            names = [message.split()[0] for message in desk.ok("get_status")["messages"]]
            calls = [("search_news", {"query": "alpha gamma"}), ("get_status", {})]
            for name in names:
                calls += [("get_status", {"symbol": name}), ("get_price", {"symbol": name, "bars": 20})]
                calls += [("get_price", {"symbol": name, "date": day}) for day in ("2024-01-04", "2024-01-20")]
                calls += [(tool, {"symbol": name, "amount": 1}) for tool in ("buy", "sell", "sell")]
                calls += [(f"{verb}_position", {"symbol": name, "note": "x"}) for verb in ("close", "open")]
            answers = []
            for step in range(12):
                answers.append(desk.call("next_step"))
                answers += [desk.call(tool, **arguments) for tool, arguments in calls if step in (3, 11)]
            for sql in ("SELECT symbol, count(*), max(time), sum(high) FROM candles GROUP BY 1 ORDER BY 1", "FROM no"):
                answers.append(desk.call("candles_query", sql=sql))
            return answers

    first, second = transcript(tmp_path / "a", past, news), transcript(tmp_path / "b", other, news + later + ["?"])
    assert first == second
    assert 20 < sum(answer["ok"] for answer in first) < len(first) - 10


def test_permissions_apply_at_once(desk, stocks):
    set_desk(stocks, permissions=["get_status"])
    error = desk.fails("buy", symbol="AAPL", amount=1)
    assert error["code"] == "permission_denied" and "buy" in error["message"] and "not retry" in error["message"]
    set_desk(stocks, permissions=["buy"])
    assert desk.ok("buy", symbol="AAPL", amount=1)["position"] == 1


def test_a_note_is_recorded_and_posted_once(desk, stocks):
    assert "notify_url is not set" in desk.ok("notify_user", note="first")["warnings"][0]
    with webhook() as (url, posts):
        configure(stocks, notify_url=url)
        sent = [desk.ok("notify_user", symbol="aapl", note="second", request_id="n")["sent"] for _ in range(2)]
    assert sent == [True, False]
    assert [(post["text"], post["symbol"]) for post in posts] == [("main AAPL: second", "AAPL")]
    assert [line.get("note") for line in exported(stocks, "log/2024-01-05.jsonl")] == [None, "first", "second"]


def test_hooks_replace_messages_and_a_failing_one_undoes_nothing(desk, stocks, caplog):
    (stocks / "hooks.py").write_text(f"""
def get_messages(status):
    status['positions']['X'] = 1
    return [f"{{status['desk']}} has {{status['cash']:.0f}}", {PNG!r}]

def on_status(status):
    open({str(stocks / "seen")!r}, 'w').write(status['messages'][0])

def on_notify(event):
    raise SystemExit(event['note'])
""")
    set_desk(stocks, hooks="hooks.py")
    result = desk.raw("get_status")
    status = result.structuredContent["data"]
    assert (status["messages"], status["positions"]) == (["main has 10000"], {})
    assert result.content[1].mimeType == "image/png" and (stocks / "seen").read_text() == "main has 10000"
    with caplog.at_level(logging.ERROR):
        assert desk.ok("notify_user", note="kept")["recorded"]
        for broken in ("def get_messages(status): return [1]", "def ("):
            (stocks / "hooks.py").write_text(broken)
            assert desk.ok("get_status")["messages"][0].startswith("AAPL")
    assert "on_notify" in caplog.text and "get_messages" in caplog.text
    assert exported(stocks, "log/2024-01-05.jsonl")[-1]["note"] == "kept"


def test_hooks_are_not_loaded_from_where_agents_write(desk, stocks, caplog):
    (stocks / "strategies").mkdir(exist_ok=True)
    (stocks / "strategies/hooks.py").write_text("def get_messages(status): return 'replaced'")
    set_desk(stocks, hooks="strategies/hooks.py")
    assert desk.ok("get_status")["messages"] != ["replaced"] and "kept elsewhere" in caplog.text


def test_calculate_does_arithmetic_and_nothing_else(desk):
    for expression, value in {
        "floor(2500 / 187.3)": 13,
        "-2 ** 2 + 7 % 4 * (1 + 2^3)": 23,
        "round(mean([1, 2, 4]), 2) + max(1, 3)": 5.33,
        "log(e) * sqrt(2)": math.sqrt(2),
    }.items():
        assert desk.ok("calculate", expression=expression)["result"] == pytest.approx(value)
    for bad in (
        "1/0",
        "9**9**9",
        "1e999",
        "(-8) ** 0.5",
        "1,000",
        "x",
        "'a' * 9",
        "(1).real",
        "abs()",
        "-" * 1999 + "(",
    ):
        assert desk.fails("calculate", expression=bad)["code"] == "invalid_argument"


@pytest.mark.parametrize("kind", ["daily", "hourly"])
def test_real_stocks_are_bought_at_the_files_buy_price(client, workspace, real_data, kind):
    shutil.copy(real_data / "stocks" / kind / "merged.jsonl", workspace)
    client.ok("candles_import", exchange="Stocks", source="file", path="merged.jsonl")
    (apple,) = [line for line in (workspace / "merged.jsonl").read_text().splitlines() if '"AAPL"' in line]
    bars = next(value for key, value in json.loads(apple).items() if key.startswith("Time Series"))
    opens = [float(bar["1. buy price"]) for time, bar in sorted(bars.items()) if "2025-10-02" <= time < "2025-10-08"]
    paid, timeframe = [], "1D" if kind == "daily" else "1h"
    with desk_client(
        workspace, **STOCKS | {"timeframe": timeframe, "start_date": "2025-10-02", "end_date": "2025-10-07"}
    ) as desk:
        while not desk.ok("get_status")["finished"]:
            paid.append(desk.ok("buy", symbol="AAPL", amount=1)["price"])
            desk.ok("next_step")
    assert paid == opens and len(paid) >= 4


def test_a_status_that_would_not_fit_is_paged(workspace):
    symbols = [f"{number:03}{'X' * 55}-USD" for number in range(110)]
    with desk_client(workspace, exchange="Coins", symbols=symbols, timeframe="1D") as desk:
        desk.app.store.add_all([Batch("Coins", symbol, "1D", AAPL[:2]) for symbol in symbols])
        for symbol in symbols:
            desk.ok("buy", symbol=symbol, amount=0.1)
        first = desk.ok("get_status")
        second = desk.ok("get_status", offset=first["next_offset"])
    assert first["next_offset"] < 100 and second["next_offset"] is None and not first["warnings"]
    assert [message.split()[0] for message in first["messages"] + second["messages"]] == symbols
