"""``discover`` through a client, on markets whose edge is known."""

import shutil
from contextlib import closing

import pytest

from mcp_app.tools.app import App
from tests.support.clients import memory_client
from tests.support.planted import COSTS, EXCHANGE, LEADER, SYMBOL, planted, store_planted

DATES = {"training_start": "2020-01-01", "training_end": "2020-04-29"}
DATES |= {"testing_start": "2020-04-30", "testing_end": "2020-07-18"}
MARKET = {"symbol": SYMBOL, "timeframe": "1h", **COSTS}
SMALL = {**MARKET, **DATES, "indicators": ["rsi"], "max_candidates": 1500, "finalists": 2}
TESTING = {"start_date": DATES["testing_start"], "end_date": DATES["testing_end"]}


def test_a_planted_edge_is_found_and_goes_on_to_the_other_tools(app, client):
    store_planted(app, "lead", 0, 200, sharpe=14)
    found = client.ok("discover", **SMALL, data_routes=[{"symbol": LEADER, "timeframe": "1h"}])
    best = found["finalists"][0]
    assert (found["candidates_tried"], found["verification"]) == (1500, {"checked": 4, "matched": 4})
    assert (best["verdict"], LEADER in best["description"]) == ("supported", True)
    assert best["name"] in found["conclusion"]

    client.ok("strategy_write", name=best["name"], rules=best["rules"])
    again = client.ok("backtest", strategy=best["name"], **MARKET, **TESTING)
    assert {name: again["metrics"][name] for name in best["testing_metrics"]} == best["testing_metrics"]
    assert again["trials"]["family"] > 1500
    judged = client.ok("verdict", result_id=again["result_id"])
    assert (judged["evidence"], judged["p_value"]) == ("unseen", pytest.approx(best["p_value"]))
    assert client.ok("optimize", strategy=best["name"], **MARKET, **DATES, max_trials=20)["engine"] == "compiled"
    assert "strategy(" in client.ok("generate_pinescript", strategy=best["name"])["code"]
    assert client.ok("report", result_id=found["result_id"], format="html")["path"].endswith(".html")


def test_the_testing_dates_do_not_change_the_finalists_and_noise_finds_nothing(tmp_path, executor):
    rows, other = planted("none", 0, 200)[0], planted("none", 1, 200)[0]
    changed = rows.copy()
    changed[120 * 24 :, 1:5] = other[120 * 24 :, 1:5] * rows[120 * 24, 1] / other[120 * 24, 1]
    answers = []
    for candles in (rows, changed):
        with closing(App(tmp_path / "one", executor=executor)) as app, memory_client(app) as client:
            app.store.add(EXCHANGE, SYMBOL, "1h", candles)
            answers.append(client.ok("discover", **SMALL))
            if candles is rows:
                client.ok("discover", **SMALL | {"seed": 1, "indicators": ["ema"], "sides": "short"})
                first = answers[0]["finalists"][0]
                later = client.ok("verdict", result_id=first["result_id"])
                assert later["trials_counted"] >= 4 and later["p_value"] >= first["p_value"]
        shutil.rmtree(tmp_path / "one")
    one, two = ([(found["rules"], found["training_metrics"]) for found in answer["finalists"]] for answer in answers)
    assert one == two and len(one) == 2
    assert answers[0]["finalists"][0]["testing_metrics"] != answers[1]["finalists"][0]["testing_metrics"]
    assert all(answer["conclusion"].startswith("Nothing found") for answer in answers)


def test_a_base_gains_the_condition_that_it_lacks(app, client):
    store_planted(app, "hour", 0, 200, sharpe=14)
    base = {"long": {"entry": "volume > 0", "exit": "bars_held >= 1"}, "qty": "10"}
    client.ok("strategy_write", name="Restless", rules=base)
    found = client.ok("discover", **SMALL | {"finalists": 1}, base="Restless")
    [best] = found["finalists"]
    assert best["rules"]["parameters"]["at_hour"]["default"] == 13 and best["rules"]["qty"] == "10"
    assert best["training_net"]["sharpe_ratio"] > found["base_objective"] and found["stopped"] == "exhausted"
    assert (
        client.ok("backtest", strategy="Restless", **MARKET, **TESTING)["trials"]["family"] > found["candidates_tried"]
    )


def test_a_portfolio_is_searched_on_one_wallet(app, client):
    store_planted(app, "none", 2, 200)
    found = client.ok("discover", **SMALL | {"symbol": None, "max_candidates": 300}, symbols="all", max_positions=1)
    assert found["verification"] == {"checked": 4, "matched": 4}
    assert len(client.ok("result_get", result_id=found["finalists"][0]["result_id"])["by_symbol"]) == 2


def test_a_cancelled_search_keeps_its_count_and_leaves_the_testing_dates_unseen(app, client):
    store_planted(app, "none", 0, 200)
    job = client.call("discover", **SMALL | {"max_candidates": 1_000_000}, wait_seconds=0)["data"]
    while not (job["stage"].startswith("Searching") and job["progress"]):
        job = client.ok("job_get", job_id=job["job_id"], wait_seconds=0.1)
    ended = client.ok("job_cancel", job_id=job["job_id"])
    found = ended["result"]["data"]
    assert (ended["status"], found["finalists"], len(found["untested"])) == ("cancelled", [], 2)
    assert client.ok("status")["research"]["trials"] == found["candidates_tried"] > 0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"testing_start": "2020-04-29"}, "may not overlap"),
        ({"training_end": "2020-01-09"}, "Too few bars: the training"),
        ({"training_start": "2019-01-01", "training_end": "2020-01-15"}, "training"),
        ({"testing_end": "2020-05-01"}, "Too few bars: the testing"),
        ({"indicators": ["rsii"]}, "Did you mean 'rsi'"),
        ({"indicators": ["beta"]}, "two series"),
        ({"sides": "short", "exchange_type": "spot"}, "cannot short"),
        ({"base": "class A(Strategy):\n    pass"}, "rules strategy"),
        ({"max_candidates": 2_000_000}, "max_compiled_trials"),
        ({"symbol": "NONE-USD"}, "NONE-USD"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(app, client, change, words):
    store_planted(app, "none", 0, 200)
    assert words in client.fails("discover", **SMALL | change)["message"]
    assert app.ledger.contexts() == []
