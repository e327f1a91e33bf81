"""The pairs tools, through an MCP client."""

import json
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from statsmodels.stats.multitest import multipletests
from statsmodels.tsa.stattools import coint

from fastcore.times import date_ms
from tests.support.clients import configure
from tests.support.pairs import as_candles, expected_trips, planted, round_trips, walks
from tests.support.real_data import real_rows

START, HOUR, BARS = date_ms("2024-01-01"), 3_600_000, 2400
RANGE = {"exchange": "Test", "start_date": "2024-01-01", "end_date": "2024-04-09"}
PAIR = {"symbol1": "A-USD", "symbol2": "B-USD"}
Y, X = planted(BARS, 1, half_life=8)


def add(app, exchange="Test", **log_prices):
    for base, prices in log_prices.items():
        rows = as_candles(prices, START, 60)
        app.store.add(exchange, f"{base}-USD", "1h", rows[~np.isnan(rows).any(axis=1)], closes=False)


def section(client, result_id, name):
    items, offset = [], 0
    while offset is not None:
        page = client.ok("result_get", result_id=result_id, section=name, offset=offset, limit=5000)
        items, offset = items + page["items"], page["next_offset"]
    return items


def test_a_scan_finds_the_planted_pair_and_saves_the_whole_table(app, client):
    add(app, B=X, A=Y, **{f"W{n:02}": walk for n, walk in enumerate(walks(20, BARS, 2))})
    scan = client.ok("pairs_scan", **RANGE, top=3)
    best = scan["pairs"][0]
    assert (scan["pairs_tested"], scan["pairs_surviving"], len(scan["pairs"])) == (231, 1, 3)
    assert (best["symbol1"], best["symbol2"], best["survives"]) == ("A-USD", "B-USD", True)
    assert best["stability"]["holds"]
    assert best["statistic"] == approx(coint(Y, X)[0], abs=1e-6)
    assert (best["log_beta"], best["half_life"]) == (approx(1.4, abs=0.02), approx(8, rel=0.2))
    table = section(client, scan["result_id"], "pairs")
    assert len({(row["symbol1"], row["symbol2"]) for row in table if row["symbol1"] < row["symbol2"]}) == 231
    p_values = [row["p_value"] for row in table]
    assert p_values == sorted(p_values)
    assert [row["q_value"] for row in table] == approx(multipletests(p_values, method="fdr_bh")[1])


def test_a_scan_of_unrelated_symbols_says_that_nothing_survives(app, client):
    add(app, **{f"W{n}": walk for n, walk in enumerate(walks(12, BARS, 3))})
    scan = client.ok("pairs_scan", **RANGE)
    assert scan["conclusion"].startswith("None of the 66 pairs survives")
    assert [row["survives"] for row in scan["pairs"]] == [False] * 20
    study = client.ok("pairs_analysis", **RANGE, **{key: scan["pairs"][0][key] for key in PAIR})
    assert any(f"did not survive scan {scan['result_id']}" in warning for warning in study["warnings"])


def test_a_scan_skips_what_it_cannot_test_and_shortens_no_other_pair(app, client):
    hours, walk = np.arange(BARS), walks(1, BARS, 4)[0]
    late, new = (np.where(hours >= BARS - count, walk, np.nan) for count in (501, 21))
    add(app, A=Y, B=X, COPY=X + 1, FLAT=0 * X, LATE=late, NEW=new)
    symbols = ["a/usd", "A-USD", "B-USD", "COPY-USD", "FLAT-USD", "LATE-USD", "NEW-USD", "GONE-USD"]
    scan = client.ok("pairs_scan", **RANGE, symbols=symbols)
    reasons = {entry.get("symbol") or entry["symbol2"]: entry["reason"].split()[0] for entry in scan["skipped"]}
    assert reasons == {"GONE-USD": "No", "FLAT-USD": "constant:", "NEW-USD": "too", "COPY-USD": "collinear:"}
    assert {row["symbol2"]: row["bars"] for row in scan["pairs"]} == {"B-USD": BARS, "COPY-USD": BARS, "LATE-USD": 500}


