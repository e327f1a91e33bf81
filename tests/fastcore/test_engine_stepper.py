from dataclasses import replace
from random import Random

import numpy as np
import pytest

from fastcore.engine import Simulator, Stepper
from fastcore.errors import CodedError, InvalidInput
from fastcore.times import MINUTE_MS, TIMEFRAMES
from jesse_bridge.execution.replays import Command, replay
from tests.support.differential import random_case


def trading_cases(count):
    cases = (random_case(seed) for seed in range(200))
    trading = (case for case in cases if len(getattr(case.simulate(), "trades", ())) > 5)
    return [next(trading) for _ in range(count)]


def closing_times(case):
    return case.prepared().bars[:, 0] + TIMEFRAMES[case.timeframe] * MINUTE_MS


def test_stepping_with_a_restart_on_longer_candles_each_time_equals_one_run():
    for case in trading_cases(12):
        simulator, whole, saved, closed = Simulator(case.program), case.prepared(), None, []
        for time in [*closing_times(case)[5::37], np.inf]:
            stepper = Stepper(simulator, whole.between(0, time), saved=saved)
            closed.append(stepper.advance(time).closed)
            saved = stepper.save()
        rows = np.concatenate([*closed, stepper.finish().closed])
        expected = case.simulate()
        assert rows[:, -1] == pytest.approx(expected.trades.pnl, rel=1e-9)
        assert stepper.status().equity == pytest.approx(expected.equity[-1], rel=1e-9)


def test_jesse_confirms_a_run_with_commands(executor):
    obeyed = set()
    for case in trading_cases(8):
        random, stepper = Random(1), Stepper(Simulator(case.program), case.prepared())
        commands, activity = [], []
        for time in closing_times(case)[:120]:
            activity.append(stepper.advance(time))
            if random.random() < 0.3:
                action = random.choice(["average", "close"] if stepper.status().qty else ["long", "short"])
                qty = 100 / stepper.status().price
                act = {"average": stepper.average, "close": lambda _, stepper=stepper: stepper.close()}.get(action)
                try:
                    activity.append(act(qty) if act else stepper.open(action, qty))
                except CodedError:
                    continue
                commands.append(Command(time, action, qty))

        job = replace(case, market=case.prepared().between(0, time).market).job()
        ours = np.concatenate([np.column_stack((each.fills[:, :3], each.kinds)) for each in activity])
        if job.account.exchange_type == "spot":
            ours[ours[:, 1] > 0, 1] *= 1 - job.account.fee
        theirs = np.array(replay(executor, job, commands).fills[0])
        assert ours[:, 0].tolist() == theirs[:, 0].tolist()
        np.testing.assert_allclose(ours, theirs, rtol=1e-9)
        obeyed |= {command.action for command in commands}
    assert obeyed == {"long", "short", "average", "close"}


def test_a_refused_command_changes_nothing():
    (case,) = trading_cases(1)
    stepper = Stepper(Simulator(case.program), case.prepared())
    with pytest.raises(InvalidInput, match="No bar has closed"):
        stepper.open("long", 1)
    stepper.advance(closing_times(case)[0])
    if stepper.status().qty:
        stepper.close()
    before = stepper.save(), stepper.status()
    with pytest.raises(InvalidInput, match="No position"):
        stepper.close()
    with pytest.raises(CodedError, match="needs more"):
        stepper.open("long", 1e12)
    assert (stepper.save(), stepper.status()) == before
    stepper.open("long", 0.01)
    with pytest.raises(InvalidInput, match="already open"):
        stepper.open("long", 0.01)


def test_a_state_from_another_run_is_refused():
    first, second = trading_cases(2)
    saved = Stepper(Simulator(first.program), first.prepared()).save()
    for case, state in ((second, saved), (first, saved[:-8])):
        with pytest.raises(InvalidInput, match="saved by another"):
            Stepper(Simulator(case.program), case.prepared(), saved=state)
