"""Both engines on random strategies, accounts and markets. DIFFERENTIAL_CASES=1000 makes the long run."""

import os
from dataclasses import replace

import numpy as np
import pytest

from fastcore.engine import _columns, _prepared, _steps
from fastcore.errors import CodedError
from jesse_bridge.execution.backtests import run_backtests
from tests.support.differential import difference, random_case
from tests.support.random_routes import random_routes_case
from tests.support.real_data import FOLDER, real_rows

SEEDS = range(int(os.environ.get("DIFFERENTIAL_CASES", "50")))
pytestmark = pytest.mark.timeout(600 + 2 * len(SEEDS))


@pytest.fixture(scope="module")
def case_of():
    real = real_rows("minute/binance-spot_BTC-USDT") if (FOLDER / "minute").is_dir() else None
    return lambda seed: random_case(seed, real)


@pytest.fixture(scope="module")
def outcomes(executor, case_of):
    return dict(zip(SEEDS, run_backtests(executor, (case_of(seed).job() for seed in SEEDS)), strict=True))


def mismatches(case_of, outcomes):
    for seed, outcome in outcomes.items():
        if found := difference(case_of(seed).simulate(), outcome):
            yield seed, found


def test_the_engines_agree_on_every_case(case_of, outcomes):
    assert dict(mismatches(case_of, outcomes)) == {}


def test_the_engines_agree_on_two_to_eight_routes(executor):
    cases = [random_routes_case(seed) for seed in SEEDS[: len(SEEDS) * 3 // 5]]
    outcomes = dict(enumerate(run_backtests(executor, (case.job() for case in cases))))
    assert dict(mismatches(cases.__getitem__, outcomes)) == {}
    traded = [cases[seed] for seed, outcome in outcomes.items() if not isinstance(outcome, CodedError)]
    assert {len(case.routes) for case in traded} >= {2, 3, 4, 8}
    assert {case.account.exchange_type for case in traded} == {"spot", "futures"}
    assert any(len({timeframe for _, timeframe in case.routes}) > 1 for case in traded)


def test_the_cases_reach_every_feature(case_of, outcomes):
    seen = set()
    for seed, outcome in outcomes.items():
        case = case_of(seed)
        if isinstance(outcome, CodedError):
            seen.add("refused")
            continue
        for trade in outcome.trades:
            seen |= {trade["type"], case.account.exchange_type, f"{len(case.data_timeframes)} data routes"}

            seen.add("sparse" if np.diff(case.market.candles[:, 0]).max() > 60_000 else "dense")
            seen.add("scaled" if len(trade["orders"]) > 2 else "")
            for order in trade["orders"]:
                role = order["submitted_via"] or ("closing" if order["reduce_only"] else "entry")
                seen.add("liquidation" if order["created_at"] is None else f"{order['type']} {role}")
    assert seen >= {
        *("long", "short", "spot", "futures", "refused", "dense", "sparse", "scaled", "liquidation", "1 data routes"),
        *("MARKET entry", "LIMIT entry", "STOP entry", "MARKET closing"),
        *("STOP stop-loss", "MARKET stop-loss", "LIMIT take-profit", "MARKET take-profit"),
    }


def lags_look_one_bar_ahead(monkeypatch):
    right = _columns.Columns._earlier
    monkeypatch.setattr(_columns.Columns, "_earlier", lambda self, a, b, back, *c: right(self, a, b, back - 1, *c))


def equity_is_sampled_a_minute_early(monkeypatch):
    right = _steps._sampled
    monkeypatch.setattr(_steps, "_sampled", lambda ends, start: right(ends, start - 60_000))


def minutes_reach_a_little_less_far(monkeypatch):
    right = _prepared.cut_markets

    def wrong(*arguments):
        schedule, steps = right(*arguments)
        return schedule, tuple(replace(one, reach=one.reach * np.float32([1.0001, 0.9999])) for one in steps)

    monkeypatch.setattr(_prepared, "cut_markets", wrong)


@pytest.mark.parametrize(
    "plant", [lags_look_one_bar_ahead, equity_is_sampled_a_minute_early, minutes_reach_a_little_less_far]
)
def test_a_planted_fault_is_found(case_of, outcomes, monkeypatch, plant):
    plant(monkeypatch)
    assert next(mismatches(case_of, outcomes), None)
