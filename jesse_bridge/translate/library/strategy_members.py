"""What Jesse gives a strategy: its own members, the position, orders and trades."""

from collections.abc import Callable
from functools import partial

from fastcore.tree import HOOKS, Liquidate, Property
from jesse_bridge.translate.abstract import scalars
from jesse_bridge.translate.abstract.counting import total
from jesse_bridge.translate.abstract.layout import CROSSES
from jesse_bridge.translate.abstract.scalars import FALSE, NONE, TRUE, ZERO, const
from jesse_bridge.translate.abstract.values import MISSING, Handle, Kept, Method, Native, Opaque, Scalar, Value
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.data import containers, memory, operators, orders, sequences, storing, timeseries
from jesse_bridge.translate.library import routes, trade_record
from jesse_bridge.translate.lower.trace import Trace
from jesse_bridge.translate.resolve.syntax import LOGGING_METHODS

_EITHER = scalars.FLOAT | scalars.NP_FLOAT
_SIDES = ("long", "short")

# The tree's properties: their types, and their values where those are few.
_KINDS = {
    name: kinds
    for kinds, names in (
        (scalars.INT, "index last_trade_index leverage increased_count reduced_count trades_count days annualization"),
        (scalars.BOOL, "is_long is_short is_open is_close has_long_entry_orders has_short_entry_orders"),
        (scalars.BOOL, "order_is_stop_loss order_is_take_profit"),
        (scalars.NP_FLOAT | scalars.NOTHING, "entry_price exit_price opened_at closed_at average_entry_price"),
        (_EITHER, "balance available_margin portfolio_value position_qty position_previous_qty"),
        (_EITHER, "position_value position_pnl position_pnl_percentage position_total_cost"),
        (scalars.FLOAT, "fee_rate starting_balance"),
    )
    for name in names.split()
}
_TEXTS = {
    "exchange_type": ("futures", "spot"), "position_type": (*_SIDES, "close"),
    "order_side": ("buy", "sell"), "order_type": ("MARKET", "LIMIT", "STOP"), "trade_type": _SIDES,
}  # fmt: skip
_FIXED_IN_A_BAR = ("index", "leverage", "fee_rate", "starting_balance", "exchange_type", "annualization")

