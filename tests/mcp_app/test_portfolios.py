"""One strategy on many symbols from one wallet, held to plain Jesse and to a rotation worked out by hand."""

from contextlib import closing
from itertools import accumulate

import numpy as np
import pytest

from mcp_app.tools.app import App
from tests.support.candles import DAY, HOUR, every, ms, walk
from tests.support.clients import memory_client
from tests.support.strategies import TWO_EMAS

SYMBOLS = [f"{name}-USD" for name in ("AAA", "BBB", "CCC", "DDD")]
HOURS = every(HOUR, "2024-01-01", 60 * 24)
ROWS = {symbol: walk(HOURS, seed) for seed, symbol in enumerate(SYMBOLS)}
HALTED = (ms("2024-02-01") <= HOURS) & (ms("2024-02-04") > HOURS)
UNEVEN = {
    "LATE-USD": walk(HOURS[ms("2024-02-05") <= HOURS], 5),
    "GONE-USD": walk(HOURS[ms("2024-02-03") > HOURS], 6),
    "HALT-USD": walk(HOURS[~HALTED], 7),
    "AAA-EUR": walk(HOURS, 8),
}
PAID = every(8 * HOUR, "2024-01-01", 180)
FUNDING = {
    symbol: np.column_stack([times, np.random.default_rng(seed).normal(0, 2e-4, len(times)).round(6)])
    for seed, (symbol, times) in enumerate({"AAA-USD": PAID, "BBB-USD": np.delete(PAID, slice(90, 99))}.items())
}
DATES = {"start_date": "2024-01-20", "end_date": "2024-02-19"}
RUN = {"timeframe": "1h", "exchange": "Own", "fee": 0.0005, **DATES}
ROTATION = {
    "parameters": {"bars": {"type": "int", "min": 12, "max": 72, "default": 24}},
    "indicators": {"place": "rank(close / close[bars])"},
    "long": {"entry": "place <= 2", "exit": "place > 2"},
}
TREND = {"long": {"entry": "close > sma(20)", "exit": "close < sma(20)"}}
ALWAYS = {"long": {"entry": "close > 0"}}


@pytest.fixture(scope="module")
def lab(tmp_path_factory, executor):
    with closing(App(tmp_path_factory.mktemp("portfolios"), executor=executor)) as app, memory_client(app) as client:
        for symbol, rows in ROWS.items():
            app.store.add("Own", symbol, "1h", rows)
        for symbol, rows in (UNEVEN | {"AAA-USD": ROWS["AAA-USD"]}).items():
            app.store.add("Other", symbol, "1h", rows)
        for symbol, events in FUNDING.items():
            app.store.add("Own", symbol, "funding", events)
        yield client


def section(lab, run, name):
    items, offset = [], 0
    while offset is not None:
        page = lab.ok("result_get", result_id=run["result_id"], section=name, offset=offset, limit=5000)
        items, offset = items + page["items"], page["next_offset"]
    return items


def most_held(trades):
    steps = sorted([(trade["opened_at"], 1) for trade in trades] + [(trade["closed_at"], -1) for trade in trades])
    return max(accumulate(step for _, step in steps))


def rotation_by_hand(bars=24, most=2):
    """Return each (symbol, time) of an entry. Symbols act in order, so a slot freed later in a bar waits a bar."""
    closes = np.array([ROWS[symbol][:, 2] for symbol in SYMBOLS])
    held, entries = set(), []
    for bar in np.flatnonzero((ms("2024-01-20") <= HOURS) & (ms("2024-02-20") > HOURS)):
        leaders = np.argsort(-closes[:, bar] / closes[:, bar - bars])[:2]
        for index, symbol in enumerate(SYMBOLS):
            if index not in leaders:
                held.discard(symbol)
            elif symbol not in held and len(held) < most:
                held.add(symbol)
                entries.append((symbol, HOURS[bar] + HOUR))
    return sorted(entries)


@pytest.mark.parametrize("market", ["futures", "spot"])
def test_a_rotation_holds_the_leaders_in_equal_shares(lab, market):
    run = lab.ok("backtest", strategy=ROTATION, symbols="all", max_positions=2, exchange_type=market, **RUN)
    trades = section(lab, run, "trades")
    assert sorted((trade["symbol"], trade["opened_at"]) for trade in trades) == rotation_by_hand()
    first = sorted(trades, key=lambda trade: trade["opened_at"])[:2]
    assert [trade["size"] for trade in first] == pytest.approx([0.95 * 10_000 / 2] * 2, rel=0.005)
    assert any("flatters the past" in warning for warning in run["warnings"])
    for share, whole in {"trades": "total", "net_profit": "net_profit", "fee": "fee"}.items():
        assert sum(row[share] for row in run["by_symbol"]) == pytest.approx(run["metrics"][whole])


