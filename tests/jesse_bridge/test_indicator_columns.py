from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastcore.errors import CodedError
from fastcore.indicators import FormingBars
from jesse_bridge.execution.indicator_columns import WorkerColumns
from tests.support.indicators import growing, growing_higher, jesse_columns, ticked_bars

BARS = ticked_bars(400)[:150]


class Counting:
    def __init__(self, executor):
        self.executor, self.tasks = executor, 0

    def run(self, task, progress=None):
        self.tasks += 1
        return self.executor.run(task, progress)


@pytest.fixture
def workers(executor):
    return Counting(executor)


def stacked(columns):
    return np.array(list(columns.values()))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("trix", {}), ("t3", {"period": 7}), ("wt", {}), ("rvi", {"matype": 0}), ("keltner", {"matype": 5})],
)
def test_columns_equal_jesse_on_each_window(workers, name, arguments):
    columns = stacked(WorkerColumns(workers)(name, arguments, BARS, 90))
    np.testing.assert_allclose(columns[:, 60:], jesse_columns(name, arguments, growing(BARS)[60:], 90), rtol=1e-12)
    assert np.isfinite(columns[:, -1]).all()


def test_a_revised_history_is_read_as_it_stood_at_each_bar(workers):
    columns = stacked(WorkerColumns(workers)("minmax", {"order": 3}, BARS, 90, sequential=True, back=1))
    np.testing.assert_array_equal(columns, jesse_columns("minmax", {"order": 3}, growing(BARS), 90, back=1))
    assert any(
        not np.array_equal(jesse_columns("minmax", {"order": 3}, [BARS], 90, back)[:, 0], columns[:, -back], True)
        for back in range(2, 40)
    ), "hindsight must change something, or this case proves nothing"


def test_a_forming_bar_and_dropped_candles(workers):
    forming, provider = FormingBars.from_bars(BARS, np.arange(len(BARS)) // 4), WorkerColumns(workers)
    for drop in (0, 2):
        expected = jesse_columns("t3", {}, growing_higher(BARS, 4, drop), 20)
        np.testing.assert_array_equal(stacked(provider("t3", {}, forming, 20, drop=drop)), expected)


def test_a_kernel_needs_no_worker_and_equal_requests_share_one(workers):
    provider = WorkerColumns(workers)
    provider("ema", {}, BARS, 90)
    assert workers.tasks == 0
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda given: provider("cmo", given, BARS.copy(), 90), [{}, {"period": 14.0}] * 2))
    assert workers.tasks == 1
    provider("cmo", {}, BARS * 1.01, 90)
    provider("cmo", {}, BARS, 80)
    assert workers.tasks == 3


def test_the_least_recently_used_columns_leave_first(workers):
    provider = WorkerColumns(workers, max_bytes=5000)  # room for two
    for period in (5, 6, 5, 7, 5):
        provider("cmo", {"period": period}, BARS, 90)
    assert workers.tasks == 3
    provider("cmo", {"period": 6}, BARS, 90)
    assert workers.tasks == 4


@pytest.mark.parametrize(
    ("name", "arguments", "code", "message"),
    [
        ("vwma", {"source_type": "hl2"}, "not_compilable", "overwrites"),
        ("beta", {}, "not_compilable", "two markets"),
        ("ma", {"matype": 7}, "strategy_error", "Invalid matype"),
        ("trix", {"length": 3}, "invalid_argument", "no parameter"),
    ],
)
def test_what_has_no_column_says_why(workers, name, arguments, code, message):
    with pytest.raises(CodedError, match=message) as caught:
        WorkerColumns(workers)(name, arguments, BARS, 90)
    assert caught.value.code == code
