"""Jesse's utils and helpers, and the record behind ``self.metrics``."""

# mypy: allow-untyped-defs, no-check-untyped-defs

import math

import numpy as np

from jesse_bridge.translate.library import primitives
from jesse_bridge.translate.library.prelude import stands_for


@stands_for("jesse.utils.size_to_qty")
def size_to_qty(position_size, entry_price, precision=3, fee_rate=0):
    return primitives.sized("size_to_qty", position_size, entry_price, precision, fee_rate)


@stands_for("jesse.utils.risk_to_size")
def risk_to_size(capital_size, risk_percentage, risk_per_qty, entry_price):
    return primitives.sized("risk_to_size", capital_size, risk_percentage, risk_per_qty, entry_price)


@stands_for("jesse.utils.risk_to_qty")
def risk_to_qty(capital, risk_per_capital, entry_price, stop_loss_price, precision=8, fee_rate=0):
    return primitives.sized("risk_to_qty", capital, risk_per_capital, entry_price, stop_loss_price, precision, fee_rate)


def _known(*values):
    if any(math.isnan(value) for value in values):
        raise TypeError("a value is NaN")


@stands_for("jesse.utils.qty_to_size")
def qty_to_size(qty, price):
    _known(qty, price)
    return qty * price


@stands_for("jesse.utils.estimate_risk")
def estimate_risk(entry_price, stop_price):
    _known(entry_price, stop_price)
    return abs(entry_price - stop_price)


@stands_for("jesse.utils.limit_stop_loss")
def limit_stop_loss(entry_price, stop_price, trade_type, max_allowed_risk_percentage):
    distance = min(abs(entry_price - stop_price), entry_price * (max_allowed_risk_percentage / 100))
    return entry_price + (-distance if trade_type == "long" else distance)


@stands_for("jesse.utils.subtract_floats")
def subtract_floats(float1, float2):
    return primitives.sum_floats(float1, -float2)


@stands_for("jesse.utils.kelly_criterion")
def kelly_criterion(win_rate, ratio_avg_win_loss):
    return win_rate - (1 - win_rate) / ratio_avg_win_loss


def _previous(series):
    return primitives.call("jesse.helpers.np_shift", series, 1, np.nan)


@stands_for("jesse.utils.crossed")
def crossed(series1, series2, direction=None, sequential=False):
    level = not isinstance(series2, np.ndarray)
    if sequential:
        old, new = _previous(series1), series1
        old_line, line = series2 if level else _previous(series2), series2
    else:
        old, new = series1[-2], series1[-1]
        old_line, line = (series2, series2) if level else (series2[-2], series2[-1])
    up, down = (old <= old_line) & (new > line), (old >= old_line) & (new < line)
    if direction is None:
        return up | down
    if direction != "above" and direction != "below":
        raise UnboundLocalError("the direction must be 'above' or 'below'")
    return up if direction == "above" else down


@stands_for("jesse.utils.strictly_increasing")
def strictly_increasing(series, lookback):
    return np.all(np.diff(series[-lookback:]) > 0)


@stands_for("jesse.utils.strictly_decreasing")
def strictly_decreasing(series, lookback):
    return np.all(np.diff(series[-lookback:]) < 0)


@stands_for("jesse.utils.z_score")
def z_score(series):
    return (series - np.mean(series)) / np.std(series)


@stands_for("jesse.utils.prices_to_returns")
def prices_to_returns(price_series):
    return (price_series - _previous(price_series)) / _previous(price_series) * 100


@stands_for("jesse.utils.signal_line")
def signal_line(series, period=10, matype=0):
    return primitives.indicator("ma", series, period, matype, sequential=True)


@stands_for("jesse.helpers.get_candle_source")
def get_candle_source(candles, source_type="close"):
    high, low, close = candles[:, 3], candles[:, 4], candles[:, 2]
    if source_type == "hl2":
        return (high + low) / 2
    if source_type == "hlc3":
        return (high + low + close) / 3
    if source_type == "ohlc4":
        return (candles[:, 1] + high + low + close) / 4
    return candles[:, {"open": 1, "close": 2, "high": 3, "low": 4, "volume": 5}[source_type]]


@stands_for("jesse.helpers.slice_candles")
def slice_candles(candles, sequential):
    return (
        candles
        if sequential
        else candles[-primitives.call("jesse.helpers.get_config", "env.data.warmup_candles_num") :]
    )


@stands_for("jesse.helpers.floor_with_precision")
def floor_with_precision(num, precision=0):
    return math.floor(num * 10**precision) / 10**precision