def test_the_source_of_a_portfolio_runs_in_plain_jesse(lab, direct_jesse):
    run = lab.ok("backtest", strategy=ROTATION, symbols=SYMBOLS, max_positions=2, **RUN)
    [source] = section(lab, run, "source")

    def last_minutes(start, end):
        rows = {symbol: one[(one[:, 0] >= start) & (one[:, 0] < end)] for symbol, one in ROWS.items()}
        return {symbol: one + np.array([HOUR - 60_000, 0, 0, 0, 0, 0]) for symbol, one in rows.items()}

    start, routes = ms("2024-01-20"), [(source["code"], symbol, "1h") for symbol in SYMBOLS]
    candles, warmup = last_minutes(start, ms("2024-02-20")), last_minutes(start - 10 * DAY, start)
    expected = direct_jesse.backtest(routes, candles, warmup, fee=0.0005)["metrics"]
    assert (run["metrics"]["total"], run["metrics"]["net_profit"]) == (expected["total"], expected["net_profit"])


@pytest.mark.parametrize("strategy", [TREND, TWO_EMAS.replace("0.5", "0.2")], ids=["rules", "python"])
def test_max_positions_holds_for_any_strategy(lab, strategy):
    free, kept = (lab.ok("backtest", strategy=strategy, symbols=SYMBOLS, max_positions=n, **RUN) for n in (None, 2))
    assert (most_held(section(lab, free, "trades")), most_held(section(lab, kept, "trades"))) == (4, 2)


def test_entries_that_the_wallet_cannot_pay_for_are_scaled_or_skipped(lab):
    greedy = ALWAYS | {"qty": "size_to_qty(0.4 * balance, close, 6)"}
    run = lab.ok("backtest", strategy=greedy, symbols=SYMBOLS, **RUN | {"end_date": "2024-01-20"})
    sizes = {trade["symbol"]: trade["size"] for trade in section(lab, run, "trades")}
    assert sizes == pytest.approx({"AAA-USD": 4000, "BBB-USD": 4000, "CCC-USD": 2000}, rel=0.01)
    assert (run["entries_scaled"], run["entries_skipped"]) == (1, 24)
    assert any("1 were scaled down and 24 skipped" in warning for warning in run["warnings"])


def test_a_batch_answers_by_symbol_for_its_portfolios(lab):
    runs = [{"symbols": SYMBOLS[:2]}, {"symbol": SYMBOLS[0]}]
    several, one = lab.ok("backtest_batch", strategy=TREND, runs=runs, **RUN)["results"]
    earned = dict.fromkeys(SYMBOLS[:2], 0.0)
    for trade in section(lab, several, "trades"):
        earned[trade["symbol"]] += trade["PNL"]
    assert {row["symbol"]: row["net_profit"] for row in several["by_symbol"]} == pytest.approx(earned)
    assert "by_symbol" not in one


def test_searches_and_scenarios_count_the_entries_that_were_cut(lab):
    greedy = ALWAYS | {"qty": "size_to_qty(0.4 * balance, close, 6)", "parameters": ROTATION["parameters"]}
    run = {"strategy": greedy, "symbols": SYMBOLS, "timeframe": "1h", "exchange": "Own", "fee": 0.0005}
    days = {"start_date": "2024-01-20", "end_date": "2024-01-23"}
    alone = lab.ok("backtest", **run, **days)
    counts = f"{alone['entries_scaled']} were scaled down and {alone['entries_skipped']} skipped"
    periods = {"training_start": "2024-01-16", "training_end": "2024-01-19"}
    periods |= {"testing_start": "2024-01-20", "testing_end": "2024-01-23"}
    folds = days | {"start_date": "2024-01-16", "training_days": 4, "testing_days": 4}
    for where, answer in (
        ("testing", lab.ok("optimize", **run, **periods, max_trials=2)),
        ("testing", lab.ok("walk_forward", **run, **folds, max_trials=2)),
        ("the original", lab.ok("monte_carlo_candles", **run, **days, num_scenarios=1)),
    ):
        assert any(f"every entry in {where}: {counts}" in warning for warning in answer["warnings"])