_STRATEGY = {name: name for name in (
    "index", "last_trade_index", "time", "timeframe", "exchange_type", "fee_rate", "leverage", "balance",
    "available_margin", "portfolio_value", "is_long", "is_short", "is_open", "is_close", "liquidation_price",
    "increased_count", "reduced_count", "trades_count", "average_entry_price", "average_stop_loss",
    "average_take_profit", "has_long_entry_orders", "has_short_entry_orders",
)}  # fmt: skip
_PROPERTIES = {
    "self.position": {
        **{name: f"position_{name}" for name in ("type", "qty", "previous_qty", "value", "total_cost")},
        **{name: f"position_{name}" for name in ("pnl", "pnl_percentage")},
        **{name: name for name in ("is_long", "is_short", "is_open", "is_close", "entry_price", "exit_price")},
        **{name: name for name in ("opened_at", "closed_at", "liquidation_price", "leverage", "exchange_type")},
        **{"roi": "position_pnl_percentage", "entry_margin": "position_total_cost"},
    },
    "self.position.exchange": {
        "started_balance": "starting_balance", "starting_balance": "starting_balance", "wallet_balance": "balance",
        "available_margin": "available_margin", "fee_rate": "fee_rate", "type": "exchange_type",
    },
    "the order": {name: f"order_{name}" for name in ("price", "qty", "side", "type", "is_stop_loss", "is_take_profit")},
    "the last trade": {
        **{name: f"trade_{name}" for name in ("type", "qty", "entry_price", "exit_price", "opened_at", "closed_at")},
        **{name: f"trade_{name}" for name in ("fee", "pnl", "pnl_percentage")},
        "roi": "trade_pnl_percentage",
    },
}  # fmt: skip
_CONSTANTS = {
    "is_backtesting": True, "is_live": False, "is_livetrading": False, "is_papertrading": False, "funding_rate": 0,
    "next_funding_timestamp": None,
}  # fmt: skip
_ADJUSTABLE = ("last_trade_index", "trades_count")
_COUNTERS = ("index", "increased_count", "reduced_count", *_ADJUSTABLE)
_HANDLES = ("position", "trades", "hp")
_SET_LATER = ("name", "symbol", "exchange", "timeframe", "position", "broker", "id")  # than __init__, by Jesse
_DEFAULT_ANSWERS = {"should_short": False, "should_cancel_entry": True, "dna": "", "trading_hours": None}
_EMPTY_HOOKS = (*HOOKS, "update_chart", "terminate", "hyperparameters", "watch_list", "__init__", *_DEFAULT_ANSWERS)
_TRACK_IT = "Keep what you need in self.vars, from on_open_position() and on_close_position()."
_UNTRANSLATED = {
    **dict.fromkeys(("orders", "entry_orders", "exit_orders", "active_exit_orders"),
                    "Use self.has_long_entry_orders, self.average_stop_loss, self.reduced_count or order.price."),
    **dict.fromkeys(("id", "name", "min_qty"), _TRACK_IT),
    **dict.fromkeys(("ml_mode", "ml_features", "ml_predict", "ml_predict_proba", "export_ml_data", "candles_pipeline"),
                    "Write the model's rule as arithmetic on indicators."),
    **dict.fromkeys(("is_trading_hours", "closed_candle_open_time"),
                    "Test the hour and the weekday of datetime.utcfromtimestamp(self.time / 1000)."),
    "broker": "Set self.buy, self.sell, self.stop_loss or self.take_profit, or call self.liquidate().",
    "capital": "Jesse has removed it. Use self.balance.",
}  # fmt: skip
_DERIVED = (
    "metrics",
    "daily_balances",
    "price",
    "mark_price",
    "candles",
    "current_candle",
    "leveraged_available_margin",
    "is_spot_trading",
    "is_futures_trading",
)

# What Jesse's __init__ sets, hiding any class attribute of that name.
INSTANCE_NAMES = frozenset({
    "id", "name", "symbol", "exchange", "timeframe", "hp", "index", "last_trade_index", "increased_count",
    "reduced_count", "trades_count", "position", "broker", "buy", "sell", "stop_loss", "take_profit",
})  # fmt: skip
# What Jesse's own code reads, so that a strategy which replaces one changes how it is run.
RELIED_ON = INSTANCE_NAMES | {
    "price", "close", "current_candle", "exchange_type", "is_long", "is_short", "is_close", "is_live",
    "entry_orders", "exit_orders", "active_exit_orders", "vars", "portfolio_value", "candles_pipeline",
}  # fmt: skip
PRIVATE_NAMES = frozenset({
    "_broadcast", "_buy", "_cached_methods", "_cached_price", "_check", "_clear_cached_methods", "_execute",
    "_detect_and_handle_entry_and_exit_modifications", "_execute_cancel", "_execute_filters", "_execute_long",
    "_execute_short", "_get_formatted_order", "_has_entries_awaiting_fill", "_init_objects", "_is_executing",
    "_is_initiated", "_on_close_position", "_on_increased_position", "_on_open_position", "_on_reduced_position",
    "_on_updated_position", "_prepare_buy", "_prepare_sell", "_prepare_stop_loss", "_prepare_take_profit", "_reset",
    "_sell", "_simulate_market_order_execution", "_stop_loss", "_submit_buy_orders", "_submit_sell_orders",
    "_take_profit", "_terminate", "_update_position", "_validate_exit_order_values", "_validate_stop_loss",
    "_validate_take_profit", "_handle_executed_order_for_chart", "_wait_until_executing_orders_are_fully_handled",
})  # fmt: skip
_METHODS = frozenset({"liquidate", "get_candles", *LOGGING_METHODS, *_EMPTY_HOOKS})
_READ_ONLY = frozenset(
    {
        *_STRATEGY,
        *_CONSTANTS,
        *_HANDLES,
        *routes.MEMBERS,
        *_UNTRANSLATED,
        *_DERIVED,
        "open",
        "close",
        "high",
        "low",
        "volume",
        "shared_vars",
    }
)


