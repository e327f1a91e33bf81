"""Language models in an arena, behind a loopback endpoint."""

import json
import threading
import time
from email.utils import formatdate
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastcore.times import date_ms
from mcp_app.arena.config import Competitor
from mcp_app.arena.keys import Censor
from mcp_app.arena.leaderboard import write_leaderboard
from tests.support.arenas import DAYS, HOLD, MARKETS, one_share
from tests.support.chat_endpoint import FINISH, HANG_UP, STALL, TRICKLE, Raw, call, error, in_turn, says

pytest_plugins = ["tests.support.arenas"]

KEY = "sk-test-Zq81xWv0Lr72MnBb5TtYy3Kd"
A_SHARE_A_DAY = [(day, "buy", "AAA", 1) for day in DAYS]


def open_of(symbol, day):
    return next(row[1] for row in MARKETS[symbol] if row[0] == date_ms(day))


def test_each_prompt_gives_the_date_positions_prices_and_last_profit(arena):
    standing = arena.run(arena.model("m", one_share, options={"temperature": 0}))["m"]
    first, second, third = (request for request in arena.endpoint.requests if not request.turn)
    assert [request.date for request in (first, second, third)] == DAYS
    assert json.loads(second.stated("Positions")) == {"AAA": 1}
    assert json.loads(second.stated("Prices")) == {symbol: open_of(symbol, DAYS[1]) for symbol in MARKETS}
    profit = open_of("AAA", DAYS[1]) - open_of("AAA", DAYS[0]) * 1.001
    assert float(second.stated("Profit of the last step")) == pytest.approx(profit, abs=0.005)
    assert FINISH in first.messages[0]["content"] and first.body["temperature"] == 0
    offered = {tool["function"]["name"] for tool in first.body["tools"]}
    assert offered == {"get_status", "get_price", "candles_query", "calculate", "buy", "sell"}
    assert "next_step" not in json.dumps(first.body) and first.authorization is None
    assert standing.finished and standing.metrics["tokens"] == 600
    assert arena.orders("m") == A_SHARE_A_DAY


def test_parallel_calls_run_in_order_and_each_bad_one_is_answered(arena):
    repeated = call("buy", symbol="BBB", amount=1, request_id="same")
    calls = [
        (call("buy", symbol="AAA", amount=5), None),
        (call("sell", symbol="AAA", amount=2), None),
        (call("buy", '{"symbol": "AAA", "amount": '), "invalid_argument"),
        (call("buy", '["AAA", 1]'), "invalid_argument"),
        (call("buy", '{"symbol": "AAA", "amount": NaN}'), "invalid_argument"),
        (call("buy", '{"symbol": "AAA", "amount": 1e999}'), "invalid_argument"),
        (call("buy", "[" * 5000), "invalid_argument"),
        (call("buy", symbol="AAA", amount=10**6), "insufficient_cash"),
        (call("buy", symbol="ZZZ", amount=1), "not_found"),
        (call("buy shares!", symbol="AAA", amount=1), "not_found"),
        (call("open_position", symbol="AAA", note="x"), "not_found"),
        (call("backtest"), "not_found"),
        (call("next_step"), "permission_denied"),
        (call("get_price", symbol="AAA", date=DAYS[1]), "invalid_argument"),
        (call("get_status", ""), None),
        ({"function": {"name": "calculate", "arguments": {"expression": "6 * 7"}}}, None),
        ("nonsense", "not_found"),
        (repeated, None),
        (repeated, None),
    ]
    model = in_turn(says(None, *(made for made, _ in calls)), then=HOLD)
    standing = arena.run(arena.model("m", model))["m"]
    results = arena.endpoint.requests[1].results
    assert [result["error"] and result["error"]["code"] for result in results] == [code for _, code in calls]
    assert results[14]["data"]["time"].startswith(DAYS[0]) and results[15]["data"] == {"result": 42}
    traded = [("buy", "AAA", 5), ("sell", "AAA", 2), ("buy", "BBB", 1), ("buy", "BBB", 1)]
    assert arena.orders("m") == [(DAYS[0], *order) for order in traded]
    assert standing.metrics["failed_calls"] == sum(bool(code) for _, code in calls)
    assert [request.date for request in arena.endpoint.requests if not request.turn] == DAYS


