"""What the kernels share: one record that holds a whole run, and raw pointers to the arrays around it.

Passing arrays between Numba functions costs an atomic reference count each, which would outweigh a bar's work. So the
record holds addresses, and whoever fills one in keeps its array alive.
"""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from fastcore.tree import HOOKS, MAX_LEVELS, Value

Run = Any  # one element of an array of RUN, passed by reference

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
kernel, inlined = njit(**_OPTIONS), njit(forceinline=True, **_OPTIONS)


def codes(count: int) -> list[Any]:
    """Number some cases. NumPy integers, because Numba compiles a function again for each plain one it is passed."""
    return list(np.arange(count, dtype=np.int64))


def _pointer_to(element: Any) -> Any:
    @intrinsic
    def cast(_context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), generate

    return cast


floats, singles = _pointer_to(types.float64), _pointer_to(types.float32)
ints, octets = _pointer_to(types.int64), _pointer_to(types.uint8)


def address(array: np.ndarray) -> int:
    return array.ctypes.data


# Every value of a strategy is a float. None and texts are numbers that no calculation arrives at.
NONE = -1.2345678987654321e308


def encode(value: Value) -> float:
    if isinstance(value, str):
        return 1e300 * (1 + zlib.crc32(value.encode(errors="replace")) / 2**32) if value else 0.0
    return NONE if value is None else float(value)


MAX_ORDERS = 4 * MAX_LEVELS
BUY, SELL, STOP_LOSS, TAKE_PROFIT = codes(4)
SUBMITTED = 4  # levels[kind] is what the strategy last set, and levels[kind + SUBMITTED] what was acted on
UNSET = -1
MARKET, LIMIT, STOP = codes(3)
TRADE_COLUMNS = ("side", "qty", "entry_price", "exit_price", "opened_at", "closed_at", "fee", "pnl")
FILL_COLUMNS = ("time", "qty", "price", "fee")
# A moment inside a bar is known by its minute so far: time, close, high, low and volume.
MOMENT_KEY = 5
REQUEST_WIDTH = MOMENT_KEY + 5  # then its step, and that step's open, high, low and volume so far
GATE_BLOCK = 256

ORDER = np.dtype([("qty", "f8"), ("price", "f8"), ("type", "i2"), ("via", "i2"), ("reduces", "i2"), ("gapped", "i2")])


def _fields(kind: str, names: str) -> list[tuple[Any, ...]]:
    return [(name, kind) for name in names.split()]


# All that a saved run needs, apart from its registers.
_STATE = [
    *_fields("i8", "step bar index last_trade_index trades_count increased_count reduced_count samples"),
    *_fields("i8", "error order_count has_orders first_side unread open_trades"),
    *_fields("f8", "time price balance coins stop_sum limit_sum stranded_buys stranded_sells open_pl error_time"),
    *_fields("f8", "qty previous_qty entry_price exit_price opened_at closed_at"),
    *_fields("f8", "bought bought_value sold sold_value fees"),
    *_fields("f8", "fired_qty fired_price"),
    *_fields("i8", "fired_type fired_via"),
    # While ``forming``, a hook runs inside a bar, in minute ``row``; ``answer`` locates the market values there.
    *_fields("i8", "forming row answer"),
    ("moment", "f8", MOMENT_KEY),
    ("last_trade", "f8", len(TRADE_COLUMNS)),
    ("level_count", "i8", 8),
    ("levels", "f8", (8, 2 * MAX_LEVELS)),
    ("orders", ORDER, MAX_ORDERS),
]
_SURROUNDINGS = [
    *_fields("f8", "fee leverage starting_balance timeframe"),
    *_fields("i8", "spot isolated sparse step_count bar_count"),
    # Addresses. Those of steps are named after the fields of _steps.Steps.
    *_fields("i8", "rows reach opens closes ends first_rows row_counts scales shifts"),
    *_fields("i8", "reach_low reach_high bars decided wake_slots sample_steps"),
    *_fields("i8", "code registers columns wake equity pnls trades fills answers requests"),
    *_fields("i8", "recorded fill_count fill_room answer_count answer_width request_count request_room"),
    ("hooks", "i8", len(HOOKS)),
]
# Numba's cache watches only an entry point's own file, but it does tell types apart. So the record's type names a
# checksum of the other files that are compiled in, and a change to any of them is never answered with old code.
_COMPILED_IN = (
    *(f"engine/_{name}" for name in ("memory", "arithmetic", "exchange", "interpreter", "strategy", "matching")),
    *("metrics/_objectives", "tree/_vocabulary"),
)
_CHECKSUM = zlib.crc32(b"".join((Path(__file__).parents[1] / f"{name}.py").read_bytes() for name in _COMPILED_IN))
RUN = np.dtype([*_STATE, *_SURROUNDINGS, (f"sources_{_CHECKSUM}", "i8")], align=True)
STATE_BYTES = np.dtype(_STATE, align=True).itemsize

# Why a run ended. Jesse raises on those before ENDLESS; the rest are beyond the engine.
FAILURES = (
    "",
    "an order needs more margin than is available. Lower the quantity or raise the leverage",
    "an order needs more than the balance holds. Lower the quantity",
    "an order's quantity is zero or not a number. Check the sizing: size_to_qty rounds down to 3 decimals by default",
    "an order's price is not a number above zero. Its indicator may still be warming up",
    "go_long or go_short set no entry order",
    "should_long and should_short were both true",
    "should_short was true on a spot market. Use futures, or drop the short side",
    "an exit was set in go_long on a spot market. Set it in on_open_position",
    "the stop-loss and the take-profit are the same order",
    "an exit was set between the entry order and its fill. Set it in on_open_position",
    "None was used as a number",
    "a quantity or a whole number was computed from NaN, infinity or a risk of zero",
    "an order or a trade was read before it existed",
    "a number of bars is negative or not whole",
    "a loop does not end",
    "an order would flip the position",
    "too many orders are active at once",
    "a hook waits for market values inside a bar",
)
(
    NO_FAILURE, MARGIN, BALANCE, BAD_QTY, BAD_PRICE, NO_ENTRY, BOTH_SIDES, SPOT_SHORT, SPOT_EXIT, SAME_EXITS,
    LATE_EXIT, NONE_USED, NOT_FINITE, MISSING, BAD_COUNT, ENDLESS, FLIP, TOO_MANY_ORDERS, WAITING, RAISED,
) = codes(len(FAILURES) + 1)  # fmt: skip


@kernel
def fail(run: Run, reason: int) -> None:
    """End the run at the next check. Kernels carry on harmlessly until then, and the first reason stands."""
    if not run.error:
        run.error = reason
        run.error_time = run.time
