"""The drawdown that daily samples hide: equity marked at every row's high and low."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from fastcore.checks import Floats
from fastcore.errors import InvalidInput
from fastcore.market import CLOSE, HIGH, LOW, OPEN, TIME, Account, Market
from fastcore.metrics._objectives import max_drawdown_nb
from fastcore.metrics._trades import Trades
from fastcore.times import MINUTE_MS

# One row a fill: its time and price, then the state that it leaves. Equity is cash + max(position * price, floor).
_AT, _PRICE, _POSITION, _CASH, _FLOOR = range(5)


def intrabar_drawdown(
    trades: Trades,
    markets: Sequence[Market],
    account: Account,
    start_ms: float | None = None,
    end_ms: float | None = None,
) -> float:
    """Return the deepest fall of equity from a peak, in percent, negative. The opening equity counts as a peak.

    With one traded symbol, each row is walked as Jesse walks it: a rising one visits its low first, a falling one its
    high. With several, equity is marked at each row's close, because their extremes need not coincide.

    Args:
        trades, markets, account: Of the whole run.
        start_ms, end_ms: The bounds of a part of it. The answer is NaN if the account was ruined before that part.

    >>> market = Market("SYN-USD", np.array([[0, 100, 100, 100, 100, 1.0], [60_000, 100, 110, 110, 80, 1.0]]))
    >>> trade = Trades(*np.array([[1, 10, 100, 110, 60_000, 120_000, 0, 100.0]]).T)
    >>> round(intrabar_drawdown(trade, [market], Account(starting_balance=1000, fee=0)), 6)
    -20.0
    """
    if not len(trades):
        return 0.0
    start = -np.inf if start_ms is None else float(start_ms)
    end = np.inf if end_ms is None else float(end_ms)
    books = [(market.candles, _book(own, account)) for market, own in _by_market(trades, markets)]
    if len(books) > 1:
        return _drawdown_at_closes(books, account.starting_balance, start, end)
    rows, book = books[0]
    first, stop = np.searchsorted(rows[:, TIME], [start, end])
    return _walk_nb(rows, book, float(account.starting_balance), first, stop)


def _by_market(trades: Trades, markets: Sequence[Market]) -> list[tuple[Market, Trades]]:
    if len(markets) == 1 or trades.symbol is None:
        return [(markets[0], trades)]
    known = {market.symbol: market for market in markets}
    traded = np.unique(trades.symbol).tolist()
    if missing := [symbol for symbol in traded if symbol not in known]:
        raise InvalidInput(f"Trades in {missing[0]!r} have no market. Pass a market for each traded symbol.")
    return [(known[symbol], trades.take(trades.symbol == symbol)) for symbol in traded]


def _book(trades: Trades, account: Account) -> Floats:
    """Lay out one symbol's fills. Each trade ends flat, having moved the cash by exactly its net profit."""
    after = np.cumsum(trades.pnl)
    before = after - trades.pnl
    position = trades.side * trades.qty
    fee_rate = trades.fee / (trades.qty * (trades.entry_price + trades.exit_price))
    isolated = account.exchange_type == "futures" and account.leverage_mode == "isolated"
    margin = 1 / account.leverage if isolated else np.inf  # an isolated position cannot lose more

    def holding(index: int | slice, held: Floats, paid: Floats, turnover: Floats) -> tuple[Floats, Floats, Floats]:
        floor = held * trades.entry_price[index] * (1 - trades.side[index] * margin)
        return held, before[index] - paid - turnover * fee_rate[index], np.where(held == 0, 0.0, floor)

    cost = position * trades.entry_price
    flat = np.zeros(len(trades))
    opens = np.column_stack([trades.opened_at, trades.entry_price, *holding(slice(None), position, cost, np.abs(cost))])
    closes = np.column_stack([trades.closed_at, trades.exit_price, flat, after, flat])
    pairs = np.stack([opens, closes], axis=1)
    if trades.fills is None or all(fills is None for fills in trades.fills):
        return pairs.reshape(-1, 5)

    parts = list(pairs)
    for index, fills in enumerate(trades.fills):
        # An order that reverses a position belongs to two trades, and is listed under only one.
        if fills is None or len(fills) < 2 or fills[0, 1] * trades.side[index] <= 0:
            continue
        at, qty, price = fills.T
        with np.errstate(invalid="ignore"):
            state = holding(index, np.cumsum(qty), np.cumsum(qty * price), np.cumsum(np.abs(qty) * price))
        parts[index] = np.column_stack([at, price, *state])
        parts[index][-1, _POSITION:] = closes[index, _POSITION:]
    return np.concatenate(parts)


def _drawdown_at_closes(books: list[tuple[Floats, Floats]], balance: float, start: float, end: float) -> float:
    times = books[0][0][:, TIME]
    for rows, _ in books[1:]:
        if not np.array_equal(times, rows[:, TIME]):
            times = np.union1d(times, rows[:, TIME])
    equity = np.full(len(times), float(balance))
    for rows, book in books:
        latest = slice(None) if len(rows) == len(times) else np.searchsorted(rows[:, TIME], times, "right") - 1
        begins = np.searchsorted(times, book[:, _AT] - MINUTE_MS)
        lengths = np.diff(begins, append=len(times))
        position, cash, floor = (np.repeat(book[:, column], lengths) for column in (_POSITION, _CASH, _FLOOR))
        equity[begins[0] :] += cash + np.maximum(position * rows[latest, CLOSE][begins[0] :], floor)
    first, stop = np.searchsorted(times, [start, end])
    window = np.concatenate([[balance], equity])[first : stop + 1]
    return max_drawdown_nb(window) if window[0] > 0 else np.nan


@njit(cache=True, nogil=True, error_model="numpy")
def _walk_nb(rows: Floats, book: Floats, balance: float, first: int, stop: int) -> float:
    position, cash, floor = 0.0, balance, 0.0
    fill = 0
    while first > 0 and fill < len(book) and book[fill, _AT] <= rows[first - 1, TIME] + MINUTE_MS:
        position, cash, floor = book[fill, _POSITION], balance + book[fill, _CASH], book[fill, _FLOOR]
        fill += 1
    peak = cash + max(position * rows[max(first - 1, 0), CLOSE], floor)
    if peak <= 0:
        return np.nan
    worst = 1.0
    for row in range(first, stop):
        ends = rows[row, TIME] + MINUTE_MS
        due = fill < len(book) and book[fill, _AT] <= ends
        if position == 0 and not due:
            continue
        price, close, high, low = rows[row, OPEN], rows[row, CLOSE], rows[row, HIGH], rows[row, LOW]
        path = (price, low, high, close) if close >= price else (price, high, low, close)
        for leg in range(4):
            target = path[leg]
            while due:
                at = book[fill, _PRICE]
                # A fill at the close is a market order that follows the row. So is a liquidation, at any price.
                if leg < 3 and (at == close or not min(price, target) <= at <= max(price, target)):
                    break
                for _ in range(2):  # just before the fill, and after its fee
                    equity = cash + max(position * at, floor)
                    peak = max(peak, equity)
                    worst = min(worst, equity / peak)
                    position, cash, floor = book[fill, _POSITION], balance + book[fill, _CASH], book[fill, _FLOOR]
                price = at
                fill += 1
                due = fill < len(book) and book[fill, _AT] <= ends
            price = target
            equity = cash + max(position * price, floor)
            peak = max(peak, equity)
            if equity < worst * peak:
                worst = equity / peak
    return (worst - 1.0) * 100.0