def defines(name: str) -> bool:
    return name in _READ_ONLY or name in _METHODS or name in INSTANCE_NAMES or name in PRIVATE_NAMES


def read(trace: Trace, name: str, route: int | None = None) -> Scalar:
    """One of the tree's properties, of the running route or of another."""
    if trace.hook is None:
        raise Blocked("__init__ runs before Jesse has a market or an account.", "Read this in before() or a property.")
    route, account = trace.route if route is None else route, trace.routing.account
    is_own = route == trace.route
    if name == "timeframe":
        return routes.timeframe(trace, route)
    if account and name in ("leverage", "exchange_type"):
        return const(1 if name == "leverage" and account.exchange_type == "spot" else getattr(account, name))
    routes.note_crossing(trace, route)
    trace.run_reads += name not in _FIXED_IN_A_BAR
    if name in ("average_stop_loss", "average_take_profit") and trace.catches:
        _require_own(trace, route, name)
        unset = scalars.equal(orders.level_count(trace, name.removeprefix("average_")), NONE)
        trace.guard(scalars.truth(unset), Exception, f"self.{name} is read before it is set")
    kinds = scalars.TEXT if name in _TEXTS else _KINDS.get(name, scalars.NP_FLOAT)
    if is_own and trace.hook in orders.WHILE_OPEN and name != "exit_price" and name != "closed_at":
        kinds -= scalars.NOTHING
    value = scalars.running(Property(name, None if is_own else route), kinds, _TEXTS.get(name, ()))
    return trace.variable(value, name) if name.startswith(("has_", "average_entry")) else value  # these follow self.buy


def _require_own(trace: Trace, route: int, name: str) -> None:
    if route != trace.route:
        rewrite = "Leave a note in self.shared_vars, and let that route act on it."
        raise Blocked(f"This reaches the orders of another route, through '{name}'.", rewrite)


def strategy_attribute(trace: Trace, strategy: Value, name: str) -> Value:
    if not (isinstance(strategy, Kept) and strategy.route is not None):
        raise Blocked(f"'{name}' is read from a strategy that Jesse does not run.", "Read it from self.")
    route = strategy.route
    if name in _METHODS:
        return Native("builtins.print") if name in LOGGING_METHODS else Method(strategy, name)
    if name in orders.KINDS:
        _require_own(trace, route, name)
        return orders.read(trace, name)
    if trace.hook is None and name in ("hp", *_SET_LATER, *_COUNTERS):
        return trace.or_else(memory.read(trace, (route, name)), lambda: ZERO if name in _COUNTERS else NONE)
    if name == "shared_vars":
        trace.layout.mark(CROSSES)
        return memory.read(trace, (name,))
    if name in routes.MEMBERS:
        return routes.member(trace, route, name)
    if name == "is_trading_hours" and not trace.layout.classes[route].find("trading_hours"):
        return TRUE
    if name in _CONSTANTS:
        return const(_CONSTANTS[name])
    if name in _UNTRANSLATED or name in PRIVATE_NAMES:
        rewrite = _UNTRANSLATED.get(name, "Use Jesse's public members.")
        return Opaque(f"self.{name} is not translated.", rewrite, trace.line, is_live=name not in ("name", "id"))
    if name in _ADJUSTABLE:
        return _adjusted(trace, route, name)
    if name in _STRATEGY:
        return read(trace, name, route)
    if trace.hook is None and name != "metrics":
        raise Blocked(f"self.{name} is not ready while __init__ runs.", "Read it in before() or a property.")
    return Handle(f"self.{name}", route) if name in _HANDLES else _derived(trace, route, name)