def test_a_scan_outside_the_cached_range_tests_nothing_and_says_so(app, client):
    add(app, A=Y, B=X)
    scan = client.ok("pairs_scan", exchange="Test", start_date="2020-01-01", end_date="2020-06-01")
    assert (scan["pairs_tested"], scan["skipped_count"]) == (0, 2)
    assert scan["conclusion"].startswith("No pair could be tested")


def test_a_brand_means_one_of_its_markets(app, client):
    add(app, "Binance Spot", A=Y, B=X, C=X**1.1)
    add(app, "Binance Perpetual Futures", A=Y, B=X)
    scan = client.ok("pairs_scan", **RANGE | {"exchange": "Binance"})
    assert (scan["exchange"], scan["pairs_tested"]) == ("Binance Perpetual Futures", 1)
    assert scan["skipped"][0]["symbol"] == "C-USD"
    assert client.ok("pairs_scan", **RANGE | {"exchange": "Binance"}, exchange_type="spot")["symbols_tested"] == 3


def test_a_pegged_price_is_flagged_and_is_no_hedge(app, client):
    add(app, A=Y - 1.4 * X, B=X)
    assert "A-USD" in client.ok("pairs_scan", **RANGE)["warnings"][0]
    study = client.ok("pairs_analysis", **RANGE, **PAIR)
    assert study["cointegration"]["is_cointegrated"]
    assert failed_checks(study) == ["hedged"]


def failed_checks(study):
    failed = [check["name"] for check in study["recommendation"]["checks"] if not check["passed"]]
    assert study["recommendation"]["tradeable"] == (not failed)
    return failed


def test_an_analysis_gives_the_planted_relation_and_a_series_to_draw(app, client):
    add(app, A=Y, B=X)
    study = client.ok("pairs_analysis", **RANGE, **PAIR, lookback_period=200)
    slope, alpha = np.polyfit(X, Y, 1)
    assert study["hedge_ratio"] == approx({"alpha": alpha, "log_beta": slope, "beta": slope * np.exp(Y[-1] - X[-1])})
    assert study["spread_analysis"]["std"] == approx((Y - slope * X).std(ddof=2))
    assert study["correlation"]["rolling_30d"] == approx(np.corrcoef(np.diff([Y, X])[:, -720:])[0, 1])
    assert (study["cointegration"]["confidence"], failed_checks(study)) == ("high", [])
    residuals = Y - np.polyval(np.polyfit(X[-201:-1], Y[-201:-1], 1), X)
    z_score = residuals[-1] / residuals[-201:-1].std(ddof=2)
    series = section(client, study["result_id"], "series")
    assert study["spread_analysis"]["current_z_score"] == series[-1]["z_score"] == approx(z_score)
    assert [row["spread"] for row in series] == approx(Y - slope * X)


@pytest.mark.parametrize(
    ("prices", "fee", "failed"),
    [
        (planted(BARS, 5, noise=0.001), 0.001, ["covers_fees"]),
        (planted(BARS, 5, noise=0.001), 0, []),
        (planted(BARS, 5, half_life=0.3), 0, ["half_life"]),
        (walks(2, BARS, 6).cumsum(axis=0), 0, ["cointegrated", "half_life"]),
        ((Y + 0.03 * (np.arange(BARS) > 1700), X), 0, ["cointegrated", "stable"]),
    ],
)
def test_tradeable_weighs_fees_and_half_life_beside_the_p_value(app, client, prices, fee, failed):
    add(app, A=prices[0], B=prices[1])
    assert failed_checks(client.ok("pairs_analysis", **RANGE, **PAIR, fee=fee)) == failed