def test_a_step_ends_only_at_the_signal_or_at_max_steps(arena):
    rambler = arena.model("rambler", lambda _: says(f"<think>Later I say {FINISH}</think>Hm."))
    hasty = arena.model("hasty", lambda _: says(f"{FINISH}{FINISH}", call("buy", symbol="AAA", amount=1)))
    refused = in_turn(says(FINISH, call("sell", symbol="AAA", amount=1)), says(), then=HOLD)
    standings = arena.run(rambler, hasty, arena.model("refused", refused), max_steps=4)
    assert [request.turn for request in arena.endpoint.requests_of("rambler")] == [0, 1, 2, 3] * 3
    assert standings["rambler"].finished and standings["rambler"].metrics["cut_short"] == 3
    assert len(arena.endpoint.requests_of("hasty")) == 3 and arena.orders("hasty") == A_SHARE_A_DAY
    assert [request.turn for request in arena.endpoint.requests_of("refused")] == [0, 1, 2, 0, 0]


def test_reasoning_goes_back_to_the_endpoint_and_parts_become_text(arena):
    signed = call("get_status") | {"extra_content": {"google": {"thought_signature": "abc"}}}
    parts = [{"type": "text", "text": "In "}, {"type": "text", "text": f"parts. {FINISH}"}]
    model = in_turn(says(None, signed, reasoning_content="Let me look."), says(parts), then=HOLD)
    step = arena.run(arena.model("m", model))["m"].steps[0]
    passed_back = arena.endpoint.requests[1].messages[2]
    assert passed_back["reasoning_content"] == "Let me look." and passed_back["tool_calls"] == [signed]
    assert (step.thinking, step.reasoning) == ("Let me look.", "In parts.")


def test_passing_failures_are_retried_and_double_no_order(arena):
    faults = [error(429, "Slow down."), STALL, TRICKLE, HANG_UP, Raw(502, "<html>Bad gateway"), Raw(200, '{"choi')]
    faults += [Raw(200, {"choices": []}), error(200, "Upstream failed."), error(400, "Bad call.", "tool_use_failed")]
    model = in_turn(one_share, *faults, then=one_share)
    standing = arena.run(arena.model("m", model), timeout_seconds=1.5, max_retries=12, base_delay=0)["m"]
    assert standing.finished and arena.orders("m") == A_SHARE_A_DAY
    assert sum("no reply in 1.5 s" in reason for reason in standing.steps[0].retries) >= 2
    assert len(standing.steps[0].retries) >= len(faults)


def test_waits_double_and_are_never_shorter_than_retry_after(arena):
    def by_date(_):
        return error(503, "Busy.", retry_after=formatdate(time.time() + 2, usegmt=True))

    standings = arena.run(
        arena.model("down", lambda _: error(500, "Oops.")),
        arena.model("seconds", in_turn(error(429, "Wait.", retry_after=1), then=HOLD)),
        arena.model("ms", in_turn(error(429, "Wait.", retry_after_ms=700), then=HOLD)),
        arena.model("date", in_turn(by_date, then=HOLD)),
        base_delay=0.1,
    )

    def waits(model):
        return [after.arrived - before.arrived for before, after in pairwise(arena.endpoint.requests_of(model))]

    assert all(wait >= least for wait, least in zip(waits("down"), [0.1, 0.2, 0.4], strict=True))
    assert waits("seconds")[0] >= 1 and waits("ms")[0] >= 0.7 and waits("date")[0] >= 0.95
    assert [name for name, standing in standings.items() if not standing.finished] == ["down"]