@pytest.mark.parametrize("market", ["futures", "spot"])
def test_symbols_trade_only_while_they_have_candles(lab, market):
    symbols = ["AAA-USD", "LATE-USD", "GONE-USD", "HALT-USD"]
    rules = {"long": {"entry": "sma(20) > 0", "exit": "bars_held >= 5"}}
    run = lab.ok("backtest", strategy=rules, symbols=symbols, exchange_type=market, **RUN | {"exchange": "Other"})
    trades = section(lab, run, "trades")
    times = {
        symbol: np.array([(one["opened_at"], one["closed_at"]) for one in trades if one["symbol"] == symbol])
        for symbol in symbols
    }
    assert (times["AAA-USD"].min(), times["AAA-USD"].max()) == (ms("2024-01-20") + HOUR, ms("2024-02-20"))
    assert times["LATE-USD"].min() == ms("2024-02-05") + 21 * HOUR
    assert ms("2024-02-03") - HOUR <= times["GONE-USD"].max() <= ms("2024-02-03")
    assert not ((times["HALT-USD"] > ms("2024-02-01")) & (times["HALT-USD"] <= ms("2024-02-04"))).any()
    assert times["HALT-USD"].max() == ms("2024-02-20")
    assert all(symbol in " ".join(run["warnings"]) for symbol in symbols[1:])


def test_a_rule_on_another_symbol_adds_its_data_route(lab):
    rules = {"long": {"entry": "close(symbol='BBB-USD') > sma(30, symbol='BBB-USD')", "exit": "bars_held >= 1"}}
    trades = section(lab, lab.ok("backtest", strategy=rules, symbol="AAA-USD", **RUN), "trades")
    closes = ROWS["BBB-USD"][:, 2]
    bars = np.searchsorted(HOURS, [trade["opened_at"] - HOUR for trade in trades])
    assert len(bars) > 100
    assert all(closes[bar] > closes[bar - 29 : bar + 1].mean() for bar in bars)


@pytest.mark.parametrize(
    ("rate", "symbol", "ago"),
    [
        ("funding_rate", "AAA-USD", 0),
        ("funding_rate[3]", "AAA-USD", 3),
        ("funding_rate(symbol='BBB-USD')", "BBB-USD", 0),
    ],
)
def test_a_funding_rate_is_known_once_paid_and_for_eight_hours(lab, rate, symbol, ago):
    rules = {"long": {"entry": f"{rate} < 0", "exit": "bars_held >= 1"}}
    run = lab.ok("backtest", strategy=rules, symbol="AAA-USD", **RUN)
    expected = []
    for close in range(ms("2024-01-20") + HOUR, ms("2024-02-20") + 1, HOUR):
        time, paid = next(event for event in FUNDING[symbol][::-1] if event[0] <= close - ago * HOUR)
        expected += [close] * bool(paid < 0 and close - ago * HOUR - time <= 8 * HOUR)
    assert [trade["opened_at"] for trade in section(lab, run, "trades")] == expected
    assert any("funding_rate is missing" in warning for warning in run["warnings"]) == (symbol == "BBB-USD")
    compiled = lab.ok("screen", strategy=rules, symbols=["AAA-USD"], engine="compiled", **RUN)
    assert (compiled["engine"], compiled["verification"]["matched"]) == ("compiled", 1)


def test_a_portfolio_has_the_history_for_a_look_back_beyond_the_indicators_window(lab):
    run = {"strategy": {"long": {"entry": "close[400] > 0"}}, **RUN}
    portfolio, alone = lab.ok("backtest", symbols=SYMBOLS[:2], **run), lab.ok("backtest", symbol="AAA-USD", **run)
    assert {trade["opened_at"] for trade in section(lab, portfolio, "trades")} == {ms("2024-01-20") + HOUR}
    assert any("look back 400 bars" in warning for warning in alone["warnings"])


SEARCHED = {"parameters": {"n": {"type": "int", "min": 5, "max": 30, "default": 10}}}
SEARCHED_RULES = {
    "rotation": ROTATION,
    "greedy stops": SEARCHED
    | {
        "long": {"entry": "close > ema(n)", "stop_loss": "entry_price * 0.97", "exit": "close < ema(n)"},
        "qty": "size_to_qty(0.6 * balance, close, 6)",
    },
    "waiting entries": SEARCHED
    | {"long": {"entry": "close > sma(n)", "price": "close * 0.997", "cancel": "hour == 0", "exit": "bars_held > 9"}},
    "daily filter": SEARCHED | {"long": {"entry": "close > ema(5, timeframe='1D')", "exit": "bars_held > n"}},
    "python": TWO_EMAS,
}


