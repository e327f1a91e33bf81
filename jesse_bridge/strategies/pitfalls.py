"""The ways in which strategies commonly go wrong on this version of Jesse, and what to do about each."""

REMOVED_HOOKS = {
    "should_cancel": "Rename it to should_cancel_entry().",
    "on_stop_loss": "Use on_close_position(self, order, closed_trade) and test order.is_stop_loss.",
    "on_take_profit": "Use on_close_position(self, order, closed_trade) and test order.is_take_profit.",
    "prepare": "Rename it to before().",
}

PORT_ADVICE = "strategy_validate shows a port, and strategy_write(port=true) saves it."
_NAN_ADVICE = "An indicator is NaN until it has enough bars, and always if its period is over warm_up_candles."

# A pattern over "ExceptionName: text", and the remedy. The first that matches is used.
REMEDIES = (
    (
        r"^InsufficientMargin",
        "Jesse aborts on an order that the margin cannot cover. Size from self.available_margin and leave room for "
        "fees, as utils.size_to_qty(self.available_margin * 0.95, price, fee_rate=self.fee_rate) does, or raise "
        "leverage.",
    ),
    (
        r"^InsufficientBalance.*sell",
        "On spot, exits cannot add up to more than is held, and the fee is taken from it. Use self.position.qty.",
    ),
    (
        r"^InsufficientBalance",
        "Jesse aborts on an order that the balance cannot cover. Size with utils.size_to_qty(self.balance * 0.95, "
        "price, fee_rate=self.fee_rate).",
    ),
    (r"should_short cannot be True", 'Run with exchange_type="futures", or return False when self.is_spot_trading.'),
    (r"not supported for spot trading", 'Size the exit there with self.position.qty, or use exchange_type="futures".'),
    (r"^ConflictingRules", "Make the two conditions exclude each other."),
    (r"on_close_position\(\) (takes|missing)", "Jesse now calls on_close_position(self, order, closed_trade)."),
    (
        r"qty cannot be 0",
        "The balance is spent, or the size rounded to nothing: size_to_qty keeps 3 decimals unless given a precision.",
    ),
    (r"price must be greater than zero", "A stop or target is further from the entry than the price itself."),
    (r"(?i)\bnan\b|^TypeError: $", f"A size or price is probably NaN. {_NAN_ADVICE}"),
    (
        r"invalid index to scalar|'(numpy\.)?float(64)?' object is not subscriptable",
        "For a series, pass sequential=True.",
    ),
    (
        r"^KeyError: '(\w+_ratio|\w+_streak|max_drawdown|expectancy|ratio_avg_win_loss|average_(win|loss)|net_profit)'",
        f"Until a trade has closed, self.metrics lacks most keys. Test self.metrics['total'] first. {PORT_ADVICE}",
    ),
    (r"^IndexError", "Early in a run there may be fewer bars than this expects. Check len(self.candles) first."),
    (r"truth value of an array", "With sequential=True an indicator gives a series. Compare its last value, [-1]."),
    (r"cannot be interpreted as an integer", "Periods must be whole numbers. Declare the parameter with type int."),
    (r"^ModuleNotFoundError.*\btalib\b", "Install TA-Lib in the server's Python environment: `pip install TA-Lib`."),
    (r"No module named 'jesse|from 'jesse", f"It may be from an older Jesse. {PORT_ADVICE}"),
    (r"^ModuleNotFoundError", "Install it in the server's Python environment, or put it in the project's folder."),
    (r"self.capital|positional argument|unexpected keyword", f"If it is written for an older Jesse: {PORT_ADVICE}"),
    (r"cannot cache function", "Strategies cannot write files. Remove cache=True."),
    (r"^(PermissionError|FileNotFoundError)", "Strategies run without files, network or other processes."),
    (r"^SystemExit", "A strategy must not exit. Return from the method instead."),
    (r"^RecursionError", "A method or property ends up calling itself."),
    (r"^CandlesNotFound", "Import earlier candles, or lower warm_up_candles."),
)
