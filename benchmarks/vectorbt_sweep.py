"""The engine benchmark's sweep in vectorbt. It runs in an environment of its own: bars in, JSON out."""

import json
import sys
import time

import numpy as np
import pandas as pd
import vectorbt as vbt


def sweep(bars, warm, pairs):
    """Both averages, an ATR stop and target, and the Sharpe ratio, for all pairs in one broadcast call."""
    _, opening, close, high, low, _ = (pd.Series(column, pd.to_datetime(bars[:, 0], unit="ms")) for column in bars.T)
    periods, which = np.unique(pairs, return_inverse=True)
    averages = vbt.MA.run(close, periods, ewm=True).ma.to_numpy()[warm:]
    fast, slow = (averages[:, columns] for columns in which.reshape(-1, 2).T)
    spread = (vbt.ATR.run(high, low, close, 27).atr / close).to_numpy()[warm:, None]  # a span of 27 is Wilder's 14
    portfolio = vbt.Portfolio.from_signals(
        close[warm:],
        entries=fast > slow,
        short_entries=fast < slow,
        upon_opposite_entry="ignore",
        open=opening[warm:],
        high=high[warm:],
        low=low[warm:],
        sl_stop=2 * spread,
        tp_stop=3 * spread,
        size=0.5,
        size_type="percent",
        fees=0.001,
        init_cash=10_000,
        freq="1h",
    )
    portfolio.sharpe_ratio()
    return portfolio


if __name__ == "__main__":
    given = np.load(sys.argv[1])
    sweep(given["bars"], int(given["warm"]), given["pairs"][:2])
    times = []
    for _ in range(2):
        begun = time.process_time()
        result = sweep(given["bars"], int(given["warm"]), given["pairs"])
        times.append(time.process_time() - begun)
    print(json.dumps({"version": vbt.__version__, "seconds": min(times), "trades": result.trades.count().tolist()}))
