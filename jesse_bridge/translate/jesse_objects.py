"""What Jesse gives a strategy: its own members, the position, orders and trades."""

from typing import Any

from fastcore.times import TIMEFRAMES
from fastcore.tree import (
    ANCHOR,
    ANCHOR_TIMEFRAMES,
    HOOKS,
    MAX_LEVELS,
    Candle,
    Liquidate,
    OrderValue,
    Property,
    SetOrders,
)
from jesse_bridge.translate import arrays, containers, trade_record
from jesse_bridge.translate import scalars as s
from jesse_bridge.translate.blockers import Blocked
from jesse_bridge.translate.builder import Builder
from jesse_bridge.translate.registry import native
from jesse_bridge.translate.syntax import LOGGING_METHODS
from jesse_bridge.translate.values import Fork, Handle, Items, Method, Native, Scalar, Value

ORDER_KINDS: tuple[Any, ...] = ("buy", "sell", "stop_loss", "take_profit")
_EITHER = s.FLOAT | s.NP_FLOAT
_SIDES = ("long", "short")

# The tree's properties: their types, and their values where those are few.
_KINDS: dict[str, frozenset[type]] = {
    **dict.fromkeys(("index", "last_trade_index", "leverage", "increased_count", "reduced_count", "trades_count"), s.INT),
    **dict.fromkeys(("is_long", "is_short", "is_open", "is_close", "has_long_entry_orders", "has_short_entry_orders"), s.BOOL),
    **dict.fromkeys(("order_is_stop_loss", "order_is_take_profit"), s.BOOL),
    **dict.fromkeys(("entry_price", "exit_price", "opened_at", "closed_at", "average_entry_price"), s.NP_FLOAT | s.NOTHING),
    **dict.fromkeys(("balance", "available_margin", "portfolio_value", "position_qty", "position_previous_qty"), _EITHER),
    **dict.fromkeys(("position_value", "position_pnl", "position_pnl_percentage", "position_total_cost"), _EITHER),
    **dict.fromkeys(("fee_rate", "starting_balance"), s.FLOAT),
}  # fmt: skip
_TEXTS = {
    "timeframe": tuple(TIMEFRAMES), "exchange_type": ("futures", "spot"), "position_type": (*_SIDES, "close"),
    "order_side": ("buy", "sell"), "order_type": ("MARKET", "LIMIT", "STOP"), "trade_type": _SIDES,
}  # fmt: skip
_FIXED_IN_A_BAR = ("index", "leverage", "fee_rate", "starting_balance", "timeframe", "exchange_type")
_WHILE_OPEN = ("update_position", "on_open_position", "on_increased_position", "on_reduced_position")

