"""Why a run ends early."""

from fastcore.engine._jit import codes, inlined
from fastcore.engine._state import Wallet
from fastcore.errors import CodedError

# Jesse raises on those before ENDLESS; the rest are beyond the engine.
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
    "an order, a trade or a daily balance was read before it existed",
    "a number of bars is negative or not whole",
    "a loop does not end",
    "an order would flip the position",
    "too many orders are active at once",
    "a list outgrew its room",
    "on spot, Jesse's equity counts the waiting purchases of only one route, which it picks by chance",
    "a hook waits for market values inside a bar",
    "the run was stopped",
)
(
    NO_FAILURE, MARGIN, BALANCE, BAD_QTY, BAD_PRICE, NO_ENTRY, BOTH_SIDES, SPOT_SHORT, SPOT_EXIT, SAME_EXITS,
    LATE_EXIT, NONE_USED, NOT_FINITE, MISSING, BAD_COUNT, ENDLESS, FLIP, TOO_MANY_ORDERS, ARRAY_FULL, SPOT_EQUITY,
    WAITING, STOPPED, RAISED,
) = codes(len(FAILURES) + 1)  # fmt: skip


@inlined
def fail(wallet: Wallet, reason: int) -> None:
    """End the run at the next check. Kernels carry on harmlessly until then, and the first reason stands."""
    if not wallet.error:
        wallet.error, wallet.error_time = reason, wallet.time


def not_compilable(reason: str) -> CodedError:
    return CodedError("not_compilable", f"The compiled engine cannot follow Jesse here: {reason}. Use Jesse's engine.")
