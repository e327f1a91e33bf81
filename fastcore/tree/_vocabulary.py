"""The hooks, operators and properties that a tree may name."""

# These run while an order fills, possibly inside a bar.
FILL_HOOKS = ("on_open_position", "on_increased_position", "on_reduced_position", "on_close_position", "on_cancel")
# ``filters`` is one block that returns whether every filter passed.
HOOKS = (
    "before", "should_long", "should_short", "go_long", "go_short", "filters", "should_cancel_entry",
    "update_position", "after", "before_terminate", *FILL_HOOKS,
)  # fmt: skip

MAX_LEVELS = 16  # in one of buy, sell, stop_loss and take_profit

COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")

# Name and number of operands. Arithmetic is NumPy's: dividing by zero gives infinity or NaN. As in Python, None in
# arithmetic or an ordering ends the run, and so does NaN in int, floor, ceil or the sizing functions.
OPERATORS = {
    **dict.fromkeys(("add", "sub", "mul", "div", "floordiv", "mod", "pow", *COMPARISONS), 2),  # "is None" is eq
    **dict.fromkeys(("and", "or"), 2),  # short-circuit, and give an operand, not a boolean
    **dict.fromkeys(("min", "max"), 2),  # Python's: the first operand unless the second beats it
    **dict.fromkeys(("minimum", "maximum"), 2),  # NumPy's: NaN wins
    **dict.fromkeys(("round", "round_numpy"), 2),  # (value, digits), of a Python float and of a NumPy one
    **dict.fromkeys(("neg", "not", "bool", "abs", "sign", "int", "floor", "ceil", "isnan", "isfinite"), 1),
    **dict.fromkeys(("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "atan", "tanh"), 1),
    "sum_floats": 2,
    "size_to_qty": 4,  # size, price, precision, fee_rate
    "risk_to_size": 4,  # capital, risk percent, risk per unit, price
    "risk_to_qty": 6,  # capital, risk percent, entry, stop, precision, fee_rate
}

# Name, and the Python that it stands for. ``order`` is the one that fired the hook.
PROPERTIES = {
    "index": "self.index",
    "last_trade_index": "self.last_trade_index",
    "time": "self.time",
    "timeframe": "self.timeframe",
    "exchange_type": "self.exchange_type",
    "fee_rate": "self.fee_rate",
    "leverage": "self.leverage",
    "starting_balance": "self.position.exchange.started_balance",
    "balance": "self.balance",
    "available_margin": "self.available_margin",
    "portfolio_value": "self.portfolio_value",
    "is_long": "self.is_long",
    "is_short": "self.is_short",
    "is_open": "self.is_open",
    "is_close": "self.is_close",
    "position_type": "self.position.type",
    "position_qty": "self.position.qty",
    "position_previous_qty": "self.position.previous_qty",
    "position_value": "self.position.value",
    "position_pnl": "self.position.pnl",
    "position_pnl_percentage": "self.position.pnl_percentage",
    "position_total_cost": "self.position.total_cost",
    "entry_price": "self.position.entry_price",
    "exit_price": "self.position.exit_price",
    "opened_at": "self.position.opened_at",
    "closed_at": "self.position.closed_at",
    "liquidation_price": "self.liquidation_price",
    "increased_count": "self.increased_count",
    "reduced_count": "self.reduced_count",
    "trades_count": "self.trades_count",
    "average_entry_price": "self.average_entry_price",
    "average_stop_loss": "self.average_stop_loss",
    "average_take_profit": "self.average_take_profit",
    "has_long_entry_orders": "self.has_long_entry_orders",
    "has_short_entry_orders": "self.has_short_entry_orders",
    "order_price": "order.price",
    "order_qty": "order.qty",
    "order_side": "order.side",
    "order_type": "order.type",
    "order_is_stop_loss": "order.is_stop_loss",
    "order_is_take_profit": "order.is_take_profit",
    # The last closed trade, which is also on_close_position's ``closed_trade``. Reading it before one exists fails.
    "trade_type": "self.trades[-1].type",
    "trade_qty": "self.trades[-1].qty",
    "trade_entry_price": "self.trades[-1].entry_price",
    "trade_exit_price": "self.trades[-1].exit_price",
    "trade_opened_at": "self.trades[-1].opened_at",
    "trade_closed_at": "self.trades[-1].closed_at",
    "trade_fee": "self.trades[-1].fee",
    "trade_pnl": "self.trades[-1].pnl",
    "trade_pnl_percentage": "self.trades[-1].pnl_percentage",
    "open_positions": "sum(bool(route.strategy.is_open or route.strategy.entry_orders) for route in self.routes)",
    "days": "len(self.daily_balances)",
    "annualization": "jh.get_config('env.metrics.annualization', 365)",
}

ANCHOR_TIMEFRAMES = {
    "1m": "5m", "3m": "15m", "5m": "30m", "15m": "2h", "30m": "3h", "45m": "3h", "1h": "4h", "2h": "6h",
    "3h": "1D", "4h": "1D", "6h": "1D", "8h": "1D", "12h": "1D",
}  # fmt: skip