def test_neither_tool_sees_the_holdout(app, client, workspace):
    add(app, A=Y, B=X)
    configure(workspace, safety={"holdout_start": "2024-02-01"})
    assert client.ok("pairs_scan", **RANGE)["pairs"][0]["bars"] == 31 * 24
    assert client.ok("pairs_analysis", **RANGE, **PAIR)["last_bar"] == "2024-01-31T23:00:00Z"
    assert client.fails("pairs_scan", **RANGE | {"start_date": "2024-03-01"})["code"] == "sealed"


def test_bad_requests_name_their_cause(app, client):
    add(app, A=Y, B=X)
    study, new = RANGE | PAIR, {"exchange": "Test", "strategy_name": "Pair", **PAIR}
    for tool, arguments, code, words in [
        ("pairs_analysis", study | {"symbol2": "a/usd"}, "invalid_argument", "two different"),
        ("pairs_analysis", study | {"symbol2": "C-USD"}, "candles_missing", "candles_import"),
        ("pairs_analysis", study | {"start_date": "2024-04-09"}, "invalid_argument", "too short"),
        ("pairs_analysis", study | {"start_date": "2025-01-01", "end_date": "2025-02-01"}, "candles_missing", "04-09"),
        ("pairs_analysis", study | {"lookback_period": 2400}, "invalid_argument", "below the 2400"),
        ("pairs_scan", RANGE | {"exchange": "Nowhere"}, "candles_missing", "Test"),
        ("pairs_scan", RANGE | {"timeframe": "5m"}, "candles_missing", "finer"),
        ("pairs_scan", RANGE | {"symbols": ["A-USD", "a/usd"]}, "invalid_argument", "two different"),
        ("create_pairs_strategy", new | {"exit_z_score": 2}, "invalid_argument", "below entry_z_score"),
        ("create_pairs_strategy", new | {"symbol2": "B-EUR"}, "invalid_argument", "one quote currency"),
        ("create_pairs_strategy", new | {"strategy_name": "../up"}, "invalid_argument", "cannot name"),
    ]:
        error = client.fails(tool, **arguments)
        assert (error["code"], words in error["message"]) == (code, True), error
    assert app.strategies.names() == []


def test_the_legs_are_valid_and_are_saved_both_or_neither(app, client):
    new = {"exchange": "Test", "strategy_name": "Pair", **PAIR}
    made = client.ok("create_pairs_strategy", **new)
    assert "candles_import" in made["warnings"][0]
    for leg in made["strategies"].values():
        assert Path(leg["path"]).read_text() == leg["code"]
        checked = client.ok("strategy_validate", code=leg["code"])
        assert (checked["valid"], checked["errors"]) == (True, [])
    Path(made["strategies"]["leader"]["path"]).unlink()
    assert client.fails("create_pairs_strategy", **new)["code"] == "already_exists"
    assert app.strategies.names() == ["PairFollower"]
    client.ok("create_pairs_strategy", **new, overwrite=True)
    assert app.strategies.names() == ["PairFollower", "PairLeader"]


def in_ms(time):
    return datetime.fromisoformat(time).timestamp() * 1000 if isinstance(time, str) else time


