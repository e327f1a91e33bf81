"""What the translator assumes about each of Jesse's indicators, asked of Jesse."""

import jesse.indicators as ta
import numpy as np
import pytest

from fastcore.candles import aggregate
from fastcore.indicators import SIGNATURES
from fastcore.synthetic import synthetic_minutes
from jesse_bridge.translate.library.indicators import OUTPUT_KINDS, REVISED, TAKE_A_SERIES

pytestmark = pytest.mark.filterwarnings("ignore")
BARS = aggregate(synthetic_minutes("2024-01-01", 16, seed=2), 60)
NAMES = [name for name, signature in SIGNATURES.items() if signature.series == 1]


def outputs(name, data, **options):
    answer = getattr(ta, name)(data.copy(), **options)
    fields = zip(SIGNATURES[name].outputs, answer if isinstance(answer, tuple) else [answer], strict=True)
    return {place: one for place, (field, one) in enumerate(fields) if field not in SIGNATURES[name].text_outputs}


def agree(ours, theirs):
    return all(np.allclose(np.asarray(ours[at], float), np.asarray(theirs[at], float), 1e-9, 0, True) for at in ours)


def test_which_indicators_revise_their_past():
    def revises(name):
        options = {"sequential": True} | ({"period": 30} if "period" in SIGNATURES[name].parameters else {})
        whole = outputs(name, BARS, **options)
        for end in (150, *range(340, 360)):
            earlier = outputs(name, BARS[:end], **options)
            if not agree(
                {at: one[end - 40 : end] for at, one in whole.items()}, {at: one[-40:] for at, one in earlier.items()}
            ):
                return True
        return False

    found = {name for name in NAMES if SIGNATURES[name].sequential is not None and revises(name)}
    assert found | {"smma"} == REVISED
    # Its weights overflow once the history is long, which spoils its earlier values too.
    early, late = (ta.smma(np.ones(count), 2, sequential=True)[100] for count in (200, 2_000))
    assert early == pytest.approx(1) and not np.isfinite(late)


def test_the_types_of_single_values():
    for name in NAMES:
        options = {"sequential": False} if SIGNATURES[name].sequential else {}
        for place, value in outputs(name, BARS, **options).items():
            assumed = OUTPUT_KINDS.get((name, None)) or OUTPUT_KINDS.get((name, place), {np.float64})
            assert type(value) in assumed, (name, place)


@pytest.mark.parametrize("name", sorted(TAKE_A_SERIES))
def test_a_series_is_taken_as_the_close_would_be(name):
    as_prices = BARS.copy()
    as_prices[:, 1:5] = BARS[:, 5:]
    assert agree(outputs(name, BARS[:, 5], sequential=True), outputs(name, as_prices, sequential=True))