@stands_for("strategy.passes_filters")
def passes_filters(strategy):
    return all(check() for check in strategy.filters())


class _Trade:
    def __init__(self, trade):
        self.type, self.is_long, self.is_short = trade.type, trade.is_long, trade.is_short
        self.qty, self.size, self.fee, self.pnl = trade.qty, trade.size, trade.fee, trade.pnl
        self.entry_price, self.exit_price = trade.entry_price, trade.exit_price
        self.opened_at, self.closed_at, self.holding_period = trade.opened_at, trade.closed_at, trade.holding_period
        self.pnl_percentage = self.roi = trade.pnl_percentage


@stands_for("strategy.Record")
class Record:
    """The closed trades and their running totals, kept only for a strategy that reads them."""

    def __init__(self):
        self.trades = []
        self.wins = self.losses = self.longs = self.streak = self.best_streak = self.worst_streak = 0
        self.gains = self.pains = self.fees = self.largest_gain = self.largest_pain = 0.0
        self.days, self.last_balance, self.peak = 0, np.float64(np.nan), np.float64(0)
        self.mean = self.squares = self.downside = self.deepest = np.float64(0)

    def catch_up(self, trades):
        if len(self.trades) == len(trades):
            return
        trade = trades[-1]
        self.trades.append(_Trade(trade))
        self.longs += trade.is_long
        self.fees += trade.fee
        if trade.pnl > 0:
            self.wins, self.gains, self.streak = self.wins + 1, self.gains + trade.pnl, max(self.streak, 0) + 1
        elif trade.pnl < 0:
            self.losses, self.pains, self.streak = self.losses + 1, self.pains + trade.pnl, min(self.streak, 0) - 1
        else:
            self.streak = 0
        self.best_streak, self.worst_streak = max(self.best_streak, self.streak), min(self.worst_streak, self.streak)
        self.largest_gain, self.largest_pain = max(self.largest_gain, trade.pnl), min(self.largest_pain, trade.pnl)

    def _read_days(self, balances):
        """Bring the running moments of daily returns up to date. Jesse counts drawdown from the first day's end."""
        for day, balance in enumerate(balances[self.days :], self.days):
            if day:
                change = np.divide(balance, self.last_balance) - 1
                step = change - self.mean
                self.mean += step / day
                self.squares += step * (change - self.mean)
                self.downside += min(change, np.float64(0)) ** 2
                self.peak = np.maximum(self.peak, balance)
                self.deepest = min(self.deepest, balance / self.peak - 1)
            self.last_balance = np.float64(balance)
        self.days = len(balances)

    def _of_days(self, annualization):
        has_returns, yearly = self.days > 1, self.mean * np.sqrt(annualization)
        sortino = yearly / np.sqrt(self.downside / self.days) if self.downside else np.inf if yearly > 0 else -np.inf
        return {
            "sharpe_ratio": float(yearly / np.sqrt(self.squares / (self.days - 2)) if self.days > 2 else np.nan),
            "sortino_ratio": float(sortino if has_returns else np.nan),
            "max_drawdown": float(self.deepest * 100 if has_returns else np.nan),
            "annualization": annualization,
        }

    def metrics(self, others, starting_balance=None, balances=None, annualization=None):
        total, profit = len(self.trades), self.gains + self.pains
        if total == 0:
            return {"total": 0, "win_rate": 0, "net_profit_percentage": 0, "annualization": annualization}
        self._read_days(balances)
        win_rate = float(np.divide(self.wins, max(self.wins + self.losses, 1)))
        win, loss = np.divide(self.gains, self.wins), np.divide(-self.pains, self.losses)
        return {
            **others,
            **self._of_days(annualization),
            "total": total,
            "total_winning_trades": self.wins,
            "total_losing_trades": self.losses,
            "starting_balance": starting_balance,
            "win_rate": win_rate,
            "ratio_avg_win_loss": float(win / loss),
            "longs_count": self.longs,
            "shorts_count": total - self.longs,
            "fee": float(self.fees),
            "net_profit": float(profit),
            "net_profit_percentage": float(np.divide(profit, starting_balance) * 100),
            "average_win": float(win),
            "average_loss": float(loss),
            "expectancy": float(np.nan_to_num(win) * win_rate - np.nan_to_num(loss) * (1 - win_rate)),
            "gross_profit": float(self.gains),
            "gross_loss": float(self.pains),
            "current_streak": self.streak,
            "winning_streak": self.best_streak,
            "losing_streak": -self.worst_streak,
            "largest_winning_trade": float(self.largest_gain),
            "largest_losing_trade": float(self.largest_pain),
        }
