"""The records of a run: one wallet, and for each route its position, its orders, its market and its strategy."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from fastcore.engine._jit import codes
from fastcore.engine._memory import BOUNDS_CHECKED, SPAN, record_reader
from fastcore.fills import FILL
from fastcore.tree import HOOKS, MAX_LEVELS

Wallet = Any  # one WALLET, passed by reference
Route = Any

MAX_ORDERS = 4 * MAX_LEVELS
LEVEL_KINDS = ("buy", "sell", "stop_loss", "take_profit")
BUY, SELL, STOP_LOSS, TAKE_PROFIT = codes(len(LEVEL_KINDS))
SUBMITTED = 4  # levels[kind] is what the strategy last set, and levels[kind + SUBMITTED] what was acted on
UNSET = -1
LEVERAGE_REGISTER = 0  # holds the strategy's own leverage, or None
MARKET, LIMIT, STOP = codes(3)  # as in fastcore.fills
TRADE_COLUMNS = ("side", "qty", "entry_price", "exit_price", "opened_at", "closed_at", "fee", "pnl")
# Where a route stands in its bar: at the close, at the end of an earlier step, or in a minute that fills an order.
AT_CLOSE, BETWEEN_STEPS, IN_MINUTE = codes(3)
# A moment inside a bar is known by its time, its minute so far (close, high, low, volume) and where the route stands.
MOMENT_KEY = 6
REQUEST_WIDTH = MOMENT_KEY + 6  # then the route, the step, and that step's open, high, low and volume so far


def _record(*groups: tuple[Any, str]) -> np.dtype:
    return np.dtype([(name, kind) for kind, names in groups for name in names.split()], align=True)


ORDER = _record(
    ("f8", "qty price"),
    ("i8", "serial"),  # the market orders of all routes fill in the order of this
    ("i2", "type level_kind reduce_only gapped"),
)
# A route's active orders, and the levels (self.buy, self.stop_loss and so on) that they are made from.
BOOK = _record(
    ("i8", "count has_entries entry_side levels_changed"),
    ("f8", "stop_sales limit_sales"),  # coins promised to resting sales, on spot
    ("f8", "stranded_buys stranded_sells"),  # margin that Jesse never releases
    (ORDER, "filled"),  # the order that the hooks are told about
    (("i8", 2 * SUBMITTED), "level_count"),
    (("f8", (2 * SUBMITTED, 2 * MAX_LEVELS)), "levels"),
    ((ORDER, MAX_ORDERS), "orders"),
)
POSITION = _record(
    ("f8", "qty previous_qty entry_price exit_price opened_at closed_at coins"),
    ("f8", "bought bought_value sold sold_value fees"),  # of the open trade
    ("i8", "increased_count reduced_count trades_count last_trade_index"),
)
# Where a route is in its market. Inside a bar, ``answer`` is the row of ``answers`` with the market values there.
CURSOR = _record(("f8", "price"), ("i8", "bar index next_step stands row answer"), (("f8", MOMENT_KEY), "moment"))
# Noise on a market's rows, if ``draws`` has a size. ``least`` and ``most`` bound what it multiplies a price by.
NOISE = _record((SPAN, "draws normal"), ("u8", "state"), ("f8", "close_sigma high_sigma low_sigma least most"))
# A route's market. Apart from ``rows`` and ``reach``, each span has a value for every step of the run.
FEED = _record(
    (SPAN, "rows reach first_rows row_counts scales shifts"),
    (SPAN, "opens closes previous_closes reach_low reach_high bars decided wake_slots"),
    ("i8", "steps_are_bars"),  # each step ends a bar of the route
    (NOISE, "noise"),
)
STRATEGY = _record(
    (SPAN, "code gates registers columns arrays wake answers"),
    ("i8", "answer_width"),
    (("i8", len(HOOKS)), "hooks"),
)
ROUTE = _record(
    (SPAN, "wallet"),
    ("i8", "number"),
    ("f8", "timeframe leverage"),
    (FEED, "feed"),
    (STRATEGY, "strategy"),
    (CURSOR, "cursor"),
    (POSITION, "position"),
    (BOOK, "book"),
)

# Numba's cache watches only an entry point's own file, but it does tell types apart. So the wallet's type names a
# checksum of the other files that are compiled in, and a change to any of them is never answered with old code.
_KERNELS = "jit memory state failures arithmetic exchange properties moments interpreter strategy matching waking"
_KERNELS += " stepping vectors"
_COMPILED_IN = (*(f"engine/_{name}" for name in _KERNELS.split()), "metrics/_objectives", "tree/_vocabulary")
_COMPILED_IN += ("_noise", "_streams")
_SOURCES = b"".join((Path(__file__).parents[1] / f"{name}.py").read_bytes() for name in _COMPILED_IN)
_CHECKSUM = zlib.crc32(_SOURCES + repr((FILL, BOUNDS_CHECKED)).encode())

WALLET = _record(
    ("f8", "time balance open_pl error_time last_trade_leverage"),
    ("i8", "step samples error order_serial market_orders closed_trades open_trades"),
    (("f8", len(TRADE_COLUMNS)), "last_trade"),
    # What follows is not saved with a paused run: the account, the schedule, working memory and what is recorded.
    ("f8", "fee leverage starting_balance annualization"),
    ("i8", "spot isolated sparse route_count equity_route"),
    (SPAN, "routes matching_order deciding_order ends sample_steps"),
    (SPAN, "shared gate_slots gate_scratch cancelled"),
    (SPAN, "equity pnls trades fills requests"),
    ("i8", f"trade_count fill_count request_count sources_{_CHECKSUM}"),
)

wallet_at, route_at, fill_at = map(record_reader, (WALLET, ROUTE, FILL))
