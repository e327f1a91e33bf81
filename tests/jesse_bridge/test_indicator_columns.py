import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastcore.errors import CodedError
from fastcore.indicators import SIGNATURES, Bars, FormingBars, has_kernel
from fastcore.progress import Progress
from jesse_bridge.execution.indicator_columns import WorkerColumns
from tests.support.indicators import assert_close, growing, growing_higher, jesse_columns, periods_of, ticked_bars

BARS = ticked_bars(400)[:150]


class Counting:
    def __init__(self, executor):
        self.executor, self.tasks, self.slots, self.map = executor, 0, executor.slots, executor.map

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
        list(threads.map(lambda given: provider("rsx", given, BARS.copy(), 90), [{}, {"period": 14.0}] * 2))
    assert workers.tasks == 1
    provider("rsx", {}, BARS * 1.01, 90)
    provider("rsx", {}, BARS, 80)
    assert workers.tasks == 3


def test_the_least_recently_used_columns_leave_first(workers):
    provider = WorkerColumns(workers, max_bytes=5000)  # room for two
    for period in (5, 6, 5, 7, 5):
        provider("rsx", {"period": period}, BARS, 90)
    assert workers.tasks == 3
    provider("rsx", {"period": 6}, BARS, 90)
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


@pytest.mark.parametrize("window", [40, 240])
def test_every_indicator_without_a_kernel_equals_jesse_on_each_window(executor, window):
    bars, random = ticked_bars(window + 260, seed=window), np.random.default_rng(window)
    calls = [
        (name, {key: int(random.integers(5, window // 2 - 1)) for key in periods_of(name)[:1]})
        for name, signature in SIGNATURES.items()
        if signature.series == 1 and not has_kernel(name, {})
    ]
    provider, wrapped, checked = WorkerColumns(workers := Counting(executor)), Bars(bars), slice(window, None, 5)
    provider.prefetch((name, arguments, wrapped, window, False, 0, 0, 0) for name, arguments in calls)
    for name, arguments in calls:
        expected = jesse_columns(name, arguments, growing(bars)[checked], window)
        assert_close(stacked(provider(name, arguments, wrapped, window))[:, checked], expected, (name, arguments))
    assert workers.tasks == 0, "the batch must have answered every call"


def test_cancelling_stops_a_worker_in_the_middle_of_a_column(executor):
    provider = WorkerColumns(executor).during(progress := Progress())
    provider("rsx", {}, BARS, 90)
    threading.Timer(0.3, progress.cancel).start()
    with pytest.raises(CodedError) as caught:
        provider("squeeze_momentum", {}, FormingBars.from_bars(ticked_bars(40_000), np.arange(40_000) // 2), 240)
    assert caught.value.code == "cancelled"