@pytest.mark.parametrize("name", SEARCHED_RULES)
def test_a_search_of_uneven_symbols_stays_compiled_and_replays(lab, name):
    symbols = ["LATE-USD", "HALT-USD", "GONE-USD", "AAA-USD"]
    periods = {"training_start": "2024-01-03", "training_end": "2024-02-12"}
    periods |= {"testing_start": "2024-02-13", "testing_end": "2024-02-25"}
    market = "spot" if name in ("greedy stops", "waiting entries") else "futures"
    run = {"symbols": symbols, "max_positions": 2, "timeframe": "1h", "exchange": "Other", "exchange_type": market}
    found = lab.ok("optimize", strategy=SEARCHED_RULES[name], max_trials=8, sampler="random", **run, **periods)
    assert (found["engine"], found["verification"]) == ("compiled", {"checked": 3, "matched": 3}), found["warnings"]
    assert sum(row["net_profit"] for row in found["by_symbol"]) == pytest.approx(found["testing_metrics"]["net_profit"])
    applied = lab.ok("apply_optimization", result_id=found["result_id"], name=f"Best{len(name)}", overwrite=True)
    handed = {key: applied[key] for key in ("symbols", "max_positions", "timeframe")}
    dates = {"start_date": "2024-02-13", "end_date": "2024-02-25"}
    again = lab.ok("backtest", strategy=applied["applied_strategy"], **run | handed, **dates)
    assert again["metrics"]["net_profit"] == found["testing_metrics"]["net_profit"]


def test_by_symbol_is_the_same_in_sql_and_sums_to_a_walk_forward(lab):
    run = lab.ok("backtest", strategy=ROTATION, symbols=SYMBOLS, max_positions=2, **RUN)
    sql = f"SELECT * EXCLUDE result_id FROM by_symbol WHERE result_id = '{run['result_id']}' ORDER BY net_profit DESC"
    found = lab.ok("candles_query", sql=sql)
    rows = [dict(zip(found["columns"], row, strict=True)) for row in found["rows"]]
    assert rows == list(map(pytest.approx, run["by_symbol"]))
    folds = {"training_days": 15, "testing_days": 8, "max_trials": 3}
    walked = lab.ok("walk_forward", strategy=ROTATION, symbols=SYMBOLS, max_positions=2, **RUN, **folds)
    whole, shares = walked["out_of_sample_metrics"], walked["by_symbol"]
    assert sum(row["net_profit"] for row in shares) == pytest.approx(whole["net_profit"])
    assert sum(row["trades"] for row in shares) == whole["total"]


@pytest.mark.parametrize(
    ("entry", "start"),
    [
        ("close > ema(5, timeframe='1D')", "2024-01-06"),
        ("close > sma(10, timeframe='1D')[24]", "2024-01-12"),
        ("close > sma(20)", "2024-01-03"),
    ],
)
def test_the_start_moves_only_as_far_as_the_indicators_need(lab, entry, start):
    rules = {"long": {"entry": entry, "exit": "bars_held >= 3"}}
    run = lab.ok("backtest", strategy=rules, symbol="AAA-USD", **RUN | {"start_date": "2024-01-03"})
    assert run["assumptions"]["start_date"] == start
    assert run["metrics"]["total"] > 20


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ({"symbols": ["AAA-USD", "NOPE-USD"]}, "candles_missing", "NOPE-USD"),
        ({"symbols": ["AAA-USD", "AAA-EUR"], "exchange": "Other"}, "invalid_argument", "EUR (AAA-EUR) and USD"),
        ({"symbols": ["LATE-USD", "GONE-USD"], "exchange": "Other"}, "candles_missing", "no dates in common"),
        ({"symbols": [f"S{number}-USD" for number in range(1001)]}, "limit_exceeded", "at most 1,000"),
        ({"symbol": "CCC-USD", "strategy": {"long": {"entry": "funding_rate < 0"}}}, "candles_missing", "no funding"),
        ({"symbols": []}, "invalid_argument", "symbols"),
        ({"symbols": "all", "exchange": "Nowhere"}, "candles_missing", "Nowhere"),
        ({"symbols": SYMBOLS, "symbol": "AAA-USD"}, "invalid_argument", "not both"),
        ({"symbol": "AAA-USD", "max_positions": 2}, "invalid_argument", "Give `symbols`"),
        (
            {"symbols": SYMBOLS, "strategy": {"long": {"entry": "close(symbol='X-USD') > 1"}}},
            "candles_missing",
            "X-USD",
        ),
    ],
)
def test_bad_input_is_named(lab, arguments, code, cause):
    error = lab.fails("backtest", **{"strategy": TREND} | RUN | arguments)
    assert (error["code"], cause in error["message"]) == (code, True), error
