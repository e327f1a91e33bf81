"""A search over the periods of each of Jesse's indicators, on a year of minutes at 1h.

It takes half an hour, or ten minutes with PERIOD_STEP=4. A quarter of the trials then go to every fourth
period, so each column serves as many trials, and fixed costs weigh more. INDICATORS=cmo,er measures only those.
"""

import os
from itertools import islice

import numpy as np

from benchmarks.support import timed
from fastcore.engine import Simulator, prepare_market
from fastcore.errors import CodedError
from fastcore.indicators import SIGNATURES, has_kernel
from fastcore.market import Account, Market
from fastcore.rules import parse_rules
from fastcore.threads import available_cores
from jesse_bridge.execution.backtests import run_backtests
from jesse_bridge.execution.indicator_columns import WorkerColumns
from tests.support.differential import Case, difference
from tests.support.indicators import periods_of

STEP = int(os.environ.get("PERIOD_STEP", "1"))
TRIALS = 10_000 // STEP
CORES = min(2, available_cores())
ONE_MARKET = [name for name, signature in SIGNATURES.items() if signature.series == 1]
if STEP > 1:
    for slow in ("squeeze_momentum", "ttm_squeeze", "support_resistance_with_breaks"):  # Jesse gives them all history
        ONE_MARKET.remove(slow)
NAMES = os.environ["INDICATORS"].split(",") if os.environ.get("INDICATORS") else ONE_MARKET
# The period that is searched, where the first in the signature must stay below another.
PERIODS = {"vlma": "max_period", "hurst_exponent": "max_chunksize"}


def rules_for(name):
    """Buy while the indicator rises, and sell once it falls after some bars. In rules, ``volume`` is the bar's own."""
    signature, periods = SIGNATURES[name], periods_of(name)
    slow = [key for key in periods if key.startswith(("slow_", "long_")) and key.endswith(("period", "range"))]
    call = f"{name}({PERIODS.get(name) or (slow or periods)[0]}=period)" if periods else f"{name}()"
    output = next(output for output in signature.outputs if output not in signature.text_outputs)
    series = call if len(signature.outputs) == 1 else f"{call}.{output}"
    return {
        "parameters": {
            "period": {"type": "int", "min": 5, "max": 200, "default": 102},
            "hold": {"type": "int", "min": 1, "max": 96, "default": 48},
        },
        "indicators": {"x": "sma(period, source_type='volume')" if name == "volume" else series},
        "long": {"entry": "x > x[1]", "exit": "bars_held >= hold and x < x[1]"},
        "qty": "0.1 * balance / close",
    }


def search(case, executor, trials):
    """Go from raw minutes to Sharpe ratios with no column cached, and return the market and the batch."""
    prepared = prepare_market(case.market, "1h", case.account, columns=WorkerColumns(executor))
    return prepared, Simulator(case.program).run_batch(prepared, trials, cores=CORES)


def test_every_indicator(year, executor, compare):
    market, random = Market("BTC-USD", year[1], year[0]), np.random.default_rng(0)
    trials = {"period": random.choice(np.arange(200, 4, -STEP), TRIALS), "hold": random.integers(1, 97, TRIALS)}
    speed_ups, faults, names = {}, {}, iter(NAMES)
    # Jesse is timed beside each search, since a shared machine's speed drifts, and with both cores busy as ours are.
    while cases := {name: Case(parse_rules(rules_for(name)), market, "1h", Account()) for name in islice(names, CORES)}:
        outcomes = list(run_backtests(executor, [case.job() for case in cases.values()]))
        for (name, case), outcome in zip(cases.items(), outcomes, strict=True):
            if has_kernel(name, {}):
                search(case, executor, {"period": [5, 30, 200]})  # loads its kernels, or compiles them
            seconds, (prepared, batch) = timed(lambda case=case: search(case, executor, trials))
            if isinstance(outcome, CodedError) or batch.declined.any() or batch.failed.mean() > 0.5:
                faults[name] = outcome.message if isinstance(outcome, CodedError) else next(iter(batch.errors.values()))
            elif fault := difference(Simulator(case.program).run(prepared), outcome):
                faults[name] = fault
            else:
                speed_ups[name] = outcome.seconds * TRIALS / CORES / seconds
                print(f"{name}: {speed_ups[name]:,.0f}×; {seconds:.2f} s, and one run in Jesse {outcome.seconds:.2f} s")
    ranked = sorted(speed_ups, key=speed_ups.get)
    method = (
        f"{TRIALS:,} random trials with periods of 5 to 200 in steps of {STEP}, from raw minutes, on {CORES} cores; "
        f"Jesse on as many, scaled from one run at the middle period; {len(ranked)} indicators. `beta` and `rsmk` run "
        "only in Jesse"
    )
    compare("A search over an indicator, median", np.median(list(speed_ups.values())), at_least=1_000, method=method)
    slowest = ", ".join(f"`{name}` {speed_ups[name]:,.0f}×" for name in ranked[:5])
    compare("A search over an indicator, slowest", speed_ups[ranked[0]], at_least=300, method=slowest)
    assert faults == {}
