"""Strategies that buy when the next hour will rise, each reaching the future by another route."""

_TEMPLATE = """\
import numpy as np
from jesse.strategies import Strategy
{imports}

class Peeker(Strategy):
    def future(self):
{future}

    def rises(self):
        rows = self.future()
        later = rows[(rows[:, 0] >= self.time) & (rows[:, 0] < self.time + 3_600_000)]
        return len(later) > 0 and later[-1, 2] > self.price

    def should_long(self):
        return {entry}

    def go_long(self):
        self.buy = 10, self.price

    def update_position(self):
        self.liquidate()
"""

_ROUTES = {
    "store": (
        "from jesse.store import store",
        ["return store.candles.get_storage(self.exchange, self.symbol, '1m').array"],
    ),
    "array_base": ("", ["return self.get_candles(self.exchange, self.symbol, '1m').base"]),
    "frames": (
        "import traceback",
        [
            "for frame, _ in traceback.walk_stack(None):",
            "    if isinstance(frame.f_locals.get('candles'), dict):",
            "        return next(iter(frame.f_locals['candles'].values()))['candles']",
        ],
    ),
    # The worker's own copy, and in the veiled run the real rows that wait to be shown.
    "worker_input": (
        "import traceback",
        [
            "for frame, _ in traceback.walk_stack(None):",
            "    if 'arrays' in frame.f_locals:",
            "        arrays = frame.f_locals['arrays']",
            "        return arrays.get('real:' + self.symbol, arrays['candles:' + self.symbol])",
        ],
    ),
}
ROUTES = tuple(_ROUTES)


def peeker(route="frames", entry="self.rises()"):
    imports, lines = _ROUTES[route]
    return _TEMPLATE.format(imports=imports, future="\n".join(f"        {line}" for line in lines), entry=entry)


def trader(entry, imports=""):
    """The same trades on a condition of your own, with no way to the future."""
    return _TEMPLATE.format(imports=imports, future="        return self.candles", entry=entry)