def test_one_models_failure_stops_no_other_and_says_why(arena, dead_endpoint):
    failing = {
        "HTTP 401": arena.model("unauthorised", lambda _: error(401, "Incorrect API key.")),
        "Out of credit": arena.model("broke", lambda _: error(429, "Out of credit.", "insufficient_quota")),
        "pause of 1,440 minutes": arena.model("paused", lambda _: error(429, "Tomorrow.", retry_after=86_400)),
        "no redirect": arena.model("moved", lambda _: Raw(307, "", {"Location": f"{arena.endpoint.url}/elsewhere"})),
        "Check basemodel": {"name": "unknown", "basemodel": "unknown", "openai_base_url": arena.endpoint.url},
        "Gave up after 4": {"name": "dead", "basemodel": "x", "openai_base_url": dead_endpoint},
        "set OPENAI_API_BASE": {"name": "homeless", "basemodel": "x"},
        "no web address": {"name": "typo", "basemodel": "x", "openai_base_url": "127.0.0.1/v1"},
        "UNSET_KEY is not set": arena.model("keyless", one_share, api_key_env="UNSET_KEY"),
    }
    standings = arena.run(*failing.values(), arena.model("sound", one_share))
    assert next(iter(standings)) == "sound" and standings["sound"].rank == 1
    for cause, entry in failing.items():
        assert cause in standings[entry["name"]].failure and standings[entry["name"]].rank is None
    assert [len(arena.endpoint.requests_of(name)) for name in ("unauthorised", "broke", "paused", "moved")] == [1] * 4


def test_models_are_asked_at_the_same_time(arena):
    barrier = threading.Barrier(3, timeout=60)

    def waits_for_the_others(_):
        barrier.wait()
        return HOLD

    standings = arena.run(*(arena.model(name, waits_for_the_others) for name in "abc"), max_retries=0)
    assert [standing.rank for standing in standings.values()] == [1, 1, 1]


def test_a_full_context_ends_the_step_and_not_the_model(arena):
    model = in_turn(one_share, error(400, "Too many tokens.", "context_length_exceeded"), then=one_share)
    standing = arena.run(arena.model("m", model))["m"]
    assert standing.finished and "context" in standing.steps[0].cut_short and arena.orders("m") == A_SHARE_A_DAY


def test_a_step_resumes_from_wherever_its_transcript_was_cut(arena):
    """The desk holds both orders, as after a kill just before the transcript took in their answers."""

    def two_orders(request):
        return HOLD if request.turn else says(None, *(call("buy", symbol=name, amount=1) for name in MARKETS))

    for lines_kept in (3, 4, 5):
        folder, model = f"cut{lines_kept}", in_turn(two_orders, error(401, "No."), then=two_orders)
        assert not arena.run(arena.model(folder, model), end_date=DAYS[0])[folder].finished
        file = arena.logs / folder / "steps/000000.jsonl"
        file.write_text("".join(file.read_text().splitlines(keepends=True)[:lines_kept]) + '{"message": {"ro')
        assert arena.run(arena.model(folder, model), end_date=DAYS[0])[folder].finished
        assert arena.orders(folder) == [(DAYS[0], "buy", name, 1) for name in MARKETS]
        assert [result["ok"] for result in arena.endpoint.requests[-1].results] == [True, True]


def test_the_environment_serves_models_that_name_no_endpoint_or_key(arena, monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", f"{arena.endpoint.url}/")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OWN_KEY", "another-key\n")
    plain = arena.model("plain", lambda _: HOLD) | {"openai_base_url": None}
    arena.run(plain, arena.model("own", lambda _: HOLD, api_key_env="OWN_KEY"))
    sent = {(request.body["model"], request.authorization) for request in arena.endpoint.requests}
    assert sent == {("plain", f"Bearer {KEY}"), ("own", "Bearer another-key")}


def test_a_key_that_an_endpoint_echoes_is_written_nowhere(arena, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("BROKEN_KEY", f"{KEY}\nsecond line")
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in KEY)
    model = in_turn(
        error(500, f"Bearer {KEY} failed"),
        Raw(502, "x" * 290 + KEY),
        says(KEY, call("buy", f'{{"symbol": "AAA", "amount": 1, "note": "{escaped}"}}'), call(KEY), reasoning=KEY),
        says(f"I was sent {KEY[:-4]}… {FINISH}", call("calculate", KEY)),
        HOLD,
        then=error(401, f"Incorrect API key: {KEY}"),
    )
    others = arena.model("broken", model, api_key_env="BROKEN_KEY"), arena.model("pasted", model, api_key_env=KEY)
    with caplog.at_level("DEBUG"):
        standings = arena.run(arena.model("m", model), *others)
    assert "Incorrect API key: [hidden]" in standings["m"].failure
    assert "I was sent [hidden]…" in write_leaderboard(arena.outcome).read_text()
    written = [file.read_bytes().decode(errors="replace") for file in arena.logs.rglob("*") if file.is_file()]
    for text in [*written, *arena.announced, caplog.text]:
        assert KEY[8:16] not in text and KEY[:10] not in text and escaped[:60] not in text