_STRATEGY = {name: name for name in (
    "index", "last_trade_index", "time", "timeframe", "exchange_type", "fee_rate", "leverage", "balance",
    "available_margin", "portfolio_value", "is_long", "is_short", "is_open", "is_close", "liquidation_price",
    "increased_count", "reduced_count", "trades_count", "average_entry_price", "average_stop_loss",
    "average_take_profit", "has_long_entry_orders", "has_short_entry_orders",
)}  # fmt: skip
_PROPERTIES = {
    "self.position": {
        **{name: f"position_{name}" for name in ("type", "qty", "previous_qty", "value", "pnl", "pnl_percentage", "total_cost")},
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
        **{"fee": "trade_fee", "pnl": "trade_pnl", "pnl_percentage": "trade_pnl_percentage", "roi": "trade_pnl_percentage"},
    },
}  # fmt: skip
_CONSTANTS = {
    "is_backtesting": True, "is_live": False, "is_livetrading": False, "is_papertrading": False, "funding_rate": 0,
    "next_funding_timestamp": None,
}  # fmt: skip
_HANDLES = ("position", "trades", "hp", "symbol", "exchange")
_DEFAULT_ANSWERS = {"should_short": False, "should_cancel_entry": True, "dna": "", "trading_hours": None}
_EMPTY_HOOKS = (*HOOKS, "update_chart", "terminate", "hyperparameters", "watch_list", "__init__", *_DEFAULT_ANSWERS)
_TRACK_IT = "Keep what you need in self.vars, from on_open_position() and on_close_position()."
_UNTRANSLATED = {
    **dict.fromkeys(("orders", "entry_orders", "exit_orders", "active_exit_orders"),
                    "Use self.has_long_entry_orders, self.average_stop_loss, self.reduced_count or order.price."),
    **dict.fromkeys(("daily_balances", "trade", "id", "name", "base_asset", "quote_asset", "min_qty"), _TRACK_IT),
    **dict.fromkeys(("routes", "data_routes", "all_positions", "current_route_index"),
                    "Use only this route's symbol. Several routes run on Jesse."),
    **dict.fromkeys(("ml_mode", "ml_features", "ml_predict", "ml_predict_proba", "export_ml_data", "candles_pipeline"),
                    "Write the model's rule as arithmetic on indicators."),
    **dict.fromkeys(("is_trading_hours", "closed_candle_open_time"),
                    "Test the hour and the weekday of datetime.utcfromtimestamp(self.time / 1000)."),
    "broker": "Set self.buy, self.sell, self.stop_loss or self.take_profit, or call self.liquidate().",
    "capital": "Jesse has removed it. Use self.balance.",
}  # fmt: skip
_DERIVED = (
    "metrics",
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
    "reduced_count", "trade", "trades_count", "position", "broker", *ORDER_KINDS,
})  # fmt: skip
# What Jesse's own code reads, so that a strategy which replaces one changes how it is run.
RELIED_ON = INSTANCE_NAMES | {
    "price", "close", "current_candle", "leverage", "exchange_type", "is_long", "is_short", "is_close", "is_live",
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
_READ_ONLY = frozenset({*_STRATEGY, *_CONSTANTS, *_HANDLES, *_UNTRANSLATED, *_DERIVED, *arrays.FIELDS, "shared_vars"})


def defines(name: str) -> bool:
    return name in _READ_ONLY or name in _METHODS or name in INSTANCE_NAMES or name in PRIVATE_NAMES


def read(b: Builder, name: str) -> Scalar:
    """One of the tree's properties."""
    if b.hook is None:
        raise Blocked("__init__ runs before Jesse has a market or an account.", "Read this in before() or a property.")
    if name == "timeframe" and b.timeframe:
        return s.const(b.timeframe)
    b.run_reads += name not in _FIXED_IN_A_BAR
    if name in ("average_stop_loss", "average_take_profit") and b.catches:
        unset = s.equal(_order_count(b, name.removeprefix("average_")), s.NONE)
        b.guard(s.truth(unset), Exception, f"self.{name} is read before it is set")
    kinds = s.TEXT if name in _TEXTS else _KINDS.get(name, s.NP_FLOAT)
    if b.hook in _WHILE_OPEN and name != "exit_price" and name != "closed_at":
        kinds -= s.NOTHING
    value = s.running(Property(name), kinds, _TEXTS.get(name, ()))
    return b.variable(value, name) if name.startswith(("has_", "average_entry")) else value  # these follow self.buy


def strategy_attribute(b: Builder, strategy: Value, name: str) -> Value:
    if name in _METHODS:
        return Native("builtins.print") if name in LOGGING_METHODS else Method(strategy, name)
    if name in ORDER_KINDS:
        return _orders(b, name)
    if name == "hp" and b.hook is None:
        return b.memory.read(b, ("hp",))
    if name == "shared_vars":
        return b.memory.read(b, (name,))
    if name == "is_trading_hours" and not getattr(strategy, "cls").find("trading_hours"):  # noqa: B009
        return s.TRUE
    if name in _CONSTANTS:
        return s.const(_CONSTANTS[name])
    if name in _UNTRANSLATED or name in PRIVATE_NAMES:
        return b.opaque(f"self.{name} is not translated.", _UNTRANSLATED.get(name, "Use Jesse's public members."))
    if name in _STRATEGY:
        return read(b, name)
    if b.hook is None:
        raise Blocked(f"self.{name} is not ready while __init__ runs.", "Read it in before() or a property.")
    return Handle(f"self.{name}") if name in _HANDLES else _derived(b, name)


def _derived(b: Builder, name: str) -> Value:
    if name == "metrics":
        return trade_record.metrics(b)
    if name == "candles":
        return arrays.candles(None)
    if name == "current_candle":
        return arrays.candles(None).element(s.ZERO)
    if name == "leveraged_available_margin":
        return s.apply("mul", read(b, "leverage"), read(b, "available_margin"))
    if name.endswith("_trading"):
        return s.equal(read(b, "exchange_type"), s.const(name.split("_")[1]))
    return s.market(Candle("close" if name.endswith("price") else name))  # type: ignore[arg-type]


def takes_assignment(b: Builder, name: str, value: Value, overridden: bool) -> bool:
    """Carry out ``self.name = value`` if the name is Jesse's. Otherwise it is the strategy's own state."""
    if name in ORDER_KINDS:
        _set_orders(b, name, value)
    elif b.hook is None and name in ("name", "symbol", "exchange", "timeframe", "position", "broker", "id"):
        pass  # Jesse sets these afterwards
    elif (
        b.hook is None
        and name in ("index", "last_trade_index", "trades_count")
        and getattr(value, "expr", None) is s.ZERO.expr
    ):
        pass
    elif b.hook is None and name == "hp":
        return False
    elif name in INSTANCE_NAMES or name in PRIVATE_NAMES or name in _METHODS:
        raise Blocked(f"self.{name} is Jesse's own, and setting it changes how Jesse runs.", "Use another name.")
    elif name in _READ_ONLY and not overridden and not name.startswith("ml_"):
        b.throw(AttributeError, f"the property '{name}' has no setter")
    else:
        return False
    return True


def call_method(b: Builder, name: str, positional: list[Value], keywords: dict[str, Value]) -> Value:
    if name == "get_candles":
        given = dict(zip(("exchange", "symbol", "timeframe"), positional, strict=False)) | keywords
        return _get_candles(b, given.get("exchange"), given.get("symbol"), given.get("timeframe", s.NONE))
    if name == "liquidate":
        b.run_reads += 1
        b.emit(Liquidate())
        for kind in ORDER_KINDS[2:]:
            b.env["orders", kind] = b.opaque(f"self.{kind} is read after liquidate().", "Read it before, or return.")
    if name in ("hyperparameters", "filters", "watch_list"):
        return b.allocate(containers.sequence("list", []))
    return s.const(_DEFAULT_ANSWERS.get(name))


@native("jesse.utils.anchor_timeframe")
def _anchor_timeframe(b: Builder, timeframe: Value) -> Value:
    def of(name: Any) -> Value:
        return (
            s.const(ANCHOR_TIMEFRAMES[name])
            if name in ANCHOR_TIMEFRAMES
            else b.throw(KeyError, f"{name} has no anchor")
        )

    scalar = b.scalar(timeframe)
    return _ROUTE_ANCHOR if scalar.expr is Property("timeframe") else b.cases(scalar, of, "A timeframe")


def _route_anchor() -> Scalar:
    route, anchor = s.running(Property("timeframe"), s.TEXT), s.const("1D")
    for name, larger in ANCHOR_TIMEFRAMES.items():
        anchor = s.choose(s.equal(route, s.const(name)), s.const(larger), anchor)
    return anchor


_ROUTE_ANCHOR = _route_anchor()
_ROUTE_ANCHOR = Scalar(_ROUTE_ANCHOR.expr, s.TEXT, _ROUTE_ANCHOR.stage, _ROUTE_ANCHOR.options)  # never put in a local


def _get_candles(b: Builder, exchange: Value | None, symbol: Value | None, timeframe: Value) -> Value:
    if (exchange, symbol) != (Handle("self.exchange"), Handle("self.symbol")):
        rewrite = "Pass self.exchange and self.symbol. A strategy that reads another market runs on Jesse."
        raise Blocked("get_candles() names a market that may not be the route's own.", rewrite)

    def of(name: Any) -> Value:
        if name not in TIMEFRAMES:
            raise Blocked(f"{name!r} is not one of Jesse's timeframes.", f"Use {', '.join(TIMEFRAMES)}.")
        return arrays.candles(None if name == b.timeframe else name)

    scalar = b.scalar(timeframe, "A timeframe")
    if scalar.expr in (Property("timeframe"), _ROUTE_ANCHOR.expr):
        return arrays.candles(ANCHOR if scalar.expr is _ROUTE_ANCHOR.expr else None)
    return b.cases(scalar, of, "A timeframe")


# self.buy and its like. Jesse turns what is assigned into rows of (qty, price) once the hook has returned.


def unread_orders() -> dict[Any, Value]:
    return {("orders", kind): Handle(f"self.{kind}") for kind in ORDER_KINDS}


def _order_count(b: Builder, kind: Any) -> Scalar:
    b.run_reads += 1
    return b.variable(s.running(OrderValue(kind, "count"), s.INT | s.NOTHING), "levels")


def _orders(b: Builder, kind: str) -> Value:
    def of(value: Value) -> Value:
        if value != Handle(f"self.{kind}"):
            return value
        return Fork(s.truth(s.equal(_order_count(b, kind), s.NONE)), s.NONE, value)

    return b.split(b.env["orders", kind], of) if b.hook else s.NONE


def _rows(b: Builder, handle: Handle) -> Items:
    kind: Any = handle.name.removeprefix("self.")
    current = b.env["orders", kind]
    while isinstance(current, Fork) and (answer := b.decided(current.test)) is not None:
        current = current.then if answer else current.otherwise
    if current != handle or ("raw orders", kind) in b.memory.marks:
        raise Blocked(
            f"{handle.name} is read back where it may be a tuple or an array.", "Keep the price in self.vars too."
        )
    count = s.without_none(_order_count(b, kind))
    levels = max((mark[2] for mark in b.memory.marks if mark[:2] == ("levels", kind)), default=1)  # type: ignore[index]
    rows = [
        [b.variable(s.running(OrderValue(kind, name, level), s.NP_FLOAT)) for name in ("qty", "price")]
        for level in range(levels)
    ]  # type: ignore[arg-type]
    tests = [s.apply("lt", s.const(level), count, kinds=s.BOOL) for level in range(levels)]
    return Items(
        "array", tuple((test, containers.sequence("array", row)) for test, row in zip(tests, rows, strict=True))
    )


def _set_orders(b: Builder, kind: Any, value: Value) -> None:
    def of(one: Value) -> Value:
        if one == Handle(f"self.{kind}"):
            return s.NONE
        if isinstance(one, Scalar):
            b.assume(s.truth(s.equal(one, s.NONE)), f"self.{kind} to be (qty, price) or a list of them, as Jesse does")
            b.emit(SetOrders(kind, None))
            return s.NONE
        if not (isinstance(one, Items) and one.kind in ("tuple", "list")):
            raise Blocked(
                f"self.{kind} is set to {one.noun}.", f"Write self.{kind} = qty, price, or a list of such pairs."
            )
        single = one.entries and not isinstance(b.content(one.values[0]), Items)
        rows = [(s.TRUE, one)] if single else list(one.entries)
        if len(rows) > MAX_LEVELS:
            raise Blocked(f"self.{kind} may have more than {MAX_LEVELS} levels.", f"Use {MAX_LEVELS} or fewer.")
        b.memory.mark(("levels", kind, len(rows)))
        if all(s.is_const(there) for there, _ in rows):
            b.emit(SetOrders(kind, tuple(_level(b, kind, row) for _, row in rows)))
            return s.NONE
        b.emit(SetOrders(kind, ()))
        for there, row in rows:
            b.branch(there, lambda: _append_level(b, kind, row), lambda: s.NONE)  # noqa: B023
        return s.NONE

    if b.hook is None:
        if getattr(value, "expr", None) is not s.NONE.expr:
            raise Blocked(f"self.{kind} is an order, which Jesse clears before the first bar.", "Use another name.")
        return
    if b.hook not in (*_WHILE_OPEN, "go_long", "go_short") and getattr(value, "expr", None) is not s.NONE.expr:
        b.memory.mark(("raw orders", kind))
    b.run_reads += 1
    b.view(value, of)
    b.env["orders", kind] = value
    b.split(value, lambda one: b.order_lists.setdefault(one, kind) and one)


def resend_orders(b: Builder, changed: Value) -> None:
    """After ``self.take_profit.append(level)``, set the orders to the list again."""
    kind = b.order_lists[changed]
    b.split(b.env["orders", kind], lambda one: (_set_orders(b, kind, one) if one == changed else None) or s.NONE)


def _append_level(b: Builder, kind: Any, row: Value) -> Value:
    b.emit(SetOrders(kind, (_level(b, kind, row),), append=True))
    return s.NONE


def _level(b: Builder, kind: str, row: Value) -> tuple[Any, Any]:
    parts = containers.fixed_values(b, row)
    if len(parts) != 2:
        raise Blocked(f"A level of self.{kind} has {len(parts)} parts.", "Give each level as (qty, price).")
    qty, price = (b.scalar(part, "A quantity or a price") for part in parts)
    if not qty.kinds | price.kinds <= s.NUMBERS | s.NOTHING:
        raise Blocked(f"self.{kind} may be given text.", "Give numbers.")
    # NumPy turns None into NaN here.
    qty, price = (s.choose(s.truth(s.equal(part, s.NONE)), s.NAN, part) for part in (qty, price))
    return qty.expr, price.expr


# The position, the order that fired a hook, and closed trades.


def attribute(b: Builder, handle: Handle, name: str) -> Value:
    known = _PROPERTIES.get(handle.name, {})
    if name in known:
        return read(b, known[name])
    match handle.name, name:
        case "self.position", "current_price" | "mark_price":
            return s.market(Candle("close"))
        case "self.position", "exchange":
            return Handle("self.position.exchange")
        case "self.position" | "the order" | "the last trade", "symbol":
            return Handle("self.symbol")
        case "the order", "value":
            return s.apply("mul", s.apply("abs", read(b, "order_qty")), read(b, "order_price"))
        case "the order", "executed_at":
            return read(b, "time")
        case "the order", "filled_qty":
            return read(b, "order_qty")
        case "the order", "is_executed" | "is_filled":
            return s.TRUE
        case "the last trade", "is_long" | "is_short":
            return s.equal(read(b, "trade_type"), s.const(name.removeprefix("is_")))
        case "the last trade", "size":
            return s.apply("mul", read(b, "trade_qty"), read(b, "trade_entry_price"))
        case "the last trade", "holding_period":
            return s.apply("div", s.apply("sub", read(b, "trade_closed_at"), read(b, "trade_opened_at")), s.const(1000))
    listed = f"Use one of {', '.join(known)}." if known else _TRACK_IT
    return b.opaque(f"'{name}' of {handle.name} is not translated.", listed)


def truth(b: Builder, handle: Handle) -> Scalar:
    if handle.name == "self.hp":
        return s.const(bool(b.memory.hyperparameters))
    if handle.name.removeprefix("self.") in ORDER_KINDS:
        size = length(b, handle)
        b.guard(s.truth(size), ValueError, f"the truth value of {handle.name} is ambiguous; write 'is not None'")
        return s.FALSE
    return s.truth(length(b, handle)) if handle.name == "self.trades" else s.TRUE


def length(b: Builder, handle: Handle) -> Scalar:
    if handle.name.removeprefix("self.") in ORDER_KINDS:
        return containers.length(b, _rows(b, handle))
    if handle.name != "self.trades":
        raise _refusal(handle)
    return read(b, "trades_count")


def item(b: Builder, handle: Handle, key: Value) -> Value:
    if handle.name.removeprefix("self.") in ORDER_KINDS:
        return containers.item(b, _rows(b, handle), key)
    if handle.name != "self.trades":
        raise _refusal(handle)
    if getattr(key, "expr", None) is not s.const(-1).expr:
        return containers.item(b, trade_record.trades(b), key)
    b.guard(s.negate(truth(b, handle)), IndexError, "there is no closed trade yet")
    return Handle("the last trade")


def _refusal(handle: Handle) -> Blocked:
    if handle.name in ("self.symbol", "self.exchange"):
        return Blocked(f"The strategy depends on the text of {handle.name}.", "Make that choice a hyperparameter.")
    return Blocked(f"This use of {handle.name} is not translated.", _TRACK_IT)
