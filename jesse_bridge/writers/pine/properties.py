"""Jesse's account, position and order properties, read from the script's own book."""

from fastcore.market import Account
from jesse_bridge.writers.pine.sheet import Sheet, grouped, no_pine_form
from jesse_bridge.writers.pine.values import Code, Kind, constant

_PNL = "nz(book.qty * (book.price - book.entryPrice))"
_COST = "nz(math.abs(book.qty) * book.entryPrice)"

_TEXTS: dict[Kind, dict[str, str]] = {
    "bool": {
        "is_long": "book.qty > 0",
        "is_short": "book.qty < 0",
        "is_open": "book.qty != 0",
        "is_close": "book.qty == 0",
        "has_long_entry_orders": 'countOf(levels, "buy") > 0',
        "has_short_entry_orders": 'countOf(levels, "sell") > 0',
        "order_is_stop_loss": 'book.orderKind == "stop_loss"',
        "order_is_take_profit": 'book.orderKind == "take_profit"',
    },
    "int": {
        "index": "book.index",
        "last_trade_index": "book.lastTradeIndex",
        "time": "time_close",
        "increased_count": "book.increases",
        "reduced_count": "book.reductions",
        "trades_count": "book.trades",
    },
    "string": {
        "timeframe": "jesseTimeframe()",
        "position_type": 'book.qty > 0 ? "long" : book.qty < 0 ? "short" : "close"',
        "order_side": 'book.orderQty > 0 ? "buy" : "sell"',
        "order_type": "str.upper(book.orderStyle)",
        "trade_type": 'lastTrade.side > 0 ? "long" : "short"',
    },
    "float": {
        "price": "book.price",
        "fee_rate": "FEE_RATE",
        "leverage": "LEVERAGE",
        "starting_balance": "strategy.initial_capital",
        "balance": "book.wallet",
        "available_margin": f"book.wallet + {_PNL} - {_COST} / LEVERAGE",
        "portfolio_value": f"book.wallet + {_PNL} * LEVERAGE",
        "position_qty": "book.qty",
        "position_previous_qty": "book.qty - book.orderQty",
        "position_value": "math.abs(book.qty) * book.price",
        "position_pnl": _PNL,
        "position_pnl_percentage": f"nz(100 * LEVERAGE * {_PNL} / {_COST})",
        "position_total_cost": "math.abs(book.qty) * book.entryPrice / LEVERAGE",
        "entry_price": "book.entryPrice",
        "exit_price": "lastTrade.lastPrice",
        "opened_at": "openTrade.openedAt",
        "closed_at": "lastTrade.closedAt",
        "average_entry_price": 'nz(averageLevel("buy"), averageLevel("sell"))',
        "average_stop_loss": 'averageLevel("stop_loss")',
        "average_take_profit": 'averageLevel("take_profit")',
        "order_price": "book.orderPrice",
        "order_qty": "book.orderQty",
        "trade_qty": "lastTrade.qty",
        "trade_entry_price": "lastTrade.entered / lastTrade.qty",
        "trade_exit_price": "lastTrade.exited / lastTrade.qty",
        "trade_opened_at": "lastTrade.openedAt",
        "trade_closed_at": "lastTrade.closedAt",
        "trade_fee": "FEE_RATE * (lastTrade.entered + lastTrade.exited)",
        "trade_pnl": "lastTrade.pnl",
        "trade_pnl_percentage": "100 * LEVERAGE * lastTrade.pnl / lastTrade.entered",
    },
}
_ON_SPOT = dict.fromkeys(("balance", "available_margin"), f"book.wallet - {_COST}")
_ROUGH = {
    "available_margin": "available_margin leaves out the margin that waiting orders hold.",
    **dict.fromkeys(
        ("time", "opened_at", "closed_at", "trade_opened_at", "trade_closed_at"),
        "A fill inside a bar is timed at that bar's close; Jesse knows its minute.",
    ),
    **dict.fromkeys(
        ("index", "last_trade_index"),
        "Bars are counted from the first one traded. Set the Start input to Jesse's start date to count alike.",
    ),
}


def note_if_rough(name: str, sheet: Sheet) -> None:
    if name in _ROUGH:
        sheet.note(_ROUGH[name])


def property_code(name: str, account: Account, sheet: Sheet) -> Code:
    if name == "exchange_type":
        return constant(account.exchange_type)
    note_if_rough(name, sheet)
    for kind, texts in _TEXTS.items():
        if name in texts:
            text = _ON_SPOT[name] if account.exchange_type == "spot" and name in _ON_SPOT else texts[name]
            return Code(text, kind) if grouped(text) == text else Code(text, kind, 0)
    raise no_pine_form(f"The property {name}", "Work it out from the entry price and the leverage.")