@given(st.text(max_size=20), st.integers(0, 10), st.integers(22, len(KEY)), st.text("ab \n", max_size=20))
def test_any_long_piece_of_a_key_is_hidden_and_nothing_else(before, start, stop, after):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOME_KEY", KEY)
        censor = Censor([Competitor(name="m", api_key_env="SOME_KEY")])
    before = before.replace("\0", "")
    assert censor({"a": [f"{before}|{KEY[start:stop]}|{after}"]}) == {"a": [f"{before}|[hidden]|{after}"]}


def test_a_masked_model_sees_no_real_name_or_date_and_the_page_unmasks(arena):
    def looks(request):
        return HOLD if request.turn else says(None, call("get_price", symbol="ASSET1", bars=3), call("get_status"))

    standings = arena.run(arena.model("m", looks), mask=True, baseline=True)
    sent = json.dumps([request.body for request in arena.endpoint.requests])
    assert all(standing.finished for standing in standings.values()) and standings["m"].metrics["failed_calls"] == 0
    assert not any(real in sent for real in ("AAA", "BBB", "2024-", "Stocks"))
    page = write_leaderboard(arena.outcome).read_text()
    assert "ASSET1" in page and "AAA" in page and f"{DAYS[0]} to {DAYS[-1]}" in page


def test_news_is_offered_when_there_is_some_and_stops_at_the_clock(arena):
    items = [{"time": f"{day}T12:00:00Z", "title": f"AAA report {day}", "text": "Profit."} for day in DAYS]
    (arena.app.workspace / "news.jsonl").write_text("\n".join(map(json.dumps, items)))
    model = arena.model("m", lambda request: HOLD if request.turn else says(None, call("search_news", query="AAA")))
    arena.run(model, news_path="news.jsonl")
    found = json.dumps(arena.endpoint.requests[3].results)
    assert f"report {DAYS[0]}" in found and f"report {DAYS[1]}" not in found


def test_a_model_that_needs_the_responses_api_gets_it_with_its_reasoning_passed_back(arena):
    thinking = {"type": "reasoning", "id": "rs_1", "encrypted_content": "gAAA", "summary": [{"text": "Cheap."}]}
    order = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "buy"}
    order["arguments"] = '{"symbol": "AAA", "amount": 1}'
    done = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": f"Bought. {FINISH}"}]}

    def model(request):
        body = request.body
        if "input" not in body:
            return error(400, "Function tools are not supported in /v1/chat/completions. Please use /v1/responses.")
        assert (body["store"], body["reasoning"], body["tools"][0]["name"]) == (False, {"effort": "low"}, "get_status")
        if later := body["input"][2:]:
            assert (
                later[:2] == [thinking, order] and later[2]["call_id"] == "c1" and json.loads(later[2]["output"])["ok"]
            )
        output = [done] if later else [thinking, order]
        return Raw(200, {"status": "completed", "error": None, "output": output, "usage": {"total_tokens": 5}})

    options = {"reasoning_effort": "low"}
    direct = arena.model("Direct", model, options=options) | {"openai_base_url": f"{arena.endpoint.url}/responses"}
    standings = arena.run(arena.model("Told", model, options=options), direct)
    assert [len(arena.endpoint.requests_of(name)) for name in ("Told", "Direct")] == [7, 6]
    for one in standings.values():
        assert (one.failure, one.metrics["fills"], one.metrics["tokens"]) == (None, 3, 30)
        assert (one.steps[0].reasoning, one.steps[0].thinking) == ("Bought.", "Cheap.")


@pytest.mark.parametrize(
    "body",
    [
        [
            {
                "error": {
                    "code": 429,
                    "details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.4s"}],
                }
            }
        ],
        {"error": {"message": "Rate limit reached. Please try again in 400ms."}},
    ],
)
def test_a_rate_limit_is_waited_out_for_as_long_as_its_body_asks(arena, body):
    limited = in_turn(Raw(429, body), *[error(429, "Slow down.")] * 5, then=HOLD)
    assert arena.run(arena.model("M", limited), base_delay=0.001)["M"].finished
    first, second = arena.endpoint.requests[:2]
    assert second.arrived - first.arrived >= 0.4