def _adjusted(trace: Trace, route: int, name: str) -> Value:
    """A counter that the strategy may set too. Jesse overwrites one, and adds to the other, as each trade closes."""

    def of(assigned: Value) -> Value:
        if assigned is MISSING:
            return read(trace, name, route)
        value, trades_then = map(trace.scalar, containers.fixed_values(trace, assigned))
        closed_since = scalars.apply("sub", read(trace, "trades_count", route), trades_then)
        if name == "trades_count":
            return operators.binary(trace, "add", value, closed_since)
        return scalars.choose(scalars.truth(closed_since), read(trace, name, route), value)

    return trace.split(memory.read(trace, (route, f"@{name}")), of)


def _derived(trace: Trace, route: int, name: str) -> Value:
    if name == "symbol":
        return routes.symbol(trace, route)
    if name == "exchange":
        return routes.exchange(trace)
    if name == "metrics":
        return trade_record.metrics(trace, route, partial(read, trace))
    if name == "daily_balances":
        return trade_record.daily_balances(trace, read(trace, "days"))
    if name == "leveraged_available_margin":
        leverage = trace.attribute(trace.layout.strategy(route), "leverage")
        return operators.binary(trace, "mul", leverage, read(trace, "available_margin"))
    if name.endswith("_trading"):
        return scalars.equal(read(trace, "exchange_type"), const(name.split("_")[1]))
    chart = routes.chart(trace, route)
    if name in ("candles", "current_candle"):
        return timeseries.candles(chart) if name == "candles" else timeseries.candles(chart).element(ZERO)
    return timeseries.price(chart, "close" if name.endswith("price") else name)


def takes_assignment(trace: Trace, route: int, name: str, value: Value, overridden: bool) -> bool:
    """Carry out ``self.name = value`` if the name is Jesse's. Otherwise it is the strategy's own state."""
    if name in orders.KINDS:
        _require_own(trace, route, name)
        orders.assign(trace, name, value)
    elif trace.hook is None and name in ("hp", *_SET_LATER):
        return False
    elif trace.hook is None and name in _COUNTERS and value.equals(0):
        pass
    elif name in _ADJUSTABLE:
        trades_now = read(trace, "trades_count", route) if trace.hook else ZERO
        storing.write(trace, (route, f"@{name}"), sequences.sequence("tuple", [value, trades_now]))
    elif name in INSTANCE_NAMES or name in PRIVATE_NAMES or name in _METHODS:
        raise Blocked(f"self.{name} is Jesse's own, and setting it changes how Jesse runs.", "Use another name.")
    elif name == "leverage" and overridden and trace.hook:
        raise Blocked("Jesse's margin follows self.leverage, which this changes.", "Use another name.")
    elif name in _READ_ONLY and not overridden and not name.startswith("ml_"):
        trace.throw(AttributeError, f"the property '{name}' has no setter")
    else:
        return False
    return True


def call_method(trace: Trace, route: int, name: str, positional: list[Value], keywords: dict[str, Value]) -> Value:
    if name == "get_candles":
        given = dict(zip(("exchange", "symbol", "timeframe"), positional, strict=False)) | keywords
        if given.keys() != {"exchange", "symbol", "timeframe"}:
            trace.throw(TypeError, "get_candles() takes an exchange, a symbol and a timeframe")
        return routes.get_candles(trace, **given)
    if name == "liquidate":
        _require_own(trace, route, name)
        trace.run_reads += 1
        trace.emit(Liquidate())
        for kind in orders.KINDS[2:]:
            trace.env["orders", kind] = trace.opaque(
                f"self.{kind} is read after liquidate().", "Read it before, or return."
            )
    if name in ("hyperparameters", "filters", "watch_list"):
        return trace.allocate(sequences.sequence("list", []))
    return const(_DEFAULT_ANSWERS.get(name))