def test_real_minutes_with_gaps_go_from_analysis_to_monte_carlo(app, client):
    first, start, end = (date_ms(day) for day in ("2019-08-15", "2019-09-01", "2019-10-16"))
    closes = []
    for symbol in ("ETH-USD", "BTC-USD"):
        rows = real_rows(f"minute/bitfinex-spot_{symbol}")
        rows = rows[(rows[:, 0] >= first) & (rows[:, 0] < end)]
        assert len(rows) < (end - first) / 60_000
        app.store.add("Bitfinex Spot", symbol, "1m", rows)
        last_minutes = np.searchsorted(rows[:, 0], np.arange(first, end + 1, HOUR))
        closes.append((np.log(rows[last_minutes[1:] - 1, 2]), np.diff(last_minutes) == 0))
    (y, no_y), (x, no_x) = closes
    pair = {"exchange": "Bitfinex", "symbol1": "ETHUSD", "symbol2": "btc/usd"}
    dates, warm_up = {"start_date": "2019-09-01", "end_date": "2019-10-15"}, (start - first) // HOUR

    study = client.ok("pairs_analysis", **pair, **dates)
    shared = ~(no_y | no_x) & (np.arange(len(y)) >= warm_up)
    assert study["cointegration"]["p_value"] == approx(coint(y[shared], x[shared])[1], abs=1e-6)

    config = client.ok("create_pairs_strategy", **pair, strategy_name="EthBtc")["routes_config"]
    result_id = client.ok("backtest", **config, **dates)["result_id"]
    trips = round_trips(section(client, result_id, "trades"), "ETH-USD")
    expected = expected_trips(y, x, warm_up, stale=set(np.flatnonzero(no_y | no_x)))
    assert len(expected) >= 10
    for (leader, follower), (opened, closed, side, hedge, *_) in zip(trips, expected, strict=True):
        bars = [(in_ms(leader[key]) - first) / HOUR - 1 for key in ("opened_at", "closed_at")]
        assert (*bars, leader["type"]) == (opened, closed, side)
        assert (leader["entry_price"], follower["entry_price"]) == approx(np.exp([y[opened], x[opened]]))
        assert follower["size"] / leader["size"] == approx(hedge, rel=1e-4)

    shuffled = client.ok("monte_carlo_trades", result_id=result_id, num_scenarios=100)
    assert shuffled["num_trades"] == len(trips)
    resampled = client.ok("monte_carlo_candles", **config, **dates, num_scenarios=3)
    assert (resampled["num_scenarios"], resampled["failed_scenarios"]) == (3, 0)


def test_routes_config_goes_straight_into_a_search(app, client):
    add(app, A=Y, B=X)
    config = client.ok("create_pairs_strategy", exchange="Test", **PAIR, strategy_name="Pair")["routes_config"]
    names = {"entry_z_score", "exit_z_score", "stop_distance", "lookback_period"}
    periods = {"training_start": "2024-01-15", "training_end": "2024-02-29"}
    periods |= {"testing_start": "2024-03-01", "testing_end": "2024-03-20"}
    best = client.ok("optimize", **config, **periods, max_trials=4)
    assert (best["engine"], set(best["best_parameters"])) == ("compiled", names)
    assert len({candidate["training_sharpe"] for candidate in best["top_candidates"]}) > 1
    dates = {"start_date": "2024-01-15", "end_date": "2024-04-03"}
    walk = client.ok("walk_forward", **config, **dates, training_days=50, testing_days=15, max_trials=2)
    assert (len(walk["periods"]), set(walk["recommended_parameters"])) == (2, names)


def test_routes_config_is_taken_as_it_was_given(app, client):
    add(app, A=Y, B=X)
    config = client.ok("create_pairs_strategy", exchange="Test", **PAIR, strategy_name="Pair")["routes_config"]
    dates = {"start_date": "2024-01-15", "end_date": "2024-01-31"}
    forms = [config, {"routes_config": config}, {"routes": config}, {"routes_config": json.dumps(config)}]
    assert len({client.ok("backtest", **form, **dates)["result_id"] for form in forms}) == 1
    assert client.ok("backtest_batch", runs=[{"name": "a", "routes_config": config}], **dates)["succeeded"] == 1
    assert "only one" in client.fails("backtest", routes_config=config, **config, **dates)["message"]
    assert "holds `routes`" in client.fails("backtest", routes_config={"legs": 2}, **dates)["message"]


def test_the_demo_market_yields_its_planted_pair(demo_client):
    scan = demo_client.ok("pairs_scan", exchange="Synthetic", start_date="2024-01-01", end_date="2024-04-30")
    assert [(row["symbol1"], row["symbol2"]) for row in scan["pairs"] if row["survives"]] == [("SYNA-USD", "SYNB-USD")]
