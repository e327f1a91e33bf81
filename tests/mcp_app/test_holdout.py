"""The one look at the holdout, and the command that seals it."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from pytest import approx
from typer.testing import CliRunner

from fastcore.errors import CodedError
from fastcore.times import date_ms
from mcp_app.__main__ import build_cli
from mcp_app.research.demo_market import RULES
from mcp_app.research.verdicts import holdout
from mcp_app.tools.app import App
from tests.support.clients import configure, memory_client
from tests.support.peekers import peeker, trader

SEAL = "2024-06-21"
RUN = {"strategy": "DemoTrend", "symbol": "SYN-USD", "timeframe": "1h", "start_date": "2024-06-10"}
RUN |= {"end_date": "2024-06-20"}


@pytest.fixture
def sealed(demo_client, workspace):
    configure(workspace, safety={"holdout_start": SEAL})
    return demo_client


@pytest.fixture
def sealed_runs(monkeypatch):
    """Every job that reaches Jesse with sealed candles."""
    jobs, real = [], holdout.run_backtest
    monkeypatch.setattr(holdout, "run_backtest", lambda pool, job, *more: jobs.append(job) or real(pool, job, *more))
    return jobs


def backtest(client, **changes):
    return client.ok("backtest", **RUN | changes)["result_id"]


def look(client, result_id):
    answer = client.ok("verdict", result_id=result_id, use_holdout=True)
    return {key: value for key, value in answer.items() if key not in ("warnings", "execution_time_ms")}


def command(workspace, *arguments):
    return CliRunner().invoke(build_cli(), ["--workspace", str(workspace), *arguments], catch_exceptions=False).output


def test_the_look_is_jesses_run_on_the_sealed_dates_and_saves_none_of_them(app, sealed, workspace):
    answer = look(sealed, backtest(sealed))
    assert answer["holdout"] == {"look": 1, "required_p_value": 0.025, "used_by_a_relative": False}
    saved = sealed.ok("result_get", result_id=answer["result_id"], section="equity_times")["items"]
    assert max(saved) <= date_ms(SEAL) + 60_000
    configure(workspace, safety={"holdout_start": None})
    assert ([one.kind for one in app.results.newest()], len(app.ledger.contexts())) == (["verdict", "backtest"], 1)
    metrics = sealed.ok("backtest", **RUN | {"start_date": SEAL, "end_date": "2024-06-30"})["metrics"]
    shown = [answer["periods"]["holdout"][name] for name in ("trades", "total_return", "sharpe")]
    assert shown == approx([metrics[name] for name in ("total", "net_profit_percentage", "sharpe_ratio")], abs=0.005)


def test_a_repeat_is_the_first_answer_for_any_relative_and_after_pruning(sealed, workspace, sealed_runs):
    first_id = backtest(sealed)
    first = look(sealed, first_id)
    sealed.ok("strategy_write", name="Child", code=trader("self.index % 3 == 0"), parent="DemoTrend")
    relatives = [
        {"hyperparameters": {"fast": 7}},
        {"strategy": RULES | {"qty": "size_to_qty(0.4 * balance, close)"}},
        {"strategy": "Child"},
        {"symbol": "SYNA-USD"},
    ]
    for changes in relatives:
        assert look(sealed, backtest(sealed, **changes)) == first
    command(workspace, "prune", "--older-than-days", "0")
    assert sealed.fails("result_get", result_id=first_id)["code"] == "not_found"
    assert [look(sealed, one) for one in (first_id, first["result_id"], backtest(sealed))] == [first] * 3
    assert "nothing new was run" in sealed.ok("verdict", result_id=first_id, use_holdout=True)["warnings"][-1]
    assert len(sealed_runs) == 1


def test_asking_without_the_holdout_does_not_unsee_it(sealed):
    own = backtest(sealed)
    first = look(sealed, own)
    assert sealed.ok("verdict", result_id=own)["periods"]["holdout"] == first["periods"]["holdout"]
    relative = sealed.ok("verdict", result_id=backtest(sealed, hyperparameters={"fast": 7}))
    checks = {check["name"]: check for check in relative["checks"]}
    assert checks["holdout_profit"]["value"] == first["periods"]["holdout"]["total_return"]
    assert (relative["holdout"]["used_by_a_relative"], checks["holdout_significance"]["passed"]) == (True, None)


def test_joining_a_luckier_family_does_not_replace_a_strategys_own_look(sealed):
    look(sealed, backtest(sealed))
    code = trader("self.index % 3 == 0")
    own_id = backtest(sealed, strategy=code)
    own = look(sealed, own_id)
    sealed.ok("strategy_write", name="Adopted", code=code, parent="DemoTrend")
    assert sealed.ok("verdict", result_id=own_id)["periods"]["holdout"] == own["periods"]["holdout"]


def test_two_servers_share_one_look(sealed, workspace, executor, sealed_runs, monkeypatch):
    ids = [backtest(sealed, hyperparameters={"fast": fast}) for fast in (7, 9)]
    both_ready, real = threading.Barrier(2), holdout.earlier_trials
    monkeypatch.setattr(holdout, "earlier_trials", lambda *given: (both_ready.wait(60), real(*given))[1])
    with (
        closing(App(workspace, executor=executor)) as second,
        memory_client(second) as other,
        ThreadPoolExecutor() as pool,
    ):
        one, another = pool.map(look, (sealed, other), ids)
    assert one == another and len(sealed_runs) == 1


def test_each_look_at_a_market_raises_the_bar_there(sealed):
    ideas = [{}, {"strategy": RULES | {"qty": "5"}}, {"strategy": RULES | {"qty": "5 + 1"}, "symbol": "SYNA-USD"}]
    bars = [look(sealed, backtest(sealed, **idea))["holdout"]["required_p_value"] for idea in ideas]
    assert bars == approx([0.05 / 2, 0.05 / 6, 0.05 / 2])


def test_a_failure_in_the_holdout_spends_the_look_and_shows_nothing(sealed, sealed_runs):
    code = trader(f"self.index % 3 == 0 if self.time <= {date_ms(SEAL)} else int('close' + str(self.close))")
    answer = look(sealed, backtest(sealed, strategy=code))
    checks = {check["name"]: check for check in answer["checks"]}
    assert (answer["periods"]["holdout"], checks["holdout_profit"]["passed"]) == (None, False)
    assert not any(word in json.dumps(answer) for word in ("ValueError", "'close", "2024-06-2", "line "))
    assert look(sealed, backtest(sealed, strategy=code.replace("% 3", "% 4"))) == answer and len(sealed_runs) == 1


@pytest.mark.parametrize(("cancellations", "finishes"), [(2, True), (3, False)])
def test_a_cancelled_look_goes_on_with_the_code_that_claimed_it(sealed, monkeypatch, cancellations, finishes):
    first_id, real = backtest(sealed, hyperparameters={"fast": 7}), holdout.run_backtest

    def cancelled(pool, job, progress):
        progress._parent.cancel()
        return real(pool, job, progress)

    with monkeypatch.context() as patch:
        patch.setattr(holdout, "run_backtest", cancelled)
        for _ in range(cancellations):
            assert sealed.fails("verdict", result_id=first_id, use_holdout=True)["code"] == "cancelled"
    answer = look(sealed, backtest(sealed, hyperparameters={"fast": 9}))
    assert (answer["judged_result_id"], answer["parameters"]["fast"]) == (first_id, 7)
    assert bool(answer["periods"]["holdout"]) == finishes


def test_code_that_peeks_only_after_the_seal_is_rejected(sealed):
    code = peeker("array_base", f"self.rises() if self.time > {date_ms(SEAL)} else self.index % 3 == 0")
    answer = look(sealed, backtest(sealed, strategy=code, fee=0))
    assert (answer["verdict"], answer["checks"][1]["value"]) == ("rejected", "found")


def test_no_seal_or_no_sealed_candles_spends_nothing(demo_client, workspace):
    result_id = backtest(demo_client)
    assert "No holdout is sealed" in demo_client.fails("verdict", result_id=result_id, use_holdout=True)["message"]
    for start in ("2024-06-30", "2025-01-01"):
        configure(workspace, safety={"holdout_start": start})
        assert demo_client.fails("verdict", result_id=result_id, use_holdout=True)["code"] == "candles_missing"
    configure(workspace, safety={"holdout_start": SEAL})
    assert look(demo_client, result_id)["holdout"]["look"] == 1


def test_moving_the_seal_gives_a_new_look_only_on_wholly_new_dates(sealed, workspace, sealed_runs):
    configure(workspace, limits={"max_backtest_days": 5})
    result_id = backtest(sealed, end_date="2024-06-14")
    first = look(sealed, result_id)  # it sees 21 to 25 June
    for start in ("2024-06-16", "2024-06-25", None):
        configure(workspace, safety={"holdout_start": start})
        assert look(sealed, result_id) == first
    backtest(sealed, start_date="2024-06-26", end_date="2024-06-30", strategy=RULES | {"qty": "5"})  # while unsealed
    configure(workspace, safety={"holdout_start": "2024-06-26"})
    assert look(sealed, result_id)["holdout"]["required_p_value"] == 0.025 / 2
    assert len(sealed_runs) == 2 and "lapsed" in command(workspace, "holdout")


def test_the_command_seals_at_once_and_opens_only_when_told_twice(demo_client, workspace, monkeypatch):
    file = workspace / "jesse-mcp.json"
    configure(workspace, safety={"min_trades_warning": 3})
    file.chmod(0o600)
    before = json.loads(file.read_text())
    assert "No holdout is sealed" in command(workspace, "holdout")
    assert command(workspace, "holdout", "2024-06-01").split()[-5:] == ["Synthetic", "SYNB-USD", "1m", "152", "30"]
    assert demo_client.fails("backtest", **RUN)["code"] == "sealed"
    command(workspace, "holdout", "2024-05-01")
    for arguments in (["2024-05-02"], ["--clear"], ["May", "--yes"], ["2024-04-01", "--clear"]):
        with pytest.raises(CodedError):
            command(workspace, "holdout", *arguments)
    with monkeypatch.context() as patch, pytest.raises(CodedError, match="overrides"):
        patch.setenv("JESSE_MCP_SAFETY__HOLDOUT_START", "2024-05-01")
        command(workspace, "holdout", "2024-04-01")
    assert demo_client.ok("status")["holdout_start"] == "2024-05-01"
    command(workspace, "holdout", "--clear", "--yes")
    assert (json.loads(file.read_text()), file.stat().st_mode & 0o777) == (before, 0o600)