# The position, the order that fired a hook, and closed trades.


def attribute(trace: Trace, handle: Handle, name: str) -> Value:
    known = _PROPERTIES.get(handle.name, {})
    if name in known:
        return read(trace, known[name], handle.route if handle.name == "self.position" else None)
    match handle.name, name:
        case "self.position", "current_price" | "mark_price":
            return timeseries.price(routes.chart(trace, handle.route), "close")
        case "self.position", "exchange":
            return Handle("self.position.exchange")
        case "self.position", "strategy":
            return trace.layout.strategy(handle.route)
        case "self.position", "exchange_name":
            return routes.exchange(trace)
        case "self.position" | "the order", "symbol":
            return routes.symbol(trace, handle.route)
        case "the last trade", "symbol" if len(trace.routing.routes) == 1 or trace.hook in trade_record.HOOKS:
            return routes.symbol(trace, trace.route)
        case "the order", "value":
            return scalars.apply("mul", scalars.apply("abs", read(trace, "order_qty")), read(trace, "order_price"))
        case "the order", "executed_at":
            return read(trace, "time")
        case "the order", "filled_qty":
            return read(trace, "order_qty")
        case "the order", "is_executed" | "is_filled":
            return TRUE
        case "the last trade", "is_long" | "is_short":
            return scalars.equal(read(trace, "trade_type"), const(name.removeprefix("is_")))
        case "the last trade", "size":
            return scalars.apply("mul", read(trace, "trade_qty"), read(trace, "trade_entry_price"))
        case "the last trade", "holding_period":
            return scalars.apply(
                "div", scalars.apply("sub", read(trace, "trade_closed_at"), read(trace, "trade_opened_at")), const(1000)
            )
    listed = f"Use one of {', '.join(known)}." if known else _TRACK_IT
    return Opaque(
        f"'{name}' of {handle.name} is not translated.", listed, trace.line, is_live=handle.name in _PROPERTIES
    )


def truth(trace: Trace, handle: Handle) -> Scalar:
    if handle.name == "self.hp":
        return const(bool(trace.layout.hyperparameters[handle.route]))
    if handle.name.removeprefix("self.") in orders.KINDS:
        size = length(trace, handle)
        trace.guard(
            scalars.truth(size), ValueError, f"the truth value of {handle.name} is ambiguous; write 'is not None'"
        )
        return FALSE
    return scalars.truth(length(trace, handle)) if handle.name == "self.trades" else TRUE


def length(trace: Trace, handle: Handle) -> Scalar:
    if handle.name.removeprefix("self.") in orders.KINDS:
        return containers.length(trace, orders.rows_of(trace, handle))
    if handle.name != "self.trades":
        raise _refusal(handle)
    trace.layout.mark(CROSSES)  # Jesse lists the trades of all routes
    return total(*(read(trace, "trades_count", route) for route in range(len(trace.routing.routes))))


def item(trace: Trace, handle: Handle, key: Value) -> Value:
    if handle.name.removeprefix("self.") in orders.KINDS:
        return containers.item(trace, orders.rows_of(trace, handle), key)
    if handle.name != "self.trades":
        raise _refusal(handle)
    if getattr(key, "expr", None) is not const(-1).expr:
        return containers.item(trace, trade_record.trades(trace), key)
    trace.guard(scalars.negate(truth(trace, handle)), IndexError, "there is no closed trade yet")
    return Handle("the last trade")


def _refusal(handle: Handle) -> Blocked:
    return Blocked(f"This use of {handle.name} is not translated.", _TRACK_IT)


SPECIAL_METHODS: dict[str, Callable[..., Value]] = {
    "__bool__": truth,
    "__len__": length,
    "__getitem__": item,
    "__iter__": lambda trace, _: trade_record.trades(trace),
}
