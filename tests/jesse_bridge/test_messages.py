import io
import itertools
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from fastcore.errors import Cancelled, CodedError
from fastcore.progress import Progress
from jesse_bridge.execution import wire
from jesse_bridge.execution.scheduling import map_in_order


def decoded(data):
    stream = io.BytesIO(data)

    def fill(buffer):
        if stream.readinto(buffer) < len(buffer):
            raise EOFError

    return wire.decode(fill)


@given(arrays(np.float64, array_shapes(min_dims=0, min_side=0)), st.text(), st.floats())
def test_a_message_survives_the_trip(array, text, number):
    body = {"text": text, "number": np.float64(number), "count": np.int64(3)}
    np.testing.assert_equal(decoded(b"".join(wire.encode(body, {"a": array.T}))), (body, {"a": array.T}))


@pytest.mark.parametrize(
    "shapes", ['{"a":[-1]}', '{"a":[1.5]}', '{"a":3}', '{"a":[[1]]}', "7", f'{{"a":[0,{10**30}]}}']
)
def test_a_malformed_shape_is_a_value_error(shapes):
    text = f'{{"body":{{}},"shapes":{shapes}}}'.encode()
    with pytest.raises(ValueError):
        decoded(len(text).to_bytes(8, "little") + text)


def test_a_slow_item_holds_up_neither_the_order_nor_the_other_slot():
    fifth_ran = threading.Event()

    def call(item, progress):
        if item == 0:
            assert fifth_ran.wait(20)
        if item == 4:
            fifth_ran.set()
            raise CodedError("timeout", "late")
        return item

    answers = list(map_in_order(call, range(6), 2, None))
    assert [getattr(answer, "code", answer) for answer in answers] == [0, 1, 2, 3, "timeout", 5]


def test_an_endless_supply_is_drawn_on_lazily_and_can_be_cancelled():
    supply, progress = itertools.count(), Progress()
    answers = map_in_order(lambda item, _: item, supply, 2, progress)
    assert list(itertools.islice(answers, 3)) == [0, 1, 2]
    progress.cancel()
    with pytest.raises(Cancelled):
        next(answers)
    assert next(supply) <= 3 + 16
